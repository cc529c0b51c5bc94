//! OpenMP's internal control variables (ICVs): those of a task, and those of a whole device.
#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU32;

use davit_process::lock::Mutex;
pub use davit_process::setting::{Schedule, ScheduleKind};

/// The most threads in a team, as on a GPU.
pub const MAX_THREADS: u32 = 1024;

/// The ICVs that each task has a copy of.
#[derive(Clone, Copy, Debug)]
pub struct Icvs {
    /// `def-allocator-var`.
    pub allocator: usize,
    /// The first element of `nthreads-var`.
    pub threads: u32,
    /// `default-device-var`.
    pub default_device: i32,
    /// `max-active-levels-var`.
    pub max_active_levels: u32,
    /// `run-sched-var`.
    pub schedule: Schedule,
    /// `dyn-var`. Only reported: a team gets its threads either way.
    pub is_dynamic: bool,
    /// A `thread_limit` takes the place of `threads` for teams that can tell, as on a GPU.
    pub fills_thread_limit: bool,
}

/// The sizes of the stacks that device code runs on.
#[derive(Clone, Copy, Debug)]
pub struct StackSizes {
    /// On the thread that launches a region.
    pub initial: usize,
    /// On a worker of the pool.
    pub worker: usize,
    /// For each further logical thread that a system thread carries at once.
    pub fiber: usize,
}

/// One device's ICVs.
#[derive(Debug)]
pub struct Settings {
    /// What the initial task of each region starts with.
    pub task: Icvs,
    /// The rest of `nthreads-var`, for nested parallel regions.
    pub nested_threads: Vec<u32>,
    /// `thread-limit-var`.
    pub thread_limit: u32,
    /// `nteams-var`; 0 if nothing has set it.
    pub teams: AtomicU32,
    /// `teams-thread-limit-var`; 0 if nothing has set it.
    pub teams_thread_limit: AtomicU32,
    /// `cancel-var`.
    pub allows_cancellation: bool,
    /// `max-task-priority-var`. Only reported: a priority is a hint.
    pub max_task_priority: u32,
    /// `affinity-format-var`.
    pub affinity_format: Mutex<Vec<u8>>,
    /// `stacksize-var`.
    pub stacks: StackSizes,
}
