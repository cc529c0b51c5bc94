//! SPIR-V devices as users meet them: the command, the C API, OpenMP and the example.

mod building;
mod rig;

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{davit, example, libdir};
use davit_test_level_zero::{Driver, assert_clean, spirv};
use davit_testkit::{compiler, llvm, repository, run, scratch, tool};
use rig::program;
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

#[test]
fn a_c_program_with_llvms_header_runs_a_kernel() {
    let folder = scratch();
    let image = spirv(&repository("tests/spirv/kernels.cl"), &[]);
    fs::write(folder.path().join("kernels.spv"), image).unwrap();
    let mut cc = compiler(&repository("tests/spirv/offload_api.c"));
    cc.arg("-I").arg(llvm("include/offload")).arg("-L").arg(llvm("lib"));
    run(cc.args(["-lLLVMOffload", "-o", "program"]).current_dir(&folder)).ok();
    for driver in Driver::ALL {
        let printed = assert_clean(run(&mut program(folder.path(), driver)).ok()).stdout;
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
    let mut command = program(folder.path(), Driver::Intel);
    let loaded =
        run(Driver::LevelZero.configure(&mut command).env("LD_DEBUG", "files")).ok().stderr;
    assert!(loaded.contains("libomptarget"), "{loaded}");
    assert!(!loaded.contains("libOpenCL") && !loaded.contains("libze_loader"), "{loaded}");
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
        let printed = run(program(folder.path(), driver).arg("image")).ok().stdout;
        assert!(printed.contains("work-item 3 of group 1 heard 9\n"), "{printed}");
        assert!(printed.ends_with("squares: [0, 1, 4, 9]\n") && printed.lines().count() == 5);
    }
}
