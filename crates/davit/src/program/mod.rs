//! Device code: loaded images, and the kernels and symbols in them.

mod lifecycle;
mod staged;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use davit_hal::{Command, Launch, Stage};
use davit_process::lock::{Rank, may_enter};
use lifecycle::Destructors;
pub use staged::StagedImage;

use crate::hazards::Usage;
use crate::rpc::{Channel, Serving};
use crate::{Arguments, Device, Error, ErrorKind, Grid, Result, Symbol};

/// An image loaded on one device, with its own global variables. Clones share it; it is unloaded
/// when they and its kernels are gone.
#[derive(Clone)]
pub struct Program {
    device: Device,
    backend: Arc<dyn davit_hal::Program>,
    channel: Option<Arc<Channel>>,
    destructors: Option<Arc<Destructors>>,
    /// One for all its variables, since several buffers, and several names, may stand for one.
    pub(crate) usage: Arc<Usage>,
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
    /// destructors. Its globals are written only as it allows, and a kernel that uses one that is
    /// not among its arguments does not run beside another queue's work on it.
    pub unsafe fn load(self, image: &[u8]) -> Result<Program> {
        // SAFETY: the caller trusts the image.
        unsafe { self.load_with(image, |_| Ok(())) }
    }

    /// Loads a copy of an image, and lets `set_up` write its global variables first. On CUDA and
    /// HIP devices that comes before the image's constructors.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    pub unsafe fn load_with(
        self,
        image: &[u8],
        set_up: impl FnOnce(&Program) -> Result<()>,
    ) -> Result<Program> {
        self.check_image(image)?;
        // SAFETY: the caller trusts the image, and each load makes a new copy.
        unsafe { self.start_program(self.driver().load(image)?.into(), set_up) }
    }

    /// Connects an image that the backend has loaded, and runs any constructors that are kernels.
    ///
    /// # Safety
    /// As for [`load`](Self::load). No other program has been made of this copy of the image.
    unsafe fn start_program(
        self,
        backend: Arc<dyn davit_hal::Program>,
        set_up: impl FnOnce(&Program) -> Result<()>,
    ) -> Result<Program> {
        let channel = Channel::connect(self, &*backend)?;
        let usage = Arc::default();
        let mut program = Program { device: self, backend, channel, destructors: None, usage };
        set_up(&program)?;
        let kernel =
            |stage| program.backend.prepare(stage)?.map(|name| program.kernel(name)).transpose();
        let (constructors, destructors) =
            (kernel(Stage::Construction)?, kernel(Stage::Destruction)?);
        // SAFETY: the backend named these kernels for this.
        unsafe {
            constructors.map_or(Ok(()), |kernel| lifecycle::run_once(&kernel))?;
            program.destructors = destructors.map(|kernel| Arc::new(Destructors::new(kernel)));
        }
        Ok(program)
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

    /// Runs a GPU image's destructors now rather than when it is unloaded, as for a program that
    /// is still loaded when the process ends. They run at most once.
    ///
    /// # Safety
    /// No kernel that needs the image's global objects is running or will be launched.
    pub unsafe fn run_destructors(&self) -> Result<()> {
        self.destructors.as_ref().map_or(Ok(()), |destructors| destructors.run())
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let backend = self.backend.kernel(name)?.ok_or_else(|| missing("kernel", name))?;
        let is_direct_call = self.channel.is_none() && self.device.capabilities().runs_host_code;
        Ok(Kernel(Arc::new(SharedKernel {
            backend,
            program: self.clone(),
            name: name.into(),
            is_direct_call,
        })))
    }

    /// The device address of the global variable of that name or, failing that, of the function.
    pub fn symbol(&self, name: &str) -> Result<Symbol> {
        self.backend.symbol(name)?.ok_or_else(|| missing("variable or function", name))
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend)
    }
}

impl Eq for Program {}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.device).finish()
    }
}

/// An entry point of a program, which it keeps loaded. Clones share it.
#[derive(Clone)]
pub struct Kernel(Arc<SharedKernel>);

// Aligned, so that threads that clone it do not evict its fields from each other's caches.
#[repr(align(64))]
struct SharedKernel {
    // Declared first, so that it is dropped before its program.
    backend: Box<dyn davit_hal::Kernel>,
    program: Program,
    name: Box<str>,
    /// Whether a launch with words needs no checks and no server: it is a call on the CPU.
    is_direct_call: bool,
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

    /// The most work-items that a group of it can have.
    pub fn max_group_items(&self) -> u32 {
        self.0.backend.max_group_items()
    }

    /// The shared memory that each group uses besides the dynamic part; 0 if that is not known.
    pub fn shared_bytes(&self) -> usize {
        self.0.backend.shared_bytes()
    }

    /// The smallest [`Arguments::Block`] that it takes, if the image or the driver says.
    pub fn argument_bytes(&self) -> Option<usize> {
        self.0.backend.argument_bytes()
    }

    /// Where each parameter is in such a block, if the image or the driver says. A SPIR-V kernel's
    /// pointers to local memory take no value, and are left out.
    pub fn parameters(&self) -> Option<&[std::ops::Range<usize>]> {
        self.0.backend.parameters()
    }

    /// The most groups that a [cooperative](Grid::cooperative) launch can have, with this grid's
    /// group size and shared memory.
    pub fn max_cooperative_groups(&self, grid: &Grid) -> Result<u32> {
        if !self.0.program.device.info().has_cooperative_launch {
            return Err(self.with_name(&Error::new(
                ErrorKind::Unsupported,
                "the device has no cooperative launches",
            )));
        }
        self.check_grid(&Grid::new([1; 3], grid.group_size).with_shared_bytes(grid.shared_bytes))?;
        self.0.backend.max_cooperative_groups(grid.group_size.iter().product(), grid.shared_bytes)
    }

    /// The number of work-items in a group that keeps the device busiest, if each group needs
    /// `shared_bytes` of dynamic shared memory.
    pub fn best_group_items(&self, shared_bytes: usize) -> Result<u32> {
        self.check_grid(&Grid::SINGLE.with_shared_bytes(shared_bytes))?;
        self.0.backend.best_group_items(shared_bytes)
    }

    /// Runs it and waits. It is not ordered against any queue.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, and the kernel is sound on them.
    #[inline]
    pub unsafe fn run(&self, grid: &Grid, arguments: Arguments<'_>) -> Result<()> {
        may_enter(Rank::UserCode);
        // SAFETY: the caller vouches for the arguments, and a direct call has no grid to check.
        unsafe {
            if self.0.is_direct_call && matches!(arguments, Arguments::Words(_)) {
                return self.0.program.device.driver().execute(&self.command(grid, arguments));
            }
            self.check_and_run(grid, arguments)
        }
    }

    /// Calls a function of host code once, with a label for a tool's layer.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and as the label's type says.
    #[doc(hidden)]
    pub unsafe fn call_labelled(&self, words: &[u64], label: &dyn Any) -> Result<()> {
        let command = self.command(&Grid::SINGLE, Arguments::Words(words));
        // SAFETY: the caller vouches for the words and for the label.
        unsafe { self.0.program.device.driver().execute_labelled(&command, label) }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn check_and_run(&self, grid: &Grid, arguments: Arguments<'_>) -> Result<()> {
        self.check_grid(grid)?;
        // SAFETY: the caller vouches for the arguments, and the grid has just been checked.
        unsafe { self.run_checked(grid, arguments) }
    }

    /// # Safety
    /// As for `run`, and the grid has been checked.
    pub(crate) unsafe fn run_checked(&self, grid: &Grid, arguments: Arguments<'_>) -> Result<()> {
        let Program { device, channel, .. } = &self.0.program;
        if device.is_held_up() {
            let message =
                "on this device an RPC callback cannot run a kernel, which may wait behind its own";
            return Err(self.with_name(&Error::new(ErrorKind::Deadlock, message)));
        }
        // SAFETY: the caller vouches for the arguments and the grid, and `self` keeps the kernel loaded.
        let execute = || unsafe { device.driver().execute(&self.command(grid, arguments)) };
        let outcome =
            channel.as_ref().map_or_else(execute, |channel| channel.serve_during(execute));
        outcome.map_err(|cause| self.with_name(&cause))
    }

    #[inline]
    pub(crate) fn command<'a>(&'a self, grid: &'a Grid, arguments: Arguments<'a>) -> Command<'a> {
        Command::Launch(Launch { kernel: &*self.0.backend, grid, arguments })
    }

    /// `None` if its program never calls the host.
    pub(crate) fn serve_queued(&self) -> Result<Option<Serving>> {
        self.0.program.channel.as_ref().map(Channel::serve_queued).transpose()
    }

    pub(crate) fn calls_host(&self) -> bool {
        self.0.program.channel.is_some()
    }

    pub(crate) fn check(&self, grid: &Grid, arguments: Arguments<'_>) -> Result<()> {
        self.check_grid(grid)?;
        self.0.backend.check_arguments(arguments).map_err(|cause| self.with_name(&cause))
    }

    fn check_grid(&self, grid: &Grid) -> Result<()> {
        let Grid { groups, group_size, shared_bytes, .. } = *grid;
        let info = self.0.program.device.info();
        // A limit that the driver does not give is 0.
        let exceeds = |value: u128, limit: u32| value == 0 || (limit > 0 && value > limit.into());
        let exceeds_any = |values: [u32; 3], limits: [u32; 3]| {
            (0..3).any(|axis| exceeds(values[axis].into(), limits[axis]))
        };
        let product = |values: [u32; 3]| values.map(u128::from).iter().product::<u128>();
        let problem = if exceeds_any(groups, info.max_groups) || product(groups) > u64::MAX.into() {
            format!(
                "{groups:?} groups are not from 1 to {:?}, and fewer than 2^64",
                info.max_groups
            )
        } else if exceeds_any(group_size, info.max_group_size) {
            format!("a group size of {group_size:?} is not from 1 to {:?}", info.max_group_size)
        } else if exceeds(product(group_size), self.max_group_items()) {
            format!("a group of {group_size:?} has more than {} work-items", self.max_group_items())
        } else if info.shared_memory_bytes > 0 && shared_bytes > info.shared_memory_bytes {
            format!(
                "{shared_bytes} bytes of shared memory are more than {}",
                info.shared_memory_bytes
            )
        } else if grid.is_cooperative
            && let most = self.max_cooperative_groups(grid)?
            && product(groups) > most.into()
        {
            format!("{groups:?} groups are more than the {most} that can run at once")
        } else {
            return Ok(());
        };
        Err(self.with_name(&Error::new(ErrorKind::InvalidSize, problem)))
    }

    #[cold]
    pub(crate) fn with_name(&self, cause: &Error) -> Error {
        let error = Error::new(cause.kind(), format!("kernel `{}`: {cause}", self.name()));
        cause.vendor_code().into_iter().fold(error, Error::with_vendor_code)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}
