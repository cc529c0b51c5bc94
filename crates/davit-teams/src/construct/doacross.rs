//! `ordered(n)` loop nests, whose iterations wait for chosen earlier ones.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use davit_process::pool::WAITERS;

use super::array;
use crate::host::{Awaited, Problem};
use crate::team::{Doacross, Thread, Workshare, with_thread};
use crate::trace::Subject;

/// libomp's `kmp_dim`. clang numbers each loop from 0 in steps of 1, and passes its iteration count as
/// the upper bound. libomp takes that bound as included, and so waits for ever for a sink one past it.
#[repr(C)]
pub struct Dimension {
    lower: i64,
    upper: i64,
    step: i64,
}

/// `__kmpc_doacross_init`.
///
/// # Safety
/// There are `count` dimensions.
pub unsafe extern "C" fn init(_: usize, _: c_int, count: c_int, dimensions: *const Dimension) {
    // SAFETY: the caller's promise.
    let dimensions = unsafe { array(dimensions, count) };
    with_thread(|thread| {
        if dimensions.iter().any(|it| (it.lower, it.step) != (0, 1)) {
            thread
                .carrier
                .stop(&Problem::Misuse("has a doacross loop that is not numbered as clang does"));
        }
        if thread.team_size_for_loop() == 1 {
            return;
        }
        let extents: Vec<u64> = dimensions.iter().map(|it| it.upper.max(0) as u64).collect();
        let words =
            extents.iter().fold(1, |all: u64, &it| all.saturating_mul(it)).div_ceil(64) as usize;
        let shared = thread.begin_workshare(|| {
            let posted = (0..words).map(|_| AtomicU64::new(0)).collect();
            Workshare { posted, ..Workshare::default() }
        });
        thread.loops().doacross = Some(Doacross { extents, shared });
    });
}

/// An iteration's word and bit, unless it is outside the nest or the thread runs the nest alone.
///
/// # Safety
/// There is an index for each loop of the thread's nest.
unsafe fn locate(thread: &Thread<'_>, indices: *const i64) -> Option<(Arc<Workshare>, usize, u64)> {
    let loops = thread.loops();
    let Doacross { extents, shared } = loops.doacross.as_ref()?;
    // SAFETY: the caller's promise.
    let mut pairs = unsafe { array(indices, extents.len()) }.iter().zip(extents);
    let number = pairs.try_fold(0, |outer: u64, (&index, &extent)| {
        Some(outer * extent + u64::try_from(index).ok().filter(|&index| index < extent)?)
    })?;
    Some((Arc::clone(shared), (number / 64) as usize, 1 << (number % 64)))
}

/// `__kmpc_doacross_wait`.
///
/// # Safety
/// There is an index for each loop of the nest.
pub unsafe extern "C" fn wait(site: usize, _: c_int, indices: *const i64) {
    with_thread(|thread| {
        // SAFETY: the caller's promise.
        if let Some((shared, word, bit)) = unsafe { locate(thread, indices) } {
            thread.carrier.wait_until(Awaited::Ordered, site, &|| {
                shared.posted[word].load(Acquire) & bit != 0
            });
            Subject::Ordered.acquire(&shared.posted[word], bit as usize);
        }
    });
}

/// `__kmpc_doacross_post`.
///
/// # Safety
/// There is an index for each loop of the nest.
pub unsafe extern "C" fn post(_: usize, _: c_int, indices: *const i64) {
    // SAFETY: the caller's promise.
    if let Some((shared, word, bit)) = with_thread(|thread| unsafe { locate(thread, indices) }) {
        Subject::Ordered.release(&shared.posted[word], bit as usize);
        shared.posted[word].fetch_or(bit, Release);
        WAITERS.notify_all();
    }
}

/// `__kmpc_doacross_fini`.
pub extern "C" fn fini() {
    with_thread(|thread| thread.loops().doacross = None);
}
