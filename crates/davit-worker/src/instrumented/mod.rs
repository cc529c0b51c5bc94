//! Judging each access of a kernel that was built with `--instrument`.
//!
//! The launch runs on the worker's own thread, so its hooks reach the judge through a thread-local
//! pointer and take no lock. A thread that device code starts by itself is not watched.

mod shares;
mod strands;

use std::cell::Cell;
use std::collections::HashMap;
use std::ptr::{NonNull, null_mut};

use davit_access::AccessKind;
use davit_check::device_side::DeviceSide;
use davit_check::device_side::trace::Event;
use davit_check::findings::{DeviceAccess, Fault, Sharing, Unmapped};
use davit_check::hooks::How;
use davit_check::protocol::{Call, PAGE, is_device_address};
use davit_race::Mark;
pub(crate) use shares::Shares;
use strands::Strands;

use crate::block::{Block, Fate};
use crate::images;
use crate::memory::{Memory, holder};
use crate::races::{Races, Scene, actor};
use crate::x86_64::fate;

/// A thread that has made this many accesses may be spinning, and lets the others run.
const ACCESSES_IN_A_TURN: u32 = 1 << 20;
/// What reading the same atomic variable again counts for.
const POLL: u32 = 1 << 13;
const CACHED_SITES: usize = 1 << 9;

/// Addresses that are all of one kind.
#[derive(Clone, Copy)]
struct Area {
    start: usize,
    bytes: usize,
    block: Option<NonNull<Block>>,
    /// Its position among the stacks, if it is one.
    stack: Option<usize>,
}

impl Area {
    const NONE: Self = Self { start: 0, bytes: 0, block: None, stack: None };
}

struct Judge<'a> {
    /// The signal handlers use it too, but never while a hook runs.
    memory: NonNull<Memory>,
    races: &'a mut Races,
    shares: &'a mut Shares,
    strands: Strands,
    lent: &'static DeviceSide,
    /// What each site reached last. No block is made or freed during a launch.
    areas: [Area; CACHED_SITES],
    fates: HashMap<usize, Fate>,
    turn: u32,
    last_polled: usize,
    teams: u64,
}

thread_local! {
    static JUDGE: Cell<*mut ()> = const { Cell::new(null_mut()) };
}

/// Judges the launch that `kernel` makes.
///
/// # Safety
/// Meanwhile only the signal handlers use the memory, and they add or remove no block.
pub(crate) unsafe fn judging<T>(
    lent: &'static DeviceSide,
    call: &Call,
    (memory, races, shares): (NonNull<Memory>, &mut Races, &mut Shares),
    kernel: impl FnOnce() -> T,
) -> T {
    shares.begin_launch(call.kernel);
    let strands = Strands::new(races.begin_launch(call));
    let (areas, fates, turn) = ([Area::NONE; _], HashMap::new(), ACCESSES_IN_A_TURN);
    let mut judge = Judge {
        memory,
        races,
        shares,
        strands,
        lent,
        areas,
        fates,
        turn,
        last_polled: 0,
        teams: 0,
    };
    JUDGE.set((&raw mut judge).cast());
    (lent.observe)(Some(on_access), Some(on_event));
    let result = kernel();
    (lent.observe)(None, None);
    JUDGE.set(null_mut());
    judge.hand_over_races(call.trip_count);
    result
}

/// For a launch that is ending in a crash.
pub(crate) fn hand_over_races(memory: &mut Memory) {
    // SAFETY: the launch's thread is here, so it is in no hook.
    if let Some(judge) = unsafe { JUDGE.get().cast::<Judge<'_>>().as_mut() } {
        judge.races.end_launch(false, &mut memory.reports);
    }
}

extern "C" fn on_event(event: &Event) -> usize {
    // SAFETY: it is set while the judge lives, and no hook or event comes from within another.
    let Some(judge) = (unsafe { JUDGE.get().cast::<Judge<'_>>().as_mut() }) else { return 0 };
    match *event {
        Event::Split { iterations, most, among_teams } => {
            let parts = judge.shares.split(iterations, most, among_teams);
            judge.teams = if among_teams { parts } else { judge.teams };
            return parts as usize;
        }
        Event::Start { .. } | Event::Resume { .. } => judge.turn = ACCESSES_IN_A_TURN,
        _ => {}
    }
    judge.strands.follow(&mut judge.races.detector, event)
}

extern "C" fn on_access(address: usize, bytes: usize, site: usize, how: How) {
    let pointer = JUDGE.get().cast::<Judge<'_>>();
    // SAFETY: it is set while the judge lives, and no hook or event comes from within another.
    let Some(judge) = (unsafe { pointer.as_mut() }) else { return };
    let level = &judge.strands.running.level;
    if address.wrapping_sub(level.lowest) < level.own_bytes {
        return;
    }
    judge.turn -= 1;
    match how {
        How::READ if judge.turn > 0 => judge.access(address, bytes, site, How::READ, false),
        How::WRITE if judge.turn > 0 => judge.access(address, bytes, site, How::WRITE, false),
        // SAFETY: the reference is not used again.
        _ => unsafe { on_other_access(address, bytes, site, how, pointer) },
    }
}

/// # Safety
/// The judge is live, and not borrowed.
#[inline(never)]
unsafe fn on_other_access(
    address: usize,
    bytes: usize,
    site: usize,
    how: How,
    judge: *mut Judge<'_>,
) {
    // SAFETY: other threads use the judge only within `give_way`, across which it is not borrowed.
    let judge = unsafe {
        if (*judge).turn == 0 {
            (*judge).turn = ACCESSES_IN_A_TURN;
            // `free` may have been called by the runtime itself.
            if how != How::FREE {
                ((*judge).lent.give_way)();
            }
        }
        &mut *judge
    };
    let (strand, detector) = (&mut judge.strands.running.strand, &mut judge.races.detector);
    match how.as_atomic() {
        None if how == How::FREE => detector.forget(address as u64..(address + bytes) as u64),
        None if bytes == 0 => {}
        None => judge.access(address, bytes, site, how, false),
        Some((None, order)) => detector.fence(strand, order),
        Some((Some(kind), order)) => {
            let is_polling = std::mem::replace(&mut judge.last_polled, address) == address;
            match kind {
                AccessKind::Read if is_polling => {
                    judge.turn = judge.turn.saturating_sub(POLL).max(1)
                }
                AccessKind::Read => {}
                _ => judge.last_polled = 0,
            }
            // What it acquires comes before the access itself, and what it releases includes that.
            if kind != AccessKind::Write {
                detector.synchronize(strand, address as u64, AccessKind::Read, order);
            }
            judge.access(address, bytes, site, how, true);
            if kind != AccessKind::Read {
                let strand = &mut judge.strands.running.strand;
                judge.races.detector.synchronize(strand, address as u64, AccessKind::Write, order);
            }
        }
    }
}

impl Judge<'_> {
    fn memory(&mut self) -> &mut Memory {
        // SAFETY: `judging` was promised that nothing else uses it while a hook runs.
        unsafe { self.memory.as_mut() }
    }

    fn hand_over_races(&mut self, iterations: u64) {
        // SAFETY: `judging` was promised the memory.
        let reports = unsafe { &mut self.memory.as_mut().reports };
        self.races.end_launch(self.teams > 0 && self.teams == iterations, reports);
    }

    fn here(&self, site: usize) -> DeviceAccess {
        let actor = actor(self.strands.running.strand.thread());
        DeviceAccess { actor, ..images::access_before(site) }
    }

    #[inline(always)]
    fn access(&mut self, address: usize, bytes: usize, site: usize, how: How, is_atomic: bool) {
        let slot = site / 4 % CACHED_SITES;
        let offset = address.wrapping_sub(self.areas[slot].start);
        if offset >= self.areas[slot].bytes || bytes > self.areas[slot].bytes - offset {
            let Some(area) = self.find_area(address, bytes, site, how) else { return };
            self.areas[slot] = area;
        }
        let (Area { start, block, stack, .. }, is_write) = (self.areas[slot], how.is_write());
        let mut identity = address as u64;
        if let Some(mut block) = block {
            // SAFETY: the block outlives the launch, and `judging` was promised the memory.
            let found = unsafe { block.as_mut() };
            let offsets = address - start..address - start + bytes;
            let is_suspect = !is_write && !found.is_above_suspicion();
            identity = found.identity(address);
            found.note_access(offsets.clone(), is_write);
            if is_suspect && let Some(fault) = found.judge_read(offsets) {
                self.report_read(address, fault, site, how);
            }
        } else if let Some(stack) = stack {
            let noted = &mut self.strands.stacks[stack].noted;
            *noted = address.min(*noted);
        }
        let running = &self.strands.running;
        let mark = Mark {
            site: site as u32 % Mark::SITES,
            is_write,
            is_atomic: is_atomic || running.is_reducing,
        };
        if let Some(race) =
            self.races.detector.access(&running.strand, identity..identity + bytes as u64, mark)
        {
            self.report_race(race, mark, address + (race.address - identity) as usize, site);
        }
    }

    /// The area that holds an access. One that leaves its block is reported, and has none.
    #[cold]
    fn find_area(&mut self, address: usize, bytes: usize, site: usize, how: How) -> Option<Area> {
        let end = address.checked_add(bytes)?;
        let stacks = &self.strands.stacks;
        if let Some(stack) = stacks.iter().position(|it| (it.lowest..it.top).contains(&address)) {
            let (start, top) = (stacks[stack].lowest, stacks[stack].top.max(end));
            return Some(Area { start, bytes: top - start, block: None, stack: Some(stack) });
        }
        let blocks = &mut self.memory().blocks;
        let below = blocks.range(..=address).next_back().map_or(0..0, |it| it.1.range.clone());
        let above = blocks.range(address + 1..).next().map_or(usize::MAX, |it| it.1.range.start);
        if below.start <= address && end <= below.end {
            let block = holder(blocks, address).map(NonNull::from);
            return Some(Area { start: below.start, bytes: below.len(), block, stack: None });
        }
        if !is_device_address(address) && !below.contains(&address) {
            let start = (address / PAGE * PAGE).max(below.end).min(address);
            let end = end.max(address.saturating_add(PAGE - address % PAGE).min(above));
            return Some(Area { start, bytes: end - start, ..Area::NONE });
        }
        let nearest =
            if address.saturating_sub(below.end) <= above - address { below.start } else { above };
        self.report_overrun(nearest, address, site, how);
        None
    }

    fn report_overrun(
        &mut self,
        nearest: usize,
        address: usize,
        site: usize,
        how: How,
    ) -> Option<()> {
        // SAFETY: `judging` was promised the memory.
        let Memory { blocks, reports, .. } = unsafe { self.memory.as_mut() };
        let block = holder(blocks, nearest)?;
        // Anything further off faults, and the program then knows better what it was meant for.
        let pages = block.pages();
        (pages.start..pages.end.max(address.min(block.range.end) + 1))
            .contains(&address)
            .then_some(())?;
        let first = if address < nearest { address } else { address.max(block.range.end) };
        let fault = Fault::OutOfBounds {
            offset: first.wrapping_sub(nearest) as isize,
            is_write: how.is_write(),
        };
        reports.add(block, fault, || self.here(site));
        Some(())
    }

    #[cold]
    fn report_read(&mut self, address: usize, fault: Fault, site: usize, how: How) -> Option<()> {
        // SAFETY: `judging` was promised the memory.
        let Memory { blocks, reports, .. } = unsafe { self.memory.as_mut() };
        let block = holder(blocks, address)?;
        let fault = block.weigh(fault, || match how {
            How::READ => *self.fates.entry(site).or_insert_with(|| fate::of_announced_load(site)),
            How::COPY => Fate::Copied,
            _ => Fate::Used,
        })?;
        reports.add(block, fault, || self.here(site));
        Some(())
    }

    #[cold]
    fn report_race(&mut self, race: davit_race::Race, mark: Mark, address: usize, site: usize) {
        let (running, mut memory) = (&self.strands.running, self.memory);
        self.races.note(race, mark, || {
            // SAFETY: `judging` was promised the memory.
            let block =
                holder(unsafe { &mut memory.as_mut().blocks }, address).map(|it| it.range.start);
            let is_on_a_stack =
                self.strands.stacks.iter().any(|it| (it.lowest..it.top).contains(&address));
            let sharing = if is_on_a_stack { Sharing::Team } else { Sharing::Device };
            // A mark has only the low bits of its site, and images are near each other.
            let distance = (race.mark.site.wrapping_sub(mark.site) << 4) as i32 >> 4;
            Some(Scene {
                access: DeviceAccess {
                    actor: actor(running.strand.thread()),
                    ..images::access_before(site)
                },
                other: images::origin([site.wrapping_add_signed(distance as isize) - 1]),
                storage: block.ok_or(Unmapped { sharing, symbol: None, bytes: 0 }),
                offset: block.map_or(0, |start| address - start),
                is_locked: running.locks > 0,
            })
        });
    }
}
