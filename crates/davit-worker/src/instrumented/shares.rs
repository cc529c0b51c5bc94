//! How many threads share a loop. Two iterations are seen to race only if different threads run them,
//! and a thread costs as much as dozens of accesses.
//!
//! So threads are paid for from an allowance, which depends on counts alone. When that is used up, a
//! thread runs a few neighbouring iterations, and each launch cuts them up differently.
#![forbid(unsafe_code)]

use std::collections::HashSet;

const AT_FIRST: u64 = 1 << 21;
const FOR_EACH_KERNEL: u64 = 1 << 18;
/// The least and the most iterations of a thread, when there is no allowance.
const FEWEST: u64 = 96;
const MOST: u64 = 160;
/// A loop gets this many threads in any case.
const FREE_THREADS: u64 = 16;

pub(crate) struct Shares {
    allowance: u64,
    kernels: HashSet<usize>,
    launches: u64,
    /// Whether this launch has had to save.
    is_saving: bool,
    /// Whether any of its threads has had several iterations for that reason.
    pub has_merged: bool,
}

impl Shares {
    pub fn new(is_unlimited: bool) -> Self {
        let allowance = if is_unlimited { u64::MAX } else { AT_FIRST };
        Self {
            allowance,
            kernels: HashSet::new(),
            launches: 0,
            is_saving: false,
            has_merged: false,
        }
    }

    pub fn begin_launch(&mut self, kernel: usize) {
        let is_new = self.kernels.insert(kernel);
        self.allowance = self.allowance.saturating_add(u64::from(is_new) * FOR_EACH_KERNEL);
        (self.launches, self.is_saving, self.has_merged) = (self.launches + 1, false, false);
    }

    /// The teams or threads, up to `most`, for a loop.
    pub fn split(&mut self, iterations: u64, most: u32, among_teams: bool) -> u64 {
        let wanted = iterations.min(most.into());
        if wanted == 1 || wanted <= self.allowance && !self.is_saving {
            self.allowance -= if wanted == 1 { 0 } else { wanted };
            return wanted;
        }
        let each = FEWEST + self.launches * 7 % (MOST - FEWEST);
        // The threads of teams that have been cut short would undo the saving.
        let fewest =
            if self.is_saving && !among_teams && iterations <= MOST { 1 } else { FREE_THREADS };
        let given = iterations.div_ceil(each).max(fewest).min(wanted);
        self.is_saving |= among_teams && given < wanted;
        self.has_merged |= given < wanted;
        given
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iterations_are_apart_while_the_allowance_lasts_and_in_any_new_kernel() {
        let mut shares = Shares::new(false);
        let mut launch = |kernel, iterations| {
            shares.begin_launch(kernel);
            (shares.split(iterations, u32::MAX, true), shares.has_merged)
        };
        assert_eq!(launch(1, AT_FIRST + FOR_EACH_KERNEL), (AT_FIRST + FOR_EACH_KERNEL, false));
        let [first, second] = [(); 2].map(|()| launch(1, 1 << 20));
        assert!(first.1 && first.0 < 1 << 14 && first.0 != second.0);
        assert_eq!(
            [launch(1, FREE_THREADS), launch(2, 1000)],
            [(FREE_THREADS, false), (1000, false)]
        );
    }
}
