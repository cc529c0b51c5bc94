//! NVIDIA GPUs through the CUDA driver API, and AMD GPUs through HIP's module API.
//!
//! The two mirror each other, so all logic is shared: [`api`] declares the functions that differ
//! only in name, and a [`Vendor`] supplies the rest. Devices have the drivers' own numbers, so the
//! vendors' visible-device variables apply as they do to any program.

#[macro_use]
mod calls;

mod api;
mod context;
mod cuda;
mod device;
mod driver;
#[cfg(test)]
mod header_tests;
mod hip;
mod kernel;
mod program;
mod stream;
mod transfer;

use crate::image::cuda_hip::{Prepared, is_for_amd, is_for_nvidia};
use crate::{
    Backend, Capabilities, Device, DeviceInfo, Limit, MemoryKind, Platform, Result, Transfer,
};
use api::Handle;
use calls::Outcome;

/// The platform of `Backend::Cuda` or `Backend::Hip`.
pub(crate) struct GpuPlatform(pub(crate) Backend);

impl Platform for GpuPlatform {
    fn backend(&self) -> Backend {
        self.0
    }

    fn capabilities(&self) -> &'static Capabilities {
        if self.0 == Backend::Cuda { &cuda::CAPABILITIES } else { &hip::CAPABILITIES }
    }

    fn recognizes(&self, image: &[u8]) -> bool {
        if self.0 == Backend::Cuda { is_for_nvidia(image) } else { is_for_amd(image) }
    }

    fn discover(&self) -> Result<Vec<Box<dyn Device>>> {
        let contexts = driver::open(self.0)?;
        Ok(contexts.iter().map(|context| Box::new(device::GpuDevice::new(context)) as _).collect())
    }
}

/// What the two drivers do differently. Unless a method says otherwise, it acts on the device
/// that is current on the calling thread.
trait Vendor: Send + Sync {
    /// The properties of any device.
    fn describe(&self, device: i32) -> Outcome<DeviceInfo>;

    /// Starts a device, and returns what stands for it in `current` and `make_current`.
    fn retain(&self, device: i32) -> Outcome<Handle>;

    /// Undoes `retain`.
    fn release(&self, device: i32);

    /// `None` if the thread has no current device.
    fn current(&self) -> Outcome<Option<Handle>>;

    fn make_current(&self, context: Handle) -> Outcome;

    /// Whether the driver refuses to pin memory that is pinned already.
    fn refuses_second_registration(&self) -> bool;

    /// A stream whose copies do not queue behind other streams' kernels; `None` if any stream will do.
    fn create_urgent_stream(&self) -> Outcome<Option<Handle>>;

    /// Lets copies and kernels use another device's memory directly.
    fn enable_peer(&self, peer: Handle) -> Outcome;

    /// The flags with which the driver allocates memory of a kind other than `Device`.
    fn allocation_flags(&self, kind: MemoryKind) -> u32;

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()>;

    /// Says why a device of this architecture cannot run the image.
    fn check_image(&self, image: &[u8], architecture: &str) -> Result<()>;

    /// Takes an image that passed `check_image`, and compiles it if it is bitcode.
    fn prepare(&self, image: &[u8], architecture: &str) -> Result<Prepared>;

    /// The names of the kernels that run an image's constructors and its destructors.
    fn handler_kernels(&self) -> [&'static str; 2];

    /// A kernel's parameters, as ranges of its argument block, if the driver tells them.
    fn parameters(&self, function: Handle) -> Outcome<Option<Vec<std::ops::Range<usize>>>>;

    /// Lets a kernel be launched with more than 48 KiB of shared memory.
    fn allow_shared(&self, function: Handle, dynamic_bytes: usize) -> Outcome;

    /// Starts a copy between any two kinds of memory.
    ///
    /// # Safety
    /// Both ranges stay valid until the copy has finished.
    unsafe fn copy(&self, transfer: &Transfer, stream: Handle) -> Outcome;

    /// Starts a copy of rows, given the pitches of the destination and of the source.
    ///
    /// # Safety
    /// As for `copy`, for every row.
    unsafe fn copy_rows(
        &self,
        first: &Transfer,
        pitches: [usize; 2],
        rows: usize,
        stream: Handle,
    ) -> Outcome;
}
