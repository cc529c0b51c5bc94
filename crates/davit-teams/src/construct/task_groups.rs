//! `taskgroup` and task reductions.

use std::ffi::c_int;
use std::sync::Arc;

use super::array;
use crate::host::{Awaited, Problem};
use crate::tasking::{Reduction, ReductionInput, TaskGroup};
use crate::team::with_thread;
use crate::trace::Subject;

/// `__kmpc_taskgroup`.
pub extern "C" fn begin() {
    with_thread(|thread| {
        let group = TaskGroup::within(thread.frame().group());
        thread.frame().details().group = Some(Arc::new(group));
    });
}

/// `__kmpc_end_taskgroup` and `__kmpc_task_reduction_modifier_fini`.
pub extern "C" fn end(site: usize) {
    with_thread(|thread| {
        let frame = thread.frame();
        let Some(group) = frame.group() else { return };
        thread.wait_running_tasks(Awaited::Tasks, site, Some(frame.task()), &|| group.is_drained());
        Subject::Group.acquire(&*group, 0);
        for reduction in group.reductions.get().into_iter().flatten() {
            // SAFETY: `add_reductions` was promised the inputs, and the group is drained.
            unsafe { reduction.finish() };
        }
        frame.details().group.clone_from(&group.outer);
    });
}

/// `__kmpc_taskred_init`.
///
/// Gives the innermost taskgroup its reductions, and returns the handle that its tasks name it by.
///
/// # Safety
/// There are `count` inputs, as the compiler describes them.
pub unsafe extern "C" fn add_reductions(
    _: c_int,
    count: c_int,
    inputs: *const ReductionInput,
) -> *const TaskGroup {
    with_thread(|thread| {
        let Some(group) = thread.frame().group() else { return std::ptr::null() };
        // SAFETY: the caller's promise.
        let inputs = unsafe { array(inputs, count) }.iter();
        group
            .reductions
            .get_or_init(|| inputs.map(|&it| Reduction::new(it, thread.team_size())).collect());
        Arc::as_ptr(&group)
    })
}

/// `__kmpc_taskred_modifier_init`.
///
/// `reduction(task, ...)`: each thread gets a group that reduces into that thread's private variables.
///
/// # Safety
/// As for [`add_reductions`].
pub unsafe extern "C" fn begin_with_reductions(
    _: usize,
    _: c_int,
    _: c_int,
    count: c_int,
    inputs: *const ReductionInput,
) -> *const TaskGroup {
    begin();
    // SAFETY: the caller's promise is the same.
    unsafe { add_reductions(0, count, inputs) }
}

/// `__kmpc_task_reduction_get_th_data`.
///
/// The calling thread's copy of a list item, for a task with `in_reduction`.
///
/// # Safety
/// The group is null, or the handle of one that has not ended.
pub unsafe extern "C" fn reduction_copy(_: c_int, named: *const TaskGroup, item: usize) -> usize {
    with_thread(|thread| {
        thread.trace_own_data();
        if thread.team_size() == 1 {
            return item;
        }
        let innermost = thread.frame().group();
        // SAFETY: the caller's promise.
        let groups = unsafe { named.as_ref() }
            .or(innermost.as_deref())
            .into_iter()
            .flat_map(TaskGroup::and_outer);
        let mut reductions = groups.filter_map(|group| group.reductions.get()).flatten();
        let unknown =
            Problem::Misuse("has an in_reduction item that no enclosing construct reduces");
        let reduction = reductions
            .find(|it| it.is_named_by(item))
            .unwrap_or_else(|| thread.carrier.stop(&unknown));
        // SAFETY: `add_reductions` was promised the input, and this task keeps the group from ending.
        let copy = unsafe { reduction.copy_for(thread.number) };
        copy.unwrap_or_else(|| thread.carrier.stop(&Problem::NoMemory(reduction.input.bytes)))
    })
}
