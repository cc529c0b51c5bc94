//! Events, which are made a pool at a time and used again and again.
//!
//! An event goes back to the free list only once the host has seen it signalled, since the device
//! refers to it until then. Each has a word of host memory for the device's time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::context::Context;
use super::sys::*;
use crate::bindings::call;
use crate::spirv_common::launch::own;
use crate::{Marker, MemoryKind, Result};

const POOL_EVENTS: u32 = 64;

#[derive(Clone, Copy)]
struct Slot {
    event: Handle,
    time: usize,
}

struct Pool {
    handle: Handle,
    times: usize,
    events: Vec<Handle>,
}

#[derive(Default)]
pub(super) struct EventPools {
    pools: Vec<Pool>,
    /// Not signalled, and not known to any list.
    free: Vec<Slot>,
    /// Dropped before the host saw them signalled.
    abandoned: Vec<Slot>,
}

impl EventPools {
    fn take(&mut self, context: &Context) -> Result<Slot> {
        context.ze.library.check_running()?;
        let is_full = |pool: &Pool| pool.events.len() == POOL_EVENTS as usize;
        if self.free.is_empty() && self.pools.last().is_none_or(is_full) {
            // SAFETY: the events are live, and one that is signalled is no longer referred to.
            self.free.extend(self.abandoned.extract_if(.., |slot| unsafe {
                (context.ze.zeEventQueryStatus)(slot.event) == 0
                    && (context.ze.zeEventHostReset)(slot.event) == 0
            }));
        }
        if let Some(slot) = self.free.pop() {
            return Ok(slot);
        }
        match self.pools.last_mut() {
            Some(pool) if !is_full(pool) => pool.add_event(context),
            _ => self.pools.push_mut(Pool::new(context)?).add_event(context),
        }
    }

    /// # Safety
    /// No list refers to any event.
    pub(super) unsafe fn destroy_all(&mut self, context: &Context) {
        let ze = context.ze;
        for pool in std::mem::take(self).pools {
            // SAFETY: the caller's promise.
            unsafe {
                pool.events
                    .iter()
                    .for_each(|&event| ze.library.release(|| (ze.zeEventDestroy)(event)));
                ze.library.release(|| (ze.zeEventPoolDestroy)(pool.handle));
                ze.library.release(|| (ze.zeMemFree)(context.handle, pool.times));
            }
        }
    }
}

impl Pool {
    fn new(context: &Context) -> Result<Self> {
        let (ze, device, mut handle) = (context.ze, &context.properties.device, 0);
        let wanted = typed!(
            ze_event_pool_desc_t,
            ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: POOL_EVENTS,
        );
        let times = context.allocate_uncounted(MemoryKind::Host, 8 * POOL_EVENTS as usize, 8)?;
        // SAFETY: the handles are live, and nothing else knows the memory.
        unsafe {
            call!(ze, zeEventPoolCreate(context.handle, &wanted, 1, device, &mut handle))
                .inspect_err(|_| ze.library.release(|| (ze.zeMemFree)(context.handle, times)))?;
        }
        Ok(Self { handle, times, events: Vec::new() })
    }

    fn add_event(&mut self, context: &Context) -> Result<Slot> {
        let (index, mut event) = (self.events.len(), 0);
        // The host's scope makes what the work wrote visible to it, and to other lists.
        let wanted = typed!(
            ze_event_desc_t,
            ZE_STRUCTURE_TYPE_EVENT_DESC,
            index: index as u32,
            signal: ZE_EVENT_SCOPE_FLAG_HOST,
            wait: ZE_EVENT_SCOPE_FLAG_HOST,
        );
        // SAFETY: the pool is live, the place is unused, and no other thread is here.
        unsafe { call!(context.ze, zeEventCreate(self.handle, &wanted, &mut event)) }?;
        self.events.push(event);
        Ok(Slot { event, time: self.times + 8 * index })
    }
}

pub(super) struct Event {
    context: Arc<Context>,
    slot: Slot,
    seen_signalled: AtomicBool,
}

impl Event {
    /// `append` is given the event and the address of its time, and has a list signal it.
    pub(super) fn signalled_by(
        context: &Arc<Context>,
        append: impl FnOnce(Handle, usize) -> Result<()>,
    ) -> Result<Self> {
        let slot = context.events.lock().take(context)?;
        append(slot.event, slot.time).inspect_err(|_| context.events.lock().free.push(slot))?;
        Ok(Self { context: context.clone(), slot, seen_signalled: AtomicBool::new(false) })
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.slot.event
    }

    fn ticks(&self) -> u64 {
        // SAFETY: the word belongs to this event, and the device wrote it before signalling.
        unsafe { (self.slot.time as *const u64).read_volatile() }
    }
}

impl Marker for Event {
    fn is_reached(&self) -> Result<bool> {
        self.context.ze.library.check_running()?;
        // SAFETY: the event is live.
        match unsafe { (self.context.ze.zeEventQueryStatus)(self.slot.event) } {
            ZE_RESULT_NOT_READY => return Ok(false),
            status => check("zeEventQueryStatus", status)?,
        }
        self.seen_signalled.store(true, Ordering::Relaxed);
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(self.context.ze, zeEventHostSynchronize(self.slot.event, FOREVER)) }?;
        self.seen_signalled.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn since(&self, earlier: &dyn Marker) -> Result<Duration> {
        let device = self.context.properties;
        let difference = self.ticks().wrapping_sub(own::<Self>(earlier)?.ticks());
        // The counter has fewer than 64 bits, and wraps.
        let unused = 64 - device.timestamp_bits;
        let ticks = (((difference << unused) as i64) >> unused).max(0);
        Ok(Duration::from_secs_f64(ticks as f64 / device.ticks_per_second as f64))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let mut is_free = false;
        if *self.seen_signalled.get_mut() {
            self.context.ze.library.release(|| {
                // SAFETY: the event is live, and work that waited for it has finished.
                let status = unsafe { (self.context.ze.zeEventHostReset)(self.slot.event) };
                is_free = status == 0;
                status
            });
        }
        let pools = &mut *self.context.events.lock();
        if is_free { &mut pools.free } else { &mut pools.abandoned }.push(self.slot);
    }
}
