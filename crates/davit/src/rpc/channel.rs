//! The memory that one program's kernels share with the server, and the launches that use it.
//!
//! Each port has a flag that the client writes and one that the server writes. While they are
//! equal the port's packets are the client's; while they differ, the server's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};

use davit_llvm::Dialect;
use davit_llvm::rpc::{CLIENT, ClientLayout, Header, LLVM_19_CLIENT, Process};
use davit_process::lock::{Condvar, Mutex, MutexGuard};

use super::heap::Heap;
use super::port::Packet;
use super::server::Attachment;
use super::{Backoff, fault, on_server_thread};
use crate::{
    Allocation, Device, DeviceKind, Direction, Error, ErrorKind, MemoryKind, Result, Symbol,
    Transfer,
};

/// Defined by `davit/rpc.h`: how many packets the image expects each port to have.
const LANES: &str = "__davit_rpc_lanes";

/// One program's RPC buffer, and the state of the launches that use it.
pub(crate) struct Channel {
    pub(super) device: Device,
    pub(super) process: Process,
    pub(super) lanes: u32,
    pub(super) heap: Heap,
    /// Launches whose kernel has not ended.
    running: AtomicUsize,
    /// Incremented as the server enters and leaves each call, so it is odd during one.
    pub(super) calls: AtomicU64,
    faults: Mutex<Faults>,
    /// Signalled when the broken ports are forgotten.
    recovered: Condvar,
    _memory: Allocation,
}

#[derive(Default)]
struct Faults {
    /// The first failure of each launch in progress, by a number of its own.
    launches: Vec<(u64, Option<Error>)>,
    next_launch: u64,
    /// The ports and opcodes of failed calls. What follows on them may be the rest of the call,
    /// which must not be read as a new one.
    broken: Vec<(u32, u32, Error)>,
    /// Whether new launches wait for those in progress.
    holds_launches: bool,
}

/// The service of one launch's calls to the host. A call that fails cannot be traced to one launch,
/// so it fails all those of the program in progress.
#[doc(hidden)]
pub struct Serving {
    attachment: Attachment,
    /// `None` once it is finished.
    launch: Option<u64>,
    /// The channel's count when it began.
    calls: u64,
}

impl Serving {
    /// Call it once the kernel has ended. It waits for the last call, and reports any that failed.
    pub fn finish(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        let (channel, Some(launch)) = (self.attachment.channel(), self.launch.take()) else {
            return Ok(());
        };
        channel.running.fetch_sub(1, Ordering::SeqCst);
        channel.wait_for_pending_calls();
        if channel.calls.load(Ordering::Acquire) != self.calls {
            super::services::flush_stdout();
        }
        channel.end_launch(launch)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

impl Channel {
    /// Connects a program that has just been loaded, if it has a client.
    pub(crate) fn connect(
        device: Device,
        program: &dyn davit_hal::Program,
    ) -> Result<Option<Arc<Self>>> {
        let variable = |name| match program.symbol(name) {
            Err(cause) if cause.kind() == ErrorKind::Unsupported => Ok(None),
            found => found,
        };
        let Some(client) = variable(CLIENT)? else {
            if variable(LLVM_19_CLIENT)?.is_none() {
                return Ok(None);
            }
            let message = "the image calls the host through the GPU C library of LLVM 19 or earlier, whose protocol davit does not serve; build it with a later LLVM, or without that library";
            return Err(Error::new(ErrorKind::IncompatibleImage, message));
        };
        // A program is loaded by its image alone, so only the variable's size can tell its layout.
        let Some(layout) = Dialect::UNKNOWN.rpc_client(client.bytes) else {
            let (bytes, releases) = (client.bytes, Dialect::UNKNOWN);
            let message = format!("`{CLIENT}` has {bytes} bytes, which is no layout of {releases}");
            return Err(Error::new(ErrorKind::IncompatibleImage, message));
        };
        let channel = Self::new(device, layout, lanes(device, variable(LANES)?)?)?;
        let object = channel.process.client(layout);
        let (to, from, bytes) = (client.address, object.as_ptr() as usize, client.bytes);
        // SAFETY: both have this size, and no kernel of the program has run.
        unsafe { device.copy_raw(&Transfer { direction: Direction::ToDevice, to, from, bytes }) }?;
        Ok(Some(Arc::new(channel)))
    }

    fn new(device: Device, layout: ClientLayout, lanes: u32) -> Result<Self> {
        let info = device.info();
        // A GPU promises no progress to a warp that waits for another's port, so each gets its own.
        let callers_per_unit =
            if info.kind == DeviceKind::Cpu { 2 } else { info.items_per_unit / info.lanes.max(1) };
        let ports = info
            .compute_units
            .saturating_mul(callers_per_unit)
            .clamp(16, layout.max_ports())
            .next_multiple_of(16);
        let bytes = Process::buffer_bytes(ports, lanes);
        let memory = device.allocate(MemoryKind::Host, bytes, size_of::<Packet>())?;
        let start = memory.address();
        // SAFETY: the host reaches all of this new memory.
        unsafe { (start as *mut u8).write_bytes(0, bytes) };
        let process = Process::new(start, ports);
        let (running, calls, faults, recovered) = Default::default();
        let heap = Heap::of(device);
        Ok(Self {
            device,
            process,
            lanes,
            heap,
            running,
            calls,
            faults,
            recovered,
            _memory: memory,
        })
    }

    /// Serves a launch while `run` carries it out, and until its last call is done.
    pub(crate) fn serve_during(self: &Arc<Self>, run: impl FnOnce() -> Result<()>) -> Result<()> {
        // Broken ports are reset only while no launch is in progress, so after a failure this waits
        // for that. Their kernels cannot be waiting for this one, since nothing promises that two
        // kernels run at once.
        let serving =
            self.serve(|faults| Ok(self.recovered.wait_while(faults, |it| it.holds_launches)))?;
        let outcome = run();
        serving.finish().and(outcome)
    }

    /// Serves a launch that is about to be queued. The caller may have others that only it will finish,
    /// so this does not wait for those that have failed, but fails with them.
    pub(crate) fn serve_queued(self: &Arc<Self>) -> Result<Serving> {
        self.serve(|faults| match faults.broken.first().filter(|_| faults.holds_launches) {
            Some((.., failure)) => Err(failure.clone()),
            None => Ok(faults),
        })
    }

    fn serve<'a>(
        self: &'a Arc<Self>,
        admit: impl FnOnce(MutexGuard<'a, Faults>) -> Result<MutexGuard<'a, Faults>>,
    ) -> Result<Serving> {
        if on_server_thread() {
            let message = "an RPC callback cannot wait for a kernel that may itself call the host";
            return Err(Error::new(ErrorKind::Deadlock, message));
        }
        let attachment = self.device.platform().server().attach(self)?;
        let mut faults = admit(self.faults.lock())?;
        faults.next_launch += 1;
        let launch = faults.next_launch;
        faults.launches.push((launch, None));
        self.running.fetch_add(1, Ordering::SeqCst);
        Ok(Serving { attachment, launch: Some(launch), calls: self.calls.load(Ordering::Acquire) })
    }

    fn end_launch(&self, launch: u64) -> Result<()> {
        let mut faults = self.faults.lock();
        let ended = faults.launches.extract_if(.., |(number, _)| *number == launch).next();
        if faults.launches.is_empty() {
            faults.broken.clear();
            if std::mem::take(&mut faults.holds_launches) {
                self.recovered.notify_all();
            }
        }
        ended.and_then(|(_, failure)| failure).map_or(Ok(()), Err)
    }

    /// Waits until the server has answered every call that was begun, since a kernel may end without
    /// waiting for the answer to its last.
    fn wait_for_pending_calls(&self) {
        let mut backoff = Backoff::default();
        for index in 0..self.process.ports {
            let flag = self.outbox(index).load(Ordering::Acquire);
            while self.inbox(index).load(Ordering::Acquire) != flag
                && self.outbox(index).load(Ordering::Acquire) == flag
            {
                backoff.pause();
            }
        }
        let calls = self.calls.load(Ordering::Acquire);
        while calls % 2 == 1 && self.calls.load(Ordering::Acquire) == calls {
            backoff.pause();
        }
    }

    /// Waits until the port's packets are the server's, whose flag is `flag`.
    pub(super) fn await_turn(&self, index: u32, flag: u32) -> Result<()> {
        let mut backoff = Backoff::default();
        loop {
            let has_ended = self.running.load(Ordering::SeqCst) == 0;
            if self.inbox(index).load(Ordering::Acquire) != flag {
                return Ok(());
            }
            if has_ended {
                return Err(fault("the kernel ended in the middle of a call to the host"));
            }
            backoff.pause();
        }
    }

    /// Why the last call on a port failed, if this one may be its continuation.
    pub(super) fn earlier_failure(&self, index: u32, opcode: u32) -> Option<Error> {
        let mut faults = self.faults.lock();
        let at = faults.broken.iter().position(|broken| broken.0 == index)?;
        let (_, failed_opcode, error) = faults.broken.swap_remove(at);
        (failed_opcode == opcode).then_some(error)
    }

    pub(super) fn fail(&self, index: u32, opcode: u32, error: Error) {
        let mut faults = self.faults.lock();
        for (_, failure) in &mut faults.launches {
            failure.get_or_insert_with(|| error.clone());
        }
        faults.broken.push((index, opcode, error));
        faults.holds_launches = !faults.launches.is_empty();
    }

    pub(super) fn inbox(&self, index: u32) -> &AtomicU32 {
        self.flag(self.process.inbox, index)
    }

    pub(super) fn outbox(&self, index: u32) -> &AtomicU32 {
        self.flag(self.process.outbox, index)
    }

    fn flag(&self, flags: usize, index: u32) -> &AtomicU32 {
        assert!(index < self.process.ports);
        // SAFETY: it is within the channel's memory, and both sides touch it only atomically.
        unsafe { AtomicU32::from_ptr((flags as *mut u32).add(index as usize)) }
    }

    pub(super) fn header(&self, index: u32) -> *const Header {
        (self.process.headers as *const Header).wrapping_add(index as usize)
    }

    pub(super) fn packet(&self, index: u32, lane: u32) -> *mut Packet {
        (self.process.packets as *mut Packet).wrapping_add((index * self.lanes + lane) as usize)
    }
}

fn lanes(device: Device, declared: Option<Symbol>) -> Result<u32> {
    let mut lanes = device.info().lanes.max(1);
    if let Some(Symbol { address: from, bytes: bytes @ 4, .. }) = declared {
        let to = (&raw mut lanes) as usize;
        // SAFETY: both have this size.
        unsafe { device.copy_raw(&Transfer { direction: Direction::ToHost, to, from, bytes }) }?;
    }
    if (1..=u64::BITS).contains(&lanes) {
        return Ok(lanes);
    }
    Err(Error::new(ErrorKind::Unsupported, format!("RPC serves 1 to 64 lanes, not {lanes}")))
}
