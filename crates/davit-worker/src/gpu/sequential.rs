//! The sequential code of a generic kernel that LLVM's optimizer has turned into an SPMD one.
//!
//! Every thread then runs that code, and thread 0 alone makes its stores. If there is no parallel region,
//! the others end at once instead. Neither is the program's doing, so neither may be held against it.
#![forbid(unsafe_code)]

use davit_hal::Grid;
use davit_llvm::environment::Mode;
use davit_ptx::{FaultKind, Location};

#[derive(Clone, Copy)]
pub(super) struct Sequential {
    has_teams: bool,
}

impl Sequential {
    /// `None` for any other kind of kernel.
    pub fn of(mode: Option<Mode>, grid: &Grid) -> Option<Self> {
        (mode == Some(Mode::GenericAsSpmd)).then_some(Self { has_teams: grid.groups != [1; 3] })
    }

    /// Whether thread 0 is at a barrier because it is the only one that was meant to go on.
    pub fn explains(self, fault: &FaultKind) -> bool {
        matches!(fault, FaultKind::DivergentBarrier { absent: 1, has_exited: true, .. })
    }

    /// Whether a call stack is surely outside any parallel region. Compilers outline a region's body, and
    /// name it after the function around it; without lines, one that was inlined would not show.
    pub fn holds(self, stack: &[Location]) -> bool {
        let is_outside = |name: &str| {
            let allowed = self.has_teams && name.starts_with("__omp_offloading");
            name.matches("omp_outlined").count() <= allowed.into() && !name.contains("omp_par")
        };
        stack.first().is_some_and(|it| it.source.as_ref().is_some_and(|it| it.line > 0))
            && stack.iter().all(|it| it.function.as_deref().is_some_and(is_outside))
    }
}
