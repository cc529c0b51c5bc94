//! loom's atomics in place of the product's, and a futex made of its lock and condition variable.

use std::sync::atomic::Ordering::Relaxed;

pub use loom::cell::Cell;
pub use loom::sync::atomic::{AtomicU32, fence};
use loom::sync::{Condvar, Mutex};

loom::lazy_static! {
    /// One for all words: a futex may wake a thread for no reason.
    static ref FUTEX: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
}

/// Call it before a model starts its threads, so that its first use does not order them.
pub fn start() {
    let _ = &*FUTEX;
}

pub fn sleep_if(word: &AtomicU32, expected: u32) {
    let guard = FUTEX.0.lock().unwrap();
    // The kernel reads the latest value, as only a read-modify-write does in the model.
    if word.fetch_add(0, Relaxed) == expected {
        drop(FUTEX.1.wait(guard));
    }
}

pub fn wake_all(_: &AtomicU32) {
    let _guard = FUTEX.0.lock().unwrap();
    FUTEX.1.notify_all();
}
