//! Giving each rank on a node a default device of its own.
//!
//! Only the runtime knows which devices a program has code for, and libomp owns the default device.
//! So it is chosen as each module registers, which is usually before libomp reads its settings.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use davit_process::mpi;
use davit_process::setting::{DAVIT_BIND_DEVICE, OMP_DEFAULT_DEVICE};

use crate::diagnostics::Failure;
use crate::host::libomp;
use crate::setting::{Offload, offload};
use crate::{Site, device, events, libomp_functions};

libomp_functions! {
    SET_DEFAULT_DEVICE = c"omp_set_default_device": unsafe extern "C" fn(c_int);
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
    let is_wanted = DAVIT_BIND_DEVICE.get_or_default();
    if !is_wanted || is_in_use || offload() == Offload::Disabled {
        return;
    }
    let rank = mpi::on_node().unwrap_or_else(|cause| {
        Failure::new(cause, "correct it, or run without --bind-device").end_program(Site::NONE)
    });
    let Some((platform, count)) = first_platform(images) else { return };
    if BOUND_PLATFORM.fetch_min(platform, Ordering::Relaxed) <= platform {
        return;
    }
    let device = rank as usize % count;
    set_variable(OMP_DEFAULT_DEVICE.name, device);
    if let Some(set) = SET_DEFAULT_DEVICE.get().filter(|_| libomp::is_started()) {
        // SAFETY: it is OpenMP's routine, which takes any number.
        unsafe { set(device as c_int) };
    }
}

/// The C library's pointer to the environment's array.
fn environment() -> &'static AtomicPtr<*const c_char> {
    unsafe extern "C" {
        static environ: AtomicPtr<*const c_char>;
    }
    // SAFETY: the variable is such a pointer, for as long as the process lives.
    unsafe { &environ }
}

/// Sets an environment variable while other threads may be reading the environment, as MPI's may
/// when a library registers. `setenv` would free the array under them; this makes a new one, and
/// leaves the old one as it is.
fn set_variable(name: &str, value: usize) {
    let (prefix, mut entries) = (format!("{name}="), Vec::new());
    let mut next = environment().load(Ordering::Acquire);
    // SAFETY: the array is null or ends with null, and its entries are C strings. As for `getenv`,
    // the program does not change it while another thread calls into a library.
    unsafe {
        while let Some(&entry) = next.as_ref().filter(|entry| !entry.is_null()) {
            if !CStr::from_ptr(entry).to_bytes().starts_with(prefix.as_bytes()) {
                entries.push(entry);
            }
            next = next.add(1);
        }
    }
    let entry = CString::new(format!("{prefix}{value}")).unwrap_or_default();
    entries.extend([entry.into_raw().cast_const(), std::ptr::null()]);
    environment().store(entries.leak().as_mut_ptr(), Ordering::Release);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_a_variable_leaves_the_old_environment_to_its_readers() {
        const NAME: &str = "DAVIT_TEST_OF_BINDING";
        let count = std::env::vars_os().count();
        set_variable(NAME, 1);
        let old = environment().load(Ordering::Acquire);
        set_variable(NAME, 2);
        assert_eq!(std::env::var(NAME).as_deref(), Ok("2"));
        assert_eq!(std::env::vars_os().count(), count + 1);
        // SAFETY: the old array has that many entries, and is never freed.
        assert_eq!(unsafe { CStr::from_ptr(*old.add(count)) }, c"DAVIT_TEST_OF_BINDING=1");
    }
}
