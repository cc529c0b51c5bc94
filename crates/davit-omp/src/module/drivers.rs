//! Opening the drivers of a module's GPUs as it registers, and ending its images before they end.

use std::sync::atomic::{AtomicU64, Ordering};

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
    /// One bit for each platform whose driver has our handler in front of its own.
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    for (position, platform) in davit::platforms().iter().enumerate() {
        let is_needed = platform.capabilities().ends_in_exit_handler
            && images.iter().any(|image| platform.recognizes(image));
        if !is_needed || is_offloading_disabled() {
            continue;
        }
        // A tool wraps platforms before their devices are listed.
        events::start_tools();
        let bit = 1 << position;
        if platform.devices().is_ok() && HANDLED.fetch_or(bit, Ordering::Relaxed) & bit == 0 {
            davit_process::exit::at_exit(at_exit);
        }
    }
}

/// Runs the destructors of the images that are still loaded, latest first.
fn at_exit() {
    if !gpu::shut_down() {
        return;
    }
    for program in registry::programs().iter().rev() {
        // SAFETY: no region is running on a GPU, or will. Nothing can be done about a failure.
        let _ = unsafe { program.run_destructors() };
    }
}
