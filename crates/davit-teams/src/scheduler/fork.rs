//! Fork and join: spreading a group of logical threads over carriers.
//!
//! The *members* of a group are the threads of a team, or the teams of a league. The pool cuts the group
//! into *parts*, at most one for each core. A [`Portion`] is all the parts that one carrier runs.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::time::Duration;

use davit_process::affinity;
use davit_process::pool::{self, Handout, Job, Share, Span, StealableRange, block};

use super::carrier::Carrier;
use super::launch::Launch;
use super::x86_64::FloatModes;
use crate::trace::{Event, Subject, between_carriers};

/// How long a carrier whose threads are all blocked waits for a spinning worker to pick up a part,
/// before it takes the part back. A worker that has not come by then has been descheduled.
const TAKE_BACK_DELAY: Duration = Duration::from_micros(30);
/// The same for a worker that had to be woken. Taking the part sooner would keep all of a long region
/// on one core.
const TAKE_BACK_DELAY_AFTER_WAKING: Duration = Duration::from_millis(1);

/// What the members of a group may expect of each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// They wait for each other, so the next one starts whenever one waits.
    Threads,
    /// They rarely wait for each other, so the next one starts only when one ends or the carrier
    /// stays stalled.
    Teams,
    /// They cannot wait for each other, since the program did not choose their number or they are too
    /// many. They are never preempted for each other.
    IndependentTeams,
}

/// The code of a group's members.
pub trait Members: Sync {
    /// Runs each member that [`Portion::claim`] gives, until it gives none.
    fn run(&self, portion: &Portion);
}

/// A member that is about to run.
#[derive(Clone, Copy)]
pub struct Member {
    pub number: u32,
    /// The slots over which it may fork in its turn.
    pub cores: Span,
}

/// What all carriers of a fork read. The references are live until the fork is joined.
struct Group {
    launch: &'static Launch<'static>,
    members: &'static dyn Members,
    kind: Kind,
    count: u32,
    parts: u32,
    /// Teams may take very different times, so carriers steal them. Threads stay in their blocks.
    range: Option<StealableRange>,
    float_modes: FloatModes,
}

impl Job for Group {
    fn work(&self, share: Share) {
        let carrier = Carrier::current();
        carrier.enter(self.launch, Some(share.span().first % pool::width()), || {
            between_carriers(|| Event::Acquire { key: Subject::Fork.key(self, 0) });
            self.float_modes.apply();
            let portion = OnceCell::new();
            // SAFETY: the cell stays here until `close`, and the group outlives this call.
            let portion = unsafe { Portion::open(&portion, self, share, true) };
            portion.run_all();
            carrier.wait_for_end(&|| portion.is_finished());
            portion.close();
            between_carriers(|| Event::Release { key: Subject::Fork.key(self, 1) });
        });
    }
}

/// The members of a group that one carrier must run, or else hand to a worker.
pub struct Portion {
    group: &'static Group,
    carrier: &'static Carrier,
    /// The part that it is working on, and that part's slots.
    part: Cell<(u32, Span)>,
    /// `next..end` are the members of that part that have not begun.
    next: Cell<u32>,
    end: Cell<u32>,
    handout: RefCell<Handout<'static>>,
    /// How many fibers are running its members.
    fibers: Cell<u32>,
    is_on_worker: bool,
    /// The next in the carrier's list.
    older: Cell<*const Portion>,
}

impl Portion {
    /// Hands out the share's other parts, and links the portion to the calling carrier.
    ///
    /// # Safety
    /// The cell and the group stay where they are until the portion is finished and closed.
    #[inline]
    unsafe fn open<'a>(
        cell: &'a OnceCell<Self>,
        group: &Group,
        share: Share,
        is_on_worker: bool,
    ) -> &'a Self {
        let carrier = Carrier::current();
        // SAFETY: the caller's promise stands in for the lifetime.
        let group = unsafe { &*std::ptr::from_ref(group) };
        let portion = cell.get_or_init(|| Self {
            group,
            carrier,
            part: Cell::new((0, Span { first: 0, count: 1 })),
            next: Cell::new(0),
            end: Cell::new(0),
            // SAFETY: the caller's promise.
            handout: RefCell::new(unsafe { pool::handout(group) }),
            fibers: Cell::new(0),
            is_on_worker,
            older: Cell::new(carrier.portions.get()),
        });
        let share = portion.handout.borrow_mut().keep_first(share);
        carrier.portions.set(portion);
        portion.begin_part(share);
        portion
    }

    /// Unlinks it from the carrier.
    #[inline]
    fn close(&self) {
        // Fibers end in any order, so it need not be the newest.
        let is_link = |link: &&Cell<*const Self>| std::ptr::eq(link.get(), self);
        let older_links = self.carrier.portions().map(|portion| &portion.older);
        let mut links = [&self.carrier.portions].into_iter().chain(older_links);
        if let Some(link) = links.find(is_link) {
            link.set(self.older.get());
        }
    }

    #[inline(always)]
    fn begin_part(&self, share: Share) {
        let Group { count, parts, ref range, kind, .. } = *self.group;
        self.part.set((share.part(), share.span()));
        if range.is_none() {
            self.set_unstarted(block(count.into(), parts, share.part()));
        }
        if kind != Kind::IndependentTeams && (count > parts || self.has_kept_parts()) {
            self.carrier.start_time_slices();
        }
    }

    #[inline]
    fn set_unstarted(&self, members: Range<u64>) {
        self.next.set(members.start as u32);
        self.end.set(members.end as u32);
    }

    #[inline]
    fn has_kept_parts(&self) -> bool {
        self.handout.borrow().has_kept()
    }

    /// The next member to run on this carrier.
    #[inline(always)]
    pub fn claim(&self) -> Option<Member> {
        if !self.has_unstarted() {
            return None;
        }
        Some(Member { number: self.take_next(), cores: self.part.get().1 })
    }

    /// Claims the next member only if it has the same cores, so that its predecessor's state can be
    /// reused.
    #[inline(always)]
    pub fn claim_on(&self, cores: Span) -> Option<u32> {
        (self.has_unstarted() && self.part.get().1.first == cores.first).then(|| self.take_next())
    }

    #[inline(always)]
    fn take_next(&self) -> u32 {
        self.carrier.note_progress();
        self.next.replace(self.next.get() + 1)
    }

    /// Whether there is a member to claim. It moves on to the next batch or part to find one.
    #[inline(always)]
    pub(super) fn has_unstarted(&self) -> bool {
        self.next.get() < self.end.get()
            || (self.group.range.is_some() || self.has_kept_parts()) && self.refill()
    }

    fn refill(&self) -> bool {
        while self.next.get() == self.end.get() {
            if let Some(batch) =
                self.group.range.as_ref().and_then(|range| range.next(self.part.get().0))
            {
                self.set_unstarted(batch);
            } else {
                let Some(share) = self.handout.borrow_mut().take_kept() else { return false };
                self.begin_part(share);
            }
        }
        true
    }

    /// Whether a worker would have nothing left to do once the calling member has ended.
    pub fn is_last_on_worker(&self) -> bool {
        self.is_on_worker && !self.has_unstarted()
    }

    /// Takes back a part that no worker has picked up. All claimed members must have begun. Threads
    /// that are bound to places run in them, however long that takes.
    #[inline(always)]
    pub(super) fn take_back(&self) -> bool {
        if !self.handout.borrow().has_posted() || affinity::get().is_bound() {
            return false;
        }
        let Some(share) = self.handout.borrow_mut().take_back() else { return false };
        self.begin_part(share);
        true
    }

    /// How long to wait before `take_back`, if its threads may need a part that is still posted.
    pub(super) fn take_back_delay(&self) -> Option<Duration> {
        let handout = self.handout.borrow();
        let may_take = self.kind() == Kind::Threads && !affinity::get().is_bound();
        let delay =
            if handout.had_to_wake() { TAKE_BACK_DELAY_AFTER_WAKING } else { TAKE_BACK_DELAY };
        (may_take && handout.has_unclaimed()).then_some(delay)
    }

    #[inline]
    fn run_all(&self) {
        self.group.members.run(self);
        while self.take_back() {
            self.group.members.run(self);
        }
    }

    /// The body of a fiber.
    pub(super) fn run_on_fiber(&self) {
        self.fibers.set(self.fibers.get() + 1);
        self.group.float_modes.apply();
        self.group.members.run(self);
        self.fibers.set(self.fibers.get() - 1);
    }

    pub(super) fn kind(&self) -> Kind {
        self.group.kind
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        let are_workers_finished = self.handout.borrow_mut().is_finished();
        are_workers_finished && self.fibers.get() == 0 && self.next.get() == self.end.get()
    }

    /// The slots of the workers that had not finished at the last `is_finished`.
    pub(super) fn awaited_slots(&self) -> Vec<u32> {
        self.handout.borrow().awaited().map(|slot| slot % pool::width()).collect()
    }
}

impl Carrier {
    /// Its portions, the newest first. One may be used only until a logical thread runs.
    pub(super) fn portions(&self) -> impl Iterator<Item = &Portion> {
        // SAFETY: a portion is unlinked before it ends, which only its own logical thread can do.
        let follow = |link: &Cell<*const Portion>| unsafe { link.get().as_ref() };
        std::iter::successors(follow(&self.portions), move |portion| follow(&portion.older))
    }
}

/// A group of logical threads, as the thread that forks them sees it. It costs nothing until it starts.
#[derive(Default)]
pub struct Fork {
    // Dropped before the group that it points to.
    portion: OnceCell<Portion>,
    group: OnceCell<Group>,
}

impl Fork {
    /// Starts `count` members on `parts` carriers, which are at most as many as the cores.
    ///
    /// # Safety
    /// The calling carrier is in a launch. The fork is started once, and neither it nor `members`
    /// moves or ends before [`join`](Self::join) has returned on the same logical thread.
    #[inline]
    pub unsafe fn start(
        &self,
        members: &dyn Members,
        kind: Kind,
        count: u32,
        parts: u32,
        cores: Span,
    ) -> &Portion {
        // SAFETY: the caller's promise stands in for the lifetimes, since a launch outlives its forks.
        unsafe {
            let launch = Carrier::current().with_launch(|launch| std::ptr::from_ref(launch).cast());
            let group = self.group.get_or_init(|| Group {
                launch: &*launch.expect("a fork is in a launch"),
                members: std::mem::transmute::<&dyn Members, &'static dyn Members>(members),
                kind,
                count,
                parts,
                range: (kind != Kind::Threads && count > parts && parts > 1)
                    .then(|| StealableRange::new(count.into(), parts)),
                float_modes: FloatModes::current(),
            });
            between_carriers(|| Event::Release { key: Subject::Fork.key(group, 0) });
            Portion::open(&self.portion, group, Share::whole(cores, parts), false)
        }
    }

    /// Runs the members that are left to the caller. Then `wait` must return once the condition that
    /// it is given holds, which says that all members have ended.
    #[inline]
    pub fn join(&self, wait: impl FnOnce(&dyn Fn() -> bool)) {
        if let Some(portion) = self.portion.get() {
            portion.run_all();
            wait(&|| portion.is_finished());
            assert!(portion.is_finished(), "workers would outlive the fork");
            between_carriers(|| Event::Acquire { key: Subject::Fork.key(portion.group, 1) });
            portion.close();
        }
    }
}
