//! Building OpenMP programs for SPIR-V, with davit's device runtime and without.

use std::path::Path;
use std::process::Command;

use davit_test_level_zero::{Driver, lesser_opencl};
use davit_testkit::{Release, llvm, repository, run, scratch, tool};

use super::rig::{compiler, program};

const RELEASES: [Release; 2] = [Release::Clang22, Release::Clang23];

/// Builds `program` with plain clang, over the two functions that a serial region needs.
fn build_without_davit(source: &str, folder: &Path) {
    let mut runtime = Command::new(llvm("bin/clang++"));
    runtime.args(["--target=spirv64-intel", "-ffreestanding", "-O2", "-c", "-emit-llvm"]);
    run(runtime.arg(repository("tests/spirv/serial_runtime.cpp")).current_dir(folder)).ok();
    let mut cc = Command::new(llvm("bin/clang"));
    cc.args(["-O2", "-fopenmp", "-fopenmp-targets=spirv64-intel", "-o", "program"]);
    cc.arg("--libomptarget-spirv-bc-path=serial_runtime.bc").arg(repository(source));
    run(cc.env("COMPILER_PATH", tool("pocl/bin")).current_dir(folder)).ok();
}

#[test]
fn serial_regions_of_plain_clang_run_once_each() {
    let folder = scratch();
    build_without_davit("tests/spirv/serial.c", folder.path());
    for driver in Driver::ALL {
        let finished = run(&mut program(folder.path(), driver)).ok();
        assert!(!finished.stderr.contains("VIOLATION"), "{finished:?}");
        assert_eq!(finished.stdout, "devices 1 on host 0 sum 3713 weight 101\nruns 2\n");
    }
}

#[test]
fn a_kernel_that_plain_clang_has_emptied_is_refused() {
    let folder = scratch();
    build_without_davit("tests/spirv/emptied.c", folder.path());
    let finished = run(&mut program(folder.path(), Driver::Pocl)).exited_with(1);
    finished.complained(&["has emptied the kernel", "main_l4", "--offload-arch=spirv64"]);
}

#[test]
fn a_gpu_with_both_drivers_is_one_device() {
    let folder = scratch();
    run(&mut compiler(Release::Clang22, &repository("tests/spirv/serial.c"), folder.path())).ok();
    for (lack, devices) in [("identity", "devices 1 "), ("nothing", "devices 2 ")] {
        let mut command = program(folder.path(), Driver::LevelZero);
        Driver::LevelZero.configure(lesser_opencl(&mut command, lack, folder.path()));
        let printed = run(&mut command).ok().stdout;
        assert!(printed.starts_with(devices), "{printed}");
    }
}

#[test]
fn what_is_not_covered_fails_by_name() {
    let (folder, source) = (scratch(), repository("tests/spirv/uncovered.c"));
    for release in RELEASES {
        run(&mut compiler(release, &source, folder.path())).exited_with(1).complained(&[
            "the region at line 10, in `main`, uses `critical`",
            "line 13, in `main`, uses `fibonacci`, which is recursive",
            "line 15, in `main`, uses a call through a pointer",
            "line 17, in `main`, uses `rand`, which has no definition",
            "line 19, in `main`, uses `printf` with a format or a string that is no literal",
            "the variable `inside` starts as an address inside another",
        ]);
        run(compiler(release, &source, folder.path()).arg("-DTASK"))
            .exited_with(1)
            .complained(&["uses tasks"]);
        assert!(!folder.path().join("program").exists());
    }
}

#[test]
fn files_are_compiled_apart_and_a_region_prints() {
    let source = repository("tests/spirv/two_files.c");
    for (release, driver) in RELEASES.into_iter().zip([Driver::Intel, Driver::Pocl]) {
        let folder = tempfile::Builder::new().prefix("dé jà ").tempdir().unwrap();
        let compiler = || compiler(release, &source, folder.path());
        run(compiler().args(["-DLIB", "-c", "-O0", "-o", "shifted.o"])).ok();
        run(Command::new("ar").args(["rcs", "libshifted.a", "shifted.o"]).current_dir(&folder))
            .ok();
        run(compiler().args(["-L.", "-lshifted"]).env("TMPDIR", folder.path())).ok();
        let printed = run(&mut program(folder.path(), driver)).ok().stdout;
        assert_eq!(printed, "on the device: 8, 1099511627777, 2.5%\n");
    }
}
