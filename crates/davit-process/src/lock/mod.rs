//! Locks that have a [`Rank`], so that debug builds catch a wrong order without a deadlock having to
//! happen. In release builds they are the standard library's and nothing more.
//!
//! Poison is ignored: a panic under a lock has been reported already, and no lock is held across
//! code that can leave its data half changed.
//!
//! `parking_lot` was passed over. Its waiters are kept in a global table with locks of its own, which
//! `fork` can leave taken, while these are one futex word each.
#![forbid(unsafe_code)]

mod rank;

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{self, PoisonError, TryLockError};
use std::time::Duration;

pub(crate) use rank::set_checked;
pub use rank::{Holding, Rank, may_enter};

/// A lock's rank, which only debug builds store.
struct StoredRank(#[cfg(debug_assertions)] Rank);

impl StoredRank {
    const fn new(_rank: Rank) -> Self {
        Self(
            #[cfg(debug_assertions)]
            _rank,
        )
    }

    #[inline(always)]
    fn get(&self) -> Rank {
        #[cfg(debug_assertions)]
        return self.0;
        #[cfg(not(debug_assertions))]
        Rank::Unordered
    }
}

/// The standard library's guard `G`, and the rank that the thread holds with it.
pub struct Guard<G> {
    inner: G,
    holding: Holding,
}

/// Holds a [`Mutex`] until it is dropped.
pub type MutexGuard<'a, T> = Guard<sync::MutexGuard<'a, T>>;
/// Holds an [`RwLock`] for reading until it is dropped.
pub type ReadGuard<'a, T> = Guard<sync::RwLockReadGuard<'a, T>>;
/// Holds an [`RwLock`] for writing until it is dropped.
pub type WriteGuard<'a, T> = Guard<sync::RwLockWriteGuard<'a, T>>;

impl<G> Guard<G> {
    #[inline(always)]
    #[track_caller]
    fn take(rank: &StoredRank, wait: impl FnOnce() -> sync::LockResult<G>) -> Self {
        let holding = Holding::new(rank.get());
        Self { inner: wait().unwrap_or_else(PoisonError::into_inner), holding }
    }
}

impl<G: Deref> Deref for Guard<G> {
    type Target = G::Target;

    #[inline(always)]
    fn deref(&self) -> &G::Target {
        &self.inner
    }
}

impl<G: DerefMut> DerefMut for Guard<G> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.inner
    }
}

/// A mutex with a rank. The default one is a [`Rank::Leaf`].
pub struct Mutex<T> {
    inner: sync::Mutex<T>,
    rank: StoredRank,
}

impl<T> Mutex<T> {
    /// An unlocked one.
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { inner: sync::Mutex::new(value), rank: StoredRank::new(rank) }
    }

    /// One under which nothing else is locked or called.
    pub const fn leaf(value: T) -> Self {
        Self::new(Rank::Leaf, value)
    }

    /// Waits for it.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        Guard::take(&self.rank, || self.inner.lock())
    }

    /// Takes it if it is free, whatever else the thread holds.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let inner = match self.inner.try_lock() {
            Ok(inner) => inner,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        Some(Guard { inner, holding: Holding::without_waiting(self.rank.get()) })
    }
}

impl<T: fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::leaf(T::default())
    }
}

/// A reader-writer lock with a rank. Reading counts as holding it, since a writer that waits holds
/// later readers back.
pub struct RwLock<T> {
    inner: sync::RwLock<T>,
    rank: StoredRank,
}

impl<T> RwLock<T> {
    /// An unlocked one.
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { inner: sync::RwLock::new(value), rank: StoredRank::new(rank) }
    }

    /// Waits until there is no writer.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> ReadGuard<'_, T> {
        Guard::take(&self.rank, || self.inner.read())
    }

    /// Waits until there is no writer and no reader.
    #[inline]
    #[track_caller]
    pub fn write(&self) -> WriteGuard<'_, T> {
        Guard::take(&self.rank, || self.inner.write())
    }
}

/// A condition variable for a [`Mutex`]. It has no wait that reports a time-out, since no outcome in
/// davit may depend on the clock.
#[derive(Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    /// One with no waiters.
    pub const fn new() -> Self {
        Self(sync::Condvar::new())
    }

    /// Lets go of the lock until notified. It may also return for no reason.
    pub fn wait<'a, T>(&self, Guard { inner, holding }: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        Guard { inner: self.0.wait(inner).unwrap_or_else(PoisonError::into_inner), holding }
    }

    /// Waits for as long as a condition holds.
    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        while condition(&mut guard) {
            guard = self.wait(guard);
        }
        guard
    }

    /// Like [`wait`](Self::wait), for a caller that polls: it returns after `interval` at the latest.
    pub fn poll<'a, T>(&self, guard: MutexGuard<'a, T>, interval: Duration) -> MutexGuard<'a, T> {
        let woken = self.0.wait_timeout(guard.inner, interval);
        Guard { inner: woken.unwrap_or_else(PoisonError::into_inner).0, holding: guard.holding }
    }

    /// Wakes one waiter.
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes all waiters.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

#[cfg(not(debug_assertions))]
const _: () = assert!(
    size_of::<Mutex<u8>>() == size_of::<sync::Mutex<u8>>()
        && size_of::<MutexGuard<u8>>() == size_of::<sync::MutexGuard<u8>>()
);

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;

    fn mutex(rank: Rank) -> Mutex<()> {
        Mutex::new(rank, ())
    }

    #[test]
    #[should_panic = "Registry while this thread holds Leaf"]
    fn a_wrong_order_is_caught_with_no_second_thread() {
        let (outer, inner) = (mutex(Rank::Registry), mutex(Rank::Leaf));
        drop((outer.lock(), inner.lock()));
        drop((inner.lock(), outer.lock()));
    }

    #[test]
    #[should_panic = "Handles while this thread holds Handles"]
    fn reading_twice_is_caught() {
        let table = RwLock::new(Rank::Handles, ());
        drop((table.read(), table.read()));
    }

    #[test]
    #[should_panic = "Driver while this thread holds MappingShard"]
    fn a_driver_call_under_a_table_lock_is_caught() {
        let _shards = (Holding::new(Rank::MappingShard), Holding::new(Rank::MappingShard));
        may_enter(Rank::Driver);
    }

    #[test]
    #[should_panic = "Loader while this thread holds SharedVariables"]
    fn a_lock_that_may_be_held_across_a_kernel_still_forbids_the_loader() {
        let turn = mutex(Rank::SharedVariables);
        let _turn = turn.lock();
        may_enter(Rank::UserCode);
        may_enter(Rank::Loader);
    }

    #[test]
    fn only_the_locks_that_this_thread_still_holds_count() {
        let may_load = || std::panic::catch_unwind(|| may_enter(Rank::Loader)).is_ok();
        let (outer, inner) = (mutex(Rank::Queue), mutex(Rank::Leaf));
        let inner_guard = inner.lock();
        let outer_guard = outer.try_lock();
        assert!(std::thread::scope(|scope| scope.spawn(may_load).join().unwrap()));
        drop(inner_guard);
        assert!(!may_load());
        drop(outer_guard);
        assert!(may_load());
    }
}
