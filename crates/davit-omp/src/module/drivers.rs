//! Opening the drivers of a module's GPUs as it registers, and ending its images before they end.

use std::sync::Once;

use davit::Backend;

use super::registry;
use crate::device::gpu;
use crate::events;
use crate::setting::is_offloading_disabled;

/// Opens the drivers that a module being registered has images for.
///
/// They end themselves in exit handlers, and those run in reverse order of registration. Opened
/// any later, they would be gone before the destructors of the program's static objects, which
/// often unmap data.
pub(super) fn open_drivers(images: &[&[u8]]) {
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
        if !images.iter().any(is_its) || is_offloading_disabled() {
            continue;
        }
        events::start_tools();
        let platform = davit::platforms().iter().find(|platform| platform.backend() == *backend);
        if platform.is_some_and(|platform| platform.devices().is_ok()) {
            // SAFETY: the handler is a plain function of a library that is never unloaded.
            opened.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        }
    }
}

/// Runs the destructors of the images that are still loaded, latest first.
extern "C" fn at_exit() {
    if !gpu::shut_down() {
        return;
    }
    for program in registry::programs().iter().rev() {
        // SAFETY: no region is running on a GPU, or will. Nothing can be done about a failure.
        let _ = unsafe { program.run_destructors() };
    }
}
