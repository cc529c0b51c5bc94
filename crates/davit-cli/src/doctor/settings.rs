//! The environment variables that shape offloading, and those that are set in vain.

use std::collections::BTreeMap;
use std::env;

use davit_process::mpi;
use davit_process::setting::{
    DAVIT_BIND_DEVICE, IGNORED, OMP_DEFAULT_DEVICE, OMP_TARGET_OFFLOAD, Offload, Row,
};
use serde_json::json;

use super::Report;

/// A name that starts so, and is not in the table of settings, has no effect.
const OFFLOAD_PREFIXES: [&str; 4] = ["DAVIT_", "LIBOMPTARGET_", "OFFLOAD_TRAC", "OMPTARGET_"];

/// These are shown, and judged by their own readers.
const OTHERS: [&str; 8] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "OCL_ICD_VENDORS",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

/// What takes the place of a variable of LLVM's that davit ignores.
fn instead_of(name: &str) -> Option<&'static str> {
    IGNORED.iter().find(|(names, _)| names.contains(&name)).map(|(_, instead)| *instead)
}

fn is_of_offloading(name: &str) -> bool {
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    instead_of(name).is_some()
        || starts_with_any(&OFFLOAD_PREFIXES)
            && !starts_with_any(&["DAVIT_INTERNAL_", "DAVIT_TEST_"])
}

/// Whether it is meant for davit, LLVM's offload runtime or libomp.
pub fn is_of_a_runtime(name: &str) -> bool {
    is_of_offloading(name) || name.starts_with("OMP_")
}

pub fn examine(report: &mut Report) {
    let is_shown = |name: &str| {
        is_of_a_runtime(name) || OTHERS.contains(&name) || Row::of(&name.to_uppercase()).is_some()
    };
    let set: BTreeMap<_, _> = env::vars_os()
        .map(|(name, value)| [name, value].map(|it| it.to_string_lossy().into_owned()).into())
        .filter(|(name, _): &(String, String)| is_shown(name))
        .collect();
    report.heading("Settings");
    if set.is_empty() {
        report.line("none");
    }
    for (name, value) in &set {
        report.line(format!("{name}={value}"));
        judge(report, name);
    }
    if let Ok(Some(Offload::Disabled)) = OMP_TARGET_OFFLOAD.try_get() {
        let name = OMP_TARGET_OFFLOAD.name;
        report.warning(
            format!("{name} is {:?}, so every region runs on the host", set[name]),
            format!("unset {name}"),
        );
    }
    if let (Ok(Some(true)), Err(cause)) = (DAVIT_BIND_DEVICE.try_get(), mpi::on_node()) {
        report.error(cause, "correct it, or run without --bind-device");
    }
    let devices = davit::devices().count() as i32;
    // The number after the last device's is the host's, and so is -1.
    if let Ok(Some(number)) = OMP_DEFAULT_DEVICE.try_get()
        && !(-1..=devices).contains(&number)
    {
        report.error(
            format!("OMP_DEFAULT_DEVICE is {number}, but this machine has only {devices} devices"),
            "set it to the number of one of them, or unset it",
        );
    }
    report.field("settings", json!(set));
}

fn judge(report: &mut Report, name: &str) {
    let capitals = name.to_uppercase();
    if let Some(row) = Row::of(name) {
        if let Some(mistake) = (row.mistake_in)(name) {
            report.error(mistake.to_string(), mistake.help());
        }
    } else if Row::of(&capitals).is_some() {
        report.warning(format!("{name} has no effect"), format!("write it {capitals}"));
    } else if is_of_offloading(name) {
        let help = instead_of(name).unwrap_or("check its spelling in davit's docs/environment.md");
        report.warning(format!("{name} has no effect on davit"), help);
    }
}
