//! A started Level Zero device: its context and its memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use davit_process::lock::{Mutex, Rank};

use super::event::EventPools;
use super::properties::Properties;
use super::sys::*;
use crate::bindings::call;
use crate::spirv_common::memory::Aligner;
use crate::{ErrorKind, MemoryKind, Result};

pub(super) struct Context {
    pub(super) handle: Handle,
    pub(super) ze: &'static Loader,
    pub(super) properties: &'static Properties,
    pub(super) events: Mutex<EventPools>,
    aligner: Aligner,
    allocations: AtomicUsize,
}

impl Context {
    pub(super) fn new(properties: &'static Properties) -> Result<Self> {
        let (ze, mut handle) = (properties.driver.ze, 0);
        let wanted = typed!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
        // SAFETY: the driver is live.
        unsafe { call!(ze, zeContextCreate(properties.driver.handle, &wanted, &mut handle)) }?;
        let (aligner, allocations) = Default::default();
        let events = Mutex::new(Rank::BackendObject, EventPools::default());
        Ok(Self { handle, ze, properties, events, aligner, allocations })
    }

    /// Whether destroying it would take no memory from the program.
    pub(super) fn is_empty(&self) -> bool {
        self.allocations.load(Ordering::Relaxed) == 0
    }

    pub(super) fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        if !self.properties.memory_kinds.contains(&kind) {
            let feature = format!("{kind:?} memory").to_lowercase();
            return Err(self.properties.lacks(&feature, "this allocation"));
        }
        let from_driver = |bytes, align| self.allocate_uncounted(kind, bytes, align);
        let address = self.aligner.allocate(&self.properties.info, bytes, align, from_driver)?;
        self.allocations.fetch_add(1, Ordering::Relaxed);
        Ok(address)
    }

    /// For memory that the context itself frees.
    pub(super) fn allocate_uncounted(
        &self,
        kind: MemoryKind,
        bytes: usize,
        align: usize,
    ) -> Result<usize> {
        let (ze, context, device) = (self.ze, self.handle, self.properties.device);
        let relaxed = typed!(ze_relaxed_allocation_limits_exp_desc_t, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE);
        let next = if bytes > self.properties.max_plain_allocation_bytes {
            &raw const relaxed as usize
        } else {
            0
        };
        let on_host =
            &typed!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, pNext: next);
        let on_device = &typed!(ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, pNext: next);
        let mut address = 0;
        let to = &raw mut address;
        // SAFETY: the handles are live, and nothing else knows the memory.
        unsafe {
            match kind {
                MemoryKind::Host => call!(ze, zeMemAllocHost(context, on_host, bytes, align, to)),
                MemoryKind::Device => {
                    call!(ze, zeMemAllocDevice(context, on_device, bytes, align, device, to))
                }
                MemoryKind::Managed => {
                    call!(
                        ze,
                        zeMemAllocShared(context, on_device, on_host, bytes, align, device, to)
                    )
                }
            }?;
            // A launch makes resident only what exists by then, and a running kernel can allocate
            // through RPC. Before version 1.6, a driver for Linux need not offer this call.
            if kind == MemoryKind::Device
                && let Err(cause) =
                    call!(ze, zeContextMakeMemoryResident(context, device, address, bytes))
                && cause.kind() != ErrorKind::Unsupported
            {
                ze.library.release(|| (ze.zeMemFree)(context, address));
                return Err(cause);
            }
        }
        Ok(address)
    }

    /// # Safety
    /// The address is that of a live allocation, which no work still uses.
    pub(super) unsafe fn free(&self, address: usize) {
        let start = self.aligner.release(address);
        // SAFETY: the caller's promise.
        self.ze.library.release(|| unsafe { (self.ze.zeMemFree)(self.handle, start) });
        self.allocations.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every list and marker held the context, so they are gone, and their work is done.
        unsafe {
            self.events.lock().destroy_all(self);
            self.ze.library.release(|| (self.ze.zeContextDestroy)(self.handle));
        }
    }
}
