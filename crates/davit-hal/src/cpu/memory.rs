//! Memory for CPU devices: the C heap for small blocks, huge pages for large ones.

use std::io;
use std::ptr::null_mut;

use crate::{Error, ErrorKind, Result};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4096;

pub(super) fn allocate(bytes: usize, align: usize) -> Result<usize> {
    let address = if bytes >= HUGE_PAGE { map_huge(bytes) } else { from_heap(bytes, align) };
    address.map_err(|cause| {
        Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes: {cause}"))
    })
}

/// # Safety
/// The values are those of a live allocation.
pub(super) unsafe fn free(address: usize, bytes: usize) {
    // SAFETY: the size selects the same source as it did in `allocate`.
    unsafe {
        if bytes >= HUGE_PAGE {
            libc::munmap(address as _, bytes);
        } else {
            libc::free(address as _);
        }
    }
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
