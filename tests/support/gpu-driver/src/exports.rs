//! The drivers' C functions: those that davit calls, and those that LLVM's CUDA plugin needs.

use std::ffi::c_char;

use davit_hal::Grid;

use crate::machine::{CUDA, Call, Code, HIP, Handle, INVALID_VALUE, Out, Status, Vendor};
use crate::memory::Kind;
use crate::properties::describe;

/// Defines each function under all its names, the vendor being that of the name's prefix.
macro_rules! export {
    ($call:ident; $([$($name:ident),*] $parameters:tt $body:block)*) => {
        $($(export!(@one $call $name $parameters $body);)*)*
    };
    (@one $call:ident $name:ident ($($parameter:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables, reason = "some bodies need them")]
        unsafe extern "C" fn $name($($parameter: $type),*) -> Code {
            let machine = if stringify!($name).starts_with("cu") { &*CUDA } else { &*HIP };
            // SAFETY: the driver's caller passes pointers that are valid as the vendor documents.
            machine.call(stringify!($name), |$call| unsafe { $body })
        }
    };
}

/// A context's handle is this plus its device's number.
const FIRST_CONTEXT: Handle = 0x1000;
const HIP_ANY_DIRECTION: i32 = 4;
const HIP_COHERENT: u32 = 0x4000_0000;
const UNIFIED_MEMORY: usize = 4;

fn device_of(call: &Call, context: Handle) -> usize {
    let device = context.wrapping_sub(FIRST_CONTEXT);
    if call.devices.get(device).is_none_or(|device| device.retains == 0) {
        violation!("{} on {context:#x}, which is no live context", call.name);
    }
    device
}

fn require(call: &Call, holds: bool, otherwise: &str) {
    if !holds {
        violation!("{} {otherwise}", call.name);
    }
}

/// A copy whose name says which sides are device memory.
fn directed_copy(
    call: &mut Call,
    sides: [(usize, bool); 2],
    bytes: usize,
    stream: Handle,
) -> Status {
    for (address, _) in sides.into_iter().filter(|(_, is_device)| *is_device) {
        call.require_device(address, bytes, call.stream(stream).device);
    }
    call.copy(sides[0].0, sides[1].0, bytes, stream)
}

// Both vendors.
export! { call;
    [cuInit, hipInit] (flags: u32) { call.init(flags) }
    [cuDriverGetVersion, hipRuntimeGetVersion] (out: Out<i32>) { out.set(call.machine.settings.version) }
    [cuDeviceGetCount, hipGetDeviceCount] (out: Out<i32>) { out.set(call.devices.len() as i32) }
    [cuDeviceGet, hipDeviceGet] (out: Out<i32>, ordinal: i32) { out.set(call.ordinal(ordinal)? as i32) }
    [cuDeviceGetUuid, cuDeviceGetUuid_v2, hipDeviceGetUuid] (out: Out<[u8; 16]>, device: i32) {
        out.set(call.uuid(device)?)
    }
    [cuDeviceCanAccessPeer, hipDeviceCanAccessPeer] (out: Out<i32>, device: i32, peer: i32) {
        // Devices are linked in pairs.
        out.set(i32::from(call.ordinal(device)? ^ call.ordinal(peer)? == 1))
    }
    [cuCtxSetLimit, hipDeviceSetLimit] (limit: i32, bytes: usize) { call.set_limit(limit, bytes) }

    [cuMemAlloc_v2, hipMalloc] (out: Out<usize>, bytes: usize) { out.set(call.allocate(Kind::Device, bytes)?) }
    [cuMemHostAlloc, hipHostMalloc] (out: Out<usize>, bytes: usize, flags: u32) {
        let needed = if call.machine.vendor == Vendor::Hip { 3 | HIP_COHERENT } else { 3 };
        require(call, flags == needed, "gives memory that not every running kernel can share with the host");
        out.set(call.allocate(Kind::Pinned, bytes)?)
    }
    [cuMemAllocManaged, hipMallocManaged] (out: Out<usize>, bytes: usize, flags: u32) {
        require(call, flags == 1, "gives memory that streams cannot use");
        out.set(call.allocate(Kind::Managed, bytes)?)
    }
    [cuMemFree_v2, hipFree] (address: usize) { call.free(address, &[Kind::Device, Kind::Managed]) }
    [cuMemFreeHost, hipHostFree] (address: usize) { call.free(address, &[Kind::Pinned]) }
    [cuMemHostRegister_v2, hipHostRegister] (address: usize, bytes: usize, flags: u32) {
        require(call, flags == 3, "leaves memory out of some kernels' reach");
        call.register(address, bytes)
    }
    [cuMemHostUnregister, hipHostUnregister] (address: usize) { call.free(address, &[Kind::Registered]) }
    [cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer] (out: Out<usize>, host: usize, flags: u32) {
        out.set(call.device_address(host)?)
    }
    [cuMemsetD8Async, hipMemsetD8Async] (to: usize, value: u8, count: usize, stream: Handle) {
        call.fill(to, value, count, stream)
    }
    [cuMemsetD16Async, hipMemsetD16Async] (to: usize, value: u16, count: usize, stream: Handle) {
        call.fill(to, value, count, stream)
    }
    [cuMemsetD32Async, hipMemsetD32Async] (to: usize, value: u32, count: usize, stream: Handle) {
        call.fill(to, value, count, stream)
    }

    [cuStreamCreate, hipStreamCreateWithFlags] (out: Out<Handle>, flags: u32) { out.set(call.create_stream(flags, 0)?) }
    [cuStreamDestroy, cuStreamDestroy_v2, hipStreamDestroy] (stream: Handle) { call.destroy_stream(stream) }
    [cuStreamQuery, hipStreamQuery] (stream: Handle) { call.query_stream(stream) }
    [cuStreamSynchronize, hipStreamSynchronize] (stream: Handle) { call.finish_stream(stream) }
    [cuStreamWaitEvent, hipStreamWaitEvent] (stream: Handle, event: Handle, flags: u32) {
        call.wait_for_event(stream, event)
    }
    [cuEventCreate, hipEventCreateWithFlags] (out: Out<Handle>, flags: u32) { out.set(call.create_event(flags)?) }
    [cuEventDestroy, cuEventDestroy_v2, hipEventDestroy] (event: Handle) { call.destroy_event(event) }
    [cuEventRecord, hipEventRecord] (event: Handle, stream: Handle) { call.record_event(event, stream) }
    [cuEventQuery, hipEventQuery] (event: Handle) { call.query_event(event) }
    [cuEventSynchronize, hipEventSynchronize] (event: Handle) { call.finish_event(event) }
    [cuEventElapsedTime, hipEventElapsedTime] (out: Out<f32>, start: Handle, end: Handle) {
        out.set(call.milliseconds_between(start, end)?)
    }

    [cuModuleLoadDataEx, hipModuleLoadDataEx]
    (out: Out<Handle>, image: *const u8, count: u32, options: *const i32, values: *const usize) {
        out.set(call.load(image, count, options, values)?)
    }
    [cuModuleUnload, hipModuleUnload] (module: Handle) { call.unload(module) }
    [cuModuleGetFunction, hipModuleGetFunction] (out: Out<Handle>, module: Handle, name: *const c_char) {
        out.set(call.find_function(module, name)?)
    }
    [cuModuleGetGlobal_v2, hipModuleGetGlobal]
    (address: Out<usize>, bytes: Out<usize>, module: Handle, name: *const c_char) {
        let found = call.find_global(module, name)?;
        address.set(found.0).and(bytes.set(found.1))
    }
    [cuFuncGetAttribute, hipFuncGetAttribute] (out: Out<i32>, attribute: i32, function: Handle) {
        out.set(call.function_attribute(function, attribute)?)
    }
    [cuOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor]
    (out: Out<i32>, function: Handle, items: i32, shared_bytes: usize) {
        out.set(call.active_groups(function, items, shared_bytes)?)
    }
    [cuLaunchKernel, hipModuleLaunchKernel]
    (function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
     stream: Handle, addresses: *const usize, extra: *const usize) {
        let grid = Grid::new([x, y, z], [width, height, depth]).with_shared_bytes(shared as usize);
        call.launch(function, grid, stream, addresses, extra)
    }
    [cuLaunchCooperativeKernel, hipModuleLaunchCooperativeKernel]
    (function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
     stream: Handle, addresses: *const usize) {
        const TOO_LARGE: Code = 720;
        let per_unit = call.active_groups(function, (width * height * depth) as i32, shared as usize)?;
        if x * y * z > per_unit as u32 * call.machine.settings.compute_units {
            return Err(TOO_LARGE);
        }
        // Its groups do not run at once here, so a test's must not wait for each other.
        let grid = Grid::new([x, y, z], [width, height, depth]).with_shared_bytes(shared as usize);
        call.launch(function, grid, stream, addresses, std::ptr::null())
    }
    [cuMemGetInfo_v2, hipMemGetInfo] (free: Out<usize>, total: Out<usize>) {
        free.set(call.room(Kind::Device, call.current()?)).and(total.set(call.machine.settings.memory_bytes))
    }
    [cuMemPrefetchAsync, hipMemPrefetchAsync] (address: usize, bytes: usize, device: i32, stream: Handle) {
        require(call, device == -1 || device as usize == call.stream(stream).device, "is for another device");
        if call.is_managed(address, bytes) { Ok(()) } else { Err(INVALID_VALUE) }
    }
}

// HIP alone.
export! { call;
    [hipGetDeviceProperties] (out: Out<[u8; 792]>, device: i32) { out.set(call.hip_properties(device)?) }
    [hipDeviceGetAttribute] (out: Out<i32>, attribute: i32, device: i32) {
        // The rate of the steady clock.
        if attribute == 10017 { out.set(25_000) } else { Err(INVALID_VALUE) }
    }
    [hipStreamCreateWithPriority] (out: Out<Handle>, flags: u32, priority: i32) {
        out.set(call.create_stream(flags, priority)?)
    }
    [hipGetDevice] (out: Out<i32>) { out.set(call.current_even_if_faulted() as i32) }
    [hipSetDevice] (device: i32) { call.ordinal(device).map(|device| call.make_current(Some(device))) }
    [hipDeviceEnablePeerAccess] (peer: i32, flags: u32) { call.enable_peer(call.ordinal(peer)?, flags) }
    [hipMemcpyAsync] (to: usize, from: usize, bytes: usize, kind: i32, stream: Handle) {
        require(call, kind == HIP_ANY_DIRECTION, "with a direction is not modelled");
        call.copy(to, from, bytes, stream)
    }
    [hipMemcpy2DAsync]
    (to: usize, to_pitch: usize, from: usize, from_pitch: usize, bytes: usize, rows: usize, kind: i32,
     stream: Handle) {
        require(call, kind == HIP_ANY_DIRECTION, "with a direction is not modelled");
        call.copy_rows([to, from], [to_pitch, from_pitch], bytes, rows, stream)
    }
}

// CUDA alone.
export! { call;
    [cuDeviceGetName] (out: *mut u8, room: i32, device: i32) {
        call.device_name(device).map(|name| out.copy_from(name.as_ptr(), name.len().min(room as usize)))
    }
    [cuDeviceTotalMem_v2] (out: Out<usize>, device: i32) { out.set(call.machine.settings.memory_bytes) }
    [cuDeviceGetAttribute] (out: Out<u32>, attribute: i32, device: i32) {
        out.set(call.cuda_attribute(attribute, device)?)
    }
    [cuDevicePrimaryCtxRetain] (out: Out<Handle>, device: i32) {
        let device = call.ordinal(device)?;
        call.devices[device].retains += 1;
        out.set(FIRST_CONTEXT + device)
    }
    [cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2] (device: i32) {
        let device = device_of(call, FIRST_CONTEXT + call.ordinal(device)?);
        call.devices[device].retains -= 1;
        Ok(())
    }
    [cuCtxGetCurrent] (out: Out<Handle>) { out.set(call.current_if_any().map_or(0, |n| FIRST_CONTEXT + n)) }
    [cuCtxSetCurrent] (context: Handle) {
        call.make_current((context != 0).then(|| device_of(call, context)));
        Ok(())
    }
    [cuCtxEnablePeerAccess] (peer: Handle, flags: u32) { call.enable_peer(device_of(call, peer), flags) }
    [cuFuncSetAttribute] (function: Handle, attribute: i32, value: i32) {
        call.allow_shared(function, attribute, value)
    }
    [cuFuncGetParamInfo] (function: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        require(call, call.machine.settings.version >= 12040, "is not in this version of the driver");
        let parameter = call.function(function).kernel.parameters.get(index).ok_or(INVALID_VALUE)?;
        offset.set(parameter.start).and(bytes.set(parameter.len()))
    }
    [cuMemcpyAsync] (to: usize, from: usize, bytes: usize, stream: Handle) { call.copy(to, from, bytes, stream) }
    [cuMemcpy2DAsync_v2] (copy: &[usize; 16], stream: Handle) {
        // Each side is x, y, a memory type, a host and a device address, an array and a pitch.
        let [from, to] = [0, 7].map(|at| &copy[at..at + 7]);
        let is_unified = |side: &[usize]| side[..2] == [0, 0] && side[2] as u32 as usize == UNIFIED_MEMORY;
        require(call, is_unified(from) && is_unified(to), "is modelled for unified addresses only");
        call.copy_rows([to[4], from[4]], [to[6], from[6]], copy[14], copy[15], stream)
    }
}

// For LLVM's plugin alone.
export! { call;
    [cuDevicePrimaryCtxGetState] (device: i32, flags: Out<u32>, is_active: Out<i32>) {
        flags.set(0).and(is_active.set(i32::from(call.devices[call.ordinal(device)?].retains > 0)))
    }
    [cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2] (device: i32, flags: u32) {
        call.ordinal(device).map(drop)
    }
    [cuCtxGetLimit] (out: Out<usize>, limit: i32) {
        out.set(*call.devices[call.current()?].limits.get(&limit).unwrap_or(&1024))
    }
    [cuMemGetAllocationGranularity] (out: Out<usize>) { out.set(2 << 20) }
    [cuMemAllocHost_v2] (out: Out<usize>, bytes: usize) { out.set(call.allocate(Kind::Pinned, bytes)?) }
    [cuMemcpyHtoD_v2] (to: usize, from: usize, bytes: usize) { call.copy_now(to, from, bytes, to) }
    [cuMemcpyDtoH_v2] (to: usize, from: usize, bytes: usize) { call.copy_now(to, from, bytes, from) }
    [cuMemcpyHtoDAsync_v2] (to: usize, from: usize, bytes: usize, stream: Handle) {
        directed_copy(call, [(to, true), (from, false)], bytes, stream)
    }
    [cuMemcpyDtoHAsync_v2] (to: usize, from: usize, bytes: usize, stream: Handle) {
        directed_copy(call, [(to, false), (from, true)], bytes, stream)
    }
    [cuMemcpyDtoDAsync_v2] (to: usize, from: usize, bytes: usize, stream: Handle) {
        call.copy(to, from, bytes, stream)
    }
    [cuMemcpyPeerAsync]
    (to: usize, to_context: Handle, from: usize, from_context: Handle, bytes: usize, stream: Handle) {
        call.require_device(to, bytes, device_of(call, to_context));
        call.require_device(from, bytes, device_of(call, from_context));
        call.copy(to, from, bytes, stream)
    }
    [cuLaunchHostFunc] (stream: Handle, function: extern "C" fn(usize), data: usize) {
        // LLVM relies on CUDA taking the context from the stream.
        let current = call.current_if_any();
        call.make_current(Some(call.stream(stream).device));
        let outcome = call.submit(stream, Vec::new(), move || function(data));
        call.make_current(current);
        outcome
    }
    [cuCtxGetDevice, cuStreamAddCallback, cuMemAllocAsync, cuMemFreeAsync,
     cuMemsetD2D8Async, cuMemsetD2D16Async, cuMemsetD2D32Async, cuOccupancyMaxPotentialBlockSize,
     cuMemAddressReserve, cuMemAddressFree, cuMemCreate, cuMemRelease, cuMemMap, cuMemUnmap,
     cuMemSetAccess, cuMemGetInfo] () {
        violation!("{} is not modelled", call.name)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: Code, out: Out<*const c_char>) -> Code {
    out.set(describe(code).as_ptr()).err().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: Code) -> *const c_char {
    describe(code).as_ptr()
}

/// For tests: how many allocations are live on both machines.
#[unsafe(no_mangle)]
extern "C" fn testGpuAllocations() -> i32 {
    (CUDA.lock("a test").memory.live() + HIP.lock("a test").memory.live()) as i32
}
