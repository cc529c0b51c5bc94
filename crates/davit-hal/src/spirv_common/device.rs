//! What a device does alike under OpenCL and Level Zero.

use davit_process::lock::Mutex;

use super::lacks;
use crate::image::spirv::Module;
use crate::{DeviceInfo, Result};

/// Neither driver pins memory: a device that has the feature reaches all of it.
pub(crate) fn register_host(device: &DeviceInfo, address: usize, feature: &str) -> Result<usize> {
    if !device.reaches_host_memory {
        return Err(lacks(device, feature, "registering host memory"));
    }
    Ok(address)
}

/// RPC has a running kernel and the host use atomics on one host allocation, which is optional in both
/// specifications. On GPU Max the first of them would abort the process.
pub(crate) fn check_calls_to_host(
    device: &DeviceInfo,
    module: &Module,
    has_concurrent_atomics: bool,
) -> Result<()> {
    if !has_concurrent_atomics
        && module.variables.iter().any(|it| it.name == davit_llvm::rpc::CLIENT)
    {
        return Err(lacks(
            device,
            "concurrent atomics on host memory",
            "an image that calls the host",
        ));
    }
    Ok(())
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
