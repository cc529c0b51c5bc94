//! Each CPU device's ICVs, from the environment. Nothing that the host does to its own changes them.

use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use davit_process::pool;
use davit_teams::{Icvs, MAX_THREADS, Schedule, ScheduleKind, Settings, StackSizes};

use crate::device::MAX_DEVICES;
use crate::libomp_functions;
use crate::setting::{self, Form, SIZE, SWITCH, whole};

/// `omp_default_mem_alloc`.
const DEFAULT_ALLOCATOR: usize = 1;
const DEFAULT_AFFINITY_FORMAT: &str = "OMP: pid %P tid %i thread %n bound to OS proc set {%A}";
/// What stands in for `ulimit -s unlimited`.
const UNLIMITED_STACK_BYTES: usize = 1 << 30;
/// Unless `OMP_STACKSIZE` asks for more. There may be thousands of these stacks.
const MAX_DEFAULT_FIBER_BYTES: usize = 64 << 20;

const COUNT: Form<u32> = Form::new("a positive number", count);
const COUNTS: Form<Vec<u32>> =
    Form::new("a positive number, or a list of them", |text| setting::list(text, count));
const SCHEDULE: Form<Schedule> =
    Form::new("static, dynamic, guided or auto, as in `dynamic,4`", schedule);
const STACK_SIZE: Form<usize> = Form::new("a size such as 16M; a bare number counts KiB", |text| {
    SIZE.parse(&format!("{text}k")).or_else(|| SIZE.parse(text)).filter(|&bytes| bytes > 0)
});

libomp_functions! {
    HOST_ALLOCATOR = c"omp_get_default_allocator": unsafe extern "C" fn() -> usize;
}

fn count(text: &str) -> Option<u32> {
    text.parse::<i32>().ok().filter(|&count| count > 0).map(|count| count as u32)
}

/// Reads `[modifier:]kind[,chunk]`.
fn schedule(text: &str) -> Option<Schedule> {
    let (modifier, rest) = text.split_once(':').unwrap_or(("nonmonotonic", text));
    let is_monotonic =
        ["nonmonotonic", "monotonic"].iter().position(|&it| it == modifier.trim())? == 1;
    let (kind, chunk) = match rest.split_once(',') {
        Some((kind, chunk)) => (kind, count(chunk.trim())?),
        None => (rest, 0),
    };
    let kind = match kind.trim() {
        "static" => ScheduleKind::Static,
        "dynamic" => ScheduleKind::Dynamic,
        "guided" => ScheduleKind::Guided,
        "auto" => ScheduleKind::Auto,
        _ => return None,
    };
    Some(Schedule { kind, is_monotonic, chunk })
}

#[inline(always)]
pub(super) fn of(device: usize) -> &'static Settings {
    static SETTINGS: [OnceLock<Box<Settings>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    // Made with no lock held, since libomp may ask the system loader.
    SETTINGS[device].get().unwrap_or_else(|| {
        let settings = Box::new(Environment::of(device).settings());
        SETTINGS[device].get_or_init(|| settings)
    })
}

/// The environment as one device sees it.
struct Environment {
    suffixes: [String; 4],
}

impl Environment {
    fn of(device: usize) -> Self {
        Self { suffixes: [format!("_DEV_{device}"), "_DEV".into(), "_ALL".into(), String::new()] }
    }

    fn read<T>(&self, form: &Form<T>, name: &str) -> Option<T> {
        self.suffixes.iter().find_map(|suffix| form.read_or_warn(&[name, suffix].concat()))
    }

    #[cold]
    fn settings(&self) -> Settings {
        let mut threads =
            self.read(&COUNTS, "OMP_NUM_THREADS").unwrap_or_else(|| vec![pool::width()]);
        threads.iter_mut().for_each(|count| *count = MAX_THREADS.min(*count));
        let has_lists =
            threads.len() > 1 || setting::text("OMP_PROC_BIND").is_some_and(|it| it.contains(','));
        let nests = self.read(&SWITCH, "OMP_NESTED").unwrap_or(has_lists);
        let levels = self.read(&whole::<u32>(), "OMP_MAX_ACTIVE_LEVELS");
        let static_blocks = Schedule { kind: ScheduleKind::Static, is_monotonic: false, chunk: 0 };
        let format =
            std::env::var_os("OMP_AFFINITY_FORMAT").unwrap_or(DEFAULT_AFFINITY_FORMAT.into());
        Settings {
            task: Icvs {
                allocator: allocator(),
                threads: threads.remove(0),
                default_device: self.read(&whole(), "OMP_DEFAULT_DEVICE").unwrap_or(0),
                max_active_levels: levels
                    .unwrap_or(if nests { u32::MAX } else { 1 })
                    .min(i32::MAX as u32),
                schedule: self.read(&SCHEDULE, "OMP_SCHEDULE").unwrap_or(static_blocks),
                is_dynamic: self.read(&SWITCH, "OMP_DYNAMIC").unwrap_or(false),
                fills_thread_limit: false,
            },
            nested_threads: threads,
            thread_limit: self.read(&COUNT, "OMP_THREAD_LIMIT").unwrap_or(i32::MAX as u32),
            teams: self.read(&COUNT, "OMP_NUM_TEAMS").unwrap_or(0).into(),
            teams_thread_limit: self.read(&COUNT, "OMP_TEAMS_THREAD_LIMIT").unwrap_or(0).into(),
            allows_cancellation: self.read(&SWITCH, "OMP_CANCELLATION").unwrap_or(false),
            max_task_priority: self.read(&whole(), "OMP_MAX_TASK_PRIORITY").unwrap_or(0),
            affinity_format: format.into_vec().into(),
            stacks: self.stack_sizes(),
        }
    }

    /// A region's initial thread has at least what the program's own has.
    fn stack_sizes(&self) -> StackSizes {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only writes the structure.
        unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
        let own = (limit.rlim_cur as usize).min(UNLIMITED_STACK_BYTES);
        let others = ["KMP_STACKSIZE", "GOMP_STACKSIZE"].into_iter();
        let asked = self.read(&STACK_SIZE, "OMP_STACKSIZE");
        match asked.or_else(|| others.filter_map(|name| STACK_SIZE.read_or_warn(name)).next()) {
            Some(bytes) => StackSizes { initial: bytes.max(own), worker: bytes, fiber: bytes },
            None => {
                StackSizes { initial: own, worker: own, fiber: own.min(MAX_DEFAULT_FIBER_BYTES) }
            }
        }
    }
}

/// `OMP_ALLOCATOR` may describe an allocator with traits, which libomp has made from it.
fn allocator() -> usize {
    let get = setting::text("OMP_ALLOCATOR").and_then(|_| HOST_ALLOCATOR.get());
    // SAFETY: it is OpenMP's routine, which any thread may call.
    get.map_or(DEFAULT_ALLOCATOR, |get| unsafe { get() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_are_read_with_their_modifier_and_chunk() {
        let read =
            |text| SCHEDULE.parse(text).map(|it| (it.kind as i32, it.is_monotonic, it.chunk));
        assert_eq!(read("Guided"), Some((3, false, 0)));
        assert_eq!(read("dynamic , 4"), Some((2, false, 4)));
        assert_eq!(read("monotonic: static,2"), Some((1, true, 2)));
        assert_eq!(["fast", "dynamic,0", "simd:static"].map(read), [None; 3]);
    }

    #[test]
    fn a_stack_size_with_no_unit_counts_kibibytes() {
        let sizes =
            ["20000", "512 B", "10 k", "16M", "1g", "0", "big"].map(|it| STACK_SIZE.parse(it));
        assert_eq!(
            sizes,
            [
                Some(20000 << 10),
                Some(512),
                Some(10 << 10),
                Some(16 << 20),
                Some(1 << 30),
                None,
                None
            ]
        );
    }
}
