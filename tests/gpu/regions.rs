//! What only GPUs need of the OpenMP runtime.

use davit_gpu_rig::{VENDORS, Vendor, counted, twin, vendors_of};
use davit_testkit::{Release, compiler, repository, run, scratch};

use super::Program;
use crate::common;

#[test]
fn nowait_regions_overlap_on_streams_of_their_own() {
    let program = Program::named("nowait_regions_overlap.c");
    for vendor in VENDORS {
        assert_eq!(counted(&run(&mut program.on(vendor)).ok(), "overlap"), 12);
    }
}

#[test]
fn merged_copies_are_exact_and_so_are_observed_ones() {
    let program = Program::named("merged_copies_are_exact.c");
    for vendor in VENDORS {
        run(&mut program.on(vendor)).ok();
    }
    run(program.on(Vendor::Cuda).env("LIBOMPTARGET_INFO", "16")).ok().complained(&["info"]);
}

/// `records` is what the test driver says of the reduction's buffer.
fn check_environments(release: Release, records: &str) -> Program {
    let program = Program::build(release, &repository("tests/gpu/environments.cpp"), &[]);
    for &vendor in vendors_of(release) {
        let mut command = program.on(vendor);
        command.env("TEST_GPU_TRACE", "calls").env("LIBOMPTARGET_STACK_SIZE", " 8K");
        let finished = run(command.env("LIBOMPTARGET_HEAP_SIZE", "2 MiB")).ok().complained(&[
            "limit stack=8192",
            "groups=[32, 1, 1] size=[32, 1, 1] shared=0",
            "groups=[1, 1, 1] size=[64, 1, 1] shared=512",
            records,
        ]);
        // HIP would reserve that much for a heap of its own, which no region uses.
        assert_eq!(finished.stderr.contains("limit heap=2097152"), vendor == Vendor::Cuda);
        let mut lines: Vec<_> = finished.stdout.lines().collect();
        assert_eq!(lines.remove(0), "resident 42");
        lines.sort_unstable();
        assert_eq!(
            lines,
            ["1 on 0", "1 on 1", "2 on 0", "2 on 1"].map(|one| format!("destroyed {one}"))
        );
    }
    program
}

#[test]
fn images_with_llvm_19s_real_device_runtime_get_their_environments() {
    check_environments(Release::Clang19, "1024 reduction records of 8 bytes");
}

#[test]
fn images_of_llvm_23_get_their_environments() {
    check_environments(Release::Clang23, "32 reduction records of 8 bytes");
    let source = repository("tests/gpu/shared_memory_falls_back.c");
    let program = Program::build(Release::Clang23, &source, &["-fopenmp-version=61"]);
    let finished = run(program.on(Vendor::Cuda).env("TEST_GPU_TRACE", "calls")).exited_with(1);
    finished.complained(&[
        "fallback 2 to 3145728 bytes",
        "fallback 1 to 0 bytes",
        "1048576 bytes of shared memory",
        "falls_back.c:11",
    ]);
}

#[test]
fn images_of_llvm_22_get_their_environments() {
    let program = check_environments(Release::Clang22, "1024 reduction records of 8 bytes");
    let mut limited = program.on(Vendor::Cuda);
    limited
        .env("TEST_GPU_TRACE", "calls")
        .env("OMP_NUM_TEAMS", "3")
        .env("OMP_TEAMS_THREAD_LIMIT", "16");
    run(limited.env("LIBOMPTARGET_SHARED_MEMORY_SIZE", "64"))
        .ok()
        .complained(&["[3, 1, 1] size=[16, 1, 1] shared=64"]);
    let mut mistyped = program.on(Vendor::Cuda);
    run(mistyped.env("LIBOMPTARGET_STACK_SIZE", "lots"))
        .exited_with(1)
        .complained(&["STACK_SIZE is \"lots\""]);
}

#[test]
fn gpus_of_both_vendors_are_numbered_before_the_cpu() {
    let program = Program::named("failures.c");
    let backend_of = |device: &str| {
        let mut command = program.on(Vendor::Cuda);
        command.env_remove("HIP_VISIBLE_DEVICES").env("DAVIT_CPU_DEVICES", "1");
        let trace = run(command.env("TEST_GPU_TRACE", "calls").env("OMP_DEFAULT_DEVICE", device))
            .ok()
            .stderr;
        ["cuLaunchKernel", "hipModuleLaunchKernel"].map(|launch| trace.contains(launch))
    };
    assert_eq!(["1", "2", "4"].map(backend_of), [[true, false], [false, true], [false, false]]);
    let disabled = run(program.on(Vendor::Cuda).env("OMP_TARGET_OFFLOAD", "Disabled")).ok();
    assert_eq!(disabled.stderr, "", "the driver was opened");
}

#[test]
fn selftest_passes_on_each_backend() {
    let folder = scratch();
    for vendor in VENDORS {
        let source = |name| repository(&format!("crates/davit-conformance/kernels/{name}.c"));
        let twins = ["compute", "symbols", "rpc"].map(|name| twin(&source(name), folder.path()));
        let mut davit = common::davit();
        vendor.attach(&mut davit, &[]).env("TEST_GPU_TWINS", std::env::join_paths(twins).unwrap());
        let table = run(davit.args(["selftest", "--device", "0"])).ok().stdout;
        assert!(table.contains("device 0: Test") && table.contains(" 0 skipped"), "{table}");
    }
}

#[test]
fn ranks_share_the_gpus_before_any_gets_a_cpu_device() {
    let program = Program::named("default_device.c");
    let devices = ["0", "1", "2", "3"].map(|rank| {
        let mut command = program.on_runtime(Vendor::Cuda, common::libdir());
        run(command.env("DAVIT_BIND_DEVICE", "1").env("SLURM_LOCALID", rank)).ok().stdout
    });
    assert_eq!(devices, ["0 of 6\n", "1 of 6\n", "0 of 6\n", "1 of 6\n"]);
}

#[test]
fn counting_devices_early_leaves_a_later_plugin_its_gpu() {
    let source = repository("tests/gpu/counts_devices_before_opening_plugin.c");
    let program = Program::build(Release::Clang22, &source, &[]);
    // The program itself has no image, and then an empty one for the CPU.
    let mut plain = compiler(&source);
    plain.args(["-fopenmp", "-lomptarget", "-L"]).arg(common::libdir());
    for mut build in [plain, Release::Clang22.compiler(&source, common::libdir())] {
        run(build.arg("-o").arg(&program.path)).ok();
        let finished = run(&mut program.on_runtime(Vendor::Cuda, common::libdir())).ok();
        assert_eq!((&*finished.stdout, counted(&finished, "launches")), ("4, then 6\n", 1));
    }
}
