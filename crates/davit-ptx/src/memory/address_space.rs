//! Device addresses. They are taken from `PROT_NONE` mappings, so nothing else in the process has
//! them, and a host that follows a device pointer faults as it would with a real GPU.

use std::ops::Range;
use std::sync::Arc;

/// The size of each aperture.
pub const APERTURE_BYTES: u64 = 1 << 26;
/// How much is reserved at once for allocations.
const CHUNK_BYTES: u64 = 1 << 28;

/// A range of addresses with no storage behind it.
#[derive(Debug)]
pub struct Reservation {
    start: u64,
    bytes: u64,
}

impl Reservation {
    pub fn new(bytes: u64) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), bytes as usize, libc::PROT_NONE, flags, -1, 0)
        };
        (start != libc::MAP_FAILED).then(|| {
            // SAFETY: the advice changes no contents. A core file would be as large as the reservation.
            unsafe { libc::madvise(start, bytes as usize, libc::MADV_DONTDUMP) };
            Self { start: start as u64, bytes }
        })
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    /// Puts zeroed pages behind a part of it, for as long as it lives.
    pub fn back_with_storage(&self, address: u64, bytes: u64) -> Option<()> {
        const PAGE: u64 = 4096;
        assert!(self.start <= address && address + bytes <= self.start + self.bytes);
        let (first, access) = (address - address % PAGE, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the pages are this value's own.
        (unsafe { libc::mprotect(first as _, (address + bytes - first) as usize, access) } == 0)
            .then_some(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping, and every region that lies in it holds this value.
        unsafe { libc::munmap(self.start as *mut _, self.bytes as usize) };
    }
}

/// A range of generic addresses that stands for another state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aperture {
    Shared,
    Local,
    /// The parameters of the kernel.
    Parameter,
}

/// Where the apertures are: one after another.
#[derive(Clone, Copy, Debug)]
pub struct Apertures(pub u64);

impl Apertures {
    pub const BYTES: u64 = 3 * APERTURE_BYTES;

    #[inline]
    pub fn start(self, aperture: Aperture) -> u64 {
        self.0 + aperture as u64 * APERTURE_BYTES
    }

    /// The aperture that holds a generic address, and the offset in it.
    #[inline]
    pub fn find(self, address: u64) -> Option<(Aperture, u64)> {
        let offset = address.wrapping_sub(self.0);
        let all = [Aperture::Shared, Aperture::Local, Aperture::Parameter];
        Some((*all.get((offset / APERTURE_BYTES) as usize)?, offset % APERTURE_BYTES))
    }
}

/// Hands out addresses in rising order. None is used twice while its reservation lives.
#[derive(Default)]
pub struct AddressSpace {
    chunk: Option<Arc<Reservation>>,
    next: u64,
}

impl AddressSpace {
    /// The unused addresses on each side of an object, so that an overrun meets no other object.
    pub fn red_zone(bytes: u64) -> u64 {
        bytes.clamp(1 << 10, 1 << 20)
    }

    /// Addresses for an object, with the reservation that they are part of.
    pub fn take(&mut self, bytes: u64, align: u64) -> Option<(u64, Arc<Reservation>)> {
        let red_zone = Self::red_zone(bytes);
        let needed = bytes.checked_add(align)?.checked_add(2 * red_zone)?;
        let chunk = match &self.chunk {
            Some(chunk) if chunk.start + chunk.bytes - self.next >= needed => chunk.clone(),
            _ => {
                let chunk = Arc::new(Reservation::new(needed.max(CHUNK_BYTES))?);
                self.next = chunk.start;
                self.chunk.insert(chunk).clone()
            }
        };
        let address = (self.next + red_zone).next_multiple_of(align);
        self.next = address + bytes + red_zone;
        Some((address, chunk))
    }
}

/// The readable mapping of this process that holds an address, and whether it is read-only.
pub fn host_pages(address: u64) -> Option<(Range<u64>, bool)> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (range, permissions) = line.split_once(" r")?;
        let (start, end) = range.split_once('-')?;
        let pages = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        pages.contains(&address).then(|| (pages, !permissions.starts_with('w')))
    })
}
