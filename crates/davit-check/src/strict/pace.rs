//! Which launches are watched access by access, so that checking stays a small part of the run.
//!
//! Every region's first two launches are. Later ones draw on an account of microseconds, which the
//! clock refills. Costs are estimated from counts, so a short run does not depend on the load.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::time::Instant;

const FIRST_TRAPS: usize = 3200;
const LATER_TRAPS: usize = 1200;
/// The account's limit, and what a launch that looks like the ones before must leave in it.
const CAPACITY: isize = 100_000;
const RESERVE: isize = 95_000;
/// The account gains one part in this many of the time that passes.
const SHARE: u128 = 20;
const SHAPES_KEPT: usize = 64;

pub(super) struct Pace {
    balance: isize,
    refilled: Instant,
    kernels: HashMap<usize, Kernel>,
}

#[derive(Default)]
struct Kernel {
    launches: u64,
    /// Hashes of the sizes that it has been watched with.
    shapes: Vec<u64>,
    was_faulty: bool,
    /// How many launches were slept through after the last vain spin, and how many remain.
    rest: (u32, u32),
}

impl Pace {
    pub fn new() -> Self {
        Self { balance: CAPACITY, refilled: Instant::now(), kernels: HashMap::new() }
    }

    /// How many accesses of this launch may be inspected; 0 if it runs free.
    pub fn traps(&mut self, kernel: usize, shape: u64, is_suspect: bool) -> usize {
        if let gain @ 1.. = self.refilled.elapsed().as_micros() / SHARE {
            self.balance = self.balance.saturating_add(gain as isize).min(CAPACITY);
            self.refilled = Instant::now();
        }
        let kernel = self.kernels.entry(kernel).or_default();
        kernel.launches += 1;
        let is_new = kernel.shapes.len() < SHAPES_KEPT && !kernel.shapes.contains(&shape);
        let is_unusual = is_new || is_suspect || kernel.was_faulty || kernel.launches <= 4;
        if kernel.launches > 2 && self.balance <= if is_unusual { 0 } else { RESERVE } {
            return 0;
        }
        if is_new {
            kernel.shapes.push(shape);
        }
        if kernel.launches == 1 { FIRST_TRAPS } else { LATER_TRAPS }
    }

    /// Whether to spin while a kernel runs. One that is long or parallel wants the core for itself.
    pub fn may_spin(&mut self, kernel: usize) -> bool {
        let (_, remaining) = &mut self.kernels.entry(kernel).or_default().rest;
        *remaining = remaining.saturating_sub(1);
        *remaining == 0
    }

    /// Takes the outcome of spinning.
    pub fn note_spin(&mut self, kernel: usize, was_vain: bool) {
        let rest = &mut self.kernels.entry(kernel).or_default().rest;
        let launches = if was_vain { (2 * rest.0 + 1).min(255) } else { rest.0 / 2 };
        *rest = (launches, if was_vain { launches } else { 0 });
    }

    /// Takes the outcome of a launch. The first two of a region are free.
    pub fn settle(&mut self, kernel: usize, microseconds: usize, was_faulty: bool) {
        let kernel = self.kernels.entry(kernel).or_default();
        kernel.was_faulty = was_faulty;
        if kernel.launches > 2 {
            self.balance -= microseconds as isize;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_region_is_watched_however_much_was_spent() {
        let mut pace = Pace::new();
        for _ in 0..3 {
            assert!(pace.traps(1, 0, false) > 0);
            pace.settle(1, 1 << 40, false);
        }
        assert_eq!(pace.traps(1, 7, true), 0);
        assert_eq!(pace.traps(2, 0, false), FIRST_TRAPS);
    }
}
