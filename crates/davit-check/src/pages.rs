//! Addresses that are kept empty.

use std::io;
use std::ops::Range;

/// Reserves a vacant range for good, so that it faults.
pub fn reserve(range: Range<usize>) -> io::Result<()> {
    let flags =
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE;
    // SAFETY: no existing mapping is replaced.
    match unsafe { libc::mmap(range.start as _, range.len(), libc::PROT_NONE, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
