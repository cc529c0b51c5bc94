//! The strict device: a CPU device whose memory and kernels are in a worker process, so that a
//! pointer of either side faults on the other.
//!
//! A program that requires unified shared memory gets the plain CPU device instead.

mod pace;
mod session;
mod shared;
mod space;
mod spawn;

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use davit_hal::{
    Arguments, Command, Device, DeviceInfo, Direction, Error, ErrorKind, Grid, Kernel, Launch,
    MemoryKind, Program, Result, Stream, Symbol, SymbolKind, Transfer,
};
use davit_omp::cpu_device;
use session::PIECE;
pub(crate) use session::Session;

use crate::protocol::{Call, DEVICE_SPAN, Passing, Request, Route, SHARED};
use crate::{checker, lock};

const MAX_DEVICES: usize = 64;

static SESSIONS: [OnceLock<Mutex<Session>>; MAX_DEVICES] = [const { OnceLock::new() }; _];

static IS_SUBSTITUTED: AtomicBool = AtomicBool::new(false);

/// False if the CPU devices were discovered before checking began.
pub(crate) fn is_substituted() -> bool {
    IS_SUBSTITUTED.load(Ordering::Relaxed)
}

pub(crate) fn device(index: usize, plain: Box<dyn Device>) -> Box<dyn Device> {
    IS_SUBSTITUTED.store(true, Ordering::Relaxed);
    Box::new(StrictDevice { index, plain, info: OnceLock::new() })
}

/// Decided when a device is first used, by which time the program has said what it requires.
pub(crate) fn is_strict() -> bool {
    static IS_STRICT: OnceLock<bool> = OnceLock::new();
    *IS_STRICT.get_or_init(|| !davit_omp::is_unified())
}

pub(crate) fn has_workers() -> bool {
    SESSIONS.iter().any(|session| session.get().is_some())
}

/// The device whose memory an address is in.
pub(crate) fn owner_of(address: usize) -> Option<usize> {
    let index = address.checked_sub(SHARED.end)? / DEVICE_SPAN;
    SESSIONS.get(index)?.get().map(|_| index)
}

/// Has a turn with a device's worker, which is started if need be.
pub(crate) fn with_session<T>(
    device: usize,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    if checker::is_cut_off() {
        let message =
            "under `davit check`, as on a GPU, a forked child cannot use its parent's devices";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let session = SESSIONS[device].get_or_init(|| Mutex::new(Session::start(device)));
    work(&mut lock(session))
}

struct StrictDevice {
    index: usize,
    plain: Box<dyn Device>,
    info: OnceLock<DeviceInfo>,
}

impl StrictDevice {
    /// The worker that has a device range, or `None` for memory that all share.
    fn holder(&self, range: Range<usize>, is_write: bool) -> Result<Option<usize>> {
        if SHARED.contains(&range.start) {
            return Ok(None);
        }
        let (device, is_held) = match owner_of(range.start) {
            Some(owner) => (owner, with_session(owner, |session| Ok(session.holds(&range)))?),
            None => (checker::variable_owner(&range).unwrap_or(self.index), false),
        };
        checker::vet_device_range(device, range, is_held, is_write);
        Ok(Some(device))
    }

    /// # Safety
    /// Host ranges are valid.
    unsafe fn copy(&self, transfer: &Transfer) -> Result<()> {
        let &Transfer { direction, to, from, bytes } = transfer;
        let side = |address: usize, is_host, is_write| match is_host {
            true => {
                checker::vet_host_address(address, is_write);
                Ok(None)
            }
            false => self.holder(address..address.saturating_add(bytes), is_write),
        };
        let source = side(from, direction == Direction::ToDevice, false)?;
        let destination = side(to, direction == Direction::ToHost, true)?;
        let route = checker::route();
        // SAFETY: the caller's promise. A construct settles its reads before it ends.
        unsafe {
            match (destination, source) {
                (None, None) => self.plain.execute(&Command::Copy(transfer)),
                (Some(device), None) => with_session(device, |session| {
                    session.write(to, std::slice::from_raw_parts(from as *const u8, bytes), route)
                }),
                (None, Some(device)) => with_session(device, |session| {
                    session.read(from, to..to + bytes, route)?;
                    if route == Route::Mirror { Ok(()) } else { session.collect(0) }
                }),
                (Some(device), Some(peer)) => relay(device, peer, transfer),
            }
        }
    }

    /// # Safety
    /// Memory that all share is valid.
    unsafe fn fill(&self, to: usize, bytes: usize, pattern: &[u8]) -> Result<()> {
        let Some(device) = self.holder(to..to.saturating_add(bytes), true)? else {
            // SAFETY: the caller's promise.
            return unsafe { self.plain.execute(&Command::Fill { to, bytes, pattern }) };
        };
        let piece = pattern.repeat(PIECE.min(bytes).div_ceil(pattern.len()));
        with_session(device, |session| {
            (0..bytes).step_by(piece.len()).try_for_each(|at| {
                session.write(to + at, &piece[..piece.len().min(bytes - at)], Route::Device)
            })
        })
    }

    fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let Some(kernel) = (launch.kernel as &dyn Any).downcast_ref::<StrictKernel>() else {
            return Err(Error::new(ErrorKind::InvalidArgument, "the kernel is another device's"));
        };
        let bytes_of = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (passing, arguments) = match (checker::indirect_parameters(), launch.arguments) {
            (Some((passing, words)), _) => (passing, bytes_of(&words)),
            (None, Arguments::Words(words)) => (Passing::Words, bytes_of(words)),
            (None, Arguments::Block(block)) => (Passing::Block, block.to_vec()),
        };
        let Grid { groups, group_size, shared_bytes, .. } = *launch.grid;
        let sizes =
            groups.into_iter().chain(group_size).map(|size| size as usize).chain([shared_bytes]);
        let grid = sizes.filter(|_| *launch.grid != Grid::SINGLE).collect();
        let cpu_device::Request { teams, threads, thread_limit, trip_count, .. } =
            cpu_device::Request::current().unwrap_or_default();
        let call = Call {
            kernel: kernel.0,
            grid,
            teams,
            threads,
            thread_limit,
            trip_count,
            passing,
            arguments,
        };
        with_session(self.index, |session| session.launch(call))
    }
}

/// Copies device memory by way of the host, from the end if the ranges overlap that way.
fn relay(device: usize, peer: usize, &Transfer { to, from, bytes, .. }: &Transfer) -> Result<()> {
    let mut stage = vec![0_u8; bytes.min(4 * PIECE)];
    let mut offsets: Vec<_> = (0..bytes).step_by(stage.len()).collect();
    if (from..from + bytes).contains(&to) {
        offsets.reverse();
    }
    offsets.into_iter().try_for_each(|at| {
        let (start, length) = (stage.as_mut_ptr() as usize, stage.len().min(bytes - at));
        with_session(peer, |session| {
            // SAFETY: the stage outlives the collection.
            unsafe { session.read(from + at, start..start + length, Route::Device) }?;
            session.collect(0)
        })?;
        with_session(device, |session| session.write(to + at, &stage[..length], Route::Device))
    })
}

impl Device for StrictDevice {
    fn info(&self) -> &DeviceInfo {
        self.info.get_or_init(|| {
            let mut info = self.plain.info().clone();
            info.reaches_host_memory = !is_strict();
            info
        })
    }

    fn memory_bytes(&self) -> usize {
        self.plain.memory_bytes()
    }

    fn guards_allocations(&self) -> bool {
        is_strict()
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        match kind {
            _ if !is_strict() => self.plain.allocate(kind, bytes, align),
            MemoryKind::Device => {
                with_session(self.index, |session| session.allocate(bytes, align))
            }
            _ => shared::allocate(bytes, align)
                .map_err(|cause| Error::new(ErrorKind::OutOfMemory, cause.to_string())),
        }
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize, bytes: usize, align: usize) {
        // SAFETY: the caller passes the values of a live allocation.
        unsafe {
            match kind {
                _ if !is_strict() => self.plain.free(kind, address, bytes, align),
                // A worker that is gone is reported by the next call that can fail.
                MemoryKind::Device => _ = with_session(self.index, |session| session.free(address)),
                _ => shared::free(address, bytes),
            }
        }
    }

    /// Pinning is harmless, but gives kernels no way in.
    unsafe fn register_host(&self, address: usize, _: usize) -> Result<usize> {
        Ok(address)
    }

    unsafe fn unregister_host(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn reaches(&self, peer: &dyn Device) -> bool {
        (peer as &dyn Any).is::<Self>()
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        self.plain.check_image(image)
    }

    unsafe fn load(&self, data: &[u8]) -> Result<Box<dyn Program>> {
        if !is_strict() {
            // SAFETY: the caller's promise.
            return unsafe { self.plain.load(data) };
        }
        let (image, libraries) = (checker::keep_image(data), spawn::loaded_libraries());
        let request = Request::Load { image, libraries, data };
        with_session(self.index, |session| session.load(&request))?;
        Ok(Box::new(StrictProgram { device: self.index, image }))
    }

    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match *command {
                _ if !is_strict() => self.plain.execute(command),
                Command::Copy(transfer) => self.copy(transfer),
                Command::CopyStrided(transfer) => {
                    transfer.rows().try_for_each(|row| self.copy(&row))
                }
                Command::Fill { to, bytes, pattern } => self.fill(to, bytes, pattern),
                Command::Launch(ref launch) => self.launch(launch),
            }
        }
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(None)
    }
}

struct StrictProgram {
    device: usize,
    image: usize,
}

impl Program for StrictProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let symbol = with_session(self.device, |session| session.find(self.image, name))?;
        let function = symbol.filter(|symbol| symbol.kind == SymbolKind::Function);
        Ok(function.map(|function| Box::new(StrictKernel(function.address)) as _))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        let symbol = with_session(self.device, |session| session.find(self.image, name))?;
        Ok(symbol.inspect(|symbol| checker::note_symbol(self.device, self.image, symbol)))
    }
}

impl Drop for StrictProgram {
    fn drop(&mut self) {
        let _ = with_session(self.device, |s| s.load(&Request::Unload { image: self.image }));
        checker::forget_image(self.image);
    }
}

/// A function's address in the worker.
struct StrictKernel(usize);

impl Kernel for StrictKernel {
    fn max_group_items(&self) -> u32 {
        1024
    }

    fn best_group_items(&self, _: usize) -> Result<u32> {
        Ok(64)
    }
}
