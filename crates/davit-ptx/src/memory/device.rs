//! The table of a device's regions, and what the host does with them.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use davit_access::Object;
use davit_process::lock::{Rank, RwLock};

use super::address_space::{AddressSpace, Apertures, Reservation, host_pages};
use super::region::{Extent, Origin, Region};

/// How many freed regions, and how many of their addresses, are kept from reuse.
const QUARANTINE_REGIONS: usize = 1 << 12;
const QUARANTINE_BYTES: u64 = 1 << 34;
/// CUDA's default size of the heap.
const HEAP_BYTES: u64 = 8 << 20;

/// Why a call about device memory failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum MemoryError {
    /// The host has no memory or address space left for that many bytes.
    OutOfMemory { bytes: u64 },
    /// The range is not inside one allocation, variable or window.
    Unmapped { address: u64, bytes: u64 },
    /// Nothing that the call could free or unregister starts at the address.
    NotAllocated { address: u64 },
    /// The range is empty, or overlaps memory that the device has already.
    BadWindow { address: u64, bytes: u64 },
}

impl fmt::Display for MemoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory { bytes } => write!(f, "no memory is left for {bytes} bytes"),
            Self::Unmapped { address, bytes } => {
                write!(f, "the {bytes} bytes at {address:#x} are not inside one allocation")
            }
            Self::NotAllocated { address } => write!(f, "no allocation starts at {address:#x}"),
            Self::BadWindow { address, bytes } => {
                write!(f, "the {bytes} bytes at {address:#x} are none, or registered already")
            }
        }
    }
}

impl std::error::Error for MemoryError {}

#[derive(Default)]
struct Table {
    live: BTreeMap<u64, Arc<Region>>,
    addresses: AddressSpace,
    quarantine: VecDeque<Extent>,
    quarantined_bytes: u64,
    heap_used: u64,
    heap_limit: u64,
    /// The bytes of all live regions but windows.
    used: u64,
    limit: u64,
}

struct State {
    table: RwLock<Table>,
    apertures: Reservation,
    reaches_host_memory: AtomicBool,
    launches_begun: AtomicU64,
    launches_ended: AtomicU64,
}

/// A software GPU's memory. Clones are handles to the same device, and any thread may use one,
/// also while kernels run.
#[derive(Clone)]
pub struct Device {
    state: Arc<State>,
    pub(crate) has_avx2: bool,
    shows_variables: bool,
}

impl Device {
    /// A device with no allocations.
    pub fn new() -> Result<Self, MemoryError> {
        let bytes = Apertures::BYTES;
        let apertures = Reservation::new(bytes).ok_or(MemoryError::OutOfMemory { bytes })?;
        let table = RwLock::new(
            Rank::Leaf,
            Table { heap_limit: HEAP_BYTES, limit: u64::MAX, ..Table::default() },
        );
        let state = Arc::new(State {
            table,
            apertures,
            reaches_host_memory: false.into(),
            launches_begun: 0.into(),
            launches_ended: 0.into(),
        });
        Ok(Self { state, has_avx2: crate::cpu::has_avx2(), shows_variables: false })
    }

    /// A handle whose modules run in the portable code even where the CPU has AVX2. Their results
    /// are the same.
    pub fn portable(&self) -> Self {
        Self { has_avx2: false, ..self.clone() }
    }

    /// A handle whose modules have their variables at addresses that this process can use between launches.
    pub fn showing_variables(&self) -> Self {
        Self { shows_variables: true, ..self.clone() }
    }

    /// Allocates zeros, at a multiple of `align` and of 256.
    pub fn allocate(&self, bytes: u64, align: u64) -> Result<u64, MemoryError> {
        let align = align.max(256).checked_next_power_of_two();
        let align = align.ok_or(MemoryError::OutOfMemory { bytes })?;
        self.add(
            bytes,
            align,
            Origin::Allocation,
            self.state.reaches_host_memory.load(Ordering::Relaxed),
        )
    }

    /// Frees an allocation. A kernel that still uses it faults.
    pub fn free(&self, address: u64) -> Result<(), MemoryError> {
        self.remove(address, |origin| *origin == Origin::Allocation).map(drop)
    }

    /// Opens a window on host memory: kernels reach the range at its own address, and the host
    /// may use it meanwhile. Their atomic and volatile accesses are atomic to the host too.
    ///
    /// # Safety
    /// Until it is unregistered, the range stays mapped, and kernels may read and write it.
    pub unsafe fn register(&self, start: *mut u8, bytes: u64) -> Result<(), MemoryError> {
        // SAFETY: the caller keeps the range.
        unsafe { self.open(start, bytes, Origin::Window) }
    }

    /// The same for storage that stands for device memory, which the host changes only between launches.
    ///
    /// # Safety
    /// As for [`register`](Self::register), and for the rest of any aligned word of 4 bytes that the range touches.
    pub unsafe fn adopt(&self, start: *mut u8, bytes: u64) -> Result<(), MemoryError> {
        // SAFETY: the caller keeps the range.
        unsafe { self.open(start, bytes, Origin::Adopted) }
    }

    /// # Safety
    /// As for [`register`](Self::register).
    unsafe fn open(&self, start: *mut u8, bytes: u64, origin: Origin) -> Result<(), MemoryError> {
        let address = start as u64;
        let refusal = MemoryError::BadWindow { address, bytes };
        let end = address.checked_add(bytes).filter(|_| bytes > 0).ok_or(refusal)?;
        let mut table = self.state.table.write();
        let before = table.live.range(..end).next_back();
        if before.is_some_and(|(start, it)| start + it.extent.bytes.max(1) > address) {
            return Err(refusal);
        }
        // SAFETY: the caller keeps the range until `unregister`, which waits for the region's drop.
        table.live.insert(address, Arc::new(unsafe { Region::window(start, bytes, origin) }));
        Ok(())
    }

    /// Closes the window that starts at `address`. Once this returns, no kernel touches it. It
    /// waits for running kernels to notice, so a launch's callbacks must not call it.
    pub fn unregister(&self, address: u64) -> Result<(), MemoryError> {
        let mut region =
            self.remove(address, |it| matches!(it, Origin::Window | Origin::Adopted))?;
        while let Err(still_used) = Arc::try_unwrap(region) {
            region = still_used;
            std::thread::yield_now();
        }
        Ok(())
    }

    /// Lets kernels reach all of the host's memory, and the host later allocations, as on a GPU that shares
    /// the host's memory. An address that the host could not use is still a fault.
    ///
    /// # Safety
    /// From now on kernels are sound on the host's memory, and nothing is unmapped that they use.
    pub unsafe fn open_host_memory(&self) {
        self.state.reaches_host_memory.store(true, Ordering::Relaxed);
    }

    /// Copies device memory to the host.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), MemoryError> {
        let region = self.mapped(address, into.len() as u64)?;
        // SAFETY: the region holds the range.
        unsafe { region.pointer(address).copy_to(into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    /// Copies from the host to device memory, which may be constant.
    pub fn write(&self, address: u64, from: &[u8]) -> Result<(), MemoryError> {
        let region = self.mapped(address, from.len() as u64)?;
        // SAFETY: the region holds the range.
        unsafe { region.pointer(address).copy_from(from.as_ptr(), from.len()) };
        Ok(())
    }

    /// Copies within the device. The ranges may overlap.
    pub fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<(), MemoryError> {
        let (target, source) = (self.mapped(to, bytes)?, self.mapped(from, bytes)?);
        // SAFETY: each region holds its range.
        unsafe { target.pointer(to).copy_from(source.pointer(from), bytes as usize) };
        Ok(())
    }

    /// Fills a range with copies of `pattern`, the last of which may be cut short.
    pub fn fill(&self, address: u64, bytes: u64, pattern: &[u8]) -> Result<(), MemoryError> {
        let region = self.mapped(address, bytes)?;
        let (start, bytes) = (region.pointer(address), bytes as usize);
        let mut done = pattern.len().min(bytes);
        // SAFETY: the region holds the range, and no copy goes past `bytes`.
        unsafe {
            start.copy_from(pattern.as_ptr(), done);
            while (1..bytes).contains(&done) {
                let more = done.min(bytes - done);
                start.add(done).copy_from(start, more);
                done += more;
            }
        }
        Ok(())
    }

    /// The live allocation, variable or window that holds an address.
    pub fn object(&self, address: u64) -> Option<Object> {
        self.region(address, 1).map(|it| it.extent.object())
    }

    /// Sets the size of the device's memory, which allocations, variables and the heap share. By
    /// default it is as large as the host allows.
    pub fn set_memory_limit(&self, bytes: u64) {
        self.state.table.write().limit = bytes;
    }

    /// Sets how much kernels can `malloc` in all. The default is 8 MiB.
    pub fn set_heap_limit(&self, bytes: u64) {
        self.state.table.write().heap_limit = bytes;
    }

    pub(crate) fn apertures(&self) -> Apertures {
        Apertures(self.state.apertures.start())
    }

    pub(crate) fn region(&self, address: u64, bytes: u64) -> Option<Arc<Region>> {
        let table = self.state.table.read();
        let (_, region) = table.live.range(..=address).next_back()?;
        region.extent.holds(address, bytes).then(|| region.clone())
    }

    /// The same, or else the host's own pages, if kernels reach those.
    pub(crate) fn reachable(&self, address: u64, bytes: u64) -> Option<Arc<Region>> {
        self.region(address, bytes).or_else(|| {
            self.state.reaches_host_memory.load(Ordering::Relaxed).then_some(())?;
            let (pages, is_read_only) = host_pages(address)?;
            let origin = Origin::HostPages { is_read_only };
            // SAFETY: the pages are mapped so, and whoever opened the host's memory keeps those in use.
            let region =
                unsafe { Region::window(pages.start as _, pages.end - pages.start, origin) };
            region.extent.holds(address, bytes).then(|| region.into())
        })
    }

    fn mapped(&self, address: u64, bytes: u64) -> Result<Arc<Region>, MemoryError> {
        self.reachable(address, bytes).ok_or(MemoryError::Unmapped { address, bytes })
    }

    /// The object that a bad address was probably meant for, and whether it has been freed.
    pub(crate) fn nearest(&self, address: u64) -> Option<(Object, bool)> {
        let table = self.state.table.read();
        let live = [table.live.range(..=address).next_back(), table.live.range(address..).next()];
        let live = live.into_iter().flatten().map(|(_, it)| (&it.extent, false));
        let distance = |it: &Extent| {
            let last = it.address + it.bytes.saturating_sub(1);
            it.address.saturating_sub(address).max(address.saturating_sub(last))
        };
        live.chain(table.quarantine.iter().rev().map(|it| (it, true)))
            .filter(|(it, _)| distance(it) <= AddressSpace::red_zone(it.bytes))
            .min_by_key(|(it, _)| distance(it))
            .map(|(it, is_freed)| (it.object(), is_freed))
    }

    pub(crate) fn add(
        &self,
        bytes: u64,
        align: u64,
        origin: Origin,
        is_host_visible: bool,
    ) -> Result<u64, MemoryError> {
        let exhausted = MemoryError::OutOfMemory { bytes };
        let mut table = self.state.table.write();
        let heap_bytes = if origin == Origin::Heap { bytes.max(1) } else { 0 };
        if heap_bytes > table.heap_limit.saturating_sub(table.heap_used)
            || bytes > table.limit.saturating_sub(table.used)
        {
            return Err(exhausted);
        }
        let mut place = None;
        if !is_host_visible {
            place = Some(table.addresses.take(bytes, align.max(16)).ok_or(exhausted)?);
        }
        let region = match (place, &origin) {
            (Some(place), Origin::Variable { .. }) if self.shows_variables => {
                Region::in_place(place, bytes, origin)
            }
            (place, _) => Region::zeroed(place, bytes, align, origin),
        };
        let region = region.ok_or(exhausted)?;
        let address = region.extent.address;
        table.heap_used += heap_bytes;
        table.used += bytes;
        table.live.insert(address, Arc::new(region));
        Ok(address)
    }

    pub(crate) fn remove(
        &self,
        address: u64,
        may_remove: fn(&Origin) -> bool,
    ) -> Result<Arc<Region>, MemoryError> {
        let mut table = self.state.table.write();
        let region = table.live.get(&address).filter(|it| may_remove(&it.extent.origin));
        let region = region.ok_or(MemoryError::NotAllocated { address })?.clone();
        table.live.remove(&address);
        region.mark_freed();
        if !matches!(region.extent.origin, Origin::Window | Origin::Adopted) {
            table.used -= region.extent.bytes;
        }
        if region.extent.origin == Origin::Heap {
            table.heap_used -= region.extent.bytes.max(1);
        }
        table.quarantined_bytes += region.extent.bytes;
        table.quarantine.push_back(region.extent.clone());
        while (table.quarantine.len() > QUARANTINE_REGIONS
            || table.quarantined_bytes > QUARANTINE_BYTES)
            && let Some(oldest) = table.quarantine.pop_front()
        {
            table.quarantined_bytes -= oldest.bytes;
        }
        Ok(region)
    }

    /// Counts a launch as running until the result is dropped.
    pub(crate) fn begin_launch(&self) -> RunningLaunch<'_> {
        self.state.launches_begun.fetch_add(1, Ordering::SeqCst);
        RunningLaunch(&self.state.launches_ended)
    }

    pub(crate) fn launches_begun(&self) -> u64 {
        self.state.launches_begun.load(Ordering::SeqCst)
    }

    pub(crate) fn launches_ended(&self) -> u64 {
        self.state.launches_ended.load(Ordering::SeqCst)
    }
}

pub(crate) struct RunningLaunch<'a>(&'a AtomicU64);

impl Drop for RunningLaunch<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}
