//! Running the `omp_target_*_async` routines as target tasks of libomp's.

use std::ffi::c_int;

use davit_omp::libomp_functions;

use super::array;

/// libomp's `kmp_depend_info_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Dependence {
    address: usize,
    bytes: usize,
    flags: u8,
}

/// An `omp_depend_t`: it points to its dependences, and the element before them holds their count.
pub(super) type DependObject = *const Dependence;

/// libomp's `kmp_task_t`.
#[repr(C)]
struct Task {
    shared: *mut Box<dyn FnOnce()>,
    private_to_libomp: [usize; 4],
}

type Routine = unsafe extern "C" fn(c_int, *mut Task) -> c_int;

libomp_functions! {
    pub(super) THREAD_NUMBER = c"__kmpc_global_thread_num": unsafe extern "C" fn(usize) -> c_int;
    ALLOCATE_TASK = c"__kmpc_omp_target_task_alloc":
        unsafe extern "C" fn(usize, c_int, c_int, usize, usize, Routine, i64) -> *mut Task;
    SUBMIT_TASK = c"__kmpc_omp_task_with_deps":
        unsafe extern "C" fn(usize, c_int, *mut Task, c_int, *mut Dependence, c_int, usize) -> c_int;
}

/// Runs `work` as a task once the dependences are met; at once if the process has no libomp.
///
/// # Safety
/// `objects` leads to `count` initialized depend objects, and `work` is sound on any thread.
pub(super) unsafe fn defer(
    device: c_int,
    count: c_int,
    objects: *const DependObject,
    work: impl FnOnce() + 'static,
) {
    /// # Safety
    /// The task is the one that is made below, and has not run yet.
    unsafe extern "C" fn run(_: c_int, task: *mut Task) -> c_int {
        // SAFETY: `defer` stored the work there, and a task runs once.
        crate::guard(super::end_after_panic, unsafe { (*task).shared.read() });
        0
    }

    let (Some(thread_number), Some(allocate), Some(submit)) =
        (THREAD_NUMBER.get(), ALLOCATE_TASK.get(), SUBMIT_TASK.get())
    else {
        return work();
    };
    // SAFETY: the depend objects are initialized, and libomp gives the task as much shared space as was asked for.
    unsafe {
        let objects =
            array(objects, count.max(0) as usize).iter().filter(|object| !object.is_null());
        let mut dependences: Vec<_> =
            objects.flat_map(|&first| array(first, (*first.sub(1)).address)).copied().collect();
        let thread = thread_number(0);
        let task = allocate(
            0,
            thread,
            0,
            size_of::<Task>(),
            size_of::<Box<dyn FnOnce()>>(),
            run,
            device.into(),
        );
        (*task).shared.write(Box::new(work));
        if !dependences.is_empty() {
            davit_check::before_dependent_task();
        }
        submit(0, thread, task, dependences.len() as c_int, dependences.as_mut_ptr(), 0, 0);
    }
}
