//! The accesses that each piece of memory remembers.
//!
//! A page is cut into pieces as large as all its accesses allow, up to 8 bytes, and has a list of cells
//! only once it needs one. So an array of doubles that is only written takes its own size again.

use std::collections::HashMap;
use std::ops::Range;

use crate::clock::Clock;

const PAGE: u64 = 4096;
const WIDEST_SHIFT: u32 = 3;
const CACHED_PAGES: usize = 1 << 12;

/// Where and how an access was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    /// A place in the code, by a number below [`SITES`](Self::SITES) that the source chooses.
    pub site: u32,
    /// Whether it changes memory.
    pub is_write: bool,
    /// Two such accesses never race.
    pub is_atomic: bool,
}

impl Mark {
    /// How many sites can be told apart.
    pub const SITES: u32 = 1 << 28;
}

/// A mark and a segment. Zero is no access.
#[derive(Clone, Copy)]
pub(crate) struct Cell(u64);

impl Cell {
    const WRITE: u64 = 1;
    const ATOMIC: u64 = 2;
    const SEGMENT_SHIFT: u32 = 2 + Mark::SITES.ilog2();
    pub const SEGMENTS: u64 = 1 << (64 - Self::SEGMENT_SHIFT);

    #[inline(always)]
    pub fn new(segment: u64, Mark { site, is_write, is_atomic }: Mark) -> Self {
        let flags = (u64::from(is_write) * Self::WRITE) | (u64::from(is_atomic) * Self::ATOMIC);
        Self(segment << Self::SEGMENT_SHIFT | u64::from(site % Mark::SITES) << 2 | flags)
    }

    #[inline(always)]
    pub fn segment(self) -> u64 {
        self.0 >> Self::SEGMENT_SHIFT
    }

    pub fn mark(self) -> Mark {
        let (is_write, is_atomic) = (self.0 & Self::WRITE != 0, self.0 & Self::ATOMIC != 0);
        Mark { site: (self.0 >> 2) as u32 % Mark::SITES, is_write, is_atomic }
    }

    #[inline(always)]
    fn conflicts_with(self, other: Self) -> bool {
        (self.0 | other.0) & Self::WRITE != 0 && self.0 & other.0 & Self::ATOMIC == 0
    }
}

/// The last plain write; the oldest other access that is not known to be over; and the latest beside it.
const WRITE: usize = 0;
const OLDEST: usize = 1;
const LATEST: usize = 2;

struct Page {
    /// A piece has `1 << shift` bytes.
    shift: u32,
    /// Each is empty, or has a cell for every piece.
    lists: [Vec<u64>; 3],
}

impl Page {
    const NEW: Self = Self { shift: WIDEST_SHIFT, lists: [const { Vec::new() }; _] };

    #[inline(always)]
    fn get(&self, list: usize, piece: usize) -> Cell {
        Cell(self.lists[list].get(piece).copied().unwrap_or(0))
    }

    #[inline(always)]
    fn set(&mut self, list: usize, piece: usize, cell: Cell) {
        match self.lists[list].get_mut(piece) {
            Some(place) => *place = cell.0,
            None => self.start_list(list, piece, cell),
        }
    }

    #[cold]
    fn start_list(&mut self, list: usize, piece: usize, cell: Cell) {
        self.lists[list] = vec![0; PAGE as usize >> self.shift];
        self.lists[list][piece] = cell.0;
    }

    /// The pieces that make up exactly these offsets.
    fn pieces(&mut self, offsets: Range<u64>) -> Range<usize> {
        let shift = (offsets.start | offsets.end).trailing_zeros();
        if shift < self.shift {
            let parts = 1 << (self.shift - shift);
            for list in &mut self.lists {
                let mut finer = Vec::with_capacity(list.len() * parts);
                list.iter().for_each(|&cell| finer.extend(std::iter::repeat_n(cell, parts)));
                *list = finer;
            }
            self.shift = shift;
        }
        (offsets.start >> self.shift) as usize..(offsets.end >> self.shift) as usize
    }

    #[inline(always)]
    fn access(&mut self, piece: usize, new: Cell, clock: &Clock) -> Option<Cell> {
        let floor = clock.floor();
        let is_before = |old: Cell| {
            old.segment() < floor || old.segment() == new.segment() || clock.contains(old.segment())
        };
        let (write, oldest, latest) =
            (self.get(WRITE, piece), self.get(OLDEST, piece), self.get(LATEST, piece));
        let is_oldest_before = is_before(oldest);
        let list = match new.0 & (Cell::WRITE | Cell::ATOMIC) {
            Cell::WRITE => WRITE,
            _ if is_oldest_before => OLDEST,
            _ => LATEST,
        };
        self.set(list, piece, new);
        if !is_before(write) {
            Some(write)
        } else if !is_oldest_before && oldest.conflicts_with(new) {
            Some(oldest)
        } else {
            (latest.conflicts_with(new) && !is_before(latest)).then_some(latest)
        }
    }
}

pub(crate) struct Shadow {
    pages: Vec<Page>,
    /// Positions in `pages`, by page number.
    positions: HashMap<u64, usize>,
    cached: Box<[(u64, usize); CACHED_PAGES]>,
    vacant: Vec<usize>,
}

impl Default for Shadow {
    fn default() -> Self {
        let cached = Box::new([(u64::MAX, 0); _]);
        Self { pages: Vec::new(), positions: HashMap::new(), cached, vacant: Vec::new() }
    }
}

/// Arrays often lie a power of two apart, so the low bits alone would collide.
#[inline(always)]
fn slot_of(page: u64) -> usize {
    (page.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHED_PAGES.ilog2())) as usize
}

/// The number of each page that a range touches, and the range's offsets on it.
fn by_page(Range { start, end }: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
    (start / PAGE..end.div_ceil(PAGE))
        .map(move |page| (page, start.saturating_sub(page * PAGE)..(end - page * PAGE).min(PAGE)))
}

impl Shadow {
    fn position(&self, page: u64) -> Option<usize> {
        let (number, position) = self.cached[slot_of(page)];
        if number == page { Some(position) } else { self.positions.get(&page).copied() }
    }

    fn page(&mut self, page: u64) -> &mut Page {
        let position = self.position(page).unwrap_or_else(|| {
            let position = self.vacant.pop().unwrap_or(self.pages.len());
            if position == self.pages.len() {
                self.pages.push(Page::NEW);
            }
            self.positions.insert(page, position);
            position
        });
        self.cached[slot_of(page)] = (page, position);
        &mut self.pages[position]
    }

    /// Notes an access, and gives the first address at which an earlier one races with it.
    #[inline(always)]
    pub fn access(&mut self, bytes: Range<u64>, new: Cell, clock: &Clock) -> Option<(u64, Cell)> {
        let (number, position) = self.cached[slot_of(bytes.start / PAGE)];
        if number == bytes.start / PAGE
            && let page = &mut self.pages[position]
            && let size = 1 << page.shift
            && bytes.end - bytes.start == size
            && bytes.start & (size - 1) == 0
        {
            let piece = ((bytes.start % PAGE) >> page.shift) as usize;
            return Some((bytes.start, page.access(piece, new, clock)?));
        }
        self.access_pieces(bytes, new, clock)
    }

    #[inline(never)]
    fn access_pieces(
        &mut self,
        bytes: Range<u64>,
        new: Cell,
        clock: &Clock,
    ) -> Option<(u64, Cell)> {
        let mut first = None;
        for (number, offsets) in by_page(bytes) {
            let page = self.page(number);
            for piece in page.pieces(offsets) {
                let address = number * PAGE + ((piece as u64) << page.shift);
                first = first.or(page.access(piece, new, clock).map(|old| (address, old)));
            }
        }
        first
    }

    pub fn forget(&mut self, bytes: Range<u64>) {
        for (number, offsets) in by_page(bytes) {
            let Some(position) = self.position(number) else { continue };
            let page = &mut self.pages[position];
            if offsets == (0..PAGE) {
                *page = Page::NEW;
                self.positions.remove(&number);
                self.cached[slot_of(number)] = (u64::MAX, 0);
                self.vacant.push(position);
            } else {
                let pieces = page.pieces(offsets);
                let lists = page.lists.iter_mut().filter(|list| !list.is_empty());
                lists.for_each(|list| list[pieces.clone()].fill(0));
            }
        }
    }
}
