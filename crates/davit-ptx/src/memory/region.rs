//! One live range of global memory.

use std::alloc::{self, Layout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use davit_access::{Object, Space};

use super::address_space::Reservation;

/// What made a region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The host allocated it.
    Allocation,
    /// A kernel called `malloc`.
    Heap,
    Variable {
        name: Arc<str>,
        is_constant: bool,
    },
    /// The host registered its own memory.
    Window,
    /// Storage that the embedder allocated for the device alone.
    Adopted,
    /// One mapping of the host process, on a device that reaches all of them.
    HostPages {
        is_read_only: bool,
    },
}

/// A region's addresses and identity, which are remembered for a while after it is freed.
#[derive(Clone, Debug)]
pub struct Extent {
    pub address: u64,
    pub bytes: u64,
    pub origin: Origin,
    /// Keeps the addresses from other uses. `None` where they are those of the storage.
    pub reservation: Option<Arc<Reservation>>,
}

impl Extent {
    #[inline]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset <= self.bytes && bytes <= self.bytes - offset
    }

    pub fn object(&self) -> Object {
        let name = match &self.origin {
            Origin::Variable { name, .. } => Some(name.to_string()),
            _ => None,
        };
        Object { name, space: Space::Global, address: self.address, bytes: self.bytes }
    }
}

/// Whoever holds a region may use its storage, even once it is marked as freed. The storage and
/// the device address are equal modulo 16, so an aligned access is aligned on the host too.
#[derive(Debug)]
pub struct Region {
    pub extent: Extent,
    storage: *mut u8,
    /// `None` if the storage is not this region's to free.
    layout: Option<Layout>,
    is_freed: AtomicBool,
}

// SAFETY: the storage is plain bytes, reached only through raw pointers.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    /// A region of zeros, whose storage is padded to a multiple of 16 bytes. `place` is aligned to 16 at
    /// least. Without one, the region is at the address of its storage, where the host reaches it too.
    pub fn zeroed(
        place: Option<(u64, Arc<Reservation>)>,
        bytes: u64,
        align: u64,
        origin: Origin,
    ) -> Option<Self> {
        // Up to an alignment of 16 this is `calloc`, which leaves fresh pages untouched.
        let align = if place.is_some() { 16 } else { align.max(16) };
        let layout =
            Layout::from_size_align(bytes.max(1) as usize, align as usize).ok()?.pad_to_align();
        // SAFETY: the size is not 0.
        let storage = unsafe { alloc::alloc_zeroed(layout) };
        if storage.is_null() {
            return None;
        }
        prefer_huge_pages(storage, layout.size());
        let (address, reservation) = place.unzip();
        let address = address.unwrap_or(storage as u64);
        let extent = Extent { address, bytes, origin, reservation };
        Some(Self { extent, storage, layout: Some(layout), is_freed: AtomicBool::new(false) })
    }

    /// # Safety
    /// The range is readable, and writable unless `origin` says otherwise, until the region is dropped.
    pub unsafe fn window(storage: *mut u8, bytes: u64, origin: Origin) -> Self {
        let extent = Extent { address: storage as u64, bytes, origin, reservation: None };
        Self { extent, storage, layout: None, is_freed: AtomicBool::new(false) }
    }

    /// A region of zeros that lies at its device address, where this process can use it too.
    pub fn in_place(
        (address, reservation): (u64, Arc<Reservation>),
        bytes: u64,
        origin: Origin,
    ) -> Option<Self> {
        reservation.back_with_storage(address, bytes.max(1))?;
        let extent = Extent { address, bytes, origin, reservation: Some(reservation) };
        Some(Self { extent, storage: address as _, layout: None, is_freed: AtomicBool::new(false) })
    }

    /// The storage of an address. It may be used for the bytes that the extent holds.
    #[inline]
    pub fn pointer(&self, address: u64) -> *mut u8 {
        self.storage.wrapping_add(address.wrapping_sub(self.extent.address) as usize)
    }

    /// Whether the host can change it without a call to the device.
    pub fn is_host_visible(&self) -> bool {
        self.extent.reservation.is_none() && !matches!(self.extent.origin, Origin::Adopted)
    }

    /// Whether the storage is the host's, and so is not padded.
    #[inline]
    pub fn is_window(&self) -> bool {
        matches!(self.extent.origin, Origin::Window | Origin::HostPages { .. })
    }

    #[inline]
    pub fn is_constant(&self) -> bool {
        matches!(
            self.extent.origin,
            Origin::Variable { is_constant: true, .. } | Origin::HostPages { is_read_only: true }
        )
    }

    #[inline]
    pub fn is_freed(&self) -> bool {
        self.is_freed.load(Ordering::Relaxed)
    }

    pub fn mark_freed(&self) {
        self.is_freed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(layout) = self.layout {
            // SAFETY: `zeroed` allocated the storage with this layout.
            unsafe { alloc::dealloc(self.storage, layout) };
        }
    }
}

/// A block's warps stride over whole arrays, and would miss the TLB at every turn.
fn prefer_huge_pages(storage: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, end) = (
        storage.addr().next_multiple_of(HUGE_PAGE),
        (storage.addr() + bytes) / HUGE_PAGE * HUGE_PAGE,
    );
    if start < end {
        // SAFETY: the pages are part of the storage, and the advice changes no contents.
        unsafe { libc::madvise(start as _, end - start, libc::MADV_HUGEPAGE) };
    }
}
