//! What works: the conformance suite, and what only GPUs have.

use std::process::Command;

use davit::{Args, Arguments, Grid, MemoryKind};
use davit_conformance::{Images, assert_conforms};
use davit_gpu_rig::{Vendor, assert_no_leak, counted, in_children};
use davit_testkit::{repository, run, scratch};

use super::{give_back_memory, gpus, image, load, with_kernels};

fn conform(vendor: Vendor) {
    let [compute, symbols, rpc] = ["compute", "symbols", "rpc"].map(|name| image(vendor, name));
    // No variable of that cubin holds the function's address.
    let unsupported: &[_] = if vendor == Vendor::Cuda { &["function addresses"] } else { &[] };
    // The second device, so that nothing works only because the first is current by default.
    let device = gpus(vendor)[1];
    assert_conforms(device, Some(Images { compute, symbols, rpc }), unsupported);
    give_back_memory(vendor);
}

#[test]
fn the_suite_passes_on_real_images() {
    for child in in_children(with_kernels, conform) {
        assert!(counted(&child, "launches") > 20);
        assert_no_leak(&child);
    }
}

#[test]
fn the_embedded_kernels_pass() {
    in_children(with_kernels, |vendor| {
        let device = gpus(vendor)[0];
        assert_conforms(device, Images::embedded_for(device), &[]);
    });
}

#[test]
fn the_embedded_kernels_are_current() {
    let (folder, targets) = (scratch(), ["ptx", "gfx90a", "spirv64"]);
    run(Command::new(repository("scripts/build-gpu-kernels")).arg(folder.path()).args(targets))
        .ok();
    for target in targets {
        let kept = repository("crates/davit-conformance/images").join(target);
        let same = run(Command::new("diff").arg("-rq").arg(kept).arg(folder.path().join(target)));
        assert!(same.status.success(), "run scripts/build-gpu-kernels: {}", same.stdout);
    }
}

#[test]
fn every_listed_amd_gpu_has_embedded_kernels() {
    if let Some(vendor) = Vendor::of_child() {
        let device = gpus(vendor)[0];
        let images = Images::embedded_for(device).unwrap();
        return [images.compute, images.symbols, images.rpc]
            .iter()
            .for_each(|i| device.check_image(i).unwrap());
    }
    for target in
        ["gfx906", "gfx908", "gfx942:sramecc+:xnack+", "gfx950", "gfx1030", "gfx1151", "gfx1201"]
    {
        run(Vendor::Hip.child().env("TEST_GPU_ARCHITECTURE", target)).ok();
    }
}

#[test]
fn arguments_reach_a_driver_that_cannot_describe_parameters() {
    if let Some(vendor) = Vendor::of_child() {
        let device = gpus(vendor)[0];
        let values = device.buffer_from(&[1_u32, 2]).unwrap();
        let add = load(device, image(vendor, "compute")).unwrap().kernel("add").unwrap();
        let block = Args::new().value(10_u32).buffer(&values);
        for arguments in [block.as_arguments(), Arguments::Words(&[100, values.address() as u64])] {
            // SAFETY: the arguments match, and there is an element for each work-item.
            unsafe { add.run(&Grid::new([1], [2]), arguments) }.unwrap();
        }
        return assert_eq!(device.create_queue().unwrap().read(&values).unwrap(), [111, 112]);
    }
    let mut child = Vendor::Cuda.child();
    with_kernels(Vendor::Cuda, &mut child);
    assert_eq!(counted(&run(child.env("TEST_GPU_VERSION", "12020")).ok(), "launches"), 2);
}

#[test]
fn functions_are_called_through_their_addresses() {
    in_children(with_kernels, |vendor| {
        let device = gpus(vendor)[0];
        let program = load(device, image(vendor, "extra")).unwrap();
        let (queue, value) =
            (device.create_queue().unwrap(), device.buffer_from(&[14_u32]).unwrap());
        let args =
            Args::new().value(program.symbol("thrice").unwrap().address as u64).buffer(&value);
        // SAFETY: the arguments match.
        unsafe { queue.launch(&program.kernel("apply").unwrap(), &Grid::SINGLE, &args) }.unwrap();
        assert_eq!(queue.read(&value).unwrap(), [42]);
    });
}

#[test]
fn constructors_run_once_after_the_set_up_and_destructors_at_unloading() {
    in_children(with_kernels, |vendor| {
        let device = gpus(vendor)[0];
        let (queue, log) = (device.create_queue().unwrap(), device.buffer_from(&[0_u32]).unwrap());
        let set_up = |program: &davit::Program| {
            queue.write(&program.global::<u64>("log_address")?, [log.address() as u64])?;
            queue.synchronize()
        };
        // SAFETY: the image is the test's own.
        let program = unsafe { device.load_with(image(vendor, "extra"), set_up) }.unwrap();
        assert_eq!(queue.read(&log).unwrap(), [12]);
        drop(program);
        assert_eq!(queue.read(&log).unwrap(), [123]);
    });
}

#[test]
fn a_kernel_gets_all_the_shared_memory_of_the_device() {
    in_children(with_kernels, |vendor| {
        let device = gpus(vendor)[0];
        let (queue, values) =
            (device.create_queue().unwrap(), device.buffer_from(&[1_u32, 2]).unwrap());
        let kernel =
            load(device, image(vendor, "compute")).unwrap().kernel("reverse_groups").unwrap();
        let all = device.info().shared_memory_bytes;
        assert!(all > 48 << 10 && kernel.best_group_items(all).unwrap() == 1024);
        let grid = Grid::new([1], [2]).with_shared_bytes(all);
        // SAFETY: the arguments match, and there is an element for each work-item.
        unsafe { queue.launch(&kernel, &grid, &Args::new().buffer(&values)) }.unwrap();
        assert_eq!(queue.read(&values).unwrap(), [2, 1]);
    });
}

#[test]
fn a_kernel_frees_more_than_the_pool_keeps_without_a_deadlock() {
    let small_device = |vendor, command: &mut Command| {
        with_kernels(vendor, command.env("TEST_GPU_MEMORY", "67108864"))
    };
    in_children(small_device, |vendor| {
        let device = gpus(vendor)[0];
        let (queue, rounds) =
            (device.create_queue().unwrap(), device.buffer_from(&[0_u32]).unwrap());
        device.set_limit(davit::Limit::Heap, 8 << 20).unwrap();
        let churn = load(device, image(vendor, "extra")).unwrap().kernel("churn").unwrap();
        // SAFETY: the arguments match.
        unsafe {
            queue.launch(&churn, &Grid::SINGLE, &Args::new().value(8_u64 << 20).buffer(&rounds))
        }
        .unwrap();
        assert_eq!(queue.read(&rounds).unwrap(), [20]);
    });
}

#[test]
fn devices_copy_to_each_other_with_and_without_a_link() {
    let three = |_, command: &mut Command| {
        _ = command.env("TEST_GPU_DEVICES", "3").env("TEST_GPU_TRACE", "calls")
    };
    let children = in_children(three, |vendor| {
        let [source, linked, unlinked] = *gpus(vendor) else { panic!() };
        let from = source.buffer_from(&[7_u8; 100]).unwrap();
        for device in [linked, linked, unlinked] {
            let to = device.buffer::<u8>(MemoryKind::Device, 100).unwrap();
            // SAFETY: both buffers have this size.
            unsafe { device.copy_from_peer_raw(to.address(), source, from.address(), 100) }
                .unwrap();
            assert_eq!(device.create_queue().unwrap().read(&to).unwrap(), [7; 100]);
        }
    });
    children
        .iter()
        .for_each(|child| assert_eq!(child.stderr.matches("EnablePeerAccess").count(), 1));
}

#[test]
fn alignments_patterns_and_boxes_beyond_the_drivers_own_calls() {
    for child in in_children(
        |_, _| {},
        |vendor| {
            let device = gpus(vendor)[0];
            for kind in [MemoryKind::Device, MemoryKind::Host, MemoryKind::Managed] {
                assert!(
                    device.allocate(kind, 100, 1 << 16).unwrap().address().is_multiple_of(1 << 16)
                );
            }
            let (queue, bytes) =
                (device.create_queue().unwrap(), device.buffer_from(&[0_u8; 300_002]).unwrap());
            for pattern in
                [&[1, 2][..], &[1, 2, 3], &[1, 2, 3, 4], &[9; 12], &[5, 6].repeat(50_000)]
            {
                // SAFETY: the range is within the buffer.
                unsafe { queue.fill_raw(bytes.address() + 1, 300_000, pattern) }.unwrap();
                let expected = [&[0], &pattern.repeat(300_000 / pattern.len())[..], &[0]].concat();
                assert!(queue.read(&bytes).unwrap() == expected, "a pattern of {}", pattern.len());
            }
            // The test libcuda refuses these pitches within a device, as the real one may.
            let (to, from) = (bytes.address() + 101, bytes.address());
            let row = davit::Transfer { direction: davit::Direction::OnDevice, to, from, bytes: 1 };
            let copy = davit::StridedTransfer {
                row,
                counts: [3, 1],
                to_strides: [1, 0],
                from_strides: [3, 0],
            };
            // SAFETY: all rows are within the buffer.
            unsafe { queue.copy_strided_raw(&copy) }.unwrap();
            assert_eq!(queue.read(bytes.slice(100..105).unwrap()).unwrap(), [6, 0, 5, 6, 6]);
            drop((queue, bytes));
            device.release_cached_memory();
        },
    ) {
        assert_no_leak(&child);
    }
}

#[test]
fn the_driver_is_asked_for_free_memory_and_given_prefetches() {
    let traced = |_, command: &mut Command| _ = command.env("TEST_GPU_TRACE", "calls");
    let children = in_children(traced, |vendor| {
        let device = gpus(vendor)[1];
        let before = device.free_bytes().unwrap();
        let held = device.buffer::<u8>(MemoryKind::Device, 1 << 20).unwrap();
        assert!((1 << 20..2 << 20).contains(&(before - device.free_bytes().unwrap())));
        let (queue, managed) =
            (device.create_queue().unwrap(), device.buffer::<u8>(MemoryKind::Managed, 64).unwrap());
        queue.prefetch(&managed, davit::Destination::Device).unwrap();
        // The driver refuses this one, as it is not managed.
        queue.prefetch_raw(held.address()..held.address() + 8, davit::Destination::Host).unwrap();
        queue.synchronize().unwrap();
        drop(held);
        assert_eq!(device.free_bytes().unwrap(), before, "the pool's memory is free too");
    });
    children
        .iter()
        .for_each(|child| assert_eq!(child.stderr.matches("MemPrefetchAsync").count(), 2));
}
