//! A happens-before race detector for launches of millions of short threads. It knows nothing of
//! OpenMP or of an instruction set.
//!
//! A [`Strand`] is a thread or a task. Its work is cut into numbered *segments*, and a new one starts
//! whenever it releases. A [`Clock`] is the set of segments that happen before something. A vector clock
//! would need an entry for each thread; but checked launches run on one core, so a team's segments
//! have neighbouring numbers, and the set is a few ranges.
//!
//! Each piece of memory remembers its last plain write and two other accesses. Whatever is left out
//! for the sake of cost can hide a race, but cannot make one up.
//!
//! This crate is an implementation detail of davit and promises no stable interface.
#![forbid(unsafe_code)]

mod clock;
mod owners;
mod shadow;
mod window;

use std::collections::HashMap;
use std::ops::Range;

pub use clock::Clock;
use davit_access::{AccessKind, Order, Thread};
use owners::Owners;
use shadow::{Cell, Shadow};
pub use shadow::{Mark, PAGE};
pub use window::{View, Window, WindowKey};

/// A sequence of accesses that are ordered among themselves.
#[derive(Default)]
pub struct Strand {
    clock: Clock,
    segment: u64,
    thread: Thread,
    /// What its last release fence hands to later atomic writes.
    fenced: Clock,
    /// What its atomic reads have found, for its next acquire fence.
    observed: Clock,
}

impl Strand {
    /// The thread that it stands for.
    pub fn thread(&self) -> Thread {
        self.thread
    }

    /// All that happens before its next access.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Orders its later accesses after all that was released to the clock.
    pub fn acquire(&mut self, from: &Clock) {
        self.clock.join(from);
    }
}

/// The earlier of two accesses that conflict, and that nothing orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Race {
    /// A byte that both touch.
    pub address: u64,
    /// Where and how it was made.
    pub mark: Mark,
    /// By whom.
    pub thread: Thread,
    /// Whether it was made by an earlier launch.
    pub is_of_another_launch: bool,
}

/// What is known of one device's accesses.
#[derive(Default)]
pub struct Detector {
    shadow: Shadow,
    /// The latest segment. Number 0 stands for no access, and is before everything.
    latest: u64,
    owners: Owners,
    /// The number and the first segment of each launch that may still race with a later one.
    launches: Vec<(u64, u64)>,
    /// What has been released at each atomic variable.
    released: HashMap<u64, Clock>,
}

fn acquires(order: Order) -> bool {
    matches!(order, Order::Acquire | Order::AcquireRelease | Order::Sequential)
}

fn releases(order: Order) -> bool {
    matches!(order, Order::Release | Order::AcquireRelease | Order::Sequential)
}

impl Detector {
    /// Begins a launch that is ordered after all earlier ones but the `concurrent`, and gives the clock
    /// that its threads start from.
    pub fn begin_launch(&mut self, number: u64, concurrent: &[u64]) -> Clock {
        if self.latest > Cell::SEGMENTS / 2 {
            *self = Self::default();
        }
        if concurrent.is_empty() {
            (self.launches, self.owners, self.released) = Default::default();
        }
        self.launches.push((number, self.latest + 1));
        let mut clock = Clock::default();
        clock.add(0..self.launches[0].1);
        for pair in self.launches.windows(2).filter(|pair| !concurrent.contains(&pair[0].0)) {
            clock.add(pair[0].1..pair[1].1);
        }
        // Launches older than all the concurrent ones will never be concurrent again.
        let oldest = self.launches.iter().position(|launch| concurrent.contains(&launch.0));
        self.launches.drain(..oldest.unwrap_or(0));
        clock
    }

    /// A new strand, which comes after the clock.
    #[inline]
    pub fn start(&mut self, after: &Clock, thread: Thread) -> Strand {
        let mut strand = Strand { clock: after.clone(), thread, ..Strand::default() };
        self.advance(&mut strand);
        strand
    }

    #[inline]
    fn advance(&mut self, strand: &mut Strand) {
        if strand.segment != self.latest || strand.segment == 0 {
            self.owners.note(self.latest + 1, strand.thread);
        }
        self.latest += 1;
        strand.segment = self.latest;
        strand.clock.add(self.latest..self.latest + 1);
    }

    /// Hands all that the strand has done or acquired to whoever acquires the clock.
    #[inline]
    pub fn release(&mut self, strand: &mut Strand, to: &mut Clock) {
        to.join(&strand.clock);
        self.advance(strand);
    }

    /// A memory fence, which orders by way of the strand's atomic accesses around it.
    pub fn fence(&mut self, strand: &mut Strand, order: Order) {
        if acquires(order) {
            strand.clock.join(&std::mem::take(&mut strand.observed));
        }
        if releases(order) {
            strand.fenced.clone_from(&strand.clock);
            self.advance(strand);
        }
    }

    /// The ordering that an atomic access of a variable makes. Call it after [`access`](Self::access).
    pub fn synchronize(
        &mut self,
        strand: &mut Strand,
        variable: u64,
        kind: AccessKind,
        order: Order,
    ) {
        if kind != AccessKind::Write
            && let Some(found) = self.released.get(&variable)
        {
            (if acquires(order) { &mut strand.clock } else { &mut strand.observed }).join(found);
        }
        if kind != AccessKind::Read && (releases(order) || !strand.fenced.is_empty()) {
            let handed = if releases(order) { &strand.clock } else { &strand.fenced };
            self.released.entry(variable).or_default().join(handed);
            if releases(order) {
                self.advance(strand);
            }
        }
    }

    /// Notes an access, and gives an earlier one that it races with.
    #[inline(always)]
    pub fn access(&mut self, strand: &Strand, bytes: Range<u64>, mark: Mark) -> Option<Race> {
        let (address, cell) =
            self.shadow.access(bytes, Cell::new(strand.segment, mark), &strand.clock)?;
        Some(self.describe(address, cell))
    }

    /// A window from an address to the end of its page, for accesses like one that has just been noted on
    /// that page.
    pub fn window(&mut self, address: u64, bytes: u64, mark: Mark) -> Option<Window<'_>> {
        self.shadow.window(address, bytes, mark)
    }

    /// A number that changes whenever some window stops being true.
    #[inline]
    pub fn layout(&self) -> u64 {
        self.shadow.layout
    }

    #[cold]
    fn describe(&self, address: u64, cell: Cell) -> Race {
        let is_of_another_launch = self.launches.last().is_some_and(|it| cell.segment() < it.1);
        let thread = self.owners.of(cell.segment());
        Race { address, mark: cell.mark(), thread, is_of_another_launch }
    }

    /// For storage whose life has ended: the next to use its addresses has nothing to do with it.
    pub fn forget(&mut self, bytes: Range<u64>) {
        self.shadow.forget(bytes);
    }
}
