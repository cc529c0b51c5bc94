//! What the carriers of one launch share, and how they notice that none of them can go on.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU32};

use davit_process::lock::Mutex;
use davit_process::pool::Ticket;

use crate::host::{Awaited, Origin};
use crate::settings::StackSizes;

/// How many `detach` events are unfulfilled. Any thread may fulfil one, so no deadlock is reported
/// meanwhile.
pub static OPEN_EVENTS: AtomicU32 = AtomicU32::new(0);

/// One launch.
pub struct Launch<'a> {
    pub origin: Origin<'a>,
    pub stacks: &'a StackSizes,
    /// The launching thread's id, which no other running launch has.
    pub id: u32,
    /// Called on a logical thread that seems to be waiting for others that it has not yet started.
    pub on_yield: fn(),
    /// Whether device code has taken a pthread or stdio lock, as Fortran's I/O always does.
    pub took_system_lock: AtomicBool,
    sleepers: Mutex<Option<Box<Sleepers>>>,
}

/// The carriers that have gone to sleep since the last notification.
#[derive(Default)]
struct Sleepers {
    ticket: Ticket,
    /// By their slots in the pool; `None` is the launching thread.
    asleep: BTreeSet<Option<u32>>,
    /// The workers that they have handed parts to, which have not finished.
    awaited: BTreeSet<u32>,
    /// The wait that is the likeliest cause of a deadlock, and its `ident_t`.
    likeliest_cause: (Awaited, usize),
}

impl<'a> Launch<'a> {
    #[inline]
    pub fn new(origin: Origin<'a>, stacks: &'a StackSizes, id: u32, on_yield: fn()) -> Self {
        let (took_system_lock, sleepers) = Default::default();
        Self { origin, stacks, id, on_yield, took_system_lock, sleepers }
    }

    /// Notes that a carrier has found all its threads waiting for others of the launch, after it took
    /// the ticket. If every carrier has, with the same ticket, then nothing has changed since the first
    /// of them looked and nothing ever will. Then it gives the wait to blame, and its site.
    pub fn note_sleeper(
        &self,
        ticket: Ticket,
        slot: Option<u32>,
        awaited: impl Iterator<Item = u32>,
        likeliest_cause: (Awaited, usize),
    ) -> Option<(Awaited, usize)> {
        let mut sleepers = self.sleepers.lock();
        let sleepers = sleepers.get_or_insert_default();
        if sleepers.ticket.is_after(ticket) && !sleepers.asleep.is_empty() {
            return None;
        }
        if sleepers.ticket != ticket {
            **sleepers = Sleepers { ticket, ..Sleepers::default() };
        }
        sleepers.asleep.insert(slot);
        sleepers.awaited.extend(awaited);
        sleepers.likeliest_cause = sleepers.likeliest_cause.max(likeliest_cause);
        let mut all = sleepers.awaited.iter().copied().map(Some).chain([None]);
        all.all(|slot| sleepers.asleep.contains(&slot)).then_some(sleepers.likeliest_cause)
    }
}
