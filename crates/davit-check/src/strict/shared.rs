//! The memory that the program and all its workers share.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::protocol::{PAGE, SHARED};
use crate::segment::Segment;

pub(super) fn segment() -> io::Result<&'static Segment> {
    static SEGMENT: OnceLock<io::Result<Segment>> = OnceLock::new();
    let made = SEGMENT.get_or_init(|| Segment::new(SHARED.len(), SHARED.start));
    made.as_ref().map_err(|cause| io::Error::other(format!("cannot map shared memory: {cause}")))
}

static NEXT: AtomicUsize = AtomicUsize::new(SHARED.start);

/// Memory that the host and every device reach at one address.
pub(crate) fn allocate(bytes: usize, align: usize) -> io::Result<usize> {
    segment()?;
    let start = |next: usize| next.next_multiple_of(align.max(PAGE));
    let advance = |next| start(next).checked_add(bytes).filter(|&end| end <= SHARED.end);
    let next = NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance);
    next.map(start).map_err(|_| io::ErrorKind::OutOfMemory.into())
}

/// # Safety
/// The values are those of a live shared allocation.
pub(crate) unsafe fn free(address: usize, bytes: usize) {
    // SAFETY: the pages belong to this allocation alone.
    unsafe { libc::madvise(address as _, bytes.next_multiple_of(PAGE), libc::MADV_REMOVE) };
    let _ = NEXT.compare_exchange(address + bytes, address, Ordering::Relaxed, Ordering::Relaxed);
}
