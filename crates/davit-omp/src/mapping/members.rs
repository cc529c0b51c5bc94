//! The [fast path](super::fast_path) for the members of a struct or a Fortran descriptor.
//!
//! Compilers list the whole, and then its parts and the objects that its pointers lead to. So the
//! parts need no lookup and no count: they lie in the entry of the item before them. `always`
//! copies and attachments cannot be undone, and wait until the whole list has been accepted.

use super::attach::{Attachment, POINTER_BYTES};
use super::entry::{EntryId, mark};
use super::fast_path::{BASIC_BITS, LARGEST_COPY_BYTES, copy_new};
use super::{Heap, Locked, MapType, Plan, RawList, Step, StepKind};
use crate::Site;

impl<H: Heap> Locked<'_, H> {
    /// Takes the items from `first` on that lie, or whose pointers lie, in an entry that the region
    /// has counted. Returns the position after them, or `None` if the region needs the planner.
    #[inline(never)]
    #[expect(clippy::too_many_arguments)]
    pub(super) fn enter_members(
        &mut self,
        list: &impl RawList,
        first: usize,
        parent: EntryId,
        site: Site,
        plan: &mut Plan<H>,
        words: &mut Vec<u64>,
        copy: impl Fn(&Step),
    ) -> Option<usize> {
        let entry = self.entry(parent);
        let (mapping, is_new) = (entry.mapping, entry.marks & mark::CREATED != 0);
        let holds = |begin, bytes| {
            (mapping.begin..mapping.end).contains(&begin) && bytes <= mapping.end - begin
        };
        for position in first..list.count() {
            let item = list.item(position);
            let has = |bits| item.map_type.has(bits);
            let is_part = item.map_type.without(BASIC_BITS | MapType::ALWAYS) == MapType::NONE;
            let value = if is_part && holds(item.begin, item.bytes) {
                if has(MapType::ALWAYS) && has(MapType::FROM)
                    || has(MapType::PRESENT) && is_new && !list.waives_present(position)
                {
                    return None;
                }
                let device = mapping.translate(item.begin);
                if item.bytes == 0 {
                } else if is_new {
                    copy_new(&item, parent, device, plan, &copy);
                } else if has(MapType::ALWAYS) && has(MapType::TO) {
                    if item.bytes > LARGEST_COPY_BYTES {
                        return None;
                    }
                    plan.always_copies.push(Step::of_item(
                        StepKind::ToDevice,
                        &item,
                        parent,
                        device,
                    ));
                }
                mapping.translate(item.base)
            } else if item.map_type.without(BASIC_BITS) == MapType::POINTER_AND_OBJECT
                && holds(item.base, POINTER_BYTES)
            {
                let object = self.map_fast(|| list.object(position), site, plan, &copy)?;
                plan.attachments.push(Attachment {
                    item: item.argument,
                    holder: parent,
                    value: Some(object.base),
                    is_forced: is_new || object.is_new,
                });
                object.base
            } else {
                return (position > first).then_some(position);
            };
            if has(MapType::PARAMETER) {
                words.push(value as u64);
            }
        }
        Some(list.count())
    }

    /// Makes the `always` copies and then the attachments, as the planner would.
    #[inline(never)]
    pub(super) fn finish_members(
        &mut self,
        list: &impl RawList,
        plan: &Plan<H>,
        copy: impl Fn(&Step),
    ) {
        self.copy_around_attachments(&plan.always_copies, &copy);
        for &Attachment { item, holder, value, is_forced } in &plan.attachments {
            let (entry, pointer) = (self.entry(holder), list.item(item as usize).base);
            if entry.attach(pointer, pointer + POINTER_BYTES, value, is_forced)
                && let Some(value) = value
            {
                let device = entry.mapping.translate(pointer);
                copy(&Step::pointer(item as usize, value, device, Some(holder)));
            }
        }
    }

    /// Ends the attachments of the entries that the region made, after its copies back.
    #[inline(never)]
    pub(super) fn copy_back_and_detach(&mut self, plan: &Plan<H>, copy: impl Fn(&Step)) {
        self.copy_around_attachments(&plan.steps, copy);
        for claim in &plan.created {
            self.entry(claim.entry).attachments.iter_mut().for_each(|records| records.clear());
        }
    }

    #[inline(always)]
    fn copy_around_attachments(&mut self, steps: &[Step], copy: impl Fn(&Step)) {
        for step in steps {
            match step.pin.and_then(|id| self.entry(id).attachments.as_deref()) {
                Some(attachments) => step.split_around(attachments, |part| copy(&part)),
                None => copy(step),
            }
        }
    }
}
