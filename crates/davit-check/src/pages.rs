//! Memory that processes share, and addresses that are kept empty.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};

/// A file of zeros that exists only in memory.
pub(crate) fn memory_file(bytes: usize) -> io::Result<File> {
    // SAFETY: the name is a C string, and a descriptor that comes back is ours alone.
    let file = match unsafe { libc::memfd_create(c"davit-check".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.set_len(bytes as u64)?;
    Ok(file)
}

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
