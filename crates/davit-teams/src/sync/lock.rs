//! A lock of one word, for `critical`, reductions and the lock routines.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use davit_process::pool::WAITERS;

use crate::host::Awaited;
use crate::scheduler::{Carrier, Poll};
use crate::trace::{self, Event};

/// The top ten bits of a lock that is held; the rest are the id of the holder's launch. Any other
/// value is free, so a lock that the host's runtime initialized works too.
const HELD: u32 = 0b11_0101_1101 << ID_BITS;
const ID_BITS: u32 = 22;

/// A holder on another core is usually done within this many spins, and waiting may cost a stack.
const SPINS: u32 = 64;

#[derive(Default)]
#[repr(transparent)]
pub struct Lock(AtomicU32);

fn is_held(word: u32) -> bool {
    word >> ID_BITS == HELD >> ID_BITS
}

fn held_by(carrier: &Carrier) -> u32 {
    HELD | carrier.with_launch(|launch| launch.id).unwrap_or(0)
}

impl Lock {
    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    #[inline]
    pub fn try_acquire(&self, carrier: &Carrier) -> bool {
        let take = |word| (!is_held(word)).then(|| held_by(carrier));
        self.0.fetch_update(Acquire, Relaxed, take).is_ok()
    }

    #[inline]
    pub fn acquire(&self, carrier: &Carrier, site: usize) {
        if !self.try_acquire(carrier) {
            self.acquire_contended(carrier, site);
        }
    }

    fn acquire_contended(&self, carrier: &Carrier, site: usize) {
        for _ in 0..SPINS {
            std::hint::spin_loop();
            if self.try_acquire(carrier) {
                return;
            }
        }
        let own = held_by(carrier);
        while !self.try_acquire(carrier) {
            carrier.wait(Awaited::Lock, site, &|| match self.0.load(Relaxed) {
                word if word == own => Poll::Blocked,
                word if is_held(word) => Poll::BlockedFromOutside,
                _ => Poll::Ready,
            });
        }
    }

    /// Tells a tracer that the program has taken it, or is about to give it back.
    #[inline]
    pub fn trace(&self, is_taken: bool) {
        trace::emit(|| Event::Lock { address: trace::address(self), is_taken });
    }

    #[inline]
    pub fn release(&self) {
        self.0.store(0, Release);
        WAITERS.notify_all();
    }
}
