//! Device code: loaded images, and the kernels and symbols in them.

use std::fmt;
use std::sync::Arc;

use davit_hal::{Command, Launch};

use crate::{Arguments, Device, Error, ErrorKind, Grid, Result, Symbol};

/// An image loaded on one device, with its own global variables. Clones share it; it is unloaded
/// when they and its kernels are gone.
#[derive(Clone)]
pub struct Program {
    device: Device,
    backend: Arc<dyn davit_hal::Program>,
}

impl Device {
    /// Says why this device cannot run the image, as far as that shows without loading it.
    pub fn check_image(self, image: &[u8]) -> Result<()> {
        self.backend().check_image(image)
    }

    /// Loads a copy of an image.
    ///
    /// # Safety
    /// The image is trusted code: loading and unloading it may run its constructors and
    /// destructors.
    pub unsafe fn load(self, image: &[u8]) -> Result<Program> {
        self.check_image(image)?;
        // SAFETY: the caller's promise.
        Ok(Program { device: self, backend: unsafe { self.backend().load(image) }?.into() })
    }
}

fn missing(what: &str, name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("the program has no {what} named `{name}`"))
}

impl Program {
    /// The device that it is loaded on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let backend = self.backend.kernel(name)?.ok_or_else(|| missing("kernel", name))?;
        Ok(Kernel(Arc::new(SharedKernel { backend, program: self.clone(), name: name.into() })))
    }

    /// The device address of the global variable of that name or, failing that, of the function.
    pub fn symbol(&self, name: &str) -> Result<Symbol> {
        self.backend.symbol(name)?.ok_or_else(|| missing("variable or function", name))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.device).finish()
    }
}

/// An entry point of a program, which it keeps loaded. Clones share it.
#[derive(Clone)]
pub struct Kernel(Arc<SharedKernel>);

struct SharedKernel {
    // Declared first, so that it is dropped before its program.
    backend: Box<dyn davit_hal::Kernel>,
    program: Program,
    name: Box<str>,
}

impl Kernel {
    /// Its name in the image.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The program that it is part of.
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// Runs it and waits. It is not ordered against any queue.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, and the kernel is sound on them.
    #[inline]
    pub unsafe fn run(&self, grid: &Grid, arguments: Arguments<'_>) -> Result<()> {
        let launch = Launch { kernel: &*self.0.backend, grid, arguments };
        // SAFETY: the caller's promise.
        unsafe { self.0.program.device.backend().execute(&Command::Launch(launch)) }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}
