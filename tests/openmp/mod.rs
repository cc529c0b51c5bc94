//! The self-checking OpenMP programs, built by each release of LLVM and run under `davit run`.
//!
//! A program with `#ifdef LIB` is also built as ./lib<name>.so.

use std::fs;
use std::path::Path;

use crate::common::{davit, libdir};
use davit_testkit::{Release, for_each_in_parallel, openmp_programs, repository, run, scratch};

/// Builds the program with one release and its library with another, and runs it.
fn passes(source: &Path, program: Release, library: Release, runs: usize) {
    let text = fs::read_to_string(source).unwrap();
    if !program.builds(source) {
        return;
    }
    let (folder, name) = (scratch(), source.file_stem().unwrap().to_str().unwrap());
    run(program.compiler(source, libdir()).args(["-o", name]).current_dir(&folder)).ok();
    if text.contains("#ifdef LIB") {
        let flags = ["-DLIB", "-shared", "-fPIC", "-o", &format!("lib{name}.so")];
        run(library.compiler(source, libdir()).args(flags).current_dir(&folder)).ok();
    }
    for _ in 0..runs {
        let mut command = davit();
        command.args(["run", &format!("./{name}")]).current_dir(&folder);
        command
            .env("LD_LIBRARY_PATH", program.library_path())
            .env("OMP_TARGET_OFFLOAD", "mandatory");
        assert_eq!(run(&mut command).ok().stderr, "", "{name}, built by {program:?}");
    }
}

fn all_pass(release: Release, runs: usize) {
    let programs = openmp_programs();
    for_each_in_parallel(&programs, |source| passes(source, release, release, runs));
}

#[test]
fn programs_from_llvm_19_pass() {
    all_pass(Release::Clang19, 1);
}

#[test]
fn programs_from_llvm_22_pass() {
    all_pass(Release::Clang22, 3);
}

#[test]
fn programs_from_llvm_23_pass() {
    all_pass(Release::Clang23, 1);
}

#[test]
fn releases_mix_in_one_process() {
    let source = repository("tests/openmp/modules/dlclose_then_reload.c");
    passes(&source, Release::Clang22, Release::Clang19, 1);
    passes(&source, Release::Clang19, Release::Clang22, 1);
    // One process has one libomp, so 23's objects are linked by 22's driver.
    let folder = scratch();
    let compile = ["-DLIB", "-fPIC", "-c", "-o", "23.o"];
    run(Release::Clang23.compiler(&source, libdir()).args(compile).current_dir(&folder)).ok();
    let link = ["-shared", "-o", "libdlclose_then_reload.so"];
    run(Release::Clang22.compiler(Path::new("23.o"), libdir()).args(link).current_dir(&folder))
        .ok();
    run(Release::Clang19.compiler(&source, libdir()).args(["-o", "19"]).current_dir(&folder)).ok();
    run(davit().args(["run", "./19"]).current_dir(&folder)).ok();
}
