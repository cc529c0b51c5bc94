//! Instrumented builds as a whole. `each_program.rs` has each mistake and its correction.

use std::path::PathBuf;
use std::process::Command;

use davit_testkit::{Release, llvm, repository, run, scratch};
use serde_json::json;

use crate::common::davit;
use crate::mistakes::rig::Built;

fn source(name: &str) -> PathBuf {
    repository("tests/instrumented").join(name)
}

#[test]
fn a_race_names_both_sides_and_the_cure_and_repeats_exactly() {
    for (name, words) in [
        (
            "reduction_forgotten.c",
            ["iteration 1 updates `sum`, which iteration 0", "reduction(+: sum)"],
        ),
        ("maximum_through_a_pointer.c", ["updates `largest", "reduction(max: largest[0:1])"]),
        ("private_forgotten.c", ["writes `scratch`", "private(scratch)"]),
        ("critical_across_teams.c", ["of team 1", "only the threads of one team"]),
        ("barrier_forgotten.c", ["`tile`", "put a barrier"]),
        ("update_from_forgotten.f90", ["reads `field(2,3)`", "update from(field)"]),
    ] {
        let built =
            Built::instrumented(Release::Clang22, &source(&format!("mistakes/{name}")), &[]);
        let [(first, findings), (second, _)] = [(); 2].map(|()| built.check(&[], &[]));
        assert_eq!(first.complained(&words).stderr, second.stderr);
        if name == "barrier_forgotten.c" {
            assert_eq!(
                [&findings[0]["line"], &findings[0]["other"]["line"]],
                [&json!(12), &json!(14)]
            );
        }
    }
}

#[test]
fn iterations_that_share_a_thread_are_owned_up_to_and_can_be_kept_apart() {
    let built = Built::instrumented(Release::Clang22, &source("long_loop.c"), &[]);
    built.check(&[], &[]).0.ok().complained(&["shared a thread in 1 region"]);
    built
        .check(&["--all-iterations"], &[])
        .0
        .exited_with(23)
        .complained(&["iteration 11 reads `cells[10]`"]);
}

#[test]
fn the_flags_do_for_separate_steps_and_the_program_runs_alone() {
    let (folder, clang) = (scratch(), llvm("bin/clang"));
    let flags = |more: &[&str]| {
        run(davit().args(["flags", "--instrument"]).args(more).env("CC", &clang)).ok().stdout
    };
    let step = |flags: String, words: &[&str]| {
        run(Command::new(&clang)
            .args(flags.split_whitespace())
            .arg("-Werror")
            .args(words)
            .current_dir(&folder))
        .ok()
    };
    let path = source("mistakes/reduction_forgotten.c");
    step(flags(&["--compile"]), &["-g", "-O2", "-c", path.to_str().unwrap(), "-o", "a.o"]);
    step(flags(&[]), &["a.o", "-o", "a"]);
    run(&mut Command::new(folder.path().join("a"))).ok();
    run(davit().arg("check").arg(folder.path().join("a")))
        .exited_with(23)
        .complained(&["data-race"]);
    run(davit().args(["flags", "fortran", "--instrument"]).env("FC", llvm("bin/flang")))
        .exited_with(1)
        .complained(&["davit fortran --instrument"]);
}
