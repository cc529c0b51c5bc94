//! Immediate command lists as in-order streams.
//!
//! Where the driver or the loader is too old for in-order lists, a barrier follows every command.
//! A list takes one caller at a time, so all but a short wait is for an event, outside its lock.

use std::sync::Arc;

use davit_process::lock::{Mutex, Rank};

use super::context::Context;
use super::event::Event;
use super::program::LevelZeroKernel;
use super::properties::QueueGroup;
use super::sys::*;
use crate::bindings::call;
use crate::spirv_common::launch::own;
use crate::spirv_common::memory::{Seeds, driver_fills};
use crate::{Command, Marker, Result, Stream, StridedTransfer, Transfer};

/// Short work is over by then, and beside longer work an event costs nothing.
const SHORT_WAIT_NANOSECONDS: u64 = 200_000;

pub(super) struct List {
    seeds: Seeds,
    context: Arc<Context>,
    handle: Handle,
    group: QueueGroup,
    appending: Mutex<()>,
}

impl List {
    pub(super) fn new(context: Arc<Context>, group: QueueGroup) -> Result<Self> {
        let facts = context.properties;
        let wanted = &typed!(
            ze_command_queue_desc_t,
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: group.ordinal,
            flags: if facts.driver.has_in_order_lists { ZE_COMMAND_QUEUE_FLAG_IN_ORDER } else { 0 },
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
        );
        let (ze, device, mut handle) = (context.ze, facts.device, 0);
        // SAFETY: the handles are live.
        unsafe {
            call!(ze, zeCommandListCreateImmediate(context.handle, device, wanted, &mut handle))
        }?;
        let appending = Mutex::new(Rank::CommandList, ());
        Ok(Self { seeds: Seeds::default(), context, handle, group, appending })
    }

    /// Carries out a command and waits, also for the part of one that fails.
    ///
    /// # Safety
    /// As for [`crate::Device::execute`].
    pub(super) unsafe fn run(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(command) }.and(self.wait(FOREVER))
    }

    /// Waits for the work so far, holding the list for no longer than this many nanoseconds.
    fn wait(&self, patience: u64) -> Result<()> {
        self.context.ze.library.check_running()?;
        let driver = &self.context.properties.driver;
        if let Some(wait) = driver.ze.zeCommandListHostSynchronize
            && driver.has_in_order_lists
            && let Some(_appending) = self.appending.try_lock()
        {
            // SAFETY: the list is live, and locked.
            let status = unsafe { wait(self.handle, patience) };
            if status != ZE_RESULT_NOT_READY {
                return check("zeCommandListHostSynchronize", status);
            }
        }
        self.barrier()?.wait()?;
        // Intel's driver writes what kernels have printed at a wait for the list, but not at one for a
        // barrier. A driver that lacks the call says so, and more work may have come since.
        if let Some(wait) = driver.ze.zeCommandListHostSynchronize
            && let Some(_appending) = self.appending.try_lock()
        {
            // SAFETY: the list is live, and locked.
            unsafe { wait(self.handle, 0) };
        }
        Ok(())
    }

    /// Appends one command, which later ones wait for.
    fn append(&self, command: impl FnOnce(&Loader, Handle) -> Result<()>) -> Result<()> {
        let (ze, _appending) = (self.context.ze, self.appending.lock());
        command(ze, self.handle)?;
        if self.context.properties.driver.has_in_order_lists {
            return Ok(());
        }
        // SAFETY: the list is live, and locked.
        unsafe { call!(ze, zeCommandListAppendBarrier(self.handle, 0, 0, 0)) }
    }

    /// # Safety
    /// Both ranges stay valid until the list has finished.
    unsafe fn copy(&self, &Transfer { to, from, bytes, .. }: &Transfer) -> Result<()> {
        // SAFETY: the caller answers for the ranges.
        self.append(|ze, list| unsafe {
            call!(ze, zeCommandListAppendMemoryCopy(list, to, from, bytes, 0, 0, 0))
        })
    }

    /// One command for each plane, if the driver's 32-bit pitches can describe it.
    ///
    /// # Safety
    /// Every row stays valid until the list has finished.
    unsafe fn copy_strided(&self, transfer: &StridedTransfer) -> Result<()> {
        let StridedTransfer { row, counts: [rows, planes], to_strides, from_strides } = *transfer;
        let pitch = |stride: usize| {
            let fits = stride >= row.bytes && u32::try_from(stride.saturating_mul(rows)).is_ok();
            fits.then_some(stride as u32)
        };
        let (Some(to_pitch), Some(from_pitch)) = (pitch(to_strides[0]), pitch(from_strides[0]))
        else {
            // SAFETY: the caller answers for the ranges.
            return transfer.rows().try_for_each(|row| unsafe { self.copy(&row) });
        };
        // A depth of 0 makes a region two-dimensional.
        let (width, height) = (row.bytes as u32, rows as u32);
        let region = &ze_copy_region_t { width, height, ..Default::default() };
        (0..planes).try_for_each(|plane| {
            let (to, from) = (row.to + plane * to_strides[1], row.from + plane * from_strides[1]);
            // SAFETY: likewise.
            self.append(|ze, list| unsafe {
                call!(
                    ze,
                    zeCommandListAppendMemoryCopyRegion(
                        list, to, region, to_pitch, 0, from, region, from_pitch, 0, 0, 0, 0
                    )
                )
            })
        })
    }

    /// # Safety
    /// The range stays valid until the list has finished.
    unsafe fn fill(&self, to: usize, bytes: usize, pattern: &[u8]) -> Result<()> {
        // SAFETY: the caller answers for the range. The driver copies the pattern.
        unsafe {
            if !driver_fills(to, pattern, self.group.max_pattern_bytes) {
                return self.seeds.fill(
                    (to, bytes, pattern),
                    |t| self.copy(t),
                    || self.mark(false),
                );
            }
            let (length, pattern) = (pattern.len(), pattern.as_ptr());
            self.append(|ze, list| {
                call!(ze, zeCommandListAppendMemoryFill(list, to, pattern, length, bytes, 0, 0, 0))
            })
        }
    }

    fn barrier(&self) -> Result<Event> {
        Event::signalled_by(&self.context, |event, _| {
            let _appending = self.appending.lock();
            // SAFETY: the list is locked, and the event is unused.
            unsafe { call!(self.context.ze, zeCommandListAppendBarrier(self.handle, event, 0, 0)) }
        })
    }
}

impl Stream for List {
    unsafe fn submit(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match *command {
                Command::Copy(transfer) => self.copy(transfer),
                Command::CopyStrided(transfer) => self.copy_strided(transfer),
                Command::Fill { to, bytes, pattern } => self.fill(to, bytes, pattern),
                Command::Launch(ref launch) => {
                    let kernel = own::<LevelZeroKernel>(launch.kernel)?;
                    self.append(|_, list| kernel.append_to(list, launch))
                }
            }
        }
    }

    fn finish(&self) -> Result<()> {
        self.wait(SHORT_WAIT_NANOSECONDS)
    }

    fn mark(&self, timed: bool) -> Result<Box<dyn Marker>> {
        if !timed {
            return Ok(Box::new(self.barrier()?));
        }
        let event = Event::signalled_by(&self.context, |event, time| {
            let (ze, _appending) = (self.context.ze, self.appending.lock());
            // SAFETY: the list is locked, and the event and its word are unused.
            unsafe {
                call!(ze, zeCommandListAppendWriteGlobalTimestamp(self.handle, time, event, 0, 0))
            }
        })?;
        // The event is the device's now, whatever becomes of the barrier after it.
        self.append(|_, _| Ok(()))?;
        Ok(Box::new(event))
    }

    fn wait_for(&self, marker: &dyn Marker) -> Result<()> {
        let event = own::<Event>(marker)?.handle();
        // SAFETY: the marker outlives the wait.
        self.append(|ze, list| unsafe {
            call!(ze, zeCommandListAppendWaitOnEvents(list, 1, event))
        })
    }

    fn native_handle(&self) -> usize {
        self.handle
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // A stream whose last marker was reached may still hold the barrier that follows it.
        self.context.ze.library.release(|| {
            if !self.context.properties.driver.has_in_order_lists {
                let _ = self.finish();
            }
            // SAFETY: a stream is dropped only when idle.
            unsafe { (self.context.ze.zeCommandListDestroy)(self.handle) }
        });
    }
}
