//! The program's side of the conversation with one worker. It handles one request at a time.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::path::Path;

use davit_hal::{Error, ErrorKind, Result, Symbol};
use davit_omp::cpu_device::IndirectCalls;

use super::budget::WatchBudget;
use super::space::Space;
use super::spin::SpinBackoff;
use super::{shared, spawn};
use crate::protocol::{self, Call, Connection, Crash, FaultReport, Reply, Request, Route};
use crate::ring::Ring;
use crate::segment::Segment;

/// Transfers go in pieces that stay in the cache.
pub(crate) const PIECE: usize = 64 << 10;
/// The worker must never fill the way back while we fill the way there.
const MAX_AWAITED_BYTES: usize = 4 * PIECE;
const MAX_AWAITED_READS: usize = 256;
/// Estimates for the budget of watching.
const HASHED_PER_MICROSECOND: usize = 6000;
const BLOCKS_SURVEYED_PER_MICROSECOND: usize = 2;
const MICROSECONDS_TO_CLOSE: usize = 15;

pub(crate) struct Session {
    device: usize,
    connection: Connection<Ring>,
    space: Space,
    budget: WatchBudget,
    is_emulated: bool,
    /// In a forked child: no copy of the worker could be made.
    is_orphaned: bool,
    /// By the kernel's address.
    spins: HashMap<usize, SpinBackoff>,
    /// The host ranges whose data has been asked for, oldest first.
    awaited: VecDeque<Range<usize>>,
    /// Whether the worker may have reports to tell of.
    is_unsettled: bool,
    /// The version of the table of indirect calls that the worker has.
    redirects: usize,
    /// How many segments of shared memory it has attached.
    shared_segments: usize,
    /// What the worker has reported. Whoever holds the session takes these before releasing it.
    pub reports: Vec<FaultReport>,
    pub ending: Option<Ending>,
}

/// How device code has ended a worker. The call that met this has failed, as will all later ones.
pub(crate) enum Ending {
    Crashed(Crash),
    /// At the last of its reports.
    Stopped,
    Exited {
        status: i32,
    },
}

/// How much of the host's data is compared with the device's before a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The first few small mappings. Every launch has this.
    Quick,
    /// Everything that the kernel is known to reach. A watched launch has this too.
    Full,
}

/// What a kernel is about to work on.
#[derive(Default)]
pub(crate) struct Survey {
    /// The addresses of the blocks that it can reach.
    pub reach: Vec<usize>,
    /// A hash of their sizes.
    pub shape: u64,
    pub host_has_changed: bool,
    pub hashed_bytes: usize,
}

struct Completion {
    /// An estimate, in microseconds.
    cost: usize,
    is_faulty: bool,
    has_merged: bool,
}

fn lost(cause: io::Error) -> Error {
    Error::new(
        ErrorKind::DeviceLost,
        format!(
            "the worker of `davit check` is gone ({cause}); it may have been killed, or a thread's stack may be too small (see OMP_STACKSIZE)"
        ),
    )
}

impl Session {
    pub fn start(device: usize, folder: &Path) -> Self {
        // Falling back to the host would pass for a clean check.
        let ring = spawn::worker(device, folder).unwrap_or_else(|cause| {
            let what = format!("cannot start the worker process of `davit check`: {cause}");
            let help = "lift the limits on addresses, processes, open files and shared memory while checking";
            davit_omp::refuse(what, help, davit_omp::Site::NONE)
        });
        let (mut connection, is_emulated) = (Connection::new(ring), super::is_emulated(device));
        if is_emulated {
            // If the worker is gone, the next call says so.
            let _ = connection.post(&Request::Emulate);
        }
        Self {
            device,
            connection,
            is_emulated,
            is_orphaned: false,
            space: Space::new(protocol::memory_of(device)),
            budget: WatchBudget::new(),
            spins: HashMap::new(),
            awaited: VecDeque::new(),
            is_unsettled: false,
            redirects: 0,
            shared_segments: 0,
            reports: Vec::new(),
            ending: None,
        }
    }

    /// Has the worker make a copy of itself as it is now, and gives the way to that.
    pub(super) fn fork_worker(&mut self) -> Option<Ring> {
        let rings = Segment::new(Ring::BYTES, 0).ok()?;
        self.complete(&Request::Fork { rings: rings.id() }).ok()?;
        Some(Ring::new(rings, false))
    }

    /// For a forked child, which has lost the way to its parent's worker.
    pub(super) fn continue_with(&mut self, ring: Option<Ring>) {
        self.reports.clear();
        self.is_orphaned = ring.is_none();
        if let Some(ring) = ring {
            ring.keep_from_children();
            std::mem::forget(std::mem::replace(&mut self.connection, Connection::new(ring)));
        }
    }

    /// Fails in a forked child that has no worker.
    pub fn vet(&self) -> Result<()> {
        let cause = || lost(io::Error::other("it could not be copied for a forked child"));
        if self.is_orphaned { Err(cause()) } else { Ok(()) }
    }

    pub fn post(&mut self, request: &Request<'_>) -> Result<()> {
        self.vet()?;
        self.is_unsettled |=
            matches!(request, Request::Write { .. } | Request::Read { .. } | Request::Unmap { .. });
        self.connection.post(request).map_err(lost)
    }

    fn post_pending(&mut self) -> Result<()> {
        self.space.pending.drain(..).try_for_each(|it| self.connection.post(&it)).map_err(lost)
    }

    /// The next reply that is an answer.
    fn receive(&mut self) -> Result<Reply<'_>> {
        self.ending = Some(match self.connection.receive().map_err(lost)? {
            Reply::Refused { message } => return Err(Error::new(ErrorKind::Backend, message)),
            Reply::Crashed { reports, crash } => {
                self.reports.extend(reports);
                Ending::Crashed(crash)
            }
            Reply::Stopped { reports } => {
                self.reports.extend(reports);
                Ending::Stopped
            }
            Reply::Exited { status } => Ending::Exited { status },
            reply => return Ok(reply),
        });
        Err(Error::new(ErrorKind::KernelFault, "device code has ended its process"))
    }

    /// Takes the data of the oldest reads, until only `left` are awaited.
    pub fn collect(&mut self, left: usize) -> Result<()> {
        self.connection.flush().map_err(lost)?;
        while self.awaited.len() > left
            && let Some(host) = self.awaited.pop_front()
        {
            match self.receive()? {
                // SAFETY: whoever asked for the data keeps the range writable until it is collected.
                Reply::Data { data } if data.len() == host.len() => unsafe {
                    data.as_ptr().copy_to(host.start as *mut u8, data.len());
                },
                _ => return Err(lost(io::ErrorKind::InvalidData.into())),
            }
        }
        Ok(())
    }

    /// Waits for a request's `Done`.
    fn complete(&mut self, request: &Request<'_>) -> Result<Completion> {
        self.post(request)?;
        self.collect(0)?;
        let Reply::Done { reports, cost, has_merged } = self.receive()? else {
            return Err(lost(io::ErrorKind::InvalidData.into()));
        };
        self.is_unsettled = false;
        let is_faulty = !reports.is_empty();
        self.reports.extend(reports);
        Ok(Completion { cost, is_faulty, has_merged })
    }

    /// Finishes every transfer, and collects what they showed.
    pub fn settle(&mut self) -> Result<()> {
        if self.is_unsettled { self.complete(&Request::Sync).map(drop) } else { Ok(()) }
    }

    pub fn allocate(&mut self, bytes: usize, align: usize) -> Result<usize> {
        let address = self.space.allocate(bytes, align);
        self.post_pending()?;
        address
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the device has no addresses left"))
    }

    pub fn free(&mut self, address: usize) -> Result<()> {
        self.space.free(address);
        self.post_pending()
    }

    pub fn holds(&self, range: &Range<usize>) -> bool {
        self.space.holds(range)
    }

    pub fn write(&mut self, to: usize, data: &[u8], route: Route) -> Result<()> {
        self.budget.note_transfer(data.len());
        (to..)
            .step_by(PIECE)
            .zip(data.chunks(PIECE))
            .try_for_each(|(address, data)| self.post(&Request::Write { address, route, data }))
    }

    /// Asks for data, which has all arrived after `collect` or `settle`.
    ///
    /// # Safety
    /// The host range stays writable until then.
    pub unsafe fn read(&mut self, from: usize, host: Range<usize>, route: Route) -> Result<()> {
        self.budget.note_transfer(host.len());
        for offset in (0..host.len()).step_by(PIECE) {
            let bytes = PIECE.min(host.len() - offset);
            let awaited_bytes: usize = self.awaited.iter().map(Range::len).sum();
            if awaited_bytes + bytes > MAX_AWAITED_BYTES || self.awaited.len() == MAX_AWAITED_READS
            {
                self.collect(if bytes == PIECE { 3.min(self.awaited.len() - 1) } else { 0 })?;
            }
            self.post(&Request::Read { range: from + offset..from + offset + bytes, route })?;
            self.awaited.push_back(host.start + offset..host.start + offset + bytes);
        }
        Ok(())
    }

    /// As [`Request::Changes`] gives them.
    pub fn changes(&mut self, range: Range<usize>) -> Result<Vec<u8>> {
        let bytes = 2 * range.len();
        self.post(&Request::Changes { range })?;
        self.collect(0)?;
        match self.receive()? {
            Reply::Data { data } if data.len() == bytes => Ok(data.into()),
            _ => Err(lost(io::ErrorKind::InvalidData.into())),
        }
    }

    pub fn load(&mut self, request: &Request<'_>) -> Result<()> {
        flush_output();
        self.complete(request).map(drop)
    }

    pub fn find(&mut self, image: usize, name: &str) -> Result<Option<Symbol>> {
        self.post(&Request::Find { image, name: name.into() })?;
        self.collect(0)?;
        Ok(match self.receive()? {
            Reply::Symbol { address, is_function: true, .. } => Some(Symbol::function(address)),
            Reply::Symbol { address, bytes, is_read_only: true, .. } => {
                Some(Symbol::constant(address, bytes))
            }
            Reply::Symbol { address, bytes, .. } => Some(Symbol::variable(address, bytes)),
            _ => None,
        })
    }

    /// Runs a kernel. `survey` says what it can reach, and posts what the host has changed of that.
    /// Gives whether iterations that were to be told apart shared a thread.
    pub fn launch(
        &mut self,
        call: Call,
        mut survey: impl FnMut(&mut Self, Depth) -> Result<Survey>,
    ) -> Result<bool> {
        let (kernel, iterations) = (call.kernel, call.trip_count);
        if let Some(table) = IndirectCalls::all_since(self.device, &mut self.redirects) {
            self.post(&Request::Redirect { table: table.concat() })?;
        }
        while let Some(request) = shared::request_for(self.shared_segments) {
            self.post(&request)?;
            self.shared_segments += 1;
        }
        let mut found = survey(self, Depth::Quick)?;
        let shows_every_access = self.is_emulated || call.is_instrumented;
        let traps = match shows_every_access {
            true => 0,
            false => self.budget.begin_launch(kernel, found.shape, found.host_has_changed),
        };
        let is_watched = traps > 0 || shows_every_access;
        let mut cost = 0;
        self.space.reuses_at_once = !is_watched;
        if is_watched {
            found = survey(self, Depth::Full)?;
            cost += found.hashed_bytes / HASHED_PER_MICROSECOND;
            cost += found.reach.len() / BLOCKS_SURVEYED_PER_MICROSECOND;
            cost += self.space.close_retired() * MICROSECONDS_TO_CLOSE;
            self.post_pending()?;
        }
        flush_output();
        let may_spin = !is_watched && self.spins.entry(kernel).or_default().should_spin();
        let ring = self.connection.transport();
        let sleeps = ring.sleeps;
        ring.may_spin = may_spin;
        let outcome = self.complete(&Request::Launch { call, reach: found.reach, traps });
        let ring = self.connection.transport();
        ring.may_spin = true;
        if may_spin {
            self.spins.entry(kernel).or_default().note_spin(ring.sleeps > sleeps);
        }
        let Completion { cost: watching, is_faulty, has_merged } = outcome?;
        self.budget.end_launch(kernel, iterations, cost + watching, is_faulty);
        Ok(has_merged)
    }
}

/// The worker writes to the same files, and flushes them in its turn.
fn flush_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn __fpending(stream: *mut libc::FILE) -> usize;
    }
    // SAFETY: glibc's standard streams stay valid even when closed.
    unsafe {
        if __fpending(stdout) > 0 {
            libc::fflush(stdout);
        }
    }
}
