//! Each thing that goes wrong on a GPU gives one clear message.

use davit_gpu_rig::{VENDORS, Vendor, counted};
use davit_testkit::{Finished, Release, repository, run};

use super::Program;

#[track_caller]
fn one_error(finished: Finished, texts: &[&str]) {
    let finished = finished.exited_with(1).complained(texts);
    assert_eq!(finished.stderr.matches("davit: ").count(), 1, "{finished:?}");
}

#[test]
fn faults_exhaustion_and_wrong_devices_are_explained() {
    let program = Program::named("failures.c");
    for vendor in VENDORS {
        let fault = ["__omp_offloading_", "_main_l12", "illegal memory access", "failures.c:12"];
        one_error(run(program.on(vendor).arg("fault")), &fault);
        let memory = ["out of memory for `values[0:length]`", "failures.c:11"];
        one_error(
            run(program.on(vendor).arg("memory").env("TEST_GPU_MEMORY", "100000000")),
            &memory,
        );
        // Other processes may have taken the memory, which only the driver knows.
        let refusal = ["cuMemAlloc_v2=2", "hipMalloc=2"][vendor as usize];
        one_error(run(program.on(vendor).env("TEST_GPU_FAIL_FUNCTION", refusal)), &memory);
    }
    for (vendor, architecture, old, texts) in [
        (
            Vendor::Cuda,
            "sm_90",
            "10020",
            ["is for sm_80 and the device is sm_90", "--offload-arch=sm_90"],
        ),
        (
            Vendor::Hip,
            "gfx942",
            "40500000",
            ["is for gfx90a and the device is gfx942", "--offload-arch=gfx942"],
        ),
    ] {
        // The program has a CPU image too, which gives a right result but not what the user meant.
        let mut command = program.on(vendor);
        command.env("TEST_GPU_ARCHITECTURE", architecture).env_remove("DAVIT_CPU_DEVICES");
        run(&mut command).ok().complained(&["warning"]).complained(&texts);
        run(command.env("DAVIT_CPU_DEVICES", "0"))
            .exited_with(1)
            .complained(&["error"])
            .complained(&texts);
        one_error(run(program.on(vendor).env("TEST_GPU_VERSION", old)), &["the driver is too old"]);
    }
}

#[test]
fn failing_each_call_in_turn_ends_in_the_right_result_or_in_one_message() {
    let program = Program::named("failures.c");
    for vendor in VENDORS {
        let calls = counted(&run(&mut program.on(vendor)).ok(), "calls");
        let mut errors = 0;
        for call in 1..=calls {
            let finished = run(program.on(vendor).env("TEST_GPU_FAIL_CALL", call.to_string()));
            if !finished.status.success() {
                one_error(finished, &["error 999 from"]);
                errors += 1;
            }
        }
        assert!(errors > calls / 2, "{errors} of {calls}");
    }
}

#[test]
fn offloading_after_the_driver_has_ended_is_explained() {
    let source = repository("tests/openmp/process/offload_from_destructor_function.c");
    let program = Program::build(Release::Clang22, &source, &[]);
    run(&mut program.on(Vendor::Hip)).exited_with(1).complained(&["its driver has shut down"]);
}

#[test]
fn a_thread_that_offloads_during_exit_neither_hangs_it_nor_changes_its_status() {
    let finished = run(&mut Program::named("joined_at_exit.c").on(Vendor::Hip)).exited_with(3);
    assert_eq!(finished.complained(&["still offloading"]).stdout, "joined\n");
}
