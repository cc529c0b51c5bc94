//! Host memory that is pinned for a device after it was allocated.

use crate::{Device, Error, ErrorKind, Result};

/// Keeps a range of host memory pinned, until it is dropped.
#[derive(Debug)]
pub struct Registration {
    device: Device,
    host_address: usize,
    device_address: usize,
}

impl Device {
    /// Pins a range of host memory, so that copies are faster and kernels can reach it.
    ///
    /// # Safety
    /// The range stays allocated, and overlaps no other registration, until the result is
    /// dropped. By then no work uses it.
    pub unsafe fn register_raw(self, address: usize, bytes: usize) -> Result<Registration> {
        if bytes == 0 || address.checked_add(bytes).is_none() {
            let message = format!("cannot register {bytes} bytes at {address:#x}");
            return Err(Error::new(ErrorKind::InvalidSize, message));
        }
        // SAFETY: the caller keeps the range allocated until the result unregisters it.
        let device_address = unsafe { self.driver().register_host(address, bytes) }?;
        Ok(Registration { device: self, host_address: address, device_address })
    }
}

impl Registration {
    /// The address at which kernels reach the first byte.
    pub fn device_address(&self) -> usize {
        self.device_address
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the promise made to `register_raw`. Only a lost device refuses, and it pins nothing.
        let _ = unsafe { self.device.driver().unregister_host(self.host_address) };
    }
}
