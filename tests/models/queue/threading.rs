//! loom's threads and locks in place of the product's, with limits small enough to be reached.

pub use loom::sync::{Condvar, Mutex, MutexGuard};
pub use loom::thread::ThreadId;

pub type Thread = loom::thread::JoinHandle<()>;

pub const DEPTH: u64 = 2;
pub const BATCH: u64 = 2;
pub const CHECKPOINT_EVERY: u64 = 1;
pub const NAPS: u32 = 1;

pub fn current() -> ThreadId {
    loom::thread::current().id()
}

pub fn spawn(body: impl FnOnce() + Send + 'static) -> std::io::Result<Thread> {
    Ok(loom::thread::spawn(body))
}

/// loom has no timeouts, so a nap only lets other threads in.
pub fn nap<'a, T>(_: &Condvar, mutex: &'a Mutex<T>, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    drop(guard);
    mutex.lock().unwrap()
}
