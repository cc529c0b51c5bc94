//! One slice of a block: gives its warps turns, one after another.

use super::block::{Activity, Block};
use super::grid::Grid;
use super::processor::{Processor, Result, Workspace};
use super::spin::Watch;
use super::warp::Wait;
use crate::fault::{Deadlock, Fault, FaultKind};
use crate::registers::lanes;

/// The turns in a slice. Between slices, a worker attends to everything else.
const TURNS: usize = 256;
/// The length of a turn in the plain schedule.
const TURN_TIME: i32 = 32;

impl<'l> Block<'l> {
    /// Runs the block for a while, or until all its warps have exited.
    pub fn run_slice(
        &mut self,
        grid: &Grid<'l>,
        workspace: &mut Workspace,
        watch: &mut Watch,
    ) -> Result<()> {
        self.team.activity = Activity::default();
        for _ in 0..TURNS {
            let mut time_left = TURN_TIME;
            if grid.launch.seed != 0 {
                let random = self.team.random();
                self.next_warp = (random >> 32) as usize % self.warps.len();
                time_left = 1 << (random % 6);
            }
            let in_order = lanes(self.live.rotate_right(self.next_warp as u32));
            let Some(index) = in_order
                .map(|it| (it + self.next_warp) % u32::BITS as usize)
                .find(|it| self.warps[*it].lanes_waiting(Wait::Nothing) != 0)
            else {
                return self.deadlock(grid).map_or(Ok(()), Err);
            };
            self.next_warp = index + 1;
            let (team, warp) = (&mut self.team, &mut self.warps[index]);
            let ran = Processor { grid, workspace, team, warp, index, time_left }.take_turn()?;
            if team.is_watched && !team.activity.has_changed {
                watch.observe(index, warp, ran);
            }
            let mut barriers = std::mem::take(&mut team.touched_barriers);
            if warp.live == 0 {
                self.live &= !(1 << index);
                team.activity.has_changed = true;
                barriers =
                    team.barriers.iter().rfold(0, |all, it| all << 1 | u32::from(it.warps != 0));
            }
            self.open_barriers(grid, barriers);
        }
        Ok(())
    }

    /// The fault of a block that cannot go on, unless it has finished. It is about the thread that
    /// tells most: one that spins, or else one that waits for its own warp.
    pub fn deadlock(&self, grid: &Grid) -> Option<Box<Fault>> {
        let groups = self.warps.iter().enumerate().flat_map(|(index, warp)| {
            warp.groups.iter().map(move |group| match group.wait {
                Wait::Nothing => (0, Deadlock::Spin, (index, warp, group)),
                Wait::Lanes(members) => (1, Deadlock::Warp(members), (index, warp, group)),
                Wait::Gathering(number) => (2, Deadlock::Barrier(number), (index, warp, group)),
                Wait::Barrier(number) => (3, Deadlock::Barrier(number), (index, warp, group)),
            })
        });
        let (_, cause, place) = groups.min_by_key(|(rank, ..)| *rank)?;
        let lane = place.2.first_lane();
        Some(Box::new(self.team.fault(grid, place, lane, FaultKind::Deadlock(cause))))
    }
}
