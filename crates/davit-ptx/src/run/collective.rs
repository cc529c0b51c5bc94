//! Shuffles, votes and the other ops that lanes do together. The members of one may be in several
//! groups, even at different ops of the same kind, so each group waits until all have come.

use davit_access::Event;

use super::block::threads;
use super::processor::Processor;
use super::warp::{Group, Wait};
use crate::code::{Collective, Control, Kind};
use crate::math::integer;
use crate::registers::{LANES, Mask, Operand, blend, each, lanes, lanes_with};

impl Processor<'_, '_> {
    /// Makes a group, whose lanes all name these members, wait for them.
    pub fn join_collective(&mut self, group: Group, members: Mask) {
        self.warp.add(Group { wait: Wait::Lanes(members), ..group });
        self.finish_collectives();
    }

    /// Does each collective op whose members have all come or exited.
    pub fn finish_collectives(&mut self) {
        while let Some((wait, kind, present)) =
            self.warp.groups.iter().find_map(|it| self.ready(it))
        {
            let is_present = |it: &Group| it.wait == wait && it.lanes & present != 0;
            let mut values = [0; LANES];
            for index in 0..self.warp.groups.len() {
                let group = self.warp.groups[index];
                if is_present(&group) {
                    let operand = self.warp.op(&group).operands[0];
                    let own = self.warp.registers(group.frame).get_all(operand);
                    blend(&mut values, &own, group.lanes);
                }
            }
            for index in 0..self.warp.groups.len() {
                let group = self.warp.groups[index];
                if is_present(&group) {
                    self.give_results(&group, kind, present, &values);
                }
            }
            // Only `bar.warp.sync` orders accesses to memory.
            if kind == Collective::Meet
                && self.grid.launch.sink.is_some()
                && let Some(group) = self.warp.groups.iter().find(|it| is_present(it))
            {
                let threads: Vec<_> = threads(self.index, present).collect();
                let (team, site) = (self.team.number, self.warp.site(group));
                self.report(Event::Meet { team, threads: &threads, site });
            }
            self.warp.wake(&is_present);
        }
    }

    fn collective_of(&self, group: &Group) -> Option<(Collective, Option<Operand>)> {
        match self.warp.op(group).kind {
            Kind::Control(Control::Collective { op, predicate }) => Some((op, predicate)),
            _ => None,
        }
    }

    /// What a group waits in, and the lanes that are there, if no member is missing.
    fn ready(&self, group: &Group) -> Option<(Wait, Collective, Mask)> {
        let Wait::Lanes(members) = group.wait else { return None };
        let (kind, _) = self.collective_of(group)?;
        let peers = self.warp.groups.iter().filter(|it| {
            it.wait == group.wait && self.collective_of(it).is_some_and(|(other, _)| other == kind)
        });
        let present = peers.fold(0, |all, it| all | it.lanes);
        (members & self.warp.live & !present == 0).then_some((group.wait, kind, present))
    }

    fn give_results(
        &mut self,
        group: &Group,
        kind: Collective,
        present: Mask,
        values: &[u64; LANES],
    ) {
        use Collective::*;
        let (op, registers) = (self.warp.op(group), self.warp.registers(group.frame));
        let having = |value| lanes_with(values, value) & present;
        let first = values[present.trailing_zeros() as usize % LANES];
        let mut flags: Mask = 0;
        let results = match kind {
            Meet => return,
            VoteAll => [(having(1) == present).into(); LANES],
            VoteAny => [(having(1) != 0).into(); LANES],
            VoteUniform => [(having(first) == present).into(); LANES],
            Ballot => [having(1).into(); LANES],
            MatchAny => each(|lane| having(values[lane]).into()),
            MatchAll => {
                flags = if having(first) == present { present } else { 0 };
                [flags.into(); LANES]
            }
            Reduce(op, ty) => {
                let others = lanes(present).skip(1).map(|lane| values[lane]);
                [others.fold(first, |all, it| integer::evaluate(op, ty, [all, it, 0, 0])); LANES]
            }
            ShuffleUp | ShuffleDown | ShuffleButterfly | ShuffleIndex => {
                let [steps, limits] = [1, 2].map(|it| registers.get_all(op.operands[it]));
                each(|lane| {
                    let source =
                        shuffle_source(kind, lane as i32, steps[lane] as i32, limits[lane] as i32);
                    flags |= Mask::from(source.is_some()) << lane;
                    // A lane that takes no part gives 0. PTX leaves its value undefined.
                    values[source.unwrap_or(lane) % LANES]
                })
            }
        };
        registers.set_all(op.result, &results, group.lanes);
        if let Some((_, Some(predicate))) = self.collective_of(group) {
            registers.set_predicate(predicate, flags, group.lanes);
        }
    }
}

/// The lane that a shuffle reads, if that is in range.
#[inline]
fn shuffle_source(kind: Collective, lane: i32, step: i32, limits: i32) -> Option<usize> {
    let (step, clamp, segment) = (step & 31, limits & 31, limits >> 8 & 31);
    let (first, bound) = (lane & segment, lane & segment | clamp & !segment);
    let source = match kind {
        Collective::ShuffleUp => return (lane - step >= bound).then_some((lane - step) as usize),
        Collective::ShuffleDown => lane + step,
        Collective::ShuffleButterfly => lane ^ step,
        _ => first | step & !segment,
    };
    (source <= bound).then_some(source as usize)
}
