//! The steps of the constructs that a thread is in, and their times.
//!
//! Reading the clock costs more than a small copy, so neighbouring small steps share one reading.
//! The time spent hashing larger data is left out of every count.

use std::sync::OnceLock;

use davit_omp::events::{Copy, FastPathSummary, KernelRun, Place, Purpose};
use davit_omp::{Change, ChangeKind, Item, MAX_DEVICES, MapType};

use crate::contents::{hash_on_device, hash_on_host};
use crate::history::range_key;
use crate::process::Process;
use crate::thread::{Deed, Step};

/// Hashing this much takes less time than reading the clock twice.
const UNTIMED_BYTES: usize = 240;
const KEPT_STEPS: usize = 1 << 16;

static DEVICES: [OnceLock<davit::Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];

pub(crate) fn note_device(number: usize, device: davit::Device) {
    DEVICES[number].get_or_init(|| device);
}

/// The constructs that a thread is in. There are several only if a kernel starts one.
#[derive(Default)]
pub(crate) struct Constructs {
    pub inner: Running,
    outer: Vec<Running>,
    /// The key and name of the last kernel that ran.
    pub kernel: Option<(usize, String)>,
    pub trying_since: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Running {
    is_open: bool,
    /// Whether a copy to the device may land on data that is there already.
    may_overwrite: bool,
    pub start: u64,
    /// The last reading of the clock.
    pub mark: u64,
    pub overhead: u64,
    pub steps: Vec<Step>,
    /// The steps before this one have their times.
    timed: usize,
    /// The kernel's key, start and ticks.
    pub launch: Option<(usize, u64, u64)>,
    pub device_ticks: Option<u64>,
    /// What a region on the fast path sent and will not fetch, with its device and address there.
    unfetched: Vec<(Step, usize, usize)>,
}

impl Running {
    /// Shares the time since the last reading among the steps that have none.
    #[inline(always)]
    pub fn lap(&mut self, process: &Process) {
        let now = process.clock.now().max(self.mark);
        let untimed = &mut self.steps[self.timed..];
        if let Some(share) = (now - self.mark).checked_div(untimed.len() as u64) {
            for step in untimed {
                (step.start, step.ticks) = (self.mark, share);
                self.mark += share;
            }
        }
        (self.mark, self.timed) = (now, self.steps.len());
    }

    /// Reads the clock only if a step is waiting for its time.
    #[inline(always)]
    pub fn time_steps(&mut self, process: &Process) {
        if self.timed < self.steps.len() {
            self.lap(process);
        }
    }

    /// Does the profiler's own work off the clock.
    #[inline(never)]
    fn aside(&mut self, process: &Process, work: impl FnOnce(&mut Vec<Step>)) {
        self.lap(process);
        work(&mut self.steps);
        let now = process.clock.now().max(self.mark);
        self.overhead += now - self.mark;
        (self.mark, self.timed) = (now, self.steps.len());
    }

    fn look_at_device(&mut self, process: &Process, step: Step, device: usize, address: usize) {
        self.aside(process, |steps| {
            let device = DEVICES[device].get().copied();
            // SAFETY: the range is mapped while its event is delivered.
            let hash = device.and_then(|d| unsafe { hash_on_device(d, address, step.bytes) });
            steps.extend(hash.map(|hash| Step { deed: Deed::Seen, hash, ..step }));
        });
    }

    #[inline(always)]
    pub fn before_copy(&mut self, process: &Process, copy: &Copy) {
        if self.may_overwrite
            && let (step @ Step { deed: Deed::Sent, range: 1.., .. }, _) = step_of(copy)
            && process
                .history
                .find(step.range)
                .is_some_and(|r| r.is_due_for_a_look() && r.is_held())
            && let Some(device) = copy.to.device
        {
            self.look_at_device(process, step, device, copy.to.address);
        }
        if copy.bytes > UNTIMED_BYTES {
            self.time_steps(process);
        }
    }

    #[inline(always)]
    pub fn after_copy(&mut self, process: &Process, copy: &Copy) {
        let (mut step, host) = step_of(copy);
        // SAFETY: a step has a range only if these host bytes have just been copied.
        let hash = || unsafe { hash_on_host(host, copy.bytes) };
        if step.range != 0 && copy.bytes <= UNTIMED_BYTES {
            step.hash = hash();
        }
        self.steps.push(step);
        if copy.bytes > UNTIMED_BYTES {
            self.aside(process, |steps| {
                if let Some(last) = steps.last_mut().filter(|step| step.range != 0) {
                    last.hash = hash();
                }
            });
        }
    }

    #[inline(always)]
    pub fn note_changes(&mut self, device: usize, items: &[Item], changes: &[Change], deed: Deed) {
        let kind = if deed == Deed::Allocated { ChangeKind::Created } else { ChangeKind::Removed };
        for Change { item, mapping, .. } in changes.iter().filter(|change| change.kind == kind) {
            let range = range_key(device, mapping.begin, mapping.bytes());
            let step = Step::new(deed, range, mapping.bytes());
            self.steps.push(Step { item: *item as u32, name: items[*item].name, ..step });
        }
    }

    /// The work has been done, so all its steps share one reading of the clock.
    #[inline(always)]
    pub fn note_summary(&mut self, process: &Process, summary: &FastPathSummary<'_>, deed: Deed) {
        let FastPathSummary { device, items, created, copies } = *summary;
        let mappings = created.iter().map(|&position| {
            let Item { begin, bytes, name, .. } = items[position as usize];
            Step { item: position, name, ..Step::new(deed, range_key(device, begin, bytes), bytes) }
        });
        self.steps.extend(mappings);
        let first = self.steps.len();
        self.steps.extend(copies.iter().map(|copy| step_of(copy).0));
        let hash_all = |steps: &mut Vec<Step>| {
            for (step, copy) in steps[first..].iter_mut().zip(copies) {
                let host = if copy.to.device.is_none() { copy.to } else { copy.from };
                // SAFETY: these host bytes have just been copied.
                step.hash = unsafe { hash_on_host(host.address, copy.bytes) };
            }
        };
        if copies.iter().all(|copy| copy.bytes <= UNTIMED_BYTES) {
            hash_all(&mut self.steps);
        } else {
            self.aside(process, hash_all);
        }
        for (step, copy) in self.steps[first..].iter().zip(copies) {
            if !items[step.item as usize].map_type.has(MapType::FROM)
                && process.history.find(step.range).is_none_or(|it| it.is_due_for_a_look())
            {
                self.unfetched.push((*step, device, copy.to.address));
            }
        }
    }

    #[inline(always)]
    pub fn leaving(
        &mut self,
        process: &Process,
        device: usize,
        items: &[Item],
        changes: &[Change],
    ) {
        let mut removed = changes.iter().filter(|c| c.kind == ChangeKind::Removed).peekable();
        if removed.peek().is_none() {
            return;
        }
        self.time_steps(process);
        // Whether sending the same bytes next time is a waste depends on what became of them.
        for Change { item, mapping, .. } in removed {
            let map_type = items[*item].map_type;
            if map_type.has(MapType::FROM) {
                continue;
            }
            let range = range_key(device, mapping.begin, mapping.bytes());
            let known = process.history.find(range);
            if known.map_or(map_type.has(MapType::TO), |range| range.is_due_for_a_look()) {
                let step = Step::new(Deed::Seen, range, mapping.bytes());
                let step = Step { item: *item as u32, name: items[*item].name, ..step };
                self.look_at_device(process, step, device, mapping.device);
            }
        }
        self.note_changes(device, items, changes, Deed::Released);
    }
}

/// The step that a copy is, and its host address.
#[inline(always)]
fn step_of(copy: &Copy) -> (Step, usize) {
    let (deed, host, Place { device, address }) = match (copy.from.device, copy.to.device) {
        (None, Some(_)) => (Deed::Sent, copy.from.address, copy.to),
        (Some(_), None) => (Deed::Fetched, copy.to.address, copy.from),
        _ => (Deed::Other, 0, copy.to),
    };
    let (deed, item, identity) = match copy.purpose {
        Purpose::Item(item) => (deed, item, host),
        Purpose::Attachment(item) => (Deed::Other, item, 0),
        // One buffer may be sent to many places.
        Purpose::Routine => (deed, 0, host ^ address.rotate_left(32)),
    };
    let is_known = deed != Deed::Other && copy.to_extent == copy.bytes;
    let range = if is_known { range_key(device.unwrap_or(0), identity, copy.bytes) } else { 0 };
    (Step { item: item as u32, name: copy.name, ..Step::new(deed, range, copy.bytes) }, host)
}

impl Constructs {
    #[inline(always)]
    pub fn open(&mut self, process: &Process, may_overwrite: bool) {
        self.open_at(process.clock.now(), may_overwrite);
    }

    #[inline(always)]
    fn open_at(&mut self, start: u64, may_overwrite: bool) {
        if self.inner.is_open {
            self.outer.push(std::mem::take(&mut self.inner));
        }
        let running = &mut self.inner;
        (running.is_open, running.may_overwrite, running.launch) = (true, may_overwrite, None);
        (running.overhead, running.timed) = (0, 0);
        (running.start, running.mark) = (start, start);
    }

    /// For work whose start was announced before it was known to succeed.
    #[inline(always)]
    pub fn open_late(&mut self, process: &Process) {
        let start = self.trying_since.take().unwrap_or_else(|| process.clock.now());
        self.open_at(start, false);
    }

    #[inline(always)]
    pub fn end_kernel(&mut self, process: &Process, run: &KernelRun<'_>) {
        let running = &mut self.inner;
        let start = running.mark;
        running.lap(process);
        let waited = running.mark - start;
        let ticks = running.device_ticks.take().map_or(waited, |it| it.min(waited));
        running.launch = Some((run.launch.key, running.mark - ticks, ticks));
        while let Some((step, device, address)) = running.unfetched.pop() {
            running.look_at_device(process, step, device, address);
        }
        let (key, name) = self.kernel.get_or_insert_default();
        *key = run.launch.key;
        run.kernel.name().clone_into(name);
    }

    #[inline(always)]
    pub fn close(&mut self) {
        self.inner.is_open = false;
        self.inner.steps.clear();
        self.inner.steps.shrink_to(KEPT_STEPS);
        if let Some(outer) = self.outer.pop() {
            self.inner = outer;
        }
    }
}
