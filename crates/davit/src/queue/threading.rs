//! The threads, locks and limits that [`super::order`] runs on. The model checker has its own.

use std::io;
use std::time::Duration;

pub(super) use davit_process::lock::{Condvar, Mutex, MutexGuard, Rank};
pub(super) use davit_process::stderr::warn;
pub(super) use davit_process::thread::{Thread, current};

/// The most work that may be held back, and about the most that may be on a stream.
pub(super) const DEPTH: u64 = 1 << 16;
/// The most work that is carried out before the token is released.
pub(super) const BATCH: u64 = 64;
/// A stream that is not synchronized gets a marker after this much work, by which that is retired.
pub(super) const CHECKPOINT_EVERY: u64 = 64;
/// The worker parks after this many polls that find no new submission.
pub(super) const IDLE_POLLS: u32 = 8;
const POLL_INTERVAL: Duration = Duration::from_micros(100);

pub(super) type ThreadId = usize;

pub(super) fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    davit_process::thread::spawn(c"davit-queue", body)
}

/// Lets go of the lock for a short time, or until signalled.
pub(super) fn poll<'a, T>(
    signal: &Condvar,
    _: &'a Mutex<T>,
    guard: MutexGuard<'a, T>,
) -> MutexGuard<'a, T> {
    signal.poll(guard, POLL_INTERVAL)
}
