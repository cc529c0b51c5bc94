//! OpenMP programs that need more than one run or build. `each_program.rs` has the rest.

use std::path::Path;
use std::process::Command;

use davit_testkit::Release::{self, Clang19, Clang22, Clang23};
use davit_testkit::{TempDir, build, repository, run, scratch};

use crate::common::{davit, libdir, library_flags};

const SOURCE: &str = "tests/openmp/modules/dlclose_then_reload.c";

/// Builds a program in the folder, and gives the command that runs it.
fn program(release: Release, source: &str, folder: &TempDir) -> Command {
    let mut compiler = release.compiler(&repository(source), libdir());
    build(compiler.args(["-o", "program"]).current_dir(folder));
    let mut command = davit();
    command.args(["run", "./program"]).current_dir(folder).env("OMP_TARGET_OFFLOAD", "mandatory");
    command
}

/// Builds the program beside its library, and runs it.
fn passes(release: Release, folder: &TempDir) {
    assert_eq!(run(&mut program(release, SOURCE, folder)).ok().stderr, "");
}

#[test]
fn releases_mix_in_one_process() {
    let (folder, source) = (scratch(), repository(SOURCE));
    let library = library_flags(&source).unwrap();
    for (program_release, library_release) in [(Clang22, Clang19), (Clang19, Clang22)] {
        build(library_release.compiler(&source, libdir()).args(&library).current_dir(&folder));
        passes(program_release, &folder);
    }
    // One process has one libomp, so 23's objects are linked by 22's driver.
    let object = ["-DLIB", "-fPIC", "-c", "-o", "23.o"];
    build(Clang23.compiler(&source, libdir()).args(object).current_dir(&folder));
    build(Clang22.compiler(Path::new("23.o"), libdir()).args(library).current_dir(&folder));
    passes(Clang19, &folder);
}

#[test]
fn an_array_with_a_mapper_is_sent_in_one_copy() {
    let source = "tests/openmp/mapping/mapper_joins_only_adjacent_elements.c";
    let folder = scratch();
    run(program(Clang22, source, &folder).env("LIBOMPTARGET_INFO", "32"))
        .ok()
        .complained(&["Size=80, Name=whole\n"]);
}
