//! The test driver catches the mistakes that it claims to.

use davit_gpu_rig::{VENDORS, VIOLATION, Vendor};
use davit_testkit::run;

use super::driver::{call, copy, get, start};

const MISTAKE: &str = "TEST_MISTAKE";
const FREE: [&str; 2] = ["cuMemFree_v2", "hipFree"];

fn make(vendor: Vendor, mistake: &str) {
    start(vendor, 0);
    let stream = get(vendor, ["cuStreamCreate", "hipStreamCreateWithFlags"], 1);
    let memory = get(vendor, ["cuMemAlloc_v2", "hipMalloc"], 8);
    let [source, result] = [7_u64, 0].map(|value| Box::into_raw(Box::new(value)));
    copy(vendor, memory, source as usize, 8, stream);
    copy(vendor, result as usize, memory, 8, stream);
    let finish = || call(vendor, ["cuStreamSynchronize", "hipStreamSynchronize"], [stream]);
    // SAFETY: the two boxes are live, and the test driver ends the process at the bad read.
    unsafe {
        match mistake {
            "no wait" => {
                std::thread::sleep(std::time::Duration::from_millis(20));
                assert_eq!(result.read_volatile(), 0);
                source.write_volatile(8);
                assert_eq!((finish(), result.read_volatile()), (0, 8));
            }
            "host read" => _ = (memory as *const u64).read_volatile(),
            "overrun" => copy(vendor, memory + 1, source as usize, 8, stream),
            "early free" => _ = call(vendor, FREE, [memory]),
            "use after free" => {
                assert_eq!((finish(), call(vendor, FREE, [memory])), (0, 0));
                copy(vendor, memory, source as usize, 8, stream);
            }
            "stale stream" => {
                _ = (call(vendor, ["cuStreamDestroy_v2", "hipStreamDestroy"], [stream]), finish())
            }
            "wrong context" => {
                start(vendor, 1);
                copy(vendor, memory, source as usize, 8, stream);
            }
            _ => unreachable!(),
        }
    }
}

#[test]
fn mistakes_are_caught() {
    if let Some(vendor) = Vendor::of_child() {
        return make(vendor, &std::env::var(MISTAKE).unwrap());
    }
    let make = |vendor: Vendor, mistake| run(vendor.child().env(MISTAKE, mistake));
    for vendor in VENDORS {
        assert!(make(vendor, "no wait").ok().stdout.contains("1 passed"));
        for (mistake, text) in [
            ("host read", "the host touched device memory"),
            ("overrun", "8 bytes at offset 1 in an allocation of 8"),
            ("early free", "memory that unfinished work uses"),
            ("use after free", "which is freed"),
            ("stale stream", "no live stream"),
        ] {
            make(vendor, mistake).exited_with(VIOLATION).complained(&[text]);
        }
    }
    make(Vendor::Cuda, "wrong context")
        .exited_with(VIOLATION)
        .complained(&["which is not current"]);
}
