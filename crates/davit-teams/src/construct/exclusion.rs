//! Constructs that order a team's threads or single some out: barriers, `flush`, `masked`, `single`,
//! `critical` and reductions.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use crate::scheduler::Carrier;
use crate::sync::Lock;
use crate::team::{Thread, if_single, is_known_alone, with_thread};
use crate::trace::{self, Event, Subject};

/// `__kmpc_barrier`.
pub extern "C" fn barrier(site: usize) {
    if !is_known_alone() && if_single(|_| ()).is_none() {
        with_thread(|thread| thread.barrier(site));
    }
}

/// `__kmpc_flush`.
///
/// Compilers call it around each atomic that is not relaxed, so also in loops that wait for one.
pub extern "C" fn flush() {
    fence(SeqCst);
    trace::emit(|| Event::Flush);
    Carrier::current().poll();
}

/// `__kmpc_master`.
pub extern "C" fn master() -> c_int {
    masked(0, 0, 0)
}

/// `__kmpc_masked`.
pub extern "C" fn masked(_: usize, _: c_int, filter: c_int) -> c_int {
    with_thread(|thread| {
        thread.team_size();
        (thread.number as c_int == filter).into()
    })
}

/// `__kmpc_single`.
pub extern "C" fn single() -> c_int {
    with_thread(|thread| {
        // Threads meet the constructs in the same order, so the first to raise the team's count wins.
        let met = thread.singles.replace(thread.singles.get() + 1);
        if trace::is_on() {
            // On one carrier the first thread would win every time.
            let size = u64::from(thread.team_size());
            return (u64::from(thread.number) == size - 1 - met % size).into();
        }
        let claim = |claimed| (claimed == met).then_some(met + 1);
        (thread.team_size() == 1
            || thread.team.singles.fetch_update(Relaxed, Relaxed, claim).is_ok())
        .into()
    })
}

/// `__kmpc_copyprivate`.
///
/// # Safety
/// `copy` copies one thread's list of variables into another's.
pub unsafe extern "C" fn copyprivate(
    site: usize,
    _: c_int,
    _: usize,
    variables: usize,
    copy: unsafe extern "C" fn(to: usize, from: usize),
    ran_single: c_int,
) {
    with_thread(|thread| {
        if ran_single != 0 {
            thread.team.broadcast.store(variables, Relaxed);
        }
        thread.barrier(site);
        if ran_single == 0 {
            // SAFETY: the source's thread waits at the next barrier, so its variables are live.
            unsafe { copy(variables, thread.team.broadcast.load(Relaxed)) };
        }
        thread.barrier(site);
    });
}

/// `__kmpc_critical` and `__kmpc_critical_with_hint`.
///
/// `name` is the start of a variable in the image, so it excludes all teams and launches on the device.
pub extern "C" fn critical(site: usize, _: c_int, name: &Lock) {
    with_thread(|thread| {
        thread.team_size();
        name.acquire(thread.carrier, site);
        name.trace(true);
    });
}

/// `__kmpc_end_critical`.
pub extern "C" fn end_critical(_: usize, _: c_int, name: &Lock) {
    name.trace(false);
    name.release();
    Carrier::current().poll();
}

/// What guards the variables that a thread combines its results into, unless it is alone.
#[inline]
fn reduction_lock<'a>(thread: &Thread<'a>) -> Option<&'a Lock> {
    let (team, league, size) = (thread.team, thread.team.league, thread.team_size());
    if league.count > 1 && (league.is_spmd || team.parent.is_none()) {
        Some(&league.reduction)
    } else {
        (size > 1).then_some(&team.reduction)
    }
}

/// The same for the only thread of a parallel region that this thread has forked.
#[inline]
fn reduction_lock_of_child<'a>(parent: &Thread<'a>) -> Option<&'a Lock> {
    let league = parent.team.league;
    (league.count > 1 && league.is_spmd).then_some(&league.reduction)
}

/// A reduction of a league excludes all its threads. That of a team is a lock of the team's alone.
#[inline]
fn trace_reduction(begins: bool) {
    if trace::has_tracer() {
        with_thread(|thread| match reduction_lock(thread) {
            Some(lock) if std::ptr::eq(lock, &thread.team.league.reduction) => {
                trace::emit(|| Event::Reduce { begins });
            }
            Some(lock) if begins => Subject::Reduction.acquire(lock, 0),
            Some(lock) => Subject::Reduction.release(lock, 0),
            None => {}
        });
    }
}

/// `__kmpc_reduce` and `__kmpc_reduce_nowait`.
///
/// Each thread combines its own results as it finishes. A tree would need the first to wait for the
/// last, and so a stack for each.
pub extern "C" fn reduce(site: usize) -> c_int {
    const COMBINE_NOW: c_int = 1;
    let acquire =
        |lock: Option<&Lock>, carrier| lock.into_iter().for_each(|it| it.acquire(carrier, site));
    if !is_known_alone()
        && if_single(|parent| acquire(reduction_lock_of_child(parent), parent.carrier)).is_none()
    {
        with_thread(|thread| acquire(reduction_lock(thread), thread.carrier));
    }
    trace_reduction(true);
    COMBINE_NOW
}

/// `__kmpc_end_reduce` and `__kmpc_end_reduce_nowait`.
pub extern "C" fn end_reduce<const WAITS: bool>(site: usize) {
    trace_reduction(false);
    if is_known_alone() || if_single(|it| reduction_lock_of_child(it).map(Lock::release)).is_some()
    {
        return;
    }
    with_thread(|thread| {
        if let Some(lock) = reduction_lock(thread) {
            lock.release();
        }
        if WAITS {
            thread.barrier(site);
        }
    });
}
