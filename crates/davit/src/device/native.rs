//! What a device's driver offers beyond the common API: its limits and its own handles.

use crate::{Device, ErrorKind, Limit, NativeHandles, Result};

impl Device {
    /// Calls `work`, in which this thread's calls on the device and its queues cost fewer driver
    /// calls: the thread's current context or device is checked once rather than each time. If `work` changes the
    /// current context, it must put it back before it uses the device again.
    pub fn batch<T>(self, work: impl FnOnce() -> T) -> T {
        let (mut work, mut result) = (Some(work), None);
        self.driver().batch(&mut || result = work.take().map(|work| work()));
        result.expect("a backend calls the work once")
    }

    /// Sets the size of a resource that the driver provides to kernels, for the whole process. Do
    /// it before the first launch. A device with no such resource gives
    /// [`Unsupported`](crate::ErrorKind::Unsupported).
    pub fn set_limit(self, limit: Limit, bytes: usize) -> Result<()> {
        let outcome = self.driver().set_limit(limit, bytes);
        if limit != Limit::Heap || self.capabilities().allocates_beside_kernels {
            return outcome;
        }
        // The heap behind `davit_malloc` is then ours, whether or not the driver has one too.
        outcome.or_else(|cause| {
            if cause.kind() == ErrorKind::Unsupported { Ok(()) } else { Err(cause) }
        })?;
        *self.0.heap_bytes.lock() = Some(bytes);
        Ok(())
    }

    pub(crate) fn heap_limit(self) -> Option<usize> {
        *self.0.heap_bytes.lock()
    }

    /// The driver's own handles for the device, which stay valid until the process ends.
    pub fn native_handles(self) -> Result<NativeHandles> {
        self.driver().native_handles()
    }
}
