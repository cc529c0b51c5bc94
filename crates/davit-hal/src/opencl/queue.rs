//! In-order command queues, and their events.
//!
//! Profiling slows every command of a queue, so timed markers go to a second queue, which waits
//! for the first and is waited for by it.

use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::Duration;

use super::context::Context;
use super::program::OpenClKernel;
use super::sys::*;
use crate::bindings::call;
use crate::spirv_common::launch::own;
use crate::spirv_common::memory::{Seeds, driver_fills};
use crate::spirv_common::reworded;
use crate::{Command, Error, ErrorKind, Marker, Result, Stream, Transfer};

/// The size of OpenCL's widest type.
const MAX_PATTERN_BYTES: usize = 128;

pub(super) struct Queue {
    context: &'static Context,
    handle: Handle,
    timer: OnceLock<Box<Queue>>,
    seeds: Seeds,
}

impl Queue {
    pub(super) fn new(context: &'static Context) -> Result<Self> {
        Self::with_properties(context, 0)
    }

    fn with_properties(context: &'static Context, properties: u64) -> Result<Self> {
        let (cl, device) = (context.cl, context.properties.device);
        let list = [CL_QUEUE_PROPERTIES, properties, 0];
        // SAFETY: the handles are live, and the list ends in 0.
        let handle = unsafe {
            create!(cl, clCreateCommandQueueWithProperties(context.handle, device, list.as_ptr()))
        }?;
        Ok(Self { context, handle, timer: OnceLock::new(), seeds: Seeds::default() })
    }

    /// Carries out a command and waits, also for the part of one that fails.
    ///
    /// # Safety
    /// As for [`crate::Device::execute`].
    pub(super) unsafe fn run(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(command) }.and(self.finish())
    }

    /// # Safety
    /// As for [`crate::Stream::submit`].
    unsafe fn enqueue(&self, command: &Command<'_>) -> Result<()> {
        self.context.cl.library.check_running()?;
        let (usm, queue) = (&self.context.extensions, self.handle);
        // SAFETY: the caller answers for the ranges and the kernel. The driver copies a pattern.
        unsafe {
            let copy = |&Transfer { to, from, bytes, .. }: &Transfer| {
                call!(usm, clEnqueueMemcpyINTEL(queue, 0, to, from, bytes, 0, 0, 0))
            };
            match *command {
                Command::Copy(transfer) => copy(transfer),
                Command::CopyStrided(transfer) => transfer.rows().try_for_each(|row| copy(&row)),
                Command::Fill { to, bytes, pattern } => {
                    // PoCL crashes on filling anything but an allocation.
                    if !driver_fills(to, pattern, MAX_PATTERN_BYTES)
                        || !self.context.is_allocated(to)
                    {
                        return self.seeds.fill((to, bytes, pattern), copy, || self.mark(false));
                    }
                    let (length, pattern) = (pattern.len(), pattern.as_ptr());
                    call!(usm, clEnqueueMemFillINTEL(queue, to, pattern, length, bytes, 0, 0, 0))
                }
                Command::Launch(ref launch) => {
                    own::<OpenClKernel>(launch.kernel)?.enqueue(queue, launch)
                }
            }
        }
    }

    /// Without this, the driver need never start the work, nor reach an event that another queue
    /// waits for.
    fn flush(&self) -> Result<()> {
        // SAFETY: the queue is live.
        unsafe { call!(self.context.cl, clFlush(self.handle)) }
    }

    fn marker(&self, after: Option<&Event>) -> Result<Event> {
        let (cl, mut handle) = (self.context.cl, 0);
        let (count, list) = after.map_or((0, null()), |event| (1, &raw const event.handle));
        // SAFETY: the list holds `count` live events.
        unsafe { call!(cl, clEnqueueMarkerWithWaitList(self.handle, count, list, &mut handle)) }?;
        let event = Event { cl, handle };
        self.flush().map(|()| event)
    }
}

/// Intel's GPU driver ends a wait with `CL_OUT_OF_RESOURCES` when the device has hung.
fn wait_failure(cause: Error) -> Error {
    if cause.vendor_code() != Some(CL_OUT_OF_RESOURCES.into()) {
        return cause;
    }
    reworded(&cause, ErrorKind::DeviceLost, format!("the device gave up its work: {cause}"))
}

impl Stream for Queue {
    unsafe fn submit(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(command) }?;
        self.flush()
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the queue is live.
        unsafe { call!(self.context.cl, clFinish(self.handle)) }.map_err(wait_failure)
    }

    fn mark(&self, timed: bool) -> Result<Box<dyn Marker>> {
        let event = self.marker(None)?;
        if !timed {
            return Ok(Box::new(event));
        }
        let timer = match self.timer.get() {
            Some(timer) => timer,
            None => {
                let timer = Self::with_properties(self.context, CL_QUEUE_PROFILING_ENABLE)?;
                self.timer.get_or_init(|| timer.into())
            }
        };
        let timed = timer.marker(Some(&event))?;
        self.wait_for(&timed)?;
        Ok(Box::new(timed))
    }

    fn wait_for(&self, marker: &dyn Marker) -> Result<()> {
        let event = own::<Event>(marker)?;
        // SAFETY: the event is live, and the driver keeps it for as long as it needs it.
        unsafe {
            call!(self.context.cl, clEnqueueBarrierWithWaitList(self.handle, 1, &event.handle, 0))
        }
    }

    fn native_handle(&self) -> usize {
        self.handle
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the one reference to the queue.
        self.context
            .cl
            .library
            .release(|| unsafe { (self.context.cl.clReleaseCommandQueue)(self.handle) });
    }
}

struct Event {
    cl: &'static Loader,
    handle: Handle,
}

impl Event {
    fn nanoseconds(&self) -> Result<u64> {
        let (name, mut time) = (CL_PROFILING_COMMAND_END, 0u64);
        let to = (&raw mut time).cast();
        // SAFETY: the property is of this type.
        unsafe { call!(self.cl, clGetEventProfilingInfo(self.handle, name, 8, to, null_mut())) }?;
        Ok(time)
    }
}

impl Marker for Event {
    fn is_reached(&self) -> Result<bool> {
        let (name, mut status) = (CL_EVENT_COMMAND_EXECUTION_STATUS, 0i32);
        let to = (&raw mut status).cast();
        // SAFETY: the property is of this type.
        unsafe { call!(self.cl, clGetEventInfo(self.handle, name, 4, to, null_mut())) }?;
        if status > CL_COMPLETE {
            return Ok(false);
        }
        check("queued work", status).map_err(wait_failure)?;
        // Unlike a wait, the query does not make what the work wrote visible.
        self.wait().map(|()| true)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(self.cl, clWaitForEvents(1, &self.handle)) }.map_err(wait_failure)
    }

    fn since(&self, earlier: &dyn Marker) -> Result<Duration> {
        let earlier = own::<Self>(earlier)?.nanoseconds()?;
        Ok(Duration::from_nanos(self.nanoseconds()?.saturating_sub(earlier)))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is our one reference; the driver keeps its own until the event is reached.
        self.cl.library.release(|| unsafe { (self.cl.clReleaseEvent)(self.handle) });
    }
}
