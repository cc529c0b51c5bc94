//! `nowait` regions that give their thread back while the kernel runs.
//!
//! The region's task stores a handle with libomp and returns. libomp then calls `resume_region`,
//! from any of its threads, until the handle is null, and only then completes the task.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use davit::Arena;

use super::gpu_region::Running;
use crate::mapping::Plan;
use crate::module::registry;
use crate::{Construct, Item, libomp_functions};

/// A region is polled this often before a thread sleeps on it, so that other tasks start first.
const EAGER_POLLS: u32 = 4;
/// libomp has eight helper threads. The others stay free to start and poll further regions.
const MAX_WAITING_THREADS: usize = 4;
const NAP: Duration = Duration::from_micros(50);

libomp_functions! {
    THREAD_NUMBER = c"__kmpc_global_thread_num": unsafe extern "C" fn(usize) -> c_int;
    HAS_TASK_TEAM = c"__kmpc_omp_has_task_team": unsafe extern "C" fn(c_int) -> bool;
    HANDLE_SLOT = c"__kmpc_omp_get_target_async_handle_ptr": unsafe extern "C" fn(c_int) -> *mut usize;
}

struct Deferred {
    running: Running,
    name: Box<str>,
    items: Box<[Item]>,
    plan: Plan<Arena>,
    polls: u32,
}

/// Where libomp keeps the handle of the construct's task, if the task can be resumed.
pub(super) fn handle_slot(construct: &Construct) -> Option<*mut usize> {
    // libomp looks for `resume_region` once, as it starts. If only a plugin brought this library,
    // that may have been too early.
    static IS_KNOWN: LazyLock<bool> =
        LazyLock::new(|| registry::modules().iter().any(|module| module.is_executable()));
    if !construct.nowait || !*IS_KNOWN {
        return None;
    }
    // SAFETY: the place in the source may be null, and the others get libomp's own thread number.
    let slot = unsafe {
        let thread = THREAD_NUMBER.get()?(0);
        HAS_TASK_TEAM.get()?(thread).then_some(HANDLE_SLOT.get()?)?(thread)
    };
    (!slot.is_null()).then_some(slot)
}

/// # Safety
/// The slot is the current task's, and the rest are as for [`Running::end`].
pub(super) unsafe fn defer(
    slot: *mut usize,
    running: Running,
    name: &str,
    items: &[Item],
    plan: Plan<Arena>,
) {
    let deferred =
        Box::new(Deferred { running, name: name.into(), items: items.into(), plan, polls: 0 });
    // SAFETY: the caller's promise.
    unsafe { slot.write(Box::into_raw(deferred) as usize) };
}

/// Ends a deferred region if its kernel has finished, and then clears the handle.
///
/// # Safety
/// The handle is null or one that this library stored, and no other thread is resuming it.
pub unsafe fn resume_region(handle: &mut usize) {
    static WAITING: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the caller's promise.
    let Some(deferred) = (unsafe { (*handle as *mut Deferred).as_mut() }) else { return };
    deferred.polls = deferred.polls.saturating_add(1);
    let is_idle = deferred.running.workspace.staging.is_idle();
    let is_waiting = is_idle == Ok(false);
    if is_waiting {
        if deferred.polls <= EAGER_POLLS {
            return;
        }
        let one_more = |count| (count < MAX_WAITING_THREADS).then_some(count + 1);
        if WAITING.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_err() {
            return std::thread::sleep(NAP);
        }
    }
    // SAFETY: `defer` made the box, and the handle is cleared.
    let deferred = unsafe { Box::from_raw(std::mem::take(handle) as *mut Deferred) };
    let Deferred { running, name, items, mut plan, .. } = *deferred;
    let site = running.site;
    // SAFETY: the task is not complete, so its items are still valid.
    let outcome = running
        .device()
        .batch(|| unsafe { running.end(is_idle.map(drop), &name, &items, &mut plan) });
    WAITING.fetch_sub(is_waiting.into(), Ordering::Relaxed);
    if let Err(failure) = outcome {
        failure.end_program(site);
    }
}
