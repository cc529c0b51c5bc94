//! The cache of freed memory, which spares the driver's allocator and the page faults.
//!
//! Each GPU has its own. The CPU devices have one between them, as they have one machine's memory,
//! so a block that one frees serves any of them.
//!
//! A cache holds at most a sixteenth of that memory, and at most 1 GiB. It is emptied
//! before an allocation is refused. No driver call is made under its lock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use davit_hal::Capabilities;
use davit_process::fork;
use davit_process::lock::{Mutex, MutexGuard, Rank};

use crate::server_thread::on_server_thread;
use crate::{Device, Error, ErrorKind, MemoryKind, Result};

const MAX_CACHED_BYTES: usize = 1 << 30;
/// A cache this small is kept however little the program uses at once.
const ALWAYS_CACHED_BYTES: usize = 16 << 20;
const MAX_CACHED_BLOCKS: usize = 1024;
const MIN_ALIGN: usize = 64;
const MAX_ALIGN: usize = 2 << 20;

/// Untyped, uninitialized memory that goes back to its device's pool when dropped.
#[derive(Debug)]
pub struct Allocation {
    device: Device,
    extent: Extent,
    bytes: usize,
}

impl Allocation {
    /// The device that it was allocated on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Where it lives.
    pub fn kind(&self) -> MemoryKind {
        self.extent.kind
    }

    /// The address of its first byte.
    pub fn address(&self) -> usize {
        self.extent.address
    }

    /// The size that was asked for.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the byte after it is known to be part of no other memory, so that an overrun shows.
    #[doc(hidden)]
    pub fn is_fenced(&self) -> bool {
        self.bytes < self.extent.bytes || self.device.backend().fences_allocations()
    }

    /// Notes that it is the device's one reserve, whose size says nothing of what is worth caching.
    pub(crate) fn mark_as_reserve(&self) {
        self.device.pool().lock().reserve_bytes = self.extent.bytes;
    }

    /// Like dropping it, but with no driver call: the cache is trimmed at its next use instead.
    #[doc(hidden)]
    pub fn cache(self) {
        let Self { device, extent, .. } = *std::mem::ManuallyDrop::new(self);
        let mut cache = device.pool().lock();
        device.pool().count_live(&mut cache, extent.kind, |live| live - extent.bytes);
        cache.cached_bytes += extent.bytes;
        cache.extents.push_back(extent);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let mut cache = self.device.pool().lock();
        self.device
            .pool()
            .count_live(&mut cache, self.extent.kind, |live| live - self.extent.bytes);
        let limit = cache.limit();
        if self.extent.bytes > limit || self.device.backend().guards_allocations() {
            drop(cache);
            return self.device.free_extents(vec![self.extent]);
        }
        cache.cached_bytes += self.extent.bytes;
        cache.extents.push_back(self.extent);
        let evicted = cache.trim(limit);
        drop(cache);
        self.device.free_extents(evicted);
    }
}

/// One allocation of the driver's.
#[derive(Clone, Copy, Debug)]
struct Extent {
    kind: MemoryKind,
    address: usize,
    bytes: usize,
    align: usize,
}

/// A device's use of a cache.
pub(super) struct Pool {
    /// `None` for a CPU device.
    own_cache: Option<Mutex<Cache>>,
    /// What it has in use of its own memory. Changed only under the cache's lock.
    live_bytes: AtomicUsize,
}

static CPU_CACHE: Mutex<Cache> = Mutex::leaf(Cache::EMPTY);

impl Pool {
    pub(super) fn new(capabilities: &Capabilities) -> Self {
        let own_cache = (!capabilities.runs_host_code).then(|| Mutex::leaf(Cache::EMPTY));
        Self { own_cache, live_bytes: AtomicUsize::new(0) }
    }

    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.own_cache.as_ref().unwrap_or(&CPU_CACHE).lock()
    }

    fn live_bytes(&self) -> usize {
        self.live_bytes.load(Ordering::Relaxed)
    }

    /// Changes the bytes in use, both of the device and of all that share its cache.
    fn count_live(&self, cache: &mut Cache, kind: MemoryKind, change: impl Fn(usize) -> usize) {
        // A GPU's other kinds are in the host's memory, or are evicted to it.
        if kind == MemoryKind::Device || self.own_cache.is_none() {
            self.live_bytes.store(change(self.live_bytes()), Ordering::Relaxed);
        }
        cache.live_bytes = change(cache.live_bytes);
        cache.peak_live_bytes = cache.peak_live_bytes.max(cache.live_bytes);
    }

    fn take(&self, kind: MemoryKind, bytes: usize, align: usize) -> Option<Extent> {
        let fits =
            |e: &Extent| e.bytes == bytes && e.kind == kind && e.address.is_multiple_of(align);
        let mut cache = self.lock();
        let position = cache.extents.iter().rposition(fits)?;
        cache.cached_bytes -= bytes;
        self.count_live(&mut cache, kind, |live| live + bytes);
        cache.extents.remove(position)
    }
}

struct Cache {
    /// Oldest first.
    extents: VecDeque<Extent>,
    cached_bytes: usize,
    live_bytes: usize,
    peak_live_bytes: usize,
    /// The part of that peak which davit set aside for kernels' `malloc`, and the program never used.
    reserve_bytes: usize,
    /// The size of the device's memory; 0 until the first allocation.
    capacity: usize,
}

impl Cache {
    const EMPTY: Self = Self {
        extents: VecDeque::new(),
        cached_bytes: 0,
        live_bytes: 0,
        peak_live_bytes: 0,
        reserve_bytes: 0,
        capacity: 0,
    };

    fn limit(&self) -> usize {
        MAX_CACHED_BYTES.min(self.capacity / 16)
    }

    fn trim(&mut self, limit: usize) -> Vec<Extent> {
        let mut evicted = Vec::new();
        while (self.cached_bytes > limit || self.extents.len() > MAX_CACHED_BLOCKS)
            && let Some(oldest) = self.extents.pop_front()
        {
            self.cached_bytes -= oldest.bytes;
            evicted.push(oldest);
        }
        evicted
    }
}

/// Rounds up so that nearby sizes share blocks: by at most an eighth, or to 64 bytes. Sizes that
/// are too large to be cached stay as they are.
fn size_class(bytes: usize) -> usize {
    if bytes > MAX_CACHED_BYTES {
        return bytes;
    }
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(MIN_ALIGN))
}

impl Device {
    /// About how many bytes of device memory can still be allocated. On the CPU, CUDA and HIP it counts
    /// other processes' use; elsewhere, only this one's.
    pub fn free_bytes(self) -> Result<usize> {
        let Some(free) = self.driver().free_bytes()? else {
            return Ok(self.backend().memory_bytes().saturating_sub(self.pool().live_bytes()));
        };
        let cache = self.pool().lock();
        let cached = cache.extents.iter().filter(|extent| extent.kind == MemoryKind::Device);
        Ok(free + cached.map(|extent| extent.bytes).sum::<usize>())
    }

    /// Allocates untyped memory at a multiple of `align`, which is a power of two up to 2 MiB.
    pub fn allocate(self, kind: MemoryKind, bytes: usize, align: usize) -> Result<Allocation> {
        if bytes == 0 {
            return Err(Error::new(ErrorKind::InvalidSize, "cannot allocate 0 bytes"));
        }
        if !align.is_power_of_two() || align > MAX_ALIGN {
            let message = format!("the alignment {align} is not a power of two up to {MAX_ALIGN}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if let Some(allocation) = self.allocate_cached(kind, bytes, align) {
            return Ok(allocation);
        }
        let (class, align) = self.rounded(bytes, align);
        Ok(Allocation {
            device: self,
            extent: self.allocate_from_driver(kind, class, align)?,
            bytes,
        })
    }

    /// The same, if freed memory can serve and so no driver call is needed.
    #[doc(hidden)]
    pub fn allocate_cached(
        self,
        kind: MemoryKind,
        bytes: usize,
        align: usize,
    ) -> Option<Allocation> {
        let (class, align) = self.rounded(bytes, align);
        Some(Allocation { device: self, extent: self.pool().take(kind, class, align)?, bytes })
    }

    /// The size and alignment to ask of the driver.
    fn rounded(self, bytes: usize, align: usize) -> (usize, usize) {
        match self.backend().guards_allocations() {
            true => (bytes, align),
            false => (size_class(bytes), align.max(MIN_ALIGN)),
        }
    }

    fn allocate_from_driver(self, kind: MemoryKind, bytes: usize, align: usize) -> Result<Extent> {
        let capacity = self.backend().memory_bytes();
        let mut cache = self.pool().lock();
        cache.capacity = capacity;
        // Other kinds may exceed the device's memory; the driver is their judge.
        let used = self.pool().live_bytes();
        if kind == MemoryKind::Device && bytes > capacity.saturating_sub(used) {
            let message = format!(
                "cannot allocate {bytes} bytes: {used} of the device's {capacity} are in use"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        // A program whose sizes keep changing holds at most twice what it ever used at once.
        let useful =
            cache.peak_live_bytes.saturating_sub(cache.reserve_bytes).max(ALWAYS_CACHED_BYTES);
        let evicted = cache.trim(useful);
        drop(cache);
        self.free_extents(evicted);

        let address = self.driver().allocate(kind, bytes, align).or_else(|_| {
            self.release_cached_memory();
            self.driver().allocate(kind, bytes, align)
        })?;
        self.pool().count_live(&mut self.pool().lock(), kind, |live| live + bytes);
        Ok(Extent { kind, address, bytes, align })
    }

    /// Whether an address is known to be in no one's use: it is pooled, or not mapped at all.
    #[doc(hidden)]
    pub fn is_unused(self, address: usize) -> bool {
        let holds = |extent: &Extent| address.wrapping_sub(extent.address) < extent.bytes;
        let is_pooled = self.pool().lock().extents.iter().any(holds);
        is_pooled || self.backend().is_unmapped(address)
    }

    /// Gives the memory that is pooled for reuse back to the driver. CPU devices share one pool.
    pub fn release_cached_memory(self) {
        let evicted = self.pool().lock().trim(0);
        self.free_extents(evicted);
    }

    fn free_extents(self, extents: Vec<Extent>) {
        // A GPU's driver waits for running kernels before it frees, and they wait for this thread.
        if !extents.is_empty() && on_server_thread() && !self.capabilities().runs_host_code {
            let mut cache = self.pool().lock();
            cache.cached_bytes += extents.iter().map(|extent| extent.bytes).sum::<usize>();
            return cache.extents.extend(extents);
        }
        for Extent { kind, address, bytes, align } in extents {
            // SAFETY: the extent came from this backend, and has left both the cache and its owner.
            unsafe { self.driver().free(kind, address, bytes, align) };
        }
    }
}

/// Holds every pool's lock across `fork`, so that the child finds none of them taken.
pub(super) fn guard_against_fork() {
    fork::hold(Rank::Leaf, || {
        let devices = crate::platforms().iter().flat_map(crate::Platform::known_devices);
        let caches = devices.filter_map(|device| device.pool().own_cache.as_ref());
        caches.chain([&CPU_CACHE]).map(Mutex::lock).collect::<Vec<_>>()
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Backend, platforms};

    fn device(index: usize) -> Device {
        let cpu = platforms().iter().find(|platform| platform.backend() == Backend::Cpu);
        cpu.unwrap().devices().unwrap()[index]
    }

    #[test]
    fn impossible_requests_are_refused() {
        let refusal =
            |kind, bytes, align| device(2).allocate(kind, bytes, align).unwrap_err().kind();
        assert_eq!(refusal(MemoryKind::Device, 0, 8), ErrorKind::InvalidSize);
        assert_eq!(refusal(MemoryKind::Device, 8, 3), ErrorKind::InvalidArgument);
        for kind in [MemoryKind::Device, MemoryKind::Host] {
            assert_eq!(refusal(kind, 1 << 60, 8), ErrorKind::OutOfMemory);
            assert_eq!(refusal(kind, usize::MAX, 8), ErrorKind::OutOfMemory);
        }
    }
}
