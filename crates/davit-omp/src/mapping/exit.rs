//! Planning the exit from a region or a data environment, and updates.

use super::entry::{Count, EntryId, mark};
use super::plan::{Claim, Reference, Resolved};
use super::search::Found;
use super::table::Stop;
use super::{Heap, Item, Locked, MapType, Mapping, Plan, Refusal, Role, StepKind, Table};

impl<H: Heap> Table<H> {
    /// Unmaps whatever is mapped of the items of a data construct.
    #[inline(always)]
    pub fn exit(
        &self,
        items: &[Item],
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<Locked<'_, H>, Box<Refusal>> {
        let (mut locked, ()) = self.transact(
            0,
            #[inline(always)]
            |locked| {
                plan.restart();
                plan.resolved.clear();
                plan.counted.clear();
                plan.copies_back_always = false;
                for (index, item) in items.iter().enumerate() {
                    let is_counted = matches!(item.role, Role::Map | Role::Holder);
                    let id = if is_counted {
                        locked.find_mapped(index, item, unified, plan)?
                    } else {
                        None
                    };
                    plan.resolved.push(locked.resolve(item, id)?);
                    if let Some(id) = id {
                        locked.note_release(index, item, id, plan);
                    }
                }
                if !plan.parts.is_empty() {
                    locked.note_release_of_parts(items, plan);
                }
                locked.prepare_release(plan)
            },
        )?;
        locked.release(items, plan);
        Ok(locked)
    }

    /// Unmaps what `enter` counted for a region, with the same items and plan.
    #[inline(always)]
    pub fn leave(&self, items: &[Item], plan: &mut Plan<H>) -> Result<Locked<'_, H>, Box<Refusal>> {
        self.leave_noting_shared(items, plan, |_| {})
    }

    /// Like `leave`. It first shows `note` each mapping that is not the region's own: one that
    /// another construct made, or has counted since.
    #[inline(always)]
    pub fn leave_noting_shared(
        &self,
        items: &[Item],
        plan: &mut Plan<H>,
        mut note: impl FnMut(&Mapping),
    ) -> Result<Locked<'_, H>, Box<Refusal>> {
        plan.restart();
        let (mut locked, ()) = self.transact(
            plan.shards,
            #[inline(always)]
            |locked| locked.prepare_release(plan),
        )?;
        for reference in &plan.counted {
            // Whoever counts an entry replaces the marks of the one who made it.
            let entry = locked.entry(reference.entry);
            if entry.marks & mark::CREATED == 0 {
                note(&entry.mapping);
            }
        }
        locked.release_privates(plan);
        locked.release(items, plan);
        Ok(locked)
    }

    /// Copies whatever is mapped of the items, in the direction of their map types.
    #[inline(always)]
    pub fn update(
        &self,
        items: &[Item],
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<Locked<'_, H>, Box<Refusal>> {
        let (locked, ()) = self.transact(0, |locked| {
            plan.restart();
            plan.resolved.clear();
            for (index, item) in items.iter().enumerate() {
                if item.role != Role::Map || !item.map_type.has(MapType::TO | MapType::FROM) {
                    plan.resolved.push(Resolved::unmapped(item));
                    continue;
                }
                let earlier_parts = plan.parts.len();
                let id = locked.find_mapped(index, item, unified, plan)?;
                plan.resolved.push(locked.resolve(item, id)?);
                if let Some(id) = id {
                    locked.plan_update(index, item, id, plan);
                }
                for position in earlier_parts..plan.parts.len() {
                    locked.plan_update(index, item, plan.parts[position].1, plan);
                }
            }
            Ok(())
        })?;
        Ok(locked)
    }
}

impl<H: Heap> Locked<'_, H> {
    #[inline(always)]
    fn plan_update(&mut self, index: usize, item: &Item, id: EntryId, plan: &mut Plan<H>) {
        for (direction, kind) in
            [(MapType::TO, StepKind::ToDevice), (MapType::FROM, StepKind::ToHost)]
        {
            if item.map_type.has(direction) {
                plan.push_copy(kind, index, item, self.entry(id), Some(id));
            }
        }
    }

    #[inline(always)]
    fn note_release(&mut self, index: usize, item: &Item, id: EntryId, plan: &mut Plan<H>) {
        let (entry, epoch) = self.entry_and_epoch(id);
        if entry.is_counted_by(item) {
            plan.note_reference(entry, epoch, id, index, Count::named_by(item.map_type));
            plan.copies_back_always |= item.map_type.has(MapType::ALWAYS);
        }
    }

    /// An item that spans members may also span one that the directive does not name, which stays.
    /// The named ones have items of their own, except the pointers to named objects.
    #[cold]
    fn note_release_of_parts(&mut self, items: &[Item], plan: &mut Plan<H>) {
        plan.parts.retain(|&(index, id)| {
            let Mapping { begin, end, .. } = self.entry(id).mapping;
            !items[index].map_type.has(MapType::MEMBERS)
                || items.iter().any(|item| (begin..end).contains(&item.pointer))
        });
        for position in 0..plan.parts.len() {
            let (index, id) = plan.parts[position];
            self.note_release(index, &items[index], id, plan);
        }
    }

    /// The entry that holds an item. Those that it only overlaps are added to the plan's parts.
    #[inline(always)]
    fn find_mapped(
        &mut self,
        index: usize,
        item: &Item,
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<Option<EntryId>, Stop> {
        let found = if item.bytes == 0 {
            self.find_pointee(item.begin)?.map_or(Found::Nothing, Found::Within)
        } else {
            self.find(item.begin, item.checked_end(index)?)?
        };
        match found {
            Found::Within(id) => Ok(Some(id)),
            Found::Partly(id) if item.map_type.has(MapType::IMPLICIT) => Ok(Some(id)),
            Found::Nothing if unified => Ok(None),
            _ => self.note_parts(index, item, found, plan).map(|()| None),
        }
    }

    #[cold]
    fn note_parts(
        &mut self,
        index: usize,
        item: &Item,
        found: Found,
        plan: &mut Plan<H>,
    ) -> Result<(), Stop> {
        self.resolve(item, found.entry())?;
        let part = found.entry().map(|id| self.entry(id).mapping);
        if item.map_type.has(MapType::PRESENT) {
            return Err(Refusal::NotPresent { item: index, part }.into());
        }
        if part.is_some() {
            for id in self.find_all(item.begin, item.end())? {
                self.resolve(item, Some(id))?;
                plan.parts.push((index, id));
            }
        }
        Ok(())
    }

    /// For each mapping that may end, waits for copies in flight and locks all that lists it.
    #[inline(always)]
    fn prepare_release(&mut self, plan: &mut Plan<H>) -> Result<(), Stop> {
        let mut has_stale = false;
        for reference in &plan.counted {
            let entry = self.entry(reference.entry);
            let mapping = entry.mapping;
            if entry.generation != reference.generation {
                has_stale = true;
            } else if mapping.count <= 1 || reference.count == Count::Reset {
                if entry.in_transit || entry.pins > 0 && mapping.is_counted() && mapping.holds <= 1
                {
                    return Err(Stop::Wait);
                }
                self.lock_mapping(&mapping)?;
            }
        }
        if has_stale {
            self.forget_stale(plan);
        }
        Ok(())
    }

    /// Drops the references to entries that another thread deleted while the region ran.
    #[cold]
    fn forget_stale(&mut self, plan: &mut Plan<H>) {
        for stale in
            plan.counted.extract_if(.., |each| self.entry(each.entry).generation != each.generation)
        {
            let referring = plan.resolved.iter_mut().filter(|each| each.entry == Some(stale.entry));
            referring.for_each(|resolved| resolved.entry = None);
        }
    }

    #[inline(always)]
    fn release(&mut self, items: &[Item], plan: &mut Plan<H>) {
        for reference in &plan.counted {
            let (entry, epoch) = self.entry_and_epoch(reference.entry);
            if entry.count_down(reference.count) && entry.mark(epoch, mark::ENDING) {
                let Reference { entry, generation, item, .. } = *reference;
                plan.ending.push(Claim { entry, generation, item });
            }
        }
        if plan.ending.is_empty() && !plan.copies_back_always {
            return;
        }
        // Only now is it known which mappings end, whatever the order of aliased items.
        for (index, item) in
            items.iter().enumerate().filter(|(_, item)| item.map_type.has(MapType::FROM))
        {
            if let Some(id) = plan.resolved[index].entry {
                self.copy_back(index, item, id, plan);
            }
        }
        for position in 0..plan.parts.len() {
            let (index, id) = plan.parts[position];
            if items[index].map_type.has(MapType::FROM) {
                self.copy_back(index, &items[index], id, plan);
            }
        }
    }

    #[inline(always)]
    fn copy_back(&mut self, index: usize, item: &Item, id: EntryId, plan: &mut Plan<H>) {
        let (entry, epoch) = self.entry_and_epoch(id);
        let is_ending = entry.marks(epoch) & mark::ENDING != 0;
        if is_ending || item.map_type.has(MapType::ALWAYS) {
            plan.push_copy(StepKind::ToHost, index, item, entry, (!is_ending).then_some(id));
        }
    }

    #[inline(always)]
    fn release_privates(&mut self, plan: &mut Plan<H>) {
        while let Some((shard, block)) = plan.privates.pop() {
            plan.surplus.extend(self.shard(shard).heap.release(block));
        }
    }
}
