//! Fails each allocation, system call and OpenCL call of a program in turn. The other drivers have
//! test drivers that do the same.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use davit_test_level_zero::{Driver, spirv};
use davit_testkit::{
    Finished, Release, TempDir, compiler, for_each_in_parallel, limited, repository, run, scratch,
    tool,
};

use super::{build_kernels, build_with_liboffload};
use crate::common::libdir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    RightResult,
    /// A call gave the program an error code.
    ErrorCode,
    /// davit ended the program and said why.
    Message,
}

/// Anything else is a wrong value, a crash, a hang or a panic.
fn outcome(finished: &Finished) -> Option<Outcome> {
    let errors = finished.stderr.matches("davit: error: ").count();
    match finished.status.code()? {
        _ if finished.stderr.contains("panicked") => None,
        0 if errors == 0 => Some(Outcome::RightResult),
        2 | 4 if errors == 0 => Some(Outcome::ErrorCode),
        1 if errors == 1 => Some(Outcome::Message),
        _ => None,
    }
}

/// For each call that the shim lists: fails that one alone, and with `and_the_rest` all from it on.
fn fail_in_turn(title: &str, and_the_rest: bool, command: impl Fn() -> Command + Sync) {
    let listed = run(&mut command()).ok().stderr;
    let calls: Vec<_> = listed.lines().filter_map(|line| line.strip_prefix("call ")).collect();
    let spans =
        |first| [(first, first)].into_iter().chain(and_the_rest.then_some((first, 1 << 30)));
    let (totals, faults) = (Mutex::new(BTreeMap::<_, usize>::new()), Mutex::new(Vec::new()));
    for_each_in_parallel(&Vec::from_iter((1..=calls.len()).flat_map(spans)), |&(first, last)| {
        let settings = [("FAIL_FIRST", first.to_string()), ("FAIL_LAST", last.to_string())];
        let finished = run(command().envs(settings));
        match outcome(&finished) {
            Some(outcome) => *totals.lock().unwrap().entry(outcome).or_default() += 1,
            None => faults.lock().unwrap().push(format!(
                "calls {first} ({}) to {last}: {}\n{}",
                calls[first - 1],
                finished.status,
                finished.stderr
            )),
        }
    });
    let (totals, faults) = (totals.into_inner().unwrap(), faults.into_inner().unwrap());
    println!("{title}: {} calls, {totals:?}", calls.len());
    assert!(faults.is_empty(), "{title}:\n{}", faults.join("\n"));
    assert!(totals.keys().any(|&it| it != Outcome::RightResult), "{title}: nothing failed");
}

fn build_shim(source: &str, name: &str, flags: &[&str], folder: &TempDir) {
    let mut cc = compiler(&repository("tests/reliability").join(source));
    run(cc.args(["-shared", "-fPIC", "-o", name]).args(flags).current_dir(folder)).ok();
}

fn program(folder: &TempDir, settings: &[&str], image: &str) -> Command {
    let mut command = limited("env");
    command.args(settings).args(["./program", image]).current_dir(folder);
    command.env("LD_LIBRARY_PATH", libdir()).env("OMP_TARGET_OFFLOAD", "mandatory");
    command
}

fn fail_the_c_library(title: &str, folder: &TempDir) {
    for (what, flag) in [("allocations", "-DHEAP"), ("system calls", "-UHEAP")] {
        build_shim("failing_system.c", "shim.so", &[flag], folder);
        let command = || program(folder, &["LD_PRELOAD=./shim.so"], "kernels.so");
        fail_in_turn(&format!("{title}, {what}"), true, command);
    }
}

fn liboffload_program() -> TempDir {
    let folder = scratch();
    let source = repository("tests/reliability/liboffload_under_failure.c");
    build_with_liboffload(compiler(&source).arg("-std=gnu23"), &folder);
    folder
}

#[test]
fn openmp_survives_each_failure_of_the_c_library() {
    let (folder, source) = (scratch(), repository("tests/reliability/openmp_under_failure.c"));
    let mut cc = Release::Clang22.compiler(&source, libdir());
    run(cc.args(["-o", "program"]).current_dir(&folder)).ok();
    fail_the_c_library("OpenMP", &folder);
}

#[test]
fn liboffload_survives_each_failure_of_the_c_library() {
    let folder = liboffload_program();
    build_kernels(&folder);
    fail_the_c_library("liboffload", &folder);
}

#[test]
fn liboffload_survives_each_failure_of_opencl() {
    let folder = liboffload_program();
    let image = spirv(&repository("tests/reliability/kernels.c"), &[]);
    fs::write(folder.path().join("kernels.spv"), image).unwrap();
    build_shim("failing_opencl.c", "libOpenCL.so.1", &["-Wl,-soname,libOpenCL.so.1"], &folder);
    let command = || {
        let mut command = program(&folder, &[], "kernels.spv");
        command.env("LD_LIBRARY_PATH", std::env::join_paths([folder.path(), libdir()]).unwrap());
        Driver::Intel.configure(&mut command).env("REAL_OPENCL", tool("intel/lib/libOpenCL.so.1"));
        command
    };
    // The first run fills the cache of programs, after which the calls are the same each time.
    run(&mut command()).ok();
    fail_in_turn("liboffload, OpenCL calls", false, command);
}
