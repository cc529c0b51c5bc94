//! A GPU: its memory, and the entry to its programs and streams.

use std::any::Any;
use std::collections::{HashMap, HashSet};

use davit_process::lock::Mutex;

use super::api::{self, status};
use super::calls::Outcome;
use super::context::Context;
use super::driver::Pinned;
use super::program::GpuProgram;
use super::stream::{GpuStream, execute};
use crate::{
    Backend, Command, Device, DeviceInfo, Error, ErrorKind, Limit, MemoryKind, NativeHandles,
    Program, Result, Stream,
};

/// Both drivers align every allocation to at least this.
const DRIVER_ALIGN: usize = 256;

pub(super) struct GpuDevice {
    context: &'static Context,
    /// The driver's address of each allocation that was padded for its alignment.
    padded: Mutex<HashMap<usize, usize>>,
    /// The devices for which direct access has been tried.
    peers: Mutex<HashSet<i32>>,
}

impl GpuDevice {
    pub(super) fn new(context: &'static Context) -> Self {
        Self { context, padded: Mutex::default(), peers: Mutex::default() }
    }
}

/// Without direct access, which not every pair of devices has, the driver copies through the host.
fn try_direct_access(from: &Context, to: &Context) -> Result<()> {
    let mut possible = 0;
    // SAFETY: the result has a valid place.
    unsafe { from.api().can_access_peer(&raw mut possible, from.device, to.device) }?;
    if possible != 0 {
        let (peer, _entered) = (to.handle()?, from.enter()?);
        from.driver.vendor.enable_peer(peer)?;
    }
    Ok(())
}

impl Device for GpuDevice {
    fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    fn free_bytes(&self) -> Result<Option<usize>> {
        let (_entered, mut free, mut total) = (self.context.enter()?, 0, 0);
        // SAFETY: the results have valid places.
        let asked = unsafe { self.context.api().memory_info(&raw mut free, &raw mut total) };
        self.context.check(asked)?;
        Ok(Some(free))
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        let (context, api) = (self.context, self.context.api());
        let _entered = context.enter()?;
        let asked = bytes.saturating_add(align.saturating_sub(DRIVER_ALIGN));
        let (mut start, flags) = (0, context.driver.vendor.allocation_flags(kind));
        // SAFETY: the result has a valid place.
        let (allocated, what) = unsafe {
            match kind {
                MemoryKind::Device => (api.allocate(&raw mut start, asked), "device"),
                MemoryKind::Host => {
                    (api.allocate_host(&raw mut start, asked, flags), "pinned host")
                }
                MemoryKind::Managed => {
                    (api.allocate_managed(&raw mut start, asked, flags), "managed")
                }
            }
        };
        allocated.map_err(|failure| {
            context.error_during(failure, format!("cannot allocate {bytes} bytes of {what} memory"))
        })?;
        let address = start.next_multiple_of(align);
        if address != start {
            self.padded.lock().insert(address, start);
        }
        Ok(address)
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize, _: usize, _: usize) {
        let start = self.padded.lock().remove(&address).unwrap_or(address);
        let (api, _entered) = (self.context.api(), self.context.enter_to_release());
        // SAFETY: the caller's promise. A failure means that the driver or the device is gone, and
        // the memory with it.
        let _ = unsafe {
            if kind == MemoryKind::Host { api.free_host(start) } else { api.free(start) }
        };
    }

    unsafe fn register_host(&self, address: usize, bytes: usize) -> Result<usize> {
        let (context, api) = (self.context, self.context.api());
        let _entered = context.enter()?;
        let mut ranges = context.driver.pinned.lock();
        let reach = |host| -> Outcome<usize> {
            let mut device = 0;
            // SAFETY: the result has a valid place, and the driver judges the address.
            unsafe { api.device_address(&raw mut device, host, 0) }.map(|()| device)
        };
        let refusal = |failure| {
            context.error_during(failure, format!("cannot pin {bytes} bytes at {address:#x}"))
        };
        if let Some(range) = ranges.get_mut(&address) {
            if bytes > range.bytes {
                let message = format!(
                    "{} bytes at {address:#x} are pinned already, not {bytes}",
                    range.bytes
                );
                return Err(Error::new(ErrorKind::InvalidSize, message));
            }
            return reach(address).map_err(refusal).inspect(|_| range.users += 1);
        }
        let is_ours =
            if !context.driver.vendor.refuses_second_registration() && reach(address).is_ok() {
                false
            } else {
                // SAFETY: the caller keeps the range allocated.
                match unsafe {
                    api.register(address, bytes, api::REGISTER_PORTABLE | api::REGISTER_MAPPED)
                } {
                    Err(taken) if taken.status == status::ALREADY_REGISTERED => false,
                    registered => registered.map(|()| true).map_err(refusal)?,
                }
            };
        // MPI, say, has pinned it. That serves if it covers the whole range.
        if !is_ours && reach(address + bytes - 1).is_err() {
            let message = format!(
                "cannot pin {bytes} bytes at {address:#x}: only a part of them is pinned already"
            );
            return Err(Error::new(ErrorKind::Backend, message));
        }
        let reached = reach(address).map_err(refusal);
        if reached.is_ok() {
            ranges.insert(address, Pinned { bytes, users: 1, is_ours });
        } else if is_ours {
            // SAFETY: the range was just registered, and nothing has used it.
            let _ = unsafe { api.unregister(address) };
        }
        reached
    }

    unsafe fn unregister_host(&self, address: usize) -> Result<()> {
        let mut ranges = self.context.driver.pinned.lock();
        let Some(range) = ranges.get_mut(&address) else { return Ok(()) };
        range.users -= 1;
        if range.users > 0 || !ranges.remove(&address).is_some_and(|range| range.is_ours) {
            return Ok(());
        }
        let _entered = self.context.enter_to_release();
        // SAFETY: the caller's promise.
        self.context.check(unsafe { self.context.api().unregister(address) })
    }

    fn reaches(&self, peer: &dyn Device) -> bool {
        let Some(peer) = (peer as &dyn Any).downcast_ref::<Self>() else { return false };
        let (ours, theirs) = (self.context, peer.context);
        let is_sibling = std::ptr::eq(ours.driver, theirs.driver);
        if is_sibling && ours.device != theirs.device && self.peers.lock().insert(theirs.device) {
            let _ = try_direct_access(ours, theirs);
        }
        is_sibling
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        self.context.driver.vendor.check_image(image, &self.context.info.architecture)
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Program>> {
        Ok(Box::new(GpuProgram::load(self.context, image)?))
    }

    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { execute(self.context, command) }
    }

    fn shares_engines(&self) -> bool {
        self.context.driver.library.backend == Backend::Hip
    }

    unsafe fn execute_beside_kernels(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { GpuStream::new(self.context, self.context.take_urgent_stream()?).run(command) }
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(Some(Box::new(GpuStream::new(self.context, self.context.take_stream()?))))
    }

    fn batch(&self, work: &mut dyn FnMut()) {
        // If this fails, so will the work's first call, which can report it.
        let _entered = self.context.enter();
        work();
    }

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        let _entered = self.context.enter()?;
        self.context.driver.vendor.set_limit(limit, bytes)
    }

    fn native_handles(&self) -> Result<NativeHandles> {
        let context = self.context.handle()?;
        let has_contexts = self.context.driver.library.backend == Backend::Cuda;
        let (device, context) =
            (self.context.device as usize, if has_contexts { context } else { 0 });
        Ok(NativeHandles { platform: 0, device, context })
    }
}
