//! Planning pointer attachment: making the device copy of a pointer lead to device memory.

use super::entry::EntryId;
use super::index::Span;
use super::search::Found;
use super::table::Stop;
use super::{Heap, Item, Locked, MapType, Plan, Role, Step, StepKind};

pub(super) const POINTER_BYTES: usize = size_of::<usize>();

/// An attachment that has been decided on.
#[derive(Clone, Copy)]
pub(super) struct Attachment {
    item: u32,
    holder: EntryId,
    /// `None` if the pointer leads to nothing mapped, and gets its host value back.
    value: Option<usize>,
    /// It is written even if it was attached to the same address before.
    is_forced: bool,
}

impl<H: Heap> Locked<'_, H> {
    /// Decides on every attachment before it records any, since records cannot be undone.
    #[inline(never)]
    pub(super) fn attach_all(&mut self, items: &[Item], plan: &mut Plan<H>) -> Result<(), Stop> {
        plan.attachments.clear();
        for (index, item) in items.iter().enumerate().filter(|(_, item)| item.role == Role::Attach)
        {
            if let Some(device) = private_capture(item, items, plan) {
                let pointee = self.find_pointee(item.begin)?;
                plan.push(Step::pointer(index, self.resolve(item, pointee)?.base, device, None));
            } else if let Found::Within(holder) = self.find(item.pointer, pointer_end(item))? {
                self.resolve(item, Some(holder))?;
                // The pointee is nearly always the item before.
                let before =
                    index.checked_sub(1).filter(|&before| items[before].begin == item.begin);
                let pointee = match before.and_then(|before| plan.resolved[before].entry) {
                    Some(id) => Some(id),
                    None => self.find_pointee(item.begin)?,
                };
                let value = pointee.and(Some(self.resolve(item, pointee)?.base));
                let is_forced = pointee.is_some_and(|id| {
                    item.map_type.has(MapType::ALWAYS) || self.is_new(holder) || self.is_new(id)
                });
                if is_forced || item.map_type.has(MapType::POINTER_AND_OBJECT) {
                    plan.attachments.push(Attachment {
                        item: index as u32,
                        holder,
                        value,
                        is_forced,
                    });
                }
            }
        }
        for position in 0..plan.attachments.len() {
            let attachment = plan.attachments[position];
            self.record(&items[attachment.item as usize], attachment, plan);
        }
        Ok(())
    }

    fn record(&mut self, item: &Item, attachment: Attachment, plan: &mut Plan<H>) {
        let Attachment { holder, value, is_forced, .. } = attachment;
        let pin = (!self.is_new(holder)).then_some(holder);
        let entry = self.entry(holder);
        let (begin, end) = (item.pointer, pointer_end(item));
        let record = value.map(|value| Span { begin, end, value });
        let records = entry.attachments.get_or_insert_default();
        while let Some(old) = records.first_after(begin).filter(|old| old.begin < end) {
            if Some(old) == record && !is_forced {
                return;
            }
            records.remove(old.end);
        }
        record.into_iter().for_each(|record| records.insert(record));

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
    item.pointer.saturating_add(item.bytes.max(POINTER_BYTES))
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
