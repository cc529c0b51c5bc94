//! Memory. Device memory lies in an arena that faults unless a stream's work is running.
//!
//! Addresses are never reused. New memory holds a poison value, and so does a margin after it,
//! which is checked when it is freed and at exit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::engine;
use crate::machine::{ALREADY_REGISTERED, Call, Handle, INVALID_VALUE, OUT_OF_MEMORY, Status};

const ARENA_BYTES: usize = 1 << 38;
const PAGE: usize = 4096;
/// Allocations are aligned to this and to nothing larger, which is all that the vendors promise.
const ALIGN: usize = 256;
const HURRY_AFTER: u64 = 1000;
const POISON: u8 = 0xcd;
const MAX_POISONED_BYTES: usize = 1 << 20;

/// Where the arenas of device memory start, for the signal handler.
static DEVICE_ARENAS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub fn is_device_address(address: usize) -> bool {
    let mut starts = DEVICE_ARENAS.iter().map(|start| start.load(Ordering::Relaxed));
    starts.any(|start| start != 0 && address.wrapping_sub(start) < ARENA_BYTES)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pinned,
    Managed,
    Registered,
    /// A variable of this module.
    Global(Handle),
}

#[derive(Clone, Copy)]
struct Region {
    bytes: usize,
    kind: Kind,
    device: usize,
}

#[derive(Default)]
pub struct Memory {
    regions: BTreeMap<usize, Region>,
    /// What has been handed out of the device's arena, and of the one that the host can touch.
    arenas: [Range<usize>; 2],
    /// How many threads need the device's arena open.
    users: usize,
    is_open: bool,
    openings: u64,
}

fn protect(range: &Range<usize>, is_open: bool) {
    let access = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: the range is part of an arena.
    if !range.is_empty() && unsafe { libc::mprotect(range.start as _, range.len(), access) } != 0 {
        violation!("cannot protect the arena: {}", std::io::Error::last_os_error());
    }
}

impl Memory {
    pub fn open(&mut self) {
        (self.users, self.openings) = (self.users + 1, self.openings + 1);
        if !std::mem::replace(&mut self.is_open, true) {
            protect(&self.arenas[0], true);
        }
    }

    pub fn close(&mut self) {
        self.users -= 1;
        if self.users == 0 && (!self.is_hurried() || self.openings.is_multiple_of(HURRY_AFTER)) {
            self.is_open = false;
            protect(&self.arenas[0], false);
        }
    }

    /// Whether the program has run so much work that system calls for each piece would take too long.
    pub fn is_hurried(&self) -> bool {
        self.openings > HURRY_AFTER
    }

    pub fn live(&self) -> usize {
        self.regions.values().filter(|region| !matches!(region.kind, Kind::Global(_))).count()
    }

    fn holding(&self, address: usize) -> Option<(usize, Region)> {
        let (&start, &region) = self.regions.range(..=address).next_back()?;
        (address - start < region.bytes).then_some((start, region))
    }

    /// The kind and the device of the live memory that holds all of a range. `None` is the host's
    /// pageable memory.
    pub fn classify(&self, name: &str, address: usize, bytes: usize) -> Option<(Kind, usize)> {
        match self.holding(address) {
            Some((start, region)) if bytes <= region.bytes - (address - start) => {
                Some((region.kind, region.device))
            }
            Some((start, region)) => violation!(
                "{name} of {bytes} bytes at offset {} in an allocation of {}",
                address - start,
                region.bytes
            ),
            None if address < PAGE || self.arenas.iter().any(|arena| arena.contains(&address)) => {
                violation!("{name} at {address:#x}, which is freed or was never allocated")
            }
            None => None,
        }
    }

    pub fn add_global(&mut self, module: Handle, device: usize, address: usize, bytes: usize) {
        self.regions.insert(address, Region { bytes, kind: Kind::Global(module), device });
    }

    pub fn remove_globals(&mut self, module: Handle) {
        self.regions.retain(|_, region| region.kind != Kind::Global(module));
    }

    fn carve(&mut self, kind: Kind, bytes: usize) -> usize {
        let arena = &mut self.arenas[usize::from(kind != Kind::Device)];
        if arena.start == 0 {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: the mapping is new.
            let start = unsafe { libc::mmap(std::ptr::null_mut(), ARENA_BYTES, 0, flags, -1, 0) };
            assert!(start != libc::MAP_FAILED, "no room for an arena");
            *arena = start as usize..start as usize;
            if kind == Kind::Device {
                let is_first = DEVICE_ARENAS[0].load(Ordering::Relaxed) == 0;
                DEVICE_ARENAS[usize::from(!is_first)].store(arena.start, Ordering::Relaxed);
            }
        }
        let pages = arena.end..arena.end + (bytes + 2 * ALIGN).next_multiple_of(PAGE);
        arena.end = pages.end;
        assert!(arena.len() <= ARENA_BYTES, "the arena is used up");
        protect(&pages, true);
        let address = pages.start + ALIGN;
        // SAFETY: the pages are open and new.
        unsafe {
            (address as *mut u8).write_bytes(POISON, bytes.min(MAX_POISONED_BYTES));
            ((address + bytes) as *mut u8).write_bytes(POISON, ALIGN);
        }
        protect(&pages, kind != Kind::Device || self.is_open);
        address
    }

    fn check_margin(&mut self, address: usize, region: Region) {
        if matches!(region.kind, Kind::Registered | Kind::Global(_)) {
            return;
        }
        self.open();
        // SAFETY: the margin is in an open arena.
        if unsafe { *((address + region.bytes) as *const [u8; ALIGN]) } != [POISON; ALIGN] {
            violation!("something wrote past the end of an allocation of {} bytes", region.bytes);
        }
        self.close();
    }

    pub fn check_margins(&mut self) {
        self.open();
        self.regions.clone().into_iter().for_each(|(at, region)| self.check_margin(at, region));
        self.close();
    }
}

impl Call {
    pub fn room(&self, kind: Kind, device: usize) -> usize {
        let alike = self.memory.regions.values().filter(|r| r.kind == kind && r.device == device);
        // The other kinds are in the host's memory, which is larger.
        let room = self.machine.settings.memory_bytes * if kind == Kind::Device { 1 } else { 4 };
        room - alike.map(|region| region.bytes).sum::<usize>()
    }

    pub fn is_managed(&self, address: usize, bytes: usize) -> bool {
        let below = self.memory.regions.range(..=address).next_back();
        below.is_some_and(|(start, it)| {
            it.kind == Kind::Managed && address + bytes <= start + it.bytes
        })
    }

    pub fn allocate(&mut self, kind: Kind, bytes: usize) -> Status<usize> {
        let device = self.current()?;
        if bytes == 0 {
            return Err(INVALID_VALUE);
        }
        self.refuse_beside_kernels(device);
        if bytes > self.room(kind, device) {
            return Err(OUT_OF_MEMORY);
        }
        let address = self.memory.carve(kind, bytes);
        self.add_region(address, Region { bytes, kind, device });
        Ok(address)
    }

    fn add_region(&mut self, address: usize, region: Region) {
        if self.is_cuda() {
            // SAFETY: the arena is open while a stream's work runs and has margins, and the driver's
            // caller keeps registered memory.
            unsafe { engine::expose(region.kind, address, region.bytes) };
        }
        self.memory.regions.insert(address, region);
    }

    /// Frees or unregisters memory of one of these kinds.
    pub fn free(&mut self, address: usize, kinds: &[Kind]) -> Status {
        self.current_even_if_faulted();
        let region = self.memory.regions.get(&address).copied();
        let Some(region) = region.filter(|region| kinds.contains(&region.kind)) else {
            violation!("{} of {address:#x}, which is no live allocation of its kind", self.name)
        };
        self.finish_started(region.device);
        if self.is_in_use(&(address..address + region.bytes)) {
            violation!("{} of memory that unfinished work uses", self.name);
        }
        self.memory.check_margin(address, region);
        self.memory.regions.remove(&address);
        if self.is_cuda() {
            engine::withdraw(address);
        }
        if region.kind != Kind::Registered {
            // SAFETY: these pages are the allocation's alone.
            unsafe {
                libc::madvise((address - ALIGN) as _, region.bytes + 2 * ALIGN, libc::MADV_DONTNEED)
            };
        }
        self.healthy(region.device).map(drop)
    }

    pub fn register(&mut self, address: usize, bytes: usize) -> Status {
        let device = self.current()?;
        if address == 0 || bytes == 0 || is_device_address(address) {
            return Err(INVALID_VALUE);
        }
        let last = self.memory.regions.range(..address + bytes).next_back();
        if last.is_some_and(|(start, region)| start + region.bytes > address) {
            // HIP does not notice, and keeps the first registration, which unregistering then ends.
            return if self.is_cuda() { Err(ALREADY_REGISTERED) } else { Ok(()) };
        }
        self.add_region(address, Region { bytes, kind: Kind::Registered, device });
        Ok(())
    }

    pub fn device_address(&self, host: usize) -> Status<usize> {
        self.current()?;
        let is_mapped =
            |(_, region): &(usize, Region)| matches!(region.kind, Kind::Pinned | Kind::Registered);
        self.memory.holding(host).filter(is_mapped).map(|_| host).ok_or(INVALID_VALUE)
    }

    /// Checks that a side of a transfer which must be device memory is, and is within reach.
    pub fn require_device(&self, address: usize, bytes: usize, device: usize) {
        match self.memory.classify(self.name, address, bytes) {
            None => violation!("{} takes {address:#x} for device memory", self.name),
            Some((Kind::Device | Kind::Global(_), owner)) if owner != device => {
                violation!("{} on device {device} of memory of device {owner}", self.name)
            }
            Some(_) => {}
        }
    }

    pub fn copy(&mut self, to: usize, from: usize, bytes: usize, stream: Handle) -> Status {
        self.copy_rows([to, from], [bytes; 2], bytes, 1, stream)
    }

    /// The host's side is read or written only when the copy runs, pageable or not.
    pub fn copy_rows(
        &mut self,
        [to, from]: [usize; 2],
        pitches: [usize; 2],
        bytes: usize,
        rows: usize,
        stream: Handle,
    ) -> Status {
        let is_valid = |&pitch: &usize| rows == 1 || (bytes..=i32::MAX as usize).contains(&pitch);
        if rows == 0 || !pitches.iter().all(is_valid) {
            violation!("{} of {rows} rows of {bytes} bytes with pitches {pitches:?}", self.name);
        }
        let spans = [(to, pitches[0]), (from, pitches[1])]
            .map(|(at, pitch)| at..at + (rows - 1) * pitch + bytes);
        let sides =
            spans.clone().map(|span| self.memory.classify(self.name, span.start, span.len()));
        // NVIDIA's documentation allows this refusal, so the backend must cope with it.
        let within_device = sides.iter().all(|side| matches!(side, Some((Kind::Device, _))));
        if self.is_cuda() && rows > 1 && within_device && pitches.iter().any(|pitch| pitch % 4 != 0)
        {
            return Err(INVALID_VALUE);
        }
        self.submit(stream, spans.into(), move || {
            for row in 0..rows {
                let (to, from) = (to + row * pitches[0], from + row * pitches[1]);
                // SAFETY: the driver's caller keeps both sides valid until the copy has run.
                unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) };
            }
        })
    }

    /// A blocking copy. It waits for no stream, since all are non-blocking.
    pub fn copy_now(&mut self, to: usize, from: usize, bytes: usize, device_side: usize) -> Status {
        self.require_device(device_side, bytes, self.current()?);
        self.memory.open();
        // SAFETY: the device's side was checked, and the driver's caller answers for the other.
        unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) };
        self.memory.close();
        Ok(())
    }

    pub fn fill<T: Copy + Send + 'static>(
        &mut self,
        to: usize,
        value: T,
        count: usize,
        stream: Handle,
    ) -> Status {
        if !to.is_multiple_of(size_of::<T>()) {
            violation!("{} at the misaligned address {to:#x}", self.name);
        }
        let span = to..to + count * size_of::<T>();
        self.require_device(to, span.len(), self.stream(stream).device);
        // SAFETY: the range was checked, and cannot be freed until the fill has run.
        self.submit(stream, vec![span], move || unsafe {
            std::slice::from_raw_parts_mut(to as *mut T, count).fill(value);
        })
    }
}
