//! From the software GPU's barriers, fences and atomics to the detector's strands and clocks.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use davit_access::{Access, AccessKind, Event, Order, Space, Thread};
use davit_race::{Clock, Detector, Mark, Race, Strand};

use super::locks::{Locks, Step};

/// Where the detector has each team's shared memory, beyond any real address.
const SHARED: u64 = 1 << 61;
const SHARED_BITS: u32 = 18;

pub(super) struct Team {
    number: u64,
    strands: Vec<Strand>,
    /// What has been released at each barrier since it last opened.
    barriers: HashMap<u32, Clock>,
    /// The bytes of shared memory up to the last that was used.
    shared_bytes: u64,
    locks: Locks,
}

impl Team {
    fn shared(&self) -> u64 {
        SHARED + (self.number << SHARED_BITS)
    }

    /// What the detector knows an access's address by, unless that is in a block.
    #[inline]
    pub fn identity(&mut self, access: &Access) -> u64 {
        if access.space != Space::Team {
            return access.address;
        }
        let offset = access.address % (1 << SHARED_BITS);
        self.shared_bytes = self.shared_bytes.max(offset + u64::from(access.bytes));
        self.shared() + offset
    }

    pub fn is_locked(&self, thread: u32) -> bool {
        self.locks.held_by(thread).next().is_some()
    }

    /// Whether a thread's access races with an earlier one only because a lock let both threads in.
    pub fn is_the_locks_fault(&self, thread: u32, race: &Race) -> bool {
        race.thread.team == self.number && self.locks.have_guarded(thread, race.mark.site)
    }

    #[inline]
    pub fn access(
        &mut self,
        detector: &mut Detector,
        access: &Access,
        identity: u64,
        mark: Mark,
    ) -> Option<Race> {
        let bytes = identity..identity + u64::from(access.bytes);
        let Some(atomicity) = access.atomicity else {
            self.locks.note_access(access.thread.index, mark.site);
            return detector.access(self.strands.get(access.thread.index as usize)?, bytes, mark);
        };
        let (thread, kind) = (access.thread.index, access.kind);
        let of_team = identity ^ (self.number + 1).reverse_bits();
        let strand = self.strands.get_mut(thread as usize)?;
        // LLVM leaves the order off most atomic updates in PTX, and GPUs make do with the writer's fence.
        if kind != AccessKind::Write {
            detector.synchronize(strand, identity, AccessKind::Read, Order::Acquire);
        }
        let race = detector.access(strand, bytes, mark);
        // The runtime's lock is one for the whole device, but OpenMP promises that only for a team.
        match self.locks.follow(thread, identity, mark.site, kind, atomicity.order) {
            Some(Step::Take) => {
                detector.synchronize(strand, of_team, AccessKind::Read, Order::Acquire)
            }
            Some(Step::Free) => {
                detector.synchronize(strand, of_team, AccessKind::Write, Order::Release)
            }
            None if kind == AccessKind::Read => {}
            None => detector.synchronize(strand, identity, AccessKind::Write, atomicity.order),
        }
        race
    }
}

pub(super) struct Teams {
    launch: Clock,
    live: Vec<Team>,
}

impl Teams {
    pub fn new(launch: Clock) -> Self {
        Self { launch, live: Vec::new() }
    }

    pub fn get(&mut self, number: u64) -> Option<&mut Team> {
        self.live.iter_mut().rfind(|team| team.number == number)
    }

    pub fn follow(&mut self, detector: &mut Detector, event: Event<'_>) -> Option<()> {
        match event {
            Event::TeamStart { team, threads } => {
                let start = |index| detector.start(&self.launch, Thread { team, index });
                let (strands, (barriers, locks)) =
                    ((0..threads).map(start).collect(), Default::default());
                self.live.push(Team { number: team, strands, barriers, shared_bytes: 0, locks });
            }
            Event::TeamEnd { team } => {
                let team = self.live.extract_if(.., |it| it.number == team).next()?;
                detector.forget(
                    team.shared()..team.shared() + team.shared_bytes.next_multiple_of(4096),
                );
            }
            Event::Arrive { team, barrier, threads, .. } => {
                let Team { strands, barriers, .. } = self.get(team)?;
                let clock = barriers.entry(barrier).or_default();
                threads
                    .iter()
                    .for_each(|&index| detector.release(&mut strands[index as usize], clock));
            }
            Event::Depart { team, barrier, threads } => {
                let Team { strands, barriers, .. } = self.get(team)?;
                let clock = barriers.get(&barrier)?;
                threads.iter().for_each(|&index| strands[index as usize].acquire(clock));
            }
            Event::Meet { team, threads, .. } => {
                let (strands, mut clock) = (&mut self.get(team)?.strands, Clock::default());
                threads
                    .iter()
                    .for_each(|&index| detector.release(&mut strands[index as usize], &mut clock));
                threads.iter().for_each(|&index| strands[index as usize].acquire(&clock));
            }
            Event::Fence { thread, atomicity, .. } => {
                detector.fence(
                    self.get(thread.team)?.strands.get_mut(thread.index as usize)?,
                    atomicity.order,
                );
            }
            Event::Allocate { address, bytes, .. } | Event::Free { address, bytes, .. } => {
                detector.forget(address..address + bytes);
            }
        }
        Some(())
    }
}
