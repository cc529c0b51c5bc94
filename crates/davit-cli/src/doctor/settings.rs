//! The environment variables that shape offloading, and those that are set in vain.

use std::collections::BTreeMap;
use std::env;

use davit_omp::setting::{MASK, POLICY, Policy, SIZE, SMALL_SIZE, SWITCH, Unreadable, whole};
use serde_json::json;

use super::Report;

/// What a variable may be set to.
#[derive(Clone, Copy)]
enum Kind {
    /// Anything, or whatever the part that reads it reports on itself.
    Text,
    Switch,
    Count,
    Integer,
    Mask,
    Size,
    SmallSize,
    Policy,
}

const KINDS: [(&str, Kind); 22] = [
    ("DAVIT_BIND_DEVICE", Kind::Switch),
    ("DAVIT_CACHE_DIR", Kind::Text),
    ("DAVIT_CPU_DEVICES", Kind::Text),
    ("DAVIT_KEEP_IMAGES", Kind::Switch),
    ("LIBOMPTARGET_DEVICE_RTL_DEBUG", Kind::Integer),
    ("LIBOMPTARGET_HEAP_SIZE", Kind::Size),
    ("LIBOMPTARGET_INFO", Kind::Mask),
    ("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", Kind::Count),
    ("LIBOMPTARGET_PROFILE", Kind::Text),
    ("LIBOMPTARGET_PROFILE_GRANULARITY", Kind::Count),
    ("LIBOMPTARGET_RECORD", Kind::Switch),
    ("LIBOMPTARGET_RECORD_DIR", Kind::Text),
    ("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT", Kind::Switch),
    ("LIBOMPTARGET_RR_SAVE_OUTPUT", Kind::Switch),
    ("LIBOMPTARGET_SHARED_MEMORY_SIZE", Kind::SmallSize),
    ("LIBOMPTARGET_STACK_SIZE", Kind::Size),
    ("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", Kind::Switch),
    ("OFFLOAD_TRACE", Kind::Text),
    ("OMP_DEFAULT_DEVICE", Kind::Count),
    ("OMP_NUM_TEAMS", Kind::Count),
    ("OMP_TARGET_OFFLOAD", Kind::Policy),
    ("OMP_TEAMS_THREAD_LIMIT", Kind::Count),
];

/// Any other name that starts so has no effect.
const OFFLOAD_PREFIXES: [&str; 7] = [
    "DAVIT_",
    "LIBOMPTARGET_",
    "OFFLOAD_DISABLE_",
    "OFFLOAD_TRAC",
    "OMPTARGET_",
    "OMPX_APU_MAPS",
    "OMP_TEAM_LIMIT",
];

/// These are shown, and judged by their own readers.
const OTHERS: [&str; 9] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "OCL_ICD_VENDORS",
    "ROCM_PATH",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

impl Kind {
    /// Reads the variable as the runtime does.
    fn mistake_in(self, name: &str) -> Option<Unreadable> {
        match self {
            Self::Text => None,
            Self::Switch => SWITCH.read(name).err(),
            Self::Count => whole::<u32>().read(name).err(),
            Self::Integer => whole::<i32>().read(name).err(),
            Self::Mask => MASK.read(name).err(),
            Self::Size => SIZE.read(name).err(),
            Self::SmallSize => SMALL_SIZE.read(name).err(),
            Self::Policy => POLICY.read(name).err(),
        }
    }
}

fn is_of_offloading(name: &str) -> bool {
    OFFLOAD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        && !["DAVIT_INTERNAL_", "DAVIT_TEST_"].iter().any(|prefix| name.starts_with(prefix))
}

/// Whether it is meant for davit, LLVM's offload runtime or libomp.
pub fn is_of_a_runtime(name: &str) -> bool {
    is_of_offloading(name) || name.starts_with("OMP_")
}

pub fn examine(report: &mut Report) {
    let kind_of =
        |name: &str| KINDS.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind);
    let set: BTreeMap<_, _> = env::vars_os()
        .map(|(name, value)| [name, value].map(|it| it.to_string_lossy().into_owned()).into())
        .filter(|(name, _): &(String, String)| {
            is_of_a_runtime(name)
                || OTHERS.contains(&&name[..])
                || kind_of(&name.to_uppercase()).is_some()
        })
        .collect();
    report.heading("Settings");
    if set.is_empty() {
        report.line("none");
    }
    for (name, value) in &set {
        report.line(format!("{name}={value}"));
        let capitals = name.to_uppercase();
        match kind_of(name) {
            Some(Kind::Policy) if matches!(POLICY.read(name), Ok(Some(Policy::Disabled))) => report
                .warning(
                    format!("{name} is {value:?}, so every region runs on the host"),
                    format!("unset {name}"),
                ),
            Some(kind) => {
                if let Some(mistake) = kind.mistake_in(name) {
                    report.error(mistake.to_string(), mistake.help());
                }
            }
            None if kind_of(&capitals).is_some() => {
                report.warning(format!("{name} has no effect"), format!("write it {capitals}"));
            }
            None if is_of_offloading(name) => report.warning(
                format!("{name} has no effect on davit"),
                "check its spelling, or see what takes its place in davit's docs/environment.md",
            ),
            None => {}
        }
    }
    if let (Ok(Some(true)), Err(cause)) =
        (SWITCH.read(davit_omp::BIND_VARIABLE), davit_omp::rank::on_node())
    {
        report.error(cause, "correct it, or run without --bind-device");
    }
    let number = whole::<usize>().read("OMP_DEFAULT_DEVICE").ok().flatten();
    let devices = davit::devices().count();
    // The number after the last device's is the host's.
    if let Some(number) = number.filter(|&number| number > devices) {
        report.error(
            format!("OMP_DEFAULT_DEVICE is {number}, but this machine has only {devices} devices"),
            "set it to a lower number, or unset it",
        );
    }
    report.field("settings", json!(set));
}
