//! Turns OpenMP's events into counts.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use davit_omp::events::{Event, Execution, Notes, Operation, Phase, Place, Span};
use davit_omp::{ConstructKind, Item, Location, MapType, parameters};
use davit_process::loader;

use crate::construct_log::{ConstructLog, due_for_read_back, hashed_step, note_device, read_back};
use crate::counters::{Action, ActivityKey, Name, Step, Title, buffer_name};
use crate::history::range_key;
use crate::thread::{Thread, with_thread};
use crate::{process, tracks};

pub(crate) fn observe(event: &Event<'_>) {
    fn log(notes: &Notes) -> std::cell::RefMut<'_, ConstructLog> {
        notes.get::<RefCell<ConstructLog>>().borrow_mut()
    }
    match *event {
        Event::Construct { phase: Phase::Begin, execution, time } => {
            let may_overwrite = execution.construct.kind == ConstructKind::Update
                || execution.items.iter().any(|item| item.map_type.has(MapType::ALWAYS));
            log(execution.notes).restart(time, may_overwrite);
        }
        Event::Construct { phase: Phase::End, execution, time } => {
            let mut log = log(execution.notes);
            log.advance_to(time);
            with_thread(|thread| count_construct(thread, execution, &log));
        }
        Event::Deferred(execution) => log(execution.notes).is_deferred = true,
        Event::Mapped { phase: Phase::Begin, entering: true, execution, items, changes } => {
            log(execution.notes).allocations(execution.device, items, changes);
        }
        Event::Mapped { phase: Phase::Begin, entering: false, execution, items, changes } => {
            log(execution.notes).before_exit(execution.device, items, changes);
        }
        Event::Mapped { phase: Phase::End, entering: false, execution, items, changes } => {
            log(execution.notes).releases(execution.device, items, changes);
        }
        Event::Copies(phase, ref operation @ Operation { execution: Some(_), .. }, copies) => {
            match phase {
                Phase::Begin => log(operation.notes).before_copies(copies),
                Phase::End => log(operation.notes).after_copies(operation, copies),
            }
        }
        Event::Kernel(Phase::End, ref operation, run) => {
            log(operation.notes).after_kernel(operation, run);
        }
        Event::DeviceTimed(ref operation) => log(operation.notes).retime(operation),
        Event::Mapped { .. } | Event::Kernel(..) => {}
        _ => observe_outside_constructs(event),
    }
}

#[inline(never)]
fn observe_outside_constructs(event: &Event<'_>) {
    // Memory of one size that is freed and allocated again could have been kept.
    let by_size = |action, place: Place, bytes| {
        Step::new(action, range_key(place.device.unwrap_or(0), 0, bytes), bytes)
    };
    match *event {
        Event::DeviceStarted { number, device } => note_device(number, device),
        Event::ImageUnloaded { .. } => _ = process::current().unloads.fetch_add(1, Relaxed),
        Event::Copies(Phase::Begin, _, [copy]) => {
            if let Some(step) = due_for_read_back(copy).and_then(|step| read_back(step, copy.to)) {
                process::current().history.range(step.range).saw_on_device(step.hash);
            }
        }
        Event::Copies(Phase::End, it, [copy]) => {
            let device = copy.to.device.or(copy.from.device);
            count_routine("omp_target_memcpy", device, hashed_step(copy), it.span);
        }
        Event::Fill(Phase::End, it, place, bytes) => {
            let step = Step::new(Action::Other, 0, bytes);
            count_routine("omp_target_memset", place.device, step, it.span);
        }
        Event::Allocated(it, place, bytes) => {
            let step = by_size(Action::Allocated, place, bytes);
            count_routine("omp_target_alloc", place.device, step, it.span);
        }
        Event::Free(Phase::End, it, place, bytes) => {
            let step = by_size(Action::Released, place, bytes);
            count_routine("omp_target_free", place.device, step, it.span);
        }
        _ => {}
    }
}

fn construct_name(kind: ConstructKind) -> &'static str {
    match kind {
        ConstructKind::Region => "target",
        ConstructKind::Enter => "target enter data",
        ConstructKind::Exit => "target exit data",
        ConstructKind::Update => "target update",
    }
}

/// What stands for the name of an item that has none, with the clues to it that flang leaves in a region.
fn unnamed(execution: &Execution<'_>, position: usize) -> Name {
    let Execution { construct, items, .. } = *execution;
    let number = |item: Option<&Item>| format!("item {}", item.map_or(0, |it| it.argument) + 1);
    let own = items.get(position);
    if construct.kind != ConstructKind::Region || own.and_then(|it| it.name.declaration()).is_none()
    {
        return vec![number(own)];
    }
    let pieces = &items[parameters::pieces(items, position)];
    let parameter = parameters::among_large(items, position).and_then(|[place, count]| {
        Some(format!("{place}:{count}:{}", loader::object_at(construct.site.0)?.file()?))
    });
    let mut places: Vec<_> = pieces.iter().filter_map(|it| it.name.declaration()).collect();
    places.dedup();
    let places = places.iter().take(3).map(|at| format!("{}:{}:{}", at.line, at.column, at.file));
    [number(pieces.first()), parameter.unwrap_or_default()].into_iter().chain(places).collect()
}

fn count_construct(thread: &mut Thread, execution: &Execution<'_>, log: &ConstructLog) {
    let Execution { construct, device, items, .. } = *execution;
    let process = thread.counters.process;
    let [call_track, device_track] = if log.is_deferred {
        tracks::in_lane(process, device, log.span)
    } else {
        [thread.track(None), thread.track(Some(device))]
    };
    let region = log.launch.map_or(0, |launch| launch.key);
    let key = ActivityKey::of_construct(construct, region, device);
    let activity = thread.activities.get(process, key, || {
        let kernel = if log.launch.is_some() { log.kernel.clone() } else { String::new() };
        let names = items.iter().map(|item| item.name);
        let location = Location::of_construct(construct.site, &kernel, names);
        Title {
            call: construct_name(construct.kind),
            location,
            kernel,
            device: device.to_string(),
            is_nowait: construct.nowait,
            names_device: construct.device != -1,
        }
    });
    for step in &log.steps {
        // A strided section is not among the items, but has a name if they have.
        let position = items.get(step.item as usize).map_or(0, |item| item.argument as usize);
        // A name is an address, which leaves the top bits free.
        let key = step.name.0 ^ position << 48;
        let name = || {
            let earlier = items.iter().take(step.item as usize).rev().map(|item| item.name);
            let text = step.name.text_after(earlier);
            text.map_or_else(|| unnamed(execution, step.item as usize), |name| vec![name])
        };
        let variable = activity.variable(process, key, name);
        thread.counters.step(activity, variable, device_track, step);
    }
    if let Some(launch) = log.launch {
        thread.counters.kernel(activity, device_track, launch.span);
    }
    thread.counters.call(activity, call_track, log.span, log.overhead);
}

/// A routine's data has no name, so it goes by its size.
fn count_routine(call: &'static str, device: Option<usize>, step: Step, span: Span) {
    with_thread(|thread| {
        let process = thread.counters.process;
        let call_track = thread.track(None);
        let device_track = thread.track(device);
        let activity =
            thread.activities.get(process, ActivityKey::of_routine(call, device), || {
                let device = device.map_or_else(|| "host".into(), |number| number.to_string());
                Title { call, device, ..Title::default() }
            });
        let variable = activity.variable(process, step.bytes, || buffer_name(step.bytes));
        thread.counters.step(activity, variable, device_track, &Step { span, ..step });
        thread.counters.call(activity, call_track, span, 0);
    });
}
