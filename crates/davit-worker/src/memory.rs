//! The device's blocks, and the mistakes that show when data moves in or out of them.
//!
//! The program has checked every range against its own list of blocks. One that no block here
//! holds is a variable in an image. Data moves only between launches.

use std::collections::BTreeMap;
use std::io;
use std::mem::discriminant;
use std::ops::Range;

use davit_check::findings::{DeviceAccess, Fault};
use davit_check::protocol::{FaultReport, Route, StoredPointer, implausibility};

use crate::baseline::Baseline;
use crate::block::{Block, Place};
use crate::pages::{bytes_at, bytes_at_mut, prefer_huge_pages};
use crate::poison::WORD;

const RUNS_KEPT: usize = 16;

pub(crate) struct Memory {
    /// By the address that each was allocated at, which a mapping may start a little above.
    pub blocks: BTreeMap<usize, Block>,
    /// The blocks that the current launch is known to reach.
    pub reach: Vec<usize>,
    /// Blocks that may not be filled yet.
    fresh: Vec<usize>,
    launches: u64,
    pub reports: PendingReports,
}

/// At most one of each kind for each block, until they are sent.
pub(crate) struct PendingReports(Vec<FaultReport>);

impl PendingReports {
    pub fn find(&mut self, block: &Block, like: &Fault) -> Option<&mut Fault> {
        let same = |s: &&mut FaultReport| {
            s.block == Some(block.range.start) && discriminant(&s.fault) == discriminant(like)
        };
        // An array of structs can have a block, and a report, for each element.
        self.0.iter_mut().rev().take(64).find(same).map(|report| &mut report.fault)
    }

    pub fn add(&mut self, block: &Block, fault: Fault, access: impl FnOnce() -> DeviceAccess) {
        if self.find(block, &fault).is_none() {
            self.0.push(FaultReport { block: Some(block.range.start), fault, access: access() });
        }
    }

    pub fn push(&mut self, report: FaultReport) {
        self.0.push(report);
    }
}

pub(crate) fn holder(blocks: &mut BTreeMap<usize, Block>, address: usize) -> Option<&mut Block> {
    let (_, block) = blocks.range_mut(..=address).next_back()?;
    block.range.contains(&address).then_some(block)
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Memory {
    pub const fn new() -> Self {
        let reports = PendingReports(Vec::new());
        Self { blocks: BTreeMap::new(), reach: Vec::new(), fresh: Vec::new(), launches: 0, reports }
    }

    pub fn take_reports(&mut self) -> Vec<FaultReport> {
        std::mem::take(&mut self.reports.0)
    }

    pub fn open(&mut self, pages: Range<usize>) -> io::Result<()> {
        prefer_huge_pages(pages.start, pages.len());
        // SAFETY: the pages are in the device's reserved addresses.
        unsafe {
            check(libc::mprotect(pages.start as _, pages.len(), libc::PROT_READ | libc::PROT_WRITE))
        }
    }

    pub fn close(&mut self, pages: Range<usize>) -> io::Result<()> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
        // SAFETY: the pages are in the device's reserved addresses, and no block is on them.
        let at =
            unsafe { libc::mmap(pages.start as _, pages.len(), libc::PROT_NONE, flags, -1, 0) };
        check((at == libc::MAP_FAILED).into())
    }

    pub fn allocate(&mut self, range: Range<usize>, is_guarded: bool) {
        let place = if is_guarded { Place::Guarded } else { Place::Packed };
        self.fresh.push(range.start);
        self.blocks.insert(range.start, Block::new(range, place, self.launches));
    }

    pub fn map(&mut self, range: Range<usize>, host: usize, is_global: bool) {
        let mut baseline = Baseline::new(range.len());
        if is_global {
            let block = Block::new(range.clone(), Place::Image, self.launches);
            baseline.record(block.bytes(), 0..range.len(), true);
            self.blocks.insert(range.start, block);
        }
        if let Some(block) = holder(&mut self.blocks, range.start) {
            if block.range != range {
                *block = Block::new(range, block.place, block.born);
            }
            (block.baseline, block.host) = (Some(baseline), Some(host));
        }
    }

    pub fn forget_globals(&mut self, is_gone: impl Fn(usize) -> bool) {
        self.blocks.retain(|&address, block| block.place != Place::Image || !is_gone(address));
    }

    pub fn unmap(&mut self, address: usize) {
        let Some(block) = holder(&mut self.blocks, address) else { return };
        if block.born == self.launches {
            return;
        }
        if let Some(offset) = block.take_damage() {
            self.reports.add(
                block,
                Fault::OutOfBounds { offset, is_write: true },
                DeviceAccess::default,
            );
        }
        let first = |it: &Baseline| it.first_result(block.bytes(), 0..block.range.len(), |_| true);
        if let Some(offset) = block.baseline.as_ref().and_then(first) {
            let (was_used, is_scratch) = (block.was_read_last, block.is_spent_scratch());
            self.reports.add(
                block,
                Fault::Ended { offset, was_used, is_scratch },
                DeviceAccess::default,
            );
        }
    }

    /// As [`Request::Changes`](davit_check::protocol::Request::Changes) gives them.
    pub fn changes(&mut self, range: Range<usize>) -> Vec<u8> {
        let mut answer = vec![0; 2 * range.len()];
        if let Some(block) =
            holder(&mut self.blocks, range.start).filter(|it| range.end <= it.range.end)
        {
            block.fill_to(block.range.len());
            let (start, device) = (range.start - block.range.start, block.bytes());
            let (values, changed) = answer.split_at_mut(range.len());
            values.copy_from_slice(&device[start..][..range.len()]);
            if let Some(baseline) = &block.baseline
                && let end = (start + range.len()).next_multiple_of(WORD).min(device.len())
                && baseline.first_result(device, start - start % WORD..end, |_| true).is_some()
            {
                (start..)
                    .zip(changed)
                    .for_each(|(at, it)| *it = baseline.has_changed(device, at).into());
            }
        }
        answer
    }

    pub fn free(&mut self, address: usize) {
        self.blocks.remove(&address);
        if self.fresh.len() > 2 * self.blocks.len() + 64 {
            self.fresh = self.blocks.keys().copied().collect();
        }
    }

    pub fn write(&mut self, address: usize, route: Route, data: &[u8]) {
        let Some(block) = holder(&mut self.blocks, address) else {
            // SAFETY: see the top of this file.
            return unsafe { bytes_at_mut(address..address + data.len()) }.copy_from_slice(data);
        };
        let start = address - block.range.start;
        let (offsets, device) = (start..start + data.len(), block.bytes());
        let differs =
            |word: Range<usize>| device[word.clone()] != data[word.start - start..word.end - start];
        if let Some(baseline) = &block.baseline
            && route == Route::Mirror
            && block.born < self.launches
            && !block.is_spent_scratch()
            && let Some(offset) = baseline.first_result(device, offsets.clone(), differs)
        {
            self.reports.add(block, Fault::Overwritten { offset }, DeviceAccess::default);
        }
        block.store(start, data);
        if route == Route::Device {
            block.suspect(offsets.clone());
        }
        block.may_be_written |= data.len() < WORD;
        // A word that the data only starts must not be fingerprinted with what is not yet poison.
        block.fill_to(offsets.end.next_multiple_of(WORD).min(block.range.len()));
        block.record_transfer(offsets, route == Route::Mirror);
    }

    pub fn read(&mut self, range: Range<usize>, route: Route) -> &[u8] {
        if let Some(block) = holder(&mut self.blocks, range.start) {
            let offsets = range.start - block.range.start..range.end - block.range.start;
            block.fill_to(block.range.len());
            if route != Route::Device {
                block
                    .unwritten_runs(offsets.clone(), |run| note_run(&mut self.reports, block, run));
            }
            let changed = block.baseline.iter().flat_map(|it| it.stale_bytes(offsets.clone()));
            if let Some(offset) =
                { changed }.find(|&at| route == Route::Mirror && block.is_stale(at))
            {
                self.reports.add(block, Fault::HostChangeLost { offset }, DeviceAccess::default);
            }
            block.record_transfer(offsets, route == Route::Mirror);
        }
        // SAFETY: see the top of this file.
        unsafe { bytes_at(range) }
    }

    pub fn host_holds(&mut self, address: usize, host: &[u8]) {
        let Some(block) = holder(&mut self.blocks, address) else { return };
        block.fill_to(block.range.len());
        let (start, is_global) = (address - block.range.start, block.place == Place::Image);
        let (device, Some(baseline)) = block.bytes_and_baseline() else { return };
        // Each side's loader and constructors put that side's addresses in a variable.
        let is_address = |offset: usize| {
            let word = device[offset & !7..].first_chunk().copied().map(u64::from_le_bytes);
            word.is_some_and(|word| (0x5500 << 32..1 << 47).contains(&word))
        };
        baseline.compare_host(device, start, host, |offset| is_global && is_address(offset));
    }

    pub fn before_launch(&mut self, reach: Vec<usize>) {
        self.launches += 1;
        self.reach = reach;
        for address in self.fresh.drain(..) {
            self.blocks.get_mut(&address).into_iter().for_each(|b| b.fill_to(b.range.len()));
        }
    }

    /// Before a launch that shows every access, clears what need not be looked at.
    pub fn review_reach(&mut self) {
        for &address in &self.reach {
            holder(&mut self.blocks, address).map(Block::review_unwritten);
        }
    }

    /// Finds the writes out of bounds that were not caught in the act.
    pub fn after_launch(&mut self, was_watched: bool) {
        for &address in &self.reach {
            let Some(block) = holder(&mut self.blocks, address) else { continue };
            block.may_be_written = true;
            // It may have done again what an earlier launch was seen to.
            block.was_read_last |= block.was_ever_read && !was_watched;
            if let Some(offset) = block.take_damage() {
                self.reports.add(
                    block,
                    Fault::OutOfBounds { offset, is_write: true },
                    DeviceAccess::default,
                );
            }
        }
    }

    /// The key of the block that holds an address or, if guarded, has it within `slack` of its pages.
    pub fn near(&self, address: usize, slack: usize) -> Option<usize> {
        let below = self.blocks.range(..=address).next_back();
        let mut neighbours = below.into_iter().chain(self.blocks.range(address..).next());
        let (&key, _) = neighbours.find(|(_, block)| match block.place {
            Place::Guarded => {
                (block.pages().start - slack..block.pages().end + slack).contains(&address)
            }
            _ => block.range.contains(&address),
        })?;
        Some(key)
    }

    /// The pointer in device memory that most likely led to an access. No page may be `PROT_NONE`.
    pub fn likeliest_pointer(&self, access: usize, registers: &[usize]) -> Option<StoredPointer> {
        const WORDS_SEARCHED: usize = 1 << 22;
        let candidates = self.blocks.values().flat_map(|block| {
            let skipped = block.range.start.wrapping_neg() % 8;
            let offsets = (skipped..block.range.len().saturating_sub(7)).step_by(8);
            let is_far = !self.reach.contains(&block.range.start);
            offsets.take(WORDS_SEARCHED).filter_map(move |offset| {
                let value = usize::from_le_bytes(block.load(offset));
                let rank = (implausibility(value, access, registers)?, is_far);
                Some((rank, StoredPointer { block: block.range.start, offset, value }))
            })
        });
        candidates.min_by_key(|(rank, _)| *rank).map(|(_, pointer)| pointer)
    }
}

/// Keeps the longest runs, since short ones may be padding.
fn note_run(reports: &mut PendingReports, block: &Block, run: Range<usize>) {
    let like = Fault::UnwrittenCopy { runs: Vec::new() };
    reports.add(block, like.clone(), DeviceAccess::default);
    let Some(Fault::UnwrittenCopy { runs }) = reports.find(block, &like) else { return };
    if runs.len() < RUNS_KEPT {
        runs.push(run);
    } else if let Some(shortest) =
        runs.iter_mut().filter(|old| old.len() < run.len()).min_by_key(|old| old.len())
    {
        *shortest = run;
    }
}
