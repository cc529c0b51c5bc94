//! Programs with only NVIDIA code, over LLVM's real device runtimes: as cubins and as bitcode on the
//! software GPU, under `davit check`, and through both davit's and LLVM's use of the test libcuda.

use std::path::Path;

use davit_gpu_rig::{Vendor, counted};
use davit_testkit::{Release, llvm, repository, run, sources};
use libtest_mimic::Trial;

use crate::mistakes::each_program::{is_clean, is_found};
use crate::mistakes::rig::Built;
use crate::{chosen, compiler_name, skipped, test_name, trial};

/// The mistakes of the CPU device that are built for the GPU too: one for each means of finding them.
const ON_BOTH: [&str; 10] = [
    "alloc_then_read.c",
    "device_pointer_on_host.c",
    "global_changed.cpp",
    "host_changed.c",
    "read_one_before.c",
    "results_discarded.c",
    "unmapped_member.c",
    "unmapped_pointer.c",
    "used_after_exit_data.c",
    "write_one_byte_after.cpp",
];

/// Races that both sources of accesses show.
const RACES: [&str; 4] = [
    "barrier_forgotten.c",
    "critical_across_teams.c",
    "reduction_forgotten.c",
    "two_deferred_regions.c",
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for source in chosen(sources("tests/emulator/programs")) {
        let mut add = |release, way: &str, test: fn(Release, &Path)| {
            let name =
                format!("{}::{}::{way}", test_name(&source), compiler_name(release, &source));
            let source = source.clone();
            trials.push(match release.obstacle(&source) {
                Some(reason) => skipped(name, reason),
                None => trial(name, move || test(release, &source)),
            });
        };
        // The others' packages have no device runtime.
        for release in
            Release::under_test().into_iter().filter(|it| ![20, 23].contains(&it.number()))
        {
            add(release, "cubin", |release, source| emulates(release, source, &[]));
            add(release, "checked", |release, source| {
                is_clean(&Built::for_gpu(release, source, &[]))
            });
        }
        add(Release::Clang22, "unoptimized", |release, source| emulates(release, source, &["-O0"]));
        add(Release::Clang22, "bitcode", |release, it| {
            emulates(release, it, &["-fopenmp-target-jit"])
        });
        // On NVIDIA's driver the host cannot touch what `omp_target_alloc` gives.
        if !source.ends_with("unified_memory.c") {
            add(Release::Clang19, "cuda", runs_on_cuda);
            add(Release::Clang22, "cuda", runs_on_cuda);
        }
    }
    let mut mistakes = sources("tests/emulator/mistakes");
    mistakes.extend(ON_BOTH.map(|name| repository("tests/mistakes").join(name)));
    mistakes.extend(RACES.map(|name| repository("tests/instrumented/mistakes").join(name)));
    for source in chosen(mistakes) {
        let name = format!("emulator::mistakes::{}", source.file_stem().unwrap().display());
        let fixed = source.clone();
        trials.push(trial(format!("{name}::found"), move || {
            is_found(&Built::for_gpu(Release::Clang22, &source, &[]), &source);
        }));
        trials.push(trial(format!("{name}::fixed"), move || {
            is_clean(&Built::for_gpu(Release::Clang22, &fixed, &["-DFIXED"]));
        }));
    }
    trials
}

fn emulates(release: Release, source: &Path, flags: &[&str]) {
    let finished =
        run(&mut Built::for_gpu(release, source, flags).command(&["run", "--emulate"])).ok();
    assert_eq!(finished.stderr, "");
}

fn runs_on_cuda(release: Release, source: &Path) {
    let built = Built::for_gpu(release, source, &[]);
    let on_davit = run(Vendor::Cuda.attach(&mut built.command(&["run"]), &[])).ok();
    assert!(counted(&on_davit, "launches") > 0);
    if release == Release::Clang22 {
        let mut plain = davit_testkit::limited(&built.program);
        Vendor::Cuda.attach(&mut plain, &[&llvm("lib")]).env("OMP_TARGET_OFFLOAD", "mandatory");
        assert!(counted(&run(&mut plain).ok(), "launches") > 0);
    }
}
