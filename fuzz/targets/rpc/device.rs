//! As much of a device and a loaded image as a channel needs. Memory comes from the heap, where
//! the sanitizer knows its bounds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use davit_hal::{Kernel, Program};

use crate::{Channel, DeviceKind, Error, ErrorKind, MemoryKind, Result, Symbol, Transfer};

const MEMORY_BYTES: usize = 1 << 17;

/// It stands for the platform and its server too.
#[derive(Clone, Copy)]
pub struct Device;

pub struct Info {
    pub kind: DeviceKind,
    pub compute_units: u32,
    pub items_per_unit: u32,
    pub lanes: u32,
}

pub struct Allocation(Vec<u64>);

impl Allocation {
    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

impl Device {
    pub fn info(self) -> Info {
        Info { kind: DeviceKind::Gpu, compute_units: 1, items_per_unit: 64, lanes: 32 }
    }

    pub fn allocate(self, _: MemoryKind, bytes: usize, _: usize) -> Result<Allocation> {
        match bytes {
            1..=MEMORY_BYTES => Ok(Allocation(Vec::with_capacity(bytes.div_ceil(8)))),
            _ => Err(Error::new(ErrorKind::OutOfMemory, "the device is small")),
        }
    }

    /// # Safety
    /// Both ranges are valid.
    pub unsafe fn copy_raw(self, &Transfer { to, from, bytes, .. }: &Transfer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }

    pub fn platform(self) -> Self {
        self
    }

    pub fn server(self) -> Self {
        self
    }

    pub(crate) fn attach(self, channel: &Arc<Channel>) -> Result<Attachment> {
        Ok(Attachment(channel.clone()))
    }
}

pub struct Attachment(Arc<Channel>);

impl Attachment {
    pub(crate) fn channel(&self) -> &Channel {
        &self.0
    }
}

pub struct Image {
    is_from_23: bool,
    pub lanes: u32,
    client: Vec<AtomicUsize>,
}

impl Image {
    pub fn new(is_from_23: bool, lanes: u32) -> Self {
        let words = if is_from_23 { 2096 } else { 552 } / size_of::<usize>();
        Self { is_from_23, lanes, client: (0..words).map(|_| AtomicUsize::new(0)).collect() }
    }

    /// The count of ports and the four arrays, which in LLVM 23 follow a doorbell.
    pub fn client(&self) -> (usize, [usize; 4]) {
        let word = |at: usize| self.client[at].load(Ordering::Relaxed);
        (word(0), [1, 2, 3, 4].map(|at| word(at + usize::from(self.is_from_23))))
    }
}

impl Program for Image {
    fn kernel(&self, _: &str) -> Result<Option<Box<dyn Kernel>>> {
        Ok(None)
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        let (address, bytes) = match name {
            "__llvm_rpc_client" => (self.client.as_ptr() as usize, size_of_val(&*self.client)),
            // The device's own width serves an image that declares none.
            "__davit_rpc_lanes" if self.lanes != 32 => (&raw const self.lanes as usize, 4),
            _ => return Ok(None),
        };
        Ok(Some(Symbol::variable(address, bytes)))
    }
}
