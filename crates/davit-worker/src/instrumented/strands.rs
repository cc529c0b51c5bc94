//! From the device runtime's events to the detector's strands and clocks: what OpenMP orders.
//!
//! A thread's own frames are not watched, as nothing else can reach them, until it makes a task. Those
//! of the thread that forked it are. Stacks are used again, so what was noted of one is forgotten when
//! its frames end.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::ops::Range;

use davit_access::{AccessKind, Order, Thread};
use davit_check::device_side::trace::{Event, FreeStack, Key};
use davit_check::findings::Actor;
use davit_race::{Clock, Detector, Strand};

/// In place of a team's number, for the thread that starts the teams.
const OUTSIDE_TEAMS: u64 = u64::MAX;
/// The first words of keys, beside the runtime's own.
const BARRIER: usize = 100;
const LOCK: usize = 101;

/// What changes for a thread while it is in a region that it has forked.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    /// Its stack, and how many bytes from the lowest on are its own frames.
    lowest: usize,
    own_bytes: usize,
    top: usize,
    region: usize,
    /// A thread can arrive at the next barrier before another has left the last, so two clocks take turns.
    phase: usize,
}

impl Level {
    #[inline(always)]
    pub fn own_frames(&self) -> Range<usize> {
        self.lowest..self.lowest + self.own_bytes
    }

    fn new(region: usize, FreeStack { lowest, top }: FreeStack) -> Self {
        Self { lowest, own_bytes: top.saturating_sub(lowest), top, region, phase: 0 }
    }
}

/// A thread or a task.
#[derive(Default)]
pub(super) struct Running {
    pub strand: Strand,
    pub level: Level,
    /// Locks and barriers order only the threads of one team of the league.
    team: u64,
    /// What it releases as it ends.
    held: Vec<Key>,
    pub locks: u32,
    /// Its accesses then exclude each other, but order nothing.
    pub is_reducing: bool,
}

struct Region {
    id: usize,
    start: Clock,
    ended: Clock,
    outer: Level,
}

/// One that has been submitted.
struct Task {
    start: Clock,
    is_included: bool,
    team: u64,
    region: usize,
    acquires: Vec<Key>,
    releases: Vec<Key>,
}

/// A stack, and the lowest address on it that the detector has noted in this launch.
pub(super) struct Stack {
    pub lowest: usize,
    pub top: usize,
    pub noted: usize,
}

#[derive(Default)]
pub(super) struct Strands {
    pub running: Running,
    /// By token.
    waiting: Vec<Running>,
    vacant: Vec<usize>,
    regions: Vec<Region>,
    tasks: HashMap<usize, Task>,
    /// By team.
    clocks: HashMap<u64, HashMap<Key, Clock>>,
    pub stacks: Vec<Stack>,
    /// Positions among them, by the lowest address.
    positions: HashMap<usize, usize>,
    last_stack: usize,
    launch: Clock,
}

impl Strands {
    pub fn new(launch: Clock) -> Self {
        Self { launch, ..Self::default() }
    }

    fn set_aside(&mut self, next: Running) -> usize {
        let token = self.vacant.pop().unwrap_or_else(|| {
            self.waiting.push(Running::default());
            self.waiting.len() - 1
        });
        self.waiting[token] = std::mem::replace(&mut self.running, next);
        token
    }

    fn resume(&mut self, token: usize) {
        std::mem::swap(&mut self.running, &mut self.waiting[token]);
        self.vacant.push(token);
    }

    fn stack(&mut self, lowest: usize) -> &mut Stack {
        if self.stacks.get(self.last_stack).is_none_or(|last| last.lowest != lowest) {
            self.last_stack = *self.positions.entry(lowest).or_insert(self.stacks.len());
            if self.last_stack == self.stacks.len() {
                self.stacks.push(Stack { lowest, top: lowest, noted: usize::MAX });
            }
        }
        &mut self.stacks[self.last_stack]
    }

    fn start(&mut self, strand: Strand, team: u64, level: Level) -> usize {
        let stack = self.stack(level.lowest);
        stack.top = stack.top.max(level.top);
        self.set_aside(Running {
            strand,
            level,
            team,
            held: Vec::new(),
            locks: 0,
            is_reducing: false,
        })
    }

    /// The running thread's frames at this level have ended.
    fn forget_frames(&mut self, detector: &mut Detector) {
        let Level { lowest, top, .. } = self.running.level;
        let stack = self.stack(lowest);
        if stack.noted < top {
            detector.forget((stack.noted & !7) as u64..(top & !7) as u64);
        }
    }

    fn region(regions: &mut [Region], id: usize) -> Option<&mut Region> {
        regions.iter_mut().rfind(|region| region.id == id)
    }

    fn release(&mut self, detector: &mut Detector, team: u64, key: Key) {
        let clock = self.clocks.entry(team).or_default().entry(key).or_default();
        detector.release(&mut self.running.strand, clock);
    }

    fn acquire(&mut self, key: Key) {
        if let Some(clock) = self.clocks.get(&self.running.team).and_then(|clocks| clocks.get(&key))
        {
            self.running.strand.acquire(clock);
        }
    }

    fn end(&mut self, detector: &mut Detector) {
        let (team, id) = (self.running.team, self.running.level.region);
        while let Some(key) = self.running.held.pop() {
            self.release(detector, team, key);
        }
        self.forget_frames(detector);
        let Some(region) = Self::region(&mut self.regions, id) else { return };
        region.ended.join(self.running.strand.clock());
        let is_team = region.outer.region == 0 && self.running.strand.thread().index == 0;
        if is_team && !self.clocks.is_empty() {
            self.clocks.remove(&team);
        }
    }

    /// Follows an event, and gives its token.
    pub fn follow(&mut self, detector: &mut Detector, event: &Event) -> usize {
        let Running { team, level, .. } = self.running;
        match *event {
            Event::Launch { stack } => {
                let strand = detector.start(&self.launch, Thread::default());
                return self.start(strand, OUTSIDE_TEAMS, Level::new(0, stack));
            }
            Event::Fork { region: id, stack } => {
                let (mut start, ended) = Default::default();
                detector.release(&mut self.running.strand, &mut start);
                self.regions.push(Region { id, start, ended, outer: level });
                self.running.level = Level::new(id, stack);
            }
            Event::Join => {
                self.forget_frames(detector);
                if let Some(position) = self.regions.iter().rposition(|it| it.id == level.region) {
                    let Region { ended, outer, .. } = self.regions.remove(position);
                    self.running.strand.acquire(&ended);
                    self.running.level = outer;
                }
            }
            Event::Start { region: id, team: number, thread: index, stack } => {
                let region = Self::region(&mut self.regions, id);
                let is_outside =
                    region.as_ref().is_some_and(|it| it.outer.region == 0) && index > 0;
                let start = region.map_or(&self.launch, |region| &region.start);
                let strand = detector.start(start, Thread { team: number.into(), index });
                let team = if is_outside { OUTSIDE_TEAMS } else { number.into() };
                return self.start(strand, team, Level::new(id, stack));
            }
            Event::End { token: usize::MAX } => {}
            Event::End { token } => {
                self.end(detector);
                self.resume(token);
            }
            Event::Suspend => return self.set_aside(Running::default()),
            Event::Resume { token } => self.resume(token),
            Event::Arrive { team: address } => {
                self.release(detector, team, [BARRIER, address, level.phase])
            }
            Event::Depart { team: address } => {
                self.acquire([BARRIER, address, level.phase]);
                self.running.level.phase ^= 1;
            }
            Event::Release { key } => self.release(detector, team, key),
            Event::Acquire { key } => self.acquire(key),
            Event::Hold { key } if self.running.held.contains(&key) => {}
            Event::Hold { key } => {
                self.acquire(key);
                self.running.held.push(key);
            }
            Event::Lock { address, is_taken: true } => {
                self.acquire([LOCK, address, 0]);
                self.running.locks += 1;
            }
            Event::Lock { address, is_taken: false } => {
                self.release(detector, team, [LOCK, address, 0]);
                self.running.locks = self.running.locks.saturating_sub(1);
            }
            Event::SystemLock { address, is_taken } => {
                let kind = if is_taken { AccessKind::Read } else { AccessKind::Write };
                detector.synchronize(
                    &mut self.running.strand,
                    address as u64,
                    kind,
                    Order::AcquireRelease,
                );
            }
            Event::Reduce { begins } => self.running.is_reducing = begins,
            Event::Flush => detector.fence(&mut self.running.strand, Order::Sequential),
            _ => return self.follow_task(detector, event),
        }
        0
    }

    fn follow_task(&mut self, detector: &mut Detector, event: &Event) -> usize {
        let Running { team, level, .. } = self.running;
        match *event {
            Event::CreateTask { task, team: address, is_included } => {
                let (mut start, acquires) = Default::default();
                detector.release(&mut self.running.strand, &mut start);
                self.running.level.own_bytes *= usize::from(is_included);
                let (region, releases) = (level.region, vec![[BARRIER, address, level.phase]]);
                self.tasks
                    .insert(task, Task { start, is_included, team, region, acquires, releases });
            }
            Event::TaskAcquires { task, key } => {
                self.tasks.entry(task).and_modify(|task| task.acquires.push(key));
            }
            Event::TaskReleases { task, key } => {
                self.tasks.entry(task).and_modify(|task| task.releases.push(key));
            }
            Event::StartTask { task, stack } => {
                let Some(task) = self.tasks.get_mut(&task) else { return usize::MAX };
                let (acquires, team) = (std::mem::take(&mut task.acquires), task.team);
                let mut token = usize::MAX;
                if !task.is_included {
                    let thread = Thread {
                        team: if team == OUTSIDE_TEAMS { 0 } else { team },
                        index: Actor::TASK,
                    };
                    let level =
                        Level { phase: task.releases[0][2], ..Level::new(task.region, stack) };
                    let strand = detector.start(&task.start, thread);
                    token = self.start(strand, team, level);
                }
                acquires.into_iter().for_each(|key| self.acquire(key));
                return token;
            }
            Event::FinishTask { task } => {
                let Some(task) = self.tasks.get(&task) else { return 0 };
                let clocks = self.clocks.entry(task.team).or_default();
                for &key in &task.releases {
                    detector.release(&mut self.running.strand, clocks.entry(key).or_default());
                }
            }
            _ => {}
        }
        0
    }
}
