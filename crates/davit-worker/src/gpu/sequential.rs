//! The sequential code of a generic kernel that LLVM's optimizer has turned into an SPMD one.
//!
//! Every thread then runs that code, and thread 0 alone makes its stores. That is not the program's
//! doing, so it may not be held against it.
#![forbid(unsafe_code)]

use std::collections::HashSet;

use davit_access::{Site, Thread};
use davit_hal::Grid;
use davit_llvm::environment::Mode;
use davit_ptx::Location;

pub(super) struct Sequential {
    has_teams: bool,
    /// The sites that a thread 0 has run.
    run_by_first: HashSet<Site>,
}

impl Sequential {
    /// `None` for any other kind of kernel.
    pub fn of(mode: Option<Mode>, grid: &Grid) -> Option<Self> {
        (mode == Some(Mode::GenericAsSpmd))
            .then(|| Self { has_teams: grid.groups != [1; 3], run_by_first: HashSet::new() })
    }

    pub fn note(&mut self, thread: Thread, site: Site) {
        if thread.index == 0 {
            self.run_by_first.insert(site);
        }
    }

    /// Whether two accesses, each with whether it writes, are a load that thread 0 makes too and its store
    /// further on. The optimizer puts a barrier only after that store.
    pub fn is_guarded_store(&self, mut pair: [(Thread, bool, Site); 2]) -> bool {
        pair.sort_by_key(|it| it.1);
        let [(reader, false, load), (writer, true, store)] = pair else { return false };
        writer.index == 0
            && reader.team == writer.team
            && load < store
            && self.run_by_first.contains(&load)
    }

    /// Whether a call stack shows no parallel region. Compilers outline a region's body, and name it
    /// after the function around it; one that has been inlined again does not show.
    pub fn may_hold(&self, stack: &[Location]) -> bool {
        let is_outside = |name: &str| {
            let allowed = self.has_teams && name.starts_with("__omp_offloading");
            name.matches("omp_outlined").count() <= allowed.into() && !name.contains("omp_par")
        };
        stack.iter().all(|it| it.function.as_deref().is_some_and(is_outside))
    }
}
