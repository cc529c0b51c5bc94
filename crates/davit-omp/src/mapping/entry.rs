//! One mapping: a host range, its device copy, its reference counts and its attached pointers.

use std::num::NonZeroU64;

use super::index::Index;
use super::{Item, MapType, Role};
use crate::{Label, Site};

/// Where an entry is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EntryId(NonZeroU64);

impl EntryId {
    #[inline(always)]
    pub(super) fn new(shard: usize, slot: u32) -> Self {
        Self(NonZeroU64::MIN | (shard as u64) << 8 | u64::from(slot) << 32)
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

    /// Whether its base address lies outside it, so that its extended range is larger.
    #[inline(always)]
    pub(super) fn is_extended(&self) -> bool {
        !(self.begin..self.end).contains(&self.base)
    }
}

/// What a construct does to a mapping's reference counts. Each is also a mark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Count {
    Ordinary = 1,
    Hold = 2,
    /// Sets the ordinary count to zero.
    Reset = 4,
}

impl Count {
    #[inline(always)]
    pub fn named_by(map_type: MapType) -> Self {
        match map_type {
            _ if !map_type.has(MapType::HOLD | MapType::DELETE) => Self::Ordinary,
            _ if map_type.has(MapType::HOLD) => Self::Hold,
            _ => Self::Reset,
        }
    }
}

/// What else the construct that holds the lock has done to an entry so far.
pub(super) mod mark {
    pub const CREATED: u8 = 8;
    pub const ENDING: u8 = 16;
}

pub(super) struct Entry<Block> {
    pub mapping: Mapping,
    pub block: Option<Block>,
    /// The host ranges of attached pointers and descriptors, with their device values. Copies go
    /// around them. The [gaps](super::gaps) between mapped members are here too.
    /// Boxed since most entries have none; kept, emptied, when a slot is reused.
    pub attachments: Option<Box<Index<usize>>>,
    /// `marks` is valid only while this is the shard's epoch, so marks need no clearing.
    pub epoch: u64,
    pub marks: u8,
    /// Even while the slot is in use.
    pub generation: u32,
    /// Copies in flight outside the lock, which keep it from being removed.
    pub pins: u32,
    /// Its first or last copies are in flight outside the lock, so other constructs wait.
    pub in_transit: bool,
    /// Its mapping has ended. The fast path keeps it for a region that maps the same range again.
    pub is_cached: bool,
    /// It is in its shard's `cache_list`, though it may be mapped again by now.
    pub is_in_cache_list: bool,
}

impl<Block> Entry<Block> {
    pub fn is_live(&self) -> bool {
        self.generation.is_multiple_of(2)
    }

    #[inline(always)]
    pub fn marks(&self, epoch: u64) -> u8 {
        if self.epoch == epoch { self.marks } else { 0 }
    }

    #[inline(always)]
    pub fn has_attachments(&self) -> bool {
        self.attachments.as_ref().is_some_and(|attachments| !attachments.is_empty())
    }

    /// Sets a mark, and says whether that is new.
    #[inline(always)]
    pub fn mark(&mut self, epoch: u64, mark: u8) -> bool {
        let before = self.marks(epoch);
        (self.epoch, self.marks) = (epoch, before | mark);
        before & mark == 0
    }

    /// Whether an item that refers to this entry changes its reference counts.
    #[inline(always)]
    pub fn is_counted_by(&self, item: &Item) -> bool {
        item.role == Role::Map
            || item.role == Role::Holder && self.mapping.lifetime == Lifetime::Holder
    }

    #[inline(always)]
    pub fn count_up(&mut self, count: Count) {
        match count {
            Count::Hold => self.mapping.holds += 1,
            _ => self.mapping.count += 1,
        }
    }

    /// Says whether that ends the mapping.
    #[inline(always)]
    pub fn count_down(&mut self, count: Count) -> bool {
        let mapping = &mut self.mapping;
        match count {
            Count::Ordinary => mapping.count = mapping.count.saturating_sub(1),
            Count::Hold => mapping.holds = mapping.holds.saturating_sub(1),
            Count::Reset => mapping.count = 0,
        }
        mapping.count == 0 && mapping.holds == 0 && mapping.is_counted()
    }
}
