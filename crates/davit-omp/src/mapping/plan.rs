//! What the planner hands back. A plan is reused, so that the steady state allocates nothing.

use super::attach::{Attachment, POINTER_BYTES};
use super::entry::{Count, Entry, EntryId};
use super::fast_path::Hints;
use super::gaps::GAP;
use super::heap::Stock;
use super::index::{Index, Span};
use super::slab::Slab;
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
    /// The entry that must outlast the copy, unless the construct has it to itself.
    pub pin: Option<EntryId>,
    pub item: u32,
    pub kind: StepKind,
}

impl Step {
    /// The copy of a whole item of a raw list, which lies at `device` in this entry.
    #[inline(always)]
    pub(super) fn of_item(kind: StepKind, item: &Item, entry: EntryId, device: usize) -> Self {
        let Item { begin: host, bytes, argument, .. } = *item;
        Self { host, device, bytes, pin: Some(entry), item: argument, kind }
    }

    pub(super) fn pointer(item: usize, value: usize, device: usize, pin: Option<EntryId>) -> Self {
        Self {
            host: value,
            device,
            bytes: POINTER_BYTES,
            pin,
            item: item as u32,
            kind: StepKind::WritePointer,
        }
    }

    /// Gives `take` the parts of a copy that lie around an entry's attached pointers and gaps.
    #[inline(always)]
    pub(super) fn split_around(&self, attachments: &Index<usize>, mut take: impl FnMut(Self)) {
        let (mut next, end) = (self.host, self.host + self.bytes);
        let mut take = |host, end| {
            if host < end {
                let device = self.device + (host - self.host);
                take(Self { host, device, bytes: end - host, ..*self });
            }
        };
        // What fills a gap on the device harms nothing, and an item within one asks for it by name.
        let is_skipped = |it: &Span<usize>| {
            it.value != GAP
                || self.kind == StepKind::ToHost && (self.host < it.begin || it.end < end)
        };
        attachments.for_each_over(self.host, end, |attached| {
            if is_skipped(attached) {
                take(next, attached.begin);
                next = attached.end;
            }
        });
        take(next, end);
    }
}

/// What an item refers to on the device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resolved {
    /// The device's value for the item's base address.
    pub base: usize,
    pub entry: Option<EntryId>,
}

impl Resolved {
    /// A pointer to nothing mapped keeps its value.
    #[inline(always)]
    pub fn unmapped(item: &Item) -> Self {
        let base = if item.map_type.has(MapType::NULLIFY) { 0 } else { item.base };
        Self { base, entry: None }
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
    pub generation: u32,
    pub item: u32,
}

/// A change to a reference count.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub entry: EntryId,
    pub generation: u32,
    pub item: u32,
    pub count: Count,
}

pub(crate) struct Plan<H: Heap> {
    pub steps: Vec<Step>,
    /// The sum of the steps' sizes.
    pub bytes: usize,
    /// One for each item.
    pub resolved: Vec<Resolved>,
    /// Memory to drop once no lock is held.
    pub surplus: Vec<H::Chunk>,
    /// Filled only for observers.
    pub changes: Vec<Change>,
    /// Where an entry puts its small new blocks, if they are to lie side by side.
    pub slab: Option<Slab>,
    pub(super) stock: Stock<H>,
    pub(super) created: Vec<Claim>,
    pub(super) ending: Vec<Claim>,
    pub(super) attachments: Vec<Attachment>,
    /// The `always` copies of a region on the fast path, which wait until its list is accepted.
    pub(super) always_copies: Vec<Step>,
    /// The entries that items of an exit or update overlap without being within, by item.
    pub(super) parts: Vec<(usize, EntryId)>,
    /// Scratch space for finding gaps.
    pub(super) members: Vec<(usize, usize)>,
    pub(super) hints: Hints,
    // The rest lasts from a region's entry to its exit.
    pub(super) counted: Vec<Reference>,
    /// Each with its shard.
    pub(super) privates: Vec<(usize, H::Block)>,
    /// Whether an item may be copied back though its mapping stays.
    pub(super) copies_back_always: bool,
    /// The locks that planning took, which the next phase will need too.
    pub(super) shards: u64,
}

impl<H: Heap> Default for Plan<H> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            bytes: 0,
            resolved: Vec::new(),
            parts: Vec::new(),
            members: Vec::new(),
            surplus: Vec::new(),
            changes: Vec::new(),
            slab: None,
            stock: Stock::default(),
            created: Vec::new(),
            ending: Vec::new(),
            privates: Vec::new(),
            attachments: Vec::new(),
            always_copies: Vec::new(),
            hints: Hints::default(),
            counted: Vec::new(),
            copies_back_always: false,
            shards: 0,
        }
    }
}

impl<H: Heap> Plan<H> {
    #[inline(always)]
    pub(super) fn restart(&mut self) {
        self.steps.clear();
        self.bytes = 0;
        self.parts.clear();
        self.created.clear();
        self.ending.clear();
    }

    /// A block in a shard's heap for an item, and its address. If there is no memory at hand, the
    /// stock notes that, and the plan must be undone before it takes effect.
    #[inline(always)]
    pub(super) fn allocate(
        &mut self,
        (heap, shard): (&mut H, usize),
        item: usize,
        bytes: usize,
        align: usize,
    ) -> Option<(H::Block, usize)> {
        if let Some(slab) = &mut self.slab
            && let Some(carved) = heap.carve_from_slab(slab, bytes, align)
        {
            return Some(carved);
        }
        match heap.carve(bytes, align) {
            Ok(carved) => Some(carved),
            Err(refill) => {
                let chunk = self.stock.take(heap, refill, shard, item)?;
                Some(heap.carve_from(chunk, bytes, align))
            }
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, step: Step) {
        self.bytes += step.bytes;
        self.steps.push(step);
    }

    /// A construct changes each count once, however many of its items refer to the entry. Says
    /// whether this is that once.
    #[inline(always)]
    pub(super) fn note_reference(
        &mut self,
        entry: &mut Entry<H::Block>,
        epoch: u64,
        id: EntryId,
        item: usize,
        count: Count,
    ) -> bool {
        let is_first = entry.mark(epoch, count as u8);
        if is_first {
            self.counted.push(Reference {
                entry: id,
                generation: entry.generation,
                item: item as u32,
                count,
            });
        }
        is_first
    }

    /// Adds the copy of the mapped part of an item, around any attached pointers and gaps.
    #[inline(always)]
    pub(super) fn push_copy(
        &mut self,
        kind: StepKind,
        index: usize,
        item: &Item,
        entry: &Entry<H::Block>,
        pin: Option<EntryId>,
    ) {
        let mapping = &entry.mapping;
        let (host, end) = (item.begin.max(mapping.begin), item.end().min(mapping.end));
        if host >= end {
            return;
        }
        let step = Step {
            host,
            device: mapping.translate(host),
            bytes: end - host,
            pin,
            item: index as u32,
            kind,
        };
        match entry.attachments.as_deref() {
            Some(attachments) if !attachments.is_empty() => self.push_around(step, attachments),
            _ => self.push(step),
        }
    }

    #[inline(never)]
    fn push_around(&mut self, whole: Step, attachments: &Index<usize>) {
        whole.split_around(attachments, |step| self.push(step));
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
