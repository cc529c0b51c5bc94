//! What a Level Zero device is and can do, read without starting it.

use super::sys::*;
use crate::bindings::{call, text_in};
use crate::spirv_common::hexadecimal;
use crate::{DeviceInfo, DeviceKind, Error, ErrorKind, MemoryKind, Result};

#[derive(Clone, Copy)]
pub(super) struct Driver {
    pub(super) ze: &'static Loader,
    pub(super) handle: Handle,
    /// Whether a list can keep its commands in order and be waited for as a whole. A loader that is
    /// older than the driver refuses the flag.
    pub(super) has_in_order_lists: bool,
    /// Whether an allocation may ask to exceed `maxMemAllocSize`.
    has_relaxed_limits: bool,
    facts: ze_driver_properties_t,
}

impl Driver {
    pub(super) fn devices(ze: &'static Loader, handle: Handle) -> Result<Vec<Result<Properties>>> {
        let mut facts = typed!(ze_driver_properties_t, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
        let mut version = 0;
        // SAFETY: the driver is live, and `list` passes the room that it states.
        let (devices, extensions) = unsafe {
            call!(ze, zeDriverGetApiVersion(handle, &mut version))?;
            call!(ze, zeDriverGetProperties(handle, &mut facts))?;
            (
                list(0, |count, to| call!(ze, zeDeviceGet(handle, count, to)))?,
                list(Default::default(), |count, to| {
                    call!(ze, zeDriverGetExtensionProperties(handle, count, to))
                })?,
            )
        };
        let has_in_order_lists =
            version >= VERSION_1_7 && ze.zeCommandListHostSynchronize.is_some();
        let has_relaxed_limits = extensions
            .iter()
            .any(|it| text_in(&it.name) == "ZE_experimental_relaxed_allocation_limits");
        let driver = Self { ze, handle, has_in_order_lists, has_relaxed_limits, facts };
        Ok(devices.into_iter().map(|device| Properties::read(driver, device)).collect())
    }
}

#[derive(Clone, Copy)]
pub(super) struct QueueGroup {
    pub(super) ordinal: u32,
    pub(super) max_pattern_bytes: usize,
}

pub(super) struct Properties {
    pub(super) driver: Driver,
    pub(super) device: Handle,
    pub(super) info: DeviceInfo,
    /// Tells this device and driver from any that builds other binaries.
    pub(super) identity: String,
    pub(super) memory_kinds: Vec<MemoryKind>,
    pub(super) takes_spirv: bool,
    pub(super) has_concurrent_atomics: bool,
    /// Above this size, an allocation must ask for relaxed limits.
    pub(super) max_plain_allocation_bytes: usize,
    /// The first group of queues that runs kernels.
    pub(super) compute: QueueGroup,
    /// The first that only copies.
    pub(super) copy: Option<QueueGroup>,
    pub(super) ticks_per_second: u64,
    pub(super) timestamp_bits: u32,
}

impl Properties {
    fn read(driver: Driver, device: Handle) -> Result<Self> {
        let mut basic = typed!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
        let mut compute =
            typed!(ze_device_compute_properties_t, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
        let mut modules =
            typed!(ze_device_module_properties_t, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
        let mut access = typed!(
            ze_device_memory_access_properties_t,
            ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES
        );
        let memory =
            typed!(ze_device_memory_properties_t, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
        let group = typed!(
            ze_command_queue_group_properties_t,
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES
        );
        let ze = driver.ze;
        // SAFETY: the device is live, and `list` passes the room that it states.
        let (memories, groups) = unsafe {
            call!(ze, zeDeviceGetProperties(device, &mut basic))?;
            call!(ze, zeDeviceGetComputeProperties(device, &mut compute))?;
            call!(ze, zeDeviceGetModuleProperties(device, &mut modules))?;
            call!(ze, zeDeviceGetMemoryAccessProperties(device, &mut access))?;
            (
                list(memory, |n, to| call!(ze, zeDeviceGetMemoryProperties(device, n, to)))?,
                list(group, |n, to| {
                    call!(ze, zeDeviceGetCommandQueueGroupProperties(device, n, to))
                })?,
            )
        };
        let name = text_in(&basic.name);
        let group_with = |computes: bool| {
            let (ordinal, group) = (0..).zip(&groups).find(|(_, group)| {
                let has = |flag| group.flags & flag != 0;
                has(ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) == computes
                    && (computes || has(ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY))
            })?;
            Some(QueueGroup { ordinal, max_pattern_bytes: group.maxMemoryFillPatternSize })
        };
        let compute_queues = group_with(true)
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, format!("{name} runs no kernels")))?;
        let reaches = |capabilities: u32| capabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW != 0;
        let kinds = [
            (MemoryKind::Host, access.hostAllocCapabilities),
            (MemoryKind::Device, access.deviceAllocCapabilities),
            (MemoryKind::Managed, access.sharedSingleDeviceAllocCapabilities),
        ];
        let version = driver.facts.driverVersion;
        let lanes = compute.subGroupSizes.into_iter().take(compute.numSubGroupSizes as usize).max();
        // A device that lists no memory uses the host's.
        let memory_bytes = memories
            .iter()
            .map(|memory| memory.totalSize)
            .sum::<usize>()
            .max(basic.maxMemAllocSize);
        Ok(Self {
            driver,
            device,
            identity: format!(
                "level-zero|{version}|{}|{}|{}|{name}|{}",
                hexadecimal(&driver.facts.uuid),
                basic.vendorId,
                basic.deviceId,
                hexadecimal(&modules.nativeKernelSupported),
            ),
            info: DeviceInfo {
                name,
                vendor: if basic.vendorId == 0x8086 { "Intel" } else { "unknown" }.into(),
                uid: format!("LEVEL-ZERO-{}", hexadecimal(&basic.uuid)),
                architecture: "spirv64".into(),
                driver_version: format!(
                    "{}.{}.{}",
                    version >> 24,
                    version >> 16 & 0xff,
                    version & 0xffff
                ),
                kind: match basic.r#type {
                    ZE_DEVICE_TYPE_CPU => DeviceKind::Cpu,
                    _ => DeviceKind::Gpu,
                },
                vendor_id: basic.vendorId,
                compute_units: basic.numSlices.saturating_mul(basic.numSubslicesPerSlice),
                items_per_unit: [
                    basic.numEUsPerSubslice,
                    basic.numThreadsPerEU,
                    lanes.unwrap_or(1),
                ]
                .into_iter()
                .fold(1, u32::saturating_mul),
                timer_hz: basic.timerResolution,
                lanes: lanes.unwrap_or(1),
                clock_mhz: basic.coreClockRate,
                memory_clock_mhz: memories.first().map_or(0, |memory| memory.maxClockRate),
                memory_bytes,
                max_allocation_bytes: if driver.has_relaxed_limits {
                    memory_bytes
                } else {
                    basic.maxMemAllocSize
                },
                uuid: Some(basic.uuid),
                shared_memory_bytes: compute.maxSharedLocalMemory as usize,
                max_group_items: compute.maxTotalGroupSize,
                max_group_size: [
                    compute.maxGroupSizeX,
                    compute.maxGroupSizeY,
                    compute.maxGroupSizeZ,
                ],
                max_groups: [
                    compute.maxGroupCountX,
                    compute.maxGroupCountY,
                    compute.maxGroupCountZ,
                ],
                has_f16: modules.flags & ZE_DEVICE_MODULE_FLAG_FP16 != 0,
                has_f64: modules.flags & ZE_DEVICE_MODULE_FLAG_FP64 != 0,
                reaches_host_memory: reaches(access.sharedSystemAllocCapabilities),
                ..DeviceInfo::default()
            },
            memory_kinds: kinds.iter().filter(|kind| reaches(kind.1)).map(|kind| kind.0).collect(),
            takes_spirv: modules.spirvVersionSupported != 0,
            has_concurrent_atomics: access.hostAllocCapabilities
                & ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC
                != 0,
            max_plain_allocation_bytes: basic.maxMemAllocSize,
            compute: compute_queues,
            copy: group_with(false),
            ticks_per_second: basic.timerResolution.max(1),
            timestamp_bits: basic.timestampValidBits.clamp(1, 64),
        })
    }

    pub(super) fn lacks(&self, feature: &str, purpose: &str) -> Error {
        crate::spirv_common::lacks(&self.info, feature, purpose)
    }
}
