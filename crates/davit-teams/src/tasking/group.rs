//! Taskgroups, and the task reductions that belong to them.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct TaskGroup {
    pub outer: Option<Arc<TaskGroup>>,
    pub(super) incomplete: AtomicUsize,
    pub is_cancelled: AtomicBool,
    pub reductions: OnceLock<Box<[Reduction]>>,
}

impl TaskGroup {
    pub fn within(outer: Option<Arc<Self>>) -> Self {
        Self { outer, ..Self::default() }
    }

    /// Whether all its tasks are complete. A nested group drains before the task that began it ends.
    pub fn is_drained(&self) -> bool {
        self.incomplete.load(Acquire) == 0
    }

    /// It, and then the groups around it.
    pub fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |group| group.outer.as_deref())
    }
}

/// libomp's `kmp_taskred_input_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ReductionInput {
    shared: usize,
    original: usize,
    pub bytes: usize,
    initialize: Option<unsafe extern "C" fn(private: usize, original: usize)>,
    finalize: Option<unsafe extern "C" fn(private: usize)>,
    combine: unsafe extern "C" fn(shared: usize, private: usize),
    flags: u32,
}

/// One list item of a task reduction.
pub struct Reduction {
    pub input: ReductionInput,
    /// By thread; 0 until a task on that thread asks for it.
    copies: Box<[AtomicUsize]>,
}

impl Reduction {
    pub fn new(input: ReductionInput, threads: u32) -> Self {
        Self { input, copies: (0..threads).map(|_| 0.into()).collect() }
    }

    /// Whether a task means this item. One that a participating task created has its parent's copy.
    pub fn is_named_by(&self, address: usize) -> bool {
        address == self.input.shared || self.copies.iter().any(|copy| copy.load(Relaxed) == address)
    }

    /// The calling thread's copy, or `None` if there is no memory for it.
    ///
    /// # Safety
    /// The input is the compiler's, and its group has not ended.
    pub unsafe fn copy_for(&self, thread: u32) -> Option<usize> {
        let ReductionInput { shared, original, bytes, initialize, .. } = self.input;
        let slot = &self.copies[thread as usize];
        if slot.load(Relaxed) == 0 {
            let mut copy = std::ptr::null_mut();
            // SAFETY: the copy has the item's size, and is aligned for any type.
            unsafe {
                if libc::posix_memalign(&mut copy, 64, bytes.max(1)) != 0 {
                    return None;
                }
                copy.write_bytes(0, bytes);
                let original = if original == 0 { shared } else { original };
                if let Some(initialize) = initialize {
                    initialize(copy as usize, original);
                }
            }
            slot.store(copy as usize, Relaxed);
        }
        Some(slot.load(Relaxed))
    }

    /// Combines the copies into the shared variable, and frees them.
    ///
    /// # Safety
    /// The input is the compiler's, and its group is drained.
    pub unsafe fn finish(&self) {
        let ReductionInput { shared, finalize, combine, .. } = self.input;
        for copy in self.copies.iter().map(|copy| copy.swap(0, Relaxed)).filter(|&copy| copy != 0) {
            // SAFETY: `copy_for` made the copy, and no task uses it any more.
            unsafe {
                combine(shared, copy);
                if let Some(finalize) = finalize {
                    finalize(copy);
                }
                libc::free(copy as _);
            }
        }
    }
}
