//! Finding the entry of a range or a pointer, and taking the locks that the search needs.

use super::entry::{Entry, EntryId};
use super::index::Span;
use super::locks::members;
use super::table::{FAR, GRANULE_BITS, Shard, Stop, shard_of, shards_of};
use super::{Heap, Item, Locked, Refusal};
use crate::host::x86_64::prefetch;

/// How a range relates to the mappings.
#[derive(Clone, Copy)]
pub(super) enum Found {
    Within(EntryId),
    /// It overlaps this mapping, and perhaps later ones.
    Partly(EntryId),
    Nothing,
}

impl Found {
    pub fn entry(self) -> Option<EntryId> {
        match self {
            Self::Within(id) | Self::Partly(id) => Some(id),
            Self::Nothing => None,
        }
    }
}

impl Item {
    #[inline(always)]
    pub(super) fn checked_end(&self, index: usize) -> Result<usize, Stop> {
        let end = self.begin.checked_add(self.bytes).filter(|_| self.bytes <= isize::MAX as usize);
        end.ok_or_else(|| Refusal::BadSize { item: index }.into())
    }
}

impl<H: Heap> Locked<'_, H> {
    /// The first range listed in a locked shard that ends after the address.
    #[inline(always)]
    pub(super) fn next_span(&mut self, shard: usize, address: usize) -> Option<Span<EntryId>> {
        let Shard { index, entries, .. } = self.shard(shard);
        if !index.is_large() {
            return index.first_after(address);
        }
        // Nothing in a large table is in cache. The caller is likely to touch the host's copy, and
        // programs tend to visit their objects in the order of mapping, or against it.
        prefetch(address);
        let span = index.first_after(address)?;
        if span.begin <= address && span.value.shard() == shard {
            let (entry, size) = (&entries[span.value.slot()], size_of::<Entry<H::Block>>());
            let before = std::ptr::from_ref(entry).addr().wrapping_sub(size);
            (0..3 * size).step_by(64).for_each(|offset| prefetch(before.wrapping_add(offset)));
            // Small blocks lie side by side on the device too.
            let (device, block) = (entry.mapping.device, (span.end - span.begin).max(64));
            prefetch(device.wrapping_sub(block));
            prefetch(device);
            prefetch(device.wrapping_add(block));
        }
        Some(span)
    }

    /// Finds the entry that holds all of a range, whose first shard is locked, and locks it.
    #[inline(always)]
    fn find_within(&mut self, begin: usize, end: usize) -> Result<Option<EntryId>, Stop> {
        match self.next_span(shard_of(begin), begin) {
            Some(span) if span.begin <= begin && end <= span.end => {
                self.lock(span.value.shard()).map(|()| Some(span.value))
            }
            _ => Ok(None),
        }
    }

    /// Finds a range that is not empty, and locks the entry that it finds.
    #[inline(always)]
    pub(super) fn find(&mut self, begin: usize, end: usize) -> Result<Found, Stop> {
        let shard = shard_of(begin);
        self.lock(shard)?;
        match self.next_span(shard, begin) {
            Some(span) if span.begin <= begin && end <= span.end => {
                self.lock(span.value.shard())?;
                Ok(Found::Within(span.value))
            }
            next if next.is_none_or(|span| end <= span.begin)
                && (begin ^ (end - 1)) >> GRANULE_BITS == 0 =>
            {
                Ok(Found::Nothing)
            }
            _ => self.find_overlap(begin, end),
        }
    }

    #[inline(never)]
    fn find_overlap(&mut self, begin: usize, end: usize) -> Result<Found, Stop> {
        let shards = shards_of((begin, end - 1));
        self.lock_each(shards)?;
        let next_spans = members(shards).filter_map(|shard| self.next_span(shard, begin));
        match next_spans.filter(|span| span.begin < end).min_by_key(|span| span.begin) {
            Some(span) => self.lock(span.value.shard()).map(|()| Found::Partly(span.value)),
            None => Ok(Found::Nothing),
        }
    }

    /// Finds and locks the entries that overlap a range.
    pub(super) fn find_all(&mut self, begin: usize, end: usize) -> Result<Vec<EntryId>, Stop> {
        let (shards, mut spans) = (shards_of((begin, end - 1)), Vec::new());
        self.lock_each(shards)?;
        for shard in members(shards) {
            let later = self.shard(shard).index.all_after(begin);
            // An entry may be listed in several of them.
            let is_first = |span: &&Span<_>| shard_of(span.begin.max(begin)) == shard;
            spans.extend(later.take_while(|span| span.begin < end).filter(is_first).copied());
        }
        spans.iter().map(|span| self.lock(span.value.shard()).map(|()| span.value)).collect()
    }

    /// Finds the mapping that a pointer matches: one that holds the address or, failing that, one
    /// whose extended range does.
    #[inline(always)]
    pub(super) fn find_pointee(&mut self, address: usize) -> Result<Option<EntryId>, Stop> {
        let shard = shard_of(address);
        self.lock(shard)?;
        match self.find_within(address, address)? {
            None if self.shard(shard).far_reach != 0 || !self.shard(shard).extended.is_empty() => {
                self.find_extended(address)
            }
            found => Ok(found),
        }
    }

    #[inline(never)]
    fn find_extended(&mut self, address: usize) -> Result<Option<EntryId>, Stop> {
        let shard = shard_of(address);
        let mut best = self.shard(shard).extended.find(address);
        if shard != FAR && self.shard(shard).far_reach != 0 {
            self.lock(FAR)?;
            let far = self.shard(FAR);
            best = best.into_iter().chain(far.extended.find(address)).min();
            if far.extended.is_empty() {
                // Later searches need not come here.
                far.far_reach &= !(1 << shard);
                self.shard(shard).far_reach = 0;
            }
        }
        best.map_or(Ok(None), |best| self.find(best.byte, best.byte + 1).map(Found::entry))
    }
}
