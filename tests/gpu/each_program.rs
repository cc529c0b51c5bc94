//! The OpenMP programs, through both backends and through LLVM's own CUDA plugin.

use std::path::Path;

use davit_gpu_rig::{VENDORS, Vendor, counted, fat_binary};
use davit_testkit::{Release, build, repository, run, sources};
use libtest_mimic::{Completion, Failed, Trial};

use super::rig::Program;
use crate::common::libdir;
use crate::{chosen, skipped, test_name, trial};

/// The folders of `tests/openmp` that test the host's side. The others test the CPU device's own
/// runtime, or tools.
const SUBJECTS: [&str; 4] = ["mapping", "modules", "process", "routines"];

const AFTER_EXIT: &str = "it offloads after the driver's exit handler";
const CPU_DEVICE: &str = "it tests the CPU device";
const SKIPPED: [(&str, &str); 10] = [
    ("device_code_outside_a_region", CPU_DEVICE),
    ("device_num_inside_region", CPU_DEVICE),
    ("device_uids", CPU_DEVICE),
    ("fork_beside_offloading_threads", "no GPU driver works in a forked child"),
    ("library_offloads_as_it_loads_and_ends", AFTER_EXIT),
    ("llvm_allocators", CPU_DEVICE),
    ("offload_from_destructor_function", AFTER_EXIT),
    ("pool_is_a_good_guest", CPU_DEVICE),
    ("virtual_call_reaches_device_code", "it needs clang 23"),
    ("weak_variable_outlives_first_library", CPU_DEVICE),
];

/// Cases that use LLVM's GPU devices and meet none of LLVM's own bugs. That they pass shows that
/// the test driver does what a client which runs on real GPUs expects.
const RIGHT_ON_LLVM: [&str; 11] = [
    "declare_target_constructor_per_device",
    "declare_target_link_and_pointer",
    "dlclose_then_reload",
    "dlopen_after_first_region",
    "kernel_with_many_arguments",
    "mapper_struct_leaves_nothing_mapped",
    "nowait_depend_chains",
    "threads_map_and_launch_at_once",
    "threads_share_large_data",
    "unmapped_pointer_keeps_its_value",
    "mapper_with_present_modifier",
];

fn name_of(source: &Path) -> &str {
    source.file_stem().unwrap().to_str().unwrap()
}

pub fn trials() -> Vec<Trial> {
    let programs = SUBJECTS.map(|subject| sources(&format!("tests/openmp/{subject}"))).concat();
    for listed in SKIPPED.map(|(name, _)| name).into_iter().chain(RIGHT_ON_LLVM) {
        assert!(programs.iter().any(|it| name_of(it) == listed), "no program is named {listed}");
    }
    let mut trials = Vec::new();
    for source in chosen(programs) {
        let name = test_name(&source).replacen("openmp", "gpu", 1);
        if let Some((_, reason)) = SKIPPED.iter().find(|(it, _)| *it == name_of(&source)) {
            trials.push(skipped(name, reason));
            continue;
        }
        for vendor in VENDORS {
            let (name, source) = (format!("{name}::{vendor:?}").to_lowercase(), source.clone());
            trials.push(trial(name, move || {
                let is_unified =
                    std::fs::read_to_string(&source).unwrap().contains("unified_shared_memory");
                let hmm = is_unified.then_some(("TEST_GPU_HMM", "1"));
                run(built(&source).on(vendor).envs(hmm)).ok();
            }));
        }
        if RIGHT_ON_LLVM.contains(&name_of(&source)) {
            trials.push(trial(format!("{name}::llvm_runtime"), move || {
                assert!(counted(&run(&mut built(&source).on_llvm()).ok(), "launches") > 0);
            }));
        }
    }
    trials.push(Trial::ignorable_test("gpu::library_starts_the_driver", library_starts_the_driver));
    trials
}

/// A known failure. Exit handlers that are registered before `main` run with their own library's
/// destructors. Once a library that needs davit has been opened after the driver, as the twin is
/// here, the loader finalizes the driver first.
fn library_starts_the_driver() -> Result<Completion, Failed> {
    let source = repository("tests/gpu/library_starts_the_driver.c");
    let program = built(&source);
    let mut link = fat_binary(Release::Clang22, &source, libdir());
    link.args(["-Wl,--no-as-needed", "./liblibrary_starts_the_driver.so", "-o"]).arg(&program.path);
    build(link.current_dir(&program.folder));
    assert_eq!(counted(&run(&mut program.on(Vendor::Cuda)).ok(), "launches"), 1);
    let finished = run(&mut program.on(Vendor::Hip));
    if finished.status.success() {
        return Err("it passes, so it is no longer a known failure".into());
    }
    finished.complained(&["after the runtime's exit handler"]);
    Ok(Completion::ignored_with("known failure: davit calls HIP after HIP's exit handler"))
}

fn built(source: &Path) -> Program {
    Program::build(Release::Clang22, source, &[])
}
