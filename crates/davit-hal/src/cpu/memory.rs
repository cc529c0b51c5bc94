//! Memory for CPU devices: the C heap for small blocks, huge pages for large ones.

use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, ErrorKind, Result};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;
/// Large blocks start up to this far into a huge page: about one way of a level 2 cache.
const STAGGER_SPAN: usize = 128 << 10;
/// Follows each block, so that the address of its end is never that of other memory.
const FENCE: usize = 1;

/// A block that a checker watches has exactly its size, and the checker's own margin for a fence.
pub(super) fn allocate(bytes: usize, align: usize, is_watched: bool) -> Result<usize> {
    let address = if is_watched {
        from_heap(bytes, align)
    } else if bytes >= HUGE_PAGE {
        let offset = stagger(align);
        map_huge(bytes.saturating_add(offset + FENCE)).map(|start| start + offset)
    } else {
        from_heap(bytes + FENCE, align)
    };
    address.map_err(|cause| {
        Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes: {cause}"))
    })
}

/// # Safety
/// The values are those of a live allocation.
pub(super) unsafe fn free(address: usize, bytes: usize, is_watched: bool) {
    // SAFETY: the size selects the same source as it did in `allocate`.
    unsafe {
        if bytes >= HUGE_PAGE && !is_watched {
            let offset = address % HUGE_PAGE;
            libc::munmap((address - offset) as _, offset + bytes + FENCE);
        } else {
            libc::free(address as _);
        }
    }
}

pub(super) fn is_unmapped(address: usize) -> bool {
    let mut residency = 0;
    // SAFETY: it only asks about one page, for which it stores one byte.
    let status = unsafe { libc::mincore((address & !(PAGE - 1)) as _, PAGE, &mut residency) };
    status != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM)
}

/// A different offset for each block in turn. Arrays that all start a huge page put their elements
/// of one index into one set of every cache, so a loop over many of them evicts its own data.
fn stagger(align: usize) -> usize {
    static BLOCKS: AtomicUsize = AtomicUsize::new(0);
    let offset = BLOCKS.fetch_add(1, Ordering::Relaxed).wrapping_mul(PAGE + 9 * CACHE_LINE);
    (offset % STAGGER_SPAN) & !(align - 1)
}

fn from_heap(bytes: usize, align: usize) -> io::Result<usize> {
    let mut block = null_mut();
    // SAFETY: `block` is a valid place for the result.
    match unsafe { libc::posix_memalign(&mut block, align.max(size_of::<usize>()), bytes) } {
        0 => Ok(block as usize),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Maps more than is asked and trims it, since only aligned ranges get huge pages.
fn map_huge(bytes: usize) -> io::Result<usize> {
    let kept = bytes.checked_next_multiple_of(PAGE).ok_or(io::ErrorKind::OutOfMemory)?;
    let mapped = kept.checked_add(HUGE_PAGE).ok_or(io::ErrorKind::OutOfMemory)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the mapping is new, and only parts of it are unmapped or advised on.
    unsafe {
        let start =
            libc::mmap(null_mut(), mapped, access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let address = (start as usize).next_multiple_of(HUGE_PAGE);
        let lead = address - start as usize;
        if lead > 0 {
            libc::munmap(start, lead);
        }
        libc::munmap((address + kept) as _, HUGE_PAGE - lead);
        libc::madvise(address as _, kept, libc::MADV_HUGEPAGE);
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn large_blocks_are_staggered_as_far_as_their_alignment_allows() {
        let bytes = HUGE_PAGE + 1;
        for (align, fewest_offsets) in [(CACHE_LINE, 8), (PAGE, 4), (HUGE_PAGE, 1)] {
            let blocks = [(); 16].map(|()| allocate(bytes, align, false).unwrap());
            let offsets = HashSet::from(blocks.map(|block| block % HUGE_PAGE));
            assert!(offsets.len() >= fewest_offsets && offsets.iter().all(|it| it % align == 0));
            for block in blocks {
                // SAFETY: the block is this large, and is freed once.
                unsafe {
                    (block as *mut u8).add(bytes - 1).write_volatile(1);
                    free(block, bytes, false);
                }
            }
        }
    }
}
