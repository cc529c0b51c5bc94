//! Memory allocators. The device has one kind of memory, so every memory space is the C library's heap,
//! and only the traits `alignment`, `pool_size`, `fallback` and `fb_data` have an effect.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::icvs;
use crate::construct::array;
use crate::host::{Problem, host};
use crate::scheduler::Carrier;

const NULL: usize = 0;
/// `omp_default_mem_alloc`.
pub const DEFAULT: usize = 1;
/// Handles up to this are predefined.
const LAST_PREDEFINED: usize = 1024;
/// Set in the handles of our allocators. The host's are aligned addresses.
const OURS: usize = 1;

/// `omp_alloctrait_t`.
#[repr(C)]
pub struct Trait {
    key: c_int,
    value: usize,
}

enum Fallback {
    Null,
    Abort,
    Allocator(usize),
}

struct Allocator {
    alignment: usize,
    pool_bytes: usize,
    used_bytes: AtomicUsize,
    fallback: Fallback,
}

/// What lies just before each block.
#[repr(C)]
struct Header {
    start: *mut u8,
    bytes: usize,
    allocator: usize,
    /// Tells our blocks from the host's, which end their header with a handle.
    mark: usize,
}

const MARK: usize = usize::from_le_bytes(*b"davitomp");

/// The allocator behind a handle that `init` gave; `None` for a predefined one or the host's.
///
/// # Safety
/// A handle of ours has not been destroyed, and is not while the result is in use.
unsafe fn own<'a>(handle: usize) -> Option<&'a Allocator> {
    // SAFETY: the caller's promise.
    (handle > LAST_PREDEFINED && handle & OURS != 0)
        .then(|| unsafe { &*((handle - OURS) as *const Allocator) })
}

/// `omp_init_allocator`.
///
/// # Safety
/// There are `count` traits.
pub unsafe extern "C" fn init(_space: usize, count: c_int, traits: *const Trait) -> usize {
    const ALIGNMENT: c_int = 2;
    const POOL_SIZE: c_int = 4;
    const FALLBACK: c_int = 5;
    const FALLBACK_DATA: c_int = 6;
    const NULL_FALLBACK: usize = 12;
    const ABORT_FALLBACK: usize = 13;
    const ALLOCATOR_FALLBACK: usize = 14;
    const DEFAULT_VALUE: usize = usize::MAX;
    // SAFETY: the caller's promise.
    let traits = unsafe { array(traits, count) };
    let value = |key| {
        traits.iter().rfind(|it| it.key == key && it.value != DEFAULT_VALUE).map(|it| it.value)
    };
    let fallback = match (value(FALLBACK), value(FALLBACK_DATA)) {
        (Some(NULL_FALLBACK), _) => Fallback::Null,
        (Some(ABORT_FALLBACK), _) => Fallback::Abort,
        (Some(ALLOCATOR_FALLBACK), None | Some(NULL)) => return NULL,
        (Some(ALLOCATOR_FALLBACK), Some(other)) => Fallback::Allocator(other),
        _ => Fallback::Allocator(DEFAULT),
    };
    let (alignment, pool_bytes) =
        (value(ALIGNMENT).unwrap_or(1), value(POOL_SIZE).unwrap_or(usize::MAX));
    if !alignment.is_power_of_two() {
        return NULL;
    }
    Box::into_raw(Box::new(Allocator { alignment, pool_bytes, used_bytes: 0.into(), fallback }))
        as usize
        | OURS
}

/// `omp_destroy_allocator`.
///
/// # Safety
/// The allocator is not used again, nor is memory that it gave.
pub unsafe extern "C" fn destroy(handle: usize) {
    // SAFETY: the caller's promise; `init` made the box.
    unsafe {
        if own(handle).is_some() {
            drop(Box::from_raw((handle - OURS) as *mut Allocator));
        }
    }
}

fn from_heap(alignment: usize, bytes: usize, allocator: usize) -> Option<usize> {
    let alignment = alignment.max(align_of::<u128>());
    let padded = bytes.checked_add(alignment)?.checked_add(size_of::<Header>())?;
    // SAFETY: there is room for the header, for moving up to the alignment, and for the bytes.
    unsafe {
        let start = std::ptr::NonNull::new(libc::malloc(padded))?.cast::<u8>().as_ptr();
        let after_header = start.add(size_of::<Header>());
        let block = after_header.add(after_header.align_offset(alignment));
        block.cast::<Header>().sub(1).write(Header { start, bytes, allocator, mark: MARK });
        Some(block as usize)
    }
}

/// `omp_aligned_alloc`.
///
/// # Safety
/// The allocator has not been destroyed.
pub unsafe extern "C" fn aligned_alloc(alignment: usize, bytes: usize, handle: usize) -> usize {
    let handle = if handle == NULL { icvs::default_allocator() } else { handle };
    if bytes == 0 || !alignment.max(1).is_power_of_two() {
        return 0;
    }
    // SAFETY: the caller's promise.
    let Some(allocator) = (unsafe { own(handle) }) else {
        return match handle {
            ..=LAST_PREDEFINED => from_heap(alignment, bytes, handle).unwrap_or(0),
            _ => host().allocate(handle, alignment.max(1), bytes),
        };
    };
    let alignment = alignment.max(allocator.alignment);
    let take = |used: usize| used.checked_add(bytes).filter(|&used| used <= allocator.pool_bytes);
    if allocator.used_bytes.fetch_update(Relaxed, Relaxed, take).is_ok() {
        if let Some(block) = from_heap(alignment, bytes, handle) {
            return block;
        }
        allocator.used_bytes.fetch_sub(bytes, Relaxed);
    }
    match allocator.fallback {
        Fallback::Null => 0,
        Fallback::Abort => Carrier::current().stop(&Problem::NoMemory(bytes)),
        // SAFETY: an allocator's fallback must live as long as it does.
        Fallback::Allocator(other) => unsafe { aligned_alloc(alignment, bytes, other) },
    }
}

/// `omp_aligned_calloc`.
///
/// # Safety
/// The allocator has not been destroyed.
pub unsafe extern "C" fn aligned_calloc(
    alignment: usize,
    count: usize,
    each: usize,
    handle: usize,
) -> usize {
    let bytes = count.saturating_mul(each);
    // SAFETY: the caller's promise, and a block that comes back has that many bytes.
    unsafe {
        let block = aligned_alloc(alignment, bytes, handle);
        if block != 0 {
            (block as *mut u8).write_bytes(0, bytes);
        }
        block
    }
}

/// # Safety
/// The block is live, and came from an allocator of ours or the host's.
unsafe fn header_of<'a>(block: usize) -> Option<&'a Header> {
    // SAFETY: both kinds of block have a header of at least this size.
    Some(unsafe { &*(block as *const Header).sub(1) }).filter(|header| header.mark == MARK)
}

/// `omp_free`.
///
/// # Safety
/// The block is null, or live and from an allocator that has not been destroyed.
pub unsafe extern "C" fn free(block: usize) {
    if block == 0 {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe {
        let Some(&Header { start, bytes, allocator, .. }) = header_of(block) else {
            return host().free(block);
        };
        if let Some(allocator) = own(allocator) {
            allocator.used_bytes.fetch_sub(bytes, Relaxed);
        }
        libc::free(start.cast());
    }
}

/// `omp_realloc`.
///
/// # Safety
/// As for [`free`] and [`aligned_alloc`].
pub unsafe extern "C" fn realloc(old: usize, bytes: usize, handle: usize) -> usize {
    let foreign = Problem::Misuse("reallocates memory from an allocator that the host made");
    // SAFETY: the caller's promise, and the copy is within both blocks.
    unsafe {
        if old == 0 {
            return aligned_alloc(1, bytes, handle);
        }
        let header = header_of(old).unwrap_or_else(|| Carrier::current().stop(&foreign));
        let new = aligned_alloc(1, bytes, if handle == NULL { header.allocator } else { handle });
        if new != 0 {
            (new as *mut u8).copy_from_nonoverlapping(old as *const u8, bytes.min(header.bytes));
        }
        if new != 0 || bytes == 0 {
            free(old);
        }
        new
    }
}
