//! Statics that a forked child starts afresh. Its parent's values are leaked, so the child never
//! waits for a lock in them, and never counts into its parent's file.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Call it in the child of every `fork`.
pub(crate) fn forget_parent() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A value that is made on first use in each process.
pub(crate) struct ProcessLocal<T: 'static> {
    /// Null, or a leaked box of a generation and its value.
    current: AtomicPtr<(u64, T)>,
    make: fn() -> T,
    shared: PhantomData<&'static T>,
}

impl<T> ProcessLocal<T> {
    /// Threads that race may each call `make`, and all but one of the results are then dropped.
    pub const fn new(make: fn() -> T) -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), make, shared: PhantomData }
    }

    #[inline]
    pub fn get(&self) -> &'static T {
        let current = self.current.load(Ordering::Acquire);
        // SAFETY: a box that has been stored is never freed.
        match unsafe { current.as_ref() } {
            Some((generation, value)) if *generation == GENERATION.load(Ordering::Relaxed) => value,
            _ => self.replace(current),
        }
    }

    #[cold]
    fn replace(&self, stale: *mut (u64, T)) -> &'static T {
        let new = Box::into_raw(Box::new((GENERATION.load(Ordering::Relaxed), (self.make)())));
        if self.current.compare_exchange(stale, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: the box was made above, and was not stored.
            drop(unsafe { Box::from_raw(new) });
        }
        self.get()
    }
}
