//! What the pool's protocols are built from. The model checker puts its own in their place.

pub use std::cell::Cell;
use std::ptr::null;
pub use std::sync::atomic::{AtomicU32, fence};

/// Sleeps until [`wake_all`], unless the word has changed. It may return for no reason.
pub fn sleep_if(word: &AtomicU32, expected: u32) {
    futex(word, libc::FUTEX_WAIT, expected);
}

pub fn wake_all(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32);
}

fn futex(word: &AtomicU32, operation: i32, value: u32) {
    let (operation, no_timeout) = (operation | libc::FUTEX_PRIVATE_FLAG, null::<libc::timespec>());
    // SAFETY: the word is live, and these two operations only read it.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, no_timeout) };
}
