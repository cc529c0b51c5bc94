//! Running NVIDIA's device code on the software GPU, in the test driver's own memory.

use std::any::Any;
use std::sync::LazyLock;

use davit_hal::emulator::{EmulatedKernel, Emulator};
use davit_hal::{Arguments, Device, Grid, Program};
use davit_ptx::{FaultKind, LaunchError};

use crate::machine::{CUDA, ILLEGAL_ADDRESS, LAUNCH_FAILED, Status, say};
use crate::memory::Kind;

/// One for all devices, which the driver tells apart itself. Its variables are plain memory, as
/// copies need.
static ENGINE: LazyLock<davit_ptx::Device> = LazyLock::new(|| {
    let engine = davit_ptx::Device::new().expect("room for its addresses").showing_variables();
    if CUDA.settings.has_hmm {
        // SAFETY: the test that asks for this answers for its kernels.
        unsafe { engine.open_host_memory() };
    }
    engine
});

/// Lets kernels reach a range, until `withdraw`.
///
/// # Safety
/// The range is accessible whenever a kernel runs, and device memory is padded to a whole word.
pub unsafe fn expose(kind: Kind, address: usize, bytes: usize) {
    let open =
        if kind == Kind::Device { davit_ptx::Device::adopt } else { davit_ptx::Device::register };
    // SAFETY: the caller keeps the range.
    unsafe { open(&ENGINE, address as _, bytes as u64) }.expect("the range is new");
}

pub fn withdraw(address: usize) {
    ENGINE.unregister(address as u64).expect("the range was exposed");
}

pub fn set_heap_limit(bytes: usize) {
    ENGINE.set_heap_limit(bytes as u64);
}

/// `None` for a cubin that carries no PTX.
pub fn load(image: &[u8]) -> Option<Box<dyn Program>> {
    let emulator = Emulator::on(ENGINE.clone()).expect("valid settings");
    emulator.check_image(image).ok()?;
    // SAFETY: loading on the software GPU runs nothing.
    Some(unsafe { emulator.load(image) }.unwrap_or_else(|cause| violation!("{cause}")))
}

pub fn run(program: &dyn Program, name: &str, grid: &Grid, block: &[u8]) -> Status {
    let kernel = program.kernel(name).unwrap_or_else(|cause| violation!("`{name}`: {cause}"));
    let kernel = kernel.as_deref().and_then(|it| (it as &dyn Any).downcast_ref::<EmulatedKernel>());
    let kernel = kernel.unwrap_or_else(|| violation!("`{name}` has no PTX"));
    match kernel.launch(grid, Arguments::Block(block), None) {
        Ok(_) => Ok(()),
        Err(LaunchError::Fault(fault)) => {
            say(format_args!("fault: {fault}"));
            Err(if matches!(fault.kind, FaultKind::Access(_)) {
                ILLEGAL_ADDRESS
            } else {
                LAUNCH_FAILED
            })
        }
        Err(refusal) => violation!("{refusal}"),
    }
}
