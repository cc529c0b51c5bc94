//! The software GPU: NVIDIA's device code, run on the CPU by `davit-ptx`, in memory of its own.
//!
//! The engine's launches return when they have finished, so a queue calls them from a thread, as it
//! does on the CPU device. `davit check` uses the types here, to run a kernel with checks.

mod device;
mod kernel;
mod program;

use davit_process::setting::DAVIT_EMULATE;
pub use device::Emulator;
pub use kernel::EmulatedKernel;

use crate::image::cuda_hip::is_for_nvidia;
use crate::{Backend, Capabilities, Device, Error, ErrorKind, Groups, Platform, Result};

pub(crate) struct EmulatorPlatform;

impl Platform for EmulatorPlatform {
    fn backend(&self) -> Backend {
        Backend::Emulator
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            image_target: "NVIDIA GPUs",
            is_software_gpu: true,
            // More would only cost time. It is the same on every machine, so that sums are too.
            default_groups: Groups::Fixed(davit_ptx::RESIDENT_BLOCKS as u32),
            max_grid_items: u64::MAX,
            ..Capabilities::GPU
        }
    }

    fn recognizes(&self, image: &[u8]) -> bool {
        is_for_nvidia(image)
    }

    fn discover(&self) -> Result<Vec<Box<dyn Device>>> {
        if !is_asked_for()? {
            let message =
                "the software GPU is off (`davit run --emulate` or DAVIT_EMULATE=1 turns it on)";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(vec![Box::new(Emulator::new()?)])
    }
}

/// Whether the user has turned the software GPU on.
pub fn is_asked_for() -> Result<bool> {
    Ok(DAVIT_EMULATE.try_get()? == Some(true))
}
