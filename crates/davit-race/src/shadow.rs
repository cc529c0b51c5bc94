//! The accesses that each piece of memory remembers.
//!
//! A page is cut into pieces as large as all its accesses allow, up to 8 bytes, and has a list of cells
//! only once it needs one. So an array of doubles that is only written takes its own size again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::clock::Clock;
use crate::window::{Window, WindowKey};

/// A window stays within one page of this size.
pub const PAGE: u64 = 4096;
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
pub(crate) struct Cell(pub u64);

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
pub(crate) const WRITE: usize = 0;
pub(crate) const OLDEST: usize = 1;
pub(crate) const LATEST: usize = 2;

/// A cell for each piece of a page. Only one thread uses it, but windows share it.
type List = Box<[AtomicU64]>;

fn list_of(cells: usize, value: impl Fn(usize) -> u64) -> List {
    (0..cells).map(|at| AtomicU64::new(value(at))).collect()
}

struct Page {
    /// A piece has `1 << shift` bytes.
    shift: u32,
    lists: [Option<List>; 3],
    /// Its other accesses then include writes, which even a read can race with.
    has_atomic_writes: bool,
    /// Whether a window may show it as it is; and whether one that does is no longer true.
    has_window: bool,
    has_changed: bool,
}

impl Page {
    const NEW: Self = Self {
        shift: WIDEST_SHIFT,
        lists: [const { None }; _],
        has_atomic_writes: false,
        has_window: false,
        has_changed: false,
    };

    #[inline(always)]
    fn get(&self, list: usize, piece: usize) -> Cell {
        Cell(self.lists[list].as_ref().map_or(0, |list| list[piece].load(Relaxed)))
    }

    #[inline(always)]
    fn set(&mut self, list: usize, piece: usize, cell: Cell) {
        if self.lists[list].is_none()
            || list != WRITE && cell.mark().is_write && !self.has_atomic_writes
        {
            self.prepare(list, cell);
        }
        self.lists[list].iter().for_each(|list| list[piece].store(cell.0, Relaxed));
    }

    #[cold]
    fn prepare(&mut self, list: usize, cell: Cell) {
        self.lists[list].get_or_insert_with(|| list_of(PAGE as usize >> self.shift, |_| 0));
        self.has_atomic_writes |= list != WRITE && cell.mark().is_write;
        self.has_changed |= std::mem::take(&mut self.has_window);
    }

    /// The pieces that make up exactly these offsets.
    fn pieces(&mut self, offsets: Range<u64>) -> Range<usize> {
        let shift = (offsets.start | offsets.end).trailing_zeros();
        if shift < self.shift {
            for list in self.lists.iter_mut().flatten() {
                *list = list_of(PAGE as usize >> shift, |at| {
                    list[at >> (self.shift - shift)].load(Relaxed)
                });
            }
            self.shift = shift;
            self.has_changed |= std::mem::take(&mut self.has_window);
        }
        (offsets.start >> self.shift) as usize..(offsets.end >> self.shift) as usize
    }

    #[inline(always)]
    fn access(&mut self, piece: usize, new: Cell, clock: &Clock) -> Option<Cell> {
        let floor = clock.first_gap().start;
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
    /// Changes whenever a window stops being true.
    pub layout: u64,
}

impl Default for Shadow {
    fn default() -> Self {
        let cached = Box::new([(u64::MAX, 0); _]);
        Self { pages: Vec::new(), positions: HashMap::new(), cached, vacant: Vec::new(), layout: 0 }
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
            let old = page.access(piece, new, clock);
            self.layout += u64::from(std::mem::take(&mut page.has_changed));
            return Some((bytes.start, old?));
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
            let has_changed = std::mem::take(&mut page.has_changed);
            self.layout += u64::from(has_changed);
        }
        first
    }

    /// A window from an address on, for accesses like one that has just been noted there.
    pub fn window(&mut self, address: u64, bytes: u64, mark: Mark) -> Option<Window<'_>> {
        static ZEROS: [AtomicU64; PAGE as usize] = [const { AtomicU64::new(0) }; _];
        let position = self.position(address / PAGE)?;
        let page = &mut self.pages[position];
        page.lists[if mark.is_write { WRITE } else { OLDEST }].as_ref()?;
        if bytes != 1 << page.shift || page.has_atomic_writes || mark.is_atomic {
            return None;
        }
        page.has_window = true;
        let page = &*page;
        let pieces = ((address % PAGE) >> page.shift) as usize..PAGE as usize >> page.shift;
        let list = |at: usize| &page.lists[at].as_deref().unwrap_or(&ZEROS)[pieces.clone()];
        let key = WindowKey {
            mark: Cell::new(0, mark).0 as u32,
            has_latest: page.lists[LATEST].is_some(),
        };
        Some(Window { lists: [list(WRITE), list(OLDEST), list(LATEST)], key })
    }

    pub fn forget(&mut self, bytes: Range<u64>) {
        for (number, offsets) in by_page(bytes) {
            let Some(position) = self.position(number) else { continue };
            let page = &mut self.pages[position];
            if offsets == (0..PAGE) {
                self.layout += u64::from(std::mem::replace(page, Page::NEW).has_window);
                self.positions.remove(&number);
                self.cached[slot_of(number)] = (u64::MAX, 0);
                self.vacant.push(position);
            } else {
                let pieces = page.pieces(offsets);
                let cells = page.lists.iter().flatten().flat_map(|list| &list[pieces.clone()]);
                cells.for_each(|cell| cell.store(0, Relaxed));
                self.layout += u64::from(std::mem::take(&mut page.has_changed));
            }
        }
    }
}
