//! loom's threads and locks in place of the product's, with limits small enough to be reached.

pub use davit_process::lock::Rank;
pub use davit_process::stderr::warn;
pub use loom::sync::MutexGuard;
pub use loom::thread::ThreadId;

pub type Thread = loom::thread::JoinHandle<()>;

pub const DEPTH: u64 = 2;
pub const BATCH: u64 = 2;
pub const CHECKPOINT_EVERY: u64 = 1;
pub const IDLE_POLLS: u32 = 1;

pub fn current() -> ThreadId {
    loom::thread::current().id()
}

pub fn spawn(body: impl FnOnce() + Send + 'static) -> std::io::Result<Thread> {
    Ok(loom::thread::spawn(body))
}

/// loom has no timeouts, so a poll only lets other threads in.
pub fn poll<'a, T>(
    _: &Condvar,
    mutex: &'a Mutex<T>,
    guard: MutexGuard<'a, T>,
) -> MutexGuard<'a, T> {
    drop(guard);
    mutex.lock()
}

/// loom's threads share one real thread, so ranks cannot be checked here.
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(_: Rank, value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

pub struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self(loom::sync::Condvar::new())
    }

    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap()
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
