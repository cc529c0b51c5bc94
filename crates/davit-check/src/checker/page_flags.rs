//! A byte for each page of the host, so that an instrumented access to any other costs three loads.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::PAGE;

/// A kernel may have changed the device's copy since the worker was last asked.
pub(super) const UNASKED: u8 = 1;
/// Some bytes are known to be newer on a device.
pub(super) const OUTDATED: u8 = 2;
/// A deferred construct may copy to it or from it.
pub(super) const DEFERRED: u8 = 4;

const PAGES_IN_A_LEAF: usize = 1 << 19;
const LEAF_COUNT: usize = (1 << 47) / PAGE / PAGES_IN_A_LEAF;

type Leaf = OnceLock<Box<[AtomicU8]>>;

/// On the heap, since a static one would add 1.5 MB to the library.
static LEAVES: OnceLock<Box<[Leaf]>> = OnceLock::new();

/// The numbers of the pages that a range touches.
#[inline]
pub(super) fn pages(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / PAGE..bytes.end.div_ceil(PAGE)
}

#[inline]
fn flags(page: usize) -> Option<&'static AtomicU8> {
    LEAVES.get()?.get(page / PAGES_IN_A_LEAF)?.get()?.get(page % PAGES_IN_A_LEAF)
}

#[inline]
pub(super) fn get(page: usize) -> u8 {
    flags(page).map_or(0, |flags| flags.load(Relaxed))
}

pub(super) fn set(bytes: &Range<usize>, flag: u8) {
    for page in pages(bytes).filter(|&page| get(page) & flag == 0) {
        let leaves = LEAVES.get_or_init(|| (0..LEAF_COUNT).map(|_| OnceLock::new()).collect());
        let Some(leaf) = leaves.get(page / PAGES_IN_A_LEAF) else { return };
        let leaf = leaf.get_or_init(|| (0..PAGES_IN_A_LEAF).map(|_| AtomicU8::new(0)).collect());
        leaf[page % PAGES_IN_A_LEAF].fetch_or(flag, Relaxed);
    }
}

pub(super) fn clear(page: usize, flag: u8) {
    flags(page).map(|flags| flags.fetch_and(!flag, Relaxed));
}
