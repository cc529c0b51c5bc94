//! The host ranges that the program has locked for a device, each with a count of its uses.

use std::any::Any;
use std::collections::BTreeMap;

use davit::Registration;
use davit_process::lock::{Mutex, Rank};

use super::Device;
use crate::diagnostics::{Failure, misuse};

struct Lock {
    end: usize,
    count: usize,
    registration: Registration,
}

/// By device number and first address. One device's ranges are disjoint.
type Locks = BTreeMap<(usize, usize), Lock>;
static LOCKS: Mutex<Locks> = Mutex::new(Rank::DeviceSetUp, BTreeMap::new());

pub(crate) fn hold_across_fork() -> impl Any {
    LOCKS.lock()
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

/// The address at which the device reaches the range.
///
/// # Safety
/// The range stays allocated until it is unlocked.
pub(crate) unsafe fn lock(device: &Device, begin: usize, bytes: usize) -> Option<usize> {
    let end = begin.saturating_add(bytes);
    let mut locks = LOCKS.lock();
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

pub(crate) fn unlock(device: &Device, address: usize) -> Option<()> {
    let mut locks = LOCKS.lock();
    let Some((start, lock)) = overlapping(&mut locks, device, address, address.saturating_add(1))
    else {
        return misuse(
            format!(
                "llvm_omp_target_unlock_mem ignores {address:#x}, which is not locked on device {}",
                device.number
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
