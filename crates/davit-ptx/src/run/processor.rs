//! All that one warp can reach during its turn.

use davit_access::{Access, Event, Thread};

use super::block::Team;
use super::grid::Grid;
use super::warp::{Group, PATIENCE, Warp};
use crate::fault::{Fault, FaultKind};
use crate::memory::cache::RegionCache;
use crate::registers::{LANES, Mask};

pub type Result<T> = std::result::Result<T, Box<Fault>>;

/// What a worker keeps from one turn to the next.
#[derive(Default)]
pub struct Workspace {
    pub regions: RegionCache,
    /// The accesses of the op in hand, for the sink.
    pub accesses: Vec<Access>,
}

pub struct Processor<'t, 'l> {
    pub grid: &'t Grid<'l>,
    pub workspace: &'t mut Workspace,
    pub team: &'t mut Team,
    pub warp: &'t mut Warp<'l>,
    /// The warp's number in its block.
    pub index: usize,
    /// How many more backward jumps and calls the turn lasts. With a seed, accesses count too.
    pub time_left: i32,
}

impl Processor<'_, '_> {
    #[cold]
    pub fn fault(&self, group: &Group, lane: usize, kind: FaultKind) -> Box<Fault> {
        Box::new(self.team.fault(self.grid, (self.index, self.warp, group), lane, kind))
    }

    /// Calls `work`, which must be inlined, as code for the best vector instructions at hand. Each
    /// use is a function of its own, which also keeps the interpreter's loop small.
    #[inline(always)]
    pub fn vectorized<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        /// # Safety
        /// The processor has AVX2 and FMA.
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        #[inline(never)]
        unsafe fn wide<P, T>(processor: P, work: impl FnOnce(P) -> T) -> T {
            work(processor)
        }
        #[inline(never)]
        fn portable<P, T>(processor: P, work: impl FnOnce(P) -> T) -> T {
            work(processor)
        }
        // SAFETY: the device has looked for the features.
        if self.grid.device.has_avx2 { unsafe { wide(self, work) } } else { portable(self, work) }
    }

    #[inline]
    pub fn thread(&self, lane: usize) -> Thread {
        Thread { team: self.team.number, index: (self.index * LANES + lane) as u32 }
    }

    pub fn report(&self, event: Event<'_>) {
        if let Some(sink) = self.grid.launch.sink {
            sink.event(event);
        }
    }

    /// Notes an op that a waiting loop would do. After a few of them the lanes yield.
    pub fn poll(&mut self) {
        self.warp.patience = (self.warp.patience - PATIENCE / 8).max(0);
        self.team.activity.has_polled = true;
    }

    /// At the end of a turn of a loop: makes lanes that are out of patience yield.
    pub fn yield_if_impatient(&mut self, lanes: Mask) {
        if self.warp.patience <= 0 {
            self.warp.yielded |= lanes;
            self.warp.patience = PATIENCE;
        }
    }

    /// Checks a new top of the stack against the limit.
    pub fn stack_top(&self, group: &Group, lane: usize, top: u64) -> Result<u32> {
        if top > self.grid.stack_limit.into() {
            let limit = self.grid.launch.stack_bytes;
            return Err(self.fault(group, lane, FaultKind::StackOverflow { limit }));
        }
        Ok(top as u32)
    }
}
