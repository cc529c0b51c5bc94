//! The lines that end a report: what was checked, what was not, and the verdict.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::finding::{Report, Severity};
use crate::display::{count, signal_name};

pub fn summary(report: &Report, status: ExitStatus) -> Vec<String> {
    let mut lines = Vec::new();
    if report.findings.iter().any(|finding| finding.spot().is_none()) {
        lines.push("build with -g to see variable names, source lines and excerpts".into());
    }
    if report.is_unified {
        lines.push(
            "the program requires unified_shared_memory, so only the lifetimes of its mappings \
             and allocations were checked"
                .into(),
        );
    } else if report.watched < report.regions {
        let (watched, regions) = (report.watched, report.regions);
        lines.push(format!("{watched} of {regions} regions were watched access by access; the rest ran with guards only"));
    }
    if !report.is_unified && report.instrumented + report.emulated < report.regions {
        lines.push(
            "build with `davit cc --instrument` (or c++, fortran) to find data races and stale host reads, in every launch".into(),
        );
    }
    if report.merged > 0 {
        let regions = count(report.merged, "region", "regions");
        lines.push(format!(
            "to save time, neighbouring iterations shared a thread in {regions}, which hides races between those; --all-iterations keeps all apart"
        ));
    }
    if report.broken_locks > 0 {
        let regions = count(report.broken_locks, "region", "regions");
        lines.push(format!(
            "in {regions} a lock or `critical` let two threads in at once, which is a fault of LLVM's runtime for NVIDIA GPUs; \
             results may be wrong, so use `atomic` or `reduction`"
        ));
    }
    for (path, line) in &report.unmatched {
        lines.push(format!("the suppression at {:?}, line {line}, matched nothing", path));
    }
    if report.has_overflowed {
        lines.push("there were too many findings to keep them all".into());
    }
    let leave = if report.fails_as_unchecked { "; --allow-unchecked accepts that" } else { "" };
    if report.fallbacks > 0 {
        let constructs = count(report.fallbacks, "construct", "constructs");
        lines.push(format!("{constructs} fell back to the host, for the reason given above, and went unchecked{leave}"));
    }
    if report.emulated > 0 {
        lines.push(format!(
            "{} ran on the software GPU",
            count(report.emulated, "region", "regions")
        ));
    }
    match status.signal() {
        _ if report.was_stopped => {
            lines.push("the program was stopped early, so there may be more".into())
        }
        Some(signal) => lines
            .push(format!("the program ended by {}, so there may be more", signal_name(signal))),
        None => {}
    }
    let counts = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
        let (found, name) = (report.count(severity) as u64, severity.name());
        (found > 0).then(|| count(found, name, &format!("{name}s")))
    });
    let mut verdict = counts.collect::<Vec<_>>().join(" and ");
    if report.regions == 0 && !report.was_stopped {
        let what = match report.data_operations {
            0 => "the program never offloaded, so nothing was checked",
            _ => {
                "the program moved data but never offloaded a region, so no device code was checked"
            }
        };
        lines.push(format!(
            "{what}; build it with clang or flang (not GCC) for the CPU device, as `davit cc` does, or for \
             NVIDIA GPUs, and see that OMP_TARGET_OFFLOAD and its `if` and `device` clauses let it offload{leave}"
        ));
        lines.extend(Some(verdict).filter(|verdict| !verdict.is_empty()));
        return lines;
    }
    if verdict.is_empty() {
        verdict = "no findings".into();
    }
    let allowed =
        Some(format!(", apart from {} allowed", report.allowed)).filter(|_| report.allowed > 0);
    lines.push(format!(
        "{verdict} in {}{}{}",
        count(report.regions, "region", "regions"),
        allowed.unwrap_or_default(),
        Some(format!("; {} denied", report.denied))
            .filter(|_| report.denied > 0)
            .unwrap_or_default()
    ));
    lines
}
