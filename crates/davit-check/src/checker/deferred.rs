//! Races with `nowait` constructs.
//!
//! Such a construct is run at once (see `target_tasks`), so that all it touches is known. It then counts
//! as *pending* for the thread that met it, until the program waits for it. Whatever that thread does
//! meanwhile, unless dependences order it, could have come first.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use davit_process::thread;

use super::journal::PendingFinding;
use super::ledger::{self, At, Identity, Ledger, Storage};
use super::page_flags::{self, DEFERRED, pages};
use crate::findings::{Conflict, Fault};
use crate::protocol::PAGE;

/// Older constructs are no longer compared with, and nor are a construct's further mappings.
const MAX_PENDING: usize = 64;
const MAX_USES: usize = 64;

/// Counts the waits of all threads. Any of them ends all that is pending, which can only hide a race.
pub(super) static WAITS: AtomicU64 = AtomicU64::new(0);
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

/// A list item of a `depend` clause.
#[derive(Clone, Copy)]
pub(super) struct Dependence {
    /// `None` for `omp_all_memory`.
    pub address: Option<usize>,
    pub is_in: bool,
}

impl Dependence {
    fn orders(&self, other: &Self) -> bool {
        !(self.is_in && other.is_in) && self.address.zip(other.address).is_none_or(|(a, b)| a == b)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// The construct is a region that has the mapping.
    Kernel,
    CopyIn,
    /// One that changed the host's bytes.
    CopyOut,
    /// One that did not, in this run.
    IdleCopyOut,
}

/// What a construct does with a part of a mapping.
struct Use {
    host: Range<usize>,
    way: Way,
    device: usize,
    /// Where the mapping starts on the host.
    start: usize,
    identity: Identity,
}

/// A construct that is running, or pending.
pub(super) struct Work {
    number: u64,
    thread: usize,
    at: At,
    dependences: Vec<Dependence>,
    /// The numbers of the pending ones that it comes after.
    after: Vec<u64>,
    uses: Vec<Use>,
    /// Whether the race detector saw its kernel's accesses.
    is_exact: bool,
    waits: u64,
    /// How deep in parallel regions it was met. The end of a region waits, with no call that shows it.
    level: i32,
}

impl Work {
    fn is_region(&self) -> bool {
        self.uses.iter().any(|it| it.way == Way::Kernel)
    }
}

/// The construct that the thread is in, if it is deferred or any is pending.
fn with_running<T>(work: impl FnOnce(&mut Option<Work>) -> T) -> T {
    thread_local! {
        // It has no destructor, since other destructors may still offload.
        static RUNNING: ManuallyDrop<RefCell<Option<Work>>> =
            const { ManuallyDrop::new(RefCell::new(None)) };
    }
    RUNNING.with(|running| work(&mut running.borrow_mut()))
}

/// What is pending for the calling thread, which is at this level.
fn pending(ledger: &mut Ledger, level: i32) -> impl Iterator<Item = &Work> + Clone {
    let (waits, thread) = (WAITS.load(Relaxed), thread::current());
    ledger.pending.retain(|it| it.waits == waits && (it.thread != thread || it.level <= level));
    ledger.pending.iter().filter(move |it| it.thread == thread)
}

fn new_work(dependences: Vec<Dependence>) -> Work {
    let level = super::target_tasks::level();
    let after = ledger::with(|ledger| {
        let orders =
            |it: &&Work| it.dependences.iter().any(|a| dependences.iter().any(|b| a.orders(b)));
        let pending = pending(ledger, level);
        let direct = Vec::from_iter(pending.clone().filter(orders));
        let numbers = pending.map(|it| it.number);
        numbers
            .filter(|n| direct.iter().any(|it| it.number == *n || it.after.contains(n)))
            .collect()
    });
    let (number, waits) = (NEXT_NUMBER.fetch_add(1, Relaxed), WAITS.load(Relaxed));
    let (thread, at, uses) = (thread::current(), At::NOWHERE, Vec::new());
    Work { number, thread, at, dependences, after, uses, is_exact: false, waits, level }
}

/// Runs the task of a `nowait` construct, which is pending from then on.
pub(super) fn run(dependences: Vec<Dependence>, task: impl FnOnce()) {
    let work = new_work(dependences);
    let outer = with_running(|running| running.replace(work));
    task();
    let Some(work) = with_running(|running| std::mem::replace(running, outer)) else { return };
    ledger::with(|ledger| {
        let copies = work.uses.iter().filter(|it| it.way != Way::Kernel);
        copies.for_each(|it| page_flags::set(&it.host, DEFERRED));
        if ledger.pending.len() == MAX_PENDING {
            ledger.pending.remove(0);
        }
        ledger.pending.push(work);
    });
}

pub(crate) fn end_pending() {
    WAITS.fetch_add(1, Relaxed);
}

/// The thread waits for the constructs that these dependences order.
pub(super) fn wait_for(dependences: Vec<Dependence>) {
    let Work { after, .. } = new_work(dependences);
    ledger::with(|ledger| ledger.pending.retain(|it| !after.contains(&it.number)));
}

/// Any construct begins. Says whether it is one that is not deferred, and must be ended here.
pub(super) fn begin_construct(at: &At) -> bool {
    let is_own = with_running(|running| running.is_none())
        && NEXT_NUMBER.load(Relaxed) > 1
        && ledger::with(|ledger| !ledger.pending.is_empty());
    let own = is_own.then(|| new_work(Vec::new()));
    with_running(|running| {
        *running = running.take().or(own);
        running.iter_mut().for_each(|work| work.at = at.clone());
    });
    is_own
}

pub(super) fn is_followed() -> bool {
    with_running(|running| running.is_some())
}

pub(super) fn note_use(storage: &Storage, host: Range<usize>, way: Way) {
    with_running(|running| {
        if let Some(work) = running.as_mut().filter(|work| work.uses.len() < MAX_USES) {
            let (device, start, identity) =
                (storage.device, storage.host, storage.identity.clone());
            work.uses.push(Use { host, way, device, start, identity });
        }
    });
}

/// The number of the launch that is about to be made, and those of the launches that nothing orders it with.
pub(crate) fn launch_order(is_exact: bool) -> (u64, Vec<u64>) {
    let own = with_running(|running| {
        let work = running.as_mut()?;
        work.is_exact = is_exact;
        Some((work.number, work.level, work.after.clone()))
    });
    let Some((number, level, after)) = own else { return (0, Vec::new()) };
    let others = |ledger: &mut Ledger| {
        pending(ledger, level).map(|it| it.number).filter(|it| !after.contains(it)).collect()
    };
    (number, ledger::with(others))
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Option<usize> {
    Some(one.start.max(other.start)).filter(|&start| start < one.end.min(other.end))
}

/// A finding with the places that it has yet to be told, since that takes the system loader's lock.
struct Found(Conflict, At, usize, usize, Identity);

impl Found {
    fn new(conflict: Conflict, pending: &Work, used: &Use, address: usize) -> Self {
        Self(conflict, pending.at.clone(), address - used.start, used.device, used.identity.clone())
    }

    fn finding(self) -> PendingFinding {
        let Self(conflict, at, offset, device, identity) = self;
        let fault = Fault::Unordered { conflict, offset, deferred: at.origin() };
        PendingFinding::new(fault, device, Some(identity))
    }
}

/// Any construct ends. `unmaps` says whether it has ended a mapping.
pub(super) fn end_construct(is_own: bool, unmaps: bool) {
    let Some(work) = with_running(Option::take) else { return };
    let found: Vec<_> = ledger::with(|ledger| {
        let earlier = pending(ledger, work.level).filter(|it| !work.after.contains(&it.number));
        let conflicts = earlier.flat_map(|earlier| {
            let work = &work;
            work.uses.iter().filter_map(move |own| {
                earlier.uses.iter().find_map(|theirs| {
                    let address = overlap(&own.host, &theirs.host)?;
                    let conflict = conflict((earlier, theirs), (work, own), unmaps)?;
                    Some(Found::new(conflict, earlier, theirs, address))
                })
            })
        });
        conflicts.collect()
    });
    if !is_own {
        with_running(|running| *running = Some(work));
    }
    found.into_iter().map(Found::finding).for_each(PendingFinding::publish);
}

fn conflict(earlier: (&Work, &Use), later: (&Work, &Use), unmaps: bool) -> Option<Conflict> {
    let (ways, on_one_device) = ((earlier.1.way, later.1.way), earlier.1.device == later.1.device);
    match (earlier.0.is_region(), later.0.is_region(), ways) {
        // The race detector knows which bytes each kernel used.
        (true, true, _) if earlier.0.is_exact && later.0.is_exact && on_one_device => None,
        (_, false, (Way::Kernel, Way::CopyOut)) if on_one_device && unmaps => {
            Some(Conflict::Unmapping)
        }
        (_, _, (Way::CopyOut, Way::CopyIn | Way::CopyOut) | (Way::CopyIn, Way::CopyOut)) => {
            Some(Conflict::Construct)
        }
        // A copy of a part may well be of one that the kernel leaves alone, as in a pipeline.
        (true, false, (Way::Kernel, Way::CopyIn | Way::CopyOut))
        | (false, true, (Way::CopyIn | Way::CopyOut, Way::Kernel)) => {
            (on_one_device && earlier.1.host == later.1.host).then_some(Conflict::Construct)
        }
        _ => None,
    }
}

/// Whether a copy that may be pending for the calling thread involves these bytes. Unlike
/// [`host_access`], this does not call libomp, which frees memory under its own locks and as it ends.
pub(super) fn may_be_copying(bytes: &Range<usize>) -> bool {
    ledger::with(|ledger| {
        let mut uses = pending(ledger, i32::MAX).flat_map(|work| &work.uses);
        uses.any(|it| it.way != Way::Kernel && overlap(&it.host, bytes).is_some())
    })
}

/// The finding, if the host's access races with a pending copy.
pub(super) fn host_access(bytes: &Range<usize>, is_write: bool) -> Option<PendingFinding> {
    let level = super::target_tasks::level();
    let found = ledger::with(|ledger| {
        let conflicts = |it: &&Use| it.way == Way::CopyOut || is_write && it.way != Way::Kernel;
        let found = pending(ledger, level).find_map(|work| {
            work.uses.iter().filter(conflicts).find_map(|used| {
                let address = overlap(&used.host, bytes)?;
                Some(Found::new(Conflict::Host { is_write }, work, used, address))
            })
        });
        for page in pages(bytes) {
            let mut all = ledger.pending.iter().flat_map(|work| &work.uses);
            let whole = page * PAGE..(page + 1) * PAGE;
            // One finding for each page is enough.
            if found.is_some()
                || !all.any(|it| it.way != Way::Kernel && overlap(&it.host, &whole).is_some())
            {
                page_flags::clear(page, DEFERRED);
            }
        }
        found
    });
    found.map(Found::finding)
}
