//! Calls through host addresses: of `indirect` functions, and of the slots of virtual tables.

use std::any::Any;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::device::MAX_DEVICES;
use crate::lock;

/// Pairs of a host address and a device address, in order.
type Targets = Vec<[usize; 2]>;

/// Kernels read them with no lock, so a table that is replaced is never freed.
static TABLES: [AtomicPtr<Targets>; MAX_DEVICES] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

static WRITER: Mutex<()> = Mutex::new(());

pub(crate) fn hold_across_fork() -> impl Any {
    lock(&WRITER)
}

fn targets(device: usize) -> &'static [[usize; 2]] {
    // SAFETY: a published table is never changed or freed.
    unsafe { TABLES[device].load(Ordering::Acquire).as_ref() }.map_or(&[], Vec::as_slice)
}

fn replace(device: usize, change: impl FnOnce(&mut Targets)) {
    let _alone = lock(&WRITER);
    let mut table = targets(device).to_vec();
    change(&mut table);
    table.sort_unstable();
    TABLES[device].store(Box::into_raw(Box::new(table)), Ordering::Release);
}

/// Makes a device's kernels translate the first address of each pair to the second, until dropped.
pub struct IndirectCalls {
    device: usize,
    pairs: Targets,
}

impl IndirectCalls {
    /// Adds the pairs to the device's table.
    pub fn add(device: usize, mut pairs: Vec<[usize; 2]>) -> Self {
        pairs.sort_unstable();
        if !pairs.is_empty() {
            replace(device, |table| table.extend(&pairs));
        }
        Self { device, pairs }
    }

    /// The device's whole table.
    pub fn all(device: usize) -> &'static [[usize; 2]] {
        targets(device)
    }
}

impl Drop for IndirectCalls {
    fn drop(&mut self) {
        if !self.pairs.is_empty() {
            replace(self.device, |table| {
                table.retain(|pair| self.pairs.binary_search(pair).is_err())
            });
        }
    }
}

/// An address that is in no table is the device's own already.
pub(super) extern "C" fn look_up(host: usize, device: usize) -> usize {
    let table = targets(device);
    table.binary_search_by_key(&host, |pair| pair[0]).map_or(host, |found| table[found][1])
}
