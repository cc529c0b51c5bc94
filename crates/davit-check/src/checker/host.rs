//! Catching the host as it dereferences a device address.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use super::blame;
use super::ledger::{self, At};
use crate::{stack, strict};

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Takes over SIGSEGV. Faults on other addresses go to the handler that the program had.
pub(super) fn catch_faults() {
    // SAFETY: both structures are plain data, and the handler has the type that the flags say.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        previous
    });
}

/// The fault comes from the program's own code, so it is safe to allocate and to lock here.
///
/// # Safety
/// It is called by the system, as a handler that was installed with `SA_SIGINFO`.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const WRITE: i64 = 2;
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the system passes both structures, and an earlier handler takes up to these three.
    unsafe {
        let (address, is_fault) = ((*info).si_addr() as usize, (*info).si_code > 0);
        let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        if is_fault && strict::owner_of(address).is_some() && !ledger::is_held_here() {
            let call =
                At::Stack(stack::capture_at(registers[libc::REG_RIP as usize] as usize).into());
            blame::host_access(address, registers[libc::REG_ERR as usize] & WRITE != 0, call);
        }
        let previous = PREVIOUS.wait();
        if previous.sa_sigaction > libc::SIG_IGN && previous.sa_flags & libc::SA_RESETHAND == 0 {
            return std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(
                signal, info, context,
            );
        }
        // The instruction faults again; a signal that was sent must be sent again.
        libc::sigaction(signal, previous, std::ptr::null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}
