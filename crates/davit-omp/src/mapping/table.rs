//! The sharded table: adding and removing entries under a growing set of locks.

use davit::Arena;

use super::entry::{Entry, EntryId, mark};
use super::extended::ExtendedRanges;
use super::heap::{Driver, Heap, driver_of};
use super::index::{Index, Span};
use super::locks::{Backoff, Held, SHARDS, Sharded, members};
use super::plan::{Claim, Resolved};
use super::{Change, ChangeKind, Item, Mapping, Plan, Refusal, Step};

/// Addresses within one mebibyte share a shard.
pub(super) const GRANULE_BITS: u32 = 20;
/// The shard that lists the extended ranges which leave their mapping's granule. It is the last in
/// the lock order, so that waiting for it never means starting again.
pub(super) const FAR: usize = SHARDS - 1;

pub(super) struct Shard<H: Heap> {
    pub index: Index<EntryId>,
    pub extended: ExtendedRanges,
    /// The shards that a range listed in [`FAR`] may touch. That shard knows all of them, and each
    /// other knows its own bit, so that most searches need not take its lock.
    pub far_reach: u64,
    pub entries: Vec<Entry<H::Block>>,
    vacant: Vec<u32>,
    /// The entries that have been cached at some time since the last eviction.
    pub cache_list: Vec<EntryId>,
    pub heap: H,
}

#[inline(always)]
pub(super) fn shard_of(address: usize) -> usize {
    // Stacks and heaps lie at regular distances, which the multiplication scatters.
    (address >> GRANULE_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SHARDS.ilog2())
}

/// The shards of the addresses from `first` to `last`.
#[inline(always)]
pub(super) fn shards_of((first, last): (usize, usize)) -> u64 {
    #[inline(never)]
    fn of_granules(first: usize, last: usize) -> u64 {
        if last - first > 2 * SHARDS {
            return u64::MAX;
        }
        (first..=last).fold(0, |set, granule| set | 1 << shard_of(granule << GRANULE_BITS))
    }
    if (first ^ last) >> GRANULE_BITS == 0 {
        1 << shard_of(first)
    } else {
        of_granules(first >> GRANULE_BITS, last >> GRANULE_BITS)
    }
}

impl Mapping {
    /// Whether its base is in another granule than its nearest byte.
    #[inline(always)]
    pub(super) fn is_far(&self) -> bool {
        (self.base ^ self.base.max(self.begin).min(self.end - 1)) >> GRANULE_BITS != 0
    }

    /// The shards that list it.
    #[inline(always)]
    pub(super) fn shards(&self) -> u64 {
        shards_of((self.begin, self.end - 1))
    }

    /// The shard that lists its extended range.
    fn extended_shard(&self) -> usize {
        if self.is_far() { FAR } else { shard_of(self.base) }
    }
}

/// Why a transaction on the table was rolled back.
pub(super) enum Stop {
    /// This shard's lock must be taken in order.
    Lock(u8),
    /// Another thread is copying into or out of an entry.
    Wait,
    /// Items that are new in this construct overlap.
    Overlaps,
    /// Under unified shared memory, this item needs a device copy after all.
    NeedsCopy(u32),
    Refused(Box<Refusal>),
}

impl From<Refusal> for Stop {
    #[cold]
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

pub(crate) struct Table<H: Heap> {
    shards: Sharded<Shard<H>>,
    pub(super) driver: Driver<H>,
}

impl Table<Arena> {
    /// An empty table over a device's memory.
    pub fn on(device: davit::Device) -> Self {
        Self::new(|| Arena::new(device), driver_of(device))
    }
}

impl<H: Heap> Table<H> {
    pub(super) fn new(mut heap: impl FnMut() -> H, driver: Driver<H>) -> Self {
        let shards = Sharded::new(|| Shard {
            index: Index::default(),
            extended: ExtendedRanges::default(),
            far_reach: 0,
            entries: Vec::new(),
            vacant: Vec::new(),
            cache_list: Vec::new(),
            heap: heap(),
        });
        Self { shards, driver }
    }

    pub fn lock_all(&self) -> Locked<'_, H> {
        self.lock(u64::MAX)
    }

    #[inline(always)]
    fn lock(&self, shards: u64) -> Locked<'_, H> {
        let mut locked = self.lock_keeping_cache(shards);
        members(shards).for_each(|shard| locked.evict_if_needed(shard));
        locked
    }

    /// For the fast path, which is the only code that may see cached entries.
    #[inline(always)]
    pub(super) fn lock_keeping_cache(&self, shards: u64) -> Locked<'_, H> {
        Locked(self.shards.lock(shards))
    }

    /// Repeats an attempt until it has all the locks that it needs. An attempt that stops has
    /// changed nothing.
    #[inline(always)]
    pub(super) fn transact<T>(
        &self,
        mut shards: u64,
        mut attempt: impl FnMut(&mut Locked<'_, H>) -> Result<T, Stop>,
    ) -> Result<(Locked<'_, H>, T), Box<Refusal>> {
        let mut backoff = Backoff::default();
        loop {
            let mut locked = self.lock(shards);
            match attempt(&mut locked) {
                Ok(result) => return Ok((locked, result)),
                Err(Stop::Refused(refusal)) => return Err(refusal),
                Err(Stop::Lock(shard)) => shards = locked.0.set() | 1 << shard,
                Err(Stop::Overlaps | Stop::NeedsCopy(_)) => {}
                Err(Stop::Wait) => {
                    drop(locked);
                    backoff.wait();
                }
            }
        }
    }

    /// Ends a plan that was carried out after [`Locked::detach`].
    pub fn settle(&self, plan: &mut Plan<H>) {
        if plan.steps.is_empty() && plan.created.is_empty() && plan.ending.is_empty() {
            return;
        }
        let mut locked = self.lock(plan.shards);
        locked.set_in_flight(plan, false);
        locked.finish(plan);
    }
}

/// The part of the table that a construct has locked.
pub(crate) struct Locked<'a, H: Heap>(Held<'a, Shard<H>>);

impl<H: Heap> Locked<'_, H> {
    /// Ends a plan whose steps were carried out under the locks.
    #[inline(always)]
    pub fn finish(mut self, plan: &mut Plan<H>) {
        for claim in &plan.ending {
            if let Some(surplus) = self.remove(claim.entry) {
                plan.surplus.push(surplus);
            }
        }
    }

    /// Gives up the locks so that slow steps can be carried out. Until [`Table::settle`], other
    /// constructs wait for the entries that this one creates or removes.
    pub fn detach(mut self, plan: &mut Plan<H>) {
        plan.shards = self.0.set();
        self.set_in_flight(plan, true);
    }

    fn set_in_flight(&mut self, plan: &Plan<H>, in_flight: bool) {
        let claimed = plan.created.iter().chain(&plan.ending).map(|claim| claim.entry);
        self.set_entries_in_flight(claimed, &plan.steps, in_flight);
    }

    /// Marks the created and ending entries as in transit and pins those of the steps, or undoes that.
    pub(super) fn set_entries_in_flight(
        &mut self,
        claimed: impl Iterator<Item = EntryId>,
        steps: &[Step],
        in_flight: bool,
    ) {
        for id in claimed {
            self.entry(id).in_transit = in_flight;
        }
        for id in steps.iter().filter_map(|step| step.pin) {
            let pins = &mut self.entry(id).pins;
            *pins = if in_flight { *pins + 1 } else { pins.saturating_sub(1) };
        }
    }

    /// Notes what the plan does to each item's mapping, for observers.
    pub fn list_changes(&mut self, plan: &mut Plan<H>) {
        plan.changes.clear();
        let within =
            plan.resolved.iter().enumerate().filter_map(|(item, it)| Some((item, it.entry?)));
        for (item, id) in within.chain(plan.parts.iter().copied()) {
            let mapping = self.entry(id).mapping;
            plan.changes.push(Change { item, kind: ChangeKind::Found, mapping });
        }
        let key = |change: &Change| (change.item, change.mapping.begin);
        if !plan.parts.is_empty() {
            plan.changes.sort_unstable_by_key(key);
        }
        for (claims, kind) in
            [(&plan.created, ChangeKind::Created), (&plan.ending, ChangeKind::Removed)]
        {
            for claim in claims {
                let own = (claim.item as usize, self.entry(claim.entry).mapping.begin);
                let found = plan.changes.binary_search_by_key(&own, key);
                found.into_iter().for_each(|position| plan.changes[position].kind = kind);
            }
        }
    }

    /// Every mapping in the locked shards, in no order.
    pub fn mappings(&mut self) -> Vec<Mapping> {
        let mut mappings = Vec::new();
        for shard in members(self.0.set()) {
            mappings.extend(
                self.shard(shard).entries.iter().filter(|e| e.is_live()).map(|e| e.mapping),
            );
        }
        mappings
    }

    /// In a forked child, forgets the copies of threads that it does not have.
    pub fn forget_other_threads(&mut self) {
        for shard in members(self.0.set()) {
            for entry in self.shard(shard).entries.iter_mut().filter(|e| e.in_transit || e.pins > 0)
            {
                (entry.in_transit, entry.pins) = (false, 0);
            }
        }
    }

    #[inline(always)]
    pub(super) fn shards(&self) -> u64 {
        self.0.set()
    }

    #[inline(always)]
    pub(super) fn shard(&mut self, shard: usize) -> &mut Shard<H> {
        self.0.get(shard)
    }

    #[inline(always)]
    pub(super) fn entry(&mut self, id: EntryId) -> &mut Entry<H::Block> {
        self.entry_and_epoch(id).0
    }

    /// An entry, and its shard's epoch, under which this construct marks it.
    #[inline(always)]
    pub(super) fn entry_and_epoch(&mut self, id: EntryId) -> (&mut Entry<H::Block>, u64) {
        let (shard, epoch) = self.0.get_with_epoch(id.shard());
        (&mut shard.entries[id.slot()], epoch)
    }

    #[inline(always)]
    pub(super) fn is_new(&mut self, id: EntryId) -> bool {
        let (entry, epoch) = self.entry_and_epoch(id);
        entry.marks(epoch) & mark::CREATED != 0
    }

    #[inline(always)]
    pub(super) fn lock(&mut self, shard: usize) -> Result<(), Stop> {
        if self.0.set() >> (shard % SHARDS) & 1 == 0 {
            if !self.0.add(shard) {
                return Err(Stop::Lock(shard as u8));
            }
            self.evict_if_needed(shard);
        }
        Ok(())
    }

    /// Takes one more lock, unless waiting for it could deadlock.
    #[inline(always)]
    pub(super) fn lock_keeping_cache(&mut self, shard: usize) -> bool {
        self.0.add(shard)
    }

    #[inline(always)]
    fn evict_if_needed(&mut self, shard: usize) {
        if !self.shard(shard).cache_list.is_empty() {
            self.evict_cached(shard);
        }
    }

    #[inline(always)]
    pub(super) fn lock_each(&mut self, shards: u64) -> Result<(), Stop> {
        for shard in members(shards & !self.0.set()) {
            self.lock(shard)?;
        }
        Ok(())
    }

    /// Takes the locks for inserting or removing a mapping, and returns the shards that list it.
    #[inline(always)]
    pub(super) fn lock_mapping(&mut self, mapping: &Mapping) -> Result<u64, Stop> {
        let shards = mapping.shards();
        self.lock_each(shards)?;
        if mapping.is_far() {
            self.lock_far(mapping)?;
        }
        Ok(shards)
    }

    /// Also tells each shard of the extended range to look in [`FAR`], unless it knows already.
    #[inline(never)]
    fn lock_far(&mut self, &Mapping { begin, end, base, .. }: &Mapping) -> Result<(), Stop> {
        self.lock(FAR)?;
        let range = if base < begin { (base, begin) } else { (end, base) };
        for shard in members(shards_of(range) & !self.shard(FAR).far_reach) {
            self.lock(shard)?;
            self.shard(shard).far_reach |= 1 << shard;
            self.shard(FAR).far_reach |= 1 << shard;
        }
        Ok(())
    }

    /// Refers an item to an entry, unless another thread is still making or ending it.
    #[inline(always)]
    pub(super) fn resolve(&mut self, item: &Item, id: Option<EntryId>) -> Result<Resolved, Stop> {
        let Some(id) = id else { return Ok(Resolved::unmapped(item)) };
        let entry = self.entry(id);
        if entry.in_transit {
            return Err(Stop::Wait);
        }
        Ok(Resolved { base: entry.mapping.translate(item.base), entry: Some(id) })
    }

    /// Adds a mapping that overlaps no other. `shards` are from [`Self::lock_mapping`].
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        mapping: Mapping,
        block: Option<H::Block>,
        shards: u64,
        item: usize,
    ) -> Claim {
        let home = shard_of(mapping.begin);
        let (shard, epoch) = self.0.get_with_epoch(home);
        let (slot, generation) = if let Some(slot) = shard.vacant.pop() {
            let entry = &mut shard.entries[slot as usize];
            entry.generation = entry.generation.wrapping_add(1);
            (entry.mapping, entry.block, entry.epoch, entry.marks) =
                (mapping, block, epoch, mark::CREATED);
            (slot, entry.generation)
        } else {
            shard.entries.push(Entry {
                mapping,
                block,
                attachments: None,
                epoch,
                marks: mark::CREATED,
                generation: 0,
                pins: 0,
                in_transit: false,
                is_cached: false,
                is_in_cache_list: false,
            });
            (shard.entries.len() as u32 - 1, 0)
        };
        let entry = EntryId::new(home, slot);
        for shard in members(shards) {
            let span = Span { begin: mapping.begin, end: mapping.end, value: entry };
            self.shard(shard).index.insert(span);
        }
        if mapping.is_extended() {
            self.shard(mapping.extended_shard()).extended.insert(&mapping);
        }
        Claim { entry, generation, item: item as u32 }
    }

    /// Removes an entry, after [`Self::lock_mapping`].
    #[inline(always)]
    pub(super) fn remove(&mut self, id: EntryId) -> Option<H::Chunk> {
        let shard = self.shard(id.shard());
        let entry = &mut shard.entries[id.slot()];
        entry.generation = entry.generation.wrapping_add(1);
        entry.attachments.iter_mut().for_each(|attachments| attachments.clear());
        let mapping = entry.mapping;
        let surplus = entry.block.take().and_then(|block| shard.heap.release(block));
        shard.vacant.push(id.slot() as u32);
        for shard in members(mapping.shards()) {
            self.shard(shard).index.remove(mapping.end);
        }
        if mapping.is_extended() {
            self.shard(mapping.extended_shard()).extended.remove(&mapping);
        }
        surplus
    }
}
