//! The quick way to note an access: for a plain one that covers one piece of a known page, and that two
//! comparisons show to race with nothing. Nearly all are such.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::shadow::{Cell, LATEST, OLDEST, WRITE};
use crate::{Mark, Strand};

/// The cells of neighbouring pieces of one page. They stay where they are for as long as the detector's
/// `layout` stays the same.
pub struct Window<'a> {
    /// Each has a cell for every piece.
    pub lists: [&'a [AtomicU64]; 3],
    /// What [`View::try_access`] needs beside them.
    pub key: WindowKey,
}

/// The kind of access that a window is for, and what it may do.
#[derive(Clone, Copy, Default)]
pub struct WindowKey {
    pub(crate) mark: u32,
    pub(crate) has_latest: bool,
}

/// As much of a strand's clock as decides most accesses, in the form of cells. It holds until the strand
/// next releases or acquires. The default decides none.
#[derive(Clone, Copy, Default)]
pub struct View {
    /// All below it are before the strand; and from there up to `gap_end`, none is.
    floor: u64,
    gap_end: u64,
    /// All from `own_start` up to the strand's own segment are before it.
    own_start: u64,
    own_length: u64,
    segment: u64,
}

impl Strand {
    /// For [`View::try_access`].
    #[inline]
    pub fn view(&self) -> View {
        let cell =
            |segment| Cell::new(segment, Mark { site: 0, is_write: false, is_atomic: false }).0;
        let (gap, own_start) = (self.clock.first_gap(), self.clock.start_of_range(self.segment));
        let (floor, gap_end, own_start) = (cell(gap.start), cell(gap.end), cell(own_start));
        let (segment, own_end) = (cell(self.segment), cell(self.segment + 1));
        View { floor, gap_end, own_start, own_length: own_end - own_start, segment }
    }
}

impl View {
    /// Notes an access of the kind that a window was made for. `cell` gives its piece's in each list. If
    /// this gives `false` it has done nothing, and [`Detector::access`](crate::Detector::access) must decide.
    #[inline(always)]
    pub fn try_access<'a>(
        &self,
        key: &WindowKey,
        is_write: bool,
        cell: impl Fn(usize) -> &'a AtomicU64,
    ) -> bool {
        let is_before =
            |old: u64| old < self.floor || old.wrapping_sub(self.own_start) < self.own_length;
        if !is_before(cell(WRITE).load(Relaxed)) {
            return false;
        }
        let old = cell(OLDEST).load(Relaxed);
        let list = match (is_write, is_before(old)) {
            (true, true) if is_before(cell(LATEST).load(Relaxed)) => WRITE,
            (false, true) => OLDEST,
            (false, false) if old < self.gap_end && key.has_latest => LATEST,
            _ => return false,
        };
        cell(list).store(self.segment | u64::from(key.mark), Relaxed);
        true
    }
}
