//! Each CPU device's ICVs, from the environment. Nothing that the host does to its own changes them.

use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use davit_process::lock::Mutex;
use davit_process::pool;
use davit_process::setting::{
    GOMP_STACKSIZE, KMP_STACKSIZE, OMP_AFFINITY_FORMAT, OMP_ALLOCATOR, OMP_CANCELLATION,
    OMP_DEFAULT_DEVICE, OMP_DYNAMIC, OMP_MAX_ACTIVE_LEVELS, OMP_MAX_TASK_PRIORITY, OMP_NESTED,
    OMP_NUM_TEAMS, OMP_NUM_THREADS, OMP_PROC_BIND, OMP_SCHEDULE, OMP_STACKSIZE,
    OMP_TEAMS_THREAD_LIMIT, OMP_THREAD_LIMIT,
};
use davit_teams::{Icvs, MAX_THREADS, Settings, StackSizes};

use crate::device::MAX_DEVICES;
use crate::libomp_functions;

/// `omp_default_mem_alloc`.
const DEFAULT_ALLOCATOR: usize = 1;
/// What stands in for `ulimit -s unlimited`.
const UNLIMITED_STACK_BYTES: usize = 1 << 30;
/// Unless `OMP_STACKSIZE` asks for more. There may be thousands of these stacks.
const MAX_DEFAULT_FIBER_BYTES: usize = 64 << 20;

libomp_functions! {
    HOST_ALLOCATOR = c"omp_get_default_allocator": unsafe extern "C" fn() -> usize;
}

#[inline(always)]
pub(super) fn of(device: usize) -> &'static Settings {
    static SETTINGS: [OnceLock<Box<Settings>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    // Made with no lock held, since libomp may ask the system loader.
    SETTINGS[device].get().unwrap_or_else(|| {
        let settings = Box::new(read(device));
        SETTINGS[device].get_or_init(|| settings)
    })
}

#[cold]
fn read(device: usize) -> Settings {
    let mut threads = OMP_NUM_THREADS.on_device(device).unwrap_or_else(|| vec![pool::width()]);
    threads.iter_mut().for_each(|count| *count = MAX_THREADS.min(*count));
    let has_lists = threads.len() > 1 || OMP_PROC_BIND.get().is_some_and(|it| it.len() > 1);
    let nests = OMP_NESTED.on_device(device).unwrap_or(has_lists);
    let levels =
        OMP_MAX_ACTIVE_LEVELS.on_device(device).unwrap_or(if nests { u32::MAX } else { 1 });
    Settings {
        task: Icvs {
            allocator: allocator(),
            threads: threads.remove(0),
            default_device: OMP_DEFAULT_DEVICE.on_device_or_default(device),
            max_active_levels: levels.min(i32::MAX as u32),
            schedule: OMP_SCHEDULE.on_device_or_default(device),
            is_dynamic: OMP_DYNAMIC.on_device_or_default(device),
            fills_thread_limit: false,
        },
        nested_threads: threads,
        thread_limit: OMP_THREAD_LIMIT.on_device_or_default(device),
        teams: OMP_NUM_TEAMS.on_device(device).unwrap_or(0).into(),
        teams_thread_limit: OMP_TEAMS_THREAD_LIMIT.on_device(device).unwrap_or(0).into(),
        allows_cancellation: OMP_CANCELLATION.on_device_or_default(device),
        max_task_priority: OMP_MAX_TASK_PRIORITY.on_device_or_default(device),
        affinity_format: Mutex::leaf(OMP_AFFINITY_FORMAT.get_or_default().into_vec()),
        stacks: stack_sizes(device),
    }
}

/// A region's initial thread has at least what the program's own has.
fn stack_sizes(device: usize) -> StackSizes {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
    let own = (limit.rlim_cur as usize).min(UNLIMITED_STACK_BYTES);
    let asked = OMP_STACKSIZE.on_device(device);
    match asked.or_else(|| KMP_STACKSIZE.get()).or_else(|| GOMP_STACKSIZE.get()) {
        Some(bytes) => StackSizes { initial: bytes.max(own), worker: bytes, fiber: bytes },
        None => StackSizes { initial: own, worker: own, fiber: own.min(MAX_DEFAULT_FIBER_BYTES) },
    }
}

/// `OMP_ALLOCATOR` may describe an allocator with traits, which libomp has made from it.
fn allocator() -> usize {
    let get = OMP_ALLOCATOR.get().and_then(|_| HOST_ALLOCATOR.get());
    // SAFETY: it is OpenMP's routine, which any thread may call.
    get.map_or(DEFAULT_ALLOCATOR, |get| unsafe { get() })
}
