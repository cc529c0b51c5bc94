//! What LLVM's device runtime needs of a launch. A twin uses none of it, and the real runtime would not
//! say what is wrong, so it is checked here.

use davit_hal::Grid;

use crate::image::{Image, number};
use crate::machine::{Machine, Vendor, say};
use crate::modules::Code;

const ENVIRONMENT: &str = "_kernel_environment";

pub fn is_from_llvm_23(image: &Image) -> bool {
    image.variables.iter().any(|v| v.name.ends_with(ENVIRONMENT) && v.contents.len() == 40)
}

/// Device memory, which is open while a launch runs.
#[expect(clippy::mut_from_ref, reason = "the bytes are not the machine's own")]
fn device_bytes(
    machine: &'static Machine,
    what: &'static str,
    address: usize,
    bytes: usize,
) -> &'static mut [u8] {
    if machine.lock(what).memory.classify(what, address, bytes).is_none() {
        violation!("{what} is at {address:#x}, which is not device memory");
    }
    // SAFETY: the range is allocated, and it is the running kernel's to use.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) }
}

pub fn check_launch(
    machine: &'static Machine,
    code: &Code,
    name: &str,
    grid: &Grid,
    words: &[u64],
) {
    let symbol = format!("{name}{ENVIRONMENT}");
    let Some(kernel) = code.image.variables.iter().find(|variable| variable.name == symbol) else {
        return;
    };
    let (kernel, is_23) = (&kernel.contents, kernel.contents.len() == 40);
    let (record_bytes, teams) = (number(kernel, 20, 4), grid.groups[0] as usize);
    let hidden = *if is_23 { words.last() } else { words.first() }.expect("a hidden argument");
    if hidden == u64::MAX && record_bytes == 0 && !(is_23 && grid.shared_bytes > 0) {
        return;
    }
    let launch = device_bytes(
        machine,
        "the launch environment",
        hidden as usize,
        if is_23 { 32 } else { 16 },
    );
    let (counters, buffer, records) =
        if is_23 { (16..20, 0, teams) } else { (0..8, 8, number(kernel, 24, 4)) };
    if launch[counters.clone()].iter().any(|&byte| byte != 0) {
        violation!("the counters in the launch environment of `{name}` are not zero");
    }
    // A runtime that reuses an environment must write it again.
    if code.emulated.is_none() {
        launch[counters].fill(1);
    }
    if record_bytes > 0 {
        device_bytes(
            machine,
            "the reduction buffer",
            number(launch, buffer, 8),
            record_bytes * records,
        )
        .fill(0xee);
    }
    if is_23 && launch[24] == 0 && number(launch, 20, 4) != grid.shared_bytes {
        violation!("the launch environment of `{name}` has the wrong size of dynamic memory");
    }
    if is_23 && launch[24] != 0 {
        let (fallback, bytes) = (launch[24], number(launch, 20, 4) * teams);
        if bytes > 0 {
            device_bytes(machine, "the stand-in for shared memory", number(launch, 8, 8), bytes);
        }
        say(format_args!("fallback {fallback} to {bytes} bytes"));
    }
    if machine.settings.traces_calls {
        say(format_args!(
            "launch environment with {records} reduction records of {record_bytes} bytes"
        ));
    }
}

/// On NVIDIA GPUs the host builds the array of constructors or destructors, in order of priority.
pub fn check_handler_array(machine: &'static Machine, code: &Code, stage: usize) {
    if machine.vendor != Vendor::Cuda {
        return;
    }
    let prefix = ["__init_array_", "__fini_array_"][stage];
    let word =
        |name: &str| number(device_bytes(machine, "a variable", code.globals[name].0, 8), 0, 8);
    let objects = code.globals.keys().filter(|name| name.starts_with(&format!("{prefix}object_")));
    let priority = |name: &str| name.rsplit('_').next().and_then(|n| n.parse::<u32>().ok());
    let objects: Vec<_> = objects.map(|name| (word(name), priority(name))).collect();
    let (start, end) = (word(&format!("{prefix}start")), word(&format!("{prefix}end")));
    if end.wrapping_sub(start) != objects.len() * 8 {
        violation!(
            "{prefix}start and {prefix}end do not span the image's {} handlers",
            objects.len()
        );
    }
    let array = device_bytes(machine, "the array of handlers", start, end - start);
    let listed = array
        .chunks(8)
        .map(|entry| objects.iter().find(|(address, _)| *address == number(entry, 0, 8)));
    if !listed
        .collect::<Option<Vec<_>>>()
        .is_some_and(|listed| listed.is_sorted_by_key(|(_, rank)| rank))
    {
        violation!("the array at {prefix}start does not hold the handlers in order of priority");
    }
}
