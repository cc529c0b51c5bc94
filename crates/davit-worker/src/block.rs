//! One block of device memory: its bounds, the canaries beside them, and its unwritten parts.
//!
//! A block's pages are accessible whenever its methods run: a watch lifts `PROT_NONE` from those that
//! it asks about. While a kernel runs, its threads may write any byte, so then the bytes are reached
//! only through [`Block::load`] and never borrowed.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use davit_check::findings::Fault;
use davit_check::protocol::{PAGE, RED_ZONE};

use crate::baseline::Baseline;
use crate::pages::{bytes_at, bytes_at_mut, page_of};
use crate::poison::{POISON, WORD};

const CANARY: u8 = 0xcb;
const MAX_CANARIES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// On pages of its own.
    Guarded,
    /// Between red zones.
    Packed,
    /// In an image, among other variables.
    Image,
}

/// What becomes of a value that a kernel loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// A result, a branch or an address depends on it.
    Used,
    /// It is only stored elsewhere.
    Copied,
    /// It is thrown away, or may well be.
    Dropped,
    Unknown,
}

pub(crate) struct Block {
    pub range: Range<usize>,
    pub place: Place,
    /// Up to this offset it holds data or poison. Poisoning waits, since a transfer often follows.
    filled: usize,
    /// For each page, whether it may hold poison; empty if none does.
    pub unwritten: Vec<bool>,
    /// Only a mapping has one.
    pub baseline: Option<Baseline>,
    /// How many launches there had been when it was allocated.
    pub born: u64,
    /// Whether a kernel may have written it unseen, or was seen to.
    pub may_be_written: bool,
    /// Whether the last access that was seen was a read.
    pub was_read_last: bool,
    pub was_ever_read: bool,
    /// Whether a transfer has stored anything in it.
    has_data: bool,
    /// Where the host storage starts that it is a copy of.
    pub host: Option<usize>,
}

impl Block {
    pub fn new(range: Range<usize>, place: Place, born: u64) -> Self {
        let filled = if place == Place::Image { range.len() } else { 0 };
        let mut block = Self {
            range,
            place,
            filled,
            unwritten: Vec::new(),
            baseline: None,
            born,
            may_be_written: false,
            was_read_last: false,
            was_ever_read: false,
            has_data: place == Place::Image,
            host: None,
        };
        block.set_canaries();
        block
    }

    /// What the race detector knows an address in it by. For a mapping that is the host's address, with a
    /// bit that no real one has: two regions that each map a variable could have shared one copy.
    #[inline(always)]
    pub fn identity(&self, address: usize) -> u64 {
        self.host.map_or(address, |host| 1 << 62 | host.wrapping_add(address - self.range.start))
            as u64
    }

    /// Only between launches.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: no kernel runs, and the worker writes them only through `&mut self`.
        unsafe { bytes_at(self.range.clone()) }
    }

    /// Only between launches.
    pub fn bytes_and_baseline(&mut self) -> (&mut [u8], Option<&mut Baseline>) {
        // SAFETY: no kernel runs, and the block is borrowed for as long as its bytes.
        (unsafe { bytes_at_mut(self.range.clone()) }, self.baseline.as_mut())
    }

    /// A copy of the bytes at an offset, which a kernel may be writing. Poison follows the last.
    pub fn load<const BYTES: usize>(&self, offset: usize) -> [u8; BYTES] {
        std::array::from_fn(|index| match offset + index {
            // SAFETY: the byte is within the block, and its page is accessible.
            at if at < self.range.len() => unsafe {
                AtomicU8::from_ptr((self.range.start + at) as *mut u8).load(Ordering::Relaxed)
            },
            at => POISON[at % WORD],
        })
    }

    pub fn pages(&self) -> Range<usize> {
        page_of(self.range.start)..self.range.end.next_multiple_of(PAGE)
    }

    fn margins(&self) -> [Range<usize>; 2] {
        let (Range { start, end }, pages) = (self.range.clone(), self.pages());
        let [below, above] = match self.place {
            Place::Guarded => [start - pages.start, pages.end - end].map(|n| n.min(MAX_CANARIES)),
            Place::Packed => [RED_ZONE; 2],
            Place::Image => [0; 2],
        };
        [start - below..start, end..end + above]
    }

    fn set_canaries(&mut self) {
        // SAFETY: the margins are on the block's pages, or are its red zones, and no kernel runs.
        self.margins().into_iter().for_each(|margin| unsafe { bytes_at_mut(margin) }.fill(CANARY));
    }

    /// The offset of the nearest canary that was overwritten, which is set again.
    pub fn take_damage(&mut self) -> Option<isize> {
        // SAFETY: as in `set_canaries`, which is called only after their last use.
        let [below, above] = self.margins().map(|margin| unsafe { bytes_at(margin) });
        if [below, above].iter().all(|margin| **margin == [CANARY; MAX_CANARIES][..margin.len()]) {
            return None;
        }
        let after = above.iter().position(|&byte| byte != CANARY);
        let before = below.iter().rev().position(|&byte| byte != CANARY);
        self.set_canaries();
        after.map(|at| (self.range.len() + at) as isize).or(before.map(|at| -1 - at as isize))
    }

    /// Notes that the bytes at these offsets may be poison.
    pub fn suspect(&mut self, offsets: Range<usize>) {
        let into_page = self.range.start % PAGE;
        self.unwritten.resize(self.pages().len() / PAGE, false);
        self.unwritten
            [(into_page + offsets.start) / PAGE..(into_page + offsets.end).div_ceil(PAGE)]
            .fill(true);
    }

    /// Poisons what has not been filled, up to an offset.
    pub fn fill_to(&mut self, end: usize) {
        if end <= self.filled {
            return;
        }
        let (start, (bytes, _)) = (self.filled, self.bytes_and_baseline());
        let aligned = start.next_multiple_of(WORD).min(end);
        bytes[aligned..end].as_chunks_mut().0.fill(POISON);
        for offset in (start..aligned).chain(aligned.max(end - end % WORD)..end) {
            bytes[offset] = POISON[offset % WORD];
        }
        self.suspect(start..end);
        self.filled = end;
    }

    pub fn store(&mut self, offset: usize, data: &[u8]) {
        self.has_data = true;
        self.fill_to(offset);
        self.bytes_and_baseline().0[offset..][..data.len()].copy_from_slice(data);
        self.filled = self.filled.max(offset + data.len());
    }

    /// Notes in its baseline, if it has one, that these offsets have just been transferred.
    pub fn record_transfer(&mut self, offsets: Range<usize>, is_mirrored: bool) {
        if let (device, Some(baseline)) = self.bytes_and_baseline() {
            baseline.record(device, offsets, is_mirrored);
        }
    }

    /// What is wrong with reading the bytes at these offsets.
    pub fn judge_read(&self, offsets: Range<usize>) -> Option<Fault> {
        if self.is_unwritten(offsets.clone()) {
            return Some(Fault::UnwrittenRead { offset: offsets.start, is_used: true });
        }
        { offsets }.find(|&at| self.is_stale(at)).map(|offset| Fault::StaleRead { offset })
    }

    /// Whether nothing at all has been put in it.
    pub fn is_blank(&self) -> bool {
        !self.has_data && !self.may_be_written
    }

    /// What is left of a fault that `judge_read` gave, in view of what becomes of the value.
    pub fn weigh(&self, fault: Fault, fate: impl FnOnce() -> Fate) -> Option<Fault> {
        let Fault::UnwrittenRead { offset, .. } = fault else { return Some(fault) };
        match fate() {
            Fate::Used => Some(fault),
            Fate::Copied => self.is_blank().then_some(fault),
            Fate::Dropped => None,
            Fate::Unknown => Some(Fault::UnwrittenRead { offset, is_used: false }),
        }
    }

    /// Whether only kernels have used it, and one of them read it last. It has then served its purpose.
    pub fn is_spent_scratch(&self) -> bool {
        self.was_read_last
            && !self.has_data
            && self.baseline.as_ref().is_some_and(|it| !it.has_been_transferred())
    }

    /// Whether it may be scratch storage, but no read has shown that yet.
    pub fn may_be_scratch(&self) -> bool {
        !self.was_ever_read && !self.has_data && self.baseline.is_some()
    }

    #[inline]
    pub fn has_stale_bytes(&self) -> bool {
        self.baseline.as_ref().is_some_and(Baseline::has_stale_bytes)
    }

    /// Whether no read of it can be wrong.
    #[inline]
    pub fn is_above_suspicion(&self) -> bool {
        self.unwritten.is_empty() && !self.has_stale_bytes()
    }

    /// Notes that a kernel was seen to touch the bytes at these offsets.
    #[inline]
    pub fn note_access(&mut self, offsets: Range<usize>, is_write: bool) {
        self.was_read_last = !is_write;
        self.was_ever_read |= !is_write;
        self.may_be_written |= is_write;
        if let Some(baseline) = self.baseline.as_mut().filter(|it| is_write && it.has_stale_bytes())
        {
            baseline.refresh(offsets);
        }
    }

    /// Whether the host has changed a byte, and the device has not since.
    pub fn is_stale(&self, offset: usize) -> bool {
        let word = || self.load(offset - offset % WORD);
        self.baseline.as_ref().is_some_and(|baseline| baseline.is_stale(offset, word))
    }

    /// The offsets of the words that lie on a page, in whole or in part.
    fn words_on(&self, page: usize) -> Range<usize> {
        let start = (page * PAGE).saturating_sub(self.range.start % PAGE);
        let end = (page + 1) * PAGE - self.range.start % PAGE;
        start - start % WORD..end.next_multiple_of(WORD).min(self.range.len())
    }

    fn has_poison(&self, offsets: Range<usize>) -> bool {
        let (words, rest) = self.bytes()[offsets].as_chunks::<WORD>();
        words.chunks(64).any(|run| run.iter().fold(false, |any, word| any | (*word == POISON)))
            || !rest.is_empty() && POISON.starts_with(rest)
    }

    /// Clears `unwritten` for the pages that have no poison left, and says how many were scanned.
    pub fn review_unwritten(&mut self) -> usize {
        let suspects = self.unwritten.iter().filter(|&&is_suspect| is_suspect).count();
        for page in 0..self.unwritten.len() {
            self.unwritten[page] = self.unwritten[page] && self.has_poison(self.words_on(page));
        }
        if !self.unwritten.contains(&true) {
            self.unwritten = Vec::new();
        }
        suspects
    }

    fn is_suspect(&self, offset: usize) -> bool {
        self.unwritten.get((self.range.start % PAGE + offset) / PAGE) == Some(&true)
    }

    /// Whether nothing has written any word that the offsets touch. Less than a word of poison could
    /// be chance, unless no kernel can have written it.
    pub fn is_unwritten(&self, offsets: Range<usize>) -> bool {
        let end = offsets.end.next_multiple_of(WORD).min(self.range.len());
        let words = offsets.start - offsets.start % WORD..end;
        self.is_suspect(offsets.start)
            && (words.len() >= WORD || !self.may_be_written)
            && words.step_by(WORD).all(|offset| self.load(offset) == POISON)
    }

    /// Calls `note` with each run of unwritten words within the offsets.
    pub fn unwritten_runs(&self, offsets: Range<usize>, mut note: impl FnMut(Range<usize>)) {
        let start = offsets.start.next_multiple_of(WORD);
        if self.unwritten.is_empty() || start >= offsets.end || !self.has_poison(start..offsets.end)
        {
            return;
        }
        let mut run = 0..0;
        for offset in (start..offsets.end).step_by(WORD) {
            let word = offset..offsets.end.min(offset + WORD);
            if self.is_unwritten(word.clone()) {
                run = if run.is_empty() { word } else { run.start..word.end };
            } else if !run.is_empty() {
                note(std::mem::take(&mut run));
            }
        }
        if !run.is_empty() {
            note(run);
        }
    }
}
