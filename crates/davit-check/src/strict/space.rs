//! Where blocks go in a device's addresses.
//!
//! A guarded block has pages of its own, far from any others, and ends as near to a page boundary
//! as its alignment allows: the few bytes that are left over get the last page to themselves. So an
//! overrun either faults or lands on a page that is cheap to watch. Addresses are not used again
//! until the whole span has been, except while launches are too frequent to be watched.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use crate::protocol::{PAGE, RED_ZONE, Request};

const GAP: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Guard pages multiply the memory of a small block, so only this many get them at once.
const GUARDED_SMALL: usize = 2048;
const SMALL: usize = 4 * PAGE;
/// Linux allows a process 65,530 ranges, and each guarded block takes two.
const GUARDED: usize = 16_384;
/// Freed blocks stay accessible, for reuse, until the next watched launch or these limits.
const RETIRED_BLOCKS: usize = 64;
const RETIRED_BYTES: usize = 16 << 20;
/// Room for blocks without guard pages is opened in steps of this size.
const SLAB: usize = 4 << 20;

pub(super) struct Space {
    span: Range<usize>,
    next: usize,
    /// The ends of the ranges of accessible pages, by their starts.
    open: BTreeMap<usize, usize>,
    blocks: BTreeMap<usize, Block>,
    guarded: usize,
    retired: VecDeque<Range<usize>>,
    slab: Range<usize>,
    /// Vacant places in slabs, by size.
    vacant: HashMap<usize, VecDeque<usize>>,
    /// Whether freed pages may be used again at once, which saves the system calls.
    pub reuses_at_once: bool,
    /// What the worker has yet to be told.
    pub pending: Vec<Request<'static>>,
}

struct Block {
    end: usize,
    place: Range<usize>,
    is_guarded: bool,
}

impl Space {
    pub fn new(span: Range<usize>) -> Self {
        Self {
            next: span.start,
            span,
            open: BTreeMap::new(),
            blocks: BTreeMap::new(),
            guarded: 0,
            retired: VecDeque::new(),
            slab: 0..0,
            vacant: HashMap::new(),
            reuses_at_once: false,
            pending: Vec::new(),
        }
    }

    pub fn allocate(&mut self, bytes: usize, align: usize) -> Option<usize> {
        if bytes > self.span.len() {
            return None;
        }
        let is_guarded = self.guarded < if bytes < SMALL { GUARDED_SMALL } else { GUARDED };
        let (place, address) = if is_guarded {
            let into_page = (bytes - bytes % align).wrapping_neg() % PAGE;
            let place = self.pages((into_page + bytes).next_multiple_of(PAGE), align)?;
            self.guarded += 1;
            (place.clone(), place.start + into_page)
        } else {
            let room = bytes + 2 * RED_ZONE + align.saturating_sub(RED_ZONE);
            let place = self.packed(room.next_multiple_of(RED_ZONE))?;
            (place.clone(), (place.start + RED_ZONE).next_multiple_of(align))
        };
        self.blocks.insert(address, Block { end: address + bytes, place, is_guarded });
        self.pending.push(Request::Allocate { range: address..address + bytes, is_guarded });
        Some(address)
    }

    pub fn free(&mut self, address: usize) {
        let Some(Block { place, is_guarded, .. }) = self.blocks.remove(&address) else { return };
        self.pending.push(Request::Free { address });
        if !is_guarded {
            return self.vacant.entry(place.len()).or_default().push_back(place.start);
        }
        self.guarded -= 1;
        self.retired.push_back(place);
        let mut bytes: usize = self.retired.iter().map(Range::len).sum();
        while (self.retired.len() > RETIRED_BLOCKS || bytes > RETIRED_BYTES)
            && let Some(oldest) = self.retired.pop_front()
        {
            bytes -= oldest.len();
            self.close(oldest);
        }
    }

    /// Makes every freed block `PROT_NONE`, and says how many that took.
    pub fn close_retired(&mut self) -> usize {
        std::mem::take(&mut self.retired).into_iter().map(|pages| self.close(pages)).count()
    }

    /// Whether one live block holds the whole range.
    pub fn holds(&self, range: &Range<usize>) -> bool {
        self.blocks.range(..=range.start).next_back().is_some_and(|(_, b)| range.end <= b.end)
    }

    fn close(&mut self, pages: Range<usize>) {
        self.open.remove(&pages.start);
        self.pending.push(Request::Close { pages });
    }

    fn pages(&mut self, bytes: usize, align: usize) -> Option<Range<usize>> {
        let fits = |pages: &Range<usize>| pages.len() == bytes && pages.start.is_multiple_of(align);
        if self.reuses_at_once
            && let Some(position) = self.retired.iter().position(fits)
        {
            return self.retired.remove(position);
        }
        let align = if bytes >= HUGE_PAGE { HUGE_PAGE } else { align.max(PAGE) };
        // A crowded span still has room for a narrower gap.
        [GAP + bytes.min(64 << 20), PAGE]
            .into_iter()
            .find_map(|gap| self.open_next(bytes, align, gap))
    }

    fn open_next(&mut self, bytes: usize, align: usize, gap: usize) -> Option<Range<usize>> {
        let mut has_wrapped = false;
        loop {
            let start = (self.next + gap).next_multiple_of(align);
            let end = start + bytes + gap;
            if end > self.span.end {
                if std::mem::replace(&mut has_wrapped, true) {
                    return None;
                }
                self.next = self.span.start;
            } else if let Some((_, &taken)) = self.open.range(..end).next_back()
                && taken > self.next
            {
                self.next = taken;
            } else {
                self.next = end;
                self.open.insert(start, start + bytes);
                self.pending.push(Request::Open { pages: start..start + bytes });
                return Some(start..start + bytes);
            }
        }
    }

    fn packed(&mut self, bytes: usize) -> Option<Range<usize>> {
        if let Some(start) = self.vacant.get_mut(&bytes).and_then(VecDeque::pop_front) {
            return Some(start..start + bytes);
        }
        if self.slab.len() < bytes {
            self.slab = self.pages(bytes.next_multiple_of(SLAB), PAGE)?;
        }
        self.slab.start += bytes;
        Some(self.slab.start - bytes..self.slab.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::memory_of;

    #[test]
    fn a_block_ends_at_a_page_boundary_but_for_what_its_alignment_leaves_over() {
        let mut space = Space::new(memory_of(0));
        for (bytes, align) in [(4, 4), (244, 16), (8000, 64), (100, 4096), (5 << 20, 1 << 21)] {
            let address = space.allocate(bytes, align).unwrap();
            assert!(address.is_multiple_of(align));
            assert_eq!((address + bytes) % PAGE, bytes % align % PAGE);
            assert!(space.holds(&(address..address + bytes)));
            assert!(!space.holds(&(address..address + bytes + 1)));
        }
    }

    #[test]
    fn live_blocks_stay_apart_when_addresses_wrap_and_guards_run_out() {
        let mut space = Space::new(1 << 40..(1 << 40) + (4 << 30));
        let mut live = Vec::new();
        for step in 1..30_000_usize {
            let (bytes, align) = (step * 37 % 9000 + 1, 1 << (step % 9));
            let address = space.allocate(bytes, align).unwrap();
            assert!(address.is_multiple_of(align));
            live.push(address..address + bytes);
            if step % 8 != 0 {
                space.free(live.swap_remove(step * 31 % live.len()).start);
            }
        }
        live.sort_by_key(|range| range.start);
        assert!(live.windows(2).all(|two| two[0].end + 2 * RED_ZONE <= two[1].start));
        assert!(live.len() > GUARDED_SMALL && space.guarded <= GUARDED_SMALL);
        assert_eq!(space.allocate(5 << 30, 8), None);
    }
}
