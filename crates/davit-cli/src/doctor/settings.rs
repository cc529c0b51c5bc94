//! The environment variables that shape offloading, and those that are set in vain.

use std::collections::BTreeMap;
use std::env;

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
    Policy,
}

const KINDS: [(&str, Kind); 20] = [
    ("DAVIT_BIND_DEVICE", Kind::Switch),
    ("DAVIT_CACHE_DIR", Kind::Text),
    ("DAVIT_CPU_DEVICES", Kind::Text),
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
    ("LIBOMPTARGET_SHARED_MEMORY_SIZE", Kind::Size),
    ("LIBOMPTARGET_STACK_SIZE", Kind::Size),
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
const OTHERS: [&str; 8] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "OCL_ICD_VENDORS",
    "ROCM_PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

impl Kind {
    /// What is expected, unless the value is that.
    fn refuses(self, value: &str) -> Option<&'static str> {
        const SWITCHES: [&str; 8] = ["1", "true", "on", "yes", "0", "false", "off", "no"];
        const UNITS: [&[&str]; 4] =
            [&["", "b"], &["k", "kb", "kib"], &["m", "mb", "mib"], &["g", "gb", "gib"]];
        let (is_good, expected) = match self {
            Self::Text => return None,
            Self::Switch => (SWITCHES.contains(&value), "1 or 0"),
            Self::Count => (value.parse::<u32>().is_ok(), "a whole number"),
            Self::Integer => (value.parse::<i32>().is_ok(), "a whole number"),
            Self::Mask => {
                let hexadecimal = value.strip_prefix("0x").map(|it| u32::from_str_radix(it, 16));
                (
                    matches!(hexadecimal, Some(Ok(_))) || value.parse::<i64>().is_ok(),
                    "a whole number",
                )
            }
            Self::Size => {
                let unit = value.trim_start_matches(|c: char| c.is_ascii_digit());
                let number = value[..value.len() - unit.len()].parse::<u64>().ok();
                let power = UNITS.iter().position(|names| names.contains(&unit.trim_start()));
                let bytes =
                    number.zip(power).and_then(|(n, power)| n.checked_mul(1 << (10 * power)));
                let is_size = bytes.is_some();
                (is_size, "a number of bytes, such as 65536 or 64K")
            }
            Self::Policy => (
                ["mandatory", "disabled", "default"].contains(&value),
                "mandatory, disabled or default",
            ),
        };
        (!is_good && !value.is_empty()).then_some(expected)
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
        let (plain, capitals) = (value.trim().to_ascii_lowercase(), name.to_uppercase());
        match kind_of(name) {
            Some(Kind::Policy) if plain == "disabled" => report.warning(
                format!("{name} is {value:?}, so every region runs on the host"),
                format!("unset {name}"),
            ),
            Some(kind) => {
                if let Some(expected) = kind.refuses(&plain) {
                    report.error(format!("{name} is {value:?}"), format!("set it to {expected}"));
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
    let number = set.get("OMP_DEFAULT_DEVICE").and_then(|value| value.trim().parse::<usize>().ok());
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
