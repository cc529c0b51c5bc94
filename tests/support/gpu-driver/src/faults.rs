//! Turns a twin's crash into a kernel fault, and the host's touch of device memory into a violation.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Once};

use crate::machine::{CUDA, HIP, ILLEGAL_ADDRESS, LAUNCH_FAILED};

pub static RUNNING_KERNELS: AtomicUsize = AtomicUsize::new(0);

pub fn install() {
    static INSTALLED: Once = Once::new();
    // SAFETY: the handler has the signature that the flag announces.
    INSTALLED.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO);
        for signal in [libc::SIGSEGV, libc::SIGILL] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    });
}

/// These signals come from the faulting instruction itself, and a twin holds none of our locks.
extern "C" fn handle(signal: i32, details: &libc::siginfo_t, _: usize) {
    // SAFETY: both signals carry an address, and the calls have no preconditions.
    let (address, is_main) =
        unsafe { (details.si_addr() as usize, libc::gettid() == libc::getpid()) };
    if RUNNING_KERNELS.load(Ordering::SeqCst) == 0 || is_main {
        if crate::memory::is_device_address(address) {
            violation!("the host touched device memory at {address:#x}");
        }
        // SAFETY: it has no preconditions. The instruction then faults again, and ends the process.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        return;
    }
    for machine in [&CUDA, &HIP].into_iter().filter_map(LazyLock::get) {
        let mut call = machine.lock("a fault");
        let running: Vec<_> =
            call.streams.values().filter(|s| s.runs_kernel).map(|s| s.device).collect();
        for device in running {
            call.fault(
                device,
                if signal == libc::SIGSEGV { ILLEGAL_ADDRESS } else { LAUNCH_FAILED },
            );
        }
    }
    loop {
        // SAFETY: it has no preconditions. The kernel cannot go on, so its thread never does.
        unsafe { libc::pause() };
    }
}
