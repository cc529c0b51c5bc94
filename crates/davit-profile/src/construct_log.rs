//! The steps of one construct, with their times. They are only logged while it runs, and are judged
//! and counted after it has ended.
//!
//! Events time copies and kernels. Allocations and releases get the time between those.

use std::collections::HashSet;
use std::sync::OnceLock;

use davit_omp::events::{Copy, Id, KernelRun, Operation, Place, Purpose, Span, clock};
use davit_omp::{Change, ChangeKind, Item, MAX_DEVICES, MapType};

use crate::contents::{hash_if_readable, hash_on_device, hash_on_host};
use crate::counters::{Action, Step, TINY_BYTES};
use crate::history::range_key;
use crate::overlaps::Neighbour;
use crate::process;

/// Hashing this much takes less time than reading the clock, so it is not taken out of the counts.
const UNTIMED_HASH_BYTES: usize = 240;
const KEPT_STEPS: usize = 1 << 16;

static DEVICES: [OnceLock<davit::Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];

pub(crate) fn note_device(number: usize, device: davit::Device) {
    DEVICES[number].get_or_init(|| device);
    process::current().note_device(device);
}

#[derive(Default)]
pub(crate) struct ConstructLog {
    /// Whether a copy to the device may land on data that is there already.
    may_overwrite: bool,
    pub is_deferred: bool,
    /// From the construct's start to the latest time that is accounted for.
    pub span: Span,
    /// The ticks of that which the profiler itself took.
    pub overhead: u64,
    pub steps: Vec<Step>,
    /// The steps before this one have their times.
    timed: usize,
    /// The ranges that overlap the copies to the host that are under way.
    overlapped: Vec<Overlapped>,
    pub launch: Option<LoggedLaunch>,
    /// The name of the kernel, if there is a launch.
    pub kernel: String,
}

struct Overlapped {
    /// The position of the copy among those of its operation.
    by: usize,
    range: Neighbour,
    key: u64,
    /// Its hash before the copy.
    hash: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct LoggedLaunch {
    /// The address that identifies the region.
    pub key: usize,
    operation: Id,
    pub span: Span,
}

impl ConstructLog {
    /// Starts the log of a new construct.
    pub fn restart(&mut self, time: u64, may_overwrite: bool) {
        self.may_overwrite = may_overwrite;
        self.is_deferred = false;
        self.span = Span { start: time, end: time };
        self.overhead = 0;
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.timed = 0;
        self.launch = None;
    }

    /// Accounts for the time up to `now`, which the steps that have no time yet share.
    pub fn advance_to(&mut self, now: u64) {
        let elapsed = Span { start: self.span.end, end: now.max(self.span.end) };
        share(elapsed, &mut self.steps[self.timed..]);
        self.span.end = elapsed.end;
        self.timed = self.steps.len();
    }

    /// Counts the time from the end of the log until now as the profiler's own.
    fn discount_until_now(&mut self) {
        let now = clock::now().max(self.span.end);
        self.overhead += now - self.span.end;
        self.span.end = now;
        self.timed = self.steps.len();
    }

    /// Logs what the device holds in the range of a step, which is mapped during the current event.
    #[cold]
    fn read_back(&mut self, step: Step, place: Place) {
        self.advance_to(clock::now());
        self.steps.extend(read_back(step, place));
        self.discount_until_now();
    }

    pub fn before_copies(&mut self, copies: &[Copy]) {
        if self.may_overwrite {
            for copy in copies {
                if let Some(step) = due_for_read_back(copy) {
                    self.read_back(step, copy.to);
                }
            }
        }
        if copies.iter().any(|copy| copy.bytes > TINY_BYTES) {
            self.look_at_overlaps(copies);
        }
    }

    /// Hashes the other ranges that large copies overlap: see [`overlaps`](crate::overlaps).
    #[inline(never)]
    fn look_at_overlaps(&mut self, copies: &[Copy]) {
        self.advance_to(clock::now());
        self.overlapped.clear();
        let process = process::current();
        for (by, copy) in copies.iter().enumerate().filter(|(_, it)| it.bytes > TINY_BYTES) {
            let (step, host) = step_of(copy);
            let Some(device) = copy.to.device.or(copy.from.device).filter(|_| step.range != 0)
            else {
                continue;
            };
            let mut overlaps = process.overlaps.lock();
            let (is_new, is_fetch) =
                (overlaps.note(device, host, copy.bytes), step.action == Action::Fetched);
            let neighbours = if is_new || is_fetch {
                overlaps.neighbours(device, host, copy.bytes)
            } else {
                Vec::new()
            };
            drop(overlaps);
            let mut has_host_changed = false;
            for range in neighbours {
                let key = range_key(device, range.start, range.bytes);
                let Some(known) = process.history.find(key).and_then(|it| it.last_copied()) else {
                    continue;
                };
                let hash = range.is_affordable.then(|| hash_if_readable(range.start, range.bytes));
                // What is no longer there has been freed, and what cannot be looked at may have changed.
                has_host_changed |= hash.is_none_or(|hash| hash.is_some_and(|it| it != known));
                if let Some(hash) = hash.flatten().filter(|_| is_fetch) {
                    self.overlapped.push(Overlapped { by, range, key, hash });
                }
            }
            if is_new && has_host_changed {
                self.steps.push(Step { action: Action::HostChanged, ..step });
            }
        }
        self.discount_until_now();
    }

    /// Logs what the copies, whose steps start at `first`, have done to the ranges that they overlap.
    #[inline(never)]
    fn note_overlapped(&mut self, first: usize) {
        // Two copies may overlap one range, whose hash then changes once.
        self.overlapped.sort_by_key(|it| it.key);
        self.overlapped.dedup_by_key(|it| it.key);
        let fetched: HashSet<_> = self.steps[first..].iter().map(|step| step.range).collect();
        for Overlapped { by, range, key, hash } in self.overlapped.drain(..) {
            if !fetched.contains(&key)
                && let Some(now) = hash_if_readable(range.start, range.bytes)
            {
                let (action, hash, operation) = (Action::PartFetched, hash ^ now, Id::default());
                self.steps.push(Step {
                    action,
                    range: key,
                    hash,
                    operation,
                    ..self.steps[first + by]
                });
            }
        }
    }

    pub fn after_copies(&mut self, operation: &Operation<'_>, copies: &[Copy]) {
        self.advance_to(operation.span.start);
        for copy in copies {
            // Hashed in place: moving a step that was just built stalls on store forwarding.
            let (step, host) = step_of(copy);
            let step = self.steps.push_mut(Step { operation: operation.id, ..step });
            step.hash = hash_of(step, host);
        }
        self.advance_to(operation.span.end);
        if copies.iter().any(|copy| copy.bytes > UNTIMED_HASH_BYTES) {
            if !self.overlapped.is_empty() {
                self.note_overlapped(self.steps.len() - copies.len());
            }
            self.discount_until_now();
        }
    }

    pub fn after_kernel(&mut self, operation: &Operation<'_>, run: &KernelRun<'_>) {
        self.advance_to(operation.span.start);
        let start = self.span.end;
        self.advance_to(operation.span.end);
        let span = Span { start, end: self.span.end };
        self.launch = Some(LoggedLaunch { key: run.launch.key, operation: operation.id, span });
        run.kernel.name().clone_into(&mut self.kernel);
    }

    /// Replaces the host's time of an operation by the device's.
    pub fn retime(&mut self, &Operation { id, span, .. }: &Operation<'_>) {
        if let Some(launch) = self.launch.as_mut().filter(|launch| launch.operation == id) {
            launch.span = span;
        }
        let mut operations = self.steps.chunk_by_mut(|one, next| one.operation == next.operation);
        if let Some(steps) = operations.find(|steps| steps[0].operation == id) {
            share(span, steps);
        }
    }

    pub fn allocations(&mut self, device: usize, items: &[Item], changes: &[Change]) {
        let created = changes.iter().filter(|change| change.kind == ChangeKind::Created);
        self.steps.extend(created.map(|it| step_of_change(Action::Allocated, device, items, it)));
    }

    /// Before an exit's copies: looks for the host's writes to data that is only ever copied back, which
    /// no copy to the device would show.
    pub fn before_exit(&mut self, device: usize, items: &[Item], changes: &[Change]) {
        for change in changes.iter().filter(|change| change.kind == ChangeKind::Removed) {
            let item = &items[change.item];
            if !item.map_type.has(MapType::FROM) || item.map_type.has(MapType::TO) {
                continue;
            }
            let range = range_key(device, item.begin, item.bytes);
            let Some(fetched) =
                process::current().history.find(range).and_then(|it| it.last_fetched())
            else {
                continue;
            };
            self.advance_to(clock::now());
            // SAFETY: the item is about to be copied to these very bytes, as it was before.
            if unsafe { hash_on_host(item.begin, item.bytes) } != fetched {
                self.steps.push(step_of_change(Action::HostChanged, device, items, change));
            }
            self.discount_until_now();
        }
    }

    pub fn releases(&mut self, device: usize, items: &[Item], changes: &[Change]) {
        let removed = changes.iter().filter(|change| change.kind == ChangeKind::Removed);
        // Whether sending the same bytes next time is a waste depends on what became of them. A copy
        // back has shown that already.
        for change in removed.clone().filter(|it| !items[it.item].map_type.has(MapType::FROM)) {
            let step = step_of_change(Action::ReadBack, device, items, change);
            let is_due = match process::current().history.find(step.range) {
                Some(range) => range.is_due_for_read_back(),
                None => items[change.item].map_type.has(MapType::TO),
            };
            if is_due {
                self.read_back(
                    step,
                    Place { device: Some(device), address: change.mapping.device },
                );
            }
        }
        self.steps.extend(removed.map(|it| step_of_change(Action::Released, device, items, it)));
    }
}

/// Divides a span among steps, in order and by their sizes. Tiny ones cost the same whatever their size.
fn share(span: Span, steps: &mut [Step]) {
    if steps.is_empty() {
        return;
    }
    let weight = |step: &Step| step.bytes.max(TINY_BYTES) as f64;
    let ticks_per_byte = span.ticks() as f64 / steps.iter().map(weight).sum::<f64>();
    let mut start = span.start;
    for step in steps {
        let end = span.end.min(start + (weight(step) * ticks_per_byte) as u64);
        step.span = Span { start, end };
        start = end;
    }
}

fn step_of_change(action: Action, device: usize, items: &[Item], change: &Change) -> Step {
    let Change { item, mapping, .. } = change;
    let range = range_key(device, mapping.begin, mapping.bytes());
    Step {
        item: *item as u32,
        name: items[*item].name,
        host: mapping.begin,
        ..Step::new(action, range, mapping.bytes())
    }
}

/// The step that a copy is, and its address on the host.
#[inline(always)]
fn step_of(copy: &Copy) -> (Step, usize) {
    let (action, host, Place { device, address }) = match (copy.from.device, copy.to.device) {
        (None, Some(_)) => (Action::Sent, copy.from.address, copy.to),
        (Some(_), None) => (Action::Fetched, copy.to.address, copy.from),
        _ => (Action::Other, 0, copy.to),
    };
    let (action, item, identity) = match copy.purpose {
        Purpose::Item(item) => (action, item, host),
        Purpose::Attachment(item) => (Action::Other, item, 0),
        // One buffer may be sent to many places.
        Purpose::Routine => (action, 0, host ^ address.rotate_left(32)),
    };
    let is_compared = action != Action::Other && copy.to_extent == copy.bytes;
    let range = if is_compared { range_key(device.unwrap_or(0), identity, copy.bytes) } else { 0 };
    (Step { item: item as u32, name: copy.name, ..Step::new(action, range, copy.bytes) }, host)
}

/// The step of a copy whose `End` event is being delivered, with the hash of what it moved.
#[inline(always)]
pub(crate) fn hashed_step(copy: &Copy) -> Step {
    let (step, host) = step_of(copy);
    Step { hash: hash_of(&step, host), ..step }
}

/// The hash of what such a step moved, to or from this host address; 0 if it is not compared.
#[inline(always)]
fn hash_of(step: &Step, host: usize) -> u64 {
    // SAFETY: a step has a range only if it copies this many contiguous host bytes, which the
    // program keeps valid until its construct or routine has ended.
    if step.range == 0 { 0 } else { unsafe { hash_on_host(host, step.bytes) } }
}

/// The step of a copy to the device, if what it overwrites should be read back first.
pub(crate) fn due_for_read_back(copy: &Copy) -> Option<Step> {
    let (step, _) = step_of(copy);
    if step.action != Action::Sent || step.range == 0 {
        return None;
    }
    let range = process::current().history.find(step.range)?;
    (range.is_due_for_read_back() && range.is_held()).then_some(step)
}

/// Hashes the device's bytes of a step, whose event is being delivered.
pub(crate) fn read_back(step: Step, place: Place) -> Option<Step> {
    let device = *DEVICES[place.device?].get()?;
    // SAFETY: the event stream keeps the range mapped while its event is delivered.
    let hash = unsafe { hash_on_device(device, place.address, step.bytes) }?;
    Some(Step { action: Action::ReadBack, hash, ..step })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_copies_share_their_time_by_size() {
        let mut steps = [4, TINY_BYTES, 6 * TINY_BYTES].map(|it| Step::new(Action::Sent, 0, it));
        share(Span { start: 100, end: 900 }, &mut steps);
        let spans = steps.map(|step| (step.span.start, step.span.end));
        assert_eq!(spans, [(100, 200), (200, 300), (300, 900)]);
    }
}
