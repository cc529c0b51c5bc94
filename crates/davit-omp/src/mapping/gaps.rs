//! The gaps between the mapped members of a struct.
//!
//! The members share one block, so that their offsets hold on the device. What lies between them
//! has storage there but no value, and copying the whole struct back must leave it alone.

use super::index::{Index, Span};
use super::{Heap, Item, Locked, MapType, Plan, Role};

/// The value that marks a gap among an entry's attachments. No pointer is attached to it.
pub(super) const GAP: usize = usize::MAX;

pub(super) fn add_gap(records: &mut Index<usize>, begin: usize, end: usize) {
    if begin < end {
        records.insert(Span { begin, end, value: GAP });
    }
}

impl<H: Heap> Locked<'_, H> {
    /// Records the gaps of the new entries, after their attachments.
    #[inline(never)]
    pub(super) fn record_gaps(&mut self, items: &[Item], plan: &mut Plan<H>) {
        let Plan { created, resolved, members, .. } = plan;
        let spans_members = |item: &Item| item.map_type.has(MapType::MEMBERS);
        for claim in created.iter().filter(|claim| spans_members(&items[claim.item as usize])) {
            let entry = self.entry(claim.entry);
            let own = items.iter().zip(&*resolved).filter(|(item, resolved)| {
                resolved.entry == Some(claim.entry)
                    && item.role == Role::Map
                    && !spans_members(item)
            });
            let pointers = entry.attachments.iter().flat_map(|records| records.all_after(0));
            members.clear();
            members.extend(own.map(|(item, _)| (item.begin, item.end())).filter(|it| it.0 < it.1));
            members.extend(pointers.map(|pointer| (pointer.begin, pointer.end)));
            members.push((entry.mapping.end, entry.mapping.end));
            members.sort_unstable();
            let mut next = entry.mapping.begin;
            for &(begin, end) in &*members {
                if next < begin {
                    add_gap(entry.attachments.get_or_insert_default(), next, begin);
                }
                next = next.max(end);
            }
        }
    }
}
