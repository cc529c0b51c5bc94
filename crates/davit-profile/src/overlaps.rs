//! Which of the large ranges that constructs copy overlap each other.
//!
//! The history knows a range by its exact bounds. When `v[1:n-2]` comes back and `v[0:n]` is sent next,
//! it would blame the host for the difference. And it would miss a write of the host's before the
//! first copy of another section.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};

const MAX_RANGES: usize = 1 << 16;
/// One copy looks at no more than this many others of each size class.
const MAX_NEIGHBOURS: usize = 8;
/// Each byte that is copied pays for hashing this many of other ranges.
const HASHED_PER_COPIED: usize = 4;

#[derive(Default)]
pub(crate) struct Overlaps {
    /// Starts and sizes, by device and by the logarithm of the size, which bounds a search.
    ranges: BTreeMap<(usize, u32), BTreeSet<(usize, usize)>>,
    count: usize,
    /// The bytes that may still be hashed.
    credit: usize,
}

/// A range that overlaps one that is being copied.
pub(crate) struct Neighbour {
    pub start: usize,
    pub bytes: usize,
    /// Whether it may be hashed. A row of a matrix cannot pay for all of the matrix each time.
    pub is_affordable: bool,
}

impl Overlaps {
    /// Notes a copy, and says whether it is the first of its range.
    pub fn note(&mut self, device: usize, start: usize, bytes: usize) -> bool {
        self.credit = self.credit.saturating_add(HASHED_PER_COPIED * bytes);
        if self.count == MAX_RANGES {
            (self.ranges, self.count) = Default::default();
        }
        let is_new = self.ranges.entry((device, bytes.ilog2())).or_default().insert((start, bytes));
        self.count += usize::from(is_new);
        is_new
    }

    /// The other ranges that overlap this one. Those that are affordable are paid for.
    pub fn neighbours(&mut self, device: usize, start: usize, bytes: usize) -> Vec<Neighbour> {
        let classes = self.ranges.range((device, 0)..=(device, u32::MAX));
        let overlapping = classes.flat_map(|(&(_, class), ranges)| {
            let near = ranges.range((start.saturating_sub(2 << class), 0)..(start + bytes, 0));
            let others = near.rev().filter(|&&other| other != (start, bytes));
            others.take(MAX_NEIGHBOURS).filter(|(begin, size)| start < begin + size)
        });
        let pay = |&(start, bytes): &(usize, usize)| {
            let left = self.credit.checked_sub(bytes).inspect(|&left| self.credit = left);
            Neighbour { start, bytes, is_affordable: left.is_some() }
        };
        overlapping.map(pay).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_finds_those_that_it_overlaps_while_its_copies_pay_for_them() {
        let mut all = Overlaps::default();
        let ranges = [(0, 1000, 8000), (0, 1008, 7984), (0, 9000, 8000), (1, 1000, 8000)];
        assert!(ranges.into_iter().all(|(device, start, bytes)| all.note(device, start, bytes)));
        assert!(!all.note(0, 1000, 8000));
        let mut of = |start, bytes| -> Vec<_> {
            all.neighbours(0, start, bytes).iter().map(|it| (it.start, it.is_affordable)).collect()
        };
        assert_eq!(of(1000, 8000), [(1008, true)]);
        assert_eq!(of(8992, 16), [(9000, true), (1000, true)]);
        assert_eq!(of(17000, 16), []);
        assert!((0..100).any(|_| of(9000, 16) == [(9000, false)]));
    }
}
