//! OpenMP on devices that run kernels on a grid and are costly to call: every one but the CPU.
//!
//! A construct borrows a [`Lane`], which has a queue of its own, so constructs of different threads
//! and tasks overlap. While anything observes the event stream, copies are made one by one instead.

mod ending;
mod image;
mod kernel;
mod lane;
mod pack;
mod policy;
mod region;
mod settings;
mod staging;
mod task;

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Once};

use davit::Backend;

use crate::failure::Failure;
use crate::module::Module;
use crate::{Site, events};
pub(crate) use image::load;
pub(crate) use kernel::GridKernel;
use lane::Lane;
pub(crate) use lane::{copy_steps, enter_data};
pub(crate) use pack::Pack;
pub(crate) use region::run_region;
pub(crate) use settings::is_offloading_disabled;
pub use task::resume_region;

/// What one device's constructs share.
#[derive(Default)]
pub(crate) struct Gpu {
    #[expect(clippy::vec_box, reason = "a lane moves in and out for each construct")]
    idle_lanes: Mutex<Vec<Box<Lane>>>,
    /// The only thread that has run regions here: 0 before the first, `usize::MAX` after a second.
    sole_user: AtomicUsize,
    /// Whether the driver has been given the user's limits.
    has_limits: AtomicBool,
}

/// Opens the drivers that a module being registered has images for.
///
/// They end themselves in exit handlers, and those run in reverse order of registration. Opened
/// any later, they would be gone before the destructors of the program's static objects, which
/// often unmap data.
pub(crate) fn open_drivers(images: &[&[u8]]) {
    /// Each backend, with the `e_machine` of its images.
    static DRIVERS: [(Backend, u16, Once); 4] = [
        (Backend::Cuda, 190, Once::new()),
        (Backend::Hip, 224, Once::new()),
        (Backend::LevelZero, 205, Once::new()),
        (Backend::OpenCl, 205, Once::new()),
    ];
    for (backend, machine, opened) in &DRIVERS {
        // Judged here, since a tool may yet have to replace the platforms of any other program.
        let is_its = |image: &&[u8]| image.get(18..20) == Some(&machine.to_le_bytes());
        if !images.iter().any(is_its) || settings::is_offloading_disabled() {
            continue;
        }
        events::start_tools();
        let platform = davit::platforms().iter().find(|platform| platform.backend() == *backend);
        if platform.is_some_and(|platform| platform.devices().is_ok()) {
            // SAFETY: the handler is a plain function of a library that is never unloaded.
            opened.call_once(|| _ = unsafe { libc::atexit(ending::end) });
        }
    }
}

/// Warns if a module that was built for one of these GPUs can run on none of them, and has CPU code
/// that would quietly be used instead.
pub(crate) fn warn_if_unusable(devices: &[davit::Device], modules: &[Arc<Module>], caller: usize) {
    let Some(&first) = devices.first().filter(|first| first.platform().backend() != Backend::Cpu)
    else {
        return;
    };
    let cpu = davit::platforms().iter().find(|platform| platform.backend() == Backend::Cpu);
    let refusal = |images: &[&[u8]]| {
        let is_for =
            |platform: &davit::Platform| images.iter().any(|image| platform.recognizes(image));
        let is_usable = devices.iter().any(|&device| Module::image_for(images, device).is_ok());
        let is_passed_over = !is_usable && is_for(first.platform()) && cpu.is_some_and(is_for);
        Module::image_for(images, first).err().filter(|_| is_passed_over)
    };
    for module in modules {
        if let Some(cause) = module.with_images(caller, refusal).flatten() {
            Failure::of_image(module.title(), &first.info().name, &cause).warn(Site::NONE);
        }
    }
}
