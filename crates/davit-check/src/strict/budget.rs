//! Which launches are watched access by access, so that checking stays a small part of the run.
//!
//! Every kernel's first two launches are. Later ones draw on a budget, which the program's own work
//! refills. Both sides are estimated in microseconds from counts alone: launches, iterations, bytes
//! and pages. So the same run has the same launches watched, on any machine and under any load.
#![forbid(unsafe_code)]

use std::collections::HashMap;

/// The launches of each kernel that are watched whatever the budget says, and cost it nothing.
const FREE_LAUNCHES: u64 = 2;
/// A kernel counts as new for this many launches.
const EARLY_LAUNCHES: u64 = 4;
/// The accesses that may be inspected in a kernel's first launch, and in a later one.
const FIRST_TRAPS: usize = 3200;
const LATER_TRAPS: usize = 1200;
const SHAPES_KEPT: usize = 64;

/// The most that the budget holds, in microseconds.
const CAPACITY: f64 = 100_000.0;
/// A launch that looks like earlier ones is watched only while more than this is left.
const RESERVE: f64 = 95_000.0;
/// The share of the program's work that may be spent on watching.
const SHARE: f64 = 0.05;
/// Low estimates of that work: too high a one would make checking slow.
const MICROSECONDS_PER_LAUNCH: f64 = 5.0;
const ITERATIONS_PER_MICROSECOND: f64 = 2000.0;
const TRANSFERRED_BYTES_PER_MICROSECOND: f64 = 2000.0;

pub(super) struct WatchBudget {
    microseconds: f64,
    /// By address.
    kernels: HashMap<usize, History>,
}

#[derive(Default)]
struct History {
    launches: u64,
    /// Hashes of the sizes of storage that the kernel has been watched with.
    shapes: Vec<u64>,
    was_faulty: bool,
}

impl WatchBudget {
    pub fn new() -> Self {
        Self { microseconds: CAPACITY, kernels: HashMap::new() }
    }

    fn earn(&mut self, microseconds_of_work: f64) {
        self.microseconds = (self.microseconds + SHARE * microseconds_of_work).min(CAPACITY);
    }

    pub fn note_transfer(&mut self, bytes: usize) {
        self.earn(bytes as f64 / TRANSFERRED_BYTES_PER_MICROSECOND);
    }

    /// How many accesses of a launch may be inspected; 0 if it is not watched.
    pub fn begin_launch(&mut self, kernel: usize, shape: u64, host_has_changed: bool) -> usize {
        let history = self.kernels.entry(kernel).or_default();
        history.launches += 1;
        let is_new_shape = history.shapes.len() < SHAPES_KEPT && !history.shapes.contains(&shape);
        let is_unusual = is_new_shape
            || host_has_changed
            || history.was_faulty
            || history.launches <= EARLY_LAUNCHES;
        let floor = if is_unusual { 0.0 } else { RESERVE };
        if history.launches > FREE_LAUNCHES && self.microseconds <= floor {
            return 0;
        }
        if is_new_shape {
            history.shapes.push(shape);
        }
        if history.launches == 1 { FIRST_TRAPS } else { LATER_TRAPS }
    }

    /// `cost` is what watching the launch is estimated to have taken, in microseconds.
    pub fn end_launch(&mut self, kernel: usize, iterations: u64, cost: usize, was_faulty: bool) {
        let history = self.kernels.entry(kernel).or_default();
        history.was_faulty = was_faulty;
        if history.launches > FREE_LAUNCHES {
            self.microseconds -= cost as f64;
        }
        self.earn(MICROSECONDS_PER_LAUNCH + iterations as f64 / ITERATIONS_PER_MICROSECOND);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_region_is_watched_however_much_was_spent() {
        let mut budget = WatchBudget::new();
        for _ in 0..3 {
            assert!(budget.begin_launch(1, 0, false) > 0);
            budget.end_launch(1, 0, 1 << 40, false);
        }
        assert_eq!(budget.begin_launch(1, 7, true), 0);
        assert_eq!(budget.begin_launch(2, 0, false), FIRST_TRAPS);
    }

    /// Each launch is 1,000 microseconds of work, and watching one costs 5,000.
    #[test]
    fn a_steady_loop_spends_a_twentieth_of_its_work_on_watching() {
        let mut budget = WatchBudget::new();
        let is_watched = |_: &u32| {
            let is_watched = budget.begin_launch(1, 0, false) > 0;
            budget.end_launch(1, 1_990_000, if is_watched { 5000 } else { 0 }, false);
            is_watched
        };
        let watched: Vec<_> = (0..400).filter(is_watched).collect();
        assert_eq!(watched, [0, 1, 2, 3, 103, 203, 303]);
    }
}
