//! Giving each rank on a node a default device of its own.
//!
//! Only the runtime knows which devices a program has code for, and libomp owns the default device.
//! So it is chosen as each module registers, which is usually before libomp reads its settings.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::failure::Failure;
use crate::setting::{Policy, SWITCH};
use crate::{Site, device, events, libomp, libomp_functions, rank};

/// Asks for it. `--bind-device` sets this.
pub const BIND_VARIABLE: &str = "DAVIT_BIND_DEVICE";

libomp_functions! {
    SET_DEFAULT_DEVICE = c"omp_set_default_device": extern "C" fn(c_int);
}

/// The position of the first platform that can run one of the images, and on how many devices.
/// Those get the first numbers, so a rank never gets a CPU device beside GPUs.
fn first_platform(images: &[&[u8]]) -> Option<(usize, usize)> {
    events::start_tools();
    let platforms = davit::platforms().iter().enumerate();
    let meant = platforms.filter(|(_, it)| images.iter().any(|image| it.recognizes(image)));
    let mut counts = meant.map(|(position, platform)| {
        let runs = |device: &&davit::Device| images.iter().any(|it| device.check_image(it).is_ok());
        (position, platform.devices().unwrap_or_default().iter().filter(runs).count())
    });
    counts.find(|&(_, count)| count > 0)
}

pub(crate) fn bind_default_device(images: &[&[u8]]) {
    static BOUND_PLATFORM: AtomicUsize = AtomicUsize::new(usize::MAX);
    let is_bound = BOUND_PLATFORM.load(Ordering::Relaxed) != usize::MAX;
    let is_in_use = is_bound && device::numbered(0).is_some();
    let is_wanted = SWITCH.read_or_end(BIND_VARIABLE) == Some(true);
    if !is_wanted || is_in_use || Policy::current() == Policy::Disabled {
        return;
    }
    let rank = rank::on_node().unwrap_or_else(|cause| {
        Failure::new(cause, "correct it, or run without --bind-device").end_program(Site::NONE)
    });
    let Some((platform, count)) = first_platform(images) else { return };
    if BOUND_PLATFORM.fetch_min(platform, Ordering::Relaxed) <= platform {
        return;
    }
    let device = rank as usize % count;
    let value = CString::new(device.to_string()).unwrap_or_default();
    // SAFETY: both are C strings. Under the `davit` command the variable exists already, so the
    // environment's array does not move under another thread.
    unsafe { libc::setenv(c"OMP_DEFAULT_DEVICE".as_ptr(), value.as_ptr(), 1) };
    if let Some(set) = SET_DEFAULT_DEVICE.get().filter(|_| libomp::is_started()) {
        set(device as c_int);
    }
}
