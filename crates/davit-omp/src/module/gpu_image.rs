//! What LLVM's device runtime needs in an image before its first kernel, and after its last.

use std::sync::atomic::Ordering;

use davit::{Allocation, ErrorKind, Limit, MemoryKind, Program, Result};
use davit_llvm::environment::{DeviceEnvironment, MEMORY_POOL};
use davit_process::lock::{Mutex, Rank};
use davit_process::setting::{LIBOMPTARGET_HEAP_SIZE, LIBOMPTARGET_STACK_SIZE};

use super::Source;
use crate::Site;
use crate::device::gpu::Settings;
use crate::device::transfer::write_words;
use crate::device::{self, Device, find_symbol};
use crate::diagnostics::Failure;

const WORD: usize = size_of::<usize>();

/// Loads an image and fills in its device environment. The allocations that this points to are
/// returned, and must be kept for as long as the program is.
///
/// # Safety
/// The image is trusted code, since its constructors run.
pub(super) unsafe fn load(source: &Source, device: &Device) -> Result<(Program, Vec<Allocation>)> {
    let settings = Settings::of(device.number);
    set_limits(device);
    let mut memory = Vec::new();
    let set_up = |program: &Program| {
        let mut allocate = |bytes| -> Result<usize> {
            Ok(memory.push_mut(device.device.allocate(MemoryKind::Device, bytes, WORD)?).address())
        };
        if let Some(pool) = find_symbol(program, MEMORY_POOL)?.filter(|pool| pool.bytes == 2 * WORD)
        {
            let bytes =
                settings.heap_bytes.unwrap_or_else(|| default_pool_bytes(device.device)).max(1);
            // SAFETY: the variable is an address and a size.
            unsafe { write_words(device.device, pool.address, &[allocate(bytes)?, bytes]) }?;
        }
        let Some(variable) = find_symbol(program, DeviceEnvironment::SYMBOL)? else {
            return Ok(());
        };
        let pairs = source.indirect_calls(program)?;
        let table = if pairs.is_empty() { 0 } else { allocate(size_of_val(&pairs[..]))? };
        let environment = environment(device, table, pairs.len()).words();
        // SAFETY: the table was made for the pairs, and no more is written than the variable holds.
        unsafe {
            write_words(device.device, table, pairs.as_flattened())?;
            write_words(
                device.device,
                variable.address,
                &environment[..environment.len().min(variable.bytes / WORD)],
            )
        }
    };
    // SAFETY: the caller trusts the image.
    let program = unsafe { device.device.load_with(&source.image, set_up) }?;
    if device.lacks_unified_memory {
        Failure::new(
            format!("the program has `requires unified_shared_memory`, but device {} cannot reach ordinary host memory", device.number),
            "turn on HMM for an NVIDIA GPU or set HSA_XNACK=1 for an AMD one, or use only managed memory",
        )
        .warn(Site::NONE);
    }
    Ok((program, memory))
}

/// Where `malloc` is the driver's, the pool is only for debugging.
fn default_pool_bytes(device: davit::Device) -> usize {
    let bytes = if device.capabilities().needs_kernel_heap { 512 << 20 } else { 1 << 20 };
    (device.info().memory_bytes / 64).min(bytes)
}

fn environment(
    device: &Device,
    indirect_calls: usize,
    indirect_call_count: usize,
) -> DeviceEnvironment {
    let (info, settings) = (device.device.info(), Settings::of(device.number));
    let warps_per_unit = (info.items_per_unit / info.lanes.max(1)).max(1);
    DeviceEnvironment {
        debug_mask: settings.debug_mask,
        device_count: device::numbered_count() as u32,
        device_number: device.number as u32,
        shared_bytes: settings.shared_bytes,
        timer_hz: info.timer_hz as usize,
        indirect_calls,
        indirect_call_count,
        hardware_parallelism: info.compute_units as usize * warps_per_unit as usize,
    }
}

/// Gives the driver the sizes of the stack and the heap, once for each device.
fn set_limits(device: &Device) {
    let settings = Settings::of(device.number);
    // Held throughout, so that no other thread launches a kernel before the limits are set.
    static SETTING: Mutex<()> = Mutex::new(Rank::DeviceSetUp, ());
    let _one_at_a_time = SETTING.lock();
    if device.gpu.has_limits.swap(true, Ordering::Relaxed) {
        return;
    }
    if let Some(bytes) = device.device.capabilities().kernel_stack_bytes
        && settings.stack_bytes.is_none()
    {
        let _ = device.device.set_limit(Limit::Stack, bytes);
    }
    // Otherwise the driver's heap is one that no region uses.
    let heap_bytes =
        settings.heap_bytes.filter(|_| !device.device.capabilities().needs_kernel_heap);
    let asked = [
        (Limit::Stack, settings.stack_bytes, LIBOMPTARGET_STACK_SIZE.name),
        (Limit::Heap, heap_bytes, LIBOMPTARGET_HEAP_SIZE.name),
    ];
    for (limit, bytes, name) in asked {
        match bytes.map(|bytes| device.device.set_limit(limit, bytes)) {
            // The device has no heap.
            Some(Err(cause)) if limit == Limit::Heap && cause.kind() == ErrorKind::Unsupported => {}
            Some(Err(cause)) => {
                let what = format!("device {} ignores {name}: {cause}", device.number);
                Failure::new(what, format!("lower {name} or unset it")).warn(Site::NONE);
            }
            _ => {}
        }
    }
}
