//! An ordered set of disjoint address ranges: sorted leaves under one sorted list of separators.
//!
//! It is keyed by each range's end, so one search finds the range that holds an address or, failing
//! that, the next one.

const LEAF_SPANS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span<T> {
    pub begin: usize,
    pub end: usize,
    pub value: T,
}

pub(super) struct Index<T> {
    /// No range in leaf `i` ends after `separators[i]`; every range in a later leaf does.
    separators: Vec<usize>,
    /// A leaf is empty only if it is the only one.
    leaves: Vec<Vec<Span<T>>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { separators: Vec::new(), leaves: Vec::new() }
    }
}

impl<T: Copy> Index<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.leaves.first().is_none_or(Vec::is_empty)
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        !self.separators.is_empty()
    }

    /// Keeps the first leaf's memory for the next use.
    pub fn clear(&mut self) {
        self.separators.clear();
        self.leaves.truncate(1);
        self.leaves.iter_mut().for_each(Vec::clear);
    }

    /// The ranges that end after the address, in order.
    pub fn all_after(&self, address: usize) -> impl Iterator<Item = &Span<T>> {
        let (leaf, place) = self.seek(address);
        let first = self.leaves.get(leaf).map_or(&[][..], |spans| &spans[place..]);
        first.iter().chain(self.leaves.iter().skip(leaf + 1).flatten())
    }

    /// The leaf, and the place in it, of the first range that ends after the address.
    #[inline(always)]
    fn seek(&self, address: usize) -> (usize, usize) {
        let leaf = self.separators.partition_point(|&end| end <= address);
        let spans = self.leaves.get(leaf).map_or(&[][..], Vec::as_slice);
        // Counting lets the cache misses of a cold leaf overlap, where bisecting would chain them.
        (leaf, spans.iter().filter(|span| span.end <= address).count())
    }

    /// The first range that ends after the address.
    #[inline(always)]
    pub fn first_after(&self, address: usize) -> Option<Span<T>> {
        let (leaf, place) = self.seek(address);
        self.leaves.get(leaf)?.get(place).or_else(|| self.leaves.get(leaf + 1)?.first()).copied()
    }

    /// The last range that ends at or before the address.
    pub fn last_before(&self, address: usize) -> Option<Span<T>> {
        let (leaf, place) = self.seek(address);
        let earlier = self.leaves.get(leaf)?[..place].last();
        earlier.or_else(|| self.leaves[..leaf].last()?.last()).copied()
    }

    /// Adds a range that is not empty and overlaps no other.
    #[inline(always)]
    pub fn insert(&mut self, span: Span<T>) {
        if self.leaves.is_empty() {
            self.leaves.push(Vec::new());
        }
        let (leaf, place) = self.seek(span.end - 1);
        self.leaves[leaf].insert(place, span);
        if self.leaves[leaf].len() == LEAF_SPANS {
            self.split(leaf);
        }
    }

    #[cold]
    fn split(&mut self, leaf: usize) {
        let upper = self.leaves[leaf].split_off(LEAF_SPANS / 2);
        self.separators.insert(leaf, self.leaves[leaf][LEAF_SPANS / 2 - 1].end);
        self.leaves.insert(leaf + 1, upper);
    }

    /// Removes the range that ends here.
    #[inline(always)]
    pub fn remove(&mut self, end: usize) {
        let (leaf, place) = self.seek(end - 1);
        let spans = &mut self.leaves[leaf];
        if place + 1 == spans.len() {
            spans.pop();
        } else {
            spans.remove(place);
        }
        if spans.is_empty() && !self.separators.is_empty() {
            self.leaves.remove(leaf);
            self.separators.remove(leaf.min(self.separators.len() - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_an_ordered_map_while_it_grows_and_empties() {
        const CELLS: usize = 3001;
        let (mut index, mut model) = (Index::default(), BTreeMap::new());
        // Each stride visits every cell once; the second pass removes what the first added.
        for cell in
            [1237, 89].into_iter().flat_map(|stride| (0..CELLS).map(move |i| i * stride % CELLS))
        {
            let span = Span { begin: 4 * cell, end: 4 * cell + 3, value: cell };
            if model.remove(&span.end).is_some() {
                index.remove(span.end);
            } else {
                model.insert(span.end, span);
                index.insert(span);
            }
            for probe in [span.begin, span.end, cell * 7 % (4 * CELLS)] {
                assert_eq!(index.first_after(probe), model.range(probe + 1..).next().map(|e| *e.1));
                assert!(
                    index
                        .all_after(probe)
                        .take(70)
                        .eq(model.range(probe + 1..).take(70).map(|e| e.1))
                );
                assert_eq!(
                    index.last_before(probe),
                    model.range(..=probe).next_back().map(|e| *e.1)
                );
            }
        }
        assert_eq!(index.leaves.len(), 1);
    }
}
