//! The part of Level Zero that the backend uses: version 1.1, and two later entry points.
#![allow(non_snake_case, non_camel_case_types, reason = "the names are the specification's")]

use std::ffi::c_char;

use crate::bindings::{constants, failures, functions, structs};

pub type Handle = usize;
/// A parameter that the backend always leaves null.
pub type Null = usize;

/// The timeout that never ends.
pub const FOREVER: u64 = u64::MAX;
/// A version of the specification that has in-order lists.
pub const VERSION_1_7: u32 = 0x1_0007;

functions! {
    /// What the loader exports.
    Loader {
        zeInit(u32) -> i32;
        zeDriverGet(*mut u32, *mut Handle) -> i32;
        zeDriverGetApiVersion(Handle, *mut u32) -> i32;
        zeDriverGetProperties(Handle, *mut ze_driver_properties_t) -> i32;
        zeDriverGetExtensionProperties(Handle, *mut u32, *mut ze_driver_extension_properties_t) -> i32;
        zeDeviceGet(Handle, *mut u32, *mut Handle) -> i32;
        zeDeviceGetProperties(Handle, *mut ze_device_properties_t) -> i32;
        zeDeviceGetComputeProperties(Handle, *mut ze_device_compute_properties_t) -> i32;
        zeDeviceGetModuleProperties(Handle, *mut ze_device_module_properties_t) -> i32;
        zeDeviceGetMemoryProperties(Handle, *mut u32, *mut ze_device_memory_properties_t) -> i32;
        zeDeviceGetMemoryAccessProperties(Handle, *mut ze_device_memory_access_properties_t) -> i32;
        zeDeviceGetCommandQueueGroupProperties(
            Handle, *mut u32, *mut ze_command_queue_group_properties_t
        ) -> i32;
        zeContextCreate(Handle, *const ze_context_desc_t, *mut Handle) -> i32;
        zeContextDestroy(Handle) -> i32;
        zeContextMakeMemoryResident(Handle, Handle, usize, usize) -> i32;
        zeMemAllocDevice(
            Handle, *const ze_device_mem_alloc_desc_t, usize, usize, Handle, *mut usize
        ) -> i32;
        zeMemAllocHost(Handle, *const ze_host_mem_alloc_desc_t, usize, usize, *mut usize) -> i32;
        zeMemAllocShared(
            Handle, *const ze_device_mem_alloc_desc_t, *const ze_host_mem_alloc_desc_t, usize,
            usize, Handle, *mut usize
        ) -> i32;
        zeMemFree(Handle, usize) -> i32;
        zeCommandListCreateImmediate(
            Handle, Handle, *const ze_command_queue_desc_t, *mut Handle
        ) -> i32;
        zeCommandListDestroy(Handle) -> i32;
        zeCommandListAppendBarrier(Handle, Handle, u32, Null) -> i32;
        zeCommandListAppendWaitOnEvents(Handle, u32, *const Handle) -> i32;
        zeCommandListAppendWriteGlobalTimestamp(Handle, usize, Handle, u32, Null) -> i32;
        zeCommandListAppendMemoryCopy(Handle, usize, usize, usize, Null, u32, Null) -> i32;
        zeCommandListAppendMemoryCopyRegion(
            Handle, usize, *const ze_copy_region_t, u32, u32, usize, *const ze_copy_region_t, u32,
            u32, Null, u32, Null
        ) -> i32;
        zeCommandListAppendMemoryFill(
            Handle, usize, *const u8, usize, usize, Null, u32, Null
        ) -> i32;
        zeCommandListAppendLaunchKernel(
            Handle, Handle, *const ze_group_count_t, Null, u32, Null
        ) -> i32;
        zeEventPoolCreate(
            Handle, *const ze_event_pool_desc_t, u32, *const Handle, *mut Handle
        ) -> i32;
        zeEventPoolDestroy(Handle) -> i32;
        zeEventCreate(Handle, *const ze_event_desc_t, *mut Handle) -> i32;
        zeEventDestroy(Handle) -> i32;
        zeEventHostSynchronize(Handle, u64) -> i32;
        zeEventQueryStatus(Handle) -> i32;
        zeEventHostReset(Handle) -> i32;
        zeModuleCreate(Handle, Handle, *const ze_module_desc_t, *mut Handle, *mut Handle) -> i32;
        zeModuleDestroy(Handle) -> i32;
        zeModuleGetProperties(Handle, *mut ze_module_properties_t) -> i32;
        zeModuleDynamicLink(u32, *const Handle, *mut Handle) -> i32;
        zeModuleGetNativeBinary(Handle, *mut usize, *mut u8) -> i32;
        zeModuleGetGlobalPointer(Handle, *const c_char, *mut usize, *mut usize) -> i32;
        zeModuleGetFunctionPointer(Handle, *const c_char, *mut usize) -> i32;
        zeModuleBuildLogGetString(Handle, *mut usize, *mut u8) -> i32;
        zeModuleBuildLogDestroy(Handle) -> i32;
        zeKernelCreate(Handle, *const ze_kernel_desc_t, *mut Handle) -> i32;
        zeKernelDestroy(Handle) -> i32;
        zeKernelGetProperties(Handle, *mut ze_kernel_properties_t) -> i32;
        zeKernelSetIndirectAccess(Handle, u32) -> i32;
        zeKernelSetGroupSize(Handle, u32, u32, u32) -> i32;
        zeKernelSuggestGroupSize(Handle, u32, u32, u32, *mut u32, *mut u32, *mut u32) -> i32;
        zeKernelSetArgumentValue(Handle, u32, usize, *const u8) -> i32;
    } optional {
        zeInitDrivers(*mut u32, *mut Handle, *const ze_init_driver_type_desc_t) -> i32;
        zeCommandListHostSynchronize(Handle, u64) -> i32;
    }
}

structs! {
    ze_init_driver_type_desc_t { stype: u32, pNext: Null, flags: u32, }
    ze_context_desc_t { stype: u32, pNext: Null, flags: u32, }
    ze_relaxed_allocation_limits_exp_desc_t { stype: u32, pNext: Null, flags: u32, }
    ze_driver_extension_properties_t { name: [u8; 256], version: u32, }
    ze_host_mem_alloc_desc_t { stype: u32, pNext: usize, flags: u32, }
    ze_device_mem_alloc_desc_t { stype: u32, pNext: usize, flags: u32, ordinal: u32, }
    ze_event_pool_desc_t { stype: u32, pNext: Null, flags: u32, count: u32, }
    ze_event_desc_t { stype: u32, pNext: Null, index: u32, signal: u32, wait: u32, }
    ze_kernel_desc_t { stype: u32, pNext: Null, flags: u32, pKernelName: usize, }
    ze_command_queue_desc_t {
        stype: u32, pNext: Null, ordinal: u32, index: u32, flags: u32, mode: u32, priority: u32,
    }
    ze_module_desc_t {
        stype: u32, pNext: Null, format: u32, inputSize: usize, pInputModule: usize,
        pBuildFlags: usize, pConstants: Null,
    }
    ze_module_properties_t { stype: u32, pNext: Null, flags: u32, }
    ze_driver_properties_t { stype: u32, pNext: Null, uuid: [u8; 16], driverVersion: u32, }
    ze_device_properties_t {
        stype: u32, pNext: Null, r#type: u32, vendorId: u32, deviceId: u32, flags: u32,
        subdeviceId: u32, coreClockRate: u32, maxMemAllocSize: usize, maxHardwareContexts: u32,
        maxCommandQueuePriority: u32, numThreadsPerEU: u32, physicalEUSimdWidth: u32,
        numEUsPerSubslice: u32, numSubslicesPerSlice: u32, numSlices: u32, timerResolution: u64,
        timestampValidBits: u32, kernelTimestampValidBits: u32, uuid: [u8; 16], name: [u8; 256],
    }
    ze_device_compute_properties_t {
        stype: u32, pNext: Null, maxTotalGroupSize: u32, maxGroupSizeX: u32, maxGroupSizeY: u32,
        maxGroupSizeZ: u32, maxGroupCountX: u32, maxGroupCountY: u32, maxGroupCountZ: u32,
        maxSharedLocalMemory: u32, numSubGroupSizes: u32, subGroupSizes: [u32; 8],
    }
    ze_device_module_properties_t {
        stype: u32, pNext: Null, spirvVersionSupported: u32, flags: u32, fp16flags: u32,
        fp32flags: u32, fp64flags: u32, maxArgumentsSize: u32, printfBufferSize: u32,
        nativeKernelSupported: [u8; 16],
    }
    ze_device_memory_properties_t {
        stype: u32, pNext: Null, flags: u32, maxClockRate: u32, maxBusWidth: u32, totalSize: usize,
        name: [u8; 256],
    }
    ze_device_memory_access_properties_t {
        stype: u32, pNext: Null, hostAllocCapabilities: u32, deviceAllocCapabilities: u32,
        sharedSingleDeviceAllocCapabilities: u32, sharedCrossDeviceAllocCapabilities: u32,
        sharedSystemAllocCapabilities: u32,
    }
    ze_command_queue_group_properties_t {
        stype: u32, pNext: Null, flags: u32, maxMemoryFillPatternSize: usize, numQueues: u32,
    }
    ze_kernel_properties_t {
        stype: u32, pNext: Null, numKernelArgs: u32, requiredGroupSizeX: u32,
        requiredGroupSizeY: u32, requiredGroupSizeZ: u32, requiredNumSubGroups: u32,
        requiredSubgroupSize: u32, maxSubgroupSize: u32, maxNumSubgroups: u32, localMemSize: u32,
        privateMemSize: u32, spillMemSize: u32, uuid: [u8; 32],
    }
    ze_group_count_t { groupCountX: u32, groupCountY: u32, groupCountZ: u32, }
    ze_copy_region_t {
        originX: u32, originY: u32, originZ: u32, width: u32, height: u32, depth: u32,
    }
}

constants! {
    ZE_RESULT_NOT_READY: i32 = 1;
    ZE_RESULT_ERROR_UNINITIALIZED: i32 = 0x7800_0001;
    ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES: u32 = 0x1;
    ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES: u32 = 0x4;
    ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES: u32 = 0x5;
    ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES: u32 = 0x6;
    ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES: u32 = 0x7;
    ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES: u32 = 0x8;
    ZE_STRUCTURE_TYPE_CONTEXT_DESC: u32 = 0xd;
    ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC: u32 = 0xe;
    ZE_STRUCTURE_TYPE_EVENT_POOL_DESC: u32 = 0x10;
    ZE_STRUCTURE_TYPE_EVENT_DESC: u32 = 0x11;
    ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC: u32 = 0x15;
    ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC: u32 = 0x16;
    ZE_STRUCTURE_TYPE_MODULE_DESC: u32 = 0x1b;
    ZE_STRUCTURE_TYPE_MODULE_PROPERTIES: u32 = 0x1c;
    ZE_STRUCTURE_TYPE_KERNEL_DESC: u32 = 0x1d;
    ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES: u32 = 0x1e;
    ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC: u32 = 0x2_0001;
    ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2: u32 = 0x2_0006;
    ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC: u32 = 0x2_0021;
    ZE_INIT_FLAG_GPU_ONLY: u32 = 1;
    ZE_INIT_DRIVER_TYPE_FLAG_GPU: u32 = 1;
    ZE_DEVICE_TYPE_CPU: u32 = 2;
    ZE_DEVICE_MODULE_FLAG_FP16: u32 = 1;
    ZE_DEVICE_MODULE_FLAG_FP64: u32 = 2;
    ZE_MEMORY_ACCESS_CAP_FLAG_RW: u32 = 1;
    ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC: u32 = 8;
    ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE: u32 = 1;
    ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY: u32 = 2;
    ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE: u32 = 1;
    ZE_COMMAND_QUEUE_FLAG_IN_ORDER: u32 = 2;
    ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS: u32 = 2;
    ZE_EVENT_POOL_FLAG_HOST_VISIBLE: u32 = 1;
    ZE_EVENT_SCOPE_FLAG_HOST: u32 = 4;
    ZE_MODULE_FORMAT_IL_SPIRV: u32 = 0;
    ZE_MODULE_FORMAT_NATIVE: u32 = 1;
    ZE_MODULE_PROPERTY_FLAG_IMPORTS: u32 = 1;
    ZE_KERNEL_FLAG_FORCE_RESIDENCY: u32 = 1;
    ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST: u32 = 1;
    ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE: u32 = 2;
    ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED: u32 = 4;
}

failures! {
    "ZE_RESULT_ERROR_"
    DEVICE_LOST = 0x7000_0001 => DeviceLost,
    OUT_OF_HOST_MEMORY = 0x7000_0002 => OutOfMemory,
    OUT_OF_DEVICE_MEMORY = 0x7000_0003 => OutOfMemory,
    MODULE_BUILD_FAILURE = 0x7000_0004 => BuildFailed,
    MODULE_LINK_FAILURE = 0x7000_0005 => BuildFailed,
    DEVICE_REQUIRES_RESET = 0x7000_0006 => DeviceLost,
    INSUFFICIENT_PERMISSIONS = 0x7001_0000 => Unavailable,
    NOT_AVAILABLE = 0x7001_0001 => Unavailable,
    DEPENDENCY_UNAVAILABLE = 0x7002_0000 => Unavailable,
    UNINITIALIZED = 0x7800_0001 => Unavailable,
    UNSUPPORTED_VERSION = 0x7800_0002 => Unsupported,
    UNSUPPORTED_FEATURE = 0x7800_0003 => Unsupported,
    INVALID_ARGUMENT = 0x7800_0004 => InvalidArgument,
    INVALID_NULL_HANDLE = 0x7800_0005 => Backend,
    HANDLE_OBJECT_IN_USE = 0x7800_0006 => Backend,
    INVALID_NULL_POINTER = 0x7800_0007 => InvalidArgument,
    INVALID_SIZE = 0x7800_0008 => InvalidSize,
    UNSUPPORTED_SIZE = 0x7800_0009 => OutOfMemory,
    UNSUPPORTED_ALIGNMENT = 0x7800_000a => InvalidArgument,
    INVALID_SYNCHRONIZATION_OBJECT = 0x7800_000b => Backend,
    INVALID_ENUMERATION = 0x7800_000c => Backend,
    INVALID_NATIVE_BINARY = 0x7800_000f => IncompatibleImage,
    INVALID_GLOBAL_NAME = 0x7800_0010 => NotFound,
    INVALID_KERNEL_NAME = 0x7800_0011 => NotFound,
    INVALID_FUNCTION_NAME = 0x7800_0012 => NotFound,
    INVALID_GROUP_SIZE_DIMENSION = 0x7800_0013 => InvalidSize,
    INVALID_GLOBAL_WIDTH_DIMENSION = 0x7800_0014 => InvalidSize,
    INVALID_KERNEL_ARGUMENT_INDEX = 0x7800_0015 => InvalidSize,
    INVALID_KERNEL_ARGUMENT_SIZE = 0x7800_0016 => InvalidSize,
    INVALID_MODULE_UNLINKED = 0x7800_0018 => BuildFailed,
    OVERLAPPING_REGIONS = 0x7800_001a => InvalidArgument,
    UNKNOWN = 0x7fff_fffe => Backend,
}

/// A struct of this `stype` whose other fields are 0 unless they are given.
macro_rules! typed {
    ($name:ident, $stype:expr $(, $field:ident $(: $value:expr)?)* $(,)?) => {
        $name { stype: $stype, $($field $(: $value)?,)* ..$name::default() }
    };
}
pub(super) use typed;

/// What a function lists that is given a count and an array, and only counts if that is null.
pub fn list<T: Clone, C: Copy + Default + TryInto<usize>>(
    blank: T,
    get: impl Fn(&mut C, *mut T) -> crate::Result<()>,
) -> crate::Result<Vec<T>> {
    let mut count = C::default();
    get(&mut count, std::ptr::null_mut())?;
    let mut items = vec![blank; count.try_into().unwrap_or(0)];
    if !items.is_empty() {
        get(&mut count, items.as_mut_ptr())?;
        items.truncate(count.try_into().unwrap_or(0));
    }
    Ok(items)
}

/// Debian's header is of version 1.4, so what came later is checked only where `LEVEL_ZERO_HEADER`
/// is the path of a newer `ze_api.h`.
#[test]
fn the_header_agrees() {
    let newer = std::env::var("LEVEL_ZERO_HEADER").ok();
    let later =
        ["zeInitDrivers", "zeCommandListHostSync", "init_driver", "INIT_DRIVER", "IN_ORDER"];
    let header = &crate::bindings::header::Header {
        folder: "intel/include",
        include: &format!("#include <{}>", newer.as_deref().unwrap_or("level_zero/ze_api.h")),
        has_second_names: false,
        lacks: if newer.is_some() { &[] } else { &later },
    };
    let (functions, constants) = (Loader::assertions(header), constant_assertions(header));
    header.compile(&[functions, struct_assertions(), constants, failure_assertions()]).ok();
}
