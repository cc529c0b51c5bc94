//! What an OpenCL device is and can do, read without starting it. A property that the driver does
//! not know reads as empty or 0.

use super::sys::*;
use crate::bindings::{call, text_in};
use crate::spirv_common::hexadecimal;
use crate::{DeviceInfo, DeviceKind, Error, MemoryKind, Result};

const SHARED_MEMORY: &str = "cl_intel_unified_shared_memory";

pub(super) struct Properties {
    pub(super) cl: &'static Loader,
    pub(super) platform: Handle,
    pub(super) device: Handle,
    pub(super) info: DeviceInfo,
    /// Tells this device and driver from any that builds other binaries.
    pub(super) identity: String,
    pub(super) memory_kinds: Vec<MemoryKind>,
    pub(super) has_lockstep: bool,
    pub(super) has_concurrent_atomics: bool,
    has_shared_memory: bool,
    takes_spirv: bool,
}

impl Properties {
    /// `index` counts the devices before it, and names one that has no UUID.
    pub(super) fn read(
        cl: &'static Loader,
        platform: Handle,
        device: Handle,
        index: usize,
    ) -> Self {
        // SAFETY: `property` passes the room that it states.
        let bytes = |name| unsafe {
            property(|room, to, size| call!(cl, clGetDeviceInfo(device, name, room, to, size)))
                .unwrap_or_default()
        };
        // SAFETY: likewise.
        let platform_version = property(|room, to, size| unsafe {
            call!(cl, clGetPlatformInfo(platform, CL_PLATFORM_VERSION, room, to, size))
        });
        let (string, count) = (|name| text_in(&bytes(name)), |name| number(&bytes(name)));
        let small = |value: usize| u32::try_from(value).unwrap_or(u32::MAX);
        let sizes = |name| bytes(name).chunks(8).map(number).map(small).collect::<Vec<_>>();
        let allows = |name, bit| count(name) as u64 & bit != 0;
        let extensions = string(CL_DEVICE_EXTENSIONS);
        let has = |name| extensions.split_whitespace().any(|extension| extension == name);
        let reaches =
            |name| has(SHARED_MEMORY) && allows(name, CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL);

        let is_cpu = allows(CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU);
        let uuid = if has("cl_khr_device_uuid") { bytes(CL_DEVICE_UUID_KHR) } else { Vec::new() };
        let group_size = sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES);
        let lanes = sizes(CL_DEVICE_SUB_GROUP_SIZES_INTEL).into_iter().max();
        let info = DeviceInfo {
            name: string(CL_DEVICE_NAME),
            vendor: string(CL_DEVICE_VENDOR),
            // One device may be listed by two drivers, under one UUID.
            uid: format!("OPENCL-{index}-{}", hexadecimal(&uuid)).trim_end_matches('-').into(),
            architecture: "spirv64".into(),
            driver_version: string(CL_DRIVER_VERSION),
            kind: if is_cpu { DeviceKind::Cpu } else { DeviceKind::Gpu },
            vendor_id: small(count(CL_DEVICE_VENDOR_ID)),
            compute_units: small(count(CL_DEVICE_MAX_COMPUTE_UNITS)),
            items_per_unit: small(count(CL_DEVICE_MAX_WORK_GROUP_SIZE)),
            lanes: lanes
                .unwrap_or_else(|| small(count(CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)))
                .max(1),
            clock_mhz: small(count(CL_DEVICE_MAX_CLOCK_FREQUENCY)),
            memory_bytes: count(CL_DEVICE_GLOBAL_MEM_SIZE),
            max_allocation_bytes: count(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
            shared_memory_bytes: count(CL_DEVICE_LOCAL_MEM_SIZE),
            max_group_items: small(count(CL_DEVICE_MAX_WORK_GROUP_SIZE)),
            max_group_size: std::array::from_fn(|d| group_size.get(d).copied().unwrap_or(1)),
            max_groups: [u32::MAX; 3],
            vector_bytes: if is_cpu { small(count(CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR)) } else { 0 },
            has_f16: has("cl_khr_fp16"),
            has_f64: has("cl_khr_fp64"),
            reaches_host_memory: reaches(CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL)
                || allows(CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_SVM_FINE_GRAIN_SYSTEM),
            uuid: uuid.try_into().ok(),
            ..DeviceInfo::default()
        };
        let kinds = [
            (MemoryKind::Host, CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL),
            (MemoryKind::Device, CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL),
            (MemoryKind::Managed, CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL),
        ];
        // CPUs of one name differ in their instructions, and a cluster's nodes share a home folder.
        let processor = if is_cpu { processor_features() } else { String::new() };
        let release = text_in(&platform_version.unwrap_or_default());
        let DeviceInfo { name, vendor_id, driver_version, .. } = &info;
        Self {
            cl,
            platform,
            device,
            identity: format!(
                "opencl|{release}|{driver_version}|{vendor_id}|{name}|{extensions}|{processor}"
            ),
            memory_kinds: kinds.iter().filter(|kind| reaches(kind.1)).map(|kind| kind.0).collect(),
            has_lockstep: has("cl_khr_subgroup_non_uniform_vote"),
            // PoCL does not claim concurrency, though its kernels are threads of this process.
            has_concurrent_atomics: allows(
                CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL,
                if is_cpu {
                    CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL
                } else {
                    CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL
                },
            ),
            has_shared_memory: has(SHARED_MEMORY),
            takes_spirv: string(CL_DEVICE_IL_VERSION).contains("SPIR-V"),
            info,
        }
    }

    pub(super) fn lacks(&self, feature: &str, purpose: &str) -> Error {
        crate::spirv_common::lacks(&self.info, feature, purpose)
    }

    pub(super) fn check_has_shared_memory(&self) -> Result<()> {
        let lack = || self.lacks(SHARED_MEMORY, "using an OpenCL device");
        if self.has_shared_memory { Ok(()) } else { Err(lack()) }
    }

    pub(super) fn check_runs_kernels(&self) -> Result<()> {
        if !self.takes_spirv {
            return Err(self.lacks("cl_khr_il_program", "loading SPIR-V"));
        }
        self.check_has_shared_memory()
    }
}

fn processor_features() -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let is_list = |line: &&str| line.starts_with("flags") || line.starts_with("Features");
    cpuinfo.lines().find(is_list).unwrap_or_default().into()
}
