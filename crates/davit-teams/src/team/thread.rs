//! One logical thread, and how it settles the size of its team.

use std::cell::{Cell, OnceCell, RefCell};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use davit_process::affinity::{self, Policy};
use davit_process::pool::Span;

use super::Team;
use super::frame::Frame;
use super::workshare::Loops;
use crate::schedule::Member;
use crate::scheduler::{Carrier, Fork, Kind, Members, context};
use crate::settings::Icvs;

/// Clauses that the compiler passes in calls of their own, just before the construct. 0 is none.
#[derive(Clone, Copy, Default)]
pub struct PushedClauses {
    pub threads: u32,
    pub teams: u32,
    pub thread_limit: u32,
    pub policy: Option<Policy>,
}

impl PushedClauses {
    /// Whether a parallel region has any clause.
    #[inline(always)]
    pub fn has_any(self) -> bool {
        self.threads > 0 || self.policy.is_some()
    }
}

/// A team that so far has only its first thread.
///
/// `thread_limit` is an upper bound, but kernels that come from CUDA count on getting that many
/// threads. So the size stays open until the first thread shows what the region needs. If it just
/// starts a loop, the loop is shared among as many threads as there are cores. If it does anything else
/// that involves the team, or ends, or seems to wait, the team gets them all.
#[derive(Clone, Copy)]
pub struct OpenTeam<'a> {
    pub fork: &'a Fork,
    pub members: &'a dyn Members,
    /// The team's size unless it just starts a loop.
    pub full_size: u32,
    /// Its size if it does.
    pub loop_size: u32,
    pub policy: Option<Policy>,
}

/// One OpenMP thread of a team. Only its own carrier reaches it.
pub struct Thread<'a> {
    pub team: &'a Team<'a>,
    pub number: u32,
    pub carrier: &'static Carrier,
    /// The slots of the pool over which it may fork.
    pub cores: Cell<Span>,
    pub pushed: Cell<PushedClauses>,
    /// How many `single` constructs it has met.
    pub singles: Cell<u64>,
    implicit: Frame,
    /// The explicit task that it is running.
    explicit: Cell<Option<NonNull<Frame>>>,
    opening: Cell<Option<&'a OpenTeam<'a>>>,
    pub(super) loops: OnceCell<Box<RefCell<Loops>>>,
}

impl<'a> Thread<'a> {
    #[inline(always)]
    pub fn new(
        team: &'a Team<'a>,
        number: u32,
        carrier: &'static Carrier,
        cores: Span,
        icvs: Icvs,
    ) -> Self {
        Self {
            team,
            number,
            carrier,
            cores: cores.into(),
            pushed: Cell::default(),
            singles: 0.into(),
            implicit: Frame::implicit(icvs),
            explicit: None.into(),
            opening: None.into(),
            loops: OnceCell::new(),
        }
    }

    /// Does work as this thread.
    #[inline(always)]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = context().replace(std::ptr::from_ref(self).cast());
        let result = work();
        context().set(outer);
        result
    }

    /// The task that it is running.
    #[inline(always)]
    pub fn frame(&self) -> &Frame {
        // SAFETY: the promise made to `swap_frame`.
        self.explicit.get().map_or(&self.implicit, |frame| unsafe { frame.as_ref() })
    }

    /// Makes a task the running one, and gives the one before; `None` is the implicit task.
    ///
    /// # Safety
    /// The frame stays where it is until it has been swapped out and no reference to it is in use.
    #[inline]
    pub unsafe fn swap_frame(&self, frame: Option<NonNull<Frame>>) -> Option<NonNull<Frame>> {
        self.explicit.replace(frame)
    }

    #[inline(always)]
    pub fn icvs(&self) -> Icvs {
        self.frame().icvs()
    }

    /// Makes it the first thread of a team whose size is open.
    ///
    /// # Safety
    /// This thread calls `team_size` and then joins the fork, before the fork or the members end.
    #[inline(always)]
    pub unsafe fn open_team(&self, opening: &'a OpenTeam<'a>) {
        self.opening.set(Some(opening));
    }

    /// The size of its team. If that was still open, this settles it and starts the other threads, so
    /// some callers ignore the result.
    #[inline(always)]
    pub fn team_size(&self) -> u32 {
        self.settle(|opening| opening.full_size)
    }

    /// The size of its team, as it starts a worksharing loop.
    #[inline(always)]
    pub fn team_size_for_loop(&self) -> u32 {
        self.settle(|opening| opening.loop_size)
    }

    /// Its place among the threads that share a worksharing loop.
    #[inline(always)]
    pub fn in_loop(&self) -> Member {
        Member { number: self.number, count: self.team_size_for_loop() }
    }

    /// Its team's place among those that share a `distribute` loop.
    #[inline(always)]
    pub fn in_league(&self) -> Member {
        Member { number: self.team.number(), count: self.team.league.count }
    }

    /// Its team's place among those that get a block of a `distribute` loop, if it gets one.
    #[inline(always)]
    pub fn among_blocks(&self) -> Option<Member> {
        let (Member { number, count }, shift) = (self.in_league(), self.team.league.block_shift);
        let member = Member { number: number >> shift, count: ((count - 1) >> shift) + 1 };
        (member.number << shift == number).then_some(member)
    }

    /// For the initial thread of a team that has ended: whether it has left nothing behind.
    #[inline(always)]
    pub fn is_reusable(&self) -> bool {
        self.implicit.is_plain() && self.loops.get().is_none()
    }

    /// Makes a reusable one the initial thread of another team, which is much quicker than a new one.
    #[inline(always)]
    pub fn become_team(&self, number: u32) {
        self.team.number.store(number, Relaxed);
    }

    #[inline(always)]
    fn settle(&self, choose: impl FnOnce(&OpenTeam<'_>) -> u32) -> u32 {
        if let Some(opening) = self.opening.take() {
            let size = choose(opening);
            if size > 1 {
                self.start_others(opening, size);
            }
        }
        self.team.size()
    }

    #[inline(never)]
    fn start_others(&self, opening: &OpenTeam<'_>, size: u32) {
        self.team.size.store(size, Relaxed);
        let cores = self.cores_for(size, opening.policy);
        // SAFETY: the promise made to `open_team`, and an opening is taken once.
        let portion = unsafe {
            opening.fork.start(opening.members, Kind::Threads, size, size.min(cores.count), cores)
        };
        // The first member is this thread, which is running already.
        if let Some(first) = portion.claim() {
            self.cores.set(first.cores);
        }
    }

    /// The slots for a team of its own. Parts are spread evenly over a span, so a policy that keeps
    /// threads together is a shorter span.
    fn cores_for(&self, size: u32, policy: Option<Policy>) -> Span {
        let (affinity, cores) = (affinity::get(), self.cores.get());
        if !affinity.is_bound() {
            return cores;
        }
        let slots_in_place = affinity.slot_count().div_ceil(affinity.places().len() as u32);
        let count = match policy.unwrap_or_else(|| affinity.policy(self.team.level() - 1)) {
            Policy::Primary => slots_in_place,
            Policy::Close => slots_in_place * size,
            _ => cores.count,
        };
        Span { count: count.min(cores.count), ..cores }
    }
}
