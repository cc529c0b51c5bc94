//! OpenMP programs over davit's own device runtime, on each SPIR-V driver.

use davit_test_level_zero::Driver;
use davit_testkit::{Release, repository, run, scratch, sources};
use libtest_mimic::Trial;

use super::rig::{compiler, program};
use crate::{chosen, compiler_name, skipped, trial};

const SKIPPED: [(&str, &str); 1] =
    [("kernel_with_many_arguments", "SPIR-V has no `__builtin_frame_address`")];

pub fn trials() -> Vec<Trial> {
    let mut own = chosen(sources("tests/spirv/openmp"));
    own.push(repository("kit/solver.c"));
    let own = own
        .into_iter()
        .flat_map(|it| [Release::Clang22, Release::Clang23].map(|release| (it.clone(), release)));
    let mapping =
        chosen(sources("tests/openmp/mapping")).into_iter().map(|it| (it, Release::Clang22));
    let mut trials = Vec::new();
    for (source, release) in own.chain(mapping) {
        let stem = source.file_stem().unwrap().to_str().unwrap();
        let name = format!("spirv::{stem}::{}", compiler_name(release, &source));
        if let Some((_, reason)) = SKIPPED.iter().find(|it| it.0 == stem) {
            trials.push(skipped(name, reason));
            continue;
        }
        trials.push(trial(name, move || {
            let folder = scratch();
            run(&mut compiler(release, &source, folder.path())).ok();
            for driver in Driver::ALL {
                let finished = run(&mut program(folder.path(), driver)).ok();
                assert!(!finished.stderr.contains("VIOLATION"), "{finished:?}");
            }
        }));
    }
    trials
}
