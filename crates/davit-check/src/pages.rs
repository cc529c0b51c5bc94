//! Memory that processes share, and addresses that are kept empty.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Maps a file for good or, with no file, reserves addresses that fault. A range that starts at 0
/// goes anywhere; any other must be vacant.
pub fn map(range: Range<usize>, file: Option<&File>) -> io::Result<usize> {
    let (access, sharing) = match file {
        Some(_) => (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED),
        None => (libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS),
    };
    let placement = if range.start == 0 { 0 } else { libc::MAP_FIXED_NOREPLACE };
    let flags = sharing | placement | libc::MAP_NORESERVE;
    let descriptor = file.map_or(-1, File::as_raw_fd);
    // SAFETY: no existing mapping is replaced.
    match unsafe { libc::mmap(range.start as _, range.len(), access, flags, descriptor, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        address => Ok(address as usize),
    }
}
