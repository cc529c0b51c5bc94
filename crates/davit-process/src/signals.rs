//! The calling thread's signal mask.

use std::ffi::c_int;
use std::marker::PhantomData;

/// The synchronous signals, which a thread raises by what it does itself. Blocking one would not
/// redirect it to another thread, but kill the process or lose it. `SIGPROF` samples whichever
/// thread is running.
const OWN: [c_int; 10] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGABRT,
    libc::SIGPIPE,
    libc::SIGXFSZ,
    libc::SIGPROF,
];

/// A change of the calling thread's mask, which is undone when this is dropped.
pub struct Mask {
    /// `None` if nothing changed.
    before: Option<libc::sigset_t>,
    on_one_thread: PhantomData<*const ()>,
}

impl Mask {
    /// Blocks every signal that the kernel could give to one of the program's threads instead.
    pub fn block_asynchronous() -> Self {
        let mut signals = set_of(&[]);
        // SAFETY: the set is initialized, and the numbers are signals.
        unsafe {
            libc::sigfillset(&mut signals);
            OWN.iter().for_each(|&own| _ = libc::sigdelset(&mut signals, own));
        }
        Self { before: Some(change(libc::SIG_BLOCK, &signals)), on_one_thread: PhantomData }
    }

    /// Blocks or unblocks one signal.
    pub fn set(signal: c_int, is_blocked: bool) -> Self {
        let how = if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
        let before = change(how, &set_of(&[signal]));
        // SAFETY: the set is initialized.
        let was_blocked = unsafe { libc::sigismember(&before, signal) } == 1;
        Self { before: (was_blocked != is_blocked).then_some(before), on_one_thread: PhantomData }
    }
}

impl Drop for Mask {
    fn drop(&mut self) {
        if let Some(before) = &self.before {
            change(libc::SIG_SETMASK, before);
        }
    }
}

fn set_of(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: zeros are an empty set, and `sigaddset` checks the number.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Gives the mask as it was.
fn change(how: c_int, signals: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set_of(&[]);
    // SAFETY: both sets are initialized.
    unsafe { libc::pthread_sigmask(how, signals, &mut before) };
    before
}
