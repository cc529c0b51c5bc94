//! Barriers. As in PTX, lanes first wait for the rest of their warp, and then the warp arrives.
//! Threads that have exited are not waited for.

use davit_access::Event;

use super::block::{BARRIERS, Barrier, Block, threads};
use super::grid::Grid;
use super::processor::{Processor, Result};
use super::warp::{Group, Wait, Warp};
use crate::code::{BarrierAction, Control, Kind};
use crate::fault::FaultKind;
use crate::registers::{LANES, Mask, lanes};

/// What a group at a barrier does there, and whether all threads must be at that very op.
fn form(warp: &Warp, group: &Group) -> (BarrierAction, bool) {
    match warp.op(group).kind {
        Kind::Control(Control::Barrier { action, is_aligned }) => (action, is_aligned),
        _ => unreachable!("a group that waits at a barrier stays at its op"),
    }
}

impl Processor<'_, '_> {
    /// Makes a group, whose lanes all name this barrier, wait at it.
    pub fn join_barrier(&mut self, group: Group, number: u32) -> Result<()> {
        if number as usize >= BARRIERS {
            let kind = FaultKind::BadOperand { what: "barrier number", value: number.into() };
            return Err(self.fault(&group, group.first_lane(), kind));
        }
        self.warp.add(Group { wait: Wait::Gathering(number), ..group });
        self.arrive_if_gathered()
    }

    /// Makes the warp arrive, if all its live lanes are at one barrier.
    pub fn arrive_if_gathered(&mut self) -> Result<()> {
        let Some(&Group { wait: wait @ Wait::Gathering(number), .. }) = self.warp.groups.first()
        else {
            return Ok(());
        };
        if self.warp.lanes_waiting(wait) != self.warp.live {
            return Ok(());
        }
        let mut barrier = self.team.barriers[number as usize];
        for index in 0..self.warp.groups.len() {
            let group = self.warp.groups[index];
            let (op, registers) = (self.warp.op(&group), self.warp.registers(group.frame));
            let lane = group.first_lane();
            barrier.expected = registers.get(op.operands[1], lane) as u32;
            if !barrier.expected.is_multiple_of(LANES as u32) {
                let (what, value) = ("count of threads at a barrier", barrier.expected.into());
                return Err(self.fault(&group, lane, FaultKind::BadOperand { what, value }));
            }
            let ayes = registers.predicate(op.operands[2]);
            barrier.votes[0] += (group.lanes & !ayes).count_ones();
            barrier.votes[1] += (group.lanes & ayes).count_ones();
            if self.grid.launch.sink.is_some() {
                let threads: Vec<_> = threads(self.index, group.lanes).collect();
                let (team, site) = (self.team.number, self.warp.site(&group));
                self.report(Event::Arrive { team, barrier: number, threads: &threads, site });
            }
            if form(self.warp, &group).0 != BarrierAction::Arrive {
                self.warp.groups[index].wait = Wait::Barrier(number);
            }
        }
        self.warp.wake(&|it| it.wait == wait);
        self.warp.met_barrier |= self.warp.live;
        barrier.warps |= 1 << self.index;
        barrier.arrived += LANES as u32;
        self.team.barriers[number as usize] = barrier;
        self.team.touched_barriers |= 1 << number;
        // The barrier must have its chance to open before this warp can arrive again.
        self.time_left = 0;
        Ok(())
    }
}

impl Block<'_> {
    /// Opens those of these barriers that have all that they wait for.
    pub fn open_barriers(&mut self, grid: &Grid, candidates: u32) {
        for number in lanes(candidates).take_while(|it| *it < BARRIERS) {
            let Barrier { warps, arrived, expected, .. } = self.team.barriers[number];
            let is_full = expected != 0 && arrived >= expected;
            // A warp that only arrived may yet come again, so for a count it must be waiting.
            let waits = |it: usize| self.warps[it].lanes_waiting(Wait::Barrier(number as u32)) != 0;
            let lacks_only_exited =
                || self.live & !warps == 0 && (expected == 0 || lanes(self.live).all(waits));
            if warps != 0 && (is_full || lacks_only_exited()) {
                if grid.launch.is_checked && !is_full {
                    self.check_barrier(grid, number as u32);
                }
                self.open(grid, number as u32);
            }
        }
    }

    fn open(&mut self, grid: &Grid, number: u32) {
        let Barrier { warps, votes: [noes, ayes], .. } =
            std::mem::take(&mut self.team.barriers[number as usize]);
        let wait = Wait::Barrier(number);
        if let Some(sink) = grid.launch.sink {
            let waiting =
                lanes(warps).flat_map(|it| threads(it, self.warps[it].lanes_waiting(wait)));
            let threads: Vec<_> = waiting.collect();
            sink.event(Event::Depart {
                team: self.team.number,
                barrier: number,
                threads: &threads,
            });
        }
        for index in lanes(warps) {
            let warp = &mut self.warps[index];
            for index in 0..warp.groups.len() {
                let group = warp.groups[index];
                let result = match (group.wait == wait).then(|| form(warp, &group).0) {
                    Some(BarrierAction::Count) => ayes.into(),
                    Some(BarrierAction::All) => (noes == 0).into(),
                    Some(BarrierAction::Any) => (ayes != 0).into(),
                    _ => continue,
                };
                let op = warp.op(&group);
                warp.registers(group.frame).set_all(op.result, &[result; LANES], group.lanes);
            }
            warp.wake(&|it| it.wait == wait);
        }
    }

    /// Reports a barrier that opens although a thread has not reached it.
    fn check_barrier(&self, grid: &Grid, barrier: u32) {
        let groups = self.warps.iter().enumerate().flat_map(|(index, warp)| {
            warp.groups
                .iter()
                .filter(|it| it.wait == Wait::Barrier(barrier))
                .map(move |it| (index, warp, it))
        });
        // The barrier that comes first in the code is the one that the others have gone round.
        let path = |(_, warp, group): &(_, &Warp<'_>, &Group)| {
            Vec::from_iter(warp.sites(group)).into_iter().rev().collect::<Vec<_>>()
        };
        let Some(first @ (_, warp, group)) = groups.clone().min_by_key(path) else { return };
        let (site, is_aligned) = (warp.site(group), form(warp, group).1);
        let elsewhere = groups.filter(|(_, other, it)| {
            is_aligned && form(other, it).1 && !other.sites(it).eq(warp.sites(group))
        });
        let elsewhere =
            elsewhere.flat_map(|(index, _, it)| threads(index, it.lanes)).map(|it| (it, false));
        // The unaligned form is also used by code that counts on exits, as OpenMP's generic mode
        // does: a warp leaves all but its main thread at the start, and that one's exit releases
        // the workers. So here only threads that have been at a barrier with their warp count.
        let exited = self.warps.iter().enumerate().flat_map(|(index, warp)| {
            let workers = if warp.met_barrier.is_power_of_two() { 0 } else { warp.met_barrier };
            let expected = if is_aligned { Mask::MAX } else { workers };
            threads(index, expected & !warp.live)
                .filter(|it| *it < grid.threads)
                .map(|it| (it, true))
        });
        if let Some((absent, has_exited)) = elsewhere.chain(exited).next() {
            let kind = FaultKind::DivergentBarrier { barrier, absent, has_exited };
            let lane = group.first_lane();
            grid.add_finding(site, self.team.number, &|| {
                self.team.fault(grid, first, lane, kind.clone())
            });
        }
    }
}
