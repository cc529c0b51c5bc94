//! Typed memory. A buffer's elements are always initialized, and every bit pattern is a value.
//! Queues order their work on them by the buffer's [`Usage`]. The host may borrow them only while
//! nothing else shares the buffer's owner.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use crate::hazards::{Access, Mode, Owner, Usage};
use crate::{
    Device, Direction, Error, ErrorKind, MemoryKind, Pod, Program, Registration, Result,
    SymbolKind, Transfer,
};

/// An array that a device can use. Dropping it frees the memory once no queued work touches it.
///
/// ```
/// # let device = davit::devices().last().unwrap();
/// # let queue = device.create_queue()?;
/// let mut pinned = device.buffer::<f32>(davit::MemoryKind::Host, 3)?;
/// queue.fill(&pinned, 1.5)?;
/// queue.synchronize()?;
/// assert_eq!(pinned.host_slice()?, [1.5; 3]);
/// # Ok::<(), davit::Error>(())
/// ```
pub struct Buffer<T> {
    owner: Owner,
    usage: Arc<Usage>,
    is_read_only: bool,
    device: Device,
    kind: MemoryKind,
    address: usize,
    /// Where the host reaches the elements, unless the kind is `Device`.
    host_address: usize,
    len: usize,
    element: PhantomData<T>,
}

/// A range of a [`Buffer`]. Wherever one is wanted, `&buffer` stands for all of the buffer.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a, T> {
    buffer: &'a Buffer<T>,
    start: usize,
    len: usize,
}

/// The fields drop in order: the memory is unpinned before it is freed.
struct Registered<T> {
    _registration: Registration,
    _values: Vec<T>,
}

fn wrong_size(message: String) -> Error {
    Error::new(ErrorKind::InvalidSize, message)
}

impl Device {
    /// A buffer of `len` zeros.
    pub fn buffer<T: Pod>(self, kind: MemoryKind, len: usize) -> Result<Buffer<T>> {
        let buffer = self.uninitialized(kind, len)?;
        // SAFETY: the range is the new buffer.
        unsafe { self.fill_raw(buffer.address, len * size_of::<T>(), &[0]) }?;
        Ok(buffer)
    }

    /// A buffer of device memory that holds a copy of the values.
    pub fn buffer_from<T: Pod>(self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.uninitialized(MemoryKind::Device, values.len())?;
        let (to, from, bytes) = (buffer.address, values.as_ptr() as usize, size_of_val(values));
        // SAFETY: the ranges are the new buffer and the slice.
        unsafe { self.copy_raw(&Transfer { direction: Direction::ToDevice, to, from, bytes }) }?;
        Ok(buffer)
    }

    /// Pins a vector where it is, as a buffer of kind [`MemoryKind::Host`].
    pub fn register<T: Pod + Send + Sync>(self, mut values: Vec<T>) -> Result<Buffer<T>> {
        let (host_address, len) = (values.as_mut_ptr() as usize, values.len());
        // SAFETY: the vector is ours alone, and outlives the registration.
        let registration = unsafe { self.register_raw(host_address, size_of_val(&*values)) }?;
        let address = registration.device_address();
        let owner = Arc::new(Registered { _registration: registration, _values: values });
        Ok(Buffer { host_address, ..Buffer::new(owner, self, MemoryKind::Host, address, len) })
    }

    fn uninitialized<T: Pod>(self, kind: MemoryKind, len: usize) -> Result<Buffer<T>> {
        let size = size_of::<T>();
        let bytes = len.checked_mul(size).filter(|_| size > 0);
        let bytes = bytes
            .ok_or_else(|| wrong_size(format!("cannot allocate {len} elements of {size} bytes")))?;
        let memory = self.allocate(kind, bytes.max(1), align_of::<T>())?;
        let address = memory.address();
        Ok(Buffer::new(Arc::new(memory), self, kind, address, len))
    }
}

impl Program {
    /// The global variable of that name, as a buffer that keeps the program loaded. Writing one
    /// that [is read-only](crate::Symbol::is_read_only) gives [`ErrorKind::InvalidArgument`].
    pub fn global<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        let (symbol, size) = (self.symbol(name)?, size_of::<T>());
        if symbol.kind != SymbolKind::Variable {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("`{name}` is a function, not a variable"),
            ));
        }
        if size == 0 || !symbol.bytes.is_multiple_of(size) {
            return Err(wrong_size(format!(
                "`{name}` has {} bytes, which is no multiple of {size}",
                symbol.bytes
            )));
        }
        let (owner, len) = (Arc::new(self.clone()), symbol.bytes / size);
        Ok(Buffer {
            usage: Arc::clone(&self.usage),
            is_read_only: symbol.is_read_only,
            ..Buffer::new(owner, self.device(), MemoryKind::Device, symbol.address, len)
        })
    }
}

impl<T: Pod> Buffer<T> {
    fn new(owner: Owner, device: Device, kind: MemoryKind, address: usize, len: usize) -> Self {
        Self {
            owner,
            usage: Arc::default(),
            is_read_only: false,
            device,
            kind,
            address,
            host_address: address,
            len,
            element: PhantomData,
        }
    }

    /// The device that it belongs to.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Where it lives.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The device address of its first element.
    pub fn address(&self) -> usize {
        self.address
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A range of its elements.
    pub fn slice(&self, range: impl RangeBounds<usize> + fmt::Debug) -> Result<Slice<'_, T>> {
        let start = match range.start_bound() {
            Bound::Included(&first) => Some(first),
            Bound::Excluded(before) => before.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.checked_add(1),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => Some(self.len),
        };
        match start.zip(end) {
            Some((start, end)) if start <= end && end <= self.len => {
                Ok(Slice { buffer: self, start, len: end - start })
            }
            _ => Err(wrong_size(format!("{range:?} is out of range for {} elements", self.len))),
        }
    }

    /// The elements of a host or managed buffer, in place. It gives [`ErrorKind::InUse`] while an
    /// [`Args`](crate::Args) names the buffer, or work on it has not been waited for.
    pub fn host_slice(&mut self) -> Result<&mut [T]> {
        if self.kind == MemoryKind::Device {
            let message = "the host cannot reach device memory; read it through a queue";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if Arc::get_mut(&mut self.owner).is_none() {
            let message = "queued work or a list of arguments still uses the buffer";
            return Err(Error::new(ErrorKind::InUse, message));
        }
        // SAFETY: the elements are initialized and aligned, and nothing else has or can get them.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.host_address as *mut T, self.len) })
    }
}

impl<T: Pod> Slice<'_, T> {
    /// The device address of its first element.
    pub fn address(&self) -> usize {
        self.buffer.address + self.start * size_of::<T>()
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl<'a, T: Pod> Slice<'a, T> {
    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    pub(crate) fn device(&self) -> Device {
        self.buffer.device
    }

    pub(crate) fn kind(&self) -> MemoryKind {
        self.buffer.kind
    }

    pub(crate) fn owner(&self) -> Owner {
        Arc::clone(&self.buffer.owner)
    }

    pub(crate) fn usage(&self) -> &'a Arc<Usage> {
        &self.buffer.usage
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.address()..self.address() + self.bytes()
    }

    pub(crate) fn reading(&self) -> Access<'a> {
        Access { usage: self.usage(), range: self.addresses(), mode: Mode::Read }
    }

    pub(crate) fn writing(&self) -> Result<Access<'a>> {
        if self.buffer.is_read_only {
            let message = "the destination is a read-only variable; define it without `const`";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Access { mode: Mode::Write, ..self.reading() })
    }
}

impl<'a, T> From<&'a Buffer<T>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self { buffer, start: 0, len: buffer.len }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, kind, len, .. } = self;
        f.debug_struct("Buffer")
            .field("device", device)
            .field("kind", kind)
            .field("len", len)
            .finish()
    }
}
