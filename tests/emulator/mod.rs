//! Turning the software GPU on, its faults and its schedule.

mod jit;

use std::collections::HashSet;

use davit_gpu_rig::Vendor;
use davit_testkit::{Release, repository, run};

use crate::common::tools::{assert_holds, line_of};
use crate::common::{davit, says_once};
use crate::mistakes::rig::Built;

const EMULATE: [&str; 2] = ["run", "--emulate"];
const OUTPUT: &str = "before\non the device 1 0.50\nafter\n";

fn behaviours(flags: &[&str]) -> Built {
    Built::for_gpu(Release::Clang22, &repository("tests/emulator/behaviours.c"), flags)
}

#[test]
fn it_is_on_only_when_asked_for() {
    let built = behaviours(&[]);
    let off = run(built.command(&["run"]).env("CUDA_VISIBLE_DEVICES", "")).exited_with(1);
    says_once(off, &["the image is for NVIDIA GPUs", "davit run --emulate"]);
    assert_eq!(run(&mut built.command(&EMULATE)).ok().stdout, OUTPUT);
    assert_eq!(run(built.command(&["run"]).env("DAVIT_EMULATE", " Yes")).ok().stdout, OUTPUT);
    let mistyped = run(built.command(&["run"]).env("DAVIT_EMULATE", "maybe")).exited_with(1);
    says_once(mistyped, &["DAVIT_EMULATE is \"maybe\""]);
    // It comes before a GPU, which is then not used.
    let beside_a_gpu = run(Vendor::Cuda.attach(&mut built.command(&EMULATE), &[])).ok();
    assert_eq!(davit_gpu_rig::counted(&beside_a_gpu, "launches"), 0);
}

#[test]
fn it_passes_the_selftest() {
    let table =
        run(davit().args(["selftest", "--device", "0"]).env("DAVIT_EMULATE", "1")).ok().stdout;
    assert_holds(&table, &["davit software GPU", " 0 failed", " 0 skipped"]);
}

#[test]
fn a_cubin_without_its_ptx_gets_the_flags_to_add() {
    let built = behaviours(&["-g0"]);
    for (words, status) in [(&EMULATE[..], 1), (&["check"], 23)] {
        run(&mut built.command(words))
            .exited_with(status)
            .complained(&["no PTX", "-g -foffload-lto"]);
    }
}

#[test]
fn a_fault_has_its_source_line() {
    for flags in [&[][..], &["-fopenmp-target-jit"], &["-O0"]] {
        let built = behaviours(flags);
        for (what, text) in [("wild", "is outside all memory"), ("overflow", "overflowed")] {
            let line = line_of("emulator/behaviours.c", &format!("// {}", what.to_uppercase()));
            let finished = run(built.command(&EMULATE).arg(what)).exited_with(1);
            says_once(finished, &[text, &format!("behaviours.c:{line}\n")]);
        }
    }
}

#[test]
fn a_seed_picks_a_schedule_that_repeats() {
    let built = behaviours(&[]);
    let order = |seed: u32| {
        run(built.command(&EMULATE).arg("order").env("DAVIT_EMULATE_SEED", seed.to_string()))
            .ok()
            .stdout
    };
    let orders = [0, 1, 2, 3].map(order);
    assert_eq!(orders, [0, 1, 2, 3].map(order));
    assert!(HashSet::from(orders).len() > 2);
}

#[test]
fn check_prefers_the_cpu_image_unless_told_otherwise() {
    let source = repository("tests/gpu/failures.c");
    let both = crate::gpu::Program::build(Release::Clang22, &source, &[]);
    let uses_gpu = |options: &[&str]| {
        run(davit().arg("check").args(options).arg(&both.path)).ok().stderr.contains("software GPU")
    };
    assert_eq!([uses_gpu(&[]), uses_gpu(&["--emulate"])], [false, true]);
}

#[test]
fn check_names_the_team_and_the_thread() {
    let source = repository("tests/emulator/mistakes/local_array_overrun.c");
    let (finished, findings) = Built::for_gpu(Release::Clang22, &source, &[]).check(&[], &[]);
    assert_eq!((&findings[0]["team"], &findings[0]["thread"]), (&1.into(), &1.into()));
    finished.complained(&["in local memory", "`digits[8]`", "in thread 1 of team 1"]);
}

#[test]
fn a_region_whose_two_sides_disagree_is_refused_with_the_cause() {
    let source = repository("tests/emulator/one_side_captures_more.c");
    let built = Built::for_gpu(Release::Clang22, &source, &[]);
    let (mut on_cuda, mut emulated) = (built.command(&["run"]), built.command(&EMULATE));
    for command in [Vendor::Cuda.attach(&mut on_cuda, &[]), &mut emulated] {
        says_once(run(command).exited_with(1), &["passes it 3 arguments, and it takes 2", "`#if`"]);
    }
}
