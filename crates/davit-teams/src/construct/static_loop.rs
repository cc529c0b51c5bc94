//! Loops with a static schedule, `distribute` and `sections`: one call tells a thread all its
//! iterations.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::schedule::{Member, dynamic_chunk};
use crate::team::{if_formed, start_loop_alone, with_thread};
use crate::trace;

/// The type of a loop variable. Its values are handled as 64 bits, and wrap.
pub trait Counter: Copy + PartialOrd {
    type Step: Copy + Into<i64>;
    fn widen(self) -> u64;
    fn narrow(value: u64) -> Self;
    fn step(value: u64) -> Self::Step;
}

macro_rules! counters {
    ($($counter:ty: $step:ty),*) => {$(
        impl Counter for $counter {
            type Step = $step;
            #[inline(always)]
            fn widen(self) -> u64 {
                self as u64
            }
            #[inline(always)]
            fn narrow(value: u64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn step(value: u64) -> $step {
                value as $step
            }
        }
    )*};
}
counters!(i32: i32, u32: i32, i64: i64, u64: i64);

/// The iterations from `first` to `last`, both included.
#[inline(always)]
pub fn iterations<T: Counter>(first: T, last: T, step: i64) -> u64 {
    let (low, high) = if step > 0 { (first, last) } else { (last, first) };
    let distance = high.widen().wrapping_sub(low.widen());
    match step {
        _ if low > high => 0,
        1 => distance.saturating_add(1),
        _ => (distance / step.unsigned_abs().max(1)).saturating_add(1),
    }
}

/// Removes `monotonic` and `nonmonotonic` from libomp's `sched_type`.
pub fn without_modifiers(schedule: c_int) -> c_int {
    schedule & !(3 << 29)
}

/// Values of libomp's `sched_type`. Every other one that comes here is a thread's schedule with a
/// chunk size.
const STATIC: c_int = 34;
const DISTRIBUTE_CHUNKED: c_int = 91;
const DISTRIBUTE: c_int = 92;

/// `__kmpc_for_static_init_*` and `__kmpc_distribute_static_init_*`.
///
/// Narrows the bounds to the caller's first chunk, and gives the stride to its next.
#[allow(clippy::too_many_arguments, reason = "the compiler's call has them")]
pub extern "C" fn init<T: Counter>(
    site: usize,
    _: c_int,
    schedule: c_int,
    mut has_last: Option<&mut c_int>,
    lower: &mut T,
    upper: &mut T,
    stride: &mut T::Step,
    step: T::Step,
    chunk: T::Step,
) {
    // A league may have millions of teams that each make these two calls, so they are kept short.
    // Apart, this one need save no register.
    if schedule == STATIC
        && step.into() == 1
        && *lower <= *upper
        && let Some(has_last) = has_last.as_deref_mut()
        && !trace::is_on()
        && start_loop_alone()
    {
        *has_last = narrow(Member::ALONE, None, lower, upper, stride, 1).into();
        return;
    }
    init_distribute(site, 0, schedule, has_last, lower, upper, stride, step, chunk);
}

/// The second fast path of [`init`].
#[inline(never)]
#[allow(clippy::too_many_arguments, reason = "`init` jumps here with its own")]
extern "C" fn init_distribute<T: Counter>(
    site: usize,
    _: c_int,
    schedule: c_int,
    mut has_last: Option<&mut c_int>,
    lower: &mut T,
    upper: &mut T,
    stride: &mut T::Step,
    step: T::Step,
    chunk: T::Step,
) {
    if schedule == DISTRIBUTE
        && step.into() == 1
        && *lower <= *upper
        && let Some(has_last) = has_last.as_deref_mut()
        && let Some(team) = if_formed(|thread| thread.among_blocks())
    {
        *has_last = narrow_to_block(team, lower, upper, stride, 1).into();
        return;
    }
    init_any(site, 0, schedule, has_last, lower, upper, stride, step, chunk);
}

/// The slow path of [`init`].
#[inline(never)]
#[allow(clippy::too_many_arguments, reason = "`init` jumps here with its own")]
extern "C" fn init_any<T: Counter>(
    _: usize,
    _: c_int,
    schedule: c_int,
    has_last: Option<&mut c_int>,
    lower: &mut T,
    upper: &mut T,
    stride: &mut T::Step,
    step: T::Step,
    chunk: T::Step,
) {
    let schedule = without_modifiers(schedule);
    let member = match schedule {
        DISTRIBUTE => with_thread(|thread| thread.among_blocks()),
        DISTRIBUTE_CHUNKED => Some(with_thread(|thread| thread.in_league())),
        _ if trace::is_on() => Some(in_traced_loop(iterations(*lower, *upper, step.into()))),
        _ if start_loop_alone() => Some(Member::ALONE),
        _ => Some(with_thread(|thread| thread.in_loop())),
    };
    let is_last = match member.filter(|_| !matches!(schedule, STATIC | DISTRIBUTE)) {
        Some(member) => narrow(member, Some(chunk.into()), lower, upper, stride, step.into()),
        None => narrow_to_block(member, lower, upper, stride, step.into()),
    };
    if let Some(has_last) = has_last {
        *has_last = is_last.into();
    }
}

/// The caller's place in a loop, whose length sizes the team if that has not been formed.
pub fn in_traced_loop(iterations: u64) -> Member {
    trace::FIRST_LOOP.store(iterations.max(1), Relaxed);
    with_thread(|thread| {
        trace::FIRST_LOOP.store(0, Relaxed);
        thread.in_loop()
    })
}

/// As [`narrow`] with no chunk size. A caller that is no member gets no iterations.
#[inline(always)]
fn narrow_to_block<T: Counter>(
    member: Option<Member>,
    lower: &mut T,
    upper: &mut T,
    stride: &mut T::Step,
    step: i64,
) -> bool {
    if let Some(member) = member {
        return narrow(member, None, lower, upper, stride, step);
    }
    (*lower, *stride) = (T::narrow(upper.widen().wrapping_add(step as u64)), T::step(0));
    false
}

/// Narrows the bounds to a member's first chunk, and says whether the member has the last iteration.
#[inline(always)]
fn narrow<T: Counter>(
    member: Member,
    chunk: Option<i64>,
    lower: &mut T,
    upper: &mut T,
    stride: &mut T::Step,
    step: i64,
) -> bool {
    let (first, count) = (lower.widen(), iterations(*lower, *upper, step));
    let (mut span, mut is_last) = (count.max(1), count > 0);
    // A member that is alone keeps the whole loop as one chunk. But for `schedule(static, 1)` on a
    // combined construct, clang ignores the upper bound and runs one iteration for each stride.
    if (member.count > 1 || chunk == Some(1)) && count > 0 {
        let own;
        if let Some(chunk) = chunk {
            (own, span, is_last) = first_chunk(member, count, chunk);
        } else {
            own = member.block(count);
            is_last = own.end == count && !own.is_empty();
            // In a combined construct clang adds this to the lower bound, and runs the block again if
            // the sum is within it. The whole loop's length, which libomp gives, could overflow.
            span = own.end - own.start;
        }
        let value =
            |iteration: u64| T::narrow(first.wrapping_add(iteration.wrapping_mul(step as u64)));
        (*lower, *upper) = (value(own.start), value(own.end - 1));
    }
    *stride = T::step(span.wrapping_mul(step as u64));
    is_last
}

/// A member's first chunk, the iterations from there to its next, and whether it has the last one.
///
/// The compiler's code adds the stride in the loop variable's type. So a member with no second chunk
/// is sent just past the loop's end, where a whole round of chunks might overflow.
fn first_chunk(member: Member, count: u64, chunk: i64) -> (Range<u64>, u64, bool) {
    let (chunk, number, members) =
        (chunk.max(1) as u64, u64::from(member.number), u64::from(member.count));
    let start = number.saturating_mul(chunk).min(count);
    let to_next = chunk.saturating_mul(members).min(count - start);
    let last_chunk = (count - 1) / chunk;
    (dynamic_chunk(count, chunk, start), to_next.max(1), number == last_chunk % members)
}
