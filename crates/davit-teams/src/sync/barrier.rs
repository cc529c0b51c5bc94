//! The counting of a team's barrier. How threads wait is up to the caller. It is model-checked with
//! loom.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::AtomicU32;

/// The low half of the count is the threads that wait, and the high half those that have left for good.
const ONE_DEPARTED: u32 = 1 << 16;

/// Arrivals write one cache line and waiters read another, so that neither slows the other.
#[derive(Default)]
#[repr(align(64))]
struct Line(AtomicU32);

/// A centralized barrier: the last thread to arrive starts a new generation.
#[derive(Default)]
pub struct Barrier {
    count: Line,
    generation: Line,
}

/// What a thread must do after it has arrived.
pub enum Arrival {
    /// Call `release`.
    Last,
    /// Wait until `has_opened` with this generation.
    Early(u32),
}

impl Barrier {
    #[inline]
    pub fn arrive(&self, threads: u32) -> Arrival {
        // It cannot change before this thread has arrived.
        let generation = self.generation.0.load(Relaxed);
        if self.add(1, threads) { Arrival::Last } else { Arrival::Early(generation) }
    }

    /// For a thread that has left a cancelled region, and so counts as arrived from now on. It must
    /// call `release` if this returns `true`.
    pub fn depart(&self, threads: u32) -> bool {
        self.add(ONE_DEPARTED, threads)
    }

    /// Says whether some thread is waiting, and no other is left to come.
    #[inline]
    fn add(&self, amount: u32, threads: u32) -> bool {
        let count = self.count.0.fetch_add(amount, AcqRel) + amount;
        let (waiting, departed) = (count % ONE_DEPARTED, count / ONE_DEPARTED);
        waiting > 0 && waiting + departed == threads
    }

    #[inline]
    pub fn release(&self) {
        self.count.0.fetch_and(!(ONE_DEPARTED - 1), Relaxed);
        self.generation.0.fetch_add(1, Release);
    }

    #[inline]
    pub fn has_opened(&self, generation: u32) -> bool {
        self.generation.0.load(Acquire) != generation
    }
}
