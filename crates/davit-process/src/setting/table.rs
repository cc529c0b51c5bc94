//! The table of settings. `docs/environment.md` has the same rows, and a test keeps the two equal.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicU8;

use super::form::{Form, MASK, PATH, SIZE, SMALL_SIZE, SWITCH, VERBATIM, whole};
use super::openmp::{
    COUNT, COUNTS, OFFLOAD, Offload, PROC_BINDS, ProcBind, SCHEDULE, STACK_SIZE, Schedule,
    WAIT_POLICY, WaitPolicy,
};
use super::places::{PLACES, Places};
use super::{BadValue, Row, Setting};

const CPU_DEVICES: Form<usize> =
    Form::new("a number from 0 to 64", |text| text.parse().ok().filter(|&count| count <= 64));
const OPT_LEVEL: Form<u32> =
    Form::new("0, 1, 2 or 3", |text| text.parse().ok().filter(|&level| level <= 3));
const INFO_FLAGS: Form<u32> =
    Form::new("a sum of 1, 2, 4, 8, 16, 32 and 64, or to -1 for everything", |text| {
        MASK.parse(text)
    });
const ON_UNLESS_OFF: Form<bool> = Form::new("anything", |text| SWITCH.parse(text).or(Some(true)));
const TOOL: Form<bool> = Form::new("enabled or disabled", |text| match text {
    "enabled" => Some(true),
    "disabled" => Some(false),
    _ => None,
});

/// Each row is `NAME: type = form, default, what a bad value does, help;`.
macro_rules! settings {
    ($($name:ident: $type:ty = $form:expr, $default:literal, $bad_value:ident, $help:literal;)*) => {
        $(
            #[doc = $help]
            pub static $name: Setting<$type> = Setting {
                name: stringify!($name),
                form: $form,
                default: $default,
                bad_value: BadValue::$bad_value,
                warned: AtomicU8::new(0),
            };
        )*

        /// Every setting. The runtime does not use this list, so it links none of the help.
        pub static ROWS: &[Row] = &[$(Row {
            name: stringify!($name),
            help: $help,
            default: $default,
            bad_value: BadValue::$bad_value,
            mistake_in: |name| $name.form.read(name).err(),
        }),*];
    };
}

settings! {
    // davit's own.
    DAVIT_CPU_DEVICES: usize = CPU_DEVICES, "4", Error,
        "The number of CPU devices, from 0 to 64.";
    DAVIT_BIND_DEVICE: bool = SWITCH, "0", Error,
        "Gives each MPI rank on a node a default device of its own, as `--bind-device` does.";
    DAVIT_EMULATE: bool = SWITCH, "0", Error,
        "Turns the software GPU on, as `--emulate` does.";
    DAVIT_EMULATE_SEED: u64 = whole(), "none", Error,
        "Has the software GPU run on one core, in the order of blocks and warps that this number picks.";
    DAVIT_JIT_CLANG: PathBuf = PATH, "the first on PATH of the bitcode's release", Impossible,
        "The clang that compiles images of bitcode.";
    DAVIT_CACHE_DIR: PathBuf = PATH, "davit in XDG_CACHE_HOME", Impossible,
        "Where the libraries are unpacked and compiled SPIR-V and bitcode are kept.";
    XDG_CACHE_HOME: PathBuf = PATH, "~/.cache", Impossible,
        "The folder of all of the user's caches.";
    DAVIT_KEEP_IMAGES: bool = SWITCH, "0", Warning,
        "Loads CPU images from files in the cache, for debuggers and profilers.";
    ROCM_PATH: PathBuf = PATH, "/opt/rocm", Impossible,
        "A further place to look for HIP.";

    // OpenMP's, for all devices.
    OMP_TARGET_OFFLOAD: Offload = OFFLOAD, "default", Warning,
        "`default`: a region that cannot run on its device runs on the host, with a warning, \
         unless the device holds data. `mandatory`: that is an error. `disabled`: there are no \
         devices.";
    OMP_DEFAULT_DEVICE: i32 = whole(), "0", Warning,
        "The device of a construct with no `device` clause.";
    OMP_NUM_TEAMS: u32 = COUNT, "the device chooses", Warning,
        "The teams of a region with no `num_teams`: at most this many on a GPU, and the first \
         value of `nteams-var` on a CPU device.";
    OMP_TEAMS_THREAD_LIMIT: u32 = COUNT, "the device chooses", Warning,
        "The most threads in a team.";
    OMP_TOOL: bool = TOOL, "enabled", Warning,
        "`disabled` keeps any OMPT tool from starting.";
    OMP_TOOL_LIBRARIES: OsString = VERBATIM, "none", Impossible,
        "The libraries in which libomp looks for an OMPT tool.";

    // OpenMP's, for the CPU devices.
    OMP_NUM_THREADS: Vec<u32> = COUNTS, "one for each core", Warning,
        "The threads of a parallel region, for each level of nesting.";
    OMP_THREAD_LIMIT: u32 = COUNT, "2147483647", Warning,
        "The most threads that a region has at once.";
    OMP_MAX_ACTIVE_LEVELS: u32 = whole(), "as OMP_NESTED says", Warning,
        "How many nested parallel regions may have more than one thread.";
    OMP_NESTED: bool = SWITCH, "on if OMP_NUM_THREADS or OMP_PROC_BIND is a list", Warning,
        "Whether nested parallel regions may have more than one thread.";
    OMP_DYNAMIC: bool = SWITCH, "0", Warning,
        "What `omp_get_dynamic` reports. A team gets its threads either way.";
    OMP_SCHEDULE: Schedule = SCHEDULE, "static", Warning,
        "The schedule of loops with `schedule(runtime)`.";
    OMP_CANCELLATION: bool = SWITCH, "0", Warning,
        "Whether `cancel` constructs have any effect.";
    OMP_MAX_TASK_PRIORITY: u32 = whole(), "0", Warning,
        "What `omp_get_max_task_priority` reports. Priorities are not used.";
    OMP_STACKSIZE: usize = STACK_SIZE, "that of ulimit -s", Warning,
        "The stack of each thread of a region. A bare number counts KiB.";
    KMP_STACKSIZE: usize = STACK_SIZE, "none", Warning,
        "Stands in for `OMP_STACKSIZE` if that is unset.";
    GOMP_STACKSIZE: usize = STACK_SIZE, "none", Warning,
        "Stands in for it if `KMP_STACKSIZE` is unset too.";
    OMP_ALLOCATOR: OsString = VERBATIM, "omp_default_mem_alloc", Impossible,
        "The default allocator in a region. libomp reads the value, and judges it.";
    OMP_AFFINITY_FORMAT: OsString = VERBATIM,
        "OMP: pid %P tid %i thread %n bound to OS proc set {%A}", Impossible,
        "The format of `omp_display_affinity` and `omp_capture_affinity`.";
    OMP_PROC_BIND: Vec<ProcBind> = PROC_BINDS, "spread if OMP_PLACES is set, else false", Warning,
        "Whether the threads of regions are bound to places, and how.";
    OMP_PLACES: Places = PLACES, "cores", Warning,
        "The places that threads are bound to.";
    KMP_AFFINITY: OsString = VERBATIM, "none", Impossible,
        "Binds none of davit's threads. If it is set, they use the cores that the process had \
         before libomp bound its own.";
    GOMP_CPU_AFFINITY: OsString = VERBATIM, "none", Impossible,
        "As for `KMP_AFFINITY`.";
    OMP_WAIT_POLICY: WaitPolicy = WAIT_POLICY, "spin for up to a millisecond", Warning,
        "Whether a thread that waits spins for long (`active`) or sleeps at once (`passive`).";

    // LLVM's, with an effect.
    LIBOMPTARGET_INFO: u32 = INFO_FLAGS, "0", Warning,
        "Reports to standard error.";
    LIBOMPTARGET_PROFILE: PathBuf = PATH, "none", Impossible,
        "Writes a Chrome trace to this file at exit. `%p` stands for the process's id.";
    LIBOMPTARGET_PROFILE_GRANULARITY: u64 = whole(), "0", Warning,
        "Leaves spans shorter than this many microseconds out of that trace.";
    LIBOMPTARGET_RECORD: bool = SWITCH, "0", Warning,
        "Records kernels in the format of `llvm-omp-kernel-replay` 22.";
    LIBOMPTARGET_RR_SAVE_OUTPUT: bool = SWITCH, "0", Warning,
        "Also records the memory after each kernel.";
    LIBOMPTARGET_RECORD_DIR: PathBuf = PATH, ".", Impossible,
        "The folder for those records.";
    LIBOMPTARGET_STACK_SIZE: usize = SIZE, "the driver's, or 16K on AMD GPUs", Error,
        "The stack of each GPU thread.";
    LIBOMPTARGET_HEAP_SIZE: usize = SIZE, "the driver's", Error,
        "The heap behind `malloc` in GPU kernels.";
    LIBOMPTARGET_SHARED_MEMORY_SIZE: u32 = SMALL_SIZE, "0", Error,
        "The least dynamic shared memory of each GPU launch.";
    LIBOMPTARGET_DEVICE_RTL_DEBUG: i32 = whole(), "0", Error,
        "The debug mask that LLVM's GPU device runtime gets.";
    LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT: u32 = whole(), "32", Error,
        "A short loop is spread over more GPU teams until they are this small. 0 means the \
         default.";
    LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT: bool = SWITCH, "1", Error,
        "Whether a long loop gives each GPU team several chunks.";
    LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS: bool = SWITCH, "0", Error,
        "Attaches a pointer even if neither it nor its target is newly mapped.";
    OMPX_APU_MAPS: bool = SWITCH, "0", Error,
        "Maps make no copies on any AMD GPU that has XNACK on, and not only on an APU.";
    LIBOMPTARGET_JIT_OPT_LEVEL: u32 = OPT_LEVEL, "3", Error,
        "How much bitcode is optimized, from 0 to 3.";
    LIBOMPTARGET_JIT_SKIP_OPT: bool = SWITCH, "0", Error,
        "Generates code from bitcode as it is, without optimizing it first.";
    LIBOMPTARGET_JIT_REPLACEMENT_MODULE: PathBuf = PATH, "none", Impossible,
        "A file of bitcode or IR to compile in place of each image of bitcode.";
    LIBOMPTARGET_JIT_REPLACEMENT_OBJECT: PathBuf = PATH, "none", Impossible,
        "A file to use in place of the result: PTX for NVIDIA, an object file for AMD.";
    LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE: PathBuf = PATH, "none", Impossible,
        "Writes the IR to this file before it is optimized.";
    LIBOMPTARGET_JIT_POST_OPT_IR_MODULE: PathBuf = PATH, "none", Impossible,
        "Writes the IR to this file after it is optimized.";
    OFFLOAD_TRACE: bool = ON_UNLESS_OFF, "0", Impossible,
        "Prints each call of the C API. As in LLVM, any value but that of a switch that is off \
         turns it on.";
}

/// LLVM's variables that have no effect here, in groups, each with what takes their place.
pub static IGNORED: &[(&[&str], &str)] = &[
    (&["LIBOMPTARGET_MAP_FORCE_ATOMIC"], "Concurrent maps of the same data are always ordered."),
    (&["LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD"], "Device memory is always pooled."),
    (
        &["LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS"],
        "Mapped memory is not pinned. Pin it with `llvm_omp_target_lock_mem`.",
    ),
    (
        &["LIBOMPTARGET_NUM_INITIAL_STREAMS", "LIBOMPTARGET_NUM_INITIAL_EVENTS"],
        "Streams and events are made when first needed.",
    ),
    (
        &[
            "OMPTARGET_QUERY_COUNT_MAX",
            "OMPTARGET_QUERY_COUNT_THRESHOLD",
            "OMPTARGET_QUERY_COUNT_BACKOFF_FACTOR",
        ],
        "The polling of `nowait` regions has no settings.",
    ),
    (&["OMP_TEAM_LIMIT"], "Use `OMP_NUM_TEAMS`."),
    (
        &["OMPTARGET_DUMP_OFFLOAD_ENTRIES"],
        "`LIBOMPTARGET_INFO=20` names the kernels that are launched and the variables that are mapped.",
    ),
    (
        &["OFFLOAD_TRACK_ALLOCATION_TRACES", "OFFLOAD_TRACK_NUM_KERNEL_LAUNCH_TRACES"],
        "`davit check` names the variable and line of a bad access.",
    ),
    (&["OFFLOAD_DISABLE_VALIDATION"], "Arguments are always checked."),
    (&["LIBOMPTARGET_DEBUG"], "Use `LIBOMPTARGET_INFO`."),
    (
        &[
            "LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE",
            "LIBOMPTARGET_AMDGPU_HSA_QUEUE_BUSY_TRACKING",
            "LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES",
            "LIBOMPTARGET_AMDGPU_NUM_INITIAL_HSA_SIGNALS",
            "LIBOMPTARGET_AMDGPU_MAX_ASYNC_COPY_BYTES",
            "LIBOMPTARGET_AMDGPU_STREAM_BUSYWAIT",
            "LIBOMPTARGET_AMDGPU_USE_MULTIPLE_SDMA_ENGINES",
        ],
        "AMD GPUs are reached through HIP, which owns the queues and has its own settings.",
    ),
    (&["LIBOMPTARGET_AMDGPU_TEAMS_PER_CU"], "Use `num_teams`."),
];

#[cfg(test)]
mod tests {
    use super::*;

    /// Replaces each `[text](link)` by its text.
    fn without_links(line: &str) -> String {
        let mut parts = line.split("](");
        let first = parts.next().unwrap();
        let rest = parts.map(|part| part.split_once(')').unwrap().1);
        std::iter::once(first).chain(rest).collect::<String>().replace('[', "")
    }

    #[test]
    fn the_manual_has_the_rows_of_the_table_and_no_others() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/environment.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let documented = manual.lines().filter(|line| line.starts_with("| `")).map(without_links);
        let heeded = ROWS.iter().map(|Row { name, help, default, bad_value, .. }| {
            let effect = match bad_value {
                BadValue::Warning => "Warning ",
                BadValue::Error => "Error ",
                BadValue::Impossible => "",
            };
            format!("| `{name}` | {help} | {default} | {effect}|")
        });
        let ignored = IGNORED
            .iter()
            .map(|(names, instead)| format!("| `{}` | {instead} |", names.join("`, `")));
        let (documented, rows): (Vec<_>, Vec<_>) =
            (documented.collect(), heeded.chain(ignored).collect());
        let lacking = |all: &[String], others: &[String]| -> Vec<String> {
            all.iter().filter(|row| !others.contains(row)).cloned().collect()
        };
        assert_eq!(lacking(&rows, &documented), [""; 0], "the manual lacks these rows");
        assert_eq!(lacking(&documented, &rows), [""; 0], "the table lacks these rows");
    }

    #[test]
    fn a_variable_with_the_suffix_of_a_device_has_the_row_of_its_stem() {
        let stem = |name| Row::of(name).map(|row| row.name);
        let names = ["OMP_SCHEDULE", "OMP_SCHEDULE_ALL", "OMP_SCHEDULE_DEV", "OMP_SCHEDULE_DEV_12"];
        assert_eq!(names.map(stem), [Some("OMP_SCHEDULE"); 4]);
        assert_eq!(["OMP_SCHEDULE2", "DAVIT_CPU_DEVICES_ALL"].map(stem), [None; 2]);
    }
}
