//! Telling a stack overflow in device code from other faults, and saying so.

use std::ffi::{c_int, c_void};
use std::io;
use std::ptr::{null, null_mut};

use super::carrier::Carrier;
use super::handler::Handler;
use super::stack::{Guard, Stack};
use super::x86_64::{Interrupted, RED_ZONE};
use crate::host::Problem;

/// Generous, since a fault that is no overflow runs the program's own handler on this stack.
pub const SIGNAL_STACK_BYTES: usize = 512 << 10;

static FAULTS: Handler = Handler::new(libc::SIGSEGV);

/// One thread's `sigaltstack`, on which its overflow is reported.
pub struct SignalStack(Stack);

impl SignalStack {
    /// Watches the calling thread. It gives `None` if the thread has a signal stack already.
    pub fn install() -> io::Result<Option<Self>> {
        FAULTS.install(on_fault, libc::SA_ONSTACK);
        if current().ss_flags & libc::SS_DISABLE == 0 {
            return Ok(None);
        }
        let stack = Stack::new(SIGNAL_STACK_BYTES, Guard::Narrow)?;
        let (ss_sp, ss_size) = (stack.bounds.lowest as _, stack.bounds.top - stack.bounds.lowest);
        // SAFETY: the stack is taken out of use before it is unmapped.
        unsafe { libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size }, null_mut()) };
        Ok(Some(Self(stack)))
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        if current().ss_sp as usize == self.0.bounds.lowest {
            // SAFETY: it only reads the structure.
            unsafe { libc::sigaltstack(&none, null_mut()) };
        }
    }
}

fn current() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only writes the structure.
    unsafe { libc::sigaltstack(null(), &mut stack) };
    stack
}

/// The handler of `SIGSEGV`.
///
/// # Safety
/// The arguments are those that the kernel gives a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structures.
    unsafe {
        let (carrier, is_fault) = (Carrier::current(), (*info).si_code > 0);
        let stack = carrier.running.get().stack;
        // This range is empty unless the stack pointer has gone below the stack's lowest address.
        let past_the_end =
            Interrupted::new(context).stack_pointer.saturating_sub(RED_ZONE)..stack.lowest;
        if is_fault && past_the_end.contains(&((*info).si_addr() as usize)) {
            carrier.stop(&Problem::StackOverflow(stack.bytes));
        }
        if !FAULTS.pass_on(info, context) {
            // A fault happens again on return, so a core dump shows its true place.
            libc::signal(signal, libc::SIG_DFL);
            if !is_fault {
                libc::raise(signal);
            }
        }
    }
}
