//! Platforms: one for each driver interface, opened when its devices are first asked for.

use std::fmt;
use std::sync::OnceLock;

use davit_hal::{Capabilities, Layer};

use crate::rpc::Server;
use crate::{Backend, Device, Result};

/// One driver interface and the devices behind it. It lives as long as the process.
pub struct Platform {
    backend: &'static dyn davit_hal::Platform,
    /// Settled by `wrap` or by discovery, whichever comes first.
    layer: OnceLock<Option<&'static dyn Layer>>,
    devices: OnceLock<Result<Vec<Device>>>,
    server: OnceLock<Server>,
}

/// Every platform that davit supports, present or not, GPUs first. This opens no driver.
pub fn platforms() -> &'static [Platform] {
    static PLATFORMS: OnceLock<Vec<Platform>> = OnceLock::new();
    PLATFORMS.get_or_init(|| {
        crate::memory::guard_against_fork();
        let platform = |&backend| Platform {
            backend,
            layer: OnceLock::new(),
            devices: OnceLock::new(),
            server: OnceLock::new(),
        };
        davit_hal::PLATFORMS.iter().map(platform).collect()
    })
}

/// The devices of every platform whose driver opens, GPUs first.
pub fn devices() -> impl Iterator<Item = Device> {
    platforms().iter().flat_map(|platform| platform.devices().unwrap_or_default()).copied()
}

/// Gives back what is kept only for reuse, so that the loader's leak checker shows the program's
/// own leaks alone. Registered after the loader has started, it runs before the loader ends.
extern "C" fn release_idle() {
    let checked = platforms().iter().filter(|it| it.capabilities().reports_leaks_at_exit);
    for device in checked.flat_map(Platform::known_devices) {
        device.platform().server().settle();
        device.release_cached_memory();
        device.backend().release_idle();
    }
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
                // SAFETY: the C library runs the handler early if this code is unloaded.
                unsafe { libc::atexit(release_idle) };
            }
            Ok(found.into_iter().map(|found| Device::new(self, found)).collect())
        });
        devices.as_deref().map_err(Clone::clone)
    }

    pub(crate) fn server(&self) -> &Server {
        self.server.get_or_init(Server::default)
    }

    /// The devices that have been discovered so far.
    pub(crate) fn known_devices(&self) -> &[Device] {
        self.devices.get().and_then(|devices| devices.as_deref().ok()).unwrap_or_default()
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Platform").field(&self.backend()).finish()
    }
}
