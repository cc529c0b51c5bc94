//! The locks of LLVM's device runtime, as they show in one team's atomic accesses.
//!
//! One is taken by an acquiring compare-and-swap, and freed by a relaxed exchange. LLVM 22 tests the
//! former's result the wrong way round, so a thread also goes on when it fails. What two threads then do
//! under one lock is no mistake of the program's.
#![forbid(unsafe_code)]

use std::collections::{HashMap, HashSet};

use davit_access::{AccessKind, Order, Thread};
use davit_race::{Mark, Race};

/// A program's own acquiring updates look like locks that are never freed, so there is a limit.
const MAX_HELD: usize = 2048;

pub(super) enum Step {
    Take,
    Free,
}

#[derive(Default)]
pub(super) struct Locks {
    /// Each thread with a lock that it has.
    held: Vec<(u32, u64)>,
    /// The sites that have taken one.
    takers: HashSet<u32>,
    /// Each site with a lock that was held there.
    guarded: HashSet<(u32, u64)>,
}

impl Locks {
    pub fn held_by(&self, thread: u32) -> impl Iterator<Item = u64> {
        self.held.iter().filter(move |it| it.0 == thread).map(|it| it.1)
    }

    #[inline]
    pub fn note_access(&mut self, thread: u32, site: u32) {
        let held = self.held.iter().filter(|it| it.0 == thread);
        self.guarded.extend(held.map(|&(_, lock)| (site, lock)));
    }

    /// Whether a lock that the thread has was also held at a site.
    pub fn have_guarded(&self, thread: u32, site: u32) -> bool {
        self.held_by(thread).any(|lock| self.guarded.contains(&(site, lock)))
    }

    /// What an atomic access does to a lock, if anything.
    pub fn follow(
        &mut self,
        thread: u32,
        lock: u64,
        site: u32,
        kind: AccessKind,
        order: Order,
    ) -> Option<Step> {
        let position = self.held.iter().position(|&it| it == (thread, lock));
        let takes =
            order == Order::Acquire && (kind == AccessKind::Update || self.takers.contains(&site));
        match position {
            None if takes && self.held.len() < MAX_HELD => {
                self.takers.insert(site);
                self.held.push((thread, lock));
                Some(Step::Take)
            }
            Some(position) if !takes && kind != AccessKind::Read => {
                self.held.swap_remove(position);
                ((kind, order) == (AccessKind::Update, Order::Relaxed)).then_some(Step::Free)
            }
            _ => None,
        }
    }
}

/// The first write under a lock to each mapped scalar, where teams share a parallel loop. A short loop
/// can fall to one team, which hides that a lock does not order teams.
#[derive(Default)]
pub(super) struct LockedWrites(HashMap<u64, (Thread, Mark)>);

impl LockedWrites {
    /// Gives the race that the write would be part of, if its thread were in a team of its own.
    pub fn note(&mut self, address: u64, writer: Thread, mark: Mark) -> Option<Race> {
        let (thread, mark) = *self.0.entry(address).or_insert((writer, mark));
        (thread != writer).then_some(Race { address, mark, thread, is_of_another_launch: false })
    }
}
