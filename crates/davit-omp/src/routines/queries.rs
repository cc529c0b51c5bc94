//! What a program may ask about a device. Asking does not start the device.
#![forbid(unsafe_code)]

use std::ffi::CStr;

use crate::{device, device_count, startup};

const HOST_UID: &CStr = c"HOST";

/// The device of that number, or `Some(None)` for the host. The user is told if it is neither.
fn numbered(number: i32) -> Option<Option<davit::Device>> {
    let known = (0..device_count()).contains(&(number as usize));
    if known {
        startup::counted(number as usize).map(Some)
    } else {
        super::exists(number).then_some(None)
    }
}

/// `omp_get_uid_from_device`.
pub fn uid(number: i32) -> Option<&'static CStr> {
    Some(numbered(number)?.map_or(HOST_UID, |device| device::uid::of(number, device)))
}

/// `omp_get_device_from_uid`.
pub fn number_of(wanted: &CStr) -> Option<i32> {
    (0..=device_count() as i32).find(|&number| uid(number) == Some(wanted))
}

/// The memory that the threads of one team can share. Regions get none on the host or the CPU.
pub fn team_memory_bytes(number: i32) -> usize {
    let gpu = numbered(number).flatten().filter(|it| !it.capabilities().runs_host_code);
    gpu.map_or(0, |device| device.info().shared_memory_bytes)
}

/// A table of a device's properties, for people.
pub fn description(number: i32) -> Option<String> {
    let device = numbered(number)??;
    let info = device.info();
    let rows: [(&str, &dyn std::fmt::Display); 12] = [
        ("Name", &info.name),
        ("Vendor", &info.vendor),
        ("UID", &info.uid),
        ("Backend", &device.platform().backend().name()),
        ("Architecture", &info.architecture),
        ("Driver version", &info.driver_version),
        ("Compute units", &info.compute_units),
        ("Lanes", &info.lanes),
        ("Clock (MHz)", &info.clock_mhz),
        ("Memory (bytes)", &info.memory_bytes),
        ("Shared memory (bytes)", &info.shared_memory_bytes),
        ("Threads in a team", &info.max_group_items),
    ];
    Some(rows.map(|(name, value)| format!("    {name:<23}{value}\n")).concat())
}

/// The rows of LLVM's description from which PyOMP decides what to compile for.
pub fn description_for_pyomp(number: i32) -> Option<String> {
    let device = numbered(number)??;
    let davit::DeviceInfo { name, vendor, architecture, .. } = device.info();
    Some(if device.capabilities().runs_host_code {
        "Device Type  Generic-elf-64bit\n".into()
    } else if architecture.starts_with("sm_") {
        format!(
            "CUDA OpenMP Device Number  {number}\nDevice Name  {name}\nCompute Capabilities  {architecture}\n"
        )
    } else {
        let processor = architecture.split(':').next().unwrap_or_default();
        format!("Vendor Name  {vendor}\nDevice Name  {processor}\n")
    })
}
