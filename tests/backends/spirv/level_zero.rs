//! What only the Level Zero test driver can show: failures at any call, and native binaries.

use std::process::Command;

use davit::{Arguments, Backend, Direction, Reply, Transfer};
use davit_conformance::Images;
use davit_test_level_zero::{inject, unflushed_launches};
use davit_testkit::{compiler, limited, llvm, run as run_tool, scratch};

use super::*;

const DEVICE_LOST: u32 = 0x7000_0001;
const OUT_OF_DEVICE_MEMORY: u32 = 0x7000_0003;
const UNSUPPORTED_FEATURE: u32 = 0x7800_0003;

/// Uses every kind of object.
fn work(image: &[u8]) -> Result<()> {
    let program = load(image)?;
    let queues = [device().create_queue()?, device().create_queue()?];
    let values = device().buffer::<[u8; 3]>(MemoryKind::Device, 50_000)?;
    let start = queues[0].record()?;
    queues[0].fill(&values, [1, 2, 3])?;
    queues[1].wait_for(&queues[0].record()?)?;
    assert!(queues[1].read(&values)?.iter().all(|value| *value == [1, 2, 3]));
    queues[1].record()?.duration_since(&start)?;
    queues[0].synchronize()?;
    program.symbol("counter")?;
    assert_eq!(bump(&program)?, 13);
    Ok(())
}

/// Leaks and misuse on any of these paths show when the process ends.
#[test]
fn a_failure_of_any_call_is_reported_and_leaks_nothing() {
    for driver in [Driver::LevelZero, Driver::OldLevelZeroDriver] {
        driver.test(|| {
            let (image, mut failures) = (image("kernels.cl"), 0);
            device();
            for nth in 1.. {
                inject("*", nth, OUT_OF_DEVICE_MEMORY);
                let outcome = work(&image);
                let was_never_reached = inject("", 0, 0);
                device().release_cached_memory();
                match outcome {
                    Ok(()) if was_never_reached => break,
                    Ok(()) => {}
                    Err(_) => {
                        assert_refused(outcome, ErrorKind::OutOfMemory, "OUT_OF_DEVICE_MEMORY");
                        failures += 1;
                    }
                }
            }
            assert!(failures > 15, "{failures}");
        });
    }
}

#[test]
fn a_lost_device_fails_every_later_call_and_leaves_the_others() {
    Driver::LevelZero.test(|| {
        let program = load(&image("kernels.cl")).unwrap();
        let (queue, values) =
            (device().create_queue().unwrap(), device().buffer_from(&[0]).unwrap());
        queue.fill(&values, 1).unwrap();
        inject("zeCommandListHostSynchronize", 1, DEVICE_LOST);
        assert_refused(queue.synchronize(), ErrorKind::DeviceLost, "DEVICE_LOST");
        assert_refused(queue.read(&values), ErrorKind::DeviceLost, "DEVICE_LOST");
        assert_refused(bump(&program), ErrorKind::DeviceLost, "DEVICE_LOST");
        assert_refused(load(&image("kernels.cl")), ErrorKind::DeviceLost, "DEVICE_LOST");
        let cpu = davit::devices().find(|other| other.platform().backend() == Backend::Cpu);
        cpu.unwrap().buffer_from(&[1]).unwrap();
    });
}

#[test]
fn exhausted_memory_comes_back() {
    Driver::LevelZero.test(|| {
        let allocate = || device().allocate(MemoryKind::Managed, 400 << 20, 8);
        let held = [allocate().unwrap(), allocate().unwrap()];
        assert_refused(allocate(), ErrorKind::OutOfMemory, "zeMemAllocShared");
        drop(held);
        allocate().unwrap();
    });
}

#[test]
fn device_memory_is_made_resident_where_the_driver_can() {
    Driver::LevelZero.test(|| {
        let device = device();
        // A failed allocation is tried again. The driver has room for two blocks, if none leaks.
        let _held = [OUT_OF_DEVICE_MEMORY, UNSUPPORTED_FEATURE].map(|failure| {
            inject("zeContextMakeMemoryResident", 1, failure);
            let memory = device.allocate(MemoryKind::Device, 400 << 20, 8).unwrap();
            assert!(!inject("", 0, 0), "the memory was not made resident");
            memory
        });
    });
}

#[test]
fn a_variable_that_the_driver_did_not_keep_names_the_option() {
    Driver::LevelZero.test(|| {
        let program = load(&image("kernels.cl")).unwrap();
        inject("zeModuleGetGlobalPointer", 1, UNSUPPORTED_FEATURE);
        assert_refused(program.symbol("table"), ErrorKind::Unsupported, "-ze-take-global-address");
    });
}

#[test]
fn events_are_reused() {
    Driver::LevelZero.test(|| {
        let queue = device().create_queue().unwrap();
        queue.record().unwrap().wait().unwrap();
        inject("zeEventPoolCreate", 1, OUT_OF_DEVICE_MEMORY);
        for _ in 0..500 {
            drop(queue.record().unwrap());
            queue.synchronize().unwrap();
        }
        assert!(inject("", 0, 0), "a second pool was asked for");
    });
}

#[test]
fn a_native_binary_runs_with_or_without_its_spirv() {
    let cache = scratch();
    let body = || {
        // A cache entry ends in the driver's native binary.
        drop(load(&image("kernels.cl")).unwrap());
        let programs =
            std::path::Path::new(&std::env::var("DAVIT_CACHE_DIR").unwrap()).join("programs");
        let entry =
            std::fs::read(programs.read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
        let native = &entry[entry.windows(4).position(|bytes| bytes == b"\x7fELF").unwrap()..];
        let program = load(native).unwrap();
        assert_eq!(program.symbol("table").unwrap().bytes, 6);
        assert_eq!(bump(&program), Ok(13));

        let path = programs.join("native");
        std::fs::write(&path, native).unwrap();
        run_tool(Command::new(llvm("bin/llvm-objcopy")).arg("--remove-section=.spv").arg(&path))
            .ok();
        let stripped = load(&std::fs::read(path).unwrap()).unwrap();
        assert_refused(bump(&stripped), ErrorKind::Unsupported, ".spv");
        let mut out = device().buffer::<i32>(MemoryKind::Host, 1).unwrap();
        let words = Arguments::Words(&[out.address() as u64]);
        // SAFETY: the kernel takes one pointer.
        unsafe { stripped.kernel("bump").unwrap().run(&Grid::SINGLE, words) }.unwrap();
        assert_eq!(out.host_slice().unwrap(), [13]);
    };
    Driver::LevelZero.test_with(|command| _ = command.env("DAVIT_CACHE_DIR", cache.path()), body);
}

#[test]
fn the_test_driver_catches_misuse() {
    let (folder, source) = (scratch(), repository("tests/spirv/misuse.c"));
    let program = folder.path().join("misuse");
    run_tool(compiler(&source).arg("-lze_loader").arg("-o").arg(&program)).ok();
    let finished = run_tool(Driver::LevelZero.configure(&mut limited(program))).ok().complained(&[
        "zeMemFree: unfinished work refers to it",
        "zeCommandListAppendBarrier: the event was not reset",
        "zeCommandListAppendMemoryCopy: the range runs past the end",
        "zeEventPoolDestroy: an object that was made from it is live",
        "zeCommandListDestroy: the handle is destroyed",
        "LEAK of a block of memory",
        "LEAK = 1",
    ]);
    assert_eq!(finished.stdout, "the copy that ran last was number 1\n");
}

#[test]
fn an_image_that_calls_the_host_needs_concurrent_atomics() {
    for lack in ["atomics", "concurrency"] {
        let body = || {
            let images = Images::embedded_for(device()).unwrap();
            assert_refused(
                load(images.rpc),
                ErrorKind::Unsupported,
                "concurrent atomics on host memory",
            );
            load(images.compute).unwrap();
        };
        Driver::LevelZero.test_with(|command| _ = command.env("ZE_TEST_DRIVER_LACKS", lack), body);
    }
}

#[test]
fn each_wait_lets_the_driver_write_what_a_kernel_printed() {
    let body = || {
        let (queue, out) = (device().create_queue().unwrap(), device().buffer_from(&[0]).unwrap());
        let program = load(&image("kernels.cl")).unwrap();
        bump(&program).unwrap();
        // SAFETY: the kernel takes one pointer.
        unsafe {
            queue.launch(&program.kernel("bump").unwrap(), &Grid::SINGLE, &Args::new().buffer(&out))
        }
        .unwrap();
        queue.synchronize().unwrap();
        assert_eq!(unflushed_launches(), 0);
    };
    // Intel's releases up to 25.35 report this version.
    Driver::LevelZero
        .test_with(|command| _ = command.env("ZE_TEST_DRIVER_MINOR_VERSION", "6"), body);
}

#[test]
fn an_allocation_may_exceed_the_usual_limit_where_the_driver_allows() {
    let allocate = || device().allocate(MemoryKind::Device, 640 << 20, 8).map(drop);
    Driver::LevelZero.test(|| allocate().unwrap());
    Driver::OldLevelZeroDriver
        .test(|| assert_refused(allocate(), ErrorKind::OutOfMemory, "at once"));
}

#[test]
fn a_callback_copies_on_an_engine_of_its_own() {
    let body = || {
        let (cell, mut answer) = (
            device().buffer_from(&[77_u64]).unwrap(),
            device().buffer::<u64>(MemoryKind::Host, 1).unwrap(),
        );
        let from = cell.address();
        device().platform().register_rpc_callback(move |port| {
            let mut value = 0_u64;
            let (direction, to) = (Direction::ToHost, &raw mut value as usize);
            // SAFETY: both sides are a word.
            unsafe { device().copy_raw(&Transfer { direction, to, from, bytes: 8 }) }?;
            port.reply(|packet| packet[0] = value).map(|()| Reply::Handled)
        });
        let ask = load(Images::embedded_for(device()).unwrap().rpc).unwrap().kernel("ask").unwrap();
        run(&ask, Grid::SINGLE, Args::new().value(0x7500_0001_u32).buffer(&answer)).unwrap();
        assert_eq!(answer.host_slice().unwrap(), [77]);
    };
    Driver::LevelZero.test_with(|command| _ = command.env("ZE_TEST_DRIVER_LACKS", "engines"), body);
}
