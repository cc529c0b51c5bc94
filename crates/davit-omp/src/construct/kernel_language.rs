//! Launches from CUDA or HIP source that was built with `-foffload-via-llvm`: an exact grid, and a
//! block of arguments that needs no mapping.

use davit::{Arguments, Grid};
use davit_llvm::launch::LaunchFlags;

use super::job::Job;
use crate::diagnostics::Failure;
use crate::events::{self, Event, KernelRun, Notes, Operation};
use crate::module::kernel::KernelCache;
use crate::{Construct, ConstructKind, Convention, Launch, Site, startup};

/// Runs a kernel on device 0, as LLVM does, and waits. `arguments` is told the size of the kernel's
/// parameters, if that is known. There is no host version to fall back on, and a `<<<...>>>` launch
/// drops its result, so a failure ends the program.
///
/// # Safety
/// The module of `key` is launching it, and the arguments match the kernel's parameters.
pub unsafe fn launch_kernel<'a>(
    key: usize,
    grid: &Grid,
    arguments: impl FnOnce(Option<usize>) -> &'a [u8],
) {
    let outcome = || {
        let device = startup::select(0, key)?.ok_or_else(|| {
            startup::absence(key).unwrap_or_else(|| {
                let help = "do not set OMP_TARGET_OFFLOAD to disabled";
                Box::new(Failure::new("a CUDA or HIP kernel cannot run on the host", help))
            })
        })?;
        // SAFETY: the module's own code is launching the kernel, so it stays loaded.
        let kernel = &unsafe { KernelCache::default().get(key, device) }?.kernel;
        let block = arguments(kernel.argument_bytes());
        let construct =
            &Construct { kind: ConstructKind::Region, site: Site::NONE, device: 0, nowait: false };
        let launch = &Launch {
            key,
            convention: Convention::NoEnvironment,
            teams: grid.groups,
            threads: grid.group_size,
            trip_count: 0,
            shared_bytes: grid.shared_bytes as u32,
            flags: LaunchFlags::KERNEL_LANGUAGE,
        };
        // SAFETY: the caller vouches for the arguments.
        let run_kernel = || unsafe { kernel.run(grid, Arguments::Block(block)) };
        let ran = Job::run(construct, device, (&[], &Notes::default()), |job| {
            let Some(execution) = job.execution else { return run_kernel() };
            let run = KernelRun { execution, kernel, launch, values: &[] };
            let report = |phase, operation| events::deliver(&Event::Kernel(phase, operation, &run));
            Operation::of(execution).around(report, run_kernel)
        });
        ran.map_err(|cause| Failure::of_device("a launch", device.number, &cause))
    };
    if let Err(failure) = outcome() {
        failure.end_program(Site::NONE);
    }
}
