//! Memory that both the host and a device reach: pinned and managed allocations, and locked ranges.
//!
//! The allocations are listed with those of `omp_target_alloc`, so any routine that frees may free
//! them.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use davit::{MemoryKind, Registration};

use crate::device::{self, Device};
use crate::events::{self, Event};
use crate::failure::Failure;
use crate::routines::{self, ALLOCATION_ALIGN, misuse, place, side};

/// `llvm_omp_target_alloc_host` and `_shared`.
pub fn allocate(kind: MemoryKind, bytes: usize, number: i32) -> Option<usize> {
    let Some(device) = side(number).filter(|_| bytes > 0)? else {
        return routines::allocate(bytes, number);
    };
    events::emit(|| Event::Allocating);
    let allocation = Arc::new(device.device.allocate(kind, bytes, ALLOCATION_ALIGN).ok()?);
    let address = allocation.address();
    let mut memory = device.explicit_memory();
    let block = memory.arena.adopt(&allocation, 0);
    memory.blocks.insert(address, (block, bytes));
    drop(memory);
    events::emit(|| Event::Allocated(place(Some(device), address), bytes));
    Some(address)
}

/// `llvm_omp_target_free_host` and `_shared`.
///
/// # Safety
/// As for [`routines::free`].
pub unsafe fn free(address: usize, number: i32) {
    // libomp's allocators pass the default device, which may have changed since the allocation.
    let owner = device::started().find(|it| it.explicit_memory().blocks.contains_key(&address));
    // SAFETY: the caller's promise.
    unsafe { routines::free(address, owner.map_or(number, |owner| owner.number as i32)) };
}

struct Lock {
    end: usize,
    count: usize,
    registration: Registration,
}

/// By device number and first address. One device's ranges are disjoint.
type Locks = BTreeMap<(usize, usize), Lock>;
static LOCKS: Mutex<Locks> = Mutex::new(BTreeMap::new());

pub(crate) fn hold_across_fork() -> impl Any {
    crate::lock(&LOCKS)
}

/// The last of the device's ranges that overlaps `begin..end`, with its first address.
fn overlapping<'a>(
    locks: &'a mut Locks,
    device: &Device,
    begin: usize,
    end: usize,
) -> Option<(usize, &'a mut Lock)> {
    let (key, last) = locks.range_mut((device.number, 0)..(device.number, end)).next_back()?;
    (last.end > begin).then_some((key.1, last))
}

/// `llvm_omp_target_lock_mem`: pins a range, or counts another use of a pinned range that holds it.
/// Gives the address at which the device reaches it.
///
/// # Safety
/// The range stays allocated until it is unlocked.
pub unsafe fn lock(begin: usize, bytes: usize, number: i32) -> Option<usize> {
    let side = side(number).filter(|_| begin != 0 && bytes != 0)?;
    let Some(device) = side else { return Some(begin) };
    let end = begin.saturating_add(bytes);
    let mut locks = crate::lock(&LOCKS);
    match overlapping(&mut locks, device, begin, end) {
        Some((start, lock)) if start <= begin && end <= lock.end => {
            lock.count += 1;
            Some(lock.registration.device_address() + (begin - start))
        }
        Some((start, lock)) => misuse(
            format!(
                "llvm_omp_target_lock_mem: {bytes} bytes at {begin:#x} extend the {} that are locked at {start:#x}",
                lock.end - start
            ),
            "lock the whole range first, or unlock the earlier part",
        ),
        None => {
            // SAFETY: the caller's promise, and no other range overlaps it.
            let registered = unsafe { device.device.register_raw(begin, bytes) };
            let report = |cause: &_| {
                Failure::of_device("llvm_omp_target_lock_mem", device.number, cause)
                    .warn(crate::Site::NONE);
            };
            let registration = registered.inspect_err(report).ok()?;
            let address = registration.device_address();
            locks.insert((device.number, begin), Lock { end, count: 1, registration });
            Some(address)
        }
    }
}

/// `llvm_omp_target_unlock_mem`, of any address in a locked range.
pub fn unlock(address: usize, number: i32) -> Option<()> {
    let device = side(number)?.filter(|_| address != 0)?;
    let mut locks = crate::lock(&LOCKS);
    let Some((start, lock)) = overlapping(&mut locks, device, address, address.saturating_add(1))
    else {
        return misuse(
            format!(
                "llvm_omp_target_unlock_mem ignores {address:#x}, which is not locked on device {number}"
            ),
            "unlock once for each llvm_omp_target_lock_mem, on the same device",
        );
    };
    lock.count -= 1;
    if lock.count == 0 {
        locks.remove(&(device.number, start));
    }
    Some(())
}
