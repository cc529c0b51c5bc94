//! One worker's mailbox: the only memory that it and the thread that gives it work both write.
//!
//! ```text
//!        reserve            post           take          finish
//! FREE ---------> RESERVED ------> POSTED ------> TAKEN --------> DONE
//!   ^                                | withdraw                     | collect
//!   +--------------------------------+------------------------------+
//! ```
//!
//! The worker makes the moves `take` and `finish`. The thread that reserved the mailbox makes the rest.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::sync::{AtomicU32, Cell, sleep_if, wake_all};

const FREE: u32 = 0;
const RESERVED: u32 = 1;
const POSTED: u32 = 2;
const TAKEN: u32 = 3;
const DONE: u32 = 4;
const PHASE: u32 = 7;
/// The worker is asleep, or has not yet run since it was woken or started.
const ASLEEP: u32 = 1 << 3;
/// It has been woken, or wakes by itself, so the next post need not do that.
const WOKEN: u32 = 1 << 4;
/// There is no worker.
const ABSENT: u32 = 1 << 5;
/// The remaining bits count posts, so that a worker takes only the post that it saw.
const ONE_POST: u32 = 1 << 6;

/// A cache line pair of its own, since processors fetch lines in pairs.
#[repr(align(128))]
pub struct Mailbox<T> {
    state: AtomicU32,
    message: Cell<Option<T>>,
}

// SAFETY: the message is written only while RESERVED, by the thread that reserved it, and read only
// while TAKEN, by the worker. Each change of owner is a release and an acquire.
unsafe impl<T: Send> Sync for Mailbox<T> {}

/// The state in which a post found the mailbox's worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    Awake,
    Waking,
    /// The poster must start one, or else call `abandon`.
    Absent,
}

/// The mailbox's state at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot(u32);

impl Snapshot {
    pub fn has_post(self) -> bool {
        self.0 & PHASE == POSTED
    }

    /// How many posts there have been since an earlier look.
    pub fn posts_since(self, earlier: Self) -> u32 {
        (self.0 | (ONE_POST - 1)).wrapping_sub(earlier.0) / ONE_POST
    }
}

impl<T: Copy> Mailbox<T> {
    pub fn new() -> Self {
        Self { state: AtomicU32::new(ABSENT), message: Cell::new(None) }
    }

    /// Posts a message, unless the mailbox is in use. The caller must then `withdraw` or `collect`.
    #[inline]
    pub fn post(&self, message: T) -> Option<Worker> {
        let reserve = |state| (state & PHASE == FREE).then_some(state + RESERVED);
        self.state.fetch_update(Acquire, Relaxed, reserve).ok()?;
        self.message.set(Some(message));
        let posted = |state: u32| {
            let flags = if state & (ASLEEP | ABSENT) == 0 { 0 } else { ASLEEP | WOKEN };
            Some((state & !ABSENT | flags).wrapping_add(POSTED - RESERVED + ONE_POST))
        };
        let before = self.state.fetch_update(Release, Relaxed, posted).ok()?;
        if before & (ASLEEP | WOKEN | ABSENT) == ASLEEP {
            wake_all(&self.state);
        }
        Some(match before {
            _ if before & ABSENT != 0 => Worker::Absent,
            _ if before & ASLEEP != 0 => Worker::Waking,
            _ => Worker::Awake,
        })
    }

    /// Undoes a post for which no worker could be started.
    pub fn abandon(&self) {
        self.state.store(ABSENT, Release);
    }

    /// Takes the caller's post back, unless the worker has taken it.
    #[inline]
    pub fn withdraw(&self) -> bool {
        let withdraw = |state| (state & PHASE == POSTED).then(|| state - POSTED);
        self.state.fetch_update(Release, Relaxed, withdraw).is_ok()
    }

    /// Frees the mailbox if the worker has finished the caller's post.
    #[inline]
    pub fn collect(&self) -> bool {
        let is_done = self.state.load(Relaxed) & PHASE == DONE;
        is_done && self.state.fetch_sub(DONE, AcqRel) & PHASE == DONE
    }

    #[inline]
    pub fn look(&self) -> Snapshot {
        Snapshot(self.state.load(Relaxed))
    }

    /// For the worker: takes the post that it saw, if that is still there. It must then `finish`.
    #[inline]
    pub fn take(&self, seen: Snapshot) -> Option<T> {
        // Reading first leaves the line shared if the post has gone.
        if !seen.has_post() || self.look().0 != seen.0 {
            return None;
        }
        self.state.compare_exchange(seen.0, seen.0 + (TAKEN - POSTED), Acquire, Relaxed).ok()?;
        self.message.get()
    }

    #[inline]
    pub fn finish(&self) {
        self.state.fetch_add(DONE - TAKEN, Release);
    }

    /// For the worker: says that it is running, once it has started or woken.
    pub fn announce_awake(&self) {
        self.state.fetch_and(!(ASLEEP | WOKEN), AcqRel);
    }

    /// For the worker: takes a nap that no post cuts short, so that posting costs no system call.
    pub fn nap(&self, nap: impl FnOnce()) {
        self.state.fetch_or(ASLEEP | WOKEN, AcqRel);
        nap();
        self.announce_awake();
    }

    /// For the worker: sleeps until a post or [`wake`](Self::wake). But if `is_needed` says no, it
    /// gives up the mailbox instead and returns `false`; the worker must then end.
    pub fn sleep(&self, is_needed: impl Fn() -> bool) -> bool {
        let mut state = self.state.fetch_or(ASLEEP, AcqRel) | ASLEEP;
        while state & PHASE != POSTED && state & WOKEN == 0 {
            if is_needed() {
                sleep_if(&self.state, state);
            } else if (self.state)
                .compare_exchange(state, state & !ASLEEP | ABSENT, AcqRel, Acquire)
                .is_ok()
            {
                return false;
            }
            state = self.state.load(Acquire);
        }
        self.announce_awake();
        true
    }

    /// Has the worker ask `is_needed` again, whose answer the caller has just changed.
    pub fn wake(&self) {
        // Always a write, so that a worker that goes to sleep later sees the caller's change.
        let woken = |state| Some(if state & ASLEEP == 0 { state } else { state | WOKEN });
        if self.state.fetch_update(AcqRel, Relaxed, woken).is_ok_and(|state| state & ASLEEP != 0) {
            wake_all(&self.state);
        }
    }
}
