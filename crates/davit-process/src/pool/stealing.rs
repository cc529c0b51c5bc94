//! Work stealing over a range of items, for the parts of a job.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::share::block;

/// A block is taken in about this many batches, so that parts finish close together.
const BATCHES: u64 = 64;

#[repr(align(128))]
#[derive(Default)]
struct Taken(AtomicU64);

/// Each part owns one block of the items, so the same items go to the same core from one job to the
/// next. A part that has finished its block steals from those of the parts 1, 2, 4 and so on further.
pub struct StealableRange {
    items: u64,
    /// By part.
    taken: Box<[Taken]>,
}

impl StealableRange {
    /// Cuts the numbers below `items` into a block for each part.
    pub fn new(items: u64, parts: u32) -> Self {
        Self { items, taken: (0..parts).map(|_| Taken::default()).collect() }
    }

    /// The next items for a part. Each item is given once, if every part asks until it gets none.
    pub fn next(&self, part: u32) -> Option<Range<u64>> {
        let parts = self.taken.len() as u32;
        let distances = std::iter::successors(Some(0), |&distance| Some((2 * distance).max(1)));
        distances.take_while(|&distance| distance < parts).find_map(|distance| {
            let owner = (part + distance) % parts;
            let (items, Taken(taken)) =
                (block(self.items, parts, owner), &self.taken[owner as usize]);
            let length = items.end - items.start;
            let batch = length.div_ceil(BATCHES);
            let take = |taken: u64| (taken < length).then(|| taken.saturating_add(batch));
            let start = items.start + taken.fetch_update(Relaxed, Relaxed, take).ok()?;
            Some(start..start.saturating_add(batch).min(items.end))
        })
    }
}
