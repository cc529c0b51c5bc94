//! SPIR-V devices as users meet them: the command, the C API, OpenMP and the example.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{davit, example, libdir};
use davit_test_level_zero::{Driver, assert_clean, spirv};
use davit_testkit::{TempDir, compiler, limited, llvm, repository, run, scratch, tool};
use serde_json::Value;

/// Gives the command both OpenCL drivers, a broken one, and Level Zero.
fn with_every_driver<'a>(command: &'a mut Command, vendors: &Path) -> &'a mut Command {
    for icd in ["intel/etc/OpenCL/vendors/intel-ocl-cpu.icd", "pocl/etc/OpenCL/vendors/pocl.icd"] {
        fs::copy(tool(icd), vendors.join(Path::new(icd).file_name().unwrap())).unwrap();
    }
    fs::write(vendors.join("broken.icd"), "/dev/null").unwrap();
    Driver::LevelZero.configure(Driver::Intel.configure(command)).env("OCL_ICD_VENDORS", vendors)
}

fn listed(command: &mut Command) -> (Vec<String>, String) {
    let list: Value = serde_json::from_str(&run(command).ok().stdout).unwrap();
    let platform = |device: &Value| device["platform"].as_str().unwrap().to_owned();
    (
        list["devices"].as_array().unwrap().iter().map(platform).collect(),
        list["unavailable"].to_string(),
    )
}

fn devices() -> Command {
    let mut command = davit();
    command.args(["devices", "--json"]).env("DAVIT_CPU_DEVICES", "1");
    command
}

#[test]
fn devices_lists_every_driver() {
    let (platforms, _) = listed(with_every_driver(&mut devices(), scratch().path()));
    assert!(platforms.ends_with(&["level-zero", "opencl", "opencl", "cpu"].map(String::from)));
}

#[test]
fn a_broken_driver_leaves_the_other_platforms() {
    let folder = scratch();
    let mut command = devices();
    with_every_driver(&mut command, folder.path()).env("ZE_TEST_DRIVER_IS_BROKEN", "1");
    let (platforms, reasons) = listed(&mut command);
    assert!(platforms.ends_with(&["opencl", "opencl", "cpu"].map(String::from)));
    assert!(reasons.contains("the Level Zero loader found no driver"), "{reasons}");

    fs::write(folder.path().join("libOpenCL.so.1"), "not a library").unwrap();
    let (platforms, reasons) =
        listed(Driver::LevelZero.configure(devices().env("LD_LIBRARY_PATH", folder.path())));
    assert!(platforms.ends_with(&["level-zero", "cpu"].map(String::from)));
    assert!(reasons.contains("libOpenCL.so.1: file too short"), "{reasons}");
}

fn program(folder: &TempDir, driver: Driver) -> Command {
    let mut command = limited("./program");
    driver.configure(command.current_dir(folder).env("LD_LIBRARY_PATH", libdir()));
    command
}

#[test]
fn a_c_program_with_llvms_header_runs_a_kernel() {
    let folder = scratch();
    let image = spirv(&repository("tests/spirv/kernels.cl"), &[]);
    fs::write(folder.path().join("kernels.spv"), image).unwrap();
    let mut cc = compiler(&repository("tests/spirv/offload_api.c"));
    cc.arg("-I").arg(llvm("include/offload")).arg("-L").arg(llvm("lib"));
    run(cc.args(["-lLLVMOffload", "-o", "program"]).current_dir(&folder)).ok();
    for driver in Driver::ALL {
        let printed = assert_clean(run(&mut program(&folder, driver)).ok()).stdout;
        assert!(printed.starts_with("1099511627776\n"), "{printed}");
        assert!(printed.contains("24 bytes of arguments, not 20"), "{printed}");
        assert!(printed.contains("the driver has shut down"), "{printed}");
    }
}

#[test]
fn the_example_runs_on_each_device() {
    let folder = scratch();
    let image = folder.path().join("matrix.spv");
    fs::write(&image, spirv(&repository("examples/matrix.c"), &[])).unwrap();
    let mut command = example("matrix");
    let printed =
        assert_clean(run(with_every_driver(command.arg(image), folder.path())).ok()).stdout;
    for line in ["group (7, 7) says: the last element is 757\n", "all 16384 elements are right\n"] {
        assert_eq!(printed.matches(line).count(), 3, "{printed}");
    }
}

#[test]
fn a_cpu_program_opens_no_driver() {
    let folder = scratch();
    let mut cc = compiler(&repository("tests/spirv/serial.c"));
    run(cc.args(davit_testkit::OPENMP_FLAGS).args(["-o", "program"]).current_dir(&folder)).ok();
    let mut command = program(&folder, Driver::Intel);
    let loaded =
        run(Driver::LevelZero.configure(&mut command).env("LD_DEBUG", "files")).ok().stderr;
    assert!(loaded.contains("libomptarget"), "{loaded}");
    assert!(!loaded.contains("libOpenCL") && !loaded.contains("libze_loader"), "{loaded}");
}

#[test]
fn serial_openmp_regions_run_once_each() {
    let folder = scratch();
    let mut runtime = Command::new(llvm("bin/clang++"));
    runtime.args(["--target=spirv64-intel", "-ffreestanding", "-O2", "-c", "-emit-llvm"]);
    run(runtime.arg(repository("examples/serial_runtime.cpp")).current_dir(&folder)).ok();
    let mut path = std::env::var_os("PATH").unwrap();
    path.extend([":".as_ref(), tool("pocl/bin").as_os_str()]);
    let mut cc = Command::new(llvm("bin/clang"));
    cc.args(["-O2", "-fopenmp", "-fopenmp-targets=spirv64-intel", "-o", "program"]);
    cc.arg("--libomptarget-spirv-bc-path=serial_runtime.bc")
        .arg(repository("tests/spirv/serial.c"));
    run(cc.env("PATH", path).current_dir(&folder)).ok();
    for driver in Driver::ALL {
        let finished = run(program(&folder, driver).env("OMP_TARGET_OFFLOAD", "mandatory")).ok();
        assert!(!finished.stderr.contains("VIOLATION"), "{finished:?}");
        assert_eq!(finished.stdout, "devices 1 on host 0 sum 3713 weight 101\nruns 2\n");
    }
}

/// PoCL would interleave their calls at each loop, and deadlock.
#[test]
fn every_work_item_of_a_group_prints() {
    let folder = scratch();
    fs::write(folder.path().join("image"), spirv(&repository("examples/squares.c"), &[])).unwrap();
    let mut cc = compiler(&repository("examples/host.c"));
    cc.arg("-I").arg(libdir().join("include")).arg("-L").arg(libdir());
    run(cc.args(["-lLLVMOffload", "-o", "program"]).current_dir(&folder)).ok();
    for driver in [Driver::Intel, Driver::Pocl] {
        let printed = run(program(&folder, driver).arg("image")).ok().stdout;
        assert!(printed.contains("work-item 3 of group 1 heard 9\n"), "{printed}");
        assert!(printed.ends_with("squares: [0, 1, 4, 9]\n") && printed.lines().count() == 5);
    }
}
