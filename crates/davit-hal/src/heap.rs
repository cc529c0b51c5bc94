//! Unusual host allocations: those whose failure is only an error, and those that are never freed.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, ErrorKind, Result};

thread_local! {
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// Makes room for more elements. `what` completes "the host has no memory for N bytes of".
pub fn reserve<T>(list: &mut Vec<T>, more: usize, what: &str) -> Result<()> {
    if more <= list.capacity() - list.len() {
        return Ok(());
    }
    MAY_FAIL.set(true);
    let outcome = list.try_reserve(more);
    MAY_FAIL.set(false);
    outcome.map_err(|_| {
        let bytes = list.len().saturating_add(more).saturating_mul(size_of::<T>());
        let message = format!("the host has no memory for {bytes} bytes of {what}");
        Error::new(ErrorKind::OutOfMemory, message)
    })
}

/// Tells an allocator whether this thread is in [`reserve`].
pub fn may_fail() -> bool {
    MAY_FAIL.get()
}

/// Keeps a value until the process ends, in a list, so that a leak checker does not call it lost.
pub(crate) fn forever<T>(value: T) -> &'static T {
    static NEWEST: AtomicUsize = AtomicUsize::new(0);
    let kept: &(T, AtomicUsize) = Box::leak(Box::new((value, AtomicUsize::new(0))));
    kept.1.store(NEWEST.swap(std::ptr::from_ref(kept) as usize, Relaxed), Relaxed);
    &kept.0
}
