//! Where the vendors' drivers do less than one would expect.

use std::process::Command;

use davit::{Args, Direction, ErrorKind, Grid, Limit, MemoryKind, Reply, Transfer};
use davit_conformance::Images;
use davit_gpu_rig::{Vendor, in_children, kernel_image};
use davit_testkit::{llvm, run, scratch};

use super::{assert_says, driver, gpus, image, load, platform, with_kernels};

/// Runs the body on both vendors' drivers, with these settings.
fn with_settings(settings: &[(&str, &str)], body: impl FnOnce(Vendor)) {
    let set_up = |vendor, command: &mut Command| {
        with_kernels(
            vendor,
            command.envs(settings.iter().map(|(name, value)| (format!("TEST_GPU_{name}"), value))),
        );
    };
    in_children(set_up, body);
}

#[test]
fn a_kernel_allocates_without_a_driver_call_on_cuda() {
    with_settings(&[("WAITS_FOR_KERNELS", "cuMemAlloc_v2")], |vendor| {
        let device = gpus(vendor)[0];
        let churn = load(device, image(vendor, "extra")).unwrap().kernel("churn").unwrap();
        let rounds = |bytes: u64| {
            let rounds = device.buffer_from(&[0_u32]).unwrap();
            let args = Args::new().value(bytes).buffer(&rounds);
            // SAFETY: the arguments match.
            unsafe { churn.run(&Grid::SINGLE, args.as_arguments()) }.unwrap();
            device.create_queue().unwrap().read(&rounds).unwrap()[0]
        };
        assert_eq!([64 << 20, 1 << 40].map(rounds), [20, 0]);
    });
}

#[test]
fn the_heap_of_cuda_has_the_size_that_was_set() {
    with_settings(&[], |vendor| {
        let device = gpus(vendor)[0];
        device.set_limit(Limit::Heap, 1 << 20).unwrap();
        let churn = load(device, image(vendor, "extra")).unwrap().kernel("churn").unwrap();
        let (queue, rounds) =
            (device.create_queue().unwrap(), device.buffer_from(&[0_u32]).unwrap());
        for bytes in [1_u64 << 20, 2 << 20] {
            // SAFETY: the arguments match.
            unsafe {
                queue.launch(&churn, &Grid::SINGLE, &Args::new().value(bytes).buffer(&rounds))
            }
            .unwrap();
        }
        assert_eq!(queue.read(&rounds).unwrap(), [if vendor == Vendor::Cuda { 20 } else { 40 }]);
    });
}

#[test]
fn pinned_and_managed_memory_leave_the_devices_own_free() {
    with_settings(&[("MEMORY", "67108864")], |vendor| {
        let allocate = |kind| gpus(vendor)[0].allocate(kind, 48 << 20, 8);
        let _held = [MemoryKind::Host, MemoryKind::Managed, MemoryKind::Device]
            .map(|kind| allocate(kind).unwrap());
        assert_says(
            allocate(MemoryKind::Device),
            ErrorKind::OutOfMemory,
            &["50331648 of the device's 67108864"],
        );
    });
}

#[test]
fn a_callback_copies_while_its_kernel_runs() {
    const READ: u32 = 0x7500_0001;
    with_settings(&[("WAITS_FOR_KERNELS", "hipMemcpyAsync")], |vendor| {
        let device = gpus(vendor)[0];
        let (cell, answer) =
            (device.buffer_from(&[77_u64]).unwrap(), device.buffer_from(&[0_u64]).unwrap());
        let from = cell.address();
        platform(vendor).register_rpc_callback(move |port| {
            let mut value = 0_u64;
            let (direction, to) = (Direction::ToHost, &raw mut value as usize);
            // SAFETY: both sides are a word, and the cell outlives the kernel.
            unsafe { device.copy_raw(&Transfer { direction, to, from, bytes: 8 }) }?;
            let queued = device.create_queue()?.read(&cell);
            match vendor {
                Vendor::Cuda => assert_eq!(queued?, [77]),
                Vendor::Hip => assert_says(queued, ErrorKind::Deadlock, &["RPC callback", "queue"]),
            }
            port.reply(|packet| packet[0] = value).map(|()| Reply::Handled)
        });
        let ask = load(device, image(vendor, "rpc")).unwrap().kernel("ask").unwrap();
        // SAFETY: the arguments match.
        unsafe { ask.run(&Grid::SINGLE, Args::new().value(READ).buffer(&answer).as_arguments()) }
            .unwrap();
        assert_eq!(device.create_queue().unwrap().read(&answer).unwrap(), [77]);
    });
}

#[test]
fn each_resident_warp_has_a_port() {
    with_settings(&[("UNITS", "100")], |vendor| {
        let device = gpus(vendor)[0];
        let program = load(device, image(vendor, "rpc")).unwrap();
        let (from, mut ports) = (program.symbol("__llvm_rpc_client").unwrap().address, 0_u32);
        let (direction, to) = (Direction::ToHost, &raw mut ports as usize);
        // SAFETY: the client starts with this number.
        unsafe { device.copy_raw(&Transfer { direction, to, from, bytes: 4 }) }.unwrap();
        let room =
            if program.symbol("__llvm_rpc_client").unwrap().bytes == 552 { 4096 } else { 16384 };
        assert_eq!(ports, (100 * 2048 / device.info().lanes).min(room));
    });
}

#[test]
fn llvm_19s_client_is_refused_by_name() {
    with_settings(&[], |vendor| {
        let folder = scratch();
        let source = folder.path().join("old.c");
        std::fs::write(
            &source,
            "__attribute__((visibility(\"protected\"))) void *__llvm_libc_rpc_client;",
        )
        .unwrap();
        let image = kernel_image(&source, super::PROCESSORS[vendor as usize]);
        assert_says(
            load(gpus(vendor)[0], &image),
            ErrorKind::IncompatibleImage,
            &["LLVM 19", "C library"],
        );
    });
}

#[test]
fn memory_from_the_driver_outlives_a_registration() {
    with_settings(&[], |vendor| {
        let device = gpus(vendor)[0];
        let pinned = device.allocate(MemoryKind::Host, 64, 8).unwrap();
        // SAFETY: the memory outlives the registration.
        drop(unsafe { device.register_raw(pinned.address(), 64) }.unwrap());
        let names = ["cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer"];
        assert_eq!(driver::get(vendor, names, pinned.address()), pinned.address());
    });
}

/// Runs the body on HIP alone.
fn on_hip(settings: &[(&str, &str)], body: impl FnOnce(davit::Device)) {
    match Vendor::of_child() {
        Some(vendor) => body(gpus(vendor)[0]),
        None => _ = run(Vendor::Hip.child().envs(settings.iter().copied())).ok(),
    }
}

#[test]
fn kernels_are_found_in_each_object_of_a_code_object() {
    on_hip(&[], |device| {
        let folder = scratch();
        let mut link = Command::new(llvm("bin/ld.lld"));
        for name in ["first", "second"] {
            let source = format!("{name}.cl");
            std::fs::write(
                folder.path().join(&source),
                format!("kernel void {name}(int unused) {{}}"),
            )
            .unwrap();
            let mut clang = Command::new(llvm("bin/clang"));
            clang.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-c", &source]);
            run(clang.current_dir(&folder)).ok();
            link.arg(format!("{name}.o"));
        }
        run(link.args(["-shared", "-o", "image"]).current_dir(&folder)).ok();
        let program = load(device, &std::fs::read(folder.path().join("image")).unwrap()).unwrap();
        assert_eq!(
            ["first", "second"].map(|name| program.kernel(name).unwrap().argument_bytes()),
            [Some(4); 2]
        );
    });
}

#[test]
fn rocm_6_3_has_no_large_stack_and_no_generic_target() {
    on_hip(&[("TEST_GPU_VERSION", "60342134"), ("TEST_GPU_ARCHITECTURE", "gfx1030")], |device| {
        device.set_limit(Limit::Stack, 16 << 10).unwrap();
        assert_says(
            device.set_limit(Limit::Stack, 64 << 10),
            ErrorKind::Unsupported,
            &["ROCm 6.4"],
        );
        assert!(Images::embedded_for(device).is_none());
    });
}
