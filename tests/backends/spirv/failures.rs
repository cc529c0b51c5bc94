//! Bad input gets an error that names the cause, and the device stays usable.

use davit::Arguments;

use davit_test_level_zero::lesser_opencl;

use super::*;

#[test]
fn a_module_that_does_not_build_gives_the_log() {
    on_each_driver(|| {
        assert_refused(load(&image("unresolved.cl")), ErrorKind::BuildFailed, "defined_nowhere");
        assert_eq!(bump(&load(&image("kernels.cl")).unwrap()), Ok(13));
    });
}

#[test]
fn bad_modules_launches_and_sizes_are_refused() {
    on_each_driver(|| {
        let whole = image("kernels.cl");
        assert_refused(load(&whole[..whole.len() - 4]), ErrorKind::InvalidImage, "SPIR-V");
        let narrow = spirv(&repository("tests/spirv/kernels.cl"), &["--target=spirv32"]);
        assert_refused(load(&narrow), ErrorKind::IncompatibleImage, "spirv64");

        let program = load(&whole).unwrap();
        let [store, fixed, shapes] =
            ["store", "fixed", "shapes"].map(|n| program.kernel(n).unwrap());
        let refused = |outcome, text| assert_refused::<()>(outcome, ErrorKind::InvalidSize, text);
        refused(
            run(&store, Grid::SINGLE, Args::new().value(0_u64)),
            "takes 24 bytes of arguments, not 8",
        );
        // SAFETY: each is refused.
        unsafe {
            refused(store.run(&Grid::SINGLE, Arguments::Words(&[0])), "takes 3 arguments, not 1");
            refused(shapes.run(&Grid::SINGLE, Arguments::Words(&[0; 8])), "a word cannot hold");
        }
        refused(run(&fixed, Grid::new([1], [8]), Args::new()), "needs groups of [4, 2, 1]");
        refused(run(&fixed, Grid::new([1, 1], [4, 4]), Args::new()), "more than 8");
        assert_eq!(fixed.best_group_items(0), Ok(8));
        run(&fixed, Grid::new([3, 3], [4, 2]), Args::new()).unwrap();

        let too_many = device().info().max_allocation_bytes + 1;
        for kind in [MemoryKind::Device, MemoryKind::Host, MemoryKind::Managed] {
            assert_refused(device().allocate(kind, too_many, 8), ErrorKind::OutOfMemory, "bytes");
        }
        assert_eq!(bump(&program), Ok(13));
    });
}

#[test]
fn an_instruction_that_no_driver_knows_is_an_error() {
    on_each_driver(|| {
        const RETURN: [u8; 4] = [253, 0, 1, 0];
        let mut module = image("kernels.cl");
        let word = module.as_chunks_mut().0.iter_mut().rfind(|word| **word == RETURN).unwrap();
        word[1] = 0x7f;
        assert_refused(load(&module), ErrorKind::InvalidImage, "malformed");
    });
}

/// Runs the body on Intel's OpenCL, less what `lesser_opencl.c` takes away.
fn on_opencl_that_lacks(lack: &str, body: impl FnOnce()) {
    let folder = davit_testkit::scratch();
    let adjust =
        |command: &mut std::process::Command| _ = lesser_opencl(command, lack, folder.path());
    Driver::Intel.test_with(adjust, body);
}

#[test]
fn a_driver_without_shared_memory_names_the_extension() {
    on_opencl_that_lacks("memory", || {
        let extension = "cl_intel_unified_shared_memory";
        assert_refused(device().buffer_from(&[1]), ErrorKind::Unsupported, extension);
        assert_refused(load(&image("kernels.cl")), ErrorKind::Unsupported, extension);
    });
}

#[test]
fn a_driver_without_spirv_names_the_extension_and_still_has_memory() {
    on_opencl_that_lacks("spirv", || {
        assert_refused(load(&image("kernels.cl")), ErrorKind::Unsupported, "cl_khr_il_program");
        device().buffer_from(&[1]).unwrap();
    });
}

#[test]
fn a_lost_opencl_device_is_reported() {
    on_opencl_that_lacks("health", || {
        let outcome = bump(&load(&image("kernels.cl")).unwrap());
        assert_refused(outcome, ErrorKind::DeviceLost, "CL_DEVICE_NOT_AVAILABLE");
    });
}

#[test]
fn a_hung_opencl_device_is_lost_rather_than_out_of_memory() {
    on_opencl_that_lacks("progress", || {
        let outcome = bump(&load(&image("kernels.cl")).unwrap());
        assert_refused(outcome, ErrorKind::DeviceLost, "CL_OUT_OF_RESOURCES");
    });
}

#[test]
fn a_driver_without_atomics_on_host_memory_refuses_an_image_that_calls_the_host() {
    on_opencl_that_lacks("atomics", || {
        let images = davit_conformance::Images::embedded_for(device()).unwrap();
        assert_refused(
            load(images.rpc),
            ErrorKind::Unsupported,
            "concurrent atomics on host memory",
        );
    });
}
