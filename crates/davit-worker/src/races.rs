//! The race detector over this worker's blocks, and its findings. Both sources of accesses feed it.
#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::ops::Range;

use davit_access::Thread;
use davit_check::findings::{Actor, DeviceAccess, Fault, Origin, Pattern, Race, Unmapped};
use davit_check::protocol::{Call, FaultReport};
use davit_race::{Clock, Detector, Mark};

use crate::block::Block;
use crate::memory::PendingReports;

/// A launch reports no more than this many.
const MAX_FOUND: usize = 256;

#[derive(Default)]
pub(crate) struct Races {
    pub detector: Detector,
    /// The pairs of sites that have been judged in this launch.
    judged: HashSet<(u32, u32)>,
    found: Vec<Found>,
    possible: Vec<Found>,
    /// Whether later launches may race with those so far.
    is_open: bool,
    /// What was freed meanwhile.
    freed: Vec<Range<u64>>,
}

struct Found {
    address: u64,
    sites: (u32, u32),
    report: FaultReport,
}

impl Found {
    fn new(race: davit_race::Race, mark: Mark, scene: Scene, is_only_possible: bool) -> Self {
        let Scene { access, other: origin, storage, offset, is_locked, shows_changes } = scene;
        let writes = [race.mark.is_write, mark.is_write];
        let fault = Fault::Race(Box::new(Race {
            offset,
            storage: storage.clone().err(),
            pattern: if writes == [true; 2] { Pattern::Overwrite } else { Pattern::Exchange },
            other: DeviceAccess { origin, actor: actor(race.thread) },
            writes,
            is_same_value: shows_changes && writes == [true; 2],
            is_locked,
            is_only_possible,
            is_in_another_region: race.is_of_another_launch,
            teams_are_iterations: false,
        }));
        let report = FaultReport { block: storage.ok(), fault, access };
        Self { address: race.address, sites: (race.mark.site, mark.site), report }
    }
}

/// The later access of a race, and what only its source knows.
pub(crate) struct Scene {
    pub access: DeviceAccess,
    /// Where the earlier one was made.
    pub other: Origin,
    /// The block's address, or else what is known of the storage; and the offset in it.
    pub storage: Result<usize, Unmapped>,
    pub offset: usize,
    pub is_locked: bool,
    /// Whether the source calls `note_change` for each racing write that changes the value.
    pub shows_changes: bool,
}

pub(crate) fn actor(Thread { team, index }: Thread) -> Option<Actor> {
    Some(Actor { team, thread: index })
}

impl Races {
    /// Gives the clock that the launch's threads start from.
    pub fn begin_launch(&mut self, call: &Call) -> Clock {
        if call.concurrent.is_empty() {
            self.freed.drain(..).for_each(|range| self.detector.forget(range));
        }
        self.is_open = call.number != 0;
        self.detector.begin_launch(call.number, &call.concurrent)
    }

    pub fn free(&mut self, block: &Block) {
        let range = block.identity(block.range.start)..block.identity(block.range.end);
        // Two deferred regions could have shared one mapping, where here each had its own.
        if self.is_open && block.host.is_some() {
            self.freed.push(range)
        } else {
            self.detector.forget(range)
        }
    }

    /// Notes a race, unless one like it is known. `scene` gives `None` if it is none of the program's.
    #[cold]
    pub fn note(
        &mut self,
        race: davit_race::Race,
        mark: Mark,
        scene: impl FnOnce() -> Option<Scene>,
    ) {
        let (writes, other) = ([race.mark.is_write, mark.is_write], actor(race.thread));
        if let Some(Found { report: known, .. }) =
            self.found.iter_mut().find(|it| it.address == race.address)
        {
            // The read was half of an update. The write is the likelier to have kept its line.
            if let Fault::Race(race) = &mut known.fault
                && (race.pattern, writes) == (Pattern::Exchange, [true; 2])
                && let Some(scene) = scene()
            {
                (race.pattern, race.writes) = (Pattern::Update, writes);
                race.other = DeviceAccess { origin: scene.other, actor: other };
                known.access = scene.access;
            }
            return;
        }
        if self.found.len() < MAX_FOUND
            && self.judged.insert((race.mark.site, mark.site))
            && let Some(scene) = scene()
        {
            self.found.push(Found::new(race, mark, scene, false));
        }
    }

    /// Notes two accesses that would race if different teams made them. A real race there takes its place.
    pub fn note_possible(
        &mut self,
        race: davit_race::Race,
        mark: Mark,
        scene: impl FnOnce() -> Option<Scene>,
    ) {
        if self.possible.len() < MAX_FOUND
            && !self.possible.iter().any(|it| it.address == race.address)
        {
            self.possible.extend(scene().map(|scene| Found::new(race, mark, scene, true)));
        }
    }

    /// The later of two racing writes has changed the value.
    pub fn note_change(&mut self, race: davit_race::Race, site: u32) {
        let alike = self
            .found
            .iter_mut()
            .filter(|it| it.address == race.address || it.sites == (race.mark.site, site));
        for found in alike {
            if let Fault::Race(race) = &mut found.report.fault {
                race.is_same_value = false;
            }
        }
    }

    pub fn end_launch(&mut self, teams_are_iterations: bool, reports: &mut PendingReports) {
        self.judged.clear();
        self.possible.retain(|it| self.found.iter().all(|real| real.address != it.address));
        self.found.append(&mut self.possible);
        for Found { mut report, .. } in self.found.drain(..) {
            if let Fault::Race(race) = &mut report.fault {
                race.teams_are_iterations = teams_are_iterations && !race.is_in_another_region;
            }
            reports.push(report);
        }
    }
}
