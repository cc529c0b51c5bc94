//! Finds out whether a block loops for ever.
//!
//! Now and then a long-running block is *watched*. If it changes no memory meanwhile, and each of
//! its warps comes back to a state that it was in before, it will go on like that until something
//! else changes memory. So a long computation, or a wait with a time-out, is never mistaken for it.

use super::block::Block;
use super::grid::mix;
use super::warp::{Wait, Warp};
use crate::registers::Mask;

/// The age, in slices, at which a block is first watched. The next times are at twice the age.
const FIRST_WATCH: u64 = 8;
/// The same for one that uses no atomic access and no clock, and so most likely computes.
const FIRST_WATCH_WITHOUT_POLLS: u64 = 128;
/// A watched slice costs several others, so a watch lasts for only this part of the age.
const WATCHED_PART: u64 = 64;

/// Brent's search for a cycle in the states of one warp.
#[derive(Clone, Copy, Default)]
struct Search {
    turns: u64,
    checkpoint: u64,
    /// The lanes that ran since the checkpoint. Each that can run must be part of the cycle.
    ran: Mask,
    has_cycle: bool,
}

#[derive(Default)]
pub struct Watch {
    age: u64,
    /// The age at which watching ends, unless the block is stalled.
    deadline: u64,
    searches: Vec<Search>,
    /// The epoch in which the searches began.
    epoch: u64,
    /// Whether an earlier round of searches found every warp in a cycle. The warps can affect each
    /// other through barriers, so only a second round counts.
    is_suspect: bool,
    pub has_read_host: bool,
}

impl Watch {
    pub fn begin_slice(&mut self, block: &mut Block, epoch: u64) {
        self.age += 1;
        let first =
            if block.team.activity.has_polled { FIRST_WATCH } else { FIRST_WATCH_WITHOUT_POLLS };
        if !block.team.is_watched && self.age >= first && self.age.is_power_of_two() {
            block.team.is_watched = true;
            self.is_suspect = false;
            self.restart(block, epoch);
        }
    }

    fn restart(&mut self, block: &Block, epoch: u64) {
        self.searches.clear();
        self.searches.resize(block.warps.len(), Search::default());
        (self.epoch, self.deadline, self.has_read_host) =
            (epoch, self.age + (self.age / WATCHED_PART).max(2), false);
    }

    /// Notes the state of a warp after a turn in which these lanes ran.
    pub fn observe(&mut self, index: usize, warp: &Warp, ran: Mask) {
        let search = &mut self.searches[index];
        if search.has_cycle || ran == 0 {
            return;
        }
        let state = fingerprint(warp);
        search.ran |= ran;
        let have_all_run = warp.lanes_waiting(Wait::Nothing) & !search.ran == 0;
        search.has_cycle = search.turns > 0 && state == search.checkpoint && have_all_run;
        search.turns += 1;
        if search.turns.is_power_of_two() {
            (search.checkpoint, search.ran) = (state, 0);
        }
    }

    /// Tells whether the block cannot go on with memory as it is in this epoch.
    pub fn end_slice(&mut self, block: &mut Block, epoch: u64) -> bool {
        if !block.team.is_watched {
            return false;
        }
        self.has_read_host |= block.team.activity.has_read_host;
        let is_stuck = |(search, warp): (&Search, &Warp)| {
            search.has_cycle || (search.turns == 0 && warp.lanes_waiting(Wait::Nothing) == 0)
        };
        let are_all_stuck = self.searches.iter().zip(&block.warps).all(is_stuck);
        if block.team.activity.has_changed || (!are_all_stuck && self.age >= self.deadline) {
            block.team.is_watched = false;
        } else if are_all_stuck && self.is_suspect && self.epoch == epoch {
            return true;
        } else if are_all_stuck {
            self.is_suspect = true;
            self.restart(block, epoch);
        }
        false
    }
}

/// A hash of all that decides what a warp does next, apart from memory.
fn fingerprint(warp: &Warp) -> u64 {
    let add = |hash: u64, word: u64| mix(hash ^ word).wrapping_add(1);
    // A sum, since the order of the groups means nothing.
    let mut hash = warp.groups.iter().fold(warp.last_clock_read, |sum, group| {
        let places = warp.sites(group).fold(group.lanes.into(), |hash, it| add(hash, it.0));
        sum.wrapping_add(add(places, (group.wait == Wait::Nothing).into()))
    });
    for frame in warp.frames.iter().filter(|it| it.lanes != 0) {
        let words =
            frame.registers[..frame.function.chunks].iter().flat_map(|it| it.0.as_chunks().0);
        hash = words
            .fold(hash, |hash, &[low, high]| add(hash, u64::from(high) << 32 | u64::from(low)));
    }
    let tops = warp.tops.iter().map(|it| u64::from(*it));
    warp.stack.iter().flatten().copied().chain(tops).fold(hash, add)
}
