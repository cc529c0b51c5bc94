//! Wrong images, absent and old drivers, exhausted memory, faults, and every call failing in turn.

use std::process::Command;

use davit::{Args, Arguments, ErrorKind, Grid, MemoryKind};
use davit_conformance::Images;
use davit_gpu_rig::{VENDORS, Vendor, assert_no_leak, counted, in_children, kernel_image};
use davit_testkit::{repository, run, tool};

use super::{assert_says, give_back_memory, gpus, image, load, platform, with_kernels};

#[test]
fn a_wrong_image_names_both_architectures_and_the_flag() {
    in_children(with_kernels, |vendor| {
        let device = gpus(vendor)[0];
        let (here, newer, other, other_name) = match vendor {
            Vendor::Cuda => ("sm_80", "sm_90", Vendor::Hip, "AMD"),
            Vendor::Hip => ("gfx90a", "gfx1100", Vendor::Cuda, "NVIDIA"),
        };
        let flag = format!("--offload-arch={here}");
        let refused = |image: &[u8], texts: &[&str]| {
            assert_says(
                load(device, image),
                ErrorKind::IncompatibleImage,
                &[texts, &[&flag]].concat(),
            );
        };
        let source = repository("crates/davit-conformance/kernels/symbols.c");
        refused(
            &kernel_image(&source, newer),
            &[&format!("is for {newer} and the device is {here}")],
        );
        refused(image(other, "symbols"), &[other_name]);
        assert_says(
            load(device, b"BC\xc0\xde\x35\x14\0\0"),
            ErrorKind::InvalidImage,
            &["names no target"],
        );
    });
}

#[test]
fn a_damaged_image_is_refused_before_the_driver_reads_past_its_end() {
    in_children(with_kernels, |vendor| {
        let (device, whole) = (gpus(vendor)[0], image(vendor, "extra"));
        for bytes in (0..whole.len()).step_by(61).chain([whole.len() - 1]) {
            assert_says(device.check_image(&whole[..bytes]), ErrorKind::InvalidImage, &["damaged"]);
        }
        // Whatever the verdict on a changed byte, reaching it must not panic.
        let mut changed = whole.to_vec();
        let refusals = (0..whole.len()).step_by(7).filter(|&at| {
            changed[at] ^= 0xa5;
            let is_refused = device.check_image(&changed).is_err();
            changed[at] = whole[at];
            is_refused
        });
        assert!(refusals.count() > 10);
        if vendor == Vendor::Cuda {
            let ptx = b".version 7.4\n.target sm_70\n.address_size 64\n.entry k() { frobnicate; }";
            assert_says(load(device, ptx), ErrorKind::BuildFailed, &["line 4", "frobnicate"]);
        }
    });
}

#[test]
fn an_old_driver_is_named() {
    let Some(vendor) = Vendor::of_child() else {
        for (vendor, version, text) in [
            (Vendor::Cuda, "10020", "too old: it supports CUDA 10.2, and 11.4 or later is needed"),
            (Vendor::Cuda, "11080", "too old: it supports CUDA 11 and the image needs CUDA 12"),
            (Vendor::Cuda, "11080", "too old: it supports CUDA 11.8, and the image's PTX is newer"),
            (Vendor::Hip, "40500000", "too old: it supports ROCm 4.5, and 5.2 or later is needed"),
            (
                Vendor::Hip,
                "60100000",
                "version 6 needs ROCm 6.3, and this is 6.1; build with -mcode",
            ),
        ] {
            let mut child = vendor.child();
            with_kernels(vendor, &mut child);
            run(child.env("TEST_GPU_VERSION", version)).ok().complained(&[text]);
        }
        return;
    };
    for image in [image(vendor, "symbols"), b".version 8.0\n.target sm_70\n"] {
        eprintln!(
            "{}",
            platform(vendor).devices().and_then(|all| load(all[0], image)).unwrap_err()
        );
    }
}

#[test]
fn the_vendors_real_libraries_have_every_function_and_say_that_there_is_no_gpu() {
    let Some(vendor) = Vendor::of_child() else {
        // Without a device, the start is the last step, and it comes after every lookup.
        let mut hip = Vendor::Hip.child();
        hip.env("LD_LIBRARY_PATH", tool("hip/lib")).env("HIP_VISIBLE_DEVICES", "");
        run(&mut hip).ok().complained(&["the driver finds no GPU"]);
        let mut cuda = Vendor::Cuda.child();
        run(cuda.env("LD_PRELOAD", tool("cuda/lib64/stubs/libcuda.so")))
            .ok()
            .complained(&["error 34"]);
        return;
    };
    eprintln!("{}", platform(vendor).devices().unwrap_err());
}

#[test]
fn exhausted_memory_and_wrong_arguments_are_errors() {
    let small_device = |vendor, command: &mut Command| {
        with_kernels(vendor, command.env("TEST_GPU_MEMORY", "1000000"))
    };
    in_children(small_device, |vendor| {
        let device = gpus(vendor)[0];
        let pinned = device.allocate(MemoryKind::Host, 4 << 20, 8);
        assert_says(
            pinned,
            ErrorKind::OutOfMemory,
            &["4194304 bytes of pinned host memory: out of memory"],
        );
        let add = load(device, image(vendor, "compute")).unwrap().kernel("add").unwrap();
        for (arguments, text) in [
            (Arguments::Block(&[0; 12]), "take 16 bytes"),
            (Arguments::Words(&[0]), "has 2 parameters"),
        ] {
            // SAFETY: the launch is refused.
            assert_says(
                unsafe { add.run(&Grid::SINGLE, arguments) },
                ErrorKind::InvalidSize,
                &["`add`", text],
            );
        }
        assert!(device.allocate(MemoryKind::Device, 1 << 19, 8).is_ok());
    });
}

#[test]
fn a_fault_names_its_kernel_whichever_call_meets_it() {
    in_children(with_kernels, |vendor| {
        let [device, other] = *gpus(vendor) else { panic!() };
        let (queue, program) =
            (device.create_queue().unwrap(), load(device, image(vendor, "compute")).unwrap());
        // SAFETY: on the test driver, the bad address is a fault of the device.
        unsafe {
            queue.launch(&program.kernel("nothing").unwrap(), &Grid::SINGLE, &Args::new()).unwrap();
            queue.synchronize().unwrap();
            queue
                .launch(&program.kernel("count").unwrap(), &Grid::SINGLE, &Args::new().value(8_u64))
                .unwrap();
        }
        let texts = ["the kernel `count` failed", "illegal memory access"];
        assert_says(queue.synchronize(), ErrorKind::KernelFault, &texts);
        assert_says(device.allocate(MemoryKind::Device, 8, 8), ErrorKind::KernelFault, &texts);
        assert!(other.buffer_from(&[1_u8]).is_ok());
    });
}

/// Uses every driver function that the backends have.
fn use_everything(vendor: Vendor) -> davit::Result<()> {
    let [device, other] = *platform(vendor).devices()? else { panic!() };
    let (queue, second) = (device.create_queue()?, device.create_queue()?);
    let program = load(device, image(vendor, "extra"))?;
    let (kernel, function) = (program.kernel("apply")?, program.symbol("thrice")?);
    kernel.best_group_items(50 << 10)?;
    device.set_limit(davit::Limit::Stack, 4096)?;
    let (value, pinned) =
        (device.buffer_from(&[1_u32; 6])?, device.buffer::<[u8; 3]>(MemoryKind::Host, 9)?);
    let managed = other.buffer::<u32>(MemoryKind::Managed, 6)?;
    let start = queue.record()?;
    queue.fill(&value, 0x0102_0304)?;
    queue.fill(&pinned, [1, 2, 3])?;
    // SAFETY: the arguments match, the buffers have these sizes, and the page is never freed.
    unsafe {
        queue.launch(
            &kernel,
            &Grid::SINGLE,
            &Args::new().value(function.address as u64).buffer(&value),
        )?;
        let end = queue.record()?;
        second.wait_for(&end)?;
        assert_eq!(second.read(value.slice(..2)?)?, [0x0306_090c, 0x0102_0304]);
        end.duration_since(&start)?;
        other.copy_from_peer_raw(managed.address(), device, value.address(), 24)?;
        device.register_raw(vec![0_u8; 64].leak().as_ptr() as usize, 64)?;
    }
    queue.synchronize()
}

#[test]
fn failing_each_call_in_turn_gives_an_error_and_no_leak() {
    if let Some(vendor) = Vendor::of_child() {
        let outcome = use_everything(vendor);
        give_back_memory(vendor);
        return eprintln!("outcome: {outcome:?}");
    }
    for vendor in VENDORS {
        let mut child = vendor.child();
        with_kernels(vendor, &mut child);
        let calls = counted(&run(&mut child).ok().complained(&["outcome: Ok"]), "calls");
        let mut reported = 0;
        for call in 1..=calls {
            let finished = run(child.env("TEST_GPU_FAIL_CALL", call.to_string())).ok();
            reported += u64::from(finished.stderr.contains("error 999 from"));
            // The driver does not report if it never started, nor have anything to leak.
            if !finished.stderr.contains("the driver cannot start") {
                assert_no_leak(&finished);
            }
        }
        assert!(calls > 60 && reported > calls / 2, "{reported} of {calls} failures were reported");
    }
}

#[test]
fn embedded_kernels_are_absent_for_an_unknown_gpu() {
    let unknown = |vendor: Vendor, command: &mut Command| {
        _ = command.env("TEST_GPU_ARCHITECTURE", ["sm_52", "gfx803"][vendor as usize])
    };
    in_children(unknown, |vendor| assert!(Images::embedded_for(gpus(vendor)[0]).is_none()));
}
