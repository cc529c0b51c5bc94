//! The GPU-style entry points that flang's CPU images call.
//!
//! Such a kernel does not fork its teams: it expects to be started once for each. And it hands its
//! loops' bodies to the runtime, instead of asking for bounds.

use std::ffi::c_int;
use std::ops::Range;

use davit_llvm::environment::{Configuration, Mode};

use super::dispatch;
use super::parallel::{fork_if, request_policy, request_threads};
use super::static_loop::Counter;
use super::teams::{ImageFacts, Shape, not_negative, run_league};
use crate::schedule::Member;
use crate::settings::MAX_THREADS;
use crate::team::{if_formed, if_single, with_thread};
use crate::trace;

/// The first call of every kernel. In the call that the launch made, it runs the whole league, by
/// calling the kernel again for each team, and then has that first call return.
pub extern "C" fn target_init<const HAS_BARRIERS: bool>(environment: &Configuration) -> c_int {
    if if_formed(|thread| thread.team.league.kernel.is_none()) == Some(true) {
        return RUN_THE_BODY;
    }
    start_league::<HAS_BARRIERS>(environment)
}

const RUN_THE_BODY: c_int = -1;

#[inline(never)]
fn start_league<const HAS_BARRIERS: bool>(environment: &Configuration) -> c_int {
    const RETURN: c_int = 0;
    /// What flang 22 writes when no clause limits the threads. 23 writes 1; a clause of 1 is in the request.
    const UNLIMITED: i32 = 256;
    with_thread(|thread| {
        let (league, carrier) = (thread.team.league, thread.carrier);
        let (Some(kernel), request) = (league.kernel, league.request) else { return RUN_THE_BODY };
        let teams = not_negative(carrier, "num_teams", request.teams as c_int);
        let thread_limit = match (request.threads, environment.max_threads) {
            (0, UNLIMITED | ..=1) => 0,
            (0, most) => most as u32,
            (threads, _) => not_negative(carrier, "thread_limit or num_threads", threads as c_int),
        };
        let is_spmd = !matches!(environment.mode(), Some(Mode::Generic | Mode::GenericAsSpmd));
        let useful_teams = match request.trip_count {
            0 if trace::is_on() => trace::TEAMS.into(),
            iterations if trace::is_on() && is_spmd => {
                iterations.div_ceil(thread_limit.max(1).into())
            }
            // Its threads take the cores, so further teams would only add more of them.
            _ if is_spmd && thread_limit > 0 => {
                thread.cores.get().count.div_ceil(thread_limit).into()
            }
            0 => u64::MAX,
            trip_count => trip_count,
        };
        if trace::is_on() && is_spmd {
            // Its threads ask for their number before any loop shows how many could have work.
            let threads = match teams {
                _ if request.trip_count == 0 => MAX_THREADS.into(),
                0 => 1,
                teams => request.trip_count.div_ceil(teams.into()).min(MAX_THREADS.into()),
            };
            thread.frame().change_icvs(|icvs| icvs.threads = threads as u32);
        }
        let image = ImageFacts { has_dynamic_loops: false, has_barriers: HAS_BARRIERS };
        run_league(thread, &Shape { teams, thread_limit, useful_teams, is_spmd, image }, kernel);
        RETURN
    })
}

/// `__kmpc_parallel_60`. -1 leaves the threads or their binding open.
///
/// # Safety
/// The function is a microtask that takes the `count` arguments.
#[allow(clippy::too_many_arguments, reason = "the compiler's call has them")]
pub unsafe extern "C" fn parallel(
    _: usize,
    _: c_int,
    condition: c_int,
    threads: c_int,
    policy: c_int,
    function: usize,
    _: usize,
    arguments: *const usize,
    count: usize,
) {
    with_thread(
        #[inline(always)]
        |thread| {
            if threads != -1 {
                request_threads(thread, threads);
            }
            if policy != -1 {
                request_policy(thread, policy);
            }
            // SAFETY: the caller's promise.
            unsafe { fork_if(thread, condition != 0, function, arguments, count) };
        },
    );
}

/// One iteration, by its number.
type Body<T> = unsafe extern "C" fn(iteration: T, argument: usize);

/// A count of iterations or a chunk size; a negative one is 0.
fn size<T: Counter>(value: T) -> u64 {
    if value < T::narrow(0) { 0 } else { value.widen() }
}

/// # Safety
/// The body is sound on the argument for each iteration below the count.
#[inline(always)]
unsafe fn iterate<T: Counter>(
    body: Body<T>,
    argument: usize,
    count: T,
    team: (Member, u64),
    thread: (Member, u64),
) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        if team.1 == 0 && thread.0.count == 1 {
            run_chunk(body, argument, team.0.block(size(count)));
        } else {
            iterate_in_chunks(body, argument, count, team, thread);
        }
    }
}

/// # Safety
/// As for `iterate`.
#[inline(never)]
unsafe fn iterate_in_chunks<T: Counter>(
    body: Body<T>,
    argument: usize,
    count: T,
    team: (Member, u64),
    thread: (Member, u64),
) {
    for part in team.0.static_chunks(0..size(count), team.1) {
        for chunk in thread.0.static_chunks(part, thread.1) {
            // SAFETY: the caller's promise is the same.
            unsafe { run_chunk(body, argument, chunk) };
        }
    }
}

/// A function of its own, so that the loop keeps all it needs in registers.
///
/// # Safety
/// The body is sound on the argument for each of the iterations.
#[inline(never)]
unsafe fn run_chunk<T: Counter>(body: Body<T>, argument: usize, chunk: Range<u64>) {
    // SAFETY: the caller's promise.
    chunk.for_each(|iteration| unsafe { body(T::narrow(iteration), argument) });
}

/// The thread count that the compiler passes to these three is a hint for GPUs.
///
/// # Safety
/// As for `iterate`.
pub unsafe extern "C" fn distribute_for_loop<T: Counter>(
    _: usize,
    body: Body<T>,
    argument: usize,
    count: T,
    _: T,
    team_chunk: T,
    thread_chunk: T,
) {
    let (team, thread) = if_single(|parent| (parent.in_league(), Member::ALONE))
        .unwrap_or_else(|| with_thread(|thread| (thread.in_league(), thread.in_loop())));
    // SAFETY: the caller's promise is the same.
    unsafe {
        iterate(body, argument, count, (team, size(team_chunk)), (thread, size(thread_chunk)))
    };
}

/// # Safety
/// As for `iterate`.
pub unsafe extern "C" fn distribute_loop<T: Counter>(
    _: usize,
    body: Body<T>,
    argument: usize,
    count: T,
    chunk: T,
) {
    let team = with_thread(|thread| thread.in_league());
    // SAFETY: the caller's promise is the same.
    unsafe { iterate(body, argument, count, (team, size(chunk)), (Member::ALONE, 0)) };
}

/// # Safety
/// As for `iterate`.
pub unsafe extern "C" fn for_loop<T: Counter>(
    site: usize,
    body: Body<T>,
    argument: usize,
    count: T,
    _: T,
    chunk: T,
) {
    with_thread(|thread| {
        let chunks = thread.in_loop().static_chunks(0..size(count), size(chunk));
        // SAFETY: the caller's promise.
        let run = |chunk| unsafe { run_chunk(body, argument, chunk) };
        if thread.team.league.may_have_ordered {
            dispatch::run_unmarked(thread, site, chunks, run);
        } else {
            chunks.for_each(run);
        }
        // flang 22 emits no barrier after the loop, with `nowait` or without.
        thread.barrier(site);
    });
}
