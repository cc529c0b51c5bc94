//! The constructors and destructors of GPU images, which are kernels that the host must launch.

use davit_process::lock::Mutex;

use crate::{Arguments, Grid, Kernel, Result};

/// # Safety
/// The kernel runs an image's constructors or destructors, and has not run before.
pub(super) unsafe fn run_once(kernel: &Kernel) -> Result<()> {
    // SAFETY: such a kernel has no parameters, and whoever loaded the image answers for it.
    unsafe { kernel.run(&Grid::SINGLE, Arguments::Words(&[])) }
}

/// Runs a program's destructors when it is dropped, unless that was done before.
pub(super) struct Destructors(Mutex<Option<Kernel>>);

impl Destructors {
    /// # Safety
    /// As for `run_once`, and the constructors have run.
    pub(super) unsafe fn new(kernel: Kernel) -> Self {
        Self(Mutex::leaf(Some(kernel)))
    }

    pub(super) fn run(&self) -> Result<()> {
        let kernel = self.0.lock().take();
        // SAFETY: the promise made to `new`, and the kernel was taken.
        kernel.map_or(Ok(()), |kernel| unsafe { run_once(&kernel) })
    }
}

impl Drop for Destructors {
    fn drop(&mut self) {
        let _ = self.run();
    }
}
