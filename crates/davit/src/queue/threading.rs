//! The threads, locks and limits that [`super::order`] runs on. The model checker has its own.

use std::io;
use std::sync::PoisonError;
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

pub(super) use davit_process::thread::Thread;

/// The most work that may be held back, and about the most that may be on a stream.
pub(super) const DEPTH: u64 = 1 << 16;
/// The most work that is carried out in one turn.
pub(super) const BATCH: u64 = 64;
pub(super) const CHECKPOINT_EVERY: u64 = 64;
/// The worker parks after this many naps without a submission.
pub(super) const NAPS: u32 = 8;
const NAP: Duration = Duration::from_micros(100);

pub(super) type ThreadId = libc::pthread_t;

pub(super) fn current() -> ThreadId {
    // SAFETY: it has no preconditions, and works while thread-local values are being destroyed.
    unsafe { libc::pthread_self() }
}

pub(super) fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    davit_process::thread::spawn(c"davit-queue", body)
}

/// Lets go of the lock for a short time, or until signalled.
pub(super) fn nap<'a, T>(
    signal: &Condvar,
    _: &'a Mutex<T>,
    guard: MutexGuard<'a, T>,
) -> MutexGuard<'a, T> {
    signal.wait_timeout(guard, NAP).unwrap_or_else(PoisonError::into_inner).0
}
