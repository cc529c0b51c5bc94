//! An event count: how a thread sleeps until something that it polls may have changed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{AtomicU32, fence, sleep_if, wake_all};

/// Set while a thread may be asleep. The other bits count the notifications that found it set.
const HAS_WAITERS: u32 = 1;

/// A sleeper calls [`prepare_wait`](Self::prepare_wait), polls once more, and then calls
/// [`wait`](Self::wait). Whoever changes what others poll calls [`notify_all`](Self::notify_all)
/// afterwards, which costs no system call unless one of them is about to sleep.
#[repr(align(128))]
pub struct EventCount(pub(super) AtomicU32);

/// The count when a thread prepared to wait. If two threads have equal tickets, there was no
/// notification between their calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(u32);

impl Ticket {
    /// Whether there was a notification after the other ticket was taken, and before this one.
    pub fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() > 0
    }
}

impl EventCount {
    /// Wakes every thread that has prepared to wait.
    #[inline]
    pub fn notify_all(&self) {
        // With the fence in `prepare_wait`: either the waiter's poll sees the change, or this sees it.
        fence(SeqCst);
        let word = self.0.load(Relaxed);
        if word & HAS_WAITERS != 0
            && self.0.compare_exchange(word, word.wrapping_add(1), Release, Relaxed).is_ok()
        {
            wake_all(&self.0);
        }
    }

    /// Announces that the calling thread is about to sleep.
    pub fn prepare_wait(&self) -> Ticket {
        let word = self.0.fetch_or(HAS_WAITERS, Acquire);
        fence(SeqCst);
        Ticket(word | HAS_WAITERS)
    }

    /// Sleeps, unless there has been a notification since the ticket was taken. It may return for
    /// no reason.
    pub fn wait(&self, ticket: Ticket) {
        sleep_if(&self.0, ticket.0);
    }
}
