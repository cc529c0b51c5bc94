//! The fast path through the table, for the commonest region: few items, each a value, data that is
//! already mapped, or a small object that is mapped for this region alone. Their
//! [members](super::members) may follow them.
//!
//! It reads the compiler's list directly and copies as it goes. At the first sign of anything else
//! it undoes its work and leaves the region to the planner, whose results it must equal. A function
//! here that returns `None` has declined the region in that way.
//!
//! When one of its mappings ends, the entry stays in the index as *cached*, with its device memory,
//! since a loop maps the same objects again. Only this module sees cached entries: all other code
//! evicts them as it locks a shard.

use super::entry::{Count, EntryId, mark};
use super::plan::{Claim, Reference};
use super::table::{GRANULE_BITS, shard_of};
use super::{Heap, Item, Lifetime, Locked, MapType, Mapping, Plan, Step, StepKind, Table};
use crate::Site;

/// Larger objects are copied outside the locks.
pub(super) const LARGEST_COPY_BYTES: usize = 4096;
/// A shard with more cached entries than this evicts them before it gets another entry.
const MAX_CACHED: usize = 24;
/// The map-type bits that the fast path accepts on any item.
pub(super) const BASIC_BITS: MapType = MapType(
    MapType::TO.0
        | MapType::FROM.0
        | MapType::PARAMETER.0
        | MapType::IMPLICIT.0
        | MapType::PRESENT.0,
);

/// A construct's list items as the compiler passed them, undecoded. It has no mappers.
pub trait RawList {
    /// The number of items.
    fn count(&self) -> usize;

    /// An item as a [`Role::Map`](super::Role::Map), whatever its map type says. For an
    /// attachment, or a pointer and its object, `base` is the address of the pointer.
    fn item(&self, position: usize) -> Item;

    /// The object of an item that names a pointer too, with the pointer's value as its `base`.
    fn object(&self, position: usize) -> Item;

    /// Whether an item's `present` modifier is meant for another item, and does not hold for it.
    fn waives_present(&self, position: usize) -> bool;
}

/// The entry that an item refers to.
#[derive(Clone, Copy)]
pub(super) struct Referred {
    pub entry: EntryId,
    /// The device's value for the item's base address.
    pub base: usize,
    pub is_new: bool,
}

/// What the fast path's search found for an item.
enum Lookup {
    Found(Referred),
    /// There is no entry for it, mapped or cached.
    Absent,
    /// The region needs the planner.
    Declined,
}

/// A thread's direct-mapped cache from host addresses to entries, which spares a search. A hint is
/// checked before use, so it may be stale or even another table's.
pub(super) struct Hints([(usize, Option<EntryId>); 256]);

impl Default for Hints {
    fn default() -> Self {
        Self([(0, None); _])
    }
}

impl Hints {
    #[inline(always)]
    fn place(address: usize) -> usize {
        address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - 8)
    }

    #[inline(always)]
    fn get(&self, address: usize) -> Option<EntryId> {
        let (known, id) = self.0[Self::place(address)];
        id.filter(|_| known == address)
    }

    #[inline(always)]
    fn set(&mut self, address: usize, id: EntryId) {
        self.0[Self::place(address)] = (address, Some(id));
    }
}

impl<H: Heap> Table<H> {
    /// Enters a region and adds its kernel's parameters to `words`, or returns `false` with the
    /// table as it was.
    #[inline(always)]
    pub fn enter_fast(
        &self,
        list: &impl RawList,
        site: Site,
        plan: &mut Plan<H>,
        words: &mut Vec<u64>,
        copy: impl Fn(&Step),
    ) -> bool {
        self.lock_and_enter_fast(list, site, plan, words, copy).is_some()
    }

    /// As `enter_fast`, but the locks are still held if the region was entered.
    #[inline(always)]
    pub(super) fn lock_and_enter_fast(
        &self,
        list: &impl RawList,
        site: Site,
        plan: &mut Plan<H>,
        words: &mut Vec<u64>,
        copy: impl Fn(&Step),
    ) -> Option<Locked<'_, H>> {
        plan.restart();
        plan.counted.clear();
        let mut locked = self.lock_keeping_cache(0);
        let is_entered = locked.enter_fast(list, site, plan, words, copy).is_some();
        if !is_entered {
            locked.uncount(&plan.counted);
            plan.created.iter().for_each(|claim| locked.cache_entry(claim.entry));
        }
        plan.shards = locked.shards();
        is_entered.then_some(locked)
    }

    /// Leaves a region that `enter_fast` entered, if what it made ends and all else stays.
    /// Otherwise returns `false` having done nothing, and the region needs [`Table::exit`].
    #[inline(never)]
    pub fn leave_fast(&self, plan: &Plan<H>, copy: impl Fn(&Step)) -> bool {
        let mut locked = self.lock_keeping_cache(plan.shards);
        if !locked.leave_fast(plan, copy) {
            return false;
        }
        plan.created.iter().for_each(|claim| locked.cache_entry(claim.entry));
        true
    }

    /// Calls `copy` with the device address of a range, under its lock, if updating it is a single
    /// copy that needs no plan. Says whether it did.
    #[inline(always)]
    pub fn with_device_range(&self, begin: usize, end: usize, copy: impl FnOnce(usize)) -> bool {
        let shard = shard_of(begin);
        let mut locked = self.lock_keeping_cache(0);
        locked.lock_keeping_cache(shard);
        let Some(span) = locked.next_span(shard, begin) else { return false };
        if begin < span.begin || span.end < end || !locked.lock_keeping_cache(span.value.shard()) {
            return false;
        }
        let entry = locked.entry(span.value);
        let is_single_copy = !entry.in_transit && !entry.is_cached && !entry.has_attachments();
        if is_single_copy {
            copy(entry.mapping.translate(begin));
        }
        is_single_copy
    }
}

impl<H: Heap> Locked<'_, H> {
    /// All of [`Table::leave_fast`] but caching the region's own entries.
    #[inline(always)]
    pub(super) fn leave_fast(&mut self, plan: &Plan<H>, copy: impl Fn(&Step)) -> bool {
        let mut has_attachments = false;
        for claim in &plan.created {
            let entry = self.entry(claim.entry);
            let is_ours_alone =
                entry.mapping.count == 1 && entry.mapping.holds == 0 && entry.pins == 0;
            if !is_ours_alone || entry.generation != claim.generation {
                return false;
            }
            has_attachments |= entry.has_attachments();
        }
        for (done, reference) in plan.counted.iter().enumerate() {
            let entry = self.entry(reference.entry);
            let stays =
                entry.mapping.count > 1 || entry.mapping.count == 1 && !entry.mapping.is_counted();
            if !stays || entry.generation != reference.generation {
                plan.counted[..done]
                    .iter()
                    .for_each(|undone| self.entry(undone.entry).mapping.count += 1);
                return false;
            }
            entry.mapping.count -= 1;
        }
        if has_attachments {
            self.copy_back_and_detach(plan, copy);
        } else {
            plan.steps.iter().for_each(copy);
        }
        true
    }

    /// Leaves in the plan the entries that it found, those that it made, and the copies back.
    #[inline(never)]
    fn enter_fast(
        &mut self,
        list: &impl RawList,
        site: Site,
        plan: &mut Plan<H>,
        words: &mut Vec<u64>,
        copy: impl Fn(&Step),
    ) -> Option<()> {
        let (mut position, mut last) = (0, None);
        let (mut has_attachments, mut has_members) = (false, false);
        while position < list.count() {
            let item = list.item(position);
            let value = match item.map_type.without(BASIC_BITS) {
                MapType::NONE => {
                    let referred = self.map_fast(|| list.item(position), site, plan, &copy)?;
                    last = Some(referred.entry);
                    referred.base
                }
                MapType::ATTACH => {
                    (has_attachments, position) = (true, position + 1);
                    continue;
                }
                MapType::LITERAL => item.base,
                _ => {
                    if !std::mem::replace(&mut has_members, true) {
                        plan.always_copies.clear();
                        plan.attachments.clear();
                    }
                    let parent = last.take()?;
                    position =
                        self.enter_members(list, position, parent, site, plan, words, &copy)?;
                    continue;
                }
            };
            if item.map_type.has(MapType::PARAMETER) {
                words.push(value as u64);
            }
            position += 1;
        }
        if has_attachments && !plan.created.is_empty() && !self.attaches_nothing(list) {
            return None;
        }
        if has_members {
            self.finish_members(list, plan, copy);
        }
        Some(())
    }

    /// Counts an item's entry, which it finds, takes from the cache or creates. The item is read
    /// again for creating one, so that the other cases can keep it in registers.
    #[inline(always)]
    pub(super) fn map_fast(
        &mut self,
        read_item: impl Fn() -> Item,
        site: Site,
        plan: &mut Plan<H>,
        copy: impl Fn(&Step),
    ) -> Option<Referred> {
        let item = read_item();
        let referred = match self.find_fast(&item, site, plan, &copy) {
            Lookup::Found(referred) => referred,
            Lookup::Absent => self.create_fast(&read_item(), site, plan, &copy)?,
            Lookup::Declined => return None,
        };
        (!(referred.is_new && item.map_type.has(MapType::PRESENT))).then_some(referred)
    }

    #[inline(always)]
    fn find_fast(
        &mut self,
        item: &Item,
        site: Site,
        plan: &mut Plan<H>,
        copy: impl Fn(&Step),
    ) -> Lookup {
        let Some(end) = item.begin.checked_add(item.bytes) else { return Lookup::Declined };
        let id = match plan.hints.get(item.begin).filter(|&id| self.holds(id, item.begin, end)) {
            Some(id) => id,
            None => {
                let shard = shard_of(item.begin);
                if !self.lock_keeping_cache(shard) {
                    return Lookup::Declined;
                }
                match self.next_span(shard, item.begin) {
                    Some(span) if span.begin <= item.begin && end <= span.end => {
                        if !self.lock_keeping_cache(span.value.shard()) {
                            return Lookup::Declined;
                        }
                        plan.hints.set(item.begin, span.value);
                        span.value
                    }
                    _ => return Lookup::Absent,
                }
            }
        };
        let (entry, epoch) = self.entry_and_epoch(id);
        let (mapping, generation) = (&mut entry.mapping, entry.generation);
        let is_new = if entry.is_cached {
            if (mapping.begin, mapping.end, mapping.base) != (item.begin, end, item.base) {
                return Lookup::Absent;
            }
            (mapping.count, mapping.name, mapping.site) = (1, item.name, site);
            (entry.is_cached, entry.epoch, entry.marks) = (false, epoch, mark::CREATED);
            plan.created.push(Claim { entry: id, generation, item: item.argument });
            true
        } else if entry.epoch != epoch {
            if entry.in_transit {
                return Lookup::Declined;
            }
            mapping.count += 1;
            (entry.epoch, entry.marks) = (epoch, Count::Ordinary as u8);
            plan.counted.push(Reference { entry: id, generation, item: 0, count: Count::Ordinary });
            false
        } else {
            entry.marks & mark::CREATED != 0
        };
        let base = mapping.translate(item.base);
        if is_new {
            copy_new(item, id, mapping.translate(item.begin), plan, copy);
        }
        Lookup::Found(Referred { entry: id, base, is_new })
    }

    /// Whether a hint is right. Entries are disjoint, so one that holds the range is the only one.
    #[inline(always)]
    fn holds(&mut self, id: EntryId, begin: usize, end: usize) -> bool {
        self.lock_keeping_cache(id.shard())
            && self.shard(id.shard()).entries.get(id.slot()).is_some_and(|entry| {
                let mapping = &entry.mapping;
                entry.is_live()
                    && mapping.begin <= begin
                    && begin < mapping.end
                    && end <= mapping.end
            })
    }

    /// Makes an entry, if it and its base lie in one granule, whose shard is locked, and it
    /// overlaps no mapping.
    #[inline(never)]
    fn create_fast(
        &mut self,
        item: &Item,
        site: Site,
        plan: &mut Plan<H>,
        copy: impl Fn(&Step),
    ) -> Option<Referred> {
        let Item { begin, bytes, base, name, .. } = *item;
        let (home, end, align) = (shard_of(begin), begin + bytes, item.alignment());
        let is_small = (1..=LARGEST_COPY_BYTES).contains(&bytes);
        if !is_small || base == 0 || (begin.min(base) ^ (end - 1).max(base)) >> GRANULE_BITS != 0 {
            return None;
        }
        let overlaps =
            |locked: &mut Self| locked.next_span(home, begin).is_some_and(|span| span.begin < end);
        if overlaps(self) || self.shard(home).cache_list.len() > MAX_CACHED {
            self.evict_cached(home);
            if overlaps(self) {
                return None;
            }
        }
        let padding = begin & (align - 1);
        let (block, address) = self.shard(home).heap.carve(padding + bytes, align).ok()?;
        let device = address + padding;
        let mapping = Mapping {
            begin,
            end,
            base,
            device,
            count: 1,
            holds: 0,
            lifetime: Lifetime::Counted,
            name,
            site,
        };
        let claim = self.insert(mapping, Some(block), 1 << home, item.argument as _);
        plan.created.push(claim);
        copy_new(item, claim.entry, device, plan, copy);
        Some(Referred { entry: claim.entry, base: mapping.translate(base), is_new: true })
    }

    /// Whether no `ATTACH` item has any effect, since none of their pointers is itself mapped.
    #[inline(never)]
    fn attaches_nothing(&mut self, list: &impl RawList) -> bool {
        let items = (0..list.count()).map(|position| list.item(position));
        items.filter(|item| item.map_type.has(MapType::ATTACH)).all(
            |Item { base: pointer, .. }| {
                let shard = shard_of(pointer);
                self.lock_keeping_cache(shard)
                    && self.next_span(shard, pointer).is_none_or(|span| pointer < span.begin)
            },
        )
    }

    /// Ends a mapping, but keeps its entry and its device memory for the loop's next round.
    #[inline(always)]
    pub(super) fn cache_entry(&mut self, id: EntryId) {
        let entry = self.entry(id);
        (entry.mapping.count, entry.is_cached) = (0, true);
        if !std::mem::replace(&mut entry.is_in_cache_list, true) {
            self.shard(id.shard()).cache_list.push(id);
        }
    }

    /// Removes a shard's cached entries.
    #[inline(never)]
    pub(super) fn evict_cached(&mut self, shard: usize) {
        while let Some(id) = self.shard(shard).cache_list.pop() {
            let entry = self.entry(id);
            entry.is_in_cache_list = false;
            if std::mem::take(&mut entry.is_cached) {
                self.remove(id).into_iter().for_each(H::cache);
            }
        }
    }
}

/// Copies an item into a new entry, and plans its copy back.
#[inline(always)]
pub(super) fn copy_new<H: Heap>(
    item: &Item,
    entry: EntryId,
    device: usize,
    plan: &mut Plan<H>,
    copy: impl Fn(&Step),
) {
    let step = |kind| Step::of_item(kind, item, entry, device);
    if item.map_type.has(MapType::TO) {
        copy(&step(StepKind::ToDevice));
    }
    if item.map_type.has(MapType::FROM) {
        plan.steps.push(step(StepKind::ToHost));
    }
}
