//! Planning pointer attachment: making the device copy of a pointer lead to device memory.

use super::entry::{Entry, EntryId};
use super::gaps::{GAP, add_gap};
use super::index::Span;
use super::search::Found;
use super::table::Stop;
use super::{Heap, Item, Locked, MapType, Plan, Role, Step, StepKind};

pub(super) const POINTER_BYTES: usize = size_of::<usize>();

/// An attachment that has been decided on.
#[derive(Clone, Copy)]
pub(super) struct Attachment {
    pub item: u32,
    pub holder: EntryId,
    /// `None` if the pointer leads to nothing mapped, and gets its host value back.
    pub value: Option<usize>,
    /// It is written even if it was attached to the same address before.
    pub is_forced: bool,
}

impl<Block> Entry<Block> {
    /// Records the device value of the pointer in a host range, and says whether to write it.
    #[inline(always)]
    pub fn attach(
        &mut self,
        begin: usize,
        end: usize,
        value: Option<usize>,
        is_forced: bool,
    ) -> bool {
        let record = value.map(|value| Span { begin, end, value });
        let records = self.attachments.get_or_insert_default();
        while let Some(old) = records.first_after(begin).filter(|old| old.begin < end) {
            if Some(old) == record {
                return is_forced;
            }
            records.remove(old.end);
            if old.value == GAP {
                add_gap(records, old.begin, begin);
                add_gap(records, end, old.end);
            }
        }
        if let Some(record) = record {
            records.insert(record);
        }
        true
    }
}

impl<H: Heap> Locked<'_, H> {
    /// Decides on every attachment before it records any, since records cannot be undone.
    #[inline(never)]
    pub(super) fn attach_all(
        &mut self,
        items: &[Item],
        unified: bool,
        plan: &mut Plan<H>,
    ) -> Result<(), Stop> {
        plan.attachments.clear();
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.role == Role::Attach)
        {
            if let Some(device) = private_capture(item, items, plan) {
                let pointee = self.find_target(item)?;
                plan.push(Step::pointer(index, self.resolve(item, pointee)?.base, device, None));
            } else if let Found::Within(holder) = self.find(item.pointer, pointer_end(item))? {
                self.resolve(item, Some(holder))?;
                // The pointee is nearly always the item before.
                let before =
                    index.checked_sub(1).filter(|&before| items[before].begin == item.begin);
                let pointee = match before.and_then(|before| plan.resolved[before].entry) {
                    Some(id) => Some(id),
                    None => self.find_target(item)?,
                };
                let value = pointee.and(Some(self.resolve(item, pointee)?.base));
                let is_forced = pointee.is_some_and(|id| {
                    item.map_type.has(MapType::ALWAYS) || self.is_new(holder) || self.is_new(id)
                });
                // An earlier region may have attached a capture to storage that has gone.
                let is_stale = is_capture(item) && self.is_attached(holder, item.pointer);
                // The pointee stays in unified memory, but a `declare target` pointer may have a copy.
                let is_in_place = unified && pointee.is_none() && !self.is_new(holder);
                if is_forced
                    || is_stale
                    || is_in_place
                    || item.map_type.has(MapType::POINTER_AND_OBJECT)
                {
                    plan.attachments.push(Attachment {
                        item: index as u32,
                        holder,
                        value,
                        is_forced,
                    });
                }
            } else if let Some(lambda) = lambda_in_place(item, items, plan)
                && self.find_target(item)?.is_some()
            {
                return Err(Stop::NeedsCopy(lambda as u32));
            }
        }
        for position in 0..plan.attachments.len() {
            let attachment = plan.attachments[position];
            self.record(&items[attachment.item as usize], attachment, plan);
        }
        Ok(())
    }

    fn is_attached(&mut self, holder: EntryId, pointer: usize) -> bool {
        let records = self.entry(holder).attachments.as_ref();
        records.and_then(|it| it.first_after(pointer)).is_some_and(|it| it.begin <= pointer)
    }

    /// The mapping that a pointer is to lead to. A part of a captured variable is enough.
    fn find_target(&mut self, item: &Item) -> Result<Option<EntryId>, Stop> {
        if is_capture(item)
            && item.begin < item.end()
            && let Some(id) = self.find(item.begin, item.end())?.entry()
        {
            return Ok(Some(id));
        }
        self.find_pointee(item.begin)
    }

    fn record(&mut self, item: &Item, attachment: Attachment, plan: &mut Plan<H>) {
        let Attachment { holder, value, is_forced, .. } = attachment;
        let pin = (!self.is_new(holder)).then_some(holder);
        let entry = self.entry(holder);
        let (begin, end) = (item.pointer, pointer_end(item));
        if !entry.attach(begin, end, value, is_forced) {
            return;
        }
        let device = entry.mapping.translate(begin);
        let write =
            Step::pointer(attachment.item as usize, value.unwrap_or(item.base), device, pin);
        plan.push(write);
        if end - begin > POINTER_BYTES {
            // The bounds of a Fortran descriptor go with its address.
            let (host, device) = (begin + POINTER_BYTES, device + POINTER_BYTES);
            plan.push(Step { host, device, bytes: end - host, kind: StepKind::ToDevice, ..write });
        }
    }
}

fn pointer_end(item: &Item) -> usize {
    let bytes = if is_capture(item) { 0 } else { item.bytes };
    item.pointer.saturating_add(bytes.max(POINTER_BYTES))
}

fn is_capture(item: &Item) -> bool {
    item.map_type.has(MapType::LITERAL)
}

/// The position of the item with this role that is a capture's lambda.
fn lambda_of(capture: &Item, role: Role, items: &[Item]) -> Option<usize> {
    let holds = |it: &Item| it.role == role && (it.begin..it.end()).contains(&capture.pointer);
    is_capture(capture).then(|| items.iter().position(holds))?
}

/// A capture's lambda, if it has stayed in unified memory, where the host's own must not change.
fn lambda_in_place<H: Heap>(capture: &Item, items: &[Item], plan: &Plan<H>) -> Option<usize> {
    lambda_of(capture, Role::Map, items).filter(|&index| plan.resolved[index].entry.is_none())
}

/// The device address of a captured reference in the private copy of its lambda.
fn private_capture<H: Heap>(capture: &Item, items: &[Item], plan: &Plan<H>) -> Option<usize> {
    let index = lambda_of(capture, Role::Private, items)?;
    Some(plan.resolved[index].base.wrapping_add(capture.pointer.wrapping_sub(items[index].base)))
}
