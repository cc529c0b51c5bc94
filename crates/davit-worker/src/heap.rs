//! A heap that is not the C library's. Kernels use that one, and may crash with it corrupted or
//! locked; the worker must then still be able to tell the program.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

use davit_check::protocol::PAGE;
use dlmalloc::GlobalDlmalloc;

/// The global allocator of any program that becomes a worker.
pub struct Heap;

/// A large block gets pages of its own, which cost nothing until touched and go back when freed.
fn has_own_pages(layout: Layout) -> bool {
    layout.size() >= 1 << 20 && layout.align() <= PAGE
}

// SAFETY: a block's layout, which is the same when it is freed, selects its source. Nothing unwinds.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !has_own_pages(layout) {
            // SAFETY: the layout's size is not zero, as the caller promises.
            return unsafe { GlobalDlmalloc.alloc(layout) };
        }
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new.
        match unsafe { libc::mmap(null_mut(), layout.size(), access, flags, -1, 0) } {
            libc::MAP_FAILED => null_mut(),
            pages => pages.cast(),
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout's size is not zero, and new pages hold zeros.
        unsafe {
            if has_own_pages(layout) {
                self.alloc(layout)
            } else {
                GlobalDlmalloc.alloc_zeroed(layout)
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from this source, with this layout.
        unsafe {
            if has_own_pages(layout) {
                libc::munmap(block.cast(), layout.size());
            } else {
                GlobalDlmalloc.dealloc(block, layout);
            }
        }
    }
}
