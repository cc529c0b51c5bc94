//! One mapping: a host range, its device copy, its reference counts and its attached pointers.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use super::{Item, MapType, Role};
use crate::{Label, Site};

/// Where an entry is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EntryId(NonZeroU64);

impl EntryId {
    #[inline(always)]
    pub(super) fn new(shard: usize, slot: u32, extended: bool) -> Self {
        Self(
            NonZeroU64::MIN
                | u64::from(extended) << 1
                | (shard as u64) << 8
                | u64::from(slot) << 32,
        )
    }

    /// Whether the entry's base address is outside its range, known here without its lock.
    pub(super) fn is_extended(self) -> bool {
        self.0.get() & 2 != 0
    }

    #[inline(always)]
    pub(super) fn shard(self) -> usize {
        usize::from((self.0.get() >> 8) as u8)
    }

    #[inline(always)]
    pub(super) fn slot(self) -> usize {
        (self.0.get() >> 32) as usize
    }
}

/// What ends a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Its reference counts reaching zero.
    Counted,
    /// The same, for storage that exists only so that a pointer could be attached.
    Holder,
    /// Unloading its image: it is a `declare target` variable.
    Global,
    /// `omp_target_disassociate_ptr`.
    Associated,
}

/// What is known of a mapping at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    /// The host address of its first byte.
    pub begin: usize,
    /// The host address after its last byte.
    pub end: usize,
    /// The base address of the item that made it.
    pub base: usize,
    /// The device address of its first byte.
    pub device: usize,
    /// The ordinary reference count.
    pub count: u64,
    /// The reference count of `ompx_hold`.
    pub holds: u32,
    /// What ends it.
    pub lifetime: Lifetime,
    /// The expression that made it.
    pub name: Label,
    /// The construct that made it.
    pub site: Site,
}

impl Mapping {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.end - self.begin
    }

    /// The device address that corresponds to a host address, in its range or not.
    #[inline(always)]
    pub fn translate(&self, host: usize) -> usize {
        self.device.wrapping_add(host.wrapping_sub(self.begin))
    }

    /// Whether its reference counts decide when it ends.
    #[inline(always)]
    pub fn is_counted(&self) -> bool {
        matches!(self.lifetime, Lifetime::Counted | Lifetime::Holder)
    }

    /// The extended range, which takes in the base address: the first and the last address.
    #[inline(always)]
    pub(super) fn reach(&self) -> (usize, usize) {
        (self.begin.min(self.base), (self.end - 1).max(self.base))
    }
}

/// A pointer or descriptor whose device copy points to device memory. Copies go around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Attachment {
    pub bytes: usize,
    pub value: usize,
}

/// What the construct that holds the lock has done to an entry so far.
pub(super) mod mark {
    pub const COUNTED: u8 = 1;
    pub const HELD: u8 = 2;
    pub const CREATED: u8 = 4;
    pub const DOOMED: u8 = 8;
}

pub(super) struct Entry<Block> {
    pub mapping: Mapping,
    pub block: Option<Block>,
    /// By host address. Boxed since most entries have none; kept, emptied, when a slot is reused.
    #[expect(clippy::box_collection)]
    pub attachments: Option<Box<BTreeMap<usize, Attachment>>>,
    /// `marks` is valid while the shard's visit has this number.
    pub visit: u64,
    pub marks: u8,
    /// Even while the slot is in use.
    pub generation: u32,
    /// Copies in flight outside the lock, which keep it from being removed.
    pub pins: u32,
    /// Its first or last copies are in flight outside the lock, so other constructs wait.
    pub in_transit: bool,
}

impl<Block> Entry<Block> {
    pub fn is_live(&self) -> bool {
        self.generation.is_multiple_of(2)
    }

    #[inline(always)]
    pub fn marks(&self, visit: u64) -> u8 {
        if self.visit == visit { self.marks } else { 0 }
    }

    /// Sets a mark, and says whether that is new.
    #[inline(always)]
    pub fn mark(&mut self, visit: u64, mark: u8) -> bool {
        let before = self.marks(visit);
        (self.visit, self.marks) = (visit, before | mark);
        before & mark == 0
    }

    /// Whether an item that refers to this entry changes its reference counts.
    #[inline(always)]
    pub fn is_counted_by(&self, item: &Item) -> bool {
        item.role == Role::Map
            || item.role == Role::Holder && self.mapping.lifetime == Lifetime::Holder
    }

    /// A construct changes each count once, however many of its items refer to the entry.
    #[inline(always)]
    pub fn count_up(&mut self, visit: u64, map_type: MapType) {
        if map_type.has(MapType::HOLD) {
            self.mapping.holds += u32::from(self.mark(visit, mark::HELD));
        } else {
            self.mapping.count += u64::from(self.mark(visit, mark::COUNTED));
        }
    }

    #[inline(always)]
    pub fn count_down(&mut self, visit: u64, map_type: MapType) {
        if map_type.has(MapType::HOLD) {
            let once = self.mark(visit, mark::HELD);
            self.mapping.holds = self.mapping.holds.saturating_sub(once.into());
        } else if map_type.has(MapType::DELETE) {
            self.mapping.count = 0;
        } else {
            let once = self.mark(visit, mark::COUNTED);
            self.mapping.count = self.mapping.count.saturating_sub(once.into());
        }
    }

    /// Calls `piece` with each part of a host range that is in the mapping and not attached.
    #[inline(always)]
    pub fn copyable_pieces(&self, begin: usize, end: usize, mut piece: impl FnMut(usize, usize)) {
        let (mut next, end) = (begin.max(self.mapping.begin), end.min(self.mapping.end));
        if let Some(attachments) = self.attachments.as_deref().filter(|all| !all.is_empty()) {
            let straddling = attachments.range(..next).next_back();
            for (&at, attachment) in
                straddling.into_iter().chain(attachments.range(next..end.max(next)))
            {
                if next < at {
                    piece(next, at);
                }
                next = next.max(at + attachment.bytes);
            }
        }
        if next < end {
            piece(next, end);
        }
    }

    #[inline(always)]
    pub fn forget_attachments(&mut self) {
        if let Some(attachments) = &mut self.attachments {
            // Popping keeps the root node for the next use; clearing is quicker for many.
            if attachments.len() > 8 {
                attachments.clear();
            }
            while attachments.pop_last().is_some() {}
        }
    }
}
