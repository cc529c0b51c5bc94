//! The program's side of the conversation with one worker. It handles one request at a time.

use std::io;
use std::ops::Range;

use davit_hal::{Error, ErrorKind, Result, Symbol};
use davit_omp::cpu_device::IndirectCalls;

use super::pace::Pace;
use super::space::Space;
use super::spawn;
use crate::checker::{self, Depth};
use crate::protocol::{self, Call, Connection, Reply, Request, Route};
use crate::record::Counter;
use crate::ring::Ring;

/// Transfers go in pieces that stay in the cache.
pub(super) const PIECE: usize = 64 << 10;
/// The worker must never fill the way back while we fill the way there.
const MAX_AWAITED_BYTES: usize = 4 * PIECE;
const MAX_AWAITED_READS: usize = 256;
/// Estimates for the account of checking time.
const HASHED_PER_MICROSECOND: usize = 6000;
const MICROSECONDS_TO_CLOSE: usize = 15;

pub(crate) struct Session {
    device: usize,
    connection: Connection<Ring>,
    space: Space,
    pace: Pace,
    /// The host ranges whose data has been asked for, oldest first.
    awaited: Vec<Range<usize>>,
    /// Whether the worker may have sightings to tell of.
    is_unsettled: bool,
    /// The version of the table of indirect calls that the worker has.
    redirects: usize,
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
    pub(super) fn start(device: usize) -> Self {
        // Falling back to the host would pass for a clean check.
        let ring = spawn::worker(device).unwrap_or_else(|cause| {
            let what = format!("cannot start the worker process of `davit check`: {cause}");
            let help = "lift the limits on addresses, processes and open files while checking";
            davit_omp::refuse(what, help, davit_omp::Site::NONE)
        });
        Self {
            device,
            connection: Connection::new(ring),
            space: Space::new(protocol::memory_of(device)),
            pace: Pace::new(),
            awaited: Vec::new(),
            is_unsettled: false,
            redirects: 0,
        }
    }

    pub fn post(&mut self, request: &Request<'_>) -> Result<()> {
        self.is_unsettled |=
            matches!(request, Request::Write { .. } | Request::Read { .. } | Request::Unmap { .. });
        self.connection.post(request).map_err(lost)
    }

    fn post_orders(&mut self) -> Result<()> {
        self.space.orders.drain(..).try_for_each(|order| self.connection.post(&order)).map_err(lost)
    }

    /// The next reply that is an answer.
    fn receive(connection: &mut Connection<Ring>, device: usize) -> Result<Reply<'_>> {
        match connection.receive().map_err(lost)? {
            Reply::Refused { message } => Err(Error::new(ErrorKind::Backend, message)),
            Reply::Crashed { sightings, crash } => {
                checker::report_sightings(device, sightings);
                checker::report_crash(device, crash)
            }
            // SAFETY: these are the calls by which the program would have ended.
            Reply::Exited { status } => unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status)
            },
            reply => Ok(reply),
        }
    }

    /// Takes the data of the oldest reads, until only `left` are awaited.
    pub(super) fn collect(&mut self, left: usize) -> Result<()> {
        self.connection.flush().map_err(lost)?;
        for host in self.awaited.drain(..self.awaited.len() - left) {
            match Self::receive(&mut self.connection, self.device)? {
                // SAFETY: whoever asked for the data keeps the range writable until it is collected.
                Reply::Data { data } if data.len() == host.len() => unsafe {
                    data.as_ptr().copy_to(host.start as *mut u8, data.len());
                },
                _ => return Err(lost(io::ErrorKind::InvalidData.into())),
            }
        }
        Ok(())
    }

    /// Waits for a request's `Done`. Gives its cost, and whether anything was sighted.
    fn complete(&mut self, request: &Request<'_>) -> Result<(usize, bool)> {
        self.post(request)?;
        self.collect(0)?;
        let Reply::Done { sightings, cost } = Self::receive(&mut self.connection, self.device)?
        else {
            return Err(lost(io::ErrorKind::InvalidData.into()));
        };
        self.is_unsettled = false;
        let is_faulty = !sightings.is_empty();
        checker::report_sightings(self.device, sightings);
        Ok((cost, is_faulty))
    }

    /// Finishes every transfer, and reports what they showed.
    pub fn settle(&mut self) -> Result<()> {
        if self.is_unsettled { self.complete(&Request::Sync).map(drop) } else { Ok(()) }
    }

    pub(super) fn allocate(&mut self, bytes: usize, align: usize) -> Result<usize> {
        let address = self.space.allocate(bytes, align);
        self.post_orders()?;
        address
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the device has no addresses left"))
    }

    pub(super) fn free(&mut self, address: usize) -> Result<()> {
        self.space.free(address);
        self.post_orders()
    }

    pub(super) fn holds(&self, range: &Range<usize>) -> bool {
        self.space.holds(range)
    }

    pub(super) fn write(&mut self, to: usize, data: &[u8], route: Route) -> Result<()> {
        (to..)
            .step_by(PIECE)
            .zip(data.chunks(PIECE))
            .try_for_each(|(address, data)| self.post(&Request::Write { address, route, data }))
    }

    /// Asks for data, which has all arrived after `collect` or `settle`.
    ///
    /// # Safety
    /// The host range stays writable until then.
    pub(super) unsafe fn read(
        &mut self,
        from: usize,
        host: Range<usize>,
        route: Route,
    ) -> Result<()> {
        for offset in (0..host.len()).step_by(PIECE) {
            let bytes = PIECE.min(host.len() - offset);
            let awaited_bytes: usize = self.awaited.iter().map(Range::len).sum();
            if awaited_bytes + bytes > MAX_AWAITED_BYTES || self.awaited.len() == MAX_AWAITED_READS
            {
                self.collect(if bytes == PIECE { 3.min(self.awaited.len() - 1) } else { 0 })?;
            }
            self.post(&Request::Read { range: from + offset..from + offset + bytes, route })?;
            self.awaited.push(host.start + offset..host.start + offset + bytes);
        }
        Ok(())
    }

    pub(super) fn load(&mut self, request: &Request<'_>) -> Result<()> {
        flush_output();
        self.complete(request).map(drop)
    }

    pub(super) fn find(&mut self, image: usize, name: &str) -> Result<Option<Symbol>> {
        self.post(&Request::Find { image, name: name.into() })?;
        self.collect(0)?;
        Ok(match Self::receive(&mut self.connection, self.device)? {
            Reply::Symbol { address, is_function: true, .. } => Some(Symbol::function(address)),
            Reply::Symbol { address, bytes, is_read_only: true, .. } => {
                Some(Symbol::constant(address, bytes))
            }
            Reply::Symbol { address, bytes, .. } => Some(Symbol::variable(address, bytes)),
            _ => None,
        })
    }

    pub(super) fn launch(&mut self, call: Call) -> Result<()> {
        let (device, kernel) = (self.device, call.kernel);
        if let Some(table) = IndirectCalls::all_since(device, &mut self.redirects) {
            self.post(&Request::Redirect { table: table.concat() })?;
        }
        let mut survey = checker::survey(device, Depth::Quick, |request| self.post(request))?;
        let traps = self.pace.traps(kernel, survey.shape, survey.host_has_changed);
        let mut cost = 0;
        self.space.is_hurried = traps == 0;
        if traps > 0 {
            checker::count(Counter::Watched);
            survey = checker::survey(device, Depth::Full, |request| self.post(request))?;
            cost += survey.hashed_bytes / HASHED_PER_MICROSECOND;
            cost += self.space.close_retired() * MICROSECONDS_TO_CLOSE;
            self.post_orders()?;
        }
        flush_output();
        let may_spin = traps == 0 && self.pace.may_spin(kernel);
        let ring = self.connection.transport();
        let sleeps = ring.sleeps;
        ring.may_spin = may_spin;
        let outcome = self.complete(&Request::Launch { call, reach: survey.reach, traps });
        let ring = self.connection.transport();
        ring.may_spin = true;
        if may_spin {
            self.pace.note_spin(kernel, ring.sleeps > sleeps);
        }
        let (watching, is_faulty) = outcome?;
        self.pace.settle(kernel, cost + watching, is_faulty);
        Ok(())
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
