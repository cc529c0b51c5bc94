//! Raw access to the pages of device memory.

use std::ops::Range;

use davit_check::protocol::PAGE;

/// # Safety
/// The range is mapped and not `PROT_NONE`, and nothing writes it while the result lives.
pub(crate) unsafe fn bytes_at<'a>(range: Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }
}

/// # Safety
/// The range is mapped and not `PROT_NONE`, and nothing else touches it while the result lives.
pub(crate) unsafe fn bytes_at_mut<'a>(range: Range<usize>) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(range.start as *mut u8, range.len()) }
}

pub(crate) fn page_of(address: usize) -> usize {
    address & !(PAGE - 1)
}

pub(crate) fn prefer_huge_pages(address: usize, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= HUGE_PAGE {
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(page_of(address) as _, bytes, libc::MADV_HUGEPAGE) };
    }
}
