//! An ordered set of disjoint address ranges: one sorted list while they are few, and then a tree of
//! three levels.
//!
//! It is keyed by each range's end, so one search finds the range that holds an address or, failing
//! that, the next one. With millions of ranges the top level still fits in cache, and each of the
//! others costs one wait for memory.

/// A node that gets this many children is split.
const FAN_OUT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span<T> {
    pub begin: usize,
    pub end: usize,
    pub value: T,
}

/// Never empty.
struct Node<Child> {
    /// No range in it ends after this; every range in a later node does. A branch shares it with its
    /// last leaf, and that of the last branch is the highest address.
    bound: usize,
    children: Vec<Child>,
}

type Leaf<T> = Node<Span<T>>;
type Branch<T> = Node<Leaf<T>>;

pub(super) struct Index<T> {
    /// All the ranges, while there are no branches.
    few: Vec<Span<T>>,
    branches: Vec<Branch<T>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { few: Vec::new(), branches: Vec::new() }
    }
}

/// The place of the first range that ends after the address. Counting lets the cache misses of a
/// cold node overlap, where bisecting would chain them.
#[inline(always)]
fn place_in<T>(spans: &[Span<T>], address: usize) -> usize {
    spans.iter().filter(|span| span.end <= address).count()
}

#[inline(always)]
fn remove_from<T>(spans: &mut Vec<Span<T>>, end: usize) {
    let place = place_in(spans, end - 1);
    if place + 1 == spans.len() {
        spans.pop();
    } else {
        spans.remove(place);
    }
}

/// Moves the upper half of a node into a new one after it.
#[cold]
fn split<Child>(nodes: &mut Vec<Node<Child>>, at: usize, bound_of: fn(&Child) -> usize) {
    let lower = &mut nodes[at];
    let mut children = Vec::with_capacity(FAN_OUT);
    children.extend(lower.children.drain(FAN_OUT / 2..));
    let bound = std::mem::replace(&mut lower.bound, bound_of(&lower.children[FAN_OUT / 2 - 1]));
    nodes.insert(at + 1, Node { bound, children });
}

impl<T: Copy> Index<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.few.is_empty() && !self.is_large()
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        !self.branches.is_empty()
    }

    /// Keeps the list's memory for the next use.
    pub fn clear(&mut self) {
        self.few.clear();
        self.branches.clear();
    }

    /// The branch and the leaf in it whose share of the addresses this one is in.
    #[inline(always)]
    fn seek(&self, address: usize) -> (usize, usize) {
        let address = address.min(usize::MAX - 1);
        let branch = self.branches.partition_point(|branch| branch.bound <= address);
        let leaves = &self.branches[branch].children;
        (branch, leaves.iter().filter(|leaf| leaf.bound <= address).count())
    }

    /// The ranges that end after the address, in order.
    pub fn all_after(&self, address: usize) -> impl Iterator<Item = &Span<T>> {
        let (first, leaves, branches) = if self.is_large() {
            let (branch, leaf) = self.seek(address);
            let leaves = &self.branches[branch].children;
            (&leaves[leaf].children, &leaves[leaf + 1..], &self.branches[branch + 1..])
        } else {
            (&self.few, &[][..], &[][..])
        };
        let later = leaves.iter().chain(branches.iter().flat_map(|branch| &branch.children));
        first[place_in(first, address)..].iter().chain(later.flat_map(|leaf| &leaf.children))
    }

    /// The first range that ends after the address.
    #[inline(always)]
    pub fn first_after(&self, address: usize) -> Option<Span<T>> {
        if self.is_large() {
            return self.first_in_tree_after(address);
        }
        self.few.get(place_in(&self.few, address)).copied()
    }

    #[inline(never)]
    fn first_in_tree_after(&self, address: usize) -> Option<Span<T>> {
        self.all_after(address).next().copied()
    }

    /// The last range that ends at or before the address.
    pub fn last_before(&self, address: usize) -> Option<Span<T>> {
        let last_of = |spans: &[Span<T>]| spans[..place_in(spans, address)].last().copied();
        if !self.is_large() {
            return last_of(&self.few);
        }
        let (branch, leaf) = self.seek(address);
        let earlier = self.branches[..branch].iter().flat_map(|branch| &branch.children);
        let leaves = earlier.chain(&self.branches[branch].children[..=leaf]);
        leaves.rev().find_map(|leaf| last_of(&leaf.children))
    }

    /// Adds a range that is not empty and overlaps no other.
    #[inline(always)]
    pub fn insert(&mut self, span: Span<T>) {
        if self.is_large() || self.few.len() + 1 == FAN_OUT {
            return self.insert_in_tree(span);
        }
        self.few.insert(place_in(&self.few, span.end - 1), span);
    }

    #[inline(never)]
    fn insert_in_tree(&mut self, span: Span<T>) {
        if !self.is_large() {
            let leaf = Node { bound: usize::MAX, children: std::mem::take(&mut self.few) };
            self.branches.push(Node { bound: usize::MAX, children: vec![leaf] });
        }
        let (branch, leaf) = self.seek(span.end - 1);
        let leaves = &mut self.branches[branch].children;
        let spans = &mut leaves[leaf].children;
        spans.insert(place_in(spans, span.end - 1), span);
        if spans.len() == FAN_OUT {
            split(leaves, leaf, |span| span.end);
        }
        if leaves.len() == FAN_OUT {
            split(&mut self.branches, branch, |leaf| leaf.bound);
        }
    }

    /// Removes the range that ends here.
    #[inline(always)]
    pub fn remove(&mut self, end: usize) {
        if self.is_large() { self.remove_from_tree(end) } else { remove_from(&mut self.few, end) }
    }

    #[inline(never)]
    fn remove_from_tree(&mut self, end: usize) {
        let (branch, leaf) = self.seek(end - 1);
        let spans = &mut self.branches[branch].children[leaf].children;
        remove_from(spans, end);
        if spans.is_empty() {
            self.remove_leaf(branch, leaf);
        }
    }

    #[cold]
    fn remove_leaf(&mut self, mut branch: usize, leaf: usize) {
        self.branches[branch].children.remove(leaf);
        if self.branches[branch].children.is_empty() {
            self.branches.remove(branch);
            // The tree has two leaves at least, so another branch is left.
            branch = self.branches.len() - 1;
            self.branches[branch].bound = usize::MAX;
        }
        let Node { bound, children: leaves } = &mut self.branches[branch];
        leaves.last_mut().into_iter().for_each(|last| last.bound = *bound);
        if let [only] = &mut self.branches[..]
            && let [leaf] = &mut only.children[..]
        {
            self.few = std::mem::take(&mut leaf.children);
            self.branches.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::ops::Bound::{Excluded, Unbounded};

    use super::*;

    #[test]
    fn agrees_with_an_ordered_map_while_it_grows_and_empties() {
        const CELLS: usize = 3001;
        let (mut index, mut model) = (Index::default(), BTreeMap::new());
        // Each stride visits every cell once; every other pass removes what the last added.
        for cell in [1237, 89, 1, CELLS - 1, CELLS - 1, 1]
            .into_iter()
            .flat_map(|stride| (0..CELLS).map(move |i| i * stride % CELLS))
        {
            let span = Span { begin: 4 * cell, end: 4 * cell + 3, value: cell };
            if model.remove(&span.end).is_some() {
                index.remove(span.end);
            } else {
                model.insert(span.end, span);
                index.insert(span);
            }
            let after = |probe| model.range((Excluded(probe), Unbounded));
            for probe in [span.begin, span.end, cell * 7 % (4 * CELLS), usize::MAX] {
                assert_eq!(index.first_after(probe), after(probe).next().map(|e| *e.1));
                assert!(index.all_after(probe).take(70).eq(after(probe).take(70).map(|e| e.1)));
                assert_eq!(
                    index.last_before(probe),
                    model.range(..=probe).next_back().map(|e| *e.1)
                );
            }
        }
        assert!(index.is_empty());
    }
}
