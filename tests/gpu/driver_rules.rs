//! OpenMP regions where a real driver, or libomp, does less than one would expect.

use davit_gpu_rig::{VENDORS, Vendor, counted};
use davit_testkit::{Release, repository, run};

use super::Program;

#[test]
fn an_apu_maps_without_copying() {
    let program = Program::named("zero_copy.c");
    let shares = |vendor, settings: &[&str]| {
        run(program.on(vendor).envs(settings.iter().map(|name| (name, "1")))).ok().stdout
            == "shared\n"
    };
    assert!(shares(Vendor::Hip, &["TEST_GPU_HMM", "TEST_GPU_INTEGRATED"]));
    assert!(shares(Vendor::Hip, &["TEST_GPU_HMM", "OMPX_APU_MAPS"]));
    assert!(!shares(Vendor::Hip, &["TEST_GPU_HMM"]));
    assert!(!shares(Vendor::Hip, &["TEST_GPU_INTEGRATED", "OMPX_APU_MAPS"]));
    assert!(!shares(Vendor::Cuda, &["TEST_GPU_HMM", "OMPX_APU_MAPS"]));
}

#[test]
fn unoptimized_regions_need_no_pcie_atomics() {
    let program = Program::build(Release::Clang22, &repository("tests/gpu/zero_copy.c"), &["-O0"]);
    let file = std::fs::read(&program.path).unwrap();
    assert!(file.windows(22).any(|bytes| bytes == b"hidden_hostcall_buffer"));
    run(program.on(Vendor::Hip).env("TEST_GPU_NO_PCIE_ATOMICS", "1")).ok();
}

#[test]
fn a_stack_that_hip_would_cap_gets_a_warning() {
    let program = Program::named("zero_copy.c");
    let mut command = program.on(Vendor::Hip);
    command.env("TEST_GPU_VERSION", "60342134").env("LIBOMPTARGET_STACK_SIZE", "64K");
    run(&mut command).ok().complained(&["ignores LIBOMPTARGET_STACK_SIZE", "ROCm 6.4"]);
}

#[test]
fn no_kernel_is_loaded_behind_a_deferred_one() {
    let program = Program::named("deferred_kernel_waits_for_the_next.c");
    run(program.on(Vendor::Cuda).env("TEST_GPU_WAITS_FOR_KERNELS", "cuModuleGetFunction")).ok();
}

#[test]
fn a_deferred_region_runs_once_if_libomp_does_not_poll() {
    let program = Program::named("libomp_does_not_poll.c");
    for vendor in VENDORS {
        assert_eq!(counted(&run(&mut program.on(vendor)).ok(), "launches"), 1);
    }
}
