//! Everything that lives from the first `olInit` to the last `olShutDown`, behind one lock. What
//! is taken out of the tables is dropped after the lock is released.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use davit::{ErrorKind, Queue};
use davit_process::fork;
use davit_process::lock::{Rank, ReadGuard, RwLock, WriteGuard};
use davit_process::stderr::warn;

use super::abi::{Handle, Kind};
use super::devices::Backends;
use super::failure::{self, Code, Outcome};
use super::programs::{ProgramEntry, SymbolEntry};
use super::queues::{EventEntry, QueueEntry};
use super::ranges::Ranges;

/// The calls of `olInit` that no `olShutDown` has undone. Changed only under the write lock.
static STARTS: AtomicUsize = AtomicUsize::new(0);
static SESSION: RwLock<Session> = RwLock::new(Rank::Handles, Session::EMPTY);

/// The fields are dropped in order, so that queued work ends before the programs and memory that it
/// uses are released.
pub(super) struct Session {
    pub(super) events: Table<EventEntry>,
    pub(super) queues: Table<QueueEntry>,
    /// Destroyed queues that may still have work.
    pub(super) closing: Vec<Queue>,
    pub(super) symbols: Table<SymbolEntry>,
    pub(super) programs: Table<ProgramEntry>,
    pub(super) ranges: Ranges,
    pub(super) backends: Backends,
}

impl Session {
    const EMPTY: Self = Self {
        events: Table::new(Kind::Event),
        queues: Table::new(Kind::Queue),
        closing: Vec::new(),
        symbols: Table::new(Kind::Symbol),
        programs: Table::new(Kind::Program),
        ranges: Ranges::EMPTY,
        backends: Backends::ALL,
    };

    /// Tells a queue from all others that the process has had.
    pub(super) fn queue_number(&self, queue: &Queue) -> u64 {
        let found = self.queues.entries.iter().find(|(_, entry)| entry.queue == *queue);
        found.and_then(|(handle, _)| handle.number(Kind::Queue)).unwrap_or(0) as u64
    }

    fn all_queues(&self) -> Vec<Queue> {
        self.queues
            .entries
            .values()
            .map(|entry| &entry.queue)
            .chain(&self.closing)
            .cloned()
            .collect()
    }
}

/// The live objects of one kind, by handle.
pub(super) struct Table<T> {
    kind: Kind,
    entries: BTreeMap<Handle, T>,
}

impl<T> Table<T> {
    const fn new(kind: Kind) -> Self {
        Self { kind, entries: BTreeMap::new() }
    }

    pub(super) fn insert(&mut self, entry: T) -> Handle {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let handle = Handle::new(self.kind, NUMBERS.fetch_add(1, Ordering::Relaxed));
        self.entries.insert(handle, entry);
        handle
    }

    pub(super) fn get(&self, handle: Handle) -> Outcome<&T> {
        self.entries.get(&handle).map_or_else(|| handle.refuse(self.kind), Ok)
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Outcome<&mut T> {
        self.entries.get_mut(&handle).map_or_else(|| handle.refuse(self.kind), Ok)
    }

    pub(super) fn remove(&mut self, handle: Handle) -> Outcome<T> {
        self.entries.remove(&handle).map_or_else(|| handle.refuse(self.kind), Ok)
    }
}

pub(super) fn read() -> ReadGuard<'static, Session> {
    SESSION.read()
}

pub(super) fn write() -> WriteGuard<'static, Session> {
    SESSION.write()
}

#[inline]
pub(super) fn require_started() -> Outcome {
    if STARTS.load(Ordering::Relaxed) > 0 {
        return Ok(());
    }
    Code::Uninitialized.fail("olInit has not been called, or olShutDown has undone every call")
}

/// As in LLVM, only the first of nested calls chooses the backends.
pub(super) fn start(backends: Backends) -> Outcome {
    static FORK_HANDLERS: Once = Once::new();
    super::rival::refuse_if_either_is_global();
    FORK_HANDLERS.call_once(|| {
        fork::hold(Rank::DeviceSetUp, super::memory::hold_across_fork);
        fork::hold(Rank::Handles, write);
        fork::hold(Rank::Leaf, failure::hold_across_fork);
    });
    let mut session = write();
    if STARTS.fetch_add(1, Ordering::Relaxed) == 0 {
        session.backends = backends;
    }
    Ok(())
}

pub(super) fn shut_down() -> Outcome {
    let mut has_waited = false;
    loop {
        let mut session = write();
        require_started()?;
        if has_waited || STARTS.load(Ordering::Relaxed) > 1 {
            if STARTS.fetch_sub(1, Ordering::Relaxed) == 1 {
                let ended = std::mem::replace(&mut *session, Session::EMPTY);
                drop(session);
                // Host functions may have queued more during the wait, and now they cannot.
                for queue in ended.all_queues() {
                    if finish_unwatched(&queue).is_err() {
                        std::mem::forget(ended);
                        return Ok(());
                    }
                }
                drop(ended);
                super::devices::release_cached_memory();
            }
            return Ok(());
        }
        let queues = session.all_queues();
        drop(session);
        queues.iter().try_for_each(finish_unwatched)?;
        has_waited = true;
    }
}

/// Waits for a queue that no one will synchronize again, so a failure can only be printed.
fn finish_unwatched(queue: &Queue) -> Outcome {
    match queue.synchronize() {
        Err(own_queue) if own_queue.kind() == ErrorKind::Deadlock => return Err(own_queue.into()),
        Err(cause) => warn(&format!("work that was never waited for failed: {cause}")),
        Ok(()) => {}
    }
    Ok(())
}

/// Drops something once the work now queued has finished. A kernel's arguments are opaque, so any
/// of that work may use it.
pub(super) fn release_after_queued_work(owner: Arc<impl Send + Sync + 'static>) {
    let queues = read().all_queues();
    for queue in queues.iter().filter(|queue| queue.is_idle() != Ok(true)) {
        if queue.keep_alive(Arc::clone(&owner)).is_err() {
            return std::mem::forget(owner);
        }
    }
}
