//! Turns OpenMP's events into counts.
//!
//! While a construct runs, its steps are only noted; they are judged and counted after its clock
//! has stopped.

use std::sync::atomic::Ordering::Relaxed;

use davit_omp::events::{Copy, Event, Observer, Phase, Place, Purpose};
use davit_omp::{Construct, ConstructKind, Item, Location, MapType};

use crate::history::range_key;
use crate::process;
use crate::running::{Constructs, note_device};
use crate::thread::{Deed, Step, Thread, Title, buffer_name, with_thread};

fn construct_name(kind: ConstructKind) -> &'static str {
    match kind {
        ConstructKind::Region => "target",
        ConstructKind::Enter => "target enter data",
        ConstructKind::Exit => "target exit data",
        ConstructKind::Update => "target update",
    }
}

impl Thread {
    fn end_construct(&mut self, construct: &Construct, device: usize, items: &[Item]) {
        let process = self.ledger.process;
        self.constructs.inner.lap(process);
        let (own_track, device_track) = (self.track(None), self.track(Some(device)));
        let Constructs { inner: running, kernel, .. } = &self.constructs;
        let launched = running.launch.map_or(0, |(key, ..)| key);
        let key = [construct.site.0, launched, construct.kind as usize, device];
        let activity = self.activities.get(process, key, || {
            let kernel = kernel.clone().filter(|(key, _)| *key == launched).unwrap_or_default().1;
            let location =
                Location::of_construct(construct.site, &kernel, items.iter().map(|item| item.name));
            Title {
                call: construct_name(construct.kind),
                location,
                kernel,
                device: device.to_string(),
            }
        });
        for step in &running.steps {
            // A strided section is not among the items, but has a name if they have.
            let position = items.get(step.item as usize).map_or(0, |item| item.argument as usize);
            let key = step.name.0 ^ position << 48;
            let name = || {
                let earlier = items.iter().take(step.item as usize).rev().map(|item| item.name);
                step.name.text_after(earlier).unwrap_or_else(|| format!("item {}", position + 1))
            };
            let variable = activity.variable(process, key, name);
            self.ledger.step(activity, variable, device_track, step);
        }
        if let Some((_, start, ticks)) = running.launch {
            self.ledger.kernel(activity, device_track, start, ticks);
        }
        let ticks = running.mark - running.start;
        self.ledger.call(activity, own_track, running.start, ticks, running.overhead);
        self.constructs.close();
    }

    /// A routine's data has no name, so it goes by its size.
    fn end_routine(&mut self, call: &'static str, device: Option<usize>) {
        let process = self.ledger.process;
        self.constructs.inner.lap(process);
        let (own_track, device_track) = (self.track(None), self.track(device));
        let running = &self.constructs.inner;
        let key = [call.as_ptr() as usize, 0, usize::MAX, device.unwrap_or(usize::MAX)];
        let activity = self.activities.get(process, key, || Title {
            call,
            device: device.map_or_else(|| "host".into(), |number| number.to_string()),
            ..Title::default()
        });
        for step in &running.steps {
            let variable = activity.variable(process, step.bytes, || buffer_name(step.bytes));
            self.ledger.step(activity, variable, device_track, step);
        }
        let ticks = running.mark - running.start;
        self.ledger.call(activity, own_track, running.start, ticks, running.overhead);
        self.constructs.close();
    }

    #[inline(never)]
    fn routine(&mut self, event: &Event<'_>) {
        let process = self.ledger.process;
        if let Event::Allocated(..) = event {
            self.constructs.open_late(process);
        }
        let mut end = |call, deed, place: Place, bytes| {
            // Memory of one size that is freed and allocated again could have been kept.
            let is_judged = deed != Deed::Other;
            let range = if is_judged { range_key(place.device.unwrap_or(0), 0, bytes) } else { 0 };
            self.constructs.inner.steps.push(Step::new(deed, range, bytes));
            self.end_routine(call, place.device);
        };
        match *event {
            Event::Allocated(place, bytes) => {
                end("omp_target_alloc", Deed::Allocated, place, bytes);
            }
            Event::Freed(place, bytes) => end("omp_target_free", Deed::Released, place, bytes),
            Event::Fill(Phase::End, place, bytes) => {
                end("omp_target_memset", Deed::Other, place, bytes);
            }
            Event::Copy(Phase::Begin, copy) => {
                self.constructs.open(process, true);
                self.constructs.inner.before_copy(process, copy);
            }
            Event::Copy(Phase::End, copy) => {
                self.constructs.inner.after_copy(process, copy);
                self.end_routine("omp_target_memcpy", copy.to.device.or(copy.from.device));
            }
            _ => self.constructs.open(process, false),
        }
    }
}

pub(crate) struct Profiler;

impl Observer for Profiler {
    fn takes_summaries(&self) -> bool {
        true
    }

    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::DeviceStarted { number, device } => {
                return note_device(number, device);
            }
            Event::ImageUnloaded { .. } => {
                process::current().unloads.fetch_add(1, Relaxed);
                return;
            }
            Event::Failed { .. } => return process::finish(),
            _ => {}
        }
        with_thread(|thread| {
            let process = thread.ledger.process;
            let running = &mut thread.constructs.inner;
            match *event {
                Event::Copy(_, Copy { purpose: Purpose::Routine, .. }) => thread.routine(event),
                Event::Copy(Phase::Begin, copy) => running.before_copy(process, copy),
                Event::Copy(Phase::End, copy) => running.after_copy(process, copy),
                Event::Construct { phase: Phase::Begin, construct, items, .. } => {
                    let may_overwrite = construct.kind == ConstructKind::Update
                        || items.iter().any(|item| item.map_type.has(MapType::ALWAYS));
                    thread.constructs.open(process, may_overwrite);
                }
                Event::Construct { phase: Phase::End, construct, device, items } => {
                    thread.end_construct(construct, device, items);
                }
                Event::Mapped { phase: Phase::Begin, entering: true, device, items, changes } => {
                    running.note_changes(device, items, changes, Deed::Allocated);
                    running.time_steps(process);
                }
                Event::Mapped { phase: Phase::End, entering: false, device, items, changes } => {
                    running.leaving(process, device, items, changes);
                }
                Event::Kernel(Phase::Begin, _) => running.lap(process),
                Event::KernelTimed(time) => running.device_ticks = Some(process.clock.ticks(time)),
                Event::Kernel(Phase::End, run) => thread.constructs.end_kernel(process, run),
                // These may fail, and then no event ends them.
                Event::Allocating | Event::FastPathTried => {
                    thread.constructs.trying_since = Some(process.clock.now());
                }
                Event::FastPathEntered(summary) => {
                    thread.constructs.open_late(process);
                    thread.constructs.inner.note_summary(process, summary, Deed::Allocated);
                }
                Event::FastPathLeft(summary) => {
                    running.note_summary(process, summary, Deed::Released)
                }
                Event::Fill(..) | Event::Allocated(..) | Event::Freeing(..) | Event::Freed(..) => {
                    thread.routine(event)
                }
                _ => {}
            }
        });
    }
}
