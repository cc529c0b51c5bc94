//! OpenMP's devices: the state of each, and how data is copied and kernels are run on it.
//!
//! Nothing here knows of modules. Which devices a program gets is decided in `startup`.

pub mod cpu;
pub(crate) mod gpu;
pub(crate) mod interop;
pub(crate) mod pinned;
pub(crate) mod transfer;
pub(crate) mod uid;

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use davit::{Arena, Block, ErrorKind, Program, Symbol};
use davit_process::lock::{Mutex, MutexGuard, Rank};
use davit_process::setting::OMPX_APU_MAPS;

use crate::events::{self, Event};
use crate::mapping::Table;
use crate::requires;
use gpu::Gpu;

/// Every device's number is below this.
pub const MAX_DEVICES: usize = 256;

static NUMBERED: [OnceLock<davit::Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static STARTED: [OnceLock<&'static Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// A device that has been used.
pub(crate) struct Device {
    pub number: usize,
    pub device: davit::Device,
    /// The host can address its memory, so small copies are made directly, under the locks. False
    /// on a GPU, and on a CPU device that a tool keeps in another process.
    pub copies_are_quick: bool,
    pub table: Table<Arena>,
    /// Whether its kernels run on a grid, as on every device but the CPU.
    pub is_gpu: bool,
    /// Whether the program requires `unified_shared_memory`, and the device does not have it.
    pub lacks_unified_memory: bool,
    /// Whether maps make no copies though the program has no such directive, as on an APU.
    pub is_zero_copy: bool,
    pub gpu: &'static Gpu,
    /// The registry's epoch in which all `declare target` variables were last mapped here.
    pub ready_in: AtomicU64,
    explicit: Mutex<ExplicitMemory>,
}

/// What `omp_target_alloc` has handed out.
pub(crate) struct ExplicitMemory {
    pub arena: Arena,
    /// Each with its size, by address.
    pub blocks: HashMap<usize, (Block, usize)>,
}

impl Device {
    fn new(number: usize, device: davit::Device) -> Self {
        let is_gpu = !device.capabilities().runs_host_code;
        // SAFETY: a program that requires unified memory means its regions to use the host's.
        let reaches_host = || unsafe { device.open_host_memory() };
        Self {
            number,
            device,
            copies_are_quick: !is_gpu && !device.is_isolated(),
            table: Table::on(device),
            is_gpu,
            lacks_unified_memory: is_gpu && requires::is_unified() && !reaches_host(),
            is_zero_copy: device.capabilities().offers_zero_copy
                && (device.info().is_integrated || OMPX_APU_MAPS.get_or_default())
                && device.info().reaches_host_memory,
            gpu: Box::leak(Box::default()),
            ready_in: AtomicU64::new(0),
            explicit: Mutex::new(
                Rank::ExplicitMemory,
                ExplicitMemory { arena: Arena::new(device), blocks: HashMap::new() },
            ),
        }
    }

    /// Whether storage that is not mapped yet is used where it is.
    #[inline(always)]
    pub fn is_unified(&self) -> bool {
        requires::is_unified() || self.is_zero_copy
    }

    pub fn explicit_memory(&self) -> MutexGuard<'_, ExplicitMemory> {
        self.explicit.lock()
    }

    /// Whether a region that ran on the host instead could miss data that is here.
    pub fn holds_data(&self) -> bool {
        let has_explicit = !self.explicit_memory().blocks.is_empty();
        !self.table.lock_all().mappings().is_empty()
            || has_explicit && !self.device.info().reaches_host_memory
    }
}

/// Starts a numbered device, if that has not been done. `exclude_fork` takes a lock that is held
/// across `fork`, so that a child never finds a device half started.
pub(crate) fn start<G>(
    number: usize,
    device: davit::Device,
    exclude_fork: fn() -> G,
) -> &'static Device {
    static ANNOUNCED: [OnceLock<()>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    if STARTED[number].get().is_none() {
        // Other threads wait here, so that no event of the device comes before this one.
        ANNOUNCED[number].get_or_init(|| events::emit(|| Event::DeviceStarted { number, device }));
        let _not_during_fork = exclude_fork();
        STARTED[number].get_or_init(|| Box::leak(Box::new(Device::new(number, device))));
    }
    STARTED[number].wait()
}

pub(crate) fn numbered(number: usize) -> Option<davit::Device> {
    NUMBERED.get(number)?.get().copied()
}

/// How many devices have a number so far.
pub(crate) fn numbered_count() -> usize {
    COUNT.load(Ordering::Acquire)
}

/// Gives a device the next number, unless it has one. Callers exclude each other.
pub(crate) fn number_next(device: davit::Device) {
    let next = NUMBERED.get(COUNT.load(Ordering::Relaxed));
    if !is_numbered(device) && next.is_some_and(|next| next.set(device).is_ok()) {
        COUNT.fetch_add(1, Ordering::Release);
    }
}

pub(crate) fn is_numbered(device: davit::Device) -> bool {
    NUMBERED.iter().map_while(OnceLock::get).any(|known| *known == device)
}

#[inline(always)]
pub(crate) fn if_started(number: usize) -> Option<&'static Device> {
    STARTED.get(number)?.get().copied()
}

pub(crate) fn started() -> impl Iterator<Item = &'static Device> {
    STARTED.iter().filter_map(OnceLock::get).copied()
}

/// A symbol that the image may lack: the optimizer drops what no device code uses.
pub(crate) fn find_symbol(program: &Program, name: &str) -> davit::Result<Option<Symbol>> {
    match program.symbol(name) {
        Err(absent) if matches!(absent.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {
            Ok(None)
        }
        found => found.map(Some),
    }
}
