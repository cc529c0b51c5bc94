//! Judging each access that the software GPU makes.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use davit_access::{Access, AccessKind, Context, Event, Sink, Site, Space};
use davit_check::findings::{DeviceAccess, Fault};
use davit_check::protocol::FaultReport;
use davit_process::lock::{Mutex, Rank};
use davit_ptx::{Location, Module};
use davit_race::{Mark, Race};

use super::faults::{origin, unmapped};
use super::locks::LockedWrites;
use super::sequential::Sequential;
use super::teams::Teams;
use crate::block::{Block, Fate};
use crate::memory::{Memory, holder};
use crate::races::{Races, Scene, actor};

/// Small numbers for the places of accesses. They outlast a launch, as marks do.
#[derive(Default)]
pub(super) struct Sites {
    /// Each with the number of its image.
    all: Vec<(usize, Site)>,
    numbers: HashMap<(usize, Site), u32>,
}

pub(super) struct Judged<'a> {
    pub memory: &'a mut Memory,
    pub races: &'a mut Races,
    pub sites: &'a mut Sites,
    pub teams: Teams,
    pub sequential: Option<Sequential>,
    pub locked_writes: Option<LockedWrites>,
    pub has_broken_lock: bool,
}

pub(super) struct Inspector<'a> {
    image: usize,
    module: &'a Module,
    /// Only the launch's one thread takes it.
    judged: Mutex<Judged<'a>>,
}

impl<'a> Inspector<'a> {
    pub fn new(image: usize, module: &'a Module, judged: Judged<'a>) -> Self {
        Self { image, module, judged: Mutex::new(Rank::Unordered, judged) }
    }

    fn stack(&self, access: &Access, context: &dyn Context) -> Vec<Location> {
        let sites = [access.site].into_iter().chain(context.callers());
        sites.flat_map(|site| self.module.locate(site)).collect()
    }

    fn describe(&self, access: &Access, context: &dyn Context) -> DeviceAccess {
        DeviceAccess { origin: origin(self.stack(access, context)), actor: actor(access.thread) }
    }

    /// `None` for a race on the device runtime's own state, or in its own code, which has no lines.
    fn scene(
        &self,
        access: &Access,
        other: (usize, Site),
        block: Option<&Block>,
        is_locked: bool,
        context: &dyn Context,
    ) -> Option<Scene> {
        let locations = |(image, site)| {
            Vec::from_iter(
                (image == self.image).then(|| self.module.locate(site)).into_iter().flatten(),
            )
        };
        let has_line = |site| {
            locations(site).iter().any(|it| it.source.as_ref().is_some_and(|it| it.line > 0))
        };
        let object = context.object(access.space, access.address);
        let is_runtimes = object.as_ref().and_then(|it| it.name.as_deref()).is_some_and(|name| {
            name.starts_with("_ZN4ompx") || name.contains("__omp_rtl") || name.contains("DST")
        });
        if is_runtimes
            || block.is_none() && !(has_line(other) && has_line((self.image, access.site)))
        {
            return None;
        }
        let start = block.map(|it| it.range.start as u64).or(object.as_ref().map(|it| it.address));
        Some(Scene {
            access: self.describe(access, context),
            other: origin(locations(other)),
            storage: block
                .map(|it| it.range.start)
                .ok_or_else(|| unmapped(access.space, object.as_ref())),
            offset: start.map_or(0, |start| access.address - start) as usize,
            is_locked,
            shows_changes: false,
        })
    }

    /// Whether an access races with an earlier one only because LLVM has every thread run sequential code.
    fn is_sequential(
        &self,
        code: &Sequential,
        race: &Race,
        earlier: Site,
        access: &Access,
        context: &dyn Context,
    ) -> bool {
        let later = (access.thread, access.kind != AccessKind::Read, access.site);
        !race.is_of_another_launch
            && code.is_guarded_store([(race.thread, race.mark.is_write, earlier), later])
            && code.may_hold(&self.stack(access, context))
    }
}

impl Sink for Inspector<'_> {
    fn accesses(&self, accesses: &[Access], context: &dyn Context) {
        let Some(first) = accesses.iter().find(|it| it.space != Space::Private) else { return };
        let Judged { memory, races, sites, teams, sequential, locked_writes, has_broken_lock } =
            &mut *self.judged.lock();
        let (Memory { blocks, reports, .. }, place) = (&mut **memory, (self.image, first.site));
        let site = *sites.numbers.entry(place).or_insert_with(|| {
            sites.all.push(place);
            sites.all.len() as u32 - 1
        });
        if let Some(sequential) = sequential {
            sequential.note(first.thread, first.site);
        }
        let Some(team) = teams.get(first.thread.team) else { return };
        let mut last: Option<&mut Block> = None;
        for access in accesses.iter().filter(|it| it.space != Space::Private) {
            let (address, is_write) = (access.address as usize, access.kind != AccessKind::Read);
            if access.space == Space::Team {
                last = None;
            } else if last.as_ref().is_none_or(|block| !block.range.contains(&address)) {
                last = holder(blocks, address);
            }
            let mut identity = team.identity(access);
            if let Some(block) = &mut last {
                let start = address - block.range.start;
                let offsets = start..start + access.bytes as usize;
                if !is_write
                    && !block.is_above_suspicion()
                    && let Some(fault) = block.judge_read(offsets.clone())
                    // What becomes of the value is not known here.
                    && let Some(fault) = block.weigh(fault, || if block.is_blank() { Fate::Used } else { Fate::Unknown })
                {
                    reports.add(block, fault, || self.describe(access, context));
                }
                block.note_access(offsets, is_write);
                identity = block.identity(address);
            }
            let mark = Mark {
                site,
                is_write,
                is_atomic: access.atomicity.is_some() || access.may_be_narrower,
            };
            let scene = |race: Race, is_locked| {
                self.scene(
                    access,
                    sites.all[race.mark.site as usize],
                    last.as_deref(),
                    is_locked,
                    context,
                )
            };
            if let Some(writes) = locked_writes
                && is_write
                && !mark.is_atomic
                && team.is_locked(access.thread.index)
                && last.as_ref().is_some_and(|it| it.range.len() == access.bytes as usize)
                && let Some(race) = writes.note(identity, access.thread, mark)
            {
                races.note_possible(race, mark, || scene(race, true));
            }
            let Some(race) = team.access(&mut races.detector, access, identity, mark) else {
                continue;
            };
            let earlier = sites.all[race.mark.site as usize].1;
            if team.is_the_locks_fault(access.thread.index, &race) {
                if !std::mem::replace(has_broken_lock, true) {
                    let (fault, access) = (Fault::BrokenLock, DeviceAccess::default());
                    reports.push(FaultReport { block: None, fault, access });
                }
            } else if !sequential
                .as_ref()
                .is_some_and(|code| self.is_sequential(code, &race, earlier, access, context))
            {
                races.note(race, mark, || scene(race, team.is_locked(access.thread.index)));
            }
        }
    }

    fn event(&self, event: Event<'_>) {
        let Judged { races, teams, .. } = &mut *self.judged.lock();
        teams.follow(&mut races.detector, event);
    }
}
