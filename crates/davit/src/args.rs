//! A kernel's arguments, built one by one.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::hazards::{Access, Mode, Owners, Usage};
use crate::{Arguments, Device, Error, ErrorKind, MemoryKind, Pod, Result, Slice};

/// The values of a kernel's parameters, in order. It keeps the buffers among them alive, and may
/// be used for any number of launches.
///
/// ```
/// # let device = davit::devices().last().unwrap();
/// let values = device.buffer_from(&[1.0_f32, 2.0])?;
/// // For DAVIT_KERNEL(scale, (float, factor), (DAVIT_GLOBAL float *, values)):
/// let args = davit::Args::new().value(0.5_f32).buffer(&values);
/// # Ok::<(), davit::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Args {
    block: SmallVec<[u8; 64]>,
    owners: Owners,
    ranges: SmallVec<[(Arc<Usage>, Range<usize>); 2]>,
    /// The device and the kind of each buffer, without repeats.
    locations: SmallVec<[(Device, MemoryKind); 2]>,
}

impl Args {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a number or a `#[repr(C)]` struct.
    #[must_use]
    pub fn value<T: Pod>(mut self, value: T) -> Self {
        self.block.resize(self.block.len().next_multiple_of(align_of::<T>()), 0);
        self.block.extend_from_slice(bytemuck::bytes_of(&value));
        self
    }

    /// Appends a pointer to the first element of a buffer or of a range of one.
    #[must_use]
    pub fn buffer<'a, T: Pod>(mut self, buffer: impl Into<Slice<'a, T>>) -> Self {
        let slice = buffer.into();
        self.owners.push(slice.owner());
        self.ranges.push((Arc::clone(slice.usage()), slice.addresses()));
        if !self.locations.contains(&(slice.device(), slice.kind())) {
            self.locations.push((slice.device(), slice.kind()));
        }
        self.value(slice.address())
    }

    /// The block, for [`Kernel::run`](crate::Kernel::run).
    pub fn as_arguments(&self) -> Arguments<'_> {
        Arguments::Block(&self.block)
    }

    pub(crate) fn owners(&self) -> &Owners {
        &self.owners
    }

    pub(crate) fn accesses(&self) -> SmallVec<[Access<'_>; 4]> {
        let (ranges, mode) = (self.ranges.iter(), Mode::Argument);
        ranges.map(|(usage, range)| Access { usage, range: range.clone(), mode }).collect()
    }

    /// Refuses the device memory of another device, and any memory of another platform.
    pub(crate) fn check_reach(&self, device: Device) -> Result<()> {
        let is_foreign = |(owner, kind): &&(Device, MemoryKind)| {
            *owner != device
                && (*kind == MemoryKind::Device
                    || !std::ptr::eq(owner.platform(), device.platform()))
        };
        self.locations.iter().find(is_foreign).map_or(Ok(()), |(owner, _)| {
            let message = format!("a kernel on {device:?} cannot reach a buffer of {owner:?}");
            Err(Error::new(ErrorKind::InvalidArgument, message))
        })
    }
}

impl fmt::Debug for Args {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Args").field(&self.block).finish()
    }
}
