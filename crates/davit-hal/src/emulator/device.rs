//! The software GPU's properties and memory.

use std::alloc::{self, Layout};
use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use davit_process::lock::Mutex;
use davit_process::setting::DAVIT_EMULATE_SEED;
use davit_ptx::{MAX_BLOCK_THREADS, MAX_SHARED_BYTES, MAX_STACK_BYTES, MemoryError};

use super::kernel::{EmulatedKernel, Options};
use super::program::{self, EmulatedProgram};
use crate::{
    Command, Device, DeviceInfo, DeviceKind, Direction, Error, ErrorKind, Limit, MemoryKind,
    Program, Result, Stream, Transfer, cpu,
};

/// With these, a grid that is sized to fill the device is one whose blocks can wait for each other.
const UNITS: u32 = davit_ptx::RESIDENT_BLOCKS as u32 / 32;
const ITEMS_PER_UNIT: u32 = 2048;
const DEFAULT_STACK_BYTES: u32 = 64 << 10;

/// The software GPU.
pub struct Emulator {
    info: DeviceInfo,
    /// It reserves addresses, so it is made on first use.
    engine: OnceLock<Result<davit_ptx::Device>>,
    options: Arc<Options>,
    /// The size and the number of users of each pinned range, by its address.
    pinned: Mutex<HashMap<usize, (usize, usize)>>,
}

#[doc(hidden)]
impl From<MemoryError> for Error {
    fn from(cause: MemoryError) -> Self {
        let kind = match cause {
            MemoryError::OutOfMemory { .. } => ErrorKind::OutOfMemory,
            _ => ErrorKind::InvalidArgument,
        };
        Self::new(kind, cause.to_string())
    }
}

fn describe() -> DeviceInfo {
    DeviceInfo {
        name: "davit software GPU".into(),
        vendor: "davit".into(),
        uid: "emulator-0".into(),
        architecture: format!("sm_{}", program::ARCHITECTURE),
        driver_version: env!("CARGO_PKG_VERSION").into(),
        kind: DeviceKind::Gpu,
        compute_units: UNITS,
        items_per_unit: ITEMS_PER_UNIT,
        lanes: 32,
        timer_hz: 1_000_000_000,
        memory_bytes: cpu::memory_bytes(),
        max_allocation_bytes: cpu::memory_bytes(),
        shared_memory_bytes: MAX_SHARED_BYTES as usize,
        max_group_items: MAX_BLOCK_THREADS,
        max_group_size: [MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, 64],
        max_groups: [i32::MAX as u32, 0xffff, 0xffff],
        has_f16: true,
        has_f64: true,
        ..DeviceInfo::default()
    }
}

fn host_layout(bytes: usize, align: usize) -> Result<Layout> {
    Ok(Layout::from_size_align(bytes, align)
        .map_err(|_| MemoryError::OutOfMemory { bytes: bytes as u64 })?)
}

impl Emulator {
    /// A device with no memory in use. Nothing starts yet.
    pub fn new() -> Result<Self> {
        let options = Options {
            seed: DAVIT_EMULATE_SEED.try_get()?,
            stack_bytes: AtomicU32::new(DEFAULT_STACK_BYTES),
        };
        Ok(Self {
            info: describe(),
            engine: OnceLock::new(),
            options: options.into(),
            pinned: Mutex::default(),
        })
    }

    /// The same, on an engine that is set up already.
    pub fn on(engine: davit_ptx::Device) -> Result<Self> {
        Ok(Self { engine: Ok(engine).into(), ..Self::new()? })
    }

    /// The engine's device, which holds the memory.
    fn engine(&self) -> Result<&davit_ptx::Device> {
        self.engine.get_or_init(|| Ok(davit_ptx::Device::new()?)).as_ref().map_err(Clone::clone)
    }

    /// # Safety
    /// The host's side is valid.
    unsafe fn copy(&self, &Transfer { direction, to, from, bytes }: &Transfer) -> Result<()> {
        let engine = self.engine()?;
        // SAFETY: the caller vouches for the host's side, and the engine checks the other.
        Ok(unsafe {
            match direction {
                Direction::ToDevice => {
                    engine.write(to as u64, std::slice::from_raw_parts(from as _, bytes))
                }
                Direction::ToHost => {
                    engine.read(from as u64, std::slice::from_raw_parts_mut(to as _, bytes))
                }
                Direction::OnDevice => engine.copy(to as u64, from as u64, bytes as u64),
            }
        }?)
    }
}

impl Device for Emulator {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// So that a kernel which overruns an allocation faults, and does not reach the next.
    fn guards_allocations(&self) -> bool {
        true
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        let engine = self.engine()?;
        if kind == MemoryKind::Device {
            return Ok(engine.allocate(bytes as u64, align as u64)? as usize);
        }
        let layout = host_layout(bytes, align)?;
        // SAFETY: the size is not 0, and the memory is freed only after it is unregistered.
        unsafe {
            let start = alloc::alloc(layout);
            if start.is_null() {
                return Err(MemoryError::OutOfMemory { bytes: bytes as u64 }.into());
            }
            engine.register(start, bytes as u64).inspect_err(|_| alloc::dealloc(start, layout))?;
            Ok(start as usize)
        }
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize, bytes: usize, align: usize) {
        let Ok(engine) = self.engine() else { return };
        if kind == MemoryKind::Device {
            let _ = engine.free(address as u64);
        } else if let (Ok(()), Ok(layout)) =
            (engine.unregister(address as u64), host_layout(bytes, align))
        {
            // SAFETY: `allocate` made it with this layout, and no kernel reaches it any more.
            unsafe { alloc::dealloc(address as *mut u8, layout) };
        }
    }

    unsafe fn register_host(&self, address: usize, bytes: usize) -> Result<usize> {
        let engine = self.engine()?;
        if let Some((_, users)) = self.pinned.lock().get_mut(&address).filter(|it| bytes <= it.0) {
            *users += 1;
            return Ok(address);
        }
        // SAFETY: the caller keeps the range until it is unregistered.
        unsafe { engine.register(address as *mut u8, bytes as u64) }?;
        self.pinned.lock().insert(address, (bytes, 1));
        Ok(address)
    }

    unsafe fn unregister_host(&self, address: usize) -> Result<()> {
        let mut pinned = self.pinned.lock();
        if let Some((_, users @ 2..)) = pinned.get_mut(&address) {
            *users -= 1;
            return Ok(());
        }
        pinned.remove(&address);
        drop(pinned);
        Ok(self.engine()?.unregister(address as u64)?)
    }

    unsafe fn open_host_memory(&self) -> bool {
        // SAFETY: the caller answers for what kernels do to the host's memory.
        self.engine().map(|engine| unsafe { engine.open_host_memory() }).is_ok()
    }

    fn reaches(&self, _: &dyn Device) -> bool {
        false
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        program::check(image)
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Program>> {
        Ok(Box::new(EmulatedProgram::load(self.engine()?, &self.options, image)?))
    }

    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        match *command {
            // SAFETY: the caller vouches for the ranges.
            Command::Copy(transfer) => unsafe { self.copy(transfer) },
            // SAFETY: the caller vouches for every row.
            Command::CopyStrided(transfer) => unsafe { self.copy_all(&mut transfer.rows()) },
            Command::Fill { to, bytes, pattern } => {
                Ok(self.engine()?.fill(to as u64, bytes as u64, pattern)?)
            }
            Command::Launch(launch) => match (launch.kernel as &dyn Any)
                .downcast_ref::<EmulatedKernel>()
            {
                Some(kernel) => kernel.run(launch.grid, launch.arguments),
                None => {
                    Err(Error::new(ErrorKind::InvalidArgument, "the kernel is of another device"))
                }
            },
        }
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(None)
    }

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        match limit {
            Limit::Heap => self.engine()?.set_heap_limit(bytes as u64),
            Limit::Stack if bytes > MAX_STACK_BYTES as usize => {
                let message =
                    format!("a thread has at most {MAX_STACK_BYTES} bytes of stack, not {bytes}");
                return Err(Error::new(ErrorKind::InvalidSize, message));
            }
            Limit::Stack => self.options.stack_bytes.store(bytes as u32, Ordering::Relaxed),
        }
        Ok(())
    }
}
