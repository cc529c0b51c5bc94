//! Streams and markers, on loan from their device's pools.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use davit_process::lock::{Mutex, Rank};

use super::api::{Handle, status};
use super::context::{Context, RawStream};
use super::{kernel, transfer};
use crate::{Command, Error, ErrorKind, Marker, Result, Stream};

pub(super) struct GpuStream {
    pub(super) context: &'static Context,
    pub(super) raw: Arc<RawStream>,
    /// Patterns that fills have yet to read, each with the point after which it is free.
    patterns: Mutex<Vec<(GpuMarker, Box<[u8]>)>>,
}

/// Carries out a command on a stream of its own, and waits.
///
/// # Safety
/// As for [`crate::Device::execute`].
pub(super) unsafe fn execute(context: &'static Context, command: &Command<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { GpuStream::new(context, context.take_stream()?).run(command) }
}

impl GpuStream {
    pub(super) fn new(context: &'static Context, raw: Arc<RawStream>) -> Self {
        Self { context, raw, patterns: Mutex::new(Rank::BackendResources, Vec::new()) }
    }

    /// Carries out a command, and waits.
    ///
    /// # Safety
    /// As for [`crate::Device::execute`].
    pub(super) unsafe fn run(self, command: &Command<'_>) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the caller's promise holds until the wait is over.
        let submitted = unsafe { self.submit(command) };
        // Even a command that failed may have started in part.
        submitted.and(self.finish())
    }

    fn marker(&self, timed: bool) -> Result<GpuMarker> {
        let context = self.context;
        let _entered = context.enter()?;
        let (event, launches) = (context.take_event(timed)?, self.raw.launches());
        let marker = GpuMarker { context, event, timed, stream: self.raw.clone(), launches };
        // SAFETY: both handles are live and of this device.
        context.check(unsafe { context.api().record_event(event, self.raw.handle) })?;
        Ok(marker)
    }

    /// Keeps a pattern until the work submitted so far has finished.
    pub(super) fn keep(&self, pattern: Box<[u8]>) -> Result<()> {
        let marker = self.marker(false).inspect_err(|_| _ = self.finish())?;
        let mut patterns = self.patterns.lock();
        let done =
            patterns.iter().take_while(|(marker, _)| marker.is_reached() == Ok(true)).count();
        patterns.drain(..done);
        patterns.push((marker, pattern));
        Ok(())
    }
}

impl Drop for GpuStream {
    fn drop(&mut self) {
        self.context.return_stream(self.raw.clone());
    }
}

impl Stream for GpuStream {
    unsafe fn submit(&self, command: &Command<'_>) -> Result<()> {
        let (context, stream) = (self.context, self.raw.handle);
        let _entered = context.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            match *command {
                Command::Copy(copy) => context.check(context.driver.vendor.copy(copy, stream)),
                Command::CopyStrided(copy) => context.check(transfer::copy_strided(self, copy)),
                Command::Fill { to, bytes, pattern } => transfer::fill(self, to, bytes, pattern),
                Command::Launch(ref launch) => kernel::launch(self, launch),
            }
        }
    }

    fn prefetch(&self, addresses: std::ops::Range<usize>, to: crate::Destination) -> Result<()> {
        use super::api::status::{INVALID_DEVICE, INVALID_VALUE, NOT_SUPPORTED};
        let (context, stream) = (self.context, self.raw.handle);
        let device =
            if to == crate::Destination::Host { super::api::HOST_DEVICE } else { context.device };
        let _entered = context.enter()?;
        // SAFETY: the handle is live, and the driver judges the range, whose contents do not change.
        match unsafe { context.api().prefetch(addresses.start, addresses.len(), device, stream) } {
            // The memory is not managed, or the device cannot move it; and this is only a hint.
            Err(refusal)
                if [INVALID_VALUE, INVALID_DEVICE, NOT_SUPPORTED].contains(&refusal.status) =>
            {
                Ok(())
            }
            outcome => context.check(outcome),
        }
    }

    fn finish(&self) -> Result<()> {
        let launches = self.raw.launches();
        // SAFETY: the handle is live.
        self.context.check(unsafe { self.context.api().finish_stream(self.raw.handle) })?;
        self.raw.note_finished(launches);
        Ok(())
    }

    fn mark(&self, timed: bool) -> Result<Box<dyn Marker>> {
        Ok(Box::new(self.marker(timed)?))
    }

    fn wait_for(&self, marker: &dyn Marker) -> Result<()> {
        let (context, event) = (self.context, GpuMarker::of(marker)?.event);
        let _entered = context.enter()?;
        // SAFETY: both handles are live, and the flags must be 0.
        context.check(unsafe { context.api().wait_for_event(self.raw.handle, event, 0) })
    }

    fn native_handle(&self) -> usize {
        self.raw.handle
    }
}

struct GpuMarker {
    context: &'static Context,
    event: Handle,
    timed: bool,
    stream: Arc<RawStream>,
    /// How many launches the stream had been given.
    launches: u64,
}

impl GpuMarker {
    fn of(marker: &dyn Marker) -> Result<&Self> {
        let foreign = || Error::new(ErrorKind::InvalidArgument, "the event is of another platform");
        (marker as &dyn Any).downcast_ref().ok_or_else(foreign)
    }
}

impl Drop for GpuMarker {
    fn drop(&mut self) {
        self.context.return_event(self.event, self.timed);
    }
}

impl Marker for GpuMarker {
    fn is_reached(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        match unsafe { self.context.api().query_event(self.event) } {
            Err(pending) if pending.status == status::NOT_READY => return Ok(false),
            queried => self.context.check(queried)?,
        }
        self.stream.note_finished(self.launches);
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.context.check(unsafe { self.context.api().finish_event(self.event) })?;
        self.stream.note_finished(self.launches);
        Ok(())
    }

    fn since(&self, earlier: &dyn Marker) -> Result<Duration> {
        let (context, start, mut milliseconds) = (self.context, Self::of(earlier)?.event, 0.0);
        let _entered = context.enter()?;
        // SAFETY: both handles are live, and the result has a valid place.
        context.check(unsafe {
            context.api().time_between(&raw mut milliseconds, start, self.event)
        })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}
