//! Living beside other users of the driver, and the process's environment and end.

use std::process::Command;
use std::sync::OnceLock;

use davit::{Device, ErrorKind, MemoryKind};
use davit_gpu_rig::{VENDORS, Vendor, counted, in_children};
use davit_testkit::run;

use super::{assert_says, driver, gpus, platform};

#[test]
fn another_library_keeps_its_device_and_shares_ours() {
    in_children(
        |_, _| {},
        |vendor| {
            let theirs = driver::start(vendor, 1);
            let [first, second] = *gpus(vendor) else { panic!() };
            let elsewhere = first.buffer_from(&[1_u8, 2]).unwrap();
            assert_eq!(first.create_queue().unwrap().read(&elsewhere).unwrap(), [1, 2]);
            assert_eq!(driver::get(vendor, ["cuCtxGetCurrent", "hipGetDevice"], 0), theirs);

            let handles = second.native_handles().unwrap();
            assert_eq!(
                (handles.device, handles.context),
                (1, if vendor == Vendor::Cuda { theirs } else { 0 })
            );
            let (queue, buffer) =
                (second.create_queue().unwrap(), second.buffer_from(&[0_u8; 3]).unwrap());
            driver::copy(
                vendor,
                buffer.address(),
                b"abc".as_ptr() as usize,
                3,
                queue.native_handle().unwrap(),
            );
            assert_eq!(queue.read(&buffer).unwrap(), b"abc");
        },
    );
}

#[test]
fn memory_is_pinned_once_for_all_devices_and_libraries() {
    let children = in_children(
        |_, command| _ = command.env("TEST_GPU_TRACE", "calls"),
        |vendor| {
            driver::start(vendor, 0);
            let [ours, theirs] = [0; 2].map(|_| vec![0_u8; 64].leak().as_ptr() as usize);
            assert_eq!(
                driver::call(vendor, ["cuMemHostRegister_v2", "hipHostRegister"], [theirs, 32, 3]),
                0
            );
            let [first, second] = *gpus(vendor) else { panic!() };
            // SAFETY: the memory is never freed.
            unsafe {
                let pinned = [(first, ours), (second, ours), (first, theirs)]
                    .map(|(on, at)| on.register_raw(at, 32).unwrap());
                drop(pinned);
                assert_says(
                    first.register_raw(theirs, 64),
                    ErrorKind::Backend,
                    &["cannot pin 64 bytes"],
                );
            }
        },
    );
    for child in children {
        assert_eq!(
            (child.stderr.matches("Unregister").count(), counted(&child, "allocations")),
            (1, 1)
        );
    }
}

#[test]
fn the_visible_devices_variables_choose_and_order_devices() {
    if let Some(vendor) = Vendor::of_child() {
        let names = |all: &[Device]| {
            all.iter().map(|device| &device.info().name[..]).collect::<Vec<_>>().join(", ")
        };
        return eprintln!("{:?}", platform(vendor).devices().map(names));
    }
    for (vendor, maker) in VENDORS.into_iter().zip(["NVIDIA", "AMD"]) {
        let with = |list| {
            run(vendor.child().env("TEST_GPU_DEVICES", "3").env(vendor.visible_devices(), list))
                .ok()
        };
        let chosen =
            with("2,0").complained(&[&format!("\"Test {maker} GPU 2, Test {maker} GPU 0\"")]);
        assert_eq!(counted(&chosen, "contexts"), 0);
        with("7")
            .complained(&[&format!("finds no GPU; {} is \\\"7\\\"", vendor.visible_devices())]);
    }
}

#[test]
fn calls_after_the_driver_has_ended_are_errors() {
    static LATE: OnceLock<Device> = OnceLock::new();
    extern "C" fn use_late() {
        eprintln!("late: {}", LATE.wait().allocate(MemoryKind::Device, 8, 8).unwrap_err());
    }
    let children = in_children(
        |_, _: &mut Command| {},
        |vendor| {
            // SAFETY: the handler is a plain function. Registered first, it runs after the driver's.
            unsafe { libc::atexit(use_late) };
            LATE.get_or_init(|| gpus(vendor)[0]).create_queue().unwrap();
        },
    );
    for child in children {
        assert_eq!((counted(&child, "streams"), counted(&child, "contexts")), (0, 0));
        child.complained(&["late: ", "the driver has shut down"]);
    }
}
