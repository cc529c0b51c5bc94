//! Loops that ask the runtime for each chunk: `dynamic`, `guided`, `runtime`, and any with `ordered`.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use davit_process::pool::WAITERS;

use super::static_loop::{Counter, in_traced_loop, iterations, without_modifiers};
use crate::host::Awaited;
use crate::schedule::{dynamic_chunk, guided_size};
use crate::settings::ScheduleKind;
use crate::team::{Dispatch, Sharing, Thread, Workshare, with_thread};
use crate::trace::{self, Subject};

/// Reads libomp's `sched_type`. The codes for `ordered` and for "no merge" differ by multiples of 32.
fn decode(thread: &Thread<'_>, schedule: c_int, chunk: u64) -> (ScheduleKind, u64) {
    const STATIC_CHUNKED: c_int = 33;
    const DYNAMIC: c_int = 35;
    const GUIDED: c_int = 36;
    const RUNTIME: c_int = 37;
    const GUIDED_ITERATIVE: c_int = 42;
    const GUIDED_ANALYTICAL: c_int = 43;
    const STATIC_STEAL: c_int = 44;
    const STATIC_SIMD: c_int = 45;
    const GUIDED_SIMD: c_int = 46;
    const RUNTIME_SIMD: c_int = 47;
    match without_modifiers(schedule) % 32 + 32 {
        STATIC_CHUNKED | STATIC_SIMD => (ScheduleKind::Static, chunk.max(1)),
        DYNAMIC | STATIC_STEAL => (ScheduleKind::Dynamic, chunk),
        GUIDED | GUIDED_ITERATIVE | GUIDED_ANALYTICAL | GUIDED_SIMD => {
            (ScheduleKind::Guided, chunk)
        }
        RUNTIME | RUNTIME_SIMD => {
            (thread.icvs().schedule.kind, thread.icvs().schedule.chunk.into())
        }
        _ => (ScheduleKind::Static, 0),
    }
}

/// Begins a loop whose variable starts at `first`.
fn begin(
    thread: &Thread<'_>,
    (kind, chunk): (ScheduleKind, u64),
    first: u64,
    step: u64,
    iterations: u64,
) {
    let shared =
        (thread.team_size_for_loop() > 1).then(|| thread.begin_workshare(Workshare::default));
    let (sharing, chunk) = match kind {
        // On one carrier the first thread would take every chunk.
        ScheduleKind::Dynamic | ScheduleKind::Guided if trace::is_on() => {
            (Sharing::Static { round: 0 }, chunk.max(1))
        }
        ScheduleKind::Dynamic if shared.is_some() => {
            (Sharing::Dynamic, chunk.clamp(1, iterations.max(1)))
        }
        ScheduleKind::Guided if shared.is_some() => (Sharing::Guided, chunk.max(1)),
        ScheduleKind::Static => (Sharing::Static { round: 0 }, chunk),
        _ => (Sharing::Static { round: 0 }, 0),
    };
    thread.loops().dispatch =
        Some(Dispatch { first, step, iterations, sharing, chunk, shared, current: 0..0 });
}

/// The thread's next chunk. After the last, the loop is over for it.
fn claim(thread: &Thread<'_>) -> Option<Range<u64>> {
    let mut loops = thread.loops();
    let state = loops.dispatch.as_mut()?;
    let (iterations, chunk) = (state.iterations, state.chunk);
    let claimed = match (&mut state.sharing, &state.shared) {
        (Sharing::Static { round }, _) => {
            *round += 1;
            thread.in_loop().static_chunk(iterations, chunk, *round - 1)
        }
        (Sharing::Dynamic, Some(shared)) => {
            Some(dynamic_chunk(iterations, chunk, shared.next.fetch_add(chunk, Relaxed)))
        }
        (Sharing::Guided, Some(shared)) => {
            let threads = thread.team.size();
            let from = |start: u64| {
                dynamic_chunk(iterations, guided_size(iterations - start, threads, chunk), start)
            };
            shared.next.fetch_update(Relaxed, Relaxed, |start| Some(from(start).end)).ok().map(from)
        }
        (_, None) => None,
    };
    let claimed = claimed.filter(|chunk| !chunk.is_empty());
    match &claimed {
        Some(chunk) => state.current = chunk.clone(),
        None => loops.dispatch = None,
    }
    claimed
}

/// `__kmpc_dispatch_init_*`.
pub extern "C" fn init<T: Counter>(
    _: usize,
    _: c_int,
    schedule: c_int,
    first: T,
    last: T,
    step: T::Step,
    chunk: T::Step,
) {
    let (step, chunk): (i64, i64) = (step.into(), chunk.into());
    if trace::is_on() {
        in_traced_loop(iterations(first, last, step));
    }
    with_thread(|thread| {
        let schedule = decode(thread, schedule, chunk.max(0) as u64);
        begin(thread, schedule, first.widen(), step as u64, iterations(first, last, step));
    });
}

/// `__kmpc_dispatch_next_*`.
pub extern "C" fn next<T: Counter>(
    _: usize,
    _: c_int,
    has_last: Option<&mut c_int>,
    lower: &mut T,
    upper: &mut T,
    stride: Option<&mut T::Step>,
) -> c_int {
    with_thread(|thread| {
        let Some(chunk) = claim(thread) else { return 0 };
        let Some(Dispatch { first, step, iterations, .. }) = thread.loops().dispatch else {
            return 0;
        };
        let value = |iteration: u64| T::narrow(first.wrapping_add(iteration.wrapping_mul(step)));
        (*lower, *upper) = (value(chunk.start), value(chunk.end - 1));
        if let Some(stride) = stride {
            *stride = T::step(step);
        }
        if let Some(has_last) = has_last {
            *has_last = (chunk.end == iterations).into();
        }
        1
    })
}

fn wait_for_turn(thread: &Thread<'_>, site: usize, shared: &Workshare, iteration: u64) {
    thread.carrier.wait_until(Awaited::Ordered, site, &|| shared.turn.load(Acquire) >= iteration);
}

/// Lets the iteration after a range enter its `ordered` region, unless that has been done already.
fn pass_turn(thread: &Thread<'_>, site: usize, shared: &Workshare, own: Range<u64>) {
    wait_for_turn(thread, site, shared, own.start);
    if shared.turn.compare_exchange(own.start, own.end, Release, Relaxed).is_ok() {
        WAITERS.notify_all();
    }
}

/// The thread's loop and iteration, if other threads share the loop.
fn current_iteration(thread: &Thread<'_>) -> Option<(Arc<Workshare>, u64)> {
    thread.loops().dispatch.as_ref().and_then(|it| Some((it.shared.clone()?, it.current.start)))
}

/// Runs the chunks of a loop that the compiler has not marked, but that may have an `ordered` region.
/// The turn is passed on once for a whole chunk, so a loop that has none still runs in parallel.
pub fn run_unmarked(
    thread: &Thread<'_>,
    site: usize,
    chunks: impl Iterator<Item = Range<u64>>,
    run: impl Fn(Range<u64>),
) {
    let shared = thread.begin_workshare(Workshare::default);
    for chunk in chunks {
        thread.loops().unmarked = Some((Arc::clone(&shared), chunk.start));
        run(chunk.clone());
        pass_turn(thread, site, &shared, chunk);
    }
    thread.loops().unmarked = None;
}

/// `__kmpc_ordered`.
pub extern "C" fn ordered(site: usize) {
    with_thread(|thread| {
        if let Some((shared, iteration)) =
            current_iteration(thread).or_else(|| thread.loops().unmarked.clone())
        {
            wait_for_turn(thread, site, &shared, iteration);
            Subject::Ordered.acquire(thread.team, usize::MAX);
        }
    });
}

/// `__kmpc_end_ordered`.
pub extern "C" fn end_ordered(site: usize) {
    with_thread(|thread| Subject::Ordered.release(thread.team, usize::MAX));
    end_turn(site);
}

fn end_turn(site: usize) {
    with_thread(|thread| {
        if let Some((shared, iteration)) = current_iteration(thread) {
            pass_turn(thread, site, &shared, iteration..iteration + 1);
        }
    });
}

/// `__kmpc_dispatch_fini_*`.
///
/// Called after each iteration of an `ordered` loop, which need not have met the `ordered` region.
pub extern "C" fn end_iteration(site: usize) {
    end_turn(site);
    with_thread(|thread| {
        if let Some(state) = &mut thread.loops().dispatch {
            state.current.start += 1;
        }
    });
}
