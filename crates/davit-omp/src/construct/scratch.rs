//! What a thread reuses from one construct to the next, so that the steady state allocates nothing.

use std::cell::Cell;

use davit::Arena;

use super::default_device::DataStarts;
use super::list::List;
use crate::events::Notes;
use crate::mapping::{FastPhase, Plan};
use crate::module::kernel::KernelCache;

/// A thread keeps its buffers, unless a construct had more items than this.
const KEPT_ITEMS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Scratch {
    pub buffers: Buffers,
    pub kernels: KernelCache,
    pub data_starts: DataStarts,
}

/// The state of one construct. A deferred region takes it along.
#[derive(Default)]
pub(super) struct Buffers {
    pub list: List,
    pub plan: Plan<Arena>,
    /// A free word for the launch environment, then the values of the kernel's parameters.
    pub words: Vec<u64>,
    pub notes: Notes,
    /// Used only by an observed region on the fast path.
    pub fast_phase: FastPhase,
}

/// Empties a list of parameters, but for its free word.
#[inline(always)]
pub(super) fn start_parameters(words: &mut Vec<u64>) {
    words.clear();
    words.push(0);
}

/// Lends the thread's scratch space, with no items in it. A construct that a mapper, a kernel or a
/// late destructor starts gets a new one.
#[inline(always)]
pub(super) fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    thread_local! {
        static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
    }
    #[cold]
    fn fresh() -> Box<Scratch> {
        Box::default()
    }
    #[cold]
    fn shrink(scratch: &mut Scratch) {
        scratch.buffers = Buffers::default();
    }
    let mut scratch = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_else(fresh);
    scratch.buffers.list.items.clear();
    let result = work(&mut scratch);
    if scratch.buffers.list.items.len() > KEPT_ITEMS {
        shrink(&mut scratch);
    }
    let _ = SCRATCH.try_with(|kept| kept.set(Some(scratch)));
    result
}
