//! A device whose commands the checker vets, and a worker carries out. Under
//! `requires unified_shared_memory` it only forwards them to the device below.

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;

use davit_hal::{
    Arguments, Command, Device, DeviceInfo, Direction, Error, ErrorKind, Grid, Launch, Limit,
    MemoryKind, Program, Result, StagedImage, Stream, Transfer,
};
use davit_omp::Convention;
use davit_omp::cpu_device::{self, RegionLaunch};

use super::program::{StrictKernel, StrictProgram};
use crate::checker::{self, with_session};
use crate::findings::Counter;
use crate::protocol::{Call, Passing, Request, Route, SHARED};
use crate::strict::{self, PIECE, is_strict, shared, variables};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The CPU device at this position.
    Cpu(usize),
    /// The software GPU. Unless the user asked for it, it is only for modules with no host code.
    Emulator { is_asked_for: bool },
}

pub(super) struct StrictDevice {
    kind: Kind,
    plain: Box<dyn Device>,
    info: OnceLock<DeviceInfo>,
    number: OnceLock<usize>,
}

impl StrictDevice {
    pub(super) fn wrap(kind: Kind, plain: Box<dyn Device>) -> Box<dyn Device> {
        Box::new(Self { kind, plain, info: OnceLock::new(), number: OnceLock::new() })
    }

    fn number(&self) -> usize {
        let position = if let Kind::Cpu(position) = self.kind { Some(position) } else { None };
        *self.number.get_or_init(|| strict::number_of(&self.plain.info().uid, position))
    }

    /// The worker that has a device range, or `None` for memory that all share.
    fn holder(&self, range: Range<usize>, is_write: bool) -> Result<Option<usize>> {
        if SHARED.contains(&range.start) {
            return Ok(None);
        }
        let (device, is_held) = match strict::owner_of(range.start) {
            Some(owner) => (owner, with_session(owner, |session| Ok(session.holds(&range)))?),
            None => (variables::owner_of(&range).unwrap_or(self.number()), false),
        };
        checker::vet_device_range(device, range, is_held, is_write);
        Ok(Some(device))
    }

    /// Starts a copy. If it goes to the host, gives the device whose data is yet to be collected.
    ///
    /// # Safety
    /// Host ranges are valid until then.
    unsafe fn start_copy(&self, transfer: &Transfer) -> Result<Option<usize>> {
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
        let route = |device, address, host| match direction {
            Direction::OnDevice => Route::Host,
            _ => checker::route(device, address, host),
        };
        match (destination, source) {
            // SAFETY: both sides are in this process, and the caller vouches for them.
            (None, None) => unsafe { self.plain.execute(&Command::Copy(transfer)) }?,
            (Some(device), None) => {
                // SAFETY: the caller vouches for the source.
                let data = unsafe { std::slice::from_raw_parts(from as *const u8, bytes) };
                let route = route(device, to, from);
                with_session(device, |session| session.write(to, data, route))?;
            }
            (None, Some(device)) => {
                let route = route(device, from, to);
                // SAFETY: the caller keeps the destination valid until it is collected.
                with_session(device, |session| unsafe {
                    session.read(from, to..to + bytes, route)
                })?;
                return Ok(Some(device));
            }
            (Some(device), Some(peer)) => relay(device, peer, transfer)?,
        }
        Ok(None)
    }

    /// # Safety
    /// Host ranges are valid.
    unsafe fn copy(&self, rows: impl IntoIterator<Item = Transfer>) -> Result<()> {
        let collect = |device| with_session(device, |session| session.collect(0));
        let mut awaited = None;
        for row in rows {
            // It may read what an earlier copy brings.
            if row.direction != Direction::ToHost {
                awaited.take().map_or(Ok(()), collect)?;
            }
            // SAFETY: every device that is read from is collected below.
            if let Some(device) = unsafe { self.start_copy(&row) }?
                && let Some(other) = awaited.replace(device).filter(|&other| other != device)
            {
                collect(other)?;
            }
        }
        awaited.map_or(Ok(()), collect)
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

    fn launch(&self, launch: &Launch<'_>, region: Option<&RegionLaunch>) -> Result<()> {
        let Some(kernel) = (launch.kernel as &dyn Any).downcast_ref::<StrictKernel>() else {
            return Err(Error::new(ErrorKind::InvalidArgument, "the kernel is another device's"));
        };
        let words = match launch.arguments {
            Arguments::Words(words) => words,
            Arguments::Block(_) => &[],
        };
        let passing = match (launch.arguments, region.map(|region| region.convention)) {
            (Arguments::Block(block), _) => Passing::Block { bytes: block.to_vec() },
            (_, convention) => Passing::Words {
                words: words.to_vec(),
                convention: convention.unwrap_or(Convention::NoEnvironment),
            },
        };
        let Grid { groups, group_size, shared_bytes, .. } = *launch.grid;
        let sizes =
            groups.into_iter().chain(group_size).map(|size| size as usize).chain([shared_bytes]);
        let grid = sizes.filter(|_| *launch.grid != Grid::SINGLE).collect();
        let cpu_device::Request { teams, threads, thread_limit, trip_count, .. } =
            region.map(|region| region.request).unwrap_or_default();
        let is_instrumented = kernel.is_instrumented;
        let (number, concurrent) =
            checker::launch_order(is_instrumented || matches!(self.kind, Kind::Emulator { .. }));
        let call = Call {
            kernel: kernel.address,
            grid,
            teams,
            threads,
            thread_limit,
            trip_count,
            is_instrumented,
            number,
            concurrent,
            passing,
        };
        if is_instrumented {
            checker::count(Counter::Instrumented);
        }
        let has_merged = with_session(self.number(), |session| {
            session.launch(call, |session, depth| {
                checker::survey(session, self.number(), words, depth)
            })
        })?;
        if has_merged {
            checker::count(Counter::Merged);
        }
        Ok(())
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
            info.reaches_host_memory &= !is_strict();
            info
        })
    }

    fn memory_bytes(&self) -> usize {
        self.plain.memory_bytes()
    }

    fn is_isolated(&self) -> bool {
        is_strict()
    }

    fn is_last_resort(&self) -> bool {
        self.kind == Kind::Emulator { is_asked_for: false }
    }

    fn guards_allocations(&self) -> bool {
        is_strict() || self.plain.guards_allocations()
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        match kind {
            _ if !is_strict() => self.plain.allocate(kind, bytes, align),
            MemoryKind::Device => {
                with_session(self.number(), |session| session.allocate(bytes, align))
            }
            _ => shared::allocate(bytes, align).map_err(|cause| {
                // The program may get only a null pointer, which it would not get unchecked.
                davit_process::stderr::warn(&cause.to_string());
                Error::new(ErrorKind::OutOfMemory, cause.to_string())
            }),
        }
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize, bytes: usize, align: usize) {
        // SAFETY: the caller passes the values of a live allocation.
        unsafe {
            match kind {
                _ if !is_strict() => self.plain.free(kind, address, bytes, align),
                // A worker that is gone is reported by the next call that can fail.
                MemoryKind::Device => {
                    _ = with_session(self.number(), |session| session.free(address))
                }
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

    unsafe fn open_host_memory(&self) -> bool {
        // SAFETY: the caller answers for the kernels.
        !is_strict() && unsafe { self.plain.open_host_memory() }
    }

    fn reaches(&self, peer: &dyn Device) -> bool {
        let peer = (peer as &dyn Any).downcast_ref::<Self>();
        peer.is_some_and(|peer| is_strict() || self.plain.reaches(&*peer.plain))
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        self.plain.check_image(image)
    }

    unsafe fn load(&self, data: &[u8]) -> Result<Box<dyn Program>> {
        if !is_strict() {
            // SAFETY: the caller's promise.
            return unsafe { self.plain.load(data) };
        }
        let on_gpu = matches!(self.kind, Kind::Emulator { .. });
        // SAFETY: loading on the software GPU runs nothing.
        let described = on_gpu.then(|| unsafe { self.plain.load(data) }).transpose()?;
        Ok(Box::new(StrictProgram::load(self.number(), data, described)?))
    }

    fn stage(&self, image: &[u8]) -> Result<Option<Box<dyn StagedImage>>> {
        if is_strict() { Ok(None) } else { self.plain.stage(image) }
    }

    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match *command {
                _ if !is_strict() => self.plain.execute(command),
                Command::Copy(transfer) => self.copy([*transfer]),
                Command::CopyStrided(transfer) => self.copy(transfer.rows()),
                Command::Fill { to, bytes, pattern } => self.fill(to, bytes, pattern),
                Command::Launch(ref launch) => self.launch(launch, None),
            }
        }
    }

    unsafe fn copy_all(&self, transfers: &mut dyn Iterator<Item = Transfer>) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { if is_strict() { self.copy(transfers) } else { self.plain.copy_all(transfers) } }
    }

    unsafe fn execute_labelled(&self, command: &Command<'_>, label: &dyn Any) -> Result<()> {
        match command {
            Command::Launch(launch) if is_strict() => self.launch(launch, label.downcast_ref()),
            // SAFETY: the caller vouches for the command.
            _ => unsafe { self.execute(command) },
        }
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(None)
    }

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        self.plain.set_limit(limit, bytes)?;
        let request = Request::Limit { is_heap: limit == Limit::Heap, bytes };
        if is_strict() {
            with_session(self.number(), |session| session.post(&request))
        } else {
            Ok(())
        }
    }
}
