//! Planning the exit from a region or a data environment, and updates.

use super::entry::{EntryId, mark};
use super::plan::{Claim, Resolved};
use super::table::{Found, Stop, shards_of};
use super::{Heap, Item, Locked, MapType, Plan, Refusal, Role, StepKind, Table};

impl<H: Heap> Table<H> {
    /// Unmaps the items of a data construct. Those that are not mapped are ignored.
    #[inline(always)]
    pub fn exit(
        &self,
        items: &[Item],
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<Locked<'_, H>, Box<Refusal>> {
        let (mut locked, ()) = self.transact(0, |locked| {
            plan.restart();
            plan.resolved.clear();
            for (index, item) in items.iter().enumerate() {
                let is_counted = matches!(item.role, Role::Map | Role::Holder);
                let id =
                    if is_counted { locked.find_mapped(index, item, unified, plan)? } else { None };
                plan.resolved.push(locked.resolve(item, id)?);
                id.map_or(Ok(()), |id| locked.prepare_release(item, id))?;
            }
            Ok(())
        })?;
        locked.release(items, plan);
        Ok(locked)
    }

    /// Unmaps what `enter` resolved for a region, with the same items and plan.
    #[inline(always)]
    pub fn leave(&self, items: &[Item], plan: &mut Plan<H>) -> Result<Locked<'_, H>, Box<Refusal>> {
        plan.restart();
        let (mut locked, ()) = self.transact(plan.shards, |locked| {
            for (item, resolved) in items.iter().zip(&mut plan.resolved) {
                let Some(id) = resolved.entry else { continue };
                let entry = locked.entry(id);
                if entry.generation != resolved.generation {
                    // Another thread deleted it while the region ran.
                    resolved.entry = None;
                } else if entry.in_transit {
                    return Err(Stop::Wait);
                } else {
                    locked.prepare_release(item, id)?;
                }
            }
            Ok(())
        })?;
        locked.release_privates(plan);
        locked.release(items, plan);
        Ok(locked)
    }

    /// Copies the items in the direction of their map types. Those that are not mapped are ignored.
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
                let moves =
                    item.role == Role::Map && item.map_type.has(MapType::TO | MapType::FROM);
                if !moves {
                    plan.resolved.push(Resolved::unmapped(item));
                    continue;
                }
                let id = locked.find_mapped(index, item, unified, plan)?;
                plan.resolved.push(locked.resolve(item, id)?);
                for (direction, kind) in
                    [(MapType::TO, StepKind::ToDevice), (MapType::FROM, StepKind::ToHost)]
                {
                    if let Some(id) = id.filter(|_| item.map_type.has(direction)) {
                        locked.plan_copy(plan, kind, index, item, id);
                    }
                }
            }
            Ok(())
        })?;
        Ok(locked)
    }
}

impl<H: Heap> Locked<'_, H> {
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
            _ => self.note_unmapped(index, item, found, plan).map(|()| None),
        }
    }

    #[cold]
    fn note_unmapped(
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
        plan.overhangs.extend(part.map(|mapping| (index, mapping)));
        Ok(())
    }

    /// If the item may end the mapping, waits for copies in flight and locks all that lists it.
    #[inline(always)]
    fn prepare_release(&mut self, item: &Item, id: EntryId) -> Result<(), Stop> {
        let entry = self.entry(id);
        let mapping = &entry.mapping;
        let may_end = (mapping.count <= 1 || item.map_type.has(MapType::DELETE))
            && mapping.holds <= 1
            && mapping.is_counted();
        if !may_end {
            return Ok(());
        }
        if entry.pins > 0 {
            return Err(Stop::Wait);
        }
        let shards = shards_of(mapping.reach());
        self.lock_each(shards)
    }

    #[inline(always)]
    fn release(&mut self, items: &[Item], plan: &mut Plan<H>) {
        let mut may_copy = false;
        for (index, (item, resolved)) in items.iter().zip(&plan.resolved).enumerate() {
            let Some(id) = resolved.entry else { continue };
            let (entry, visit) = self.visit(id);
            if !entry.is_counted_by(item) {
                continue;
            }
            entry.count_down(visit, item.map_type);
            let mapping = &entry.mapping;
            let ends = mapping.count == 0 && mapping.holds == 0 && mapping.is_counted();
            if ends && entry.mark(visit, mark::DOOMED) {
                plan.doomed.push(Claim { entry: id, item: index as u32 });
            }
            may_copy |= ends || item.map_type.has(MapType::ALWAYS);
        }
        // Only now is it known which mappings end, whatever the order of aliased items.
        for (index, item) in items.iter().enumerate().filter(|_| may_copy) {
            let Some(id) = plan.resolved[index].entry else { continue };
            let (entry, visit) = self.visit(id);
            let is_due =
                entry.marks(visit) & mark::DOOMED != 0 || item.map_type.has(MapType::ALWAYS);
            if is_due && item.map_type.has(MapType::FROM) && item.role == Role::Map {
                self.plan_copy(plan, StepKind::ToHost, index, item, id);
            }
        }
    }

    #[inline(always)]
    pub(super) fn release_privates(&mut self, plan: &mut Plan<H>) {
        while let Some((shard, block)) = plan.privates.pop() {
            plan.surplus.extend(self.shard(shard).heap.release(block));
        }
    }
}
