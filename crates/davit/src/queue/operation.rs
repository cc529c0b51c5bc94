//! The kinds of work in a queue. Each owns everything that it needs to run later.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use davit_hal::{Command, Stream};
use davit_process::lock::{Rank, may_enter};
use smallvec::SmallVec;

use super::event::{Event, Stamp};
use super::order::Work;
use crate::hazards::{Claim, Owners, Timeline};
use crate::{
    Arguments, Destination, Device, Error, ErrorKind, Grid, Kernel, Result, StridedTransfer,
    Transfer,
};

pub(super) type Bytes = SmallVec<[u8; 64]>;

pub(super) struct Operation {
    pub(super) device: Device,
    pub(super) action: Action,
    pub(super) _owners: Owners,
    /// Only work that names buffers has one.
    pub(super) claim: Option<Claim>,
}

/// Whoever makes one with addresses in it promises that they stay valid until it has run.
pub(super) enum Action {
    Copy(Transfer),
    CopyStrided(StridedTransfer),
    Fill {
        to: usize,
        bytes: usize,
        pattern: Bytes,
    },
    Prefetch(std::ops::Range<usize>, Destination),
    Launch {
        kernel: Kernel,
        grid: Grid,
        values: Values,
        /// Whether the queue must see to its calls to the host.
        needs_server: bool,
    },
    Host(Option<Box<dyn FnOnce() -> Result<()> + Send>>),
    Record(Arc<Stamp>),
    /// With the timeline of the queue that waits.
    Wait(Event, Arc<Timeline>),
    /// Work that could not wait for its dependencies, and so must not run.
    Refused(Error),
    Nothing,
}

/// A copy of a launch's [`Arguments`].
pub(super) enum Values {
    Block(Bytes),
    Words(SmallVec<[u64; 8]>),
}

impl From<Arguments<'_>> for Values {
    fn from(arguments: Arguments<'_>) -> Self {
        match arguments {
            Arguments::Block(block) => Self::Block(SmallVec::from_slice(block)),
            Arguments::Words(words) => Self::Words(SmallVec::from_slice(words)),
        }
    }
}

impl Operation {
    fn calls_host(&self) -> bool {
        matches!(&self.action, Action::Launch { needs_server: true, .. })
    }
}

impl Work for Operation {
    fn is_quick(&self, on_stream: bool) -> bool {
        match &self.action {
            Action::Record(_) | Action::Nothing => true,
            Action::Host(_) | Action::Refused(_) => false,
            Action::Wait(event, _) => on_stream && event.marker_on(self.device).is_some(),
            // A launch that may call the host is waited for, so the server knows when to stop.
            _ => on_stream && !self.calls_host(),
        }
    }

    fn perform(&mut self, stream: Option<&dyn Stream>) -> Result<()> {
        may_enter(Rank::Driver);
        let command = match &mut self.action {
            Action::Copy(transfer) => Command::Copy(transfer),
            Action::CopyStrided(transfer) => Command::CopyStrided(transfer),
            Action::Fill { to, bytes, pattern } => {
                Command::Fill { to: *to, bytes: *bytes, pattern }
            }
            Action::Launch { kernel, grid, values, needs_server } => {
                let arguments = match values {
                    Values::Block(block) => Arguments::Block(block),
                    Values::Words(words) => Arguments::Words(words),
                };
                if *needs_server {
                    // SAFETY: the promise of whoever launched it.
                    return unsafe { kernel.run_checked(grid, arguments) };
                }
                let command = kernel.command(grid, arguments);
                if stream.is_none() {
                    // SAFETY: the promise of whoever launched it.
                    return unsafe { self.device.backend().execute(&command) }
                        .map_err(|it| kernel.with_name(&it));
                }
                command
            }
            Action::Prefetch(addresses, to) => {
                return stream.map_or(Ok(()), |stream| stream.prefetch(addresses.clone(), *to));
            }
            Action::Host(function) => return function.take().map_or(Ok(()), call_host),
            Action::Record(stamp) => return stamp.set(stream),
            Action::Wait(event, timeline) => {
                let Some((stream, marker)) = stream.zip(event.marker_on(self.device)) else {
                    return event.wait_for_other_queue();
                };
                return stream
                    .wait_for(marker)
                    .map(|()| timeline.follow(Arc::downgrade(&event.order) as _, event.ticket));
            }
            Action::Refused(cause) => return Err(cause.clone()),
            Action::Nothing => return Ok(()),
        };
        // SAFETY: the promise of whoever made the action; it is kept until the stream finishes it.
        unsafe {
            match stream {
                Some(stream) => stream.submit(&command),
                None => self.device.backend().execute(&command),
            }
        }
    }

    fn has_dependencies(&self) -> bool {
        self.claim.as_ref().is_some_and(Claim::has_dependencies)
    }

    fn wait_for_dependencies(&mut self) {
        if let Some(Err(cause)) = self.claim.as_mut().map(Claim::wait_for_dependencies) {
            self.action = Action::Refused(cause);
        }
    }

    fn can_be_batched(&self) -> bool {
        let is_observed =
            matches!(self.action, Action::Host(_) | Action::Record(_) | Action::Wait(..));
        !is_observed && self.claim.is_none() && !self.calls_host()
    }

    fn server(&self) -> Option<usize> {
        (self.calls_host() && !self.has_dependencies())
            .then(|| self.device.platform().server().address())
    }

    fn current_server() -> Option<usize> {
        crate::server_thread::current_server()
    }
}

fn call_host(function: Box<dyn FnOnce() -> Result<()> + Send>) -> Result<()> {
    may_enter(Rank::UserCode);
    catch_unwind(AssertUnwindSafe(function))
        .unwrap_or_else(|_| Err(Error::new(ErrorKind::Backend, "a host function panicked")))
}
