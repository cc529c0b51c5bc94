//! A fixed set of locks of which a thread may hold any subset.
//!
//! A thread waits only for a lock above all that it holds, so there is no deadlock. Nothing slow
//! happens under these locks, so waiting is spinning and then sleeping, and unlocking is a plain
//! store.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use davit_process::lock::{Holding, Rank};

pub(super) const SHARDS: usize = 64;

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(super) fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Spins, then yields, then sleeps between polls of a lock.
#[derive(Default)]
pub(super) struct Backoff(u32);

impl Backoff {
    pub fn wait(&mut self) {
        match self.0 {
            0..40 => std::hint::spin_loop(),
            40..60 => std::thread::yield_now(),
            waits => std::thread::sleep(Duration::from_micros(waits.min(500).into())),
        }
        self.0 = self.0.saturating_add(1);
    }
}

// Two cache lines, since processors fetch them in pairs.
#[repr(align(128))]
struct Guarded<T> {
    locked: AtomicBool,
    epoch: UnsafeCell<u64>,
    value: UnsafeCell<T>,
}

pub(super) struct Sharded<T>(Box<[Guarded<T>; SHARDS]>);

// SAFETY: a value is reached only through a `Held` that has its lock.
unsafe impl<T: Send> Sync for Sharded<T> {}

impl<T> Sharded<T> {
    pub fn new(mut value: impl FnMut() -> T) -> Self {
        let guarded = |_| Guarded { locked: false.into(), epoch: 0.into(), value: value().into() };
        let shards: Box<[_]> = (0..SHARDS).map(guarded).collect();
        Self(shards.try_into().unwrap_or_else(|_| unreachable!("the length is SHARDS")))
    }

    /// Waits for a set of locks.
    #[inline(always)]
    pub fn lock(&self, set: u64) -> Held<'_, T> {
        let _rank = Holding::new(Rank::MappingShard);
        let mut held = Held { shards: &self.0, set: 0, access: PhantomData, _rank };
        for shard in members(set) {
            held.add(shard);
        }
        held
    }
}

pub(super) struct Held<'a, T> {
    shards: &'a [Guarded<T>; SHARDS],
    set: u64,
    access: PhantomData<&'a mut T>,
    _rank: Holding,
}

impl<T> Held<'_, T> {
    #[inline(always)]
    pub fn set(&self) -> u64 {
        self.set
    }

    /// Takes one more lock, unless waiting for it could deadlock.
    #[inline(always)]
    pub fn add(&mut self, shard: usize) -> bool {
        let shard = shard % SHARDS;
        if self.set >> shard & 1 != 0 {
            return true;
        }
        let guarded = &self.shards[shard];
        if guarded.locked.swap(true, Ordering::Acquire) {
            if self.set >> shard != 0 {
                return false;
            }
            wait_for(&guarded.locked);
        }
        self.set |= 1 << shard;
        // SAFETY: the lock is ours now.
        unsafe { *guarded.epoch.get() += 1 };
        true
    }

    /// A held value, and its epoch: a number that is new each time its lock is taken.
    #[inline(always)]
    pub fn get_with_epoch(&mut self, shard: usize) -> (&mut T, u64) {
        let shard = shard % SHARDS;
        assert!(self.set >> shard & 1 != 0, "the shard is not locked");
        let guarded = &self.shards[shard];
        // SAFETY: the lock is ours, and the borrow of `self` keeps the reference unique.
        unsafe { (&mut *guarded.value.get(), *guarded.epoch.get()) }
    }

    #[inline(always)]
    pub fn get(&mut self, shard: usize) -> &mut T {
        self.get_with_epoch(shard).0
    }
}

#[cold]
fn wait_for(locked: &AtomicBool) {
    let mut backoff = Backoff::default();
    while locked.load(Ordering::Relaxed) || locked.swap(true, Ordering::Acquire) {
        backoff.wait();
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        for shard in members(self.set) {
            self.shards[shard % SHARDS].locked.store(false, Ordering::Release);
        }
    }
}
