//! davit's own folders, and the libomp and drivers of this machine.

use std::env;

use rustix::fs::Access;
use serde_json::json;

use super::loader::{self, Listing};
use super::{Report, Severity};
use crate::files::{Content, check_access, nearest_existing, obstacle};
use crate::{devices, libraries};

/// Says whether the libraries can be used.
pub fn libraries(report: &mut Report) -> bool {
    report.heading(&format!("davit {}", env!("CARGO_PKG_VERSION")));
    report.field("version", env!("CARGO_PKG_VERSION").into());
    let is_installed = libraries::installed().is_some();
    let folder = libraries::folder().map_err(|cause| report.message(Severity::Error, cause)).ok();
    let cache = libraries::cache().ok();
    let [folder_name, cache_name] =
        [&folder, &cache].map(|it| Some(it.as_ref()?.to_string_lossy()));
    let origin = if is_installed { " (installed)" } else { "" };
    report.line(format!("libraries: {}{origin}", folder_name.as_deref().unwrap_or("none")));
    report.line(format!("cache: {}", cache_name.as_deref().unwrap_or("none")));
    report.field("libraries", json!({"folder": folder_name, "installed": is_installed}));
    report.field("cache", json!(cache_name));

    let Some(folder) = &folder else { return false };
    let unwritable = match &cache {
        Some(cache) => check_access(&nearest_existing(cache).join("."), Access::WRITE_OK)
            .err()
            .map(|it| obstacle(cache, &it)),
        None => Some("there is no home folder".into()),
    };
    if let Some(why) = unwritable {
        report.warning(
            format!("the cache cannot be written, so SPIR-V is compiled again in every run: {why}"),
            "set DAVIT_CACHE_DIR to a writable folder",
        );
    }
    if libraries::files().any(|(name, it)| !Content::Data(it).is_at(&folder.join(name))) {
        let help = if is_installed { "run `davit install` again" } else { "delete that folder" };
        report.error(format!("a file in {} is damaged", folder.display()), help);
        return false;
    }
    loader::try_run().map_err(|cause| report.message(Severity::Error, cause)).is_ok()
}

/// Reports the libomp that a program with no RPATH or RUNPATH would load.
pub fn libomp(report: &mut Report) {
    let listing = env::current_exe().ok().and_then(|it| Listing::with(&it, &loader::LIBOMP).ok());
    let libraries = listing.iter().flat_map(|listing| &listing.libraries);
    let found: Vec<_> = libraries.filter(|it| it.is_libomp() && it.path.is_some()).collect();
    report.heading("libomp on the loader's path");
    found.iter().for_each(|library| report.line(library.text()));
    if found.is_empty() {
        report.line("none");
        report.warning(
            "the system loader finds no libomp, so only OpenMP programs with a run path to one start",
            "install it (on Debian: libomp5), or add its folder to LD_LIBRARY_PATH",
        );
    }
    report.field("libomp", found.iter().map(|library| library.json()).collect());
}

pub fn devices(report: &mut Report) {
    report.heading("Devices and drivers");
    let list = match devices::List::find() {
        Ok(list) => list,
        Err(setting) => {
            report.line("unknown");
            report.json.extend(["devices", "unavailable"].map(|name| (name.into(), json!([]))));
            return report.message(Severity::Error, setting);
        }
    };
    list.text().lines().for_each(|line| report.line(line));
    for platform in davit::platforms().iter().filter(|it| !it.capabilities().runs_host_code) {
        if let Ok([device, ..]) = platform.devices() {
            let (name, version) = (platform.backend().name(), &device.info().driver_version);
            report.line(format!("{name} has driver version {version}"));
        }
    }
    report.json.extend(list.json().as_object().cloned().unwrap_or_default());
    if davit::devices().next().is_none() {
        report.error(
            "there is no device, so every region would run on the host",
            "unset DAVIT_CPU_DEVICES, or see above why each platform has none",
        );
    }
}
