//! The part of OpenCL 2.1 and of Intel's extensions that the backend uses.
#![allow(non_snake_case, reason = "the names are the specification's")]

use std::ffi::{c_char, c_void};

use crate::bindings::{constants, failures, functions};

pub type Handle = usize;
/// A parameter that the backend always leaves null.
pub type Null = usize;

functions! {
    /// What the ICD loader exports.
    Loader {
        clGetPlatformIDs(u32, *mut Handle, *mut u32) -> i32;
        clGetPlatformInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clGetExtensionFunctionAddressForPlatform(Handle, *const c_char) -> *mut c_void;
        clGetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
        clGetDeviceInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clCreateContext(*const usize, u32, *const Handle, Null, Null, *mut i32) -> Handle;
        clCreateCommandQueueWithProperties(Handle, Handle, *const u64, *mut i32) -> Handle;
        clReleaseCommandQueue(Handle) -> i32;
        clFlush(Handle) -> i32;
        clFinish(Handle) -> i32;
        clEnqueueMarkerWithWaitList(Handle, u32, *const Handle, *mut Handle) -> i32;
        clEnqueueBarrierWithWaitList(Handle, u32, *const Handle, Null) -> i32;
        clEnqueueNDRangeKernel(
            Handle, Handle, u32, Null, *const usize, *const usize, u32, Null, Null
        ) -> i32;
        clWaitForEvents(u32, *const Handle) -> i32;
        clGetEventInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clGetEventProfilingInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clReleaseEvent(Handle) -> i32;
        clCreateProgramWithIL(Handle, *const u8, usize, *mut i32) -> Handle;
        clCreateProgramWithBinary(
            Handle, u32, *const Handle, *const usize, *const *const u8, Null, *mut i32
        ) -> Handle;
        clBuildProgram(Handle, u32, *const Handle, *const c_char, Null, Null) -> i32;
        clGetProgramInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clGetProgramBuildInfo(Handle, Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clReleaseProgram(Handle) -> i32;
        clCreateKernel(Handle, *const c_char, *mut i32) -> Handle;
        clGetKernelWorkGroupInfo(Handle, Handle, u32, usize, *mut u8, *mut usize) -> i32;
        clSetKernelArg(Handle, u32, usize, *const u8) -> i32;
        clSetKernelExecInfo(Handle, u32, usize, *const u32) -> i32;
        clReleaseKernel(Handle) -> i32;
    }
}

functions! {
    /// One platform's unified shared memory, and its lookups by name.
    Extensions {
        clHostMemAllocINTEL(Handle, Null, usize, u32, *mut i32) -> usize;
        clDeviceMemAllocINTEL(Handle, Handle, Null, usize, u32, *mut i32) -> usize;
        clSharedMemAllocINTEL(Handle, Handle, Null, usize, u32, *mut i32) -> usize;
        clMemBlockingFreeINTEL(Handle, usize) -> i32;
        clGetMemAllocInfoINTEL(Handle, usize, u32, usize, *mut usize, Null) -> i32;
        clSetKernelArgMemPointerINTEL(Handle, u32, usize) -> i32;
        clEnqueueMemcpyINTEL(Handle, u32, usize, usize, usize, u32, Null, Null) -> i32;
        clEnqueueMemFillINTEL(Handle, usize, *const u8, usize, usize, u32, Null, Null) -> i32;
    } optional {
        clGetDeviceGlobalVariablePointerINTEL(
            Handle, Handle, *const c_char, *mut usize, *mut usize
        ) -> i32;
        clGetDeviceFunctionPointerINTEL(Handle, Handle, *const c_char, *mut usize) -> i32;
    }
}

constants! {
    CL_COMPLETE: i32 = 0;
    CL_PLATFORM_VERSION: u32 = 0x0901;
    CL_DEVICE_TYPE_CPU: u64 = 2;
    CL_DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
    CL_DEVICE_TYPE: u32 = 0x1000;
    CL_DEVICE_VENDOR_ID: u32 = 0x1001;
    CL_DEVICE_MAX_COMPUTE_UNITS: u32 = 0x1002;
    CL_DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
    CL_DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
    CL_DEVICE_MAX_CLOCK_FREQUENCY: u32 = 0x100c;
    CL_DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
    CL_DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101f;
    CL_DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
    CL_DEVICE_NAME: u32 = 0x102b;
    CL_DEVICE_VENDOR: u32 = 0x102c;
    CL_DRIVER_VERSION: u32 = 0x102d;
    CL_DEVICE_EXTENSIONS: u32 = 0x1030;
    CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR: u32 = 0x1036;
    CL_DEVICE_SVM_CAPABILITIES: u32 = 0x1053;
    CL_DEVICE_SVM_FINE_GRAIN_SYSTEM: u64 = 4;
    CL_DEVICE_IL_VERSION: u32 = 0x105b;
    CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: u32 = 0x1067;
    CL_DEVICE_UUID_KHR: u32 = 0x106a;
    CL_DEVICE_SUB_GROUP_SIZES_INTEL: u32 = 0x4108;
    CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL: u32 = 0x4190;
    CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL: u32 = 0x4191;
    CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL: u32 = 0x4192;
    CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL: u32 = 0x4194;
    CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL: u64 = 1;
    CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL: u64 = 2;
    CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL: u64 = 8;
    CL_MEM_ALLOC_BASE_PTR_INTEL: u32 = 0x419b;
    CL_CONTEXT_PLATFORM: usize = 0x1084;
    CL_QUEUE_PROPERTIES: u64 = 0x1093;
    CL_QUEUE_PROFILING_ENABLE: u64 = 2;
    CL_PROGRAM_BINARY_SIZES: u32 = 0x1165;
    CL_PROGRAM_BINARIES: u32 = 0x1166;
    CL_PROGRAM_BUILD_LOG: u32 = 0x1183;
    CL_KERNEL_WORK_GROUP_SIZE: u32 = 0x11b0;
    CL_KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
    CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: u32 = 0x11b3;
    CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL: u32 = 0x4200;
    CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL: u32 = 0x4201;
    CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL: u32 = 0x4202;
    CL_EVENT_COMMAND_EXECUTION_STATUS: u32 = 0x11d3;
    CL_PROFILING_COMMAND_END: u32 = 0x1283;
    CL_OUT_OF_RESOURCES: i32 = -5;
    CL_PLATFORM_NOT_FOUND_KHR: i32 = -1001;
}

failures! {
    "CL_"
    DEVICE_NOT_AVAILABLE = -2 => DeviceLost,
    COMPILER_NOT_AVAILABLE = -3 => Unsupported,
    MEM_OBJECT_ALLOCATION_FAILURE = -4 => OutOfMemory,
    OUT_OF_RESOURCES = -5 => OutOfMemory,
    OUT_OF_HOST_MEMORY = -6 => OutOfMemory,
    PROFILING_INFO_NOT_AVAILABLE = -7 => InvalidArgument,
    MEM_COPY_OVERLAP = -8 => InvalidArgument,
    BUILD_PROGRAM_FAILURE = -11 => BuildFailed,
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14 => KernelFault,
    INVALID_VALUE = -30 => InvalidArgument,
    INVALID_DEVICE = -33 => Backend,
    INVALID_CONTEXT = -34 => InvalidArgument,
    INVALID_COMMAND_QUEUE = -36 => DeviceLost,
    INVALID_BINARY = -42 => InvalidImage,
    INVALID_BUILD_OPTIONS = -43 => BuildFailed,
    INVALID_PROGRAM_EXECUTABLE = -45 => BuildFailed,
    INVALID_KERNEL_NAME = -46 => NotFound,
    INVALID_ARG_VALUE = -50 => InvalidArgument,
    INVALID_ARG_SIZE = -51 => InvalidSize,
    INVALID_KERNEL_ARGS = -52 => InvalidArgument,
    INVALID_WORK_GROUP_SIZE = -54 => InvalidSize,
    INVALID_WORK_ITEM_SIZE = -55 => InvalidSize,
    INVALID_OPERATION = -59 => Unsupported,
    INVALID_BUFFER_SIZE = -61 => OutOfMemory,
    INVALID_GLOBAL_WORK_SIZE = -63 => InvalidSize,
}

/// Calls a function that gives an object, and its status through a last parameter.
macro_rules! create {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let mut status = 0;
        $table.library.check_running()?;
        match ($table.$function)($($argument,)* &mut status) {
            0 if status == 0 => Err(failure(stringify!($function), CL_OUT_OF_RESOURCES)),
            object => check(stringify!($function), status).map(|()| object),
        }
    }};
}
pub(super) use create;

/// The value of a property, from a function that is given room, a place and a place for the size.
pub fn property(
    get: impl Fn(usize, *mut u8, *mut usize) -> crate::Result<()>,
) -> crate::Result<Vec<u8>> {
    let mut size = 0;
    get(0, std::ptr::null_mut(), &mut size)?;
    let mut value = vec![0; size];
    get(size, value.as_mut_ptr(), std::ptr::null_mut()).map(|()| value)
}

/// A property that is an unsigned integer of any width.
pub fn number(value: &[u8]) -> usize {
    value.iter().take(8).rev().fold(0, |high, &low| high << 8 | usize::from(low))
}

#[test]
fn the_header_agrees() {
    let header = &crate::bindings::header::Header {
        folder: "intel/include",
        include: "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl_ext.h>",
        has_second_names: false,
        lacks: &["GlobalVariablePointerINTEL", "FunctionPointerINTEL"],
    };
    let (loader, extensions) = (Loader::assertions(header), Extensions::assertions(header));
    header.compile(&[loader, extensions, constant_assertions(header), failure_assertions()]).ok();
}
