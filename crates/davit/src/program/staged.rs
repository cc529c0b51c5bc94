//! Loading one copy of a CPU image from several threads, none of which waits for another's turn.
//!
//! A thread that loads the image needs the system loader's lock. Another thread that wants the image
//! may be in a library's constructor, and so hold that lock: if it waited for the first, neither would
//! go on. So each asks the loader for the same file, and the loader sees to it that there is one copy.

use std::sync::{Arc, OnceLock};

use crate::{Device, Program, Result};

/// An image that is ready for the system loader.
#[doc(hidden)]
pub struct StagedImage {
    device: Device,
    backend: Box<dyn davit_hal::StagedImage>,
    program: OnceLock<Result<Program>>,
}

impl Device {
    /// Readies an image and runs none of its code. `None` if loading on this device does not involve
    /// the system loader, so that one thread can [`load`](Self::load) while others wait.
    #[doc(hidden)]
    pub fn stage(self, image: &[u8]) -> Result<Option<StagedImage>> {
        self.check_image(image)?;
        let backend = self.driver().stage(image)?;
        Ok(backend.map(|backend| StagedImage { device: self, backend, program: OnceLock::new() }))
    }
}

impl StagedImage {
    /// Loads it. Every call gives the same program, whose constructors have run once.
    ///
    /// # Safety
    /// As for [`Device::load`].
    pub unsafe fn load(&self) -> Result<Program> {
        // SAFETY: the caller trusts the image, and only one handle to the copy becomes a program.
        unsafe {
            let handle = Arc::from(self.backend.load()?);
            // Other threads wait for this step, so it keeps out of the loader. Even on failure it does
            // not close the handle.
            let start = || self.device.start_program(Arc::clone(&handle), |_| Ok(()));
            self.program.get_or_init(start).clone()
        }
    }
}
