//! Finding a region's kernel on a device, and launching it by its compiler's convention.

use std::ptr::NonNull;

use davit::{Arguments, Grid, Program};
use davit_llvm::Dialect;

pub(crate) use super::shared_variables::OutOfTurn;
use super::{Reach, registry};
use crate::device::Device;
use crate::device::cpu::{self, Request};
use crate::device::gpu::GridKernel;
use crate::diagnostics::Failure;
use crate::{Launch, Site};

/// A region's kernel on one device.
pub(crate) struct TargetKernel {
    pub kernel: davit::Kernel,
    on_grid: Option<Box<GridKernel>>,
    pub reach: Reach,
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
        Ok(Self { kernel, on_grid, reach })
    }

    pub fn name(&self) -> &str {
        self.kernel.name()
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
        if !device.copies_are_quick {
            let label = cpu::RegionLaunch { request, convention: launch.convention };
            // SAFETY: the caller vouches for the parameters, which is all that the label asks.
            return unsafe { self.kernel.call_labelled(&words[1..], &label) };
        }
        let arguments = cpu::arguments(launch.convention, words);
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
