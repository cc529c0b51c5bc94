//! Memory that both the host and a device reach: pinned and managed allocations, and locked ranges.
//!
//! The allocations are listed with those of `omp_target_alloc`, so any routine that frees may free
//! them.

use std::sync::Arc;

use davit::MemoryKind;

use super::{ALLOCATION_ALIGN, memory, reported_allocation, side};
use crate::device::{self, pinned};

/// `llvm_omp_target_alloc_host` and `_shared`.
pub fn allocate(kind: MemoryKind, bytes: usize, number: i32) -> Option<usize> {
    let Some(device) = side(number).filter(|_| bytes > 0)? else {
        return memory::allocate(bytes, number);
    };
    reported_allocation(device, bytes, || {
        let allocation = Arc::new(device.device.allocate(kind, bytes, ALLOCATION_ALIGN).ok()?);
        let address = allocation.address();
        let mut memory = device.explicit_memory();
        let block = memory.arena.adopt(&allocation, 0);
        memory.blocks.insert(address, (block, bytes));
        Some(address)
    })
}

/// `llvm_omp_target_free_host` and `_shared`.
///
/// # Safety
/// As for [`memory::free`].
pub unsafe fn free(address: usize, number: i32) {
    // libomp's allocators pass the default device, which may have changed since the allocation.
    let owner = device::started().find(|it| it.explicit_memory().blocks.contains_key(&address));
    // SAFETY: the caller's promise.
    unsafe { memory::free(address, owner.map_or(number, |owner| owner.number as i32)) };
}

/// `llvm_omp_target_lock_mem`: pins a range, or counts another use of a pinned range that holds it.
/// Gives the address at which the device reaches it.
///
/// # Safety
/// The range stays allocated until it is unlocked.
pub unsafe fn lock(begin: usize, bytes: usize, number: i32) -> Option<usize> {
    let side = side(number).filter(|_| begin != 0 && bytes != 0)?;
    let Some(device) = side else { return Some(begin) };
    // SAFETY: the range stays allocated, which is all that pinning needs.
    unsafe { pinned::lock(device, begin, bytes) }
}

/// `llvm_omp_target_unlock_mem`, of any address in a locked range.
pub fn unlock(address: usize, number: i32) -> Option<()> {
    pinned::unlock(side(number)?.filter(|_| address != 0)?, address)
}
