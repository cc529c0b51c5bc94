//! The C programs of the other tests, under valgrind's memcheck.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use davit_testkit::{
    Release, compiler, for_each_in_parallel, openmp_programs, repository, run, scratch, sources,
};

use super::build_with_liboffload;
use crate::common::libdir;

fn is_clean(source: &Path) {
    let (folder, text) = (scratch(), fs::read_to_string(source).unwrap());
    let is_openmp = !source.starts_with(repository("tests/liboffload"));
    if is_openmp && !Release::Clang22.builds(source) {
        return;
    }
    let cc = || {
        let mut cc =
            if is_openmp { Release::Clang22.compiler(source, libdir()) } else { compiler(source) };
        // valgrind cannot read all of clang's DWARF 5.
        cc.arg("-gdwarf-4").arg("-I").arg(libdir().join("include")).current_dir(&folder);
        cc
    };
    if is_openmp {
        run(cc().args(["-o", "program"])).ok();
    } else {
        build_with_liboffload(cc().arg("-lomptarget"), &folder);
    }
    if text.contains("#ifdef LIB") {
        let name = format!("lib{}.so", source.file_stem().unwrap().display());
        let mut cc = cc();
        cc.arg("-I").arg(libdir().join("include/offload"));
        run(cc.args(["-DLIB", "-shared", "-fPIC", "-o", &name])).ok();
    }
    let mut command = Command::new("timeout");
    command.args([
        "-s",
        "KILL",
        "600",
        "valgrind",
        "-q",
        "--error-exitcode=99",
        "--fair-sched=yes",
        "--num-callers=24",
    ]);
    command.args(["--leak-check=full", "--show-leak-kinds=definite"]);
    // A forked child loses what the other threads held, so only its other errors count.
    command.args(["--errors-for-leak-kinds=none", "--child-silent-after-fork=yes"]);
    // Otherwise a move to an unannounced stack is noticed only if that happens to lie nearby.
    command.arg("--max-stackframe=1000000000");
    // Some programs check that their memory does not grow, and one starts 1,024 threads.
    command.args(["--freelist-vol=1000000", "--max-threads=1100"]);
    command
        .arg(format!("--suppressions={}", repository("tests/reliability/valgrind.supp").display()));
    command.arg("./program").current_dir(&folder).env("LD_LIBRARY_PATH", libdir());
    let report = run(command.env("OMP_TARGET_OFFLOAD", "mandatory")).ok().stderr;
    assert!(!report.contains("definitely lost"), "{report}");
    println!("clean: {}", source.file_name().unwrap().display());
}

#[test]
fn a_little_of_everything_is_clean() {
    is_clean(&repository("tests/reliability/openmp_under_failure.c"));
}

#[test]
fn regions_after_a_hard_pause_are_clean() {
    is_clean(&repository("tests/openmp/regions/region_after_host_hard_pause.c"));
}

#[test]
#[ignore = "make valgrind"]
fn every_c_program_is_clean() {
    let mut programs = [openmp_programs(), sources("tests/liboffload")].concat();
    programs.retain(|source| source.extension().is_some_and(|extension| extension == "c"));
    let unclean = Mutex::new(Vec::new());
    for_each_in_parallel(&programs, |source| {
        let has_failed = std::panic::catch_unwind(|| is_clean(source)).is_err();
        unclean.lock().unwrap().extend(has_failed.then(|| source.clone()));
    });
    assert_eq!(unclean.into_inner().unwrap(), [] as [PathBuf; 0]);
}
