//! The memory that the program and all its workers reach at one address: host and managed memory.
//!
//! It grows by a segment at a time, so a program needs no more of the system's shared memory than it
//! allocates, and most need none. A worker attaches the new segments before each launch.

use std::io;

use davit_process::lock::Mutex;

use crate::protocol::{PAGE, Request, SHARED};
use crate::segment::Segment;

/// Within the smallest limit on a segment that Linux has had by default, which is 32 MiB.
const SEGMENT_UNIT: usize = 16 << 20;

struct Shared {
    /// Allocations are made upwards from here.
    next: usize,
    /// They follow each other from the start of `SHARED`, up to `end`.
    segments: Vec<Segment>,
    end: usize,
}

static MEMORY: Mutex<Shared> =
    Mutex::leaf(Shared { next: SHARED.start, segments: Vec::new(), end: SHARED.start });

pub(super) fn hold() -> impl Sized {
    MEMORY.lock()
}

pub(crate) fn allocate(bytes: usize, align: usize) -> io::Result<usize> {
    let mut memory = MEMORY.lock();
    let start = memory.next.next_multiple_of(align.max(PAGE));
    let end = start.checked_add(bytes).filter(|&end| end <= SHARED.end);
    let end =
        end.ok_or_else(|| io::Error::other("`davit check` has only 64 GiB of such memory"))?;
    if end > memory.end {
        let bytes = (end - memory.end).next_multiple_of(SEGMENT_UNIT);
        let segment = Segment::new(bytes, memory.end)?;
        memory.segments.push(segment);
        memory.end += bytes;
    }
    memory.next = end;
    Ok(start)
}

/// Gives the pages back. Only the latest allocation's addresses are used again.
///
/// # Safety
/// The values are those of a live shared allocation.
pub(crate) unsafe fn free(address: usize, bytes: usize) {
    // SAFETY: the pages belong to this allocation alone.
    unsafe { libc::madvise(address as _, bytes.next_multiple_of(PAGE), libc::MADV_REMOVE) };
    let mut memory = MEMORY.lock();
    if memory.next == address + bytes {
        memory.next = address;
    }
}

/// The request that has a worker attach the segment at this position, if there is one yet.
pub(super) fn request_for(position: usize) -> Option<Request<'static>> {
    let memory = MEMORY.lock();
    let segment = memory.segments.get(position)?;
    let end = memory.segments.get(position + 1).map_or(memory.end, Segment::start);
    Some(Request::Share { segment: segment.id(), range: segment.start()..end })
}
