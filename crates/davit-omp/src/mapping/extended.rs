//! The extended address ranges of the mappings whose base address lies outside them.
//!
//! Unlike the mappings, these overlap freely, so they are kept in interval trees: treaps that are
//! ordered by base, in which each node knows how far its subtree reaches.

use super::Mapping;

/// The addresses between a mapping and its base: `base..section`. One that lies above its mapping
/// is stored with both addresses complemented, so that all point the same way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Interval {
    base: usize,
    section: usize,
}

/// A position in `Tree::nodes`, which `NONE` is beyond.
type Link = u32;
const NONE: Link = Link::MAX;

struct Node {
    interval: Interval,
    /// The greatest `section` in its subtree.
    reach: usize,
    children: [Link; 2],
}

struct Tree {
    nodes: Vec<Node>,
    root: Link,
    /// The unused nodes, chained through their first child.
    vacant: Link,
}

impl Default for Tree {
    fn default() -> Self {
        Self { nodes: Vec::new(), root: NONE, vacant: NONE }
    }
}

impl Interval {
    /// Sections begin at different addresses, so a bijective hash gives distinct priorities.
    fn priority(self) -> usize {
        let mix = |bits: usize| (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mix(mix(self.section))
    }
}

impl Tree {
    fn node(&self, link: Link) -> Option<&Node> {
        self.nodes.get(link as usize)
    }

    fn set_child(&mut self, parent: Link, side: usize, child: Link) -> Link {
        self.nodes[parent as usize].children[side] = child;
        let Node { interval, children, .. } = self.nodes[parent as usize];
        let reaches = children.into_iter().filter_map(|child| Some(self.node(child)?.reach));
        self.nodes[parent as usize].reach = reaches.fold(interval.section, usize::max);
        parent
    }

    fn insert(&mut self, interval: Interval) {
        let node = Node { interval, reach: interval.section, children: [NONE; 2] };
        let mut new = self.vacant;
        if let Some(unused) = self.nodes.get_mut(new as usize) {
            self.vacant = std::mem::replace(unused, node).children[0];
        } else {
            new = self.nodes.len() as Link;
            self.nodes.push(node);
        }
        self.root = self.insert_below(self.root, new, interval);
    }

    /// This and the next two return the new top of the subtree.
    fn insert_below(&mut self, top: Link, new: Link, interval: Interval) -> Link {
        let Some(&Node { interval: own, children, .. }) = self.node(top) else { return new };
        let side = usize::from(own < interval);
        let child = self.insert_below(children[side], new, interval);
        if child == new && own.priority() < interval.priority() {
            self.set_child(top, side, self.nodes[new as usize].children[1 - side]);
            return self.set_child(new, 1 - side, top);
        }
        let node = &mut self.nodes[top as usize];
        (node.children[side], node.reach) = (child, node.reach.max(interval.section));
        top
    }

    fn remove_below(&mut self, top: Link, interval: Interval) -> Link {
        let Node { interval: own, children, .. } = self.nodes[top as usize];
        if own == interval {
            self.nodes[top as usize].children[0] = std::mem::replace(&mut self.vacant, top);
            return self.join(children);
        }
        let side = usize::from(own < interval);
        let child = self.remove_below(children[side], interval);
        self.set_child(top, side, child)
    }

    fn join(&mut self, mut pair: [Link; 2]) -> Link {
        let [Some(low), Some(high)] = pair.map(|link| self.node(link)) else {
            return pair[0].min(pair[1]);
        };
        let side = usize::from(low.interval.priority() < high.interval.priority());
        let top = pair[side];
        pair[side] = self.nodes[top as usize].children[1 - side];
        let child = self.join(pair);
        self.set_child(top, 1 - side, child)
    }

    /// Of the intervals that hold an address, the shortest of those with the nearest base.
    fn find(&self, address: usize) -> Option<Interval> {
        let mut found = self.last_holding(self.root, address)?;
        let (least, mut link) = (Interval { section: address, ..found }, self.root);
        while let Some(node) = self.node(link) {
            let is_above = least < node.interval;
            if is_above {
                found = node.interval;
            }
            link = node.children[usize::from(!is_above)];
        }
        Some(found)
    }

    fn last_holding(&self, top: Link, address: usize) -> Option<Interval> {
        let &Node { interval, children: [low, high], .. } =
            self.node(top).filter(|node| address < node.reach)?;
        if address < interval.base {
            return self.last_holding(low, address);
        }
        self.last_holding(high, address)
            .or((address < interval.section).then_some(interval))
            .or_else(|| self.last_holding(low, address))
    }
}

/// A mapping whose extended range holds some address. The least is the best: a pointer matches the
/// section that it is the base of before one whose range it merely falls in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Match {
    to_base: usize,
    is_below: bool,
    to_section: usize,
    /// The mapping's byte that is nearest to the address.
    pub byte: usize,
}

/// The ranges below their mappings, and those above.
#[derive(Default)]
pub(super) struct ExtendedRanges([Tree; 2]);

impl ExtendedRanges {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|tree| tree.root == NONE)
    }

    fn place_of(&mut self, &Mapping { begin, end, base, .. }: &Mapping) -> (&mut Tree, Interval) {
        if base < begin {
            (&mut self.0[0], Interval { base, section: begin })
        } else {
            (&mut self.0[1], Interval { base: !base, section: !(end - 1) })
        }
    }

    pub fn insert(&mut self, mapping: &Mapping) {
        let (tree, interval) = self.place_of(mapping);
        tree.insert(interval);
    }

    pub fn remove(&mut self, mapping: &Mapping) {
        let (tree, interval) = self.place_of(mapping);
        tree.root = tree.remove_below(tree.root, interval);
    }

    pub fn find(&self, address: usize) -> Option<Match> {
        let find = |(tree, flip): (&Tree, usize)| {
            let address = address ^ flip;
            let Interval { base, section } = tree.find(address)?;
            Some(Match {
                to_base: address - base,
                is_below: flip != 0,
                to_section: section - address,
                byte: section ^ flip,
            })
        };
        self.0.iter().zip([0, usize::MAX]).filter_map(find).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depth(tree: &Tree, top: Link) -> usize {
        let below = |node: &Node| node.children.map(|child| depth(tree, child)).into_iter().max();
        tree.node(top).and_then(below).map_or(0, |depth| depth + 1)
    }

    #[test]
    fn evenly_spaced_sections_make_a_shallow_tree_that_reuses_its_nodes() {
        const COUNT: usize = 10_000;
        let mut tree = Tree::default();
        for pitch in [1, 64, 4096, 1 << 32] {
            let intervals = (1..=COUNT).map(|n| Interval { base: 0, section: n * pitch });
            intervals.clone().for_each(|interval| tree.insert(interval));
            assert!(depth(&tree, tree.root) < 4 * COUNT.ilog2() as usize);
            intervals.for_each(|interval| tree.root = tree.remove_below(tree.root, interval));
            assert_eq!((tree.root, tree.nodes.len()), (NONE, COUNT));
        }
    }
}
