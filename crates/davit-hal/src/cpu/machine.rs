//! Facts about the machine that the CPU devices share.

use std::sync::LazyLock;

use crate::{DeviceInfo, DeviceKind};

/// Kept, since each allocation asks and the answer takes a system call.
pub(crate) fn memory_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    static BYTES: LazyLock<usize> = LazyLock::new(|| unsafe {
        libc::sysconf(libc::_SC_PHYS_PAGES) as usize * libc::sysconf(libc::_SC_PAGESIZE) as usize
    });
    *BYTES
}

/// What Linux can hand out without swapping.
pub(super) fn free_bytes() -> Option<usize> {
    let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
    let value = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<usize>().ok()? << 10)
}

pub(super) fn describe(index: usize) -> DeviceInfo {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    let vendor = field("vendor_id").unwrap_or("unknown");
    DeviceInfo {
        name: field("model name").unwrap_or("CPU").into(),
        vendor: vendor.into(),
        uid: format!("CPU-{index}"),
        architecture: std::env::consts::ARCH.into(),
        driver_version: env!("CARGO_PKG_VERSION").into(),
        kind: DeviceKind::Cpu,
        vendor_id: match vendor {
            "GenuineIntel" => 0x8086,
            "AuthenticAMD" => 0x1022,
            _ => 0,
        },
        compute_units: davit_process::pool::width(),
        items_per_unit: 0,
        timer_hz: 0,
        lanes: 1,
        clock_mhz: field("cpu MHz").and_then(|mhz| mhz.parse::<f64>().ok()).unwrap_or(0.0) as u32,
        memory_clock_mhz: 0,
        memory_bytes: memory_bytes(),
        max_allocation_bytes: memory_bytes(),
        shared_memory_bytes: 1 << 20,
        max_group_items: super::program::MAX_GROUP_ITEMS,
        max_group_size: [super::program::MAX_GROUP_ITEMS; 3],
        max_groups: [u32::MAX; 3],
        vector_bytes: super::x86_64::vector_bytes(),
        has_f16: false,
        has_f64: true,
        reaches_host_memory: true,
        has_cooperative_launch: true,
        ..DeviceInfo::default()
    }
}
