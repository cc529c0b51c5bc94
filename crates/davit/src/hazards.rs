//! Orders the work of different queues that touches the same bytes of a buffer.
//!
//! A *ticket* is the sequence number of a piece of work within its queue, from 1.
//!
//! Each buffer remembers, for each queue, the last ticket that touched each range. Work reads and
//! updates that in the step that gives it its own ticket, under its queue's lock and the locks of
//! all its buffers. So it depends only on work that was submitted before it, and dependencies form
//! no cycle. The locks here come after a queue's, and nothing slow happens under them.
#![forbid(unsafe_code)]

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use davit_process::lock::{Mutex, Rank};
use rangemap::RangeMap;
use smallvec::SmallVec;

use crate::Result;

/// Something that must outlive a piece of work.
pub(crate) type Owner = Arc<dyn Any + Send + Sync>;
pub(crate) type Owners = SmallVec<[Owner; 2]>;

/// A queue's work, which other queues may have to wait for.
pub(crate) trait OrderedWork: Send + Sync {
    /// Waits for the work up to a ticket, and leaves its failures for its own queue to report.
    fn wait_until_finished(&self, ticket: u64) -> Result<()>;
}

/// How work uses a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Write,
    /// As a kernel's argument. It may be written, but kernels may also share it, to read it or to
    /// work together on it; whoever launches them answers for that.
    Argument,
}

impl Mode {
    const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Argument];

    fn conflicts_with(self, other: Self) -> bool {
        self != other || self == Self::Write
    }
}

/// One range of addresses that a piece of work uses.
pub(crate) struct Access<'a> {
    pub(crate) usage: &'a Usage,
    pub(crate) range: Range<usize>,
    pub(crate) mode: Mode,
}

/// The unfinished work on one buffer, or on all the variables of a program.
pub(crate) struct Usage(Mutex<Vec<QueueUsage>>);

impl Default for Usage {
    fn default() -> Self {
        Self(Mutex::new(Rank::BufferUsage, Vec::new()))
    }
}

struct QueueUsage {
    timeline: Arc<Timeline>,
    last_ticket: u64,
    by_mode: [Tickets; Mode::ALL.len()],
}

/// The last ticket for each address.
#[derive(Default)]
struct Tickets {
    /// Kept out of the map, so that using one range again and again allocates nothing.
    latest: (Range<usize>, u64),
    earlier: RangeMap<usize, u64>,
    /// The size of `earlier` when finished work was last removed from it.
    pruned_len: usize,
}

impl Tickets {
    /// The last ticket that touched any of a range, or 0.
    fn last_in(&self, range: &Range<usize>) -> u64 {
        let (latest, ticket) = &self.latest;
        if latest.start < range.end && range.start < latest.end {
            return *ticket;
        }
        self.earlier.overlapping(range).map(|(_, &ticket)| ticket).max().unwrap_or(0)
    }

    fn note(&mut self, range: &Range<usize>, ticket: u64, finished: u64) {
        let (previous, its_ticket) = std::mem::replace(&mut self.latest, (range.clone(), ticket));
        if its_ticket <= finished || range.start <= previous.start && previous.end <= range.end {
            return;
        }
        self.earlier.insert(previous, its_ticket);
        if self.earlier.len() > 2 * self.pruned_len + 8 {
            let all = std::mem::take(&mut self.earlier);
            self.earlier = all.into_iter().filter(|&(_, ticket)| ticket > finished).collect();
            self.pruned_len = self.earlier.len();
        }
    }
}

/// What the work of other queues needs to know of a queue.
pub(crate) struct Timeline {
    /// Weak, since a buffer must not keep a stream alive. Once it is gone, its work has finished.
    order: Weak<dyn OrderedWork>,
    /// The last ticket with a [`Claim`] that is known to have finished.
    finished: AtomicU64,
    /// For other queues, the last event that this one's stream has been told to wait for.
    followed: Mutex<Vec<(Weak<dyn OrderedWork>, u64)>>,
}

impl Timeline {
    pub(crate) fn new(order: Weak<dyn OrderedWork>) -> Arc<Self> {
        Arc::new(Self { order, finished: AtomicU64::new(0), followed: Mutex::default() })
    }

    fn finished(&self) -> u64 {
        self.finished.load(Ordering::Acquire)
    }

    /// Notes that the driver holds later work back until another queue has reached a ticket.
    pub(crate) fn follow(&self, order: Weak<dyn OrderedWork>, ticket: u64) {
        let mut followed = self.followed.lock();
        followed.retain(|(known, _)| known.strong_count() > 0);
        match followed.iter_mut().find(|(known, _)| known.ptr_eq(&order)) {
            Some((_, last)) => *last = ticket.max(*last),
            None => followed.push((order, ticket)),
        }
    }

    /// Whether work that is issued here now could run before or beside a ticket of another queue.
    fn could_overtake(&self, other: &Self, ticket: u64) -> bool {
        let covers = |(order, last): &(Weak<_>, u64)| order.ptr_eq(&other.order) && *last >= ticket;
        ticket > other.finished() && !self.followed.lock().iter().any(covers)
    }

    /// Registers the accesses of the work with this ticket. If it would have to wait for another
    /// queue but may not, it registers nothing.
    pub(crate) fn claim(
        self: &Arc<Self>,
        accesses: &[Access<'_>],
        ticket: u64,
        may_wait: bool,
    ) -> Option<Claim> {
        let address = |access: &&Access<'_>| std::ptr::from_ref(access.usage);
        let mut sorted: SmallVec<[_; 4]> =
            accesses.iter().filter(|access| !access.range.is_empty()).collect();
        sorted.sort_unstable_by_key(address);
        let by_buffer = sorted.chunk_by(|one, next| address(one) == address(next));
        let mut buffers: SmallVec<[_; 4]> =
            by_buffer.map(|accesses| (accesses[0].usage.0.lock(), accesses)).collect();

        let mut dependencies = Vec::new();
        for (queues, accesses) in &buffers {
            for other in queues.iter().filter(|queue| !Arc::ptr_eq(&queue.timeline, self)) {
                let conflict = accesses.iter().map(|access| other.last_conflict(access)).max();
                let conflict = conflict.filter(|&last| self.could_overtake(&other.timeline, last));
                dependencies.extend(conflict.map(|last| (Arc::clone(&other.timeline), last)));
            }
        }
        if !may_wait && !dependencies.is_empty() {
            return None;
        }
        for (queues, accesses) in &mut buffers {
            self.register(queues, accesses, ticket);
        }
        Some(Claim { timeline: Arc::clone(self), ticket, dependencies })
    }

    fn register(self: &Arc<Self>, queues: &mut Vec<QueueUsage>, all: &[&Access<'_>], ticket: u64) {
        let is_own = |queue: &QueueUsage| Arc::ptr_eq(&queue.timeline, self);
        queues.retain(|queue| is_own(queue) || queue.last_ticket > queue.timeline.finished());
        let position = queues.iter().position(is_own).unwrap_or_else(|| {
            let (timeline, by_mode) = (Arc::clone(self), Default::default());
            queues.push(QueueUsage { timeline, last_ticket: 0, by_mode });
            queues.len() - 1
        });
        let own = &mut queues[position];
        own.last_ticket = ticket;
        for Access { range, mode, .. } in all {
            own.by_mode[*mode as usize].note(range, ticket, self.finished());
        }
    }
}

impl QueueUsage {
    /// The last ticket that an access must come after, or 0.
    fn last_conflict(&self, access: &Access<'_>) -> u64 {
        let modes = Mode::ALL.into_iter().filter(|mode| mode.conflicts_with(access.mode));
        modes.map(|mode| self.by_mode[mode as usize].last_in(&access.range)).max().unwrap_or(0)
    }
}

/// The place of one piece of work among those that use its buffers. It is dropped with the work,
/// which tells other queues that the work has finished.
pub(crate) struct Claim {
    timeline: Arc<Timeline>,
    ticket: u64,
    dependencies: Vec<(Arc<Timeline>, u64)>,
}

impl Claim {
    pub(crate) fn has_dependencies(&self) -> bool {
        !self.dependencies.is_empty()
    }

    /// Waits for the work of other queues that comes first. There is none afterwards.
    pub(crate) fn wait_for_dependencies(&mut self) -> Result<()> {
        std::mem::take(&mut self.dependencies).into_iter().try_for_each(|(other, ticket)| {
            match other.order.upgrade().filter(|_| self.timeline.could_overtake(&other, ticket)) {
                Some(order) => order.wait_until_finished(ticket),
                None => Ok(()),
            }
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.timeline.finished.fetch_max(self.ticket, Ordering::Release);
    }
}
