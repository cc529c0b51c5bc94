//! The constructors and destructors of GPU images, which are kernels that the host must launch.

use std::sync::Mutex;

use crate::{Arguments, Grid, Kernel, Result, lock};

/// # Safety
/// The kernel runs an image's constructors or destructors, and has not run before.
pub(crate) unsafe fn run_once(kernel: &Kernel) -> Result<()> {
    // SAFETY: such a kernel has no parameters, and whoever loaded the image answers for it.
    unsafe { kernel.run(&Grid::SINGLE, Arguments::Words(&[])) }
}

/// Runs a program's destructors when it is dropped, unless that was done before.
pub(crate) struct Destructors(Mutex<Option<Kernel>>);

impl Destructors {
    /// # Safety
    /// As for `run_once`, and the constructors have run.
    pub(crate) unsafe fn new(kernel: Kernel) -> Self {
        Self(Mutex::new(Some(kernel)))
    }

    pub(crate) fn run(&self) -> Result<()> {
        let kernel = lock(&self.0).take();
        // SAFETY: the promise made to `new`, and the kernel was taken.
        kernel.map_or(Ok(()), |kernel| unsafe { run_once(&kernel) })
    }
}

impl Drop for Destructors {
    fn drop(&mut self) {
        let _ = self.run();
    }
}
