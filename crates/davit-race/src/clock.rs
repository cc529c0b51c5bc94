//! Sets of segments, as sorted ranges.

use std::ops::Range;

use smallvec::SmallVec;

/// Each holder of a lock adds a range, and copying them all would take quadratic time. Beyond this
/// many, the oldest half become one, which orders more than the program did.
const MAX_RANGES: usize = 512;

/// The segments that happen before some point.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Clock(SmallVec<[(u64, u64); 3]>);

impl Clone for Clock {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Clock {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn contains(&self, segment: u64) -> bool {
        let next = self.0.partition_point(|&(_, end)| end <= segment);
        self.0.get(next).is_some_and(|&(start, _)| start <= segment)
    }

    /// The lowest segments that it lacks. Most that are asked about are below them.
    #[inline(always)]
    pub(crate) fn first_gap(&self) -> Range<u64> {
        match self.0[..] {
            [(0, end), (next, _), ..] => end..next,
            [(0, end)] => end..end,
            _ => 1..1,
        }
    }

    /// The lowest segment from which it holds all up to this one.
    #[inline]
    pub(crate) fn start_of_range(&self, segment: u64) -> u64 {
        self.0.iter().rfind(|range| range.0 <= segment).map_or(segment, |range| range.0)
    }

    #[inline]
    pub(crate) fn add(&mut self, Range { start, end }: Range<u64>) {
        match self.0.last_mut() {
            _ if start == end => {}
            Some(last) if start < last.0 => self.insert(start, end),
            Some(last) if start <= last.1 => last.1 = last.1.max(end),
            _ => {
                self.0.push((start, end));
                self.coarsen();
            }
        }
    }

    fn insert(&mut self, start: u64, end: u64) {
        let first = self.0.partition_point(|range| range.1 < start);
        let after = self.0.partition_point(|range| range.0 <= end);
        if first == after {
            self.0.insert(first, (start, end));
            return self.coarsen();
        }
        self.0[first] = (start.min(self.0[first].0), end.max(self.0[after - 1].1));
        if after > first + 1 {
            self.0.drain(first + 1..after);
        }
    }

    #[inline]
    fn coarsen(&mut self) {
        if self.0.len() > MAX_RANGES {
            self.0[0].1 = self.0[MAX_RANGES / 2].1;
            self.0.drain(1..=MAX_RANGES / 2);
        }
    }

    /// Adds all that another holds.
    #[inline]
    pub fn join(&mut self, other: &Self) {
        if other.0.len() <= self.0.len().max(3) && !self.is_empty() {
            // A lock's clock and its holder's differ only at the end.
            let same =
                self.0.iter().zip(&other.0).take_while(|(own, theirs)| own == theirs).count();
            return other.0[same..].iter().for_each(|&(start, end)| self.add(start..end));
        }
        let own = std::mem::replace(self, other.clone());
        own.0.iter().for_each(|&(start, end)| self.add(start..end));
    }
}
