//! The [fast path](super::fast_path) for a region that is being observed.
//!
//! It makes the same decisions and leaves the same entries. But observers are told of each copy
//! before it is made, and with no lock held. So the copies are listed instead of made, and the
//! entries are protected as the planner's are after [`Locked::detach`], until the phase is settled.

use std::cell::RefCell;

use super::entry::EntryId;
use super::{Change, ChangeKind, Heap, Item, Locked, Plan, RawList, Role, Step, StepKind, Table};
use crate::Site;

/// The entry or the exit of a region on the fast path, in the terms of the planner: by the positions
/// of decoded items, not those of the compiler's list.
#[derive(Default)]
pub(crate) struct FastPhase {
    /// The copies to make.
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
    /// The entry of each change.
    entries: Vec<EntryId>,
    /// Scratch space: the region's entries in the order of their host addresses.
    by_address: Vec<Counted>,
    is_exit: bool,
}

/// An entry that the region has counted.
struct Counted {
    begin: usize,
    entry: EntryId,
    /// The argument that it was made for, if it is new.
    creator: Option<u32>,
}

impl<H: Heap> Table<H> {
    /// As [`enter_fast`](Self::enter_fast). `items` is the same list, decoded. If the region is
    /// entered, the caller makes the phase's copies and calls [`settle_fast`](Self::settle_fast).
    pub fn enter_fast_observed(
        &self,
        (list, items): (&impl RawList, &[Item]),
        site: Site,
        plan: &mut Plan<H>,
        words: &mut Vec<u64>,
        phase: &mut FastPhase,
    ) -> bool {
        let note = note_steps(items, &mut phase.steps);
        let Some(mut locked) = self.lock_and_enter_fast(list, site, plan, words, note) else {
            return false;
        };
        phase.is_exit = false;
        locked.list_fast_changes(items, plan, phase);
        locked.protect_fast(plan, phase, true);
        true
    }

    /// As [`leave_fast`](Self::leave_fast), with the phase that the region was entered with. If it
    /// is left, the caller makes the copies and calls [`settle_fast`](Self::settle_fast).
    pub fn leave_fast_observed(
        &self,
        items: &[Item],
        plan: &Plan<H>,
        phase: &mut FastPhase,
    ) -> bool {
        let mut locked = self.lock_keeping_cache(plan.shards);
        if !locked.leave_fast(plan, note_steps(items, &mut phase.steps)) {
            return false;
        }
        phase.is_exit = true;
        plan.created.iter().for_each(|claim| locked.entry(claim.entry).mapping.count = 0);
        for (change, &entry) in phase.changes.iter_mut().zip(&phase.entries) {
            change.mapping = locked.entry(entry).mapping;
            if change.kind == ChangeKind::Created {
                change.kind = ChangeKind::Removed;
            }
        }
        locked.protect_fast(plan, phase, true);
        true
    }

    /// Ends a phase whose copies have been made.
    pub fn settle_fast(&self, plan: &Plan<H>, phase: &FastPhase) {
        if plan.created.is_empty() && phase.steps.is_empty() {
            return;
        }
        let mut locked = self.lock_keeping_cache(plan.shards);
        locked.protect_fast(plan, phase, false);
        if phase.is_exit {
            plan.created.iter().for_each(|claim| locked.cache_entry(claim.entry));
        }
    }
}

/// Empties `steps`, and gives a function that adds one.
fn note_steps<'a>(items: &'a [Item], steps: &'a mut Vec<Step>) -> impl Fn(&Step) + 'a {
    steps.clear();
    let steps = RefCell::new(steps);
    move |step| {
        // An argument that names a pointer and its object is decoded into several items.
        let role = if step.kind == StepKind::WritePointer { Role::Attach } else { Role::Map };
        let first = items.partition_point(|item| item.argument < step.item);
        let of_argument = items[first..].iter().take_while(|item| item.argument == step.item);
        let offset = of_argument.into_iter().position(|item| item.role == role).unwrap_or(0);
        steps.borrow_mut().push(Step { item: (first + offset) as u32, ..*step });
    }
}

impl<H: Heap> Locked<'_, H> {
    fn list_fast_changes(&mut self, items: &[Item], plan: &Plan<H>, phase: &mut FastPhase) {
        let FastPhase { changes, entries, by_address, .. } = phase;
        let created = plan.created.iter().map(|claim| (claim.entry, Some(claim.item)));
        let found = plan.counted.iter().map(|reference| (reference.entry, None));
        by_address.clear();
        by_address.extend(created.chain(found).map(|(entry, creator)| Counted {
            begin: self.entry(entry).mapping.begin,
            entry,
            creator,
        }));
        by_address.sort_unstable_by_key(|counted| counted.begin);

        changes.clear();
        entries.clear();
        for (position, item) in items.iter().enumerate() {
            // The fast path takes an item only if it starts within an entry that has been counted.
            if matches!(item.role, Role::Map | Role::Holder)
                && let Some(counted) =
                    by_address[..by_address.partition_point(|it| it.begin <= item.begin)].last()
            {
                let is_creator = item.role == Role::Map && counted.creator == Some(item.argument);
                let kind = if is_creator { ChangeKind::Created } else { ChangeKind::Found };
                let mapping = self.entry(counted.entry).mapping;
                changes.push(Change { item: position, kind, mapping });
                entries.push(counted.entry);
            }
        }
    }

    /// Makes other constructs wait for the region's own entries, and keeps those that it copies
    /// into from being removed; or undoes that.
    fn protect_fast(&mut self, plan: &Plan<H>, phase: &FastPhase, is_protected: bool) {
        let own = plan.created.iter().map(|claim| claim.entry);
        self.set_entries_in_flight(own, &phase.steps, is_protected);
    }
}
