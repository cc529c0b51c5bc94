//! Planning the entry to a region or a data environment.

use super::entry::{Count, EntryId, mark};
use super::heap::Stock;
use super::plan::{Reference, Resolved};
use super::search::Found;
use super::slab::Slab;
use super::table::{Stop, shard_of};
use super::{
    Heap, Item, Lifetime, Locked, MapType, Mapping, Plan, Refusal, Role, Step, StepKind, Table,
};
use crate::Site;

/// The items of a construct that is being entered.
#[derive(Clone, Copy)]
struct Entering<'a> {
    items: &'a [Item],
    site: Site,
    unified: bool,
    /// The items that get a device copy though memory is unified, as if they had `close`.
    copied: &'a [u32],
}

/// The storage that one new entry covers, and the item that it is named after.
#[derive(Clone, Copy)]
struct Extent {
    begin: usize,
    end: usize,
    align: usize,
    item: usize,
}

impl Extent {
    #[inline(always)]
    fn of(index: usize, item: &Item) -> Self {
        Self { begin: item.begin, end: item.end(), align: item.alignment(), item: index }
    }
}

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
        let (mut has_overlaps, mut copied) = (false, Vec::new());
        loop {
            let attempted = self.transact(
                0,
                #[inline(always)]
                |locked| {
                    plan.restart();
                    plan.resolved.clear();
                    plan.counted.clear();
                    plan.stock.forget_shortfalls();
                    plan.copies_back_always = false;
                    let entering = Entering { items, site, unified, copied: &copied };
                    locked.enter(entering, has_overlaps, plan).inspect_err(|stop| {
                        has_overlaps |= matches!(stop, Stop::Overlaps);
                        if let Stop::NeedsCopy(item) = stop {
                            copied.push(*item);
                        }
                        locked.undo(plan);
                    })
                },
            );
            let (mut locked, ()) = attempted.inspect_err(|_| plan.stock = Stock::default())?;
            if !plan.stock.is_short() {
                plan.stock.empty_into(&mut plan.surplus);
                plan.shards = locked.shards();
                return Ok(locked);
            }
            locked.undo(plan);
            drop(locked);
            if let Err((item, cause)) = plan.stock.refill(&self.driver) {
                plan.stock = Stock::default();
                return Err(Refusal::NoMemory { item, cause }.into());
            }
        }
    }
}

impl<H: Heap> Locked<'_, H> {
    /// Items are taken one by one until two new ones turn out to overlap. Then the construct
    /// starts again, with `has_overlaps`, and is seen as a whole.
    #[inline(always)]
    fn enter(
        &mut self,
        entering: Entering<'_>,
        has_overlaps: bool,
        plan: &mut Plan<H>,
    ) -> Result<(), Stop> {
        let Entering { items, site, .. } = entering;
        let together =
            if has_overlaps { self.create_together(entering, plan)? } else { Vec::new() };
        let (mut has_lookups, mut attaches) = (false, MapType::NONE);
        let mut has_members = false;
        for (index, item) in items.iter().enumerate() {
            has_members |= item.map_type.has(MapType::MEMBERS);
            let mut resolved = Resolved::unmapped(item);
            if item.role == Role::Attach {
                attaches = attaches | item.map_type | MapType::ATTACH;
            } else if item.takes_storage() {
                let id = match together.get(index) {
                    Some(&id) => id,
                    None => match self.look_up(index, item, &entering)? {
                        Wanted::Entry(id) => Some(id),
                        Wanted::New => {
                            Some(self.create(Extent::of(index, item), items, site, plan)?)
                        }
                        Wanted::Nothing => None,
                    },
                };
                match id {
                    Some(id) => resolved = self.refer(index, item, id, plan)?,
                    None => has_lookups = true,
                }
            } else {
                has_lookups |= item.role != Role::Literal;
            }
            plan.resolved.push(resolved);
        }
        if has_lookups {
            self.enter_lookups(entering, plan)?;
        }
        // What follows cannot be undone.
        if plan.stock.is_short() {
            return Ok(());
        }
        // Last, since the copies would overwrite the pointers.
        let is_forced = attaches.has(MapType::ALWAYS | MapType::POINTER_AND_OBJECT);
        if is_forced || attaches != MapType::NONE && !plan.created.is_empty() {
            self.attach_all(items, entering.unified, plan)?;
        }
        if has_members {
            self.record_gaps(items, plan);
        }
        Ok(())
    }

    #[inline(always)]
    fn look_up(
        &mut self,
        index: usize,
        item: &Item,
        entering: &Entering<'_>,
    ) -> Result<Wanted, Stop> {
        let Entering { unified, copied, .. } = *entering;
        const SPECIAL_BITS: MapType = MapType(MapType::PRESENT.0 | MapType::CLOSE.0);
        match self.find(item.begin, item.checked_end(index)?)? {
            Found::Within(id) if !item.map_type.has(MapType::PRESENT) => Ok(Wanted::Entry(id)),
            Found::Nothing if !unified && !item.map_type.has(SPECIAL_BITS) && item.base != 0 => {
                Ok(Wanted::New)
            }
            found => self.look_up_special(index, item, found, unified, copied),
        }
    }

    /// The cases of [`Self::look_up`] with `present`, `close`, unified memory or a partial overlap.
    #[inline(never)]
    fn look_up_special(
        &mut self,
        index: usize,
        item: &Item,
        found: Found,
        unified: bool,
        copied: &[u32],
    ) -> Result<Wanted, Stop> {
        let has = |bits| item.map_type.has(bits);
        let refusal = match found {
            Found::Within(id) | Found::Partly(id) if self.is_new(id) => return Err(Stop::Overlaps),
            Found::Within(id) => return Ok(Wanted::Entry(id)),
            Found::Partly(id) if has(MapType::IMPLICIT) || item.role == Role::Holder => {
                return Ok(Wanted::Entry(id));
            }
            Found::Partly(id) if self.entry(id).in_transit => return Err(Stop::Wait),
            Found::Partly(id) if has(MapType::PRESENT) => {
                Refusal::NotPresent { item: index, part: Some(self.entry(id).mapping) }
            }
            Found::Partly(id) => Refusal::Extends { item: index, existing: self.entry(id).mapping },
            Found::Nothing if copied.contains(&(index as u32)) => return Ok(Wanted::New),
            Found::Nothing if unified && !has(MapType::CLOSE) => return Ok(Wanted::Nothing),
            Found::Nothing if has(MapType::PRESENT) => {
                Refusal::NotPresent { item: index, part: None }
            }
            Found::Nothing if item.base == 0 && has(MapType::TO | MapType::FROM) => {
                Refusal::Null { item: index }
            }
            Found::Nothing => return Ok(Wanted::New),
        };
        Err(refusal.into())
    }

    #[inline(always)]
    fn create(
        &mut self,
        extent: Extent,
        items: &[Item],
        site: Site,
        plan: &mut Plan<H>,
    ) -> Result<EntryId, Stop> {
        let Extent { begin, end, align, item } = extent;
        let Item { base, name, .. } = items[item];
        let mut mapping = Mapping {
            begin,
            end,
            base,
            device: 0,
            count: 0,
            holds: 0,
            lifetime: Lifetime::Holder,
            name,
            site,
        };
        let shards = self.lock_mapping(&mapping)?;
        let (home, padding) = (shard_of(begin), begin & (align - 1));
        let heap = (&mut self.shard(home).heap, home);
        let (block, address) = plan.allocate(heap, item, padding + (end - begin), align).unzip();
        mapping.device = address.unwrap_or(0) + padding;
        let claim = self.insert(mapping, block, shards, item);
        plan.created.push(claim);
        Ok(claim.entry)
    }

    /// Looks up every item in the table as it was, then makes one entry for each group of new
    /// items that overlap one another. Returns each item's entry.
    #[cold]
    fn create_together(
        &mut self,
        entering: Entering<'_>,
        plan: &mut Plan<H>,
    ) -> Result<Vec<Option<EntryId>>, Stop> {
        let Entering { items, site, .. } = entering;
        let (mut entries, mut new) = (vec![None; items.len()], Vec::new());
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.takes_storage()) {
            match self.look_up(index, item, &entering)? {
                Wanted::Entry(id) => entries[index] = Some(id),
                Wanted::New => new.push(Extent::of(index, item)),
                Wanted::Nothing => {}
            }
        }
        new.sort_by_key(|extent| extent.begin);
        let mut rest = &new[..];
        while let Some(&(mut union)) = rest.first() {
            let mut members = 1;
            while let Some(next) = rest.get(members).filter(|next| next.begin < union.end) {
                (union.end, union.align) = (union.end.max(next.end), union.align.max(next.align));
                if items[next.item].bytes > items[union.item].bytes {
                    union.item = next.item;
                }
                members += 1;
            }
            let id = self.create(union, items, site, plan)?;
            rest[..members].iter().for_each(|member| entries[member.item] = Some(id));
            rest = &rest[members..];
        }
        Ok(entries)
    }

    /// Counts an item's reference to an entry, and plans its copy if that is due.
    #[inline(always)]
    fn refer(
        &mut self,
        index: usize,
        item: &Item,
        id: EntryId,
        plan: &mut Plan<H>,
    ) -> Result<Resolved, Stop> {
        let (entry, epoch) = self.entry_and_epoch(id);
        if entry.in_transit {
            return Err(Stop::Wait);
        }
        let is_new = entry.marks(epoch) & mark::CREATED != 0;
        if is_new && item.role == Role::Map {
            entry.mapping.lifetime = Lifetime::Counted;
        }
        let count = Count::named_by(item.map_type.without(MapType::DELETE));
        if entry.is_counted_by(item) && plan.note_reference(entry, epoch, id, index, count) {
            entry.count_up(count);
        }
        let is_always = item.map_type.has(MapType::ALWAYS);
        if is_new || is_always {
            plan.copies_back_always |= is_always;
            if item.map_type.has(MapType::TO) {
                plan.push_copy(StepKind::ToDevice, index, item, entry, (!is_new).then_some(id));
            }
        }
        Ok(Resolved { base: entry.mapping.translate(item.base), entry: Some(id) })
    }

    /// Resolves the items that create no entry. They come last, since they may refer to new ones.
    #[inline(never)]
    fn enter_lookups(&mut self, entering: Entering<'_>, plan: &mut Plan<H>) -> Result<(), Stop> {
        for (index, item) in entering.items.iter().enumerate() {
            let id = match item.role {
                Role::Attach | Role::Literal => continue,
                Role::Private | Role::PrivatePointer => {
                    self.create_private(index, item, plan)?;
                    continue;
                }
                _ if plan.resolved[index].entry.is_some() => continue,
                _ if item.bytes == 0 => self.find_pointee(item.begin)?,
                _ => self.find(item.begin, item.checked_end(index)?)?.entry(),
            };
            if let Some(id) = id {
                plan.resolved[index] = self.refer(index, item, id, plan)?;
            } else if item.map_type.has(MapType::PRESENT) && !entering.unified {
                return Err(Refusal::NotPresent { item: index, part: None }.into());
            }
        }
        Ok(())
    }

    fn create_private(
        &mut self,
        index: usize,
        item: &Item,
        plan: &mut Plan<H>,
    ) -> Result<(), Stop> {
        let is_pointer = item.role == Role::PrivatePointer;
        let original = if is_pointer {
            Item { begin: item.pointer, base: item.pointer, ..*item }
        } else {
            *item
        };
        let (host, align) = (original.begin, original.alignment());
        let (shard, padding) = (shard_of(host), host & (align - 1));
        self.lock(shard)?;
        let (heap, bytes) =
            ((&mut self.shard(shard).heap, shard), item.bytes.saturating_add(padding));
        let Some((block, address)) = plan.allocate(heap, index, bytes, align) else {
            return Ok(());
        };
        plan.privates.push((shard, block));
        let device = address + padding;
        plan.resolved[index].base = device.wrapping_add(original.base.wrapping_sub(host));
        if item.bytes > 0 && (is_pointer || item.map_type.has(MapType::TO)) {
            let kind = StepKind::ToDevice;
            plan.push(Step {
                host,
                device,
                bytes: item.bytes,
                pin: None,
                item: index as u32,
                kind,
            });
        }
        if is_pointer {
            let pointee = self.find_pointee(item.begin)?;
            plan.push(Step::pointer(index, self.resolve(item, pointee)?.base, device, None));
        }
        Ok(())
    }

    pub(super) fn uncount(&mut self, references: &[Reference]) {
        for reference in references {
            self.entry(reference.entry).count_down(reference.count);
        }
    }

    #[cold]
    fn undo(&mut self, plan: &mut Plan<H>) {
        self.uncount(&plan.counted);
        for claim in plan.created.drain(..) {
            self.remove(claim.entry).into_iter().for_each(|chunk| plan.stock.keep(chunk));
        }
        for (shard, block) in plan.privates.drain(..) {
            self.shard(shard).heap.release(block).into_iter().for_each(|it| plan.stock.keep(it));
        }
        plan.slab.iter_mut().for_each(Slab::rewind);
    }
}

/// What an item needs.
enum Wanted {
    Entry(EntryId),
    New,
    /// It stays in unified memory.
    Nothing,
}
