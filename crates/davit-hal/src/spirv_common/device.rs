//! What a device does alike under OpenCL and Level Zero.

use davit_process::lock::Mutex;

use super::lacks;
use crate::{DeviceInfo, Result};

/// Neither driver pins memory: a device that has the feature reaches all of it.
pub(crate) fn register_host(device: &DeviceInfo, address: usize, feature: &str) -> Result<usize> {
    if !device.reaches_host_memory {
        return Err(lacks(device, feature, "registering host memory"));
    }
    Ok(address)
}

/// Each blocking operation has a queue to itself, so that none waits for another's kernel.
pub(crate) struct IdleQueues<Q>(Mutex<Vec<Q>>);

impl<Q> IdleQueues<Q> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// A queue whose work fails is not used again.
    pub(crate) fn lend(
        &self,
        create: impl FnOnce() -> Result<Q>,
        work: impl FnOnce(&Q) -> Result<()>,
    ) -> Result<()> {
        let idle = self.0.lock().pop();
        let queue = idle.map_or_else(create, Ok)?;
        work(&queue)?;
        self.0.lock().push(queue);
        Ok(())
    }

    /// They are destroyed with no lock held.
    pub(crate) fn clear(&self) {
        let idle = std::mem::take(&mut *self.0.lock());
        drop(idle);
    }
}
