//! Finding a region's kernel on a device, and launching it by its compiler's convention.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use davit::{Arguments, Grid, Program};
use davit_llvm::Dialect;
use davit_llvm::environment::KernelEnvironment;
use davit_llvm::launch::Convention;

pub(crate) use super::shared_variables::OutOfTurn;
use super::{Reach, registry};
use crate::device::cpu::{self, Request};
use crate::device::gpu::GridKernel;
use crate::device::{Device, find_symbol};
use crate::diagnostics::Failure;
use crate::{Launch, Site};

/// A region's kernel on one device.
pub(crate) struct TargetKernel {
    pub kernel: davit::Kernel,
    on_grid: Option<Box<GridKernel>>,
    /// Whether it is a CPU kernel with a kernel environment, which only flang's have.
    is_flangs: bool,
    pub reach: Reach,
    has_loaded_siblings: AtomicBool,
}

impl TargetKernel {
    pub fn find(
        program: &Program,
        name: &str,
        dialect: Dialect,
        reach: Reach,
    ) -> davit::Result<Self> {
        let kernel = program.kernel(name)?;
        let is_gpu = !program.device().capabilities().runs_host_code;
        let on_grid =
            is_gpu.then(|| GridKernel::new(kernel.clone(), dialect).map(Box::new)).transpose()?;
        let is_flangs =
            !is_gpu && find_symbol(program, &KernelEnvironment::symbol(name))?.is_some();
        Ok(Self { kernel, on_grid, is_flangs, reach, has_loaded_siblings: AtomicBool::new(false) })
    }

    pub fn name(&self) -> &str {
        self.kernel.name()
    }

    /// Loads the other kernels of its module, before it is left running. Loading one later could wait for
    /// it, while it waits for that one.
    pub fn load_siblings(&self, key: usize, device: &'static Device) {
        if device.device.capabilities().loads_kernels_lazily
            && !self.has_loaded_siblings.load(Ordering::Acquire)
            && let Some((module, _)) = registry::module_of_kernel(key)
            && let Some(Ok(image)) = registry::image(&module, device, key)
        {
            image.find_all_kernels(&module, device);
            self.has_loaded_siblings.store(true, Ordering::Release);
        }
    }

    /// `None` on a CPU device.
    pub fn on_grid(&self) -> Option<&GridKernel> {
        self.on_grid.as_deref()
    }

    /// Runs it on a CPU device, and waits. `words` holds a free word, then the program's parameters.
    ///
    /// # Safety
    /// The parameters are those that the compiler meant for this kernel.
    #[inline(always)]
    pub unsafe fn run_on_cpu(
        &self,
        device: &Device,
        launch: &Launch,
        site: Site,
        words: &mut Vec<u64>,
    ) -> davit::Result<()> {
        let request = Request::of(launch, device.number);
        let convention = match launch.convention {
            // flang 23 states clang's version, but takes words. Its last one, the environment, is never read.
            Convention::Indirect if self.is_flangs => Convention::NoEnvironment,
            stated => stated,
        };
        if !device.copies_are_quick {
            let label = cpu::RegionLaunch { request, convention };
            // SAFETY: the caller vouches for the parameters, which is all that the label asks.
            return unsafe { self.kernel.call_labelled(&words[1..], &label) };
        }
        let arguments = cpu::arguments(convention, words);
        // SAFETY: the caller's promise.
        let call = || unsafe { self.kernel.run(&Grid::SINGLE, Arguments::Words(arguments)) };
        cpu::run(request, site, self.name(), &call)
    }
}

/// The kernels that one thread launched lately, so that a launch takes no lock to find its own.
pub(crate) struct KernelCache([Cached; 128]);

#[derive(Clone, Copy)]
struct Cached {
    key: usize,
    device: usize,
    epoch: u64,
    kernel: NonNull<TargetKernel>,
}

impl Default for KernelCache {
    fn default() -> Self {
        Self([Cached { key: 0, device: 0, epoch: 0, kernel: NonNull::dangling() }; _])
    }
}

impl KernelCache {
    /// # Safety
    /// The module that holds `key` stays loaded while the kernel is in use, as it does when its
    /// own code is launching the kernel.
    #[inline(always)]
    pub unsafe fn get<'a>(
        &mut self,
        key: usize,
        device: &'static Device,
    ) -> Result<&'a TargetKernel, Box<Failure>> {
        // Keys are the addresses of neighbouring bytes.
        let cached = &mut self.0[key.wrapping_add(37 * device.number) % 128];
        let epoch = registry::epoch();
        if (cached.key, cached.device, cached.epoch) != (key, device.number, epoch) {
            *cached = Cached { key, device: device.number, epoch, kernel: look_up(key, device)? };
        }
        // SAFETY: the registry keeps an image until its module is gone, which starts a new epoch.
        Ok(unsafe { cached.kernel.as_ref() })
    }
}

#[cold]
pub(crate) fn look_up(
    key: usize,
    device: &'static Device,
) -> Result<NonNull<TargetKernel>, Box<Failure>> {
    let unregistered = || {
        Failure::new(
            "this region has no device code",
            "compile and link with the same -fopenmp-targets or --offload-arch flags, and launch no \
             region from a constructor of priority 101 or less",
        )
        .allowing_fallback()
    };
    let (module, index) = registry::module_of_kernel(key).ok_or_else(unregistered)?;
    let image = registry::image(&module, device, key).ok_or_else(unregistered)??;
    Ok(image.kernel(&module, index, device)?.into())
}
