//! A signal handler that shares its signal with the program's own.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

pub type Function = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A handler that is installed when it is first needed, and passes on what is not meant for it.
pub struct Handler {
    signal: c_int,
    previous: OnceLock<libc::sigaction>,
}

impl Handler {
    pub const fn new(signal: c_int) -> Self {
        Self { signal, previous: OnceLock::new() }
    }

    /// Does nothing after the first time, so a handler that the program installs later stays.
    pub fn install(&self, function: Function, flags: c_int) {
        self.previous.get_or_init(|| {
            // SAFETY: zeros are a valid action, and the function has the type that the flags say.
            unsafe {
                let mut previous: libc::sigaction = std::mem::zeroed();
                libc::sigaction(self.signal, std::ptr::null(), &mut previous);
                // The program's handler runs inside ours, so it keeps its mask.
                let mut action = previous;
                action.sa_sigaction = function as usize;
                action.sa_flags = previous.sa_flags & libc::SA_NODEFER | libc::SA_SIGINFO | flags;
                libc::sigaction(self.signal, &action, std::ptr::null_mut());
                previous
            }
        });
    }

    /// Calls the handler that the program had, and says whether it had one.
    ///
    /// # Safety
    /// The arguments are those of our handler, which is running.
    pub unsafe fn pass_on(&self, info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
        let is_function =
            |it: &&libc::sigaction| ![libc::SIG_DFL, libc::SIG_IGN].contains(&it.sa_sigaction);
        let Some(previous) = self.previous.get().filter(is_function) else { return false };
        // SAFETY: a handler without SA_SIGINFO ignores the two further registers.
        unsafe {
            if previous.sa_flags & libc::SA_RESETHAND != 0 {
                libc::signal(self.signal, libc::SIG_DFL);
            }
            std::mem::transmute::<usize, Function>(previous.sa_sigaction)(
                self.signal,
                info,
                context,
            );
        }
        true
    }
}
