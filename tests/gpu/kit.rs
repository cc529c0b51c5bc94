//! The archive that qualifies a GPU machine.

use std::process::Command;

use davit_gpu_rig::Vendor;
use davit_testkit::{repository, run, scratch};

#[test]
fn the_kit_passes_on_the_test_driver_and_fails_without_a_gpu() {
    let folder = scratch();
    let mut build = Command::new(repository("kit/build"));
    build.arg(env!("CARGO_BIN_EXE_davit")).arg(folder.path().join("built")).arg("sm_80");
    run(build.env("KIT_SAMPLE", "1").env("DAVIT_CACHE_DIR", folder.path())).ok();
    let place = folder.path().join("somewhere else");
    std::fs::create_dir(&place).unwrap();
    run(Command::new("tar").args(["xf", "../built/davit-gpu-kit.tar.xz"]).current_dir(&place)).ok();

    let mut kit = Command::new(place.join("davit-gpu-kit/run"));
    Vendor::Cuda.attach(kit.current_dir(&place), &[]).env_remove("TEST_GPU_TRACE");
    run(kit.env("KIT_SOLVER_SIDE", "8").env("TEST_GPU_UNITS", "2").env("TEST_GPU_DEVICES", "1"))
        .ok();
    let report = || std::fs::read_to_string(place.join("davit-gpu-report.txt")).unwrap();
    assert!(
        report().contains("already present") && report().ends_with("13 passed, 0 failed\n"),
        "{}",
        report()
    );

    run(kit.env("TEST_GPU_FAIL_FUNCTION", "cuLaunchKernel=719")).exited_with(1);
    assert!(
        report().contains("FAILED  solver: status 1") && report().contains("launch failure"),
        "{}",
        report()
    );
    run(kit.env("CUDA_VISIBLE_DEVICES", "")).exited_with(1);
    assert!(report().contains("FAILED  device 0 is x86_64"), "{}", report());
}
