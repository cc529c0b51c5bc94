//! The sizes of the host's heap blocks, so that a section which is longer than its block shows.
//!
//! The program's calls of `malloc` and its kin are redirected here. A table of fixed size keeps them
//! cheap, and a block that a later one has displaced from it is not checked.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use davit_omp::{Item, MapType, Role};
use davit_process::loader::{Redirect, Redirects, find_exports};

use super::journal::PendingFinding;
use crate::findings::Fault;

const SLOT_BITS: u32 = 18;
/// An entry is one word, so that threads need no lock: a block's size, and above that the bits of its
/// address that its slot does not give.
const SIZE_BITS: u32 = 64 - (47 - 4 - SLOT_BITS);

static TABLE: [AtomicU64; 1 << SLOT_BITS] = [const { AtomicU64::new(0) }; _];

/// A block's slot, and the top of its entry.
fn slot(address: usize) -> (&'static AtomicU64, u64) {
    let (low, high) = (address >> 4, address >> (4 + SLOT_BITS));
    (&TABLE[(low ^ high) % TABLE.len()], (high as u64) << SIZE_BITS)
}

pub(super) fn note(block: *mut c_void, bytes: usize) -> *mut c_void {
    let (slot, tag) = slot(block as usize);
    if !block.is_null() && bytes >> SIZE_BITS == 0 {
        slot.store(tag | bytes as u64, Relaxed);
    }
    block
}

fn size_of_block(address: usize) -> Option<usize> {
    let (slot, tag) = slot(address);
    let bytes = slot.load(Relaxed) ^ tag;
    (address.is_multiple_of(16) && bytes >> SIZE_BITS == 0 && bytes > 0).then_some(bytes as usize)
}

pub(super) fn forget(block: *mut c_void) {
    if size_of_block(block as usize).is_some() {
        slot(block as usize).0.store(0, Relaxed);
    }
}

/// Reports the items that move more than their host block has.
pub(super) fn vet(device: usize, items: &[Item]) {
    let moves =
        |item: &&Item| item.role == Role::Map && item.map_type.has(MapType::TO | MapType::FROM);
    for item in items.iter().filter(moves) {
        let end = [item.base, item.begin].into_iter().find_map(|start| {
            let end = Some(start + size_of_block(start)?)
                .filter(|&end| (start..end).contains(&item.begin))?;
            // The C library may have grown it by itself, as `getline` does.
            // SAFETY: the table has only blocks that the program has not freed.
            let usable = || unsafe { libc::malloc_usable_size(start as _) };
            (item.end() > end && item.end() > start + usable()).then_some(end)
        });
        if let Some(end) = end {
            let (by, bytes, available) = (item.name.text(), item.bytes, end - item.begin);
            PendingFinding::new(Fault::PastHostBlock { by, bytes, available }, device, None)
                .publish();
        }
    }
}

const NAMES: [&CStr; 4] = [c"malloc", c"calloc", c"aligned_alloc", c"posix_memalign"];
static ORIGINALS: OnceLock<Option<([usize; 4], Redirects)>> = OnceLock::new();

/// Call it only if `free` and `realloc` are redirected too.
pub(super) fn redirect_calls() {
    let find = || {
        let from = NAMES.map(|name| find_exports(|it| it.address_of(name)).unwrap_or(0));
        let to: [*const (); 4] =
            [malloc as _, calloc as _, aligned_alloc as _, posix_memalign as _];
        let all =
            (0..4).map(|at| Redirect { name: NAMES[at], from: from[at], to: to[at] as usize });
        // SAFETY: each replacement has the type of its function, and calls it.
        (!from.contains(&0)).then(|| (from, unsafe { Redirects::new(all.collect()) }))
    };
    ORIGINALS.get_or_init(find).iter().for_each(|(_, redirects)| redirects.apply());
}

/// # Safety
/// The type is that of the function at this position in `NAMES`.
unsafe fn original<F: Copy>(position: usize) -> F {
    let (addresses, _) = ORIGINALS.wait().as_ref().expect("calls are redirected only if it is set");
    // SAFETY: the caller names the type.
    unsafe { std::mem::transmute_copy(&addresses[position]) }
}

type WithTwoSizes = extern "C" fn(usize, usize) -> *mut c_void;

extern "C" fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: that is the type of `malloc`.
    note(unsafe { original::<extern "C" fn(usize) -> *mut c_void>(0) }(bytes), bytes)
}

extern "C" fn calloc(count: usize, bytes: usize) -> *mut c_void {
    // SAFETY: that is the type of `calloc`.
    note(unsafe { original::<WithTwoSizes>(1) }(count, bytes), count.wrapping_mul(bytes))
}

extern "C" fn aligned_alloc(align: usize, bytes: usize) -> *mut c_void {
    // SAFETY: that is the type of `aligned_alloc`.
    note(unsafe { original::<WithTwoSizes>(2) }(align, bytes), bytes)
}

/// # Safety
/// As for the C library's.
unsafe extern "C" fn posix_memalign(block: *mut *mut c_void, align: usize, bytes: usize) -> c_int {
    // SAFETY: it is the program's own call, which has stored a pointer if it succeeds.
    unsafe {
        let status = original::<unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int>(3)(
            block, align, bytes,
        );
        if status == 0 {
            note(*block, bytes);
        }
        status
    }
}
