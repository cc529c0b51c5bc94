//! An ordered set of disjoint address ranges: one sorted list while they are few, and then a list
//! for each cell of addresses that has any.
//!
//! It is keyed by each range's last byte, so one search finds the range that holds an address or,
//! failing that, the next one. An address gives its cell with no search, so with millions of ranges
//! a lookup waits for memory about once.

use std::collections::BTreeMap;

/// One list holds fewer ranges than this. They return to it when a quarter are left.
const MANY: usize = 32;
const CELL_BITS: u32 = 12;
/// A zone has a cell for each bit of `Zone::used`.
const ZONE_BITS: u32 = CELL_BITS + u64::BITS.ilog2();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span<T> {
    pub begin: usize,
    pub end: usize,
    pub value: T,
}

struct Zone<T> {
    used: u64,
    /// The cells that are used, in order. Neither this nor any of them is empty.
    cells: Vec<Vec<Span<T>>>,
}

pub(super) struct Index<T> {
    /// All the ranges, while there are no zones.
    few: Vec<Span<T>>,
    zones: BTreeMap<usize, Zone<T>>,
    in_zones: usize,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { few: Vec::new(), zones: BTreeMap::new(), in_zones: 0 }
    }
}

impl<T> Zone<T> {
    /// Where the cell of an address is or would be, and whether it is there.
    #[inline(always)]
    fn seek(&self, address: usize) -> (usize, bool) {
        let bit = cell_bit(address);
        ((self.used & (bit - 1)).count_ones() as usize, self.used & bit != 0)
    }
}

#[inline(always)]
fn cell_bit(address: usize) -> u64 {
    1 << ((address >> CELL_BITS) % u64::BITS as usize)
}

/// The place of the first range that ends after the address.
#[inline(always)]
fn place_in<T>(spans: &[Span<T>], address: usize) -> usize {
    spans.iter().filter(|span| span.end <= address).count()
}

/// The same in the address's own cell. It starts where an even spread would put it, which mostly
/// spares reading the rest.
#[inline(always)]
fn place_in_cell<T>(spans: &[Span<T>], address: usize) -> usize {
    let mut place = (address % (1 << CELL_BITS) * spans.len()) >> CELL_BITS;
    while place > 0 && address < spans[place - 1].end {
        place -= 1;
    }
    while place < spans.len() && spans[place].end <= address {
        place += 1;
    }
    place
}

#[inline(always)]
fn remove_at<T>(spans: &mut Vec<Span<T>>, place: usize) {
    if place + 1 == spans.len() {
        spans.pop();
    } else {
        spans.remove(place);
    }
}

impl<T: Copy> Index<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.few.is_empty() && !self.is_large()
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.in_zones != 0
    }

    /// Keeps the list's memory for the next use.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.few.clear();
        if self.is_large() {
            self.zones.clear();
            self.in_zones = 0;
        }
    }

    /// The ranges that end after the address, in order.
    #[inline(always)]
    pub fn all_after(&self, address: usize) -> impl Iterator<Item = &Span<T>> {
        let number = address >> ZONE_BITS;
        let (first, cells) = match self.zones.get(&number).map(|it| (&it.cells, it.seek(address))) {
            Some((cells, (own, true))) => {
                (&cells[own][place_in_cell(&cells[own], address)..], &cells[own + 1..])
            }
            Some((cells, (next, false))) => (&[][..], &cells[next..]),
            None => (&self.few[place_in(&self.few, address)..], &[][..]),
        };
        // Most searches end before they need this second one.
        let zones = std::iter::once(number + 1).flat_map(|next| self.zones.range(next..));
        first.iter().chain(cells.iter().chain(zones.flat_map(|(_, zone)| &zone.cells)).flatten())
    }

    /// Visits the ranges that overlap one, in order.
    #[inline(always)]
    pub fn for_each_over(&self, begin: usize, end: usize, visit: impl FnMut(&Span<T>)) {
        if self.is_large() {
            return self.for_each_in_zones_over(begin, end, visit);
        }
        self.few.iter().filter(|span| begin < span.end && span.begin < end).for_each(visit);
    }

    #[inline(never)]
    fn for_each_in_zones_over(&self, begin: usize, end: usize, visit: impl FnMut(&Span<T>)) {
        self.all_after(begin).take_while(|span| span.begin < end).for_each(visit);
    }

    /// The first range that ends after the address.
    #[inline(always)]
    pub fn first_after(&self, address: usize) -> Option<Span<T>> {
        if self.is_large() {
            return self.first_in_zones_after(address);
        }
        self.few.get(place_in(&self.few, address)).copied()
    }

    #[inline(never)]
    fn first_in_zones_after(&self, address: usize) -> Option<Span<T>> {
        // The same as the first of `all_after`, at a third of the cost.
        let number = address >> ZONE_BITS;
        let in_own_zone = self.zones.get(&number).and_then(|zone| {
            let (cell, is_own) = zone.seek(address);
            let spans = zone.cells.get(cell)?;
            let place = if is_own { place_in_cell(spans, address) } else { 0 };
            spans.get(place).or_else(|| zone.cells.get(cell + 1)?.first())
        });
        in_own_zone.or_else(|| self.zones.range(number + 1..).next()?.1.cells[0].first()).copied()
    }

    /// Adds a range that is not empty and overlaps no other.
    #[inline(always)]
    pub fn insert(&mut self, span: Span<T>) {
        if self.is_large() || self.few.len() + 1 == MANY {
            return self.insert_in_zones(span);
        }
        if self.few.last().is_none_or(|last| last.end < span.end) {
            return self.few.push(span);
        }
        self.few.insert(place_in(&self.few, span.end - 1), span);
    }

    #[inline(never)]
    fn insert_in_zones(&mut self, span: Span<T>) {
        if !self.few.is_empty() {
            std::mem::take(&mut self.few).into_iter().for_each(|span| self.insert_in_zones(span));
        }
        let last = span.end - 1;
        let empty = || Zone { used: 0, cells: Vec::with_capacity(1) };
        let zone = self.zones.entry(last >> ZONE_BITS).or_insert_with(empty);
        let ((cell, is_used), Zone { used, cells }) = (zone.seek(last), zone);
        if is_used {
            let spans = &mut cells[cell];
            spans.insert(place_in_cell(spans, last), span);
        } else {
            *used |= cell_bit(last);
            cells.insert(cell, vec![span]);
        }
        self.in_zones += 1;
    }

    /// Removes the range that ends here.
    #[inline(always)]
    pub fn remove(&mut self, end: usize) {
        if self.is_large() {
            return self.remove_from_zones(end - 1);
        }
        let place = place_in(&self.few, end - 1);
        remove_at(&mut self.few, place);
    }

    #[inline(never)]
    fn remove_from_zones(&mut self, last: usize) {
        let zone = self.zones.get_mut(&(last >> ZONE_BITS)).expect("the range is listed");
        let ((cell, _), Zone { used, cells }) = (zone.seek(last), zone);
        let spans = &mut cells[cell];
        remove_at(spans, place_in_cell(spans, last));
        if spans.is_empty() {
            *used &= !cell_bit(last);
            cells.remove(cell);
        }
        if cells.is_empty() {
            self.zones.remove(&(last >> ZONE_BITS));
        }
        self.in_zones -= 1;
        if self.in_zones <= MANY / 4 {
            let zones = std::mem::take(&mut self.zones);
            self.few.extend(zones.into_values().flat_map(|zone| zone.cells).flatten());
            self.in_zones = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Bound::{Excluded, Unbounded};

    use super::*;

    fn agrees_with_an_ordered_map(range: impl Fn(usize) -> (usize, usize)) {
        const RANGES: usize = 701;
        let (mut index, mut model) = (Index::default(), BTreeMap::new());
        // Each stride visits every range once; every other pass removes what the last added.
        for value in [237, 89, 1, RANGES - 1, RANGES - 1, 1]
            .into_iter()
            .flat_map(|stride| (0..RANGES).map(move |i| i * stride % RANGES))
        {
            let (begin, end) = range(value);
            let span = Span { begin, end, value };
            if model.remove(&end).is_some() {
                index.remove(end);
            } else {
                model.insert(end, span);
                index.insert(span);
            }
            let after = |probe| model.range((Excluded(probe), Unbounded));
            for probe in [0, begin, end - 1, end, range(value * 7 % RANGES).0, usize::MAX] {
                assert_eq!(index.first_after(probe), after(probe).next().map(|e| *e.1));
                assert!(index.all_after(probe).take(70).eq(after(probe).take(70).map(|e| e.1)));
            }
            assert_eq!(index.is_empty(), model.is_empty());
        }
    }

    #[test]
    fn ranges_are_found_at_every_density() {
        for pitch in [1, 64, 1000, 1 << CELL_BITS, 100_000, 1 << ZONE_BITS, 1 << 40] {
            agrees_with_an_ordered_map(|n| (n * pitch, (n + 1) * pitch - n % 2 * (pitch / 2)));
        }
        agrees_with_an_ordered_map(|n| (n.pow(3), n.pow(3) + n + 1));
        agrees_with_an_ordered_map(|n| (usize::MAX - 9 * n - 8, usize::MAX - 9 * n));
    }
}
