//! What is particular to NVIDIA's driver API.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint};
use std::ops::Range;
use std::path::PathBuf;

use super::Vendor;
use super::api::{self, Handle, status};
use super::calls::Outcome;
use crate::bindings::{Library, constants, text_in};
use crate::image::bitcode::{self, Target};
use crate::image::cuda_hip::{self, Prepared, cubin, fatbin, ptx};
use crate::image::{Format, elf};
use crate::{
    Capabilities, DeviceInfo, DeviceKind, Groups, Limit, MemoryKind, Result, Transfer, jit,
};

/// The defaults for a grid are LLVM's, for which programs have been tuned.
pub(super) const CAPABILITIES: Capabilities = Capabilities {
    image_target: "NVIDIA GPUs",
    // The runtime API and the driver API take the same stream.
    native_apis: &[c"cuda", c"cuda_driver"],
    has_device_ordinals: true,
    default_groups: Groups::Fixed(3200),
    max_grid_items: u64::MAX,
    allocates_beside_kernels: false,
    loads_kernels_lazily: true,
    ..Capabilities::GPU
};

pub(super) const OLDEST_VERSION: (u32, u32) = (11, 4);

pub(super) fn libraries() -> Vec<PathBuf> {
    vec!["libcuda.so.1".into(), "libcuda.so".into()]
}

pub(super) fn version(number: u32) -> (u32, u32) {
    (number / 1000, number % 1000 / 10)
}

status_functions! {
    Functions {
        name ["cuDeviceGetName"] (name: *mut c_char, room: c_int, device: c_int);
        uuid ["cuDeviceGetUuid_v2"] (uuid: *mut [u8; 16], device: c_int);
        memory_bytes ["cuDeviceTotalMem_v2"] (bytes: *mut usize, device: c_int);
        attribute ["cuDeviceGetAttribute"] (value: *mut c_int, attribute: c_int, device: c_int);
        retain ["cuDevicePrimaryCtxRetain"] (context: *mut Handle, device: c_int);
        release ["cuDevicePrimaryCtxRelease_v2"] (device: c_int);
        current ["cuCtxGetCurrent"] (context: *mut Handle);
        make_current ["cuCtxSetCurrent"] (context: Handle);
        enable_peer ["cuCtxEnablePeerAccess"] (peer: Handle, flags: c_uint);
        set_limit ["cuCtxSetLimit"] (limit: c_int, value: usize);
        set_attribute ["cuFuncSetAttribute"] (function: Handle, attribute: c_int, value: c_int);
        copy ["cuMemcpyAsync"] (to: usize, from: usize, bytes: usize, stream: Handle);
        copy_rows ["cuMemcpy2DAsync_v2"] (copy: *const Rows, stream: Handle);
    }
}

status_functions! {
    /// Since CUDA 12.4.
    Recent {
        parameter ["cuFuncGetParamInfo"]
            (function: Handle, index: usize, offset: *mut usize, bytes: *mut usize);
    }
}

constants! {
    MAX_GROUP_ITEMS: c_int = 1, ["CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK"];
    GROUP_X: c_int = 2, ["CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X"];
    GROUP_Y: c_int = 3, ["CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y"];
    GROUP_Z: c_int = 4, ["CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z"];
    GRID_X: c_int = 5, ["CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X"];
    GRID_Y: c_int = 6, ["CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y"];
    GRID_Z: c_int = 7, ["CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z"];
    LANES: c_int = 10, ["CU_DEVICE_ATTRIBUTE_WARP_SIZE"];
    CLOCK_KHZ: c_int = 13, ["CU_DEVICE_ATTRIBUTE_CLOCK_RATE"];
    UNITS: c_int = 16, ["CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT"];
    MEMORY_CLOCK_KHZ: c_int = 36, ["CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE"];
    UNIT_ITEMS: c_int = 39, ["CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR"];
    MAJOR: c_int = 75, ["CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR"];
    MINOR: c_int = 76, ["CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR"];
    REACHES_HOST: c_int = 88, ["CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS"];
    COOPERATES: c_int = 95, ["CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH"];
    SHARED_BYTES: c_int = 97, ["CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"];
    MAX_DYNAMIC_SHARED: c_int = 8, ["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"];
    UNIFIED_MEMORY: c_int = 4, ["CU_MEMORYTYPE_UNIFIED"];
    ERROR_LOG: c_int = 5, ["CU_JIT_ERROR_LOG_BUFFER"];
    ERROR_LOG_BYTES: c_int = 6, ["CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES"];
    BLOCK_END: usize = 0, ["CU_LAUNCH_PARAM_END_AS_INT"];
    BLOCK_ADDRESS: usize = 1, ["CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT"];
    BLOCK_BYTES: usize = 2, ["CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT"];
    NEWER_PTX: c_int = 222, ["CUDA_ERROR_UNSUPPORTED_PTX_VERSION"];
    HARDWARE_STACK_ERROR: c_int = 714, ["CUDA_ERROR_HARDWARE_STACK_ERROR"];
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(super) struct Rows {
    pub(super) from: Side,
    pub(super) to: Side,
    pub(super) row_bytes: usize,
    pub(super) rows: usize,
}

#[repr(C)]
#[derive(Default)]
pub(super) struct Side {
    origin: [usize; 2],
    pub(super) memory_type: c_int,
    host: usize,
    pub(super) address: usize,
    array: usize,
    pub(super) pitch: usize,
}

pub(super) struct Cuda {
    functions: Functions,
    recent: Option<Recent>,
    version: (u32, u32),
}

impl Cuda {
    pub(super) fn bind(library: &'static Library, version: (u32, u32)) -> Result<Self> {
        Ok(Self {
            functions: Functions::bind(library)?,
            recent: Recent::bind(library).ok().filter(|_| version >= (12, 4)),
            version,
        })
    }

    /// Says why a device cannot run what should be a cubin or PTX.
    fn check_code(&self, code: &[u8], architecture: &str) -> Result<()> {
        match Format::of(code) {
            Format::Elf(elf::CUDA) => cubin::check(code, architecture, self.version.0),
            _ if ptx::recognizes(code) => ptx::check(code, architecture),
            _ => Err(cuda_hip::foreign(code, architecture)),
        }
    }

    /// The driver could take the whole fatbin, but would not tell of its constructors and functions.
    fn unpack<'a>(&self, image: &'a [u8], architecture: &str) -> Result<Cow<'a, [u8]>> {
        fatbin::for_device(image, architecture, |code| self.check_code(code, architecture))
    }
}

impl Vendor for Cuda {
    fn describe(&self, device: i32) -> Outcome<DeviceInfo> {
        let (mut name, mut uuid, mut memory_bytes) = ([0u8; 256], [0u8; 16], 0);
        // SAFETY: each result has a valid place of the size that the driver expects or is told.
        unsafe {
            self.functions.name(name.as_mut_ptr().cast(), name.len() as c_int, device)?;
            self.functions.uuid(&raw mut uuid, device)?;
            self.functions.memory_bytes(&raw mut memory_bytes, device)?;
        }
        let get = |attribute| {
            let mut value = 0;
            // SAFETY: the result has a valid place.
            unsafe { self.functions.attribute(&raw mut value, attribute, device) }
                .map(|()| value as u32)
        };
        Ok(DeviceInfo {
            name: text_in(&name),
            vendor: "NVIDIA".into(),
            uid: format!("cuda-{:032x}", u128::from_be_bytes(uuid)),
            architecture: format!("sm_{}{}", get(MAJOR)?, get(MINOR)?),
            driver_version: format!("{}.{}", self.version.0, self.version.1),
            kind: DeviceKind::Gpu,
            vendor_id: 0x10de,
            compute_units: get(UNITS)?,
            items_per_unit: get(UNIT_ITEMS)?,
            lanes: get(LANES)?,
            clock_mhz: get(CLOCK_KHZ)? / 1000,
            memory_clock_mhz: get(MEMORY_CLOCK_KHZ)? / 1000,
            // PTX's %globaltimer counts nanoseconds.
            timer_hz: 1_000_000_000,
            memory_bytes,
            max_allocation_bytes: memory_bytes,
            shared_memory_bytes: get(SHARED_BYTES)? as usize,
            max_group_items: get(MAX_GROUP_ITEMS)?,
            max_group_size: [get(GROUP_X)?, get(GROUP_Y)?, get(GROUP_Z)?],
            max_groups: [get(GRID_X)?, get(GRID_Y)?, get(GRID_Z)?],
            vector_bytes: 0,
            has_f16: true,
            has_f64: true,
            has_cooperative_launch: get(COOPERATES)? != 0,
            reaches_host_memory: get(REACHES_HOST)? != 0,
            ..DeviceInfo::default()
        })
    }

    /// The primary context, with its flags untouched: the CUDA runtime, cuBLAS and MPI share it.
    fn retain(&self, device: i32) -> Outcome<Handle> {
        let mut context = 0;
        // SAFETY: the result has a valid place.
        unsafe { self.functions.retain(&raw mut context, device) }.map(|()| context)
    }

    fn release(&self, device: i32) {
        // SAFETY: the context was retained.
        let _ = unsafe { self.functions.release(device) };
    }

    fn current(&self) -> Outcome<Option<Handle>> {
        let mut context = 0;
        // SAFETY: the result has a valid place.
        unsafe { self.functions.current(&raw mut context) }?;
        Ok((context != 0).then_some(context))
    }

    fn make_current(&self, context: Handle) -> Outcome {
        // SAFETY: the handle came from the driver.
        unsafe { self.functions.make_current(context) }
    }

    fn refuses_second_registration(&self) -> bool {
        true
    }

    /// Copies have engines of their own.
    fn create_urgent_stream(&self) -> Outcome<Option<Handle>> {
        Ok(None)
    }

    fn enable_peer(&self, peer: Handle) -> Outcome {
        // SAFETY: the handle came from the driver.
        unsafe { self.functions.enable_peer(peer, 0) }
    }

    fn allocation_flags(&self, kind: MemoryKind) -> u32 {
        match kind {
            MemoryKind::Host => api::HOST_PORTABLE | api::HOST_MAPPED,
            _ => api::MANAGED_GLOBAL,
        }
    }

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        // SAFETY: the driver judges both numbers.
        Ok(unsafe { self.functions.set_limit(api::limit(limit), bytes) }?)
    }

    fn check_image(&self, image: &[u8], architecture: &str) -> Result<()> {
        match Format::of(image) {
            Format::Fatbin => self.unpack(image, architecture).map(drop),
            _ if bitcode::target_of(image) == Some(Target::Nvptx) => Ok(()),
            _ => self.check_code(image, architecture),
        }
    }

    fn prepare(&self, image: &[u8], architecture: &str) -> Result<Prepared> {
        let code = match Format::of(image) {
            Format::Fatbin => self.unpack(image, architecture)?,
            _ => jit::compiled(image, Some(architecture))?,
        };
        self.check_code(&code, architecture)?;
        if ptx::recognizes(&code) { Ok(ptx::prepare(&code)) } else { cubin::prepare(&code) }
    }

    fn handler_kernels(&self) -> [&'static str; 2] {
        cuda_hip::NVIDIA_HANDLER_KERNELS
    }

    fn parameters(&self, function: Handle) -> Outcome<Option<Vec<Range<usize>>>> {
        let Some(recent) = &self.recent else { return Ok(None) };
        let mut parameters = Vec::new();
        loop {
            let (mut offset, mut bytes) = (0, 0);
            // SAFETY: the handle came from the driver, and the results have valid places.
            match unsafe {
                recent.parameter(function, parameters.len(), &raw mut offset, &raw mut bytes)
            } {
                Ok(()) => parameters.push(offset..offset + bytes),
                // The answer for an index past the last.
                Err(end) if end.status == status::INVALID_VALUE => return Ok(Some(parameters)),
                Err(failure) => return Err(failure),
            }
        }
    }

    fn allow_shared(&self, function: Handle, dynamic_bytes: usize) -> Outcome {
        // SAFETY: the handle came from the driver.
        unsafe {
            self.functions.set_attribute(function, MAX_DYNAMIC_SHARED, dynamic_bytes as c_int)
        }
    }

    unsafe fn copy(&self, transfer: &Transfer, stream: Handle) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.functions.copy(transfer.to, transfer.from, transfer.bytes, stream) }
    }

    unsafe fn copy_rows(
        &self,
        first: &Transfer,
        pitches: [usize; 2],
        rows: usize,
        stream: Handle,
    ) -> Outcome {
        let side = |address, pitch| Side {
            memory_type: UNIFIED_MEMORY,
            address,
            pitch,
            ..Side::default()
        };
        let (to, from) = (side(first.to, pitches[0]), side(first.from, pitches[1]));
        // SAFETY: the caller's promise.
        unsafe {
            self.functions.copy_rows(&Rows { from, to, row_bytes: first.bytes, rows }, stream)
        }
    }
}
