//! The functions and constants that CUDA and HIP have in common, up to their names.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::bindings::constants;

/// A context, stream, event, module or function of the driver's.
pub(super) type Handle = usize;

pub(super) const ERROR_STRING: [&str; 2] = ["cuGetErrorString", "hipGetErrorString"];

status_functions! {
    /// What is needed to judge whether the driver can be used at all.
    Start {
        init ["cuInit", "hipInit"] (flags: c_uint);
        version ["cuDriverGetVersion", "hipRuntimeGetVersion"] (version: *mut c_int);
        device_count ["cuDeviceGetCount", "hipGetDeviceCount"] (count: *mut c_int);
    }
}

status_functions! {
    Api {
        device ["cuDeviceGet", "hipDeviceGet"] (device: *mut c_int, ordinal: c_int);
        can_access_peer ["cuDeviceCanAccessPeer", "hipDeviceCanAccessPeer"]
            (can: *mut c_int, device: c_int, peer: c_int);

        allocate ["cuMemAlloc_v2", "hipMalloc"] (address: *mut usize, bytes: usize);
        allocate_host ["cuMemHostAlloc", "hipHostMalloc"]
            (address: *mut usize, bytes: usize, flags: c_uint);
        allocate_managed ["cuMemAllocManaged", "hipMallocManaged"]
            (address: *mut usize, bytes: usize, flags: c_uint);
        free ["cuMemFree_v2", "hipFree"] (address: usize);
        free_host ["cuMemFreeHost", "hipHostFree"] (address: usize);
        register ["cuMemHostRegister_v2", "hipHostRegister"]
            (address: usize, bytes: usize, flags: c_uint);
        unregister ["cuMemHostUnregister", "hipHostUnregister"] (address: usize);
        device_address ["cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer"]
            (device: *mut usize, host: usize, flags: c_uint);
        memory_info ["cuMemGetInfo_v2", "hipMemGetInfo"] (free: *mut usize, total: *mut usize);
        prefetch ["cuMemPrefetchAsync", "hipMemPrefetchAsync"]
            (address: usize, bytes: usize, device: c_int, stream: Handle);
        fill_8 ["cuMemsetD8Async", "hipMemsetD8Async"]
            (to: usize, value: u8, count: usize, stream: Handle);
        fill_16 ["cuMemsetD16Async", "hipMemsetD16Async"]
            (to: usize, value: u16, count: usize, stream: Handle);
        fill_32 ["cuMemsetD32Async", "hipMemsetD32Async"]
            (to: usize, value: u32, count: usize, stream: Handle);

        create_stream ["cuStreamCreate", "hipStreamCreateWithFlags"]
            (stream: *mut Handle, flags: c_uint);
        destroy_stream ["cuStreamDestroy_v2", "hipStreamDestroy"] (stream: Handle);
        query_stream ["cuStreamQuery", "hipStreamQuery"] (stream: Handle);
        finish_stream ["cuStreamSynchronize", "hipStreamSynchronize"] (stream: Handle);
        wait_for_event ["cuStreamWaitEvent", "hipStreamWaitEvent"]
            (stream: Handle, event: Handle, flags: c_uint);
        create_event ["cuEventCreate", "hipEventCreateWithFlags"]
            (event: *mut Handle, flags: c_uint);
        destroy_event ["cuEventDestroy_v2", "hipEventDestroy"] (event: Handle);
        record_event ["cuEventRecord", "hipEventRecord"] (event: Handle, stream: Handle);
        query_event ["cuEventQuery", "hipEventQuery"] (event: Handle);
        finish_event ["cuEventSynchronize", "hipEventSynchronize"] (event: Handle);
        time_between ["cuEventElapsedTime", "hipEventElapsedTime"]
            (milliseconds: *mut f32, start: Handle, end: Handle);

        load_module ["cuModuleLoadDataEx", "hipModuleLoadDataEx"]
            (module: *mut Handle, image: *const c_void, count: c_uint, options: *mut c_int,
             values: *mut usize);
        unload_module ["cuModuleUnload", "hipModuleUnload"] (module: Handle);
        find_function ["cuModuleGetFunction", "hipModuleGetFunction"]
            (function: *mut Handle, module: Handle, name: *const c_char);
        find_global ["cuModuleGetGlobal_v2", "hipModuleGetGlobal"]
            (address: *mut usize, bytes: *mut usize, module: Handle, name: *const c_char);
        function_attribute ["cuFuncGetAttribute", "hipFuncGetAttribute"]
            (value: *mut c_int, attribute: c_int, function: Handle);
        active_groups
            ["cuOccupancyMaxActiveBlocksPerMultiprocessor",
             "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"]
            (groups: *mut c_int, function: Handle, group_items: c_int, shared_bytes: usize);
        launch ["cuLaunchKernel", "hipModuleLaunchKernel"]
            (function: Handle, groups_x: c_uint, groups_y: c_uint, groups_z: c_uint,
             size_x: c_uint, size_y: c_uint, size_z: c_uint, shared_bytes: c_uint, stream: Handle,
             parameters: *mut usize, extra: *mut usize);
    }
}

status_functions! {
    /// Since ROCm 5.5.
    Cooperative {
        launch ["cuLaunchCooperativeKernel", "hipModuleLaunchCooperativeKernel"]
            (function: Handle, groups_x: c_uint, groups_y: c_uint, groups_z: c_uint,
             size_x: c_uint, size_y: c_uint, size_z: c_uint, shared_bytes: c_uint, stream: Handle,
             parameters: *mut usize);
    }
}

constants! {
    HOST_DEVICE: c_int = -1, ["CU_DEVICE_CPU", "hipCpuDeviceId"];
    STREAM_NON_BLOCKING: c_uint = 1, ["CU_STREAM_NON_BLOCKING", "hipStreamNonBlocking"];
    EVENT_UNTIMED: c_uint = 2, ["CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming"];
    REGISTER_PORTABLE: c_uint = 1, ["CU_MEMHOSTREGISTER_PORTABLE", "hipHostRegisterPortable"];
    REGISTER_MAPPED: c_uint = 2, ["CU_MEMHOSTREGISTER_DEVICEMAP", "hipHostRegisterMapped"];
    HOST_PORTABLE: c_uint = 1, ["CU_MEMHOSTALLOC_PORTABLE", "hipHostMallocPortable"];
    HOST_MAPPED: c_uint = 2, ["CU_MEMHOSTALLOC_DEVICEMAP", "hipHostMallocMapped"];
    MANAGED_GLOBAL: c_uint = 1, ["CU_MEM_ATTACH_GLOBAL", "hipMemAttachGlobal"];
    HEAP_LIMIT: c_int = 2, ["CU_LIMIT_MALLOC_HEAP_SIZE", "hipLimitMallocHeapSize"];
    STACK_LIMIT: c_int = 0, ["CU_LIMIT_STACK_SIZE", "hipLimitStackSize"];
    FUNCTION_MAX_ITEMS: c_int = 0,
        ["CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK", "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK"];
    FUNCTION_SHARED_BYTES: c_int = 1,
        ["CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES", "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES"];
}

pub(super) mod status {
    use std::ffi::c_int;

    super::constants! {
        SUCCESS: c_int = 0, ["CUDA_SUCCESS", "hipSuccess"];
        INVALID_VALUE: c_int = 1, ["CUDA_ERROR_INVALID_VALUE", "hipErrorInvalidValue"];
        OUT_OF_MEMORY: c_int = 2, ["CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory"];
        DEINITIALIZED: c_int = 4, ["CUDA_ERROR_DEINITIALIZED", "hipErrorDeinitialized"];
        NO_DEVICE: c_int = 100, ["CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice"];
        INVALID_DEVICE: c_int = 101, ["CUDA_ERROR_INVALID_DEVICE", "hipErrorInvalidDevice"];
        INVALID_IMAGE: c_int = 200, ["CUDA_ERROR_INVALID_IMAGE", "hipErrorInvalidImage"];
        NO_BINARY: c_int = 209, ["CUDA_ERROR_NO_BINARY_FOR_GPU", "hipErrorNoBinaryForGpu"];
        UNCORRECTABLE: c_int = 214, ["CUDA_ERROR_ECC_UNCORRECTABLE", "hipErrorECCNotCorrectable"];
        UNSUPPORTED_LIMIT: c_int = 215, ["CUDA_ERROR_UNSUPPORTED_LIMIT", "hipErrorUnsupportedLimit"];
        INVALID_PTX: c_int = 218, ["CUDA_ERROR_INVALID_PTX", "hipErrorInvalidKernelFile"];
        UNRESOLVED_SYMBOL: c_int = 302,
            ["CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND", "hipErrorSharedObjectSymbolNotFound"];
        NOT_FOUND: c_int = 500, ["CUDA_ERROR_NOT_FOUND", "hipErrorNotFound"];
        NOT_READY: c_int = 600, ["CUDA_ERROR_NOT_READY", "hipErrorNotReady"];
        ILLEGAL_ADDRESS: c_int = 700, ["CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress"];
        LAUNCH_OUT_OF_RESOURCES: c_int = 701,
            ["CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "hipErrorLaunchOutOfResources"];
        LAUNCH_TIMEOUT: c_int = 702, ["CUDA_ERROR_LAUNCH_TIMEOUT", "hipErrorLaunchTimeOut"];
        ASSERT: c_int = 710, ["CUDA_ERROR_ASSERT", "hipErrorAssert"];
        ALREADY_REGISTERED: c_int = 712,
            ["CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "hipErrorHostMemoryAlreadyRegistered"];
        LAUNCH_FAILED: c_int = 719, ["CUDA_ERROR_LAUNCH_FAILED", "hipErrorLaunchFailure"];
        NOT_SUPPORTED: c_int = 801, ["CUDA_ERROR_NOT_SUPPORTED", "hipErrorNotSupported"];
    }
}

pub(super) fn limit(limit: crate::Limit) -> c_int {
    match limit {
        crate::Limit::Stack => STACK_LIMIT,
        crate::Limit::Heap => HEAP_LIMIT,
    }
}
