//! What is particular to AMD's HIP runtime. It has no contexts: a thread has a current device.

use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::path::PathBuf;

use super::Vendor;
use super::api::{self, Handle};
use super::calls::Outcome;
use crate::bindings::{Library, constants, text_in};
use crate::image::bitcode::{self, Bitcode, Target};
use crate::image::cuda_hip::{self, Prepared, hsaco};
use crate::image::{Format, elf};
use crate::jit;
use crate::{
    Capabilities, DeviceInfo, DeviceKind, Error, ErrorKind, Limit, MemoryKind, Result, Transfer,
};

/// The defaults for a grid and a stack are LLVM's. HIP's own stack is 1 KiB.
pub(super) const CAPABILITIES: Capabilities = Capabilities {
    image_target: "AMD GPUs",
    native_apis: &[c"hip"],
    has_device_ordinals: true,
    default_group_items: 256,
    needs_kernel_heap: true,
    offers_zero_copy: true,
    kernel_stack_bytes: Some(16 << 10),
    ..Capabilities::GPU
};

pub(super) const OLDEST_VERSION: (u32, u32) = (5, 2);

/// The driver brings any priority into its own range.
const HIGH_PRIORITY: c_int = -1;
/// Before ROCm 6.4, a larger stack is accepted, and lowered to this at each launch.
const MAX_OLD_STACK_BYTES: usize = 16 << 10;

/// The loader's own search comes first, then ROCm's folder, which is often not on it.
pub(super) fn libraries() -> Vec<PathBuf> {
    let rocm = davit_process::setting::ROCM_PATH.get_or_default();
    let folders = [PathBuf::new(), rocm.join("lib")];
    let names = ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];
    folders.iter().flat_map(|folder| names.map(|name| folder.join(name))).collect()
}

pub(super) fn version(number: u32) -> (u32, u32) {
    (number / 10_000_000, number / 100_000 % 100)
}

status_functions! {
    Functions {
        properties ["hipGetDeviceProperties"] (properties: *mut Properties, device: c_int);
        uuid ["hipDeviceGetUuid"] (uuid: *mut [u8; 16], device: c_int);
        attribute ["hipDeviceGetAttribute"] (value: *mut c_int, attribute: c_int, device: c_int);
        current ["hipGetDevice"] (device: *mut c_int);
        make_current ["hipSetDevice"] (device: c_int);
        create_stream ["hipStreamCreateWithPriority"] (stream: *mut Handle, flags: c_uint, priority: c_int);
        enable_peer ["hipDeviceEnablePeerAccess"] (peer: c_int, flags: c_uint);
        copy ["hipMemcpyAsync"] (to: usize, from: usize, bytes: usize, kind: c_int, stream: Handle);
        copy_rows ["hipMemcpy2DAsync"]
            (to: usize, to_pitch: usize, from: usize, from_pitch: usize, row_bytes: usize,
             rows: usize, kind: c_int, stream: Handle);
    }
}

status_functions! {
    /// Since ROCm 5.3.
    Recent {
        set_limit ["hipDeviceSetLimit"] (limit: c_int, value: usize);
    }
}

constants! {
    ANY_DIRECTION: c_int = 4, ["hipMemcpyDefault"];
    HOST_COHERENT: c_uint = 0x4000_0000, ["hipHostMallocCoherent"];
    TIMER_KHZ: c_int = 10017, ["hipDeviceAttributeWallClockRate"];
}

/// `hipDeviceProp_t` of ROCm 5. Later releases keep this layout for the function's plain symbol,
/// and give their own a symbol with a suffix.
#[repr(C)]
pub(super) struct Properties {
    pub(super) name: [u8; 256],
    pub(super) memory_bytes: usize,
    pub(super) shared_bytes: usize,
    _registers: u32,
    pub(super) lanes: u32,
    pub(super) max_group_items: u32,
    pub(super) max_group_size: [u32; 3],
    pub(super) max_groups: [u32; 3],
    pub(super) clock_khz: u32,
    pub(super) memory_clock_khz: u32,
    _bus_to_minor: [u32; 5],
    pub(super) units: u32,
    _cache: u32,
    pub(super) items_per_unit: u32,
    _mode_to_concurrency: [u32; 4],
    /// The domain, the bus and the device.
    pub(super) pci: [u32; 3],
    _shared_to_generation: [u32; 5],
    pub(super) architecture: [u8; 256],
    _integration: u32,
    pub(super) cooperates: u32,
    _cooperation_to_managed: [u32; 31],
    pub(super) reaches_host_memory: u32,
    /// In this layout, HIP sets it for an APU and leaves `integrated` at 0.
    pub(super) uses_host_page_tables: u32,
}

pub(super) struct Hip {
    functions: Functions,
    recent: Option<Recent>,
    version: (u32, u32),
}

impl Hip {
    pub(super) fn bind(library: &'static Library, version: (u32, u32)) -> Result<Self> {
        Ok(Self {
            functions: Functions::bind(library)?,
            recent: Recent::bind(library).ok(),
            version,
        })
    }
}

impl Vendor for Hip {
    fn describe(&self, device: i32) -> Outcome<DeviceInfo> {
        let (mut uuid, mut timer_khz) = ([0u8; 16], 0);
        // SAFETY: the properties are all integers, and each result has a valid place.
        let found = unsafe {
            let mut found: Properties = std::mem::zeroed();
            self.functions.properties(&raw mut found, device)?;
            self.functions.uuid(&raw mut uuid, device)?;
            if self.version >= (5, 5) {
                self.functions.attribute(&raw mut timer_khz, TIMER_KHZ, device)?;
            }
            found
        };
        // Some cards have no UUID, and the partitions of one card share its place on the bus.
        let [domain, bus, slot] = found.pci;
        let uid =
            format!("hip-{domain:04x}:{bus:02x}:{slot:02x}-{:032x}", u128::from_be_bytes(uuid));
        Ok(DeviceInfo {
            name: text_in(&found.name),
            vendor: "AMD".into(),
            uid,
            architecture: text_in(&found.architecture),
            driver_version: format!("{}.{}", self.version.0, self.version.1),
            kind: DeviceKind::Gpu,
            vendor_id: 0x1002,
            compute_units: found.units,
            items_per_unit: found.items_per_unit,
            lanes: found.lanes,
            clock_mhz: found.clock_khz / 1000,
            memory_clock_mhz: found.memory_clock_khz / 1000,
            timer_hz: timer_khz as u64 * 1000,
            memory_bytes: found.memory_bytes,
            max_allocation_bytes: found.memory_bytes,
            shared_memory_bytes: found.shared_bytes,
            max_group_items: found.max_group_items,
            max_group_size: found.max_group_size,
            max_groups: found.max_groups,
            vector_bytes: 0,
            has_f16: true,
            has_f64: true,
            reaches_host_memory: found.reaches_host_memory != 0,
            has_cooperative_launch: found.cooperates != 0,
            is_integrated: found.uses_host_page_tables != 0,
            uuid: None,
        })
    }

    fn retain(&self, device: i32) -> Outcome<Handle> {
        Ok(device as Handle)
    }

    fn release(&self, _: i32) {}

    fn current(&self) -> Outcome<Option<Handle>> {
        let mut device = 0;
        // SAFETY: the result has a valid place.
        unsafe { self.functions.current(&raw mut device) }.map(|()| Some(device as Handle))
    }

    fn make_current(&self, context: Handle) -> Outcome {
        // SAFETY: the driver judges the number.
        unsafe { self.functions.make_current(context as c_int) }
    }

    /// It keeps the first, and the next `hipHostUnregister` ends that one, or even frees the memory.
    fn refuses_second_registration(&self) -> bool {
        false
    }

    /// Streams share four hardware queues for each priority, and small copies are kernels on those.
    fn create_urgent_stream(&self) -> Outcome<Option<Handle>> {
        let mut stream = 0;
        // SAFETY: the result has a valid place.
        unsafe {
            self.functions.create_stream(&raw mut stream, api::STREAM_NON_BLOCKING, HIGH_PRIORITY)
        }?;
        Ok(Some(stream))
    }

    fn enable_peer(&self, peer: Handle) -> Outcome {
        // SAFETY: the driver judges the number.
        unsafe { self.functions.enable_peer(peer as c_int, 0) }
    }

    /// Without the coherent flag, a running kernel and the host may not see each other's writes.
    fn allocation_flags(&self, kind: MemoryKind) -> u32 {
        match kind {
            MemoryKind::Host => api::HOST_PORTABLE | api::HOST_MAPPED | HOST_COHERENT,
            _ => api::MANAGED_GLOBAL,
        }
    }

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        let Some(recent) = &self.recent else {
            return Err(Error::new(ErrorKind::Unsupported, "setting a limit needs ROCm 5.3"));
        };
        if limit == Limit::Stack && bytes > MAX_OLD_STACK_BYTES && self.version < (6, 4) {
            return Err(Error::new(ErrorKind::Unsupported, "a stack above 16 KiB needs ROCm 6.4"));
        }
        // SAFETY: the driver judges both numbers.
        Ok(unsafe { recent.set_limit(api::limit(limit), bytes) }?)
    }

    fn check_image(&self, image: &[u8], architecture: &str) -> Result<()> {
        match Format::of(image) {
            Format::Elf(elf::AMDGPU) => hsaco::check(image, architecture, self.version),
            _ if bitcode::target_of(image) == Some(Target::Amdgcn) => {
                let built_for = Bitcode::read(image)?.processor;
                built_for.map_or(Ok(()), |it| hsaco::check_target(&it, 0, architecture))
            }
            _ => Err(cuda_hip::foreign(image, architecture)),
        }
    }

    fn prepare(&self, image: &[u8], architecture: &str) -> Result<Prepared> {
        let code = jit::compiled(image, Some(hsaco::processor(architecture)))?;
        hsaco::check(&code, architecture, self.version)?;
        hsaco::prepare(&code)
    }

    fn handler_kernels(&self) -> [&'static str; 2] {
        ["amdgcn.device.init", "amdgcn.device.fini"]
    }

    fn parameters(&self, _: Handle) -> Outcome<Option<Vec<Range<usize>>>> {
        Ok(None)
    }

    /// All of a device's shared memory is open to every kernel.
    fn allow_shared(&self, _: Handle, _: usize) -> Outcome {
        Ok(())
    }

    unsafe fn copy(&self, transfer: &Transfer, stream: Handle) -> Outcome {
        let Transfer { to, from, bytes, .. } = *transfer;
        // SAFETY: the caller's promise.
        unsafe { self.functions.copy(to, from, bytes, ANY_DIRECTION, stream) }
    }

    unsafe fn copy_rows(
        &self,
        first: &Transfer,
        [to_pitch, from_pitch]: [usize; 2],
        rows: usize,
        stream: Handle,
    ) -> Outcome {
        let Transfer { to, from, bytes, .. } = *first;
        // SAFETY: the caller's promise.
        unsafe {
            self.functions.copy_rows(
                to,
                to_pitch,
                from,
                from_pitch,
                bytes,
                rows,
                ANY_DIRECTION,
                stream,
            )
        }
    }
}
