//! Judging each access of a kernel that was built with `--instrument`.
//!
//! The launch runs on the worker's own thread, so its hooks reach the judge through a thread-local
//! pointer and take no lock. A thread that device code starts by itself is not watched.

mod quick;
mod report;
mod shares;
mod strands;

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};

use davit_access::AccessKind;
use davit_check::device_side::DeviceSide;
use davit_check::device_side::trace::Event;
use davit_check::hooks::How;
use davit_check::protocol::{Call, PAGE, is_device_address};
use davit_race::{Mark, View};
use quick::Quick;
pub(crate) use quick::bind;
pub(crate) use shares::Shares;
use strands::Strands;

use crate::block::{Block, Fate};
use crate::memory::{Memory, holder};
use crate::poison::WORD;
use crate::races::Races;

/// A thread that has made this many accesses may be spinning, and lets the others run.
const ACCESSES_IN_A_TURN: u32 = 1 << 20;
/// What reading the same atomic variable again counts for.
const POLL: u32 = 1 << 13;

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
    areas: [Area; quick::SITES],
    /// The detector's, when the lanes were opened.
    layout: u64,
    fates: HashMap<usize, Fate>,
    racing_write: Option<report::RacingWrite>,
    last_polled: usize,
    teams: u64,
}

thread_local! {
    static JUDGE: Cell<*mut ()> = const { Cell::new(null_mut()) };
}

/// `work` is a few steps that call nothing else here.
#[inline(always)]
fn with_quick<T>(work: impl FnOnce(&mut Quick) -> T) -> T {
    // SAFETY: no such call is within another, or within a hook's own use.
    work(unsafe { quick::state() })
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
    let mut judge = Judge {
        memory,
        races,
        shares,
        strands,
        lent,
        areas: [Area::NONE; _],
        layout: 0,
        fates: HashMap::new(),
        racing_write: None,
        last_polled: 0,
        teams: 0,
    };
    JUDGE.set((&raw mut judge).cast());
    (lent.observe)(Some(on_access), Some(on_event));
    let result = kernel();
    (lent.observe)(None, None);
    JUDGE.set(null_mut());
    with_quick(Quick::close_lanes);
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
    judge.finish_racing_write();
    match *event {
        Event::Split { iterations, most, among_teams } => {
            let parts = judge.shares.split(iterations, most, among_teams);
            judge.teams = if among_teams { parts } else { judge.teams };
            return parts as usize;
        }
        Event::Launch { .. } | Event::Start { .. } | Event::Resume { .. } => {
            with_quick(|quick| quick.turn = ACCESSES_IN_A_TURN);
        }
        _ => {}
    }
    let token = judge.strands.follow(&mut judge.races.detector, event);
    judge.refresh();
    token
}

#[inline(never)]
extern "C" fn on_access(address: usize, bytes: usize, site: usize, how: How) {
    let judge = JUDGE.get().cast::<Judge<'_>>();
    // SAFETY: it is set while the judge lives. Other threads use it only within `give_way`, across which
    // it is not borrowed.
    unsafe {
        if judge.is_null() || with_quick(|quick| quick.frames.contains(&address)) {
            return;
        }
        (*judge).finish_racing_write();
        let is_turn_over = with_quick(|quick| {
            quick.turn = if quick.turn > 1 { quick.turn - 1 } else { ACCESSES_IN_A_TURN };
            quick.turn == ACCESSES_IN_A_TURN
        });
        // `free` may have been called by the runtime itself.
        if is_turn_over && how != How::FREE {
            ((*judge).lent.give_way)();
        }
        judge_any(&mut *judge, address, bytes, site, how);
        (*judge).refresh();
    }
}

fn judge_any(judge: &mut Judge<'_>, address: usize, bytes: usize, site: usize, how: How) {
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
                    with_quick(|quick| quick.turn = quick.turn.saturating_sub(POLL))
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

    /// Brings the quick way up to date. Call it after anything that may have changed the detector.
    #[inline]
    fn refresh(&mut self) {
        let (running, layout) = (&self.strands.running, self.races.detector.layout());
        with_quick(|quick| {
            if std::mem::replace(&mut self.layout, layout) != layout {
                quick.close_lanes();
            }
            // The accesses of a reduction have marks of their own.
            quick.view = if running.is_reducing { View::default() } else { running.strand.view() };
            quick.frames = running.level.own_frames();
        });
    }

    fn hand_over_races(&mut self, iterations: u64) {
        // SAFETY: `judging` was promised the memory.
        let reports = unsafe { &mut self.memory.as_mut().reports };
        self.races.end_launch(self.teams > 0 && self.teams == iterations, reports);
    }

    fn access(&mut self, address: usize, bytes: usize, site: usize, how: How, is_atomic: bool) {
        let slot = quick::slot(site);
        let offset = address.wrapping_sub(self.areas[slot].start);
        if offset >= self.areas[slot].bytes || bytes > self.areas[slot].bytes - offset {
            let Some(area) = self.find_area(address, bytes, site, how) else { return };
            self.areas[slot] = area;
        }
        let (Area { start, block, stack, .. }, is_write) = (self.areas[slot], how.is_write());
        let (mut identity, mut may_be_quick) =
            (address as u64, matches!(how, How::READ | How::WRITE));
        if let Some(mut block) = block {
            // SAFETY: the block outlives the launch, and `judging` was promised the memory.
            let found = unsafe { block.as_mut() };
            let offsets = address - start..address - start + bytes;
            let is_suspect = !is_write && !found.is_above_suspicion();
            identity = found.identity(address);
            // A lane looks for poison only in whole words, and never for stale bytes.
            let shows_poison = bytes >= WORD && offsets.start.is_multiple_of(WORD);
            may_be_quick &= !found.has_stale_bytes() && (!is_suspect || shows_poison);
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
            self.report_race(
                race,
                mark,
                address..address + bytes,
                address + (race.address - identity) as usize,
                site,
            );
        } else if may_be_quick && bytes.is_power_of_two() && identity & (bytes as u64 - 1) == 0 {
            self.open_lane(address..address + bytes, identity, site, mark);
        }
    }

    /// Lets a site's next accesses near this one take the quick way.
    fn open_lane(&mut self, access: Range<usize>, identity: u64, site: usize, mark: Mark) {
        let (area, bytes) = (self.areas[quick::slot(site)], access.len());
        let into_page = (identity % davit_race::PAGE) as usize;
        let [before, after] = match area.stack {
            // How far down a stack has been noted is kept here.
            Some(_) => [0, bytes],
            None => [
                into_page.min(access.start - area.start),
                (davit_race::PAGE as usize - into_page).min(area.start + area.bytes - access.start),
            ],
        };
        let before = before & !(bytes - 1);
        self.refresh();
        if let Some(window) =
            self.races.detector.window(identity - before as u64, bytes as u64, mark)
        {
            let addresses = access.start - before..access.start + after;
            // SAFETY: the addresses are in a block, or on the page that the site is about to access. `refresh`
            // closes the lane when the layout changes, and `judging` when the launch ends.
            with_quick(|quick| unsafe { quick.open_lane(site, addresses, bytes, &window) });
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
}
