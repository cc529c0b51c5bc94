//! Platforms: one for each driver interface, opened when its devices are first asked for.

use std::fmt;
use std::sync::OnceLock;

use davit_hal::{Capabilities, Layer};
use davit_process::exit;

use crate::{Backend, Device, Result};

/// One driver interface and the devices behind it. It lives as long as the process.
pub struct Platform {
    backend: &'static dyn davit_hal::Platform,
    /// Settled by `wrap` or by discovery, whichever comes first.
    layer: OnceLock<Option<&'static dyn Layer>>,
    devices: OnceLock<Result<Vec<Device>>>,
    /// Has the RPC server let go of the platform's memory, if one has started.
    release_server: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

/// Every platform that davit supports, present or not, GPUs first. This opens no driver.
pub fn platforms() -> &'static [Platform] {
    static PLATFORMS: OnceLock<Vec<Platform>> = OnceLock::new();
    PLATFORMS.get_or_init(|| {
        super::pool::guard_against_fork();
        let platform = |&backend| Platform {
            backend,
            layer: OnceLock::new(),
            devices: OnceLock::new(),
            release_server: OnceLock::new(),
        };
        davit_hal::PLATFORMS.iter().map(platform).collect()
    })
}

/// The devices of every platform whose driver opens, GPUs first.
pub fn devices() -> impl Iterator<Item = Device> {
    platforms().iter().flat_map(|platform| platform.devices().unwrap_or_default()).copied()
}

impl Platform {
    /// The driver interface.
    pub fn backend(&self) -> Backend {
        self.backend.backend()
    }

    /// What its devices can do, for davit's own runtimes. This opens no driver.
    #[doc(hidden)]
    pub fn capabilities(&self) -> &'static Capabilities {
        self.backend.capabilities()
    }

    /// Has one of davit's tools stand in front of its devices. Returns `false`, and does nothing,
    /// if it has a layer or its devices have been asked for already.
    #[doc(hidden)]
    #[must_use]
    pub fn wrap(&self, layer: &'static dyn Layer) -> bool {
        self.layer.set(Some(layer)).is_ok()
    }

    /// Whether the image is in a format of this platform. This opens no driver.
    pub fn recognizes(&self, image: &[u8]) -> bool {
        self.backend.recognizes(image)
    }

    /// Its devices, or why the driver cannot be used. The first call opens the driver; each device
    /// starts only when it is used.
    pub fn devices(&'static self) -> Result<&'static [Device]> {
        let devices = self.devices.get_or_init(|| {
            let found = match self.layer.get_or_init(|| None) {
                Some(layer) => layer.discover(self.backend),
                None => self.backend.discover(),
            }?;
            if self.capabilities().reports_leaks_at_exit {
                exit::at_exit(|| self.release_idle());
            }
            Ok(found.into_iter().map(|found| Device::new(self, found)).collect())
        });
        devices.as_deref().map_err(Clone::clone)
    }

    /// Gives back what is kept only for reuse, so that the driver's leak checker shows the program's
    /// own leaks alone.
    fn release_idle(&self) {
        self.release_server.get().inspect(|release| release());
        for device in self.known_devices() {
            device.release_cached_memory();
            device.driver().release_idle();
        }
    }

    /// Sets what to call at exit, before the platform's unused memory is released.
    pub(crate) fn set_release_server(&self, release: impl Fn() + Send + Sync + 'static) {
        self.release_server.get_or_init(|| Box::new(release));
    }

    /// Its position in [`platforms`].
    pub(crate) fn position(&self) -> usize {
        platforms().iter().take_while(|other| !std::ptr::eq(*other, self)).count()
    }

    /// The devices that have been discovered so far.
    pub(super) fn known_devices(&self) -> &[Device] {
        self.devices.get().and_then(|devices| devices.as_deref().ok()).unwrap_or_default()
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Platform").field(&self.backend()).finish()
    }
}
