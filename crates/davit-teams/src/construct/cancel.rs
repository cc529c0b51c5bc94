//! Cancellation. It does nothing unless `OMP_CANCELLATION` allows it.
#![forbid(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use crate::team::with_thread;

/// libomp's `kmp_cancel_kind_t`. The two between these are loops and `sections`.
const PARALLEL: c_int = 1;
const TASKGROUP: c_int = 4;

/// `__kmpc_cancel`.
pub extern "C" fn cancel(_: usize, _: c_int, kind: c_int) -> c_int {
    with_thread(|thread| {
        if !thread.team.settings().allows_cancellation {
            return 0;
        }
        match kind {
            PARALLEL => thread.team.is_cancelled.store(true, Relaxed),
            TASKGROUP => {
                if let Some(group) = thread.frame().group() {
                    group.is_cancelled.store(true, Relaxed);
                }
            }
            _ => thread.team.is_workshare_cancelled.store(true, Relaxed),
        }
        1
    })
}

/// `__kmpc_cancellationpoint`.
///
/// A thread may loop on this until another cancels.
pub extern "C" fn cancellation_point(_: usize, _: c_int, kind: c_int) -> c_int {
    with_thread(|thread| {
        if !thread.team.settings().allows_cancellation {
            return 0;
        }
        thread.carrier.poll();
        c_int::from(match kind {
            PARALLEL => thread.team.is_cancelled.load(Relaxed),
            TASKGROUP => {
                thread.frame().explicit().is_some() && thread.is_cancelled(thread.frame().task())
            }
            _ => thread.team.is_workshare_cancelled.load(Relaxed),
        })
    })
}

/// `__kmpc_cancel_barrier`.
///
/// A barrier after which the thread leaves its region, if that has been cancelled.
pub extern "C" fn cancel_barrier(site: usize) -> c_int {
    with_thread(|thread| {
        if !thread.team.is_cancelled.load(Relaxed) {
            thread.barrier(site);
        }
        thread.team.is_cancelled.load(Relaxed).into()
    })
}
