//! Watching one launch access by access.
//!
//! The pages on which a mistake could hide are protected with `PROT_NONE`: those that a block only
//! partly covers, and those with poison or stale bytes. An access to one raises SIGSEGV, is judged,
//! and is single-stepped with the page accessible. That takes microseconds, so each page is released
//! for the rest of the launch once it has had its share of traps. It stays protected while accesses
//! reach new addresses that matter, and for a few that do not.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use davit_check::findings::Fault;
use davit_check::protocol::PAGE;

use crate::block::{Block, Fate, Place};
use crate::images;
use crate::memory::{Memory, PendingReports};
use crate::pages::page_of;
use crate::x86_64::{self, Access, fate};

/// An overrun is survived this far beyond a block's pages.
const OVERRUN: usize = 16 * PAGE;
/// With no more blocks than this all are watched, since pointers can be hidden anywhere.
const FEW_BLOCKS: usize = 64;
const MAX_BLOCKS: usize = 256;
const MAX_RUNS: usize = 128;
/// In a block of more than this, a write to a page ends the search for unwritten reads there.
const STEPPED_BYTES: usize = 2 * PAGE;
/// Estimates for the program's budget of watching. The traps that a launch really takes depend on
/// how its threads are scheduled, so it is charged for those that its protected pages usually take.
const TRAPS_PER_EDGE: usize = 24;
const TRAPS_PER_RUN: usize = 200;
const MICROSECONDS_TO_TRAP: usize = 30;
const MICROSECONDS_TO_PROTECT: usize = 10;

pub(crate) struct Watch {
    /// The traps that the launch may take before only the edges of blocks stay protected.
    allowance: usize,
    traps: usize,
    cost: usize,
    /// Every range that was protected, to be made accessible at the end.
    protected: Vec<Range<usize>>,
    /// The parts of them that are accessible for the rest of the launch.
    released: Vec<Range<usize>>,
    /// Guard pages that were made accessible to let an overrun go on.
    breached: Vec<usize>,
    pages: HashMap<usize, PageUse>,
    /// For each block, the size of the next range that a write releases.
    strides: HashMap<usize, usize>,
    /// The pages to protect again after the instruction that is being stepped.
    stepped: Vec<usize>,
}

struct PageUse {
    /// From the lowest address that was accessed to the highest.
    seen: Range<usize>,
    /// The traps that showed nothing new.
    repeats: usize,
}

fn set_access(pages: Range<usize>, is_accessible: bool) {
    let access = if is_accessible { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: these are pages of device data. If protecting them fails, they only go unwatched.
    unsafe { libc::mprotect(pages.start as _, pages.len(), access) };
}

/// The block's edges: its first and last page, if it covers them only in part.
fn edges(block: &Block) -> impl Iterator<Item = usize> + use<> {
    let (is_guarded, Range { start, end }) = (block.place == Place::Guarded, block.range.clone());
    [start, end].into_iter().filter(move |edge| is_guarded && edge % PAGE != 0).map(page_of)
}

/// The runs of pages with poison or stale bytes; an even sample, if there are many.
fn suspect_runs(block: &Block) -> Vec<Range<usize>> {
    let first = block.pages().start;
    let unwritten = block.unwritten.iter().enumerate().filter(|(_, is_suspect)| **is_suspect);
    let mut pages: Vec<_> = unwritten.map(|(index, _)| first + index * PAGE).collect();
    let stale = block.baseline.iter().flat_map(|baseline| baseline.stale_spans()).flatten();
    pages.extend(stale.map(|offset| page_of(block.range.start + offset)));
    // A read of any page shows that it is scratch, and the edges may be on none.
    pages
        .extend(block.may_be_scratch().then(|| page_of(block.range.start + block.range.len() / 2)));
    pages.sort();
    let runs = pages.chunk_by(|page, next| next - page <= PAGE);
    let runs: Vec<_> = runs.map(|run| run[0]..run[run.len() - 1] + PAGE).collect();
    runs.iter().step_by(runs.len().div_ceil(MAX_RUNS).max(1)).cloned().collect()
}

impl Watch {
    pub fn begin(memory: &mut Memory, allowance: usize) -> Self {
        let mut keys: BTreeSet<_> =
            memory.reach.iter().take(MAX_BLOCKS).filter_map(|&at| memory.near(at, 0)).collect();
        if memory.blocks.len() <= FEW_BLOCKS {
            keys.extend(memory.blocks.keys());
        }
        let (mut protected, mut cost, mut expected_traps) = (Vec::new(), 0, 0);
        for key in keys {
            let Some(block) = memory.blocks.get_mut(&key) else { continue };
            cost += block.review_unwritten() / 2;
            let runs = suspect_runs(block);
            let alone = edges(block).filter(|edge| !runs.iter().any(|run| run.contains(edge)));
            expected_traps += edges(block).count() * TRAPS_PER_EDGE + runs.len() * TRAPS_PER_RUN;
            protected.extend(alone.map(|edge| edge..edge + PAGE));
            protected.extend(runs);
        }
        protected.dedup();
        protected.iter().for_each(|pages| set_access(pages.clone(), false));
        cost += protected.len() * MICROSECONDS_TO_PROTECT
            + expected_traps.min(2 * allowance) * MICROSECONDS_TO_TRAP;
        Self { allowance, cost, protected, ..Self::of_guards() }
    }

    /// One that protects nothing, and only lets a launch survive its overruns.
    pub fn of_guards() -> Self {
        Self {
            allowance: 0,
            traps: 0,
            cost: 0,
            protected: Vec::new(),
            released: Vec::new(),
            breached: Vec::new(),
            pages: HashMap::new(),
            strides: HashMap::new(),
            stepped: Vec::new(),
        }
    }

    /// Puts every page back as it was, and gives the estimated cost in microseconds.
    pub fn end(self) -> usize {
        self.protected.into_iter().for_each(|pages| set_access(pages, true));
        self.breached.into_iter().for_each(|page| set_access(page..page + PAGE, false));
        self.cost
    }

    fn was_protected(&self, address: usize) -> bool {
        self.protected.iter().any(|pages| pages.contains(&address))
    }

    /// Whether another thread has released the page since the fault.
    pub fn is_released(&self, address: usize) -> bool {
        self.released.iter().rev().any(|pages| pages.contains(&address))
            || self.breached.contains(&page_of(address))
    }

    /// Whether a fault at the address is one that the launch survives.
    pub fn covers(&self, memory: &Memory, address: usize) -> bool {
        let is_outside = |key| !memory.blocks[&key].pages().contains(&address);
        self.was_protected(address) || memory.near(address, OVERRUN).is_some_and(is_outside)
    }

    fn release(&mut self, pages: Range<usize>) {
        set_access(pages.clone(), true);
        self.stepped.retain(|page| !pages.contains(page));
        self.released.push(pages);
    }

    /// Judges the instruction that faulted at a covered address, and lets it run. Says whether it
    /// must be stepped, and `end_step` called.
    pub fn trap(
        &mut self,
        memory: &mut Memory,
        instruction: usize,
        fault: usize,
        accesses: &[Access],
    ) -> bool {
        self.traps += 1;
        if !self.was_protected(fault) {
            set_access(page_of(fault)..page_of(fault) + PAGE, true);
            self.breached.push(page_of(fault));
        }
        // Judging reads whole words around each access.
        let touched = accesses.iter().flat_map(|a| [a.range.start, a.range.end - 1]).chain([fault]);
        for page in touched.flat_map(|at| [at.saturating_sub(3), at + 3]).map(page_of) {
            if self.was_protected(page) && !self.is_released(page) && !self.stepped.contains(&page)
            {
                set_access(page..page + PAGE, true);
                self.stepped.push(page);
            }
        }
        let mut is_judged = false;
        for access in accesses {
            let is_faulting = access.range.contains(&fault);
            let key = memory.near(if is_faulting { fault } else { access.range.start }, OVERRUN);
            let Some(block) = key.and_then(|key| memory.blocks.get_mut(&key)) else { continue };
            let has_breached = is_faulting && !self.was_protected(fault);
            let is_found = judge(
                block,
                access,
                instruction,
                has_breached.then_some(fault),
                &mut memory.reports,
            );
            if is_faulting && !has_breached {
                is_judged = true;
                self.account(block, access, page_of(fault), is_found);
            }
        }
        if !is_judged && self.was_protected(fault) {
            // A neighbour of a variable, or of a packed block.
            self.count_repeat(page_of(fault), self.allowance / 8);
        }
        if self.traps >= 2 * self.allowance {
            self.protected.clone().into_iter().for_each(|pages| self.release(pages));
        }
        !self.stepped.is_empty()
    }

    pub fn end_step(&mut self) {
        self.stepped.drain(..).for_each(|page| set_access(page..page + PAGE, false));
    }

    fn count_repeat(&mut self, page: usize, max_repeats: usize) {
        let used = self.pages.entry(page).or_insert(PageUse { seen: 0..0, repeats: 0 });
        used.repeats += 1;
        if used.repeats > max_repeats {
            self.release(page..page + PAGE);
        }
    }

    /// Releases a range of a block, apart from its edges.
    fn release_inside(&mut self, block: &Block, pages: Range<usize>) {
        let inside = match block.place {
            Place::Guarded => block.range.start.next_multiple_of(PAGE)..page_of(block.range.end),
            _ => block.pages(),
        };
        let pages = pages.start.max(inside.start)..pages.end.min(inside.end);
        if !pages.is_empty() {
            self.release(pages);
        }
    }

    /// Decides whether the page goes on being watched.
    fn account(&mut self, block: &Block, access: &Access, page: usize, is_found: bool) {
        let (is_large, is_edge) =
            (block.range.len() > STEPPED_BYTES, edges(block).any(|e| e == page));
        let has_budget = self.traps < self.allowance;
        if is_found || !is_edge && (!has_budget || access.is_read && block.is_above_suspicion()) {
            self.release_inside(block, block.pages());
        } else if is_large && !is_edge && !access.is_read {
            let stride = self.strides.entry(block.range.start).or_insert(PAGE / 2);
            *stride = (2 * *stride).min(1 << 40);
            let pages = page & !(*stride - 1)..(page | (*stride - 1)) + 1;
            self.release_inside(block, pages);
        }

        let Range { start, end } = access.range;
        let fresh = || PageUse { seen: start..end, repeats: 0 };
        let seen = &mut self.pages.entry(page).or_insert_with(fresh).seen;
        let (is_lower, is_higher) = (start < seen.start, end > seen.end);
        *seen = seen.start.min(start)..seen.end.max(end);
        let is_suspect = !is_edge
            || block.unwritten.get((page - block.pages().start) / PAGE) == Some(&true)
            || block.baseline.as_ref().is_some_and(|baseline| baseline.has_stale_bytes());
        let is_new_ground = is_lower && page < block.range.start
            || is_higher && page + PAGE > block.range.end
            || is_suspect && has_budget && (is_lower || is_higher) && (access.is_read || !is_large);
        // A small block may be written all over first, and only then read.
        let max_repeats = match (is_suspect && has_budget, is_large) {
            _ if access.is_repeated => 0,
            (true, false) => self.allowance / 3,
            (false, false) => self.allowance / 25,
            (_, true) => self.allowance / 100,
        };
        if !self.is_released(page) && (!is_new_ground || access.is_repeated) {
            self.count_repeat(page, max_repeats);
        }
    }
}

/// Reports what is wrong with one access. Says whether it read unwritten or stale data.
fn judge(
    block: &mut Block,
    access: &Access,
    instruction: usize,
    breach: Option<usize>,
    reports: &mut PendingReports,
) -> bool {
    let frames = || images::access_at(instruction);
    // String routines read whole vectors around their data, though never on another page.
    let means_its_reads =
        || x86_64::is_in_memcpy(instruction) || images::is_device_code(instruction);
    let Range { start, end } = block.range;
    let outside = match breach {
        Some(address) if !access.is_exact => Some(address),
        _ if !access.is_exact => None,
        _ if access.range.start < start => Some(access.range.start),
        _ => (access.range.end > end).then_some(access.range.start.max(end)),
    };
    if let Some(address) = outside.filter(|_| block.place == Place::Guarded) {
        let offset = address.wrapping_sub(start) as isize;
        let fault = Fault::OutOfBounds { offset, is_write: access.is_write };
        let is_new = reports.find(block, &fault).is_none();
        if is_new && (access.is_write || breach.is_some() || means_its_reads()) {
            reports.add(block, fault, frames);
        }
    }
    let inside =
        access.range.start.max(start) - start..access.range.end.min(end).saturating_sub(start);
    if inside.is_empty() {
        return false;
    }
    let fault =
        (access.is_read && access.is_exact).then(|| block.judge_read(inside.clone())).flatten();
    let fate = || match images::is_device_code(instruction) {
        true => fate::of_load(instruction),
        false if x86_64::is_in_memcpy(instruction) => Fate::Copied,
        false => Fate::Dropped,
    };
    let fault = fault.and_then(|fault| block.weigh(fault, fate));
    block.note_access(inside, access.is_write);
    fault.map(|fault| reports.add(block, fault, frames)).is_some()
}
