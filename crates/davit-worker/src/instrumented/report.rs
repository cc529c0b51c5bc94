//! What the judge of an instrumented launch tells of a bad access.

use std::ops::Range;

use davit_check::findings::{DeviceAccess, Fault, Sharing, Unmapped};
use davit_check::hooks::How;
use davit_race::Mark;

use super::Judge;
use crate::block::Fate;
use crate::images;
use crate::memory::{Memory, holder};
use crate::races::{Scene, actor};
use crate::x86_64::fate;

/// A write that has been announced, and that races with another. Many programs let several threads store
/// one value, so it matters what this one turns out to store.
pub(super) struct RacingWrite {
    race: davit_race::Race,
    site: u32,
    access: Range<usize>,
    before: u128,
}

fn value_at(access: &Range<usize>) -> u128 {
    let mut bytes = [0; _];
    // SAFETY: the kernel is about to write these bytes or has just done so, and they fit.
    unsafe { bytes.as_mut_ptr().copy_from(access.start as *const u8, access.len()) };
    u128::from_le_bytes(bytes)
}

impl Judge<'_> {
    /// Call it before anything else, at each event and slow access.
    #[inline]
    pub(super) fn finish_racing_write(&mut self) {
        if let Some(write) = self.racing_write.take().filter(|it| value_at(&it.access) != it.before)
        {
            self.races.note_change(write.race, write.site);
        }
    }

    fn here(&self, site: usize) -> DeviceAccess {
        let actor = actor(self.strands.running.strand.thread());
        DeviceAccess { actor, ..images::access_before(site) }
    }

    pub(super) fn report_overrun(
        &mut self,
        nearest: usize,
        address: usize,
        site: usize,
        how: How,
    ) -> Option<()> {
        // SAFETY: `judging` was promised the memory.
        let Memory { blocks, reports, .. } = unsafe { self.memory.as_mut() };
        let block = holder(blocks, nearest)?;
        // Anything further off faults, and the program then knows better what it was meant for.
        let pages = block.pages();
        (pages.start..pages.end.max(address.min(block.range.end) + 1))
            .contains(&address)
            .then_some(())?;
        let first = if address < nearest { address } else { address.max(block.range.end) };
        let fault = Fault::OutOfBounds {
            offset: first.wrapping_sub(nearest) as isize,
            is_write: how.is_write(),
        };
        reports.add(block, fault, || self.here(site));
        Some(())
    }

    #[cold]
    pub(super) fn report_read(
        &mut self,
        address: usize,
        fault: Fault,
        site: usize,
        how: How,
    ) -> Option<()> {
        // SAFETY: `judging` was promised the memory.
        let Memory { blocks, reports, .. } = unsafe { self.memory.as_mut() };
        let block = holder(blocks, address)?;
        let fault = block.weigh(fault, || match how {
            How::READ => *self.fates.entry(site).or_insert_with(|| fate::of_announced_load(site)),
            How::COPY => Fate::Copied,
            _ => Fate::Used,
        })?;
        reports.add(block, fault, || self.here(site));
        Some(())
    }

    #[cold]
    pub(super) fn report_race(
        &mut self,
        race: davit_race::Race,
        mark: Mark,
        access: Range<usize>,
        address: usize,
        site: usize,
    ) {
        let shows_changes =
            mark.is_write && race.mark.is_write && access.len() <= size_of::<u128>();
        self.racing_write = shows_changes.then(|| RacingWrite {
            race,
            site: mark.site,
            before: value_at(&access),
            access,
        });
        let (running, mut memory) = (&self.strands.running, self.memory);
        self.races.note(race, mark, || {
            // SAFETY: `judging` was promised the memory.
            let block =
                holder(unsafe { &mut memory.as_mut().blocks }, address).map(|it| it.range.start);
            let is_on_a_stack =
                self.strands.stacks.iter().any(|it| (it.lowest..it.top).contains(&address));
            let sharing = if is_on_a_stack { Sharing::Team } else { Sharing::Device };
            // A mark has only the low bits of its site, and images are near each other.
            let distance = (race.mark.site.wrapping_sub(mark.site) << 4) as i32 >> 4;
            Some(Scene {
                access: DeviceAccess {
                    actor: actor(running.strand.thread()),
                    ..images::access_before(site)
                },
                other: images::origin([site.wrapping_add_signed(distance as isize) - 1]),
                storage: block.ok_or(Unmapped { sharing, symbol: None, bytes: 0 }),
                offset: block.map_or(0, |start| address - start),
                is_locked: running.locks > 0,
                shows_changes,
            })
        });
    }
}
