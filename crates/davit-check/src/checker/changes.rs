//! Noticing that the host has changed mapped data, without keeping a copy of it.
//!
//! Each page's worth of a mapping has a hash of what the worker knows the host to hold. A piece
//! whose hash differs is shown to the worker, which finds the bytes.

use std::collections::HashSet;
use std::ops::Range;

use davit_hal::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::journal::count;
use super::ledger::{self, Class, Storage};
use super::{context, host_accesses};
use crate::findings::Counter;
use crate::protocol::{ALWAYS_COMPARED, PAGE, Request};
use crate::strict::{Depth, Session, Survey};

/// In place of a hash: the piece has never been transferred, so it may not even be readable.
const NEVER_TRANSFERRED: u64 = 0;
/// In place of a hash: only a part of the piece has been transferred.
const UNKNOWN: u64 = 1;

/// One for each page-sized piece of a mapping.
#[derive(Default)]
pub(super) struct HostHashes(Vec<u64>);

fn hash(bytes: &[u8]) -> u64 {
    xxh3_64(bytes).max(UNKNOWN + 1)
}

impl Storage {
    fn piece(&self, index: usize) -> Range<usize> {
        index * PAGE..self.identity.bytes.min((index + 1) * PAGE)
    }

    fn host_bytes(&self, piece: Range<usize>) -> &[u8] {
        // SAFETY: the piece has been transferred, and its storage has not been freed since: a
        // thread that frees it says so first, and one that resizes it holds the ledger.
        unsafe { std::slice::from_raw_parts((self.host + piece.start) as *const u8, piece.len()) }
    }

    /// Notes a transfer between these offsets, which had gaps unless it `is_dense`.
    pub(super) fn note_transfer(&mut self, moved: Range<usize>, is_dense: bool) {
        if self.class == Class::OfRegion || self.is_host_freed {
            return;
        }
        self.host_hashes.0.resize(self.identity.bytes.div_ceil(PAGE), NEVER_TRANSFERRED);
        for index in moved.start / PAGE..moved.end.div_ceil(PAGE).min(self.host_hashes.0.len()) {
            let piece = self.piece(index);
            let is_whole = is_dense && moved.start <= piece.start && piece.end <= moved.end;
            self.host_hashes.0[index] =
                if is_whole { hash(self.host_bytes(piece)) } else { UNKNOWN };
        }
    }

    /// The pieces that hold these offsets, and have a hash.
    fn pieces(&self, offsets: Range<usize>) -> Range<usize> {
        let end = if self.is_host_freed { 0 } else { offsets.end.div_ceil(PAGE) };
        offsets.start / PAGE..end.min(self.host_hashes.0.len())
    }

    /// Whether the host's bytes at these offsets are, for all that is known, as they were last shown.
    pub(super) fn is_as_last_seen(&self, offsets: Range<usize>) -> bool {
        self.pieces(offsets).all(|index| match self.host_hashes.0[index] {
            NEVER_TRANSFERRED | UNKNOWN => true,
            known => known == hash(self.host_bytes(self.piece(index))),
        })
    }

    /// Shows the worker each piece with these offsets that differs from when it was last looked at.
    pub(super) fn show_changes(
        &mut self,
        session: &mut Session,
        offsets: Range<usize>,
    ) -> Result<bool> {
        let mut has_changed = false;
        for index in self.pieces(offsets) {
            let before = self.host_hashes.0[index];
            if before == NEVER_TRANSFERRED {
                continue;
            }
            let data = self.host_bytes(self.piece(index));
            let now = hash(data);
            if now != before {
                session.post(&Request::HostHolds { address: self.address + index * PAGE, data })?;
                has_changed |= before != UNKNOWN;
                self.host_hashes.0[index] = now;
            }
        }
        Ok(has_changed)
    }
}

/// Follows a kernel's arguments, the items of the construct that it is part of, and their attached
/// pointers. Posts the host's changes to the storage that it meets.
pub(crate) fn survey(
    session: &mut Session,
    device: usize,
    arguments: &[u64],
    depth: Depth,
) -> Result<Survey> {
    const QUICK_BLOCKS: usize = 32;
    let limit = if depth == Depth::Quick { QUICK_BLOCKS } else { usize::MAX };
    if depth == Depth::Full {
        count(Counter::Watched);
    }
    // The argument for an array section is its base pointer, which may be outside its storage.
    let mut queue: Vec<_> = context::with(|now| now.mapped.iter().take(limit).copied().collect());
    queue.extend(arguments.iter().take(limit).map(|&word| word as usize));
    ledger::with(|ledger| {
        let globals = ledger.globals.iter().filter(|global| global.0 == device);
        queue.extend(globals.map(|global| global.1).take(limit));
        let (mut survey, mut visited, mut next) = (Survey::default(), HashSet::new(), 0);
        while let Some(&address) = queue.get(next).filter(|_| survey.reach.len() < limit) {
            next += 1;
            let Some(storage) = ledger.at((device, address)) else { continue };
            let is_new = match depth {
                Depth::Quick => !survey.reach.contains(&storage.address),
                Depth::Full => visited.insert(storage.address),
            };
            if !is_new {
                continue;
            }
            let bytes = storage.identity.bytes;
            host_accesses::note_reached(storage);
            survey.reach.push(storage.address);
            survey.shape = xxh3_64_with_seed(&bytes.to_le_bytes(), survey.shape);
            queue.extend(storage.attached.iter().take(limit));
            if !storage.host_hashes.0.is_empty()
                && (depth == Depth::Full || bytes <= ALWAYS_COMPARED)
            {
                survey.host_has_changed |= storage.show_changes(session, 0..bytes)?;
                survey.hashed_bytes += bytes;
            }
        }
        Ok(survey)
    })
}
