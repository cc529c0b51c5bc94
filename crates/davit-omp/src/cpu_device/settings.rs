//! Each device's control variables.
//!
//! Those of a task start, in every region, as the environment set them, whatever the host has done
//! to its own since. Those of the device as a whole keep what its regions set.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::libomp_functions;
use super::{Get, Set};
use crate::Site;
use crate::device::MAX_DEVICES;
use crate::setting::{self, FIRST_NUMBER};

/// As on a GPU. More threads than this in one team are surely not meant for a CPU.
pub(super) const MOST_THREADS: c_int = 1024;

/// `omp_default_mem_alloc`.
const DEFAULT_ALLOCATOR: usize = 1;

libomp_functions! {
    THREADS = c"omp_get_max_threads": Get;
    SET_THREADS = c"omp_set_num_threads": Set;
    DYNAMIC = c"omp_get_dynamic": Get;
    SET_DYNAMIC = c"omp_set_dynamic": Set;
    LEVELS = c"omp_get_max_active_levels": Get;
    SET_LEVELS = c"omp_set_max_active_levels": Set;
    DEFAULT_DEVICE = c"omp_get_default_device": Get;
    SET_DEFAULT_DEVICE = c"omp_set_default_device": Set;
    SCHEDULE = c"omp_get_schedule": extern "C" fn(&mut c_int, &mut c_int);
    SET_SCHEDULE = c"omp_set_schedule": extern "C" fn(c_int, c_int);
    ALLOCATOR = c"omp_get_default_allocator": extern "C" fn() -> usize;
    SET_ALLOCATOR = c"omp_set_default_allocator": extern "C" fn(usize);
    SET_BLOCK_TIME = c"kmp_set_blocktime": Set;
    CORES = c"omp_get_num_procs": Get;
    STACK_BYTES = c"kmp_get_stacksize_s": extern "C" fn() -> usize;
}

/// The control variables that belong to a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TaskSettings {
    pub threads: c_int,
    dynamic: c_int,
    levels: c_int,
    default_device: c_int,
    schedule: (c_int, c_int),
}

impl TaskSettings {
    fn current() -> Self {
        let mut schedule = (0, 0);
        SCHEDULE.linked()(&mut schedule.0, &mut schedule.1);
        let [threads, dynamic, levels, default_device] =
            [&THREADS, &DYNAMIC, &LEVELS, &DEFAULT_DEVICE].map(|get| get.linked()());
        Self { threads, dynamic, levels, default_device, schedule }
    }

    /// Gives them to the current task.
    pub fn apply(&self) {
        if Self::current() != *self {
            SET_THREADS.linked()(self.threads);
            SET_DYNAMIC.linked()(self.dynamic);
            SET_LEVELS.linked()(self.levels);
            SET_DEFAULT_DEVICE.linked()(self.default_device);
            SET_SCHEDULE.linked()(self.schedule.0, self.schedule.1);
        }
    }
}

pub(super) struct Settings {
    pub task: TaskSettings,
    /// `nteams-var` and `teams-thread-limit-var`; 0 where nothing has set them.
    pub teams: AtomicI32,
    pub teams_thread_limit: AtomicI32,
    /// `None` if the environment chose one, which the host's then stands in for.
    allocator: Option<usize>,
    /// `thread-limit-var`.
    pub thread_limit: c_int,
    /// The most threads in one team.
    pub most_threads: c_int,
    /// The most threads that libomp gives a whole league without a warning.
    pub most_league_threads: c_int,
}

/// The teams and the threads of each that a replay insists on, whatever the kernel's clauses say.
static FORCED: [AtomicI32; 2] = [const { AtomicI32::new(0) }; _];

/// Applies to every later kernel of the process. A count of 0 leaves the choice to the kernel.
pub(crate) fn force_shape(counts: [u32; 2]) {
    FORCED.iter().zip(counts).for_each(|(forced, count)| forced.store(count as c_int, Relaxed));
}

pub(super) fn forced_shape() -> [c_int; 2] {
    FORCED.each_ref().map(|count| count.load(Relaxed))
}

pub(super) fn of(device: usize) -> &'static Settings {
    static SETTINGS: [OnceLock<Settings>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    // Made with no lock held, since libomp may ask the system loader.
    SETTINGS[device].get().unwrap_or_else(|| {
        let settings = Settings::new(device);
        SETTINGS[device].get_or_init(|| settings)
    })
}

impl Settings {
    /// Gives this thread the device's default allocator, and returns the one that it had.
    pub fn swap_allocator(&self) -> usize {
        let outer = ALLOCATOR.linked()();
        self.allocator.inspect(|&allocator| SET_ALLOCATOR.linked()(allocator));
        outer
    }

    /// libomp does not tell what it started with, so the environment is read again here.
    #[cold]
    fn new(device: usize) -> Self {
        let ends = [&format!("_DEV_{device}"), "_DEV", "_ALL", ""];
        let text = |name: &str| ends.iter().find_map(|end| setting::text(&format!("{name}{end}")));
        let number = |name: &str| {
            // libomp has warned of a value that makes no sense, but only under the plain name.
            let read = |end: &str| {
                FIRST_NUMBER.read(&format!("{name}{end}")).unwrap_or_else(|mistake| {
                    if !end.is_empty() {
                        crate::caution(
                            format!("{mistake}, so it is ignored"),
                            &mistake.help(),
                            Site::NONE,
                        );
                    }
                    None
                })
            };
            ends.iter().find_map(|end| read(end))
        };
        let count = |name| number(name).filter(|&count| count > 0);
        let is_on = |name| text(name).and_then(|text| setting::switch(&text)) == Some(true);
        let is_list = |name| text(name).is_some_and(|text| text.contains(','));

        let nests = is_on("OMP_NESTED") || is_list("OMP_NUM_THREADS") || is_list("OMP_PROC_BIND");
        let thread_limit = count("OMP_THREAD_LIMIT").unwrap_or(c_int::MAX);
        // SAFETY: `sysconf` has no preconditions.
        let processors = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as c_int;
        let most_threads = MOST_THREADS.max(processors).min(thread_limit);
        Self {
            task: TaskSettings {
                threads: count("OMP_NUM_THREADS")
                    .unwrap_or_else(|| CORES.linked()())
                    .min(most_threads),
                dynamic: is_on("OMP_DYNAMIC").into(),
                levels: number("OMP_MAX_ACTIVE_LEVELS")
                    .unwrap_or(if nests { c_int::MAX } else { 1 })
                    .max(0),
                default_device: number("OMP_DEFAULT_DEVICE").unwrap_or(0),
                schedule: schedule(&text("OMP_SCHEDULE").unwrap_or_default()),
            },
            teams: count("OMP_NUM_TEAMS").unwrap_or(0).into(),
            teams_thread_limit: count("OMP_TEAMS_THREAD_LIMIT").unwrap_or(0).into(),
            allocator: text("OMP_ALLOCATOR").is_none().then_some(DEFAULT_ALLOCATOR),
            thread_limit,
            most_threads,
            most_league_threads: count("KMP_TEAMS_THREAD_LIMIT")
                .unwrap_or(processors)
                .min(thread_limit),
        }
    }
}

/// Reads `[modifier:]kind[,chunk]` as the arguments of `omp_set_schedule`.
fn schedule(setting: &str) -> (c_int, c_int) {
    const MONOTONIC: c_int = c_int::MIN;
    let (modifier, rest) = setting.split_once(':').unwrap_or(("", setting));
    let (kind, chunk) = rest.split_once(',').unwrap_or((rest, ""));
    let kind =
        ["static", "dynamic", "guided", "auto"].iter().position(|known| *known == kind.trim());
    let modifier = if modifier.trim() == "monotonic" { MONOTONIC } else { 0 };
    ((kind.unwrap_or(0) as c_int + 1) | modifier, chunk.trim().parse().unwrap_or(0))
}

pub(super) fn restore_allocator(allocator: usize) {
    SET_ALLOCATOR.linked()(allocator);
}

/// Has the calling thread's team sleep when it is idle, unless the user chose how threads wait.
/// Several such teams that spin would take the cores from the one that has work.
pub(super) fn wait_passively() {
    if ["KMP_BLOCKTIME", "OMP_WAIT_POLICY"].iter().all(|name| std::env::var_os(name).is_none()) {
        SET_BLOCK_TIME.linked()(0);
    }
}

/// The stack size of libomp's own threads, which `OMP_STACKSIZE` sets.
pub(super) fn stack_bytes() -> usize {
    STACK_BYTES.linked()().max(1 << 20)
}

#[cfg(test)]
mod tests {
    #[test]
    fn schedules_are_read_with_their_modifier_and_chunk() {
        let read = ["", "guided", "dynamic , 4", "monotonic:static,2"].map(super::schedule);
        assert_eq!(read, [(1, 0), (3, 0), (2, 4), (i32::MIN | 1, 2)]);
    }
}
