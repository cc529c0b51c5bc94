//! Questions about the calling thread's team and league, and reading and setting ICVs.
#![forbid(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use davit_process::{affinity, stderr};

use crate::construct::teams::not_negative;
use crate::scheduler::Carrier;
use crate::settings::{Icvs, Schedule, ScheduleKind, Settings};
use crate::team::{Team, if_single, with_thread};

const MONOTONIC: c_int = c_int::MIN;

/// Asks about the calling thread's team, once its size is settled.
fn of_team(ask: impl FnOnce(&Team<'_>) -> usize) -> c_int {
    with_thread(|thread| {
        thread.team_size();
        ask(thread.team) as c_int
    })
}

fn of_task<T>(ask: impl FnOnce(Icvs) -> T) -> T {
    with_thread(|thread| ask(thread.icvs()))
}

fn of_device<T>(ask: impl FnOnce(&Settings) -> T) -> T {
    with_thread(|thread| ask(thread.team.settings()))
}

fn change(change: impl FnOnce(&mut Icvs)) {
    with_thread(|thread| thread.frame().change_icvs(change));
}

/// The number and the team size of the calling thread's ancestor at a level.
fn ancestor(level: c_int) -> Option<(u32, u32)> {
    with_thread(|thread| {
        thread.team_size();
        let steps = thread.team.level().checked_sub(level.try_into().ok()?)?;
        let mut line =
            std::iter::successors(Some((thread.team, thread.number)), |(team, _)| team.parent);
        line.nth(steps).map(|(team, number)| (number, team.size()))
    })
}

pub extern "C" fn thread_num() -> c_int {
    if if_single(|_| ()).is_some() {
        return 0;
    }
    with_thread(|thread| {
        thread.team_size();
        thread.trace_own_data();
        thread.number as c_int
    })
}

pub extern "C" fn num_threads() -> c_int {
    if_single(|_| 1).unwrap_or_else(|| of_team(|team| team.size() as usize))
}

pub extern "C" fn level() -> c_int {
    with_thread(|thread| thread.team.level() as c_int)
}

pub extern "C" fn active_level() -> c_int {
    of_team(|team| team.active_level())
}

pub extern "C" fn in_parallel() -> c_int {
    (active_level() > 0).into()
}

pub extern "C" fn ancestor_thread_num(level: c_int) -> c_int {
    ancestor(level).map_or(-1, |(number, _)| number as c_int)
}

pub extern "C" fn team_size(level: c_int) -> c_int {
    ancestor(level).map_or(-1, |(_, size)| size as c_int)
}

pub extern "C" fn team_num() -> c_int {
    with_thread(|thread| thread.team.number() as c_int)
}

pub extern "C" fn num_teams() -> c_int {
    with_thread(|thread| thread.team.league.count as c_int)
}

pub extern "C" fn thread_limit() -> c_int {
    with_thread(|thread| thread.team.league.thread_limit as c_int)
}

pub extern "C" fn in_final() -> c_int {
    with_thread(|thread| thread.frame().is_final().into())
}

pub extern "C" fn in_explicit_task() -> c_int {
    with_thread(|thread| thread.frame().explicit().is_some().into())
}

pub extern "C" fn max_threads() -> c_int {
    of_task(|icvs| if icvs.fills_thread_limit { thread_limit() } else { icvs.threads as c_int })
}

pub extern "C" fn set_num_threads(threads: c_int) {
    let threads = not_negative(Carrier::current(), "omp_set_num_threads", threads);
    let threads = threads.clamp(1, crate::MAX_THREADS);
    change(|icvs| (icvs.threads, icvs.fills_thread_limit) = (threads, false));
}

pub extern "C" fn dynamic() -> c_int {
    of_task(|icvs| icvs.is_dynamic.into())
}

pub extern "C" fn set_dynamic(is_dynamic: c_int) {
    change(|icvs| icvs.is_dynamic = is_dynamic != 0);
}

pub extern "C" fn max_active_levels() -> c_int {
    of_task(|icvs| icvs.max_active_levels as c_int)
}

pub extern "C" fn set_max_active_levels(levels: c_int) {
    change(|icvs| icvs.max_active_levels = levels.try_into().unwrap_or(icvs.max_active_levels));
}

pub extern "C" fn supported_active_levels() -> c_int {
    c_int::MAX
}

pub extern "C" fn nested() -> c_int {
    (max_active_levels() > 1).into()
}

pub extern "C" fn set_nested(nests: c_int) {
    set_max_active_levels(if nests != 0 {
        supported_active_levels()
    } else {
        max_active_levels().min(1)
    });
}

pub extern "C" fn schedule(kind: &mut c_int, chunk: &mut c_int) {
    let schedule = of_task(|icvs| icvs.schedule);
    *kind = schedule.kind as c_int | if schedule.is_monotonic { MONOTONIC } else { 0 };
    let is_claimed = matches!(schedule.kind, ScheduleKind::Dynamic | ScheduleKind::Guided);
    *chunk = schedule.chunk.max(is_claimed.into()) as c_int;
}

pub extern "C" fn set_schedule(number: c_int, chunk: c_int) {
    use ScheduleKind::{Auto, Dynamic, Guided, Static};
    let kind =
        [Dynamic, Guided, Auto].into_iter().find(|&kind| kind as c_int == number & !MONOTONIC);
    let (kind, is_monotonic) = (kind.unwrap_or(Static), number & MONOTONIC != 0);
    change(|icvs| icvs.schedule = Schedule { kind, is_monotonic, chunk: chunk.max(0) as u32 });
}

pub extern "C" fn default_device() -> c_int {
    of_task(|icvs| icvs.default_device)
}

pub extern "C" fn set_default_device(device: c_int) {
    change(|icvs| icvs.default_device = device);
}

pub extern "C" fn default_allocator() -> usize {
    of_task(|icvs| icvs.allocator)
}

pub extern "C" fn set_default_allocator(allocator: usize) {
    change(|icvs| icvs.allocator = allocator.max(super::allocators::DEFAULT));
}

pub extern "C" fn max_teams() -> c_int {
    of_device(|device| device.teams.load(Relaxed) as c_int)
}

pub extern "C" fn set_num_teams(teams: c_int) {
    of_device(|device| device.teams.store(teams.max(0) as u32, Relaxed));
}

pub extern "C" fn teams_thread_limit() -> c_int {
    of_device(|device| device.teams_thread_limit.load(Relaxed) as c_int)
}

pub extern "C" fn set_teams_thread_limit(limit: c_int) {
    of_device(|device| device.teams_thread_limit.store(limit.max(0) as u32, Relaxed));
}

pub extern "C" fn cancellation() -> c_int {
    of_device(|device| device.allows_cancellation.into())
}

pub extern "C" fn max_task_priority() -> c_int {
    of_device(|device| device.max_task_priority as c_int)
}

pub extern "C" fn num_procs() -> c_int {
    affinity::get().processor_count() as c_int
}

/// On libomp's clock, so that times compare with the host's. A thread may be polling it.
pub extern "C" fn wtime() -> f64 {
    Carrier::current().poll();
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// A `double` of seconds since 1970 resolves no finer.
pub extern "C" fn wtick() -> f64 {
    1e-6
}

pub extern "C" fn display_env() {
    let (icvs, stack) = (of_task(|icvs| icvs), of_device(|device| device.stacks.fiber));
    let Schedule { kind, chunk, .. } = icvs.schedule;
    let values = [
        ("OMP_CANCELLATION", (cancellation() != 0).to_string()),
        ("OMP_DEFAULT_DEVICE", icvs.default_device.to_string()),
        ("OMP_DYNAMIC", icvs.is_dynamic.to_string()),
        ("OMP_MAX_ACTIVE_LEVELS", icvs.max_active_levels.to_string()),
        ("OMP_MAX_TASK_PRIORITY", max_task_priority().to_string()),
        ("OMP_NUM_TEAMS", max_teams().to_string()),
        ("OMP_NUM_THREADS", max_threads().to_string()),
        ("OMP_PROC_BIND", format!("{:?}", affinity::get().policy(0))),
        ("OMP_SCHEDULE", format!("{kind:?},{chunk}")),
        ("OMP_STACKSIZE", (stack >> 10).to_string()),
        ("OMP_TEAMS_THREAD_LIMIT", teams_thread_limit().to_string()),
        ("OMP_THREAD_LIMIT", thread_limit().to_string()),
    ];
    let lines = values
        .map(|(name, value)| format!("  [device] {name}='{}'\n", value.to_lowercase()))
        .concat();
    stderr::say(&format!(
        "OPENMP DISPLAY ENVIRONMENT BEGIN\n{lines}OPENMP DISPLAY ENVIRONMENT END\n"
    ));
}
