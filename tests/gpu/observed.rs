//! A program that is observed keeps its merged copies and deferred regions, and tools get them right.

use std::process::Command;

use davit_gpu_rig::{VENDORS, Vendor, counted};
use davit_testkit::{Release, build, compiler, repository, run};
use serde_json::{Value, json};

use super::Program;
use crate::common::tools::{Folder, list};
use crate::profile::tracks;

impl Program {
    /// Runs it under `davit profile`, which leaves `report.json` and `trace.json` in the folder.
    pub fn profiled(&self, vendor: Vendor, folder: &Folder, options: &[&str]) -> Command {
        let mut command = folder.davit("profile --json report.json --trace trace.json");
        vendor.attach(&mut command, &[]).env("DAVIT_CPU_DEVICES", "0");
        command.args(options).arg(&self.path);
        command
    }

    /// Runs it with the OMPT tool of `pairing_tool.c`.
    pub fn with_ompt_tool(&self, vendor: Vendor) -> Command {
        let tool = self.folder.path().join("tool.so");
        let mut cc = compiler(&repository("tests/gpu/pairing_tool.c"));
        build(cc.args(["-shared", "-fPIC", "-o"]).arg(&tool).current_dir(&self.folder));
        let mut command = self.on(vendor);
        command.env("OMP_TOOL_LIBRARIES", tool);
        command
    }
}

fn with_names(source: &str) -> Program {
    Program::build(Release::Clang22, &repository("tests").join(source), &["-g"])
}

/// ptxas cannot read the debug information of its odd file name.
fn habits() -> Program {
    Program::build(Release::Clang22, &repository("tests/profile/habits.c"), &["-g0"])
}

/// The host's clock, and the device's.
const CLOCKS: [&[&str]; 2] = [&[], &["--device-clock"]];

/// Asserts that each span on a device's track lies within a call on the track of its owner.
fn assert_work_lies_within_calls(trace: &Value) {
    let range = |span: &Value| {
        let [start, length] = ["ts", "dur"].map(|it| (span[it].as_f64().unwrap() * 1e3).round());
        (start, start + length)
    };
    let tracks = tracks(trace);
    for (name, spans) in &tracks {
        let Some((_, owner)) = name.split_once(" queue of ") else { continue };
        for (start, end) in spans.iter().map(|span| range(span)) {
            let holds = |call: &&Value| range(call).0 <= start && end <= range(call).1;
            assert!(tracks[owner].iter().any(holds), "{start}..{end} of {name} is in no call");
        }
    }
}

#[test]
fn merged_copies_are_counted_and_shown_one_by_one() {
    let (program, folder) = (with_names("gpu/driver_calls.c"), Folder::new());
    for (vendor, clock) in VENDORS.into_iter().zip(CLOCKS) {
        run(&mut program.profiled(vendor, &folder, clock)).ok();
        let report = folder.json("report.json");
        let total = |name: &str, measure: &str| -> [u64; 2] {
            let rows = list(&report["variables"]).iter().filter(|it| it["variable"] == name);
            ["count", "bytes"]
                .map(|it| rows.clone().map(|row| row[measure][it].as_u64().unwrap()).sum())
        };
        // Each loop has 204 rounds. `a` is mapped anew in three loops, and once around the fourth.
        for (name, copies, size) in [("a", 613, 4), ("c", 409, 4), ("global", 204, 8)] {
            for measure in ["to_device", "to_host", "allocations", "releases"] {
                assert_eq!(total(name, measure), [copies, copies * size], "{name}: {measure}");
            }
        }
        let trace = folder.json("trace.json");
        let spans = list(&trace["traceEvents"]).iter();
        assert_eq!(spans.filter(|span| span["name"] == "global to host").count(), 204);
        assert_work_lies_within_calls(&trace);
    }
}

#[test]
fn only_the_device_clock_takes_events() {
    let (program, folder) = (habits(), Folder::new());
    let uses_events = CLOCKS.map(|clock| {
        let mut command = program.profiled(Vendor::Cuda, &folder, clock);
        let finished = run(command.arg("unchanged").env("TEST_GPU_TRACE", "calls")).ok();
        assert!(folder.json("report.json")["kernels"][0]["seconds"].as_f64().unwrap() > 0.0);
        finished.stderr.contains("EventElapsedTime")
    });
    assert_eq!(uses_events, [false, true]);
}

#[test]
fn waste_is_judged_as_on_the_cpu() {
    let (program, folder) = (habits(), Folder::new());
    let findings = || {
        let report = folder.json("report.json");
        let each = list(&report["advice"]).iter().flat_map(|advice| {
            let findings = list(&advice["findings"]).iter();
            findings.map(|it| json!([it["bytes"], it["kind"], it["count"]]).to_string())
        });
        // Whether pooled allocations are worth advice depends on their time.
        let mut findings: Vec<_> = each.filter(|it| !it.contains("repeated_allocation")).collect();
        findings.sort();
        findings
    };
    for (habit, count) in [("resent", 1), ("unchanged", 1), ("resets", 0), ("exchanges", 0)] {
        folder.profile("", habit).ok();
        let on_cpu = findings();
        run(program.profiled(Vendor::Hip, &folder, &[]).arg(habit)).ok();
        assert_eq!((on_cpu.len(), findings()), (count, on_cpu), "{habit}");
    }
}

#[test]
fn deferred_regions_are_profiled_side_by_side() {
    let (program, folder) = (with_names("gpu/nowait_regions_overlap.c"), Folder::new());
    for (vendor, clock) in VENDORS.into_iter().zip(CLOCKS) {
        let finished = run(&mut program.profiled(vendor, &folder, clock)).ok();
        assert_eq!(counted(&finished, "overlap"), 12);
        let report = folder.json("report.json");
        let region = list(&report["constructs"]).iter().find(|it| it["construct"] == "target");
        let region = region.unwrap();
        assert_eq!([&region["calls"], &report["kernels"][0]["launches"]], [12, 12]);
        assert_eq!([&region["to_host"]["count"], &region["to_host"]["bytes"]], [12, 48]);

        let trace = folder.json("trace.json");
        let lanes = tracks(&trace).into_iter().filter(|(name, _)| name.contains("nowait lane"));
        let lengths: Vec<_> = lanes.map(|(_, spans)| spans.len()).collect();
        // All twelve overlap, so each has a lane: a kernel and a copy on the device, and its call.
        assert_eq!(lengths, [[2; 12], [1; 12]].concat());
        assert_work_lies_within_calls(&trace);
    }
}

#[test]
fn deferred_regions_overlap_under_ompt_and_the_info_log() {
    let program = with_names("gpu/nowait_regions_overlap.c");
    let traced = run(&mut program.with_ompt_tool(Vendor::Cuda)).ok();
    assert_eq!(traced.stdout, "12 regions, 12 kernels, 14 copies, 0 open\n");
    let logged = run(program.on(Vendor::Hip).env("LIBOMPTARGET_INFO", "-1")).ok();
    assert_eq!(logged.stderr.matches("device to host").count(), 13);
    assert_eq!([counted(&traced, "overlap"), counted(&logged, "overlap")], [12, 12]);
}
