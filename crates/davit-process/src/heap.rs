//! The host's heap: what happens when it runs out, and values that are never freed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::TryReserveError;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::exit;

thread_local! {
    static IS_IN_TRY_RESERVE: Cell<bool> = const { Cell::new(false) };
}

/// The global allocator of davit's shared library. When the host's memory runs out, Rust would abort
/// with a backtrace; this names the cause and ends the program as any other error does.
pub struct Allocator;

// SAFETY: every call goes to the system's allocator, and nothing unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `System` has the contract that the caller has met.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `System` has the contract that the caller has met.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: every block of this allocator is one of `System`'s.
        or_exit(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: every block of this allocator is one of `System`'s.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(always)]
fn or_exit(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() && !IS_IN_TRY_RESERVE.get() {
        exit_without_memory(bytes);
    }
    block
}

/// Ends the program because the host's memory is gone. It allocates nothing and takes no lock.
#[cold]
pub fn exit_without_memory(bytes: usize) -> ! {
    exit::claim_and_say(format_args!(
        "the host is out of memory: davit needed {bytes} more bytes of its own\n  \
         help: map fewer objects at once, or raise the limit on memory (see `ulimit -v`)"
    ));
    exit::at_once()
}

/// [`Vec::try_reserve`], whose failure stays an error under [`Allocator`].
pub fn try_reserve<T>(list: &mut Vec<T>, more: usize) -> Result<(), TryReserveError> {
    if more <= list.capacity() - list.len() {
        return Ok(());
    }
    IS_IN_TRY_RESERVE.set(true);
    let outcome = list.try_reserve(more);
    IS_IN_TRY_RESERVE.set(false);
    outcome
}

/// Keeps a value until the process ends. Unlike with `Box::leak`, a static still leads to it, so a
/// leak checker in the user's program does not call it lost.
pub fn forever<T>(value: T) -> &'static T {
    static NEWEST: AtomicUsize = AtomicUsize::new(0);
    let kept: &(T, AtomicUsize) = Box::leak(Box::new((value, AtomicUsize::new(0))));
    kept.1.store(NEWEST.swap(std::ptr::from_ref(kept) as usize, Relaxed), Relaxed);
    &kept.0
}
