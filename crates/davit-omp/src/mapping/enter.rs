//! Planning the entry to a region or a data environment.

use super::entry::{Attachment, EntryId, mark};
use super::plan::{Claim, Resolved};
use super::table::{Found, Stop, shard_of, shards_of};
use super::{
    Heap, Item, Lifetime, Locked, MapType, Mapping, Plan, Refusal, Role, Step, StepKind, Table,
};
use crate::Site;

const POINTER_BYTES: usize = size_of::<usize>();

impl<H: Heap> Table<H> {
    /// Maps the items. With `unified`, storage that is not mapped yet is used where it is.
    #[inline(always)]
    pub fn enter(
        &self,
        items: &[Item],
        site: Site,
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<Locked<'_, H>, Box<Refusal>> {
        let (mut locked, has_pointer_work) = self.transact(0, |locked| {
            let has_pointer_work = locked.look_up(items, unified, plan)?;
            if !plan.absent.is_empty() {
                locked.create(items, site, plan)?;
            }
            Ok(has_pointer_work)
        })?;
        if has_pointer_work {
            locked.create_privates(items, plan)?;
        }
        for (index, item) in items.iter().enumerate() {
            let Some(id) = plan.resolved[index].entry else { continue };
            let (entry, visit) = locked.visit(id);
            if entry.is_counted_by(item) {
                entry.count_up(visit, item.map_type);
            }
            let is_due =
                entry.marks(visit) & mark::CREATED != 0 || item.map_type.has(MapType::ALWAYS);
            if is_due && item.map_type.has(MapType::TO) && item.role == Role::Map {
                locked.plan_copy(plan, StepKind::ToDevice, index, item, id);
            }
        }
        // After the copies, which would overwrite the pointers.
        if has_pointer_work {
            locked.attach_all(items, plan);
        }
        plan.shards = locked.shards();
        Ok(locked)
    }
}

impl<H: Heap> Locked<'_, H> {
    /// Resolves what is mapped, lists what is not, and takes every lock that the construct needs.
    /// Says whether there may be private copies to make or pointers to attach.
    #[inline(always)]
    fn look_up(&mut self, items: &[Item], unified: bool, plan: &mut Plan<H>) -> Result<bool, Stop> {
        plan.restart();
        plan.resolved.clear();
        plan.absent.clear();
        let (mut has_attachments, mut has_pointer_work) = (false, false);
        for (index, item) in items.iter().enumerate() {
            let id = match item.role {
                Role::Map | Role::Holder | Role::Lookup if item.bytes > 0 => {
                    self.look_up_range(index, item, unified, plan)?
                }
                Role::Map | Role::Holder | Role::Lookup => {
                    let id = self.find_pointee(item.begin)?;
                    if id.is_none() && item.map_type.has(MapType::PRESENT) && !unified {
                        return Err(Refusal::NotPresent { item: index, part: None }.into());
                    }
                    id
                }
                Role::Attach => {
                    has_attachments = true;
                    has_pointer_work |=
                        item.map_type.has(MapType::ALWAYS | MapType::POINTER_AND_OBJECT);
                    None
                }
                Role::Private | Role::PrivatePointer => {
                    has_pointer_work = true;
                    self.lock(shard_of(item.begin))?;
                    None
                }
                Role::Literal => None,
            };
            plan.resolved.push(self.resolve(item, id)?);
        }
        has_pointer_work |= has_attachments && !plan.absent.is_empty();
        if has_pointer_work {
            self.lock_pointers(items)?;
        }
        Ok(has_pointer_work)
    }

    #[inline(always)]
    fn look_up_range(
        &mut self,
        index: usize,
        item: &Item,
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<Option<EntryId>, Stop> {
        let map_type = item.map_type;
        match self.find(item.begin, item.checked_end(index)?)? {
            Found::Within(id) => Ok(Some(id)),
            Found::Partly(id) if map_type.has(MapType::IMPLICIT) || item.role != Role::Map => {
                Ok(Some(id))
            }
            Found::Partly(id) => Err(self.refuse_overlap(index, item, id)),
            Found::Nothing
                if item.role == Role::Lookup || unified && !map_type.has(MapType::CLOSE) =>
            {
                Ok(None)
            }
            Found::Nothing if map_type.has(MapType::PRESENT) => {
                Err(Refusal::NotPresent { item: index, part: None }.into())
            }
            Found::Nothing if item.base == 0 && map_type.has(MapType::TO | MapType::FROM) => {
                Err(Refusal::Null { item: index }.into())
            }
            Found::Nothing => {
                self.lock_each(shards_of((
                    item.begin.min(item.base),
                    (item.end() - 1).max(item.base),
                )))?;
                plan.absent.push((item.begin, index as u32));
                Ok(None)
            }
        }
    }

    #[cold]
    fn refuse_overlap(&mut self, index: usize, item: &Item, id: EntryId) -> Stop {
        let entry = self.entry(id);
        if entry.in_transit {
            Stop::Wait
        } else if item.map_type.has(MapType::PRESENT) {
            Refusal::NotPresent { item: index, part: Some(entry.mapping) }.into()
        } else {
            Refusal::Extends { item: index, existing: entry.mapping }.into()
        }
    }

    fn lock_pointers(&mut self, items: &[Item]) -> Result<(), Stop> {
        for item in
            items.iter().filter(|item| matches!(item.role, Role::Attach | Role::PrivatePointer))
        {
            let pointee = self.find_pointee(item.begin)?;
            self.resolve(item, pointee)?;
            if let Found::Within(holder) = self.find_holder(item)? {
                self.resolve(item, Some(holder))?;
            }
        }
        Ok(())
    }

    fn find_holder(&mut self, item: &Item) -> Result<Found, Stop> {
        self.find(item.pointer, item.pointer.saturating_add(item.bytes.max(POINTER_BYTES)))
    }

    /// Makes one entry for each group of absent items that overlap one another.
    #[inline(always)]
    fn create(&mut self, items: &[Item], site: Site, plan: &mut Plan<H>) -> Result<(), Stop> {
        plan.absent.sort_unstable();
        let mut first = 0;
        while let Some(&(begin, leader)) = plan.absent.get(first) {
            let mut leader = leader as usize;
            let (mut end, mut align) = (items[leader].end(), items[leader].alignment());
            let mut last = first + 1;
            while let Some(&(_, next)) = plan.absent.get(last).filter(|(next, _)| *next < end) {
                let (item, so_far) = (&items[next as usize], &items[leader]);
                (end, align) = (end.max(item.end()), align.max(item.alignment()));
                if (item.role == Role::Map, item.bytes) > (so_far.role == Role::Map, so_far.bytes) {
                    leader = next as usize;
                }
                last += 1;
            }
            let lead = begin & (align - 1);
            let (block, address) =
                match self.shard(shard_of(begin)).heap.allocate(lead + (end - begin), align) {
                    Ok(allocated) => allocated,
                    Err(cause) => return Err(Stop::Refused(self.undo(plan, leader, cause))),
                };
            let Item { base, name, role, .. } = items[leader];
            let lifetime = if role == Role::Map { Lifetime::Counted } else { Lifetime::Holder };
            let device = address + lead;
            let mapping =
                Mapping { begin, end, base, device, count: 0, holds: 0, lifetime, name, site };
            let id = self.insert(mapping, Some(block));
            plan.created.push(Claim { entry: id, item: leader as u32 });
            let generation = self.entry(id).generation;
            for &(_, index) in &plan.absent[first..last] {
                let base = mapping.translate(items[index as usize].base);
                plan.resolved[index as usize] = Resolved { base, entry: Some(id), generation };
            }
            first = last;
        }
        if plan.absent.len() < items.len() {
            self.look_up_again(items, plan);
        }
        Ok(())
    }

    /// Items that found nothing, or only an extended range, may match what was just made.
    fn look_up_again(&mut self, items: &[Item], plan: &mut Plan<H>) {
        for (item, resolved) in items.iter().zip(&mut plan.resolved) {
            let id = match item.role {
                Role::Map | Role::Holder | Role::Lookup if item.bytes == 0 => {
                    self.find_pointee(item.begin)
                }
                Role::Map | Role::Holder | Role::Lookup if resolved.entry.is_none() => {
                    self.find(item.begin, item.end()).map(Found::entry)
                }
                _ => continue,
            };
            if let Ok(again) = id.and_then(|id| self.resolve(item, id)) {
                *resolved = again;
            }
        }
    }

    #[cold]
    fn undo(&mut self, plan: &mut Plan<H>, item: usize, cause: davit::Error) -> Box<Refusal> {
        for claim in plan.created.drain(..) {
            plan.surplus.extend(self.remove(claim.entry));
        }
        self.release_privates(plan);
        Box::new(Refusal::NoMemory { item, cause })
    }

    fn create_privates(&mut self, items: &[Item], plan: &mut Plan<H>) -> Result<(), Box<Refusal>> {
        for (index, item) in items.iter().enumerate() {
            let original = match item.role {
                Role::Private => *item,
                Role::PrivatePointer => Item { begin: item.pointer, base: item.pointer, ..*item },
                _ => continue,
            };
            let (shard, align) = (shard_of(item.begin), original.alignment());
            let lead = original.begin & (align - 1);
            let allocated = self.shard(shard).heap.allocate(item.bytes.saturating_add(lead), align);
            let (block, address) = allocated.map_err(|cause| self.undo(plan, index, cause))?;
            plan.privates.push((shard, block));
            let (host, device) = (original.begin, address + lead);
            plan.resolved[index].base = device.wrapping_add(original.base.wrapping_sub(host));
            if item.bytes > 0
                && (item.map_type.has(MapType::TO) || item.role == Role::PrivatePointer)
            {
                let kind = StepKind::ToDevice;
                plan.push(Step {
                    host,
                    device,
                    bytes: item.bytes,
                    entry: None,
                    item: index as u32,
                    kind,
                });
            }
        }
        Ok(())
    }

    fn attach_all(&mut self, items: &[Item], plan: &mut Plan<H>) {
        for (index, item) in items.iter().enumerate() {
            if !matches!(item.role, Role::Attach | Role::PrivatePointer) {
                continue;
            }
            // The locks for these searches were taken before anything changed.
            let pointee = self.find_pointee(item.begin).unwrap_or_default();
            let value = pointee.map_or(item.base, |id| self.entry(id).mapping.translate(item.base));
            let write = |device, entry| Step {
                host: value,
                device,
                bytes: POINTER_BYTES,
                entry,
                item: index as u32,
                kind: StepKind::WritePointer,
            };
            if item.role == Role::PrivatePointer {
                plan.push(write(plan.resolved[index].base, None));
            } else if let Some(device) = private_capture(item, items, plan) {
                plan.push(write(device, None));
            } else if let Ok(Found::Within(holder)) = self.find_holder(item) {
                let step = write(self.entry(holder).mapping.translate(item.pointer), Some(holder));
                self.attach(item, holder, pointee, step, plan);
            }
        }
    }

    fn attach(
        &mut self,
        item: &Item,
        holder: EntryId,
        pointee: Option<EntryId>,
        write: Step,
        plan: &mut Plan<H>,
    ) {
        let Some(pointee) = pointee else {
            // A pointer mapped together with nothing gets its host value, such as null.
            if item.map_type.has(MapType::POINTER_AND_OBJECT) {
                self.entry(holder).attachments.as_mut().map(|all| all.remove(&item.pointer));
                plan.push(write);
            }
            return;
        };
        let is_forced = item.map_type.has(MapType::ALWAYS);
        let is_new = self.is_new(holder) || self.is_new(pointee);
        if !(is_new || is_forced || item.map_type.has(MapType::POINTER_AND_OBJECT)) {
            return;
        }
        let attachment = Attachment { bytes: item.bytes.max(POINTER_BYTES), value: write.host };
        let before =
            self.entry(holder).attachments.get_or_insert_default().insert(item.pointer, attachment);
        if is_new || is_forced || before != Some(attachment) {
            plan.push(write);
            if item.bytes > POINTER_BYTES {
                plan.push(Step {
                    host: item.pointer + POINTER_BYTES,
                    device: write.device + POINTER_BYTES,
                    bytes: item.bytes - POINTER_BYTES,
                    kind: StepKind::ToDevice,
                    ..write
                });
            }
        }
    }
}

/// The device address of a captured reference in the private copy of its lambda.
fn private_capture<H: Heap>(capture: &Item, items: &[Item], plan: &Plan<H>) -> Option<usize> {
    if !capture.map_type.has(MapType::LITERAL) {
        return None;
    }
    let host = capture.pointer;
    let holds =
        |item: &Item| item.role == Role::Private && (item.begin..item.end()).contains(&host);
    let index = items.iter().position(holds)?;
    Some(plan.resolved[index].base.wrapping_add(host.wrapping_sub(items[index].base)))
}
