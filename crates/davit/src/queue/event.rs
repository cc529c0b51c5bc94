//! Events: points in a queue that can be waited for and timed.
#![forbid(unsafe_code)]

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use davit_hal::{Marker, Stream};
use davit_process::lock::{Rank, may_enter};

use super::operation::Operation;
use super::order::Order;
use crate::{Device, Error, ErrorKind, Result};

/// A point in a [`Queue`](crate::Queue), reached when the work before it has finished. It stays
/// valid after the queue is dropped.
#[derive(Clone)]
pub struct Event {
    pub(super) device: Device,
    pub(super) order: Arc<Order<Operation>>,
    pub(super) ticket: u64,
    pub(super) stamp: Arc<Stamp>,
}

/// Set when the event is issued.
#[derive(Default)]
pub(super) struct Stamp(OnceLock<Result<Moment>>);

enum Moment {
    Host(Instant),
    Device(Box<dyn Marker>),
}

impl Stamp {
    pub(super) fn set(&self, stream: Option<&dyn Stream>) -> Result<()> {
        let moment = self.0.get_or_init(|| match stream {
            Some(stream) => stream.mark(true).map(Moment::Device),
            None => Ok(Moment::Host(Instant::now())),
        });
        moment.as_ref().map(drop).map_err(Clone::clone)
    }
}

impl Event {
    /// The device of its queue.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Whether it has been reached. This does not wait.
    pub fn is_complete(&self) -> Result<bool> {
        if !self.order.is_issued(self.ticket) {
            return Ok(false);
        }
        let Moment::Device(marker) = self.moment()? else { return Ok(true) };
        may_enter(Rank::Driver);
        let is_reached = marker.is_reached()?;
        if is_reached {
            self.order.retire(self.ticket);
        }
        Ok(is_reached)
    }

    /// Waits until it is reached, and reports the first unreported failure of the work before it.
    pub fn wait(&self) -> Result<()> {
        self.order.wait_until_issued(self.ticket)?;
        let reached = self.wait_for_marker();
        self.order.take_failure(self.ticket).and(reached)
    }

    /// The device's time from `earlier` to this event, after waiting for both. They may be of
    /// different queues of one device. It is zero if this event was reached first.
    pub fn duration_since(&self, earlier: &Self) -> Result<Duration> {
        if self.device != earlier.device {
            let message = "cannot time two events of different devices";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        for event in [earlier, self] {
            event.order.wait_until_issued(event.ticket)?;
            event.wait_for_marker()?;
        }
        match (earlier.moment()?, self.moment()?) {
            (Moment::Device(start), Moment::Device(end)) => end.since(&**start),
            (Moment::Host(start), Moment::Host(end)) => Ok(end.duration_since(*start)),
            _ => Err(Error::new(ErrorKind::Unsupported, "the events are on different clocks")),
        }
    }

    /// Waits on behalf of another queue, which inherits a failure without hiding it from this one.
    pub(super) fn wait_for_other_queue(&self) -> Result<()> {
        self.order.wait_until_issued(self.ticket)?;
        let inherited = self.order.peek_failure(self.ticket);
        inherited.and(self.wait_for_marker())
    }

    /// The marker, if a stream of this device can wait for it and has no failure to inherit.
    pub(super) fn marker_on(&self, device: Device) -> Option<&dyn Marker> {
        let Some(Ok(Moment::Device(marker))) = self.stamp.0.get() else { return None };
        (self.device == device && self.order.peek_failure(self.ticket).is_ok()).then_some(&**marker)
    }

    fn wait_for_marker(&self) -> Result<()> {
        let Moment::Device(marker) = self.moment()? else { return Ok(()) };
        may_enter(Rank::Driver);
        marker.wait()?;
        self.order.retire(self.ticket);
        Ok(())
    }

    /// The event has been issued, so this does not wait.
    fn moment(&self) -> Result<&Moment> {
        self.stamp.0.wait().as_ref().map_err(Clone::clone)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.device).field(&self.ticket).finish()
    }
}
