//! The OpenMP mapping cases, through both backends and through LLVM's own CUDA plugin.

use std::path::Path;

use davit_gpu_rig::{VENDORS, Vendor, counted};
use davit_testkit::{Release, for_each_in_parallel, repository, run, sources};

use super::Program;

/// What no GPU's driver allows: offloading in a forked child, or after the driver's exit handler.
const IMPOSSIBLE: [&str; 3] = [
    "fork_beside_offloading_threads",
    "library_offloads_as_it_loads_and_ends",
    "offload_from_destructor_function",
];

/// These need a device runtime, or memory that the host can reach.
const CPU_ONLY: [&str; 7] = [
    "device_code_outside_a_region",
    "device_num_inside_region",
    "device_uids",
    "llvm_allocators",
    "pool_is_a_good_guest",
    "virtual_call_reaches_device_code",
    "weak_variable_outlives_first_library",
];

/// Cases that use LLVM's GPU devices and meet none of LLVM's own bugs. That they pass shows that
/// the test driver does what a client which runs on real GPUs expects.
const RIGHT_ON_LLVM: [&str; 12] = [
    "declare_target_constructor_per_device",
    "declare_target_link_and_pointer",
    "dlclose_releases_image",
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

#[test]
fn the_mapping_cases_pass() {
    let mut cases = ["mapping", "modules", "process", "routines"]
        .map(|subject| sources(&format!("tests/openmp/{subject}")))
        .concat();
    cases.retain(|source| !IMPOSSIBLE.iter().chain(&CPU_ONLY).any(|name| *name == name_of(source)));
    assert!(RIGHT_ON_LLVM.iter().all(|name| cases.iter().any(|source| name_of(source) == *name)));
    for_each_in_parallel(&cases, |source| {
        let program = Program::build(Release::Clang22, source, &[]);
        for vendor in VENDORS {
            run(&mut program.on(vendor)).ok();
        }
        if RIGHT_ON_LLVM.contains(&name_of(source)) {
            assert!(counted(&run(&mut program.on_llvm()).ok(), "launches") > 0);
        }
    });
}

#[test]
fn offloading_after_the_driver_has_ended_is_explained() {
    let source = repository("tests/openmp/process/offload_from_destructor_function.c");
    let program = Program::build(Release::Clang22, &source, &[]);
    run(&mut program.on(Vendor::Hip)).exited_with(1).complained(&["its driver has shut down"]);
}
