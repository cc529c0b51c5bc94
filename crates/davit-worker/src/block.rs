//! One block of device memory: its bounds, the canaries beside them, and its unwritten parts.
//!
//! A block's pages are open whenever its methods run, apart from those that a watch has closed; a
//! watch opens what it asks about.

use std::ops::Range;

use davit_check::protocol::{PAGE, RED_ZONE};

use crate::baseline::Baseline;

pub(crate) const WORD: usize = 4;
/// What unwritten storage holds: NaN as a `float` or a `double`, and no valid pointer.
pub(crate) const POISON: [u8; WORD] = 0xfff5_a5d5_u32.to_le_bytes();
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
}

/// # Safety
/// The range is open, and what is read of it is only compared: kernels may be writing.
pub(crate) unsafe fn bytes_at<'a>(range: Range<usize>) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(range.start as *mut u8, range.len()) }
}

pub(crate) fn page_of(address: usize) -> usize {
    address & !(PAGE - 1)
}

impl Block {
    pub fn new(range: Range<usize>, place: Place, born: u64) -> Self {
        let filled = if place == Place::Image { range.len() } else { 0 };
        let (unwritten, baseline) = (Vec::new(), None);
        let (may_be_written, was_read_last) = (false, false);
        let block =
            Self { range, place, filled, unwritten, baseline, born, may_be_written, was_read_last };
        block.set_canaries();
        block
    }

    pub fn bytes<'a>(&self) -> &'a mut [u8] {
        // SAFETY: see the top of this file.
        unsafe { bytes_at(self.range.clone()) }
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

    fn set_canaries(&self) {
        // SAFETY: the margins are on the block's pages, or are its red zones.
        self.margins().into_iter().for_each(|margin| unsafe { bytes_at(margin) }.fill(CANARY));
    }

    /// The offset of the nearest canary that was overwritten, which is set again.
    pub fn take_damage(&self) -> Option<isize> {
        // SAFETY: as in `set_canaries`.
        let [below, above] = self.margins().map(|margin| &*unsafe { bytes_at(margin) });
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
        let lead = self.range.start % PAGE;
        self.unwritten.resize(self.pages().len() / PAGE, false);
        self.unwritten[(lead + offsets.start) / PAGE..(lead + offsets.end).div_ceil(PAGE)]
            .fill(true);
    }

    /// Poisons what has not been filled, up to an offset.
    pub fn fill_to(&mut self, end: usize) {
        if end <= self.filled {
            return;
        }
        let (bytes, start) = (self.bytes(), self.filled);
        let aligned = start.next_multiple_of(WORD).min(end);
        bytes[aligned..end].as_chunks_mut().0.fill(POISON);
        for offset in (start..aligned).chain(aligned.max(end - end % WORD)..end) {
            bytes[offset] = POISON[offset % WORD];
        }
        self.suspect(start..end);
        self.filled = end;
    }

    pub fn store(&mut self, offset: usize, data: &[u8]) {
        self.fill_to(offset);
        self.bytes()[offset..][..data.len()].copy_from_slice(data);
        self.filled = self.filled.max(offset + data.len());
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

    /// Drops the pages that have been written all over, and says how many were looked at.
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
        let words = &self.bytes()[offsets.start - offsets.start % WORD..end];
        self.is_suspect(offsets.start)
            && (words.len() >= WORD || !self.may_be_written)
            && words.chunks(WORD).all(|word| POISON.starts_with(word))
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
