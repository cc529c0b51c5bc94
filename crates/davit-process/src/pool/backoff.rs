//! How long a thread with nothing to do spins before it sleeps.
#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::setting::{OMP_WAIT_POLICY, WaitPolicy};

/// Polls with only a `pause` between them, for about a microsecond. After those the thread calls
/// `sched_yield` between polls, so that it delays no thread of the program's own.
const SPINS: u32 = 32;

/// A `sched_yield` that lasts longer than this has given the core to another thread.
const LONGEST_IDLE_YIELD: Duration = Duration::from_micros(15);

/// The state of one wait.
pub struct Backoff {
    spins: u32,
    since: Option<Instant>,
    /// Unless `OMP_WAIT_POLICY` sets one.
    limit: Duration,
    yields: bool,
    has_lost_core: bool,
}

impl Backoff {
    /// For a thread that waits for others of its job, which are usually not far behind.
    #[inline]
    pub fn within_a_job() -> Self {
        Self {
            spins: 0,
            since: None,
            limit: Duration::from_millis(1),
            yields: true,
            has_lost_core: false,
        }
    }

    /// For a worker with no job. It bridges the gaps between the regions of one time step, but no more:
    /// to the kernel a thread that spins is busy, and it would not move the host's threads to that core.
    pub(super) fn between_jobs() -> Self {
        Self { limit: Duration::from_micros(100), ..Self::within_a_job() }
    }

    /// For a worker that shares its core with a thread that spins, as libomp's do after a parallel
    /// region. If it yielded, it would see the next job only when that thread yields back. Asleep, it
    /// gets the core as soon as it is woken. It keeps the core from the other thread for a moment only
    /// if it expects a job in that time.
    pub(super) fn on_a_shared_core(expects_job: bool) -> Self {
        let (spins, micros) = if expects_job { (0, 5) } else { (SPINS, 0) };
        let (limit, yields) = (Duration::from_micros(micros), policy().is_some());
        Self { spins, limit, yields, ..Self::within_a_job() }
    }

    /// Whether another thread has had the core during this wait.
    pub(super) fn has_lost_core(&self) -> bool {
        self.has_lost_core
    }

    /// Lets a moment pass, and gives the time that the wait has lasted.
    #[inline]
    pub fn pause(&mut self) -> Duration {
        if self.spins < SPINS {
            self.spins += 1;
            std::hint::spin_loop();
            return Duration::ZERO;
        }
        let before = Instant::now();
        if self.yields {
            std::thread::yield_now();
        }
        let after = Instant::now();
        self.has_lost_core |= after - before > LONGEST_IDLE_YIELD;
        after - *self.since.get_or_insert(before)
    }

    /// Lets a moment pass, and says whether it is time to sleep.
    #[inline]
    pub fn is_over(&mut self) -> bool {
        let waited = self.pause();
        !waited.is_zero() && waited > policy().unwrap_or(self.limit)
    }
}

fn policy() -> Option<Duration> {
    static POLICY: OnceLock<Option<Duration>> = OnceLock::new();
    *POLICY.get_or_init(|| match OMP_WAIT_POLICY.get()? {
        WaitPolicy::Active => Some(Duration::from_secs(2)),
        WaitPolicy::Passive => Some(Duration::ZERO),
    })
}
