//! What the planner hands back. A plan is reused, so that the steady state allocates nothing.

use super::entry::EntryId;
use super::{Heap, Item, MapType, Mapping};

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StepKind {
    ToDevice,
    ToHost,
    /// Stores the value in `host` at the device address.
    WritePointer,
}

/// One copy. Steps are carried out in order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub host: usize,
    pub device: usize,
    pub bytes: usize,
    /// `None` for a private copy.
    pub entry: Option<EntryId>,
    pub item: u32,
    pub kind: StepKind,
}

/// What an item refers to on the device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resolved {
    /// The device's value for the item's base address.
    pub base: usize,
    pub entry: Option<EntryId>,
    pub generation: u32,
}

impl Resolved {
    /// A pointer to nothing mapped keeps its value.
    #[inline(always)]
    pub fn unmapped(item: &Item) -> Self {
        let base = if item.map_type.has(MapType::NULLIFY) { 0 } else { item.base };
        Self { base, entry: None, generation: 0 }
    }
}

/// What a construct did to the mapping that one of its items refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It made the mapping.
    Created,
    /// It found the mapping, which stays.
    Found,
    /// It ends the mapping.
    Removed,
}

/// One item of a construct, and its mapping as the construct leaves it.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The item's position in the construct.
    pub item: usize,
    /// Of the items that share a mapping, only one creates or removes it.
    pub kind: ChangeKind,
    /// The mapping.
    pub mapping: Mapping,
}

/// An entry that the construct creates or removes.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub entry: EntryId,
    pub item: u32,
}

pub(crate) struct Plan<H: Heap> {
    pub steps: Vec<Step>,
    /// The sum of the steps' sizes.
    pub bytes: usize,
    /// One for each item.
    pub resolved: Vec<Resolved>,
    /// Items of an exit or update that were ignored because they go beyond a mapping.
    pub overhangs: Vec<(usize, Mapping)>,
    /// Memory to drop once no lock is held.
    pub surplus: Vec<H::Surplus>,
    pub(super) created: Vec<Claim>,
    pub(super) doomed: Vec<Claim>,
    /// Each with its shard. They last from a region's entry to its exit.
    pub(super) privates: Vec<(usize, H::Block)>,
    /// Items that nothing maps yet, each with its first address.
    pub(super) absent: Vec<(usize, u32)>,
    /// The locks that planning took, which the next phase will need too.
    pub(super) shards: u64,
}

impl<H: Heap> Default for Plan<H> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            bytes: 0,
            resolved: Vec::new(),
            overhangs: Vec::new(),
            surplus: Vec::new(),
            created: Vec::new(),
            doomed: Vec::new(),
            privates: Vec::new(),
            absent: Vec::new(),
            shards: 0,
        }
    }
}

impl<H: Heap> Plan<H> {
    #[inline(always)]
    pub(super) fn restart(&mut self) {
        self.steps.clear();
        self.bytes = 0;
        self.overhangs.clear();
        self.created.clear();
        self.doomed.clear();
    }

    #[inline(always)]
    pub(super) fn push(&mut self, step: Step) {
        self.bytes += step.bytes;
        self.steps.push(step);
    }
}

/// Why a construct's maps cannot be done. The table is as it was.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// The item overlaps a mapping without being within it.
    Extends {
        item: usize,
        existing: Mapping,
    },
    /// The item has the `present` modifier, and at most a part of it is mapped.
    NotPresent {
        item: usize,
        part: Option<Mapping>,
    },
    /// The item's size is negative, or runs past the end of the address space.
    BadSize {
        item: usize,
    },
    /// The item would be copied from or to a null pointer.
    Null {
        item: usize,
    },
    NoMemory {
        item: usize,
        cause: davit::Error,
    },
}
