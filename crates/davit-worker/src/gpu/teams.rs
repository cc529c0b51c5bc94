//! From the software GPU's barriers, fences and atomics to the detector's strands and clocks.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use davit_access::{Access, AccessKind, Event, Order, Space, Thread};
use davit_race::{Clock, Detector, Mark, Race, Strand};

/// Where the detector has each team's shared memory, beyond any real address.
const SHARED: u64 = 1 << 61;
const SHARED_BITS: u32 = 18;
const MAX_HELD: usize = 4096;

pub(super) struct Team {
    number: u64,
    strands: Vec<Strand>,
    /// What has been released at each barrier since it last opened.
    barriers: HashMap<u32, Clock>,
    /// The bytes of shared memory up to the last that was used.
    shared_bytes: u64,
    /// The variables that threads have taken with an acquiring update, and not yet changed back.
    held: Vec<(u32, u64)>,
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
        self.held.iter().any(|&(holder, _)| holder == thread)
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
        let held = self.held.iter().position(|&it| it == (thread, identity));
        let was_held =
            held.filter(|_| kind != AccessKind::Read).map(|at| self.held.swap_remove(at));
        match (kind, atomicity.order) {
            (AccessKind::Read, _) => {}
            // These two are how its runtime takes and frees a lock. That excludes the whole device, but
            // OpenMP promises it only for a team.
            (AccessKind::Update, Order::Acquire)
                if was_held.is_none() && self.held.len() < MAX_HELD =>
            {
                detector.synchronize(strand, of_team, AccessKind::Read, Order::Acquire);
                self.held.push((thread, identity));
            }
            (AccessKind::Update, Order::Relaxed) if was_held.is_some() => {
                detector.synchronize(strand, of_team, AccessKind::Write, Order::Release);
            }
            (_, order) => detector.synchronize(strand, identity, AccessKind::Write, order),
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
                let (strands, (barriers, held)) =
                    ((0..threads).map(start).collect(), Default::default());
                self.live.push(Team { number: team, strands, barriers, shared_bytes: 0, held });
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
