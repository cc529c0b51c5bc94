//! Leagues, teams and threads. Each lives on the stack of the thread that forms it, and refers to the
//! one around it.

mod current;
mod frame;
mod thread;
mod waits;
mod workshare;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

pub use current::{
    Unformed, close_open_team, if_formed, if_single, is_known_alone, start_loop_alone, with_thread,
};
pub use frame::Frame;
pub use thread::{OpenTeam, PushedClauses, Thread};
pub use workshare::{Dispatch, Doacross, Sharing, Workshare};

use crate::host::Origin;
use crate::settings::{Icvs, Settings};
use crate::sync::{Barrier, Lock};
use crate::tasking::Queues;

/// What a launch asks of the device.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The device's ICVs.
    pub settings: &'a Settings,
    /// The construct, for messages.
    pub origin: Origin<'a>,
    /// The compiler's count of teams: 1 with no `teams`, and 0 with no `num_teams`.
    pub teams: u32,
    /// The compiler's bound on a team's threads, from `thread_limit` and `num_threads` alike, or 0.
    pub threads: u32,
    /// The `thread_limit` clause of the `target` construct itself, or 0.
    pub thread_limit: u32,
    /// The iterations of the region's `distribute` loop, or 0.
    pub trip_count: u64,
    /// The number of teams that a replay insists on whatever the clauses say, or 0.
    pub forced_teams: u32,
    /// The same for the threads of each team.
    pub forced_threads: u32,
}

/// Whether any image has an `ordered` region. flang does not say which loops are `ordered`, so then
/// any may be, and may call that image.
pub static MAY_HAVE_ORDERED: AtomicBool = AtomicBool::new(false);

/// The teams of a `teams` construct, or the one team of a region outside any.
pub struct League<'a> {
    pub request: &'a Request<'a>,
    /// Calls the kernel again, which flang's kernels need once for each team. Only the outermost
    /// league of a launch has it.
    pub kernel: Option<&'a (dyn Fn() + Sync)>,
    pub count: u32,
    /// `thread-limit-var` of each team.
    pub thread_limit: u32,
    /// Whether every thread adds to the league's reductions, and not only each team's first.
    pub is_spmd: bool,
    /// With no chunk size, only one team in `1 << block_shift` gets a block of a `distribute` loop.
    pub block_shift: u32,
    /// [`MAY_HAVE_ORDERED`] as it was at the start, since all threads of a loop must agree on it.
    pub may_have_ordered: bool,
    pub reduction: Lock,
}

impl<'a> League<'a> {
    #[inline]
    pub fn new(request: &'a Request<'a>, count: u32, thread_limit: u32) -> Self {
        Self {
            request,
            kernel: None,
            count,
            thread_limit,
            is_spmd: false,
            block_shift: 0,
            may_have_ordered: MAY_HAVE_ORDERED.load(Relaxed),
            reduction: Lock::default(),
        }
    }
}

/// The threads of a parallel region, or the one initial thread of a team of the league.
pub struct Team<'a> {
    pub league: &'a League<'a>,
    /// `omp_get_team_num`. See [`Thread::become_team`].
    number: AtomicU32,
    /// The team and the number of the thread that forked it.
    pub parent: Option<(&'a Team<'a>, u32)>,
    /// It changes only while the first thread is the only one. See [`OpenTeam`].
    size: AtomicU32,
    /// The threads that nested teams add to it, if it is the outermost active one.
    pub nested_threads: AtomicU32,
    pub barrier: Barrier,
    pub reduction: Lock,
    /// The threads that have reached its end. Counted only if it may have tasks.
    pub ended: AtomicU32,
    pub is_cancelled: AtomicBool,
    /// Whether the current loop or `sections` is cancelled. The barrier at its end clears this.
    pub is_workshare_cancelled: AtomicBool,
    /// How many `single` constructs have been claimed.
    pub singles: AtomicU64,
    /// The list of variables that `copyprivate` is broadcasting.
    pub broadcast: AtomicUsize,
    queues: OnceLock<Arc<Queues>>,
    workshares: OnceLock<Box<workshare::Workshares>>,
}

impl<'a> Team<'a> {
    /// It has one thread until an [`OpenTeam`] says otherwise.
    #[inline(always)]
    pub fn new(league: &'a League<'a>, number: u32, parent: Option<(&'a Team<'a>, u32)>) -> Self {
        Self {
            league,
            number: number.into(),
            parent,
            size: 1.into(),
            nested_threads: 0.into(),
            barrier: Barrier::default(),
            reduction: Lock::default(),
            ended: 0.into(),
            is_cancelled: false.into(),
            is_workshare_cancelled: false.into(),
            singles: 0.into(),
            broadcast: 0.into(),
            queues: OnceLock::new(),
            workshares: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }

    /// A team for a region that one of its threads forks.
    #[inline(always)]
    pub fn child(&'a self, thread: u32) -> Self {
        Self::new(self.league, self.number(), Some((self, thread)))
    }

    /// For a team whose size is settled. A thread asks [`Thread::team_size`] for its own.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size.load(Relaxed)
    }

    pub fn has_created_tasks(&self) -> bool {
        self.queues.get().is_some()
    }

    /// It, and the teams around it, out to the initial one.
    #[inline]
    pub fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |team| team.parent.map(|(parent, _)| parent))
    }

    #[inline]
    pub fn level(&self) -> usize {
        self.and_outer().count() - 1
    }

    #[inline]
    pub fn active_level(&self) -> usize {
        self.and_outer().filter(|team| team.size() > 1).count()
    }

    #[inline]
    pub fn settings(&self) -> &'a Settings {
        self.league.request.settings
    }

    /// The ICVs of the implicit tasks of a region that a task of this team forks.
    #[inline(always)]
    pub fn icvs_for_region(&self, of_task: Icvs) -> Icvs {
        let nested = &self.settings().nested_threads;
        if nested.is_empty() {
            return of_task;
        }
        match nested.get(self.level()) {
            Some(&threads) => Icvs { threads, fills_thread_limit: false, ..of_task },
            None => of_task,
        }
    }
}
