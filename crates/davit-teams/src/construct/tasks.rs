//! `task`, `taskwait`, `taskyield` and `taskloop`.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use davit_process::pool::WAITERS;

use super::{array, task_groups};
use crate::host::{Awaited, Problem, host};
use crate::schedule::{Grain, taskloop_parts};
use crate::scheduler::OPEN_EVENTS;
use crate::tasking::{Block, Dependence, Explicit, RawTask, Routine, Task};
use crate::team::{Frame, Thread, with_thread};
use crate::trace::{self, Event, Subject};

/// Bits of libomp's `kmp_tasking_flags_t`.
const FINAL: c_int = 1 << 1;
const HAS_DESTRUCTOR: c_int = 1 << 3;

/// With no clause, a `taskloop` has this many tasks for each thread.
const TASKS_PER_THREAD: u64 = 10;

/// Set in the handles of our events. The host's are aligned addresses.
const OUR_EVENT: usize = 1;

/// A child of the running task. Until it is submitted, the word before its block owns it.
fn create(
    thread: &Thread<'_>,
    block: Option<Block>,
    is_final: bool,
    has_destructor: bool,
) -> *mut RawTask {
    let block = block.unwrap_or_else(|| {
        thread.carrier.stop(&Problem::Misuse("creates a task that there is no memory for"))
    });
    let (raw, frame, (queues, home)) = (block.raw(), thread.frame(), thread.queues());
    let mut explicit = Explicit::new(block, frame.icvs(), Arc::clone(queues), home);
    (explicit.is_final, explicit.has_destructor) = (is_final || frame.is_final(), has_destructor);
    explicit.group = frame.group();
    // SAFETY: a block has that word.
    unsafe {
        Block::owner_of(raw).write(Arc::into_raw(Task::child_of(frame.task(), explicit)).cast())
    };
    raw
}

/// # Safety
/// The block came from `create`, and this is the one time that its task is taken.
unsafe fn take(raw: *mut RawTask) -> Arc<Task> {
    // SAFETY: the caller's promise.
    unsafe { Arc::from_raw(Block::owner_of(raw).read().cast()) }
}

/// `__kmpc_omp_task_alloc` and `__kmpc_omp_target_task_alloc`.
pub extern "C" fn allocate(
    _: usize,
    _: c_int,
    flags: c_int,
    task_bytes: usize,
    shared_bytes: usize,
    routine: Routine,
) -> *mut RawTask {
    let block = Block::new(task_bytes, shared_bytes, routine);
    with_thread(|thread| create(thread, block, flags & FINAL != 0, flags & HAS_DESTRUCTOR != 0))
}

/// Tells a tracer of a task that is being submitted. Unless it is `included`, it is concurrent with
/// its parent wherever it runs.
fn trace_submission(thread: &Thread<'_>, task: &Task, list: &[Dependence], is_included: bool) {
    if !trace::has_tracer() {
        return;
    }
    let (parent, groups) = (thread.frame().task(), task.body().group.iter());
    let (task, team) = (trace::address(task), trace::address(thread.team));
    let is_included = is_included || thread.frame().is_final();
    trace::emit(|| Event::CreateTask { task, team, is_included });
    let releases = |key| _ = trace::emit(|| Event::TaskReleases { task, key });
    releases(Subject::Children.key(&**parent, 0));
    groups.flat_map(|group| group.and_outer()).for_each(|it| releases(Subject::Group.key(it, 0)));
    for (acquired, released) in list.iter().map(|dependence| dependence.keys(parent)) {
        acquired.into_iter().for_each(|key| _ = trace::emit(|| Event::TaskAcquires { task, key }));
        releases(released);
    }
}

/// Runs or queues a task that is ready.
fn start(thread: &Thread<'_>, task: Arc<Task>) {
    let (queues, home) = thread.queues();
    if thread.team.size() == 1 || thread.frame().is_final() || queues.is_full(home) {
        thread.run_task(task);
    } else {
        queues.push(task);
    }
}

/// `__kmpc_omp_task`.
///
/// # Safety
/// The task came from `allocate` and is filled in. It is submitted once, or by itself as it runs.
pub unsafe extern "C" fn submit(_: usize, _: c_int, raw: *mut RawTask) -> c_int {
    with_thread(|thread| match thread.frame().explicit().filter(|it| it.block.raw() == raw) {
        Some(running) => running.wants_next_part.store(true, Relaxed),
        None => {
            // SAFETY: the caller's promise.
            let task = unsafe { take(raw) };
            trace_submission(thread, &task, &[], false);
            start(thread, task);
        }
    });
    0
}

/// `__kmpc_omp_task_with_deps`.
///
/// The call has a second list, `noalias_dep_list`, which compilers leave empty.
///
/// # Safety
/// The task came from `allocate`, is filled in and is submitted once. There are `count` dependences.
pub unsafe extern "C" fn submit_with_dependences(
    site: usize,
    _: c_int,
    raw: *mut RawTask,
    count: c_int,
    list: *const Dependence,
) -> c_int {
    // SAFETY: the caller's promise.
    let (task, list) = unsafe { (take(raw), array(list, count)) };
    with_thread(|thread| {
        let frame = thread.frame();
        if frame.is_final() {
            wait_for(thread, site, list);
        }
        trace_submission(thread, &task, list, false);
        let predecessors = frame.details().dependences.predecessors(list);
        frame.details().dependences.record(&task, list);
        predecessors.iter().for_each(|predecessor| task.depend_on(predecessor));
        if task.unblock() {
            start(thread, task);
        }
    });
    0
}

fn wait_for(thread: &Thread<'_>, site: usize, list: &[Dependence]) {
    let frame = thread.frame();
    let predecessors = frame.details().dependences.predecessors(list);
    for task in predecessors {
        thread.wait_running_tasks(Awaited::Tasks, site, Some(frame.task()), &|| task.is_complete());
    }
    if trace::has_tracer() {
        let keys = list.iter().flat_map(|dependence| dependence.keys(frame.task()).0);
        keys.for_each(|key| _ = trace::emit(|| Event::Acquire { key }));
    }
}

/// `__kmpc_omp_wait_deps` and `__kmpc_omp_taskwait_deps_51`.
///
/// For `taskwait depend`, and before an undeferred task.
///
/// # Safety
/// There are `count` dependences.
pub unsafe extern "C" fn wait_for_dependences(
    site: usize,
    _: c_int,
    count: c_int,
    list: *const Dependence,
) {
    // SAFETY: the caller's promise.
    with_thread(|thread| wait_for(thread, site, unsafe { array(list, count) }));
}

/// An undeferred task, whose body the compiler calls itself between two calls of the runtime.
#[repr(C)]
struct Undeferred {
    /// First, so that the thread's frame leads to the whole.
    frame: Frame,
    outer: Option<NonNull<Frame>>,
}

/// `__kmpc_omp_task_begin_if0`.
///
/// # Safety
/// The task came from `allocate` and is filled in. `end_undeferred` follows on the same thread.
pub unsafe extern "C" fn begin_undeferred(_: usize, _: c_int, raw: *mut RawTask) {
    // SAFETY: the caller's promise; the box is freed only after it has been swapped out.
    with_thread(|thread| unsafe {
        let task = take(raw);
        trace_submission(thread, &task, &[], true);
        let task = Box::into_raw(Box::new(Undeferred { frame: Frame::of(task), outer: None }));
        (*task).outer = thread.swap_frame(NonNull::new(task.cast()));
    });
}

/// `__kmpc_omp_task_complete_if0`.
///
/// # Safety
/// The running task is one that `begin_undeferred` began.
pub unsafe extern "C" fn end_undeferred() {
    with_thread(|thread| {
        thread.end_task();
        // SAFETY: the caller's promise, and the outer frame's task is still under way.
        unsafe {
            if let Some(task) = thread.swap_frame(None) {
                thread.swap_frame(Box::from_raw(task.cast::<Undeferred>().as_ptr()).outer);
            }
        }
    });
}

/// `__kmpc_omp_taskwait`.
pub extern "C" fn taskwait(site: usize) -> c_int {
    with_thread(|thread| {
        let task = thread.frame().task();
        thread.wait_running_tasks(Awaited::Tasks, site, Some(task), &|| {
            !task.has_incomplete_children()
        });
        Subject::Children.acquire(&**task, 0);
        thread.frame().forget_dependences();
    });
    0
}

/// `__kmpc_omp_taskyield`.
pub extern "C" fn taskyield() -> c_int {
    with_thread(|thread| {
        if !thread.run_ready_task(Some(thread.frame().task())) {
            thread.carrier.poll();
        }
    });
    0
}

/// `__kmpc_task_allow_completion_event`.
///
/// The event of a `detach` clause.
///
/// # Safety
/// The task came from `allocate`, and has not been submitted.
pub unsafe extern "C" fn create_event(_: usize, _: c_int, raw: *mut RawTask) -> usize {
    // SAFETY: the caller's promise, and the block keeps its own reference.
    let task = std::mem::ManuallyDrop::new(unsafe { take(raw) });
    task.detach();
    OPEN_EVENTS.fetch_add(1, Relaxed);
    Arc::into_raw(Arc::clone(&task)) as usize | OUR_EVENT
}

/// `omp_fulfill_event`.
///
/// # Safety
/// The event has not been fulfilled.
pub unsafe extern "C" fn fulfill_event(event: usize) {
    if event & OUR_EVENT == 0 {
        return host().fulfill(event);
    }
    // SAFETY: the handle owns a reference to its task.
    unsafe { Arc::from_raw((event - OUR_EVENT) as *const Task) }.finish();
    OPEN_EVENTS.fetch_sub(1, Release);
    WAITERS.notify_all();
}

/// Copies the `firstprivate` variables into a new task, and tells it whether it has the last iteration.
type Duplicate = unsafe extern "C" fn(to: *mut RawTask, from: *mut RawTask, is_last: c_int);

/// `__kmpc_taskloop`.
///
/// # Safety
/// As for [`taskloop_with_modifier`].
#[allow(clippy::too_many_arguments, reason = "the compiler's call has them")]
pub unsafe extern "C" fn taskloop(
    site: usize,
    _: c_int,
    pattern: *mut RawTask,
    is_deferred: c_int,
    lower: *mut u64,
    upper: *mut u64,
    step: i64,
    has_no_group: c_int,
    clause: c_int,
    value: u64,
    duplicate: Option<Duplicate>,
) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        taskloop_with_modifier(
            site,
            0,
            pattern,
            is_deferred,
            lower,
            upper,
            step,
            has_no_group,
            clause,
            value,
            0,
            duplicate,
        )
    }
}

/// `__kmpc_taskloop_5`.
///
/// # Safety
/// The pattern came from `allocate` and is filled in, and the bounds are within its block.
#[allow(clippy::too_many_arguments, reason = "the compiler's call has them")]
pub unsafe extern "C" fn taskloop_with_modifier(
    site: usize,
    _: c_int,
    pattern: *mut RawTask,
    is_deferred: c_int,
    lower: *mut u64,
    upper: *mut u64,
    step: i64,
    has_no_group: c_int,
    clause: c_int,
    value: u64,
    is_strict: c_int,
    duplicate: Option<Duplicate>,
) {
    const GRAINSIZE: c_int = 1;
    const NUM_TASKS: c_int = 2;
    if has_no_group == 0 {
        task_groups::begin();
    }
    // SAFETY: the caller's promise.
    let (pattern, first, last) = unsafe { (take(pattern), lower.read(), upper.read()) };
    let Explicit { ref block, is_final, has_destructor, .. } = *pattern.body();
    with_thread(|thread| {
        let grain = match clause {
            GRAINSIZE if is_strict != 0 => Grain::StrictSize(value),
            GRAINSIZE => Grain::Size(value),
            NUM_TASKS => Grain::Tasks(value),
            _ => Grain::Tasks(TASKS_PER_THREAD * u64::from(thread.team_size())),
        };
        let count = super::static_loop::iterations(first as i64, last as i64, step);
        let value = |iteration: u64| first.wrapping_add(iteration.wrapping_mul(step as u64));
        for part in taskloop_parts(count, grain) {
            let raw = create(thread, block.duplicate(), is_final, has_destructor);
            // SAFETY: the new block is laid out as the pattern is, and is not yet submitted.
            let task = unsafe {
                let task = take(raw);
                task.body().block.counterpart(block, lower).write(value(part.start));
                task.body().block.counterpart(block, upper).write(value(part.end - 1));
                if let Some(duplicate) = duplicate {
                    duplicate(raw, block.raw(), (part.end == count).into());
                }
                task
            };
            trace_submission(thread, &task, &[], is_deferred == 0);
            if is_deferred != 0 { start(thread, task) } else { thread.run_task(task) }
        }
    });
    if has_destructor {
        // SAFETY: the pattern itself never runs.
        unsafe { block.destroy_private_variables() };
    }
    with_thread(|thread| trace_submission(thread, &pattern, &[], true));
    pattern.finish();
    if has_no_group == 0 {
        task_groups::end(site);
    }
}
