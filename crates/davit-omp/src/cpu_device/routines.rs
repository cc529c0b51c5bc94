//! What images call instead of those of libomp's routines that would answer for the host.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use super::libomp_functions;
use super::{ANYWHERE, Get, Ident, THREAD_LIMIT, region, settings, thread_number};
use crate::{libomp, loaded};

libomp_functions! {
    IN_EXPLICIT_TASK = c"omp_in_explicit_task": Get;
    NEW_ALLOCATOR = c"omp_init_allocator": extern "C" fn(usize, c_int, usize) -> usize;
    PUSH_TEAMS = c"__kmpc_push_num_teams": extern "C" fn(&Ident, c_int, c_int, c_int);
    PUSH_THREADS = c"__kmpc_push_num_threads": extern "C" fn(&Ident, c_int, c_int);
}

// A stub passes the device's number as the second argument of these five.

pub(super) extern "C" fn device_number(_: c_int, device: usize) -> c_int {
    device as c_int
}

pub(super) extern "C" fn max_teams(_: c_int, device: usize) -> c_int {
    settings::of(device).teams.load(Relaxed)
}

pub(super) extern "C" fn set_teams(teams: c_int, device: usize) {
    settings::of(device).teams.store(teams.max(0), Relaxed);
}

pub(super) extern "C" fn teams_thread_limit(_: c_int, device: usize) -> c_int {
    settings::of(device).teams_thread_limit.load(Relaxed)
}

pub(super) extern "C" fn set_teams_thread_limit(limit: c_int, device: usize) {
    settings::of(device).teams_thread_limit.store(limit.max(0), Relaxed);
}

pub(super) extern "C" fn is_initial_device() -> c_int {
    0
}

pub(super) extern "C" fn in_explicit_task() -> c_int {
    region::begin();
    let is_initial = region::with_current(|region| region.is_in_initial_task());
    (is_initial != Some(true) && IN_EXPLICIT_TASK.linked()() != 0).into()
}

/// clang 22's header numbers the default memory space 99, which libomp 19 answers by aborting.
pub(super) extern "C" fn new_allocator(mut space: usize, count: c_int, traits: usize) -> usize {
    const NEWER_DEFAULT_SPACE: usize = 99;
    region::begin();
    if space == NEWER_DEFAULT_SPACE {
        space = libomp::symbol(c"omp_default_mem_space").and_then(loaded::word_at).unwrap_or(space);
    }
    NEW_ALLOCATOR.linked()(space, count, traits)
}

pub(super) extern "C" fn push_teams(_: usize, _: c_int, teams: c_int, thread_limit: c_int) {
    region::with_current(|region| region.pushed.set((teams, thread_limit)));
}

pub(super) extern "C" fn push_teams_between(
    _: usize,
    thread: c_int,
    least: c_int,
    most: c_int,
    thread_limit: c_int,
) {
    push_teams(0, thread, least.max(most), thread_limit);
}

/// Asks libomp for the league that the region wants, or the nearest that it forms without a warning.
pub(super) fn begin_teams() {
    region::begin();
    region::with_current(|region| {
        let settings = settings::of(region.request.device);
        let given = |values: [c_int; 3]| values.into_iter().find(|&value| value > 0);
        let (teams, limit) = region.pushed.take();
        let [forced_teams, forced_threads] = settings::forced_shape();
        let teams = given([forced_teams, teams, settings.teams.load(Relaxed)])
            .unwrap_or(1)
            .min(settings.most_league_threads);
        let limit = given([forced_threads, limit, settings.teams_thread_limit.load(Relaxed)]);
        // libomp would apply a task's limit to the number of teams too.
        region.renew_task(Some(limit.filter(|&limit| limit >= teams).unwrap_or(0)));
        let threads = limit.unwrap_or(settings.task.threads / teams);
        PUSH_TEAMS.linked()(
            ANYWHERE,
            thread_number(),
            teams,
            threads.clamp(1, settings.most_league_threads / teams),
        );
    });
}

pub(super) extern "C" fn push_threads(_: usize, thread: c_int, threads: c_int) {
    let most = region::with_current(|region| settings::of(region.request.device).most_threads);
    let most = most.unwrap_or(settings::MOST_THREADS).min(THREAD_LIMIT.linked()());
    let threads = Some(settings::forced_shape()[1]).filter(|&it| it > 0).unwrap_or(threads);
    // A negative number is one that overflowed.
    PUSH_THREADS.linked()(ANYWHERE, thread, if threads < 0 { most } else { threads.min(most) });
}
