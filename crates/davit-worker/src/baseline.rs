//! What a mapping held at its last transfer, and so which side has changed it since.
//!
//! Each word of four bytes has a fingerprint of two, which keeps a checked program under three times
//! its mapped bytes. One change in 16,384 goes unnoticed. Offsets count from the mapping's start.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use davit_check::protocol::{ALWAYS_COMPARED, PAGE};

use crate::poison::{POISON, WORD};

/// The word has been transferred, and the upper bits are its fingerprint.
const KNOWN: u16 = 1;
/// The host's side got or gave the same value.
const MIRRORED: u16 = 2;

fn fingerprint(word: [u8; WORD]) -> u16 {
    (u32::from_le_bytes(word).wrapping_mul(0x9e37_79b9) >> 16) as u16 | KNOWN | MIRRORED
}

/// The last word is padded as if with poison, so that it is unwritten when its bytes are.
fn word_at(bytes: &[u8], index: usize) -> [u8; WORD] {
    std::array::from_fn(|byte| bytes.get(index * WORD + byte).copied().unwrap_or(POISON[byte]))
}

fn has_changed(word: [u8; WORD], baseline: u16) -> bool {
    let is_same = (baseline | MIRRORED == fingerprint(word)) | (baseline == 0) & (word == POISON);
    !is_same
}

pub(crate) struct Baseline {
    fingerprints: Vec<u16>,
    has_been_transferred: bool,
    /// One bit per byte: set if the host changed it since the last transfer. By page-sized piece.
    stale: BTreeMap<usize, Box<[u8; PAGE / 8]>>,
    /// For a small mapping, each side as it was when a host change was last seen. With these, the
    /// later of two changes to one word is known.
    sides: Option<(Vec<u8>, Vec<u8>)>,
}

impl Baseline {
    pub fn new(bytes: usize) -> Self {
        let fingerprints = vec![0; bytes.div_ceil(WORD)];
        crate::pages::prefer_huge_pages(
            fingerprints.as_ptr() as usize,
            size_of_val(&fingerprints[..]),
        );
        Self { fingerprints, has_been_transferred: false, stale: BTreeMap::new(), sides: None }
    }

    pub fn has_been_transferred(&self) -> bool {
        self.has_been_transferred
    }

    #[inline]
    pub fn has_stale_bytes(&self) -> bool {
        !self.stale.is_empty()
    }

    /// The words that a range covers entirely.
    fn whole_words(range: &Range<usize>, bytes: usize) -> Range<usize> {
        let end = if range.end == bytes { bytes.div_ceil(WORD) } else { range.end / WORD };
        range.start.div_ceil(WORD).min(end)..end
    }

    /// Fingerprints a range of the device's side, just after it was transferred.
    pub fn record(&mut self, device: &[u8], range: Range<usize>, is_mirrored: bool) {
        self.has_been_transferred = true;
        let whole = Self::whole_words(&range, device.len());
        for index in [range.start / WORD, (range.end - 1) / WORD] {
            let is_mirrored = is_mirrored && whole.contains(&index);
            self.fingerprints[index] =
                fingerprint(word_at(device, index)) & !(MIRRORED * u16::from(!is_mirrored));
        }
        let mask = if is_mirrored { !0 } else { !MIRRORED };
        let words = device.as_chunks().0.get(whole.start..).unwrap_or_default();
        for (slot, word) in self.fingerprints[whole].iter_mut().zip(words) {
            *slot = fingerprint(*word) & mask;
        }
        if let Some((host, _)) = &mut self.sides {
            host[range.clone()].copy_from_slice(&device[range.clone()]);
        }
        self.refresh(range);
    }

    /// The range is no longer stale.
    pub fn refresh(&mut self, range: Range<usize>) {
        let pieces = range.start / PAGE..range.end.div_ceil(PAGE);
        let is_clear = |&piece: &usize, bits: &mut Box<[u8; PAGE / 8]>| {
            for offset in range.start.max(piece * PAGE)..range.end.min((piece + 1) * PAGE) {
                bits[offset % PAGE / 8] &= !(1 << (offset % 8));
            }
            **bits == [0; _]
        };
        self.stale.extract_if(pieces, is_clear).for_each(drop);
    }

    /// The first word in the range that the device has changed, and for which `is_lost` holds.
    pub fn first_result(
        &self,
        device: &[u8],
        range: Range<usize>,
        is_lost: impl Fn(Range<usize>) -> bool,
    ) -> Option<usize> {
        const RUN: usize = 256;
        let (whole, words) = (Self::whole_words(&range, device.len()), device.as_chunks().0);
        let runs = whole.clone().step_by(RUN).map(|start| start..whole.end.min(start + RUN));
        // Without an early exit, the common case is vectorized.
        let is_suspect = |run: &Range<usize>| {
            words.get(run.clone()).is_none_or(|words| {
                let pairs = words.iter().zip(&self.fingerprints[run.clone()]);
                pairs.fold(false, |any, (word, &fingerprint)| any | has_changed(*word, fingerprint))
            })
        };
        let changed = runs.filter(is_suspect).flatten();
        changed
            .filter(|&index| has_changed(word_at(device, index), self.fingerprints[index]))
            .map(|index| index * WORD)
            .find(|&offset| is_lost(offset..device.len().min(offset + WORD)))
    }

    /// Whether the device has changed the word that holds a byte.
    pub fn has_changed(&self, device: &[u8], offset: usize) -> bool {
        has_changed(word_at(device, offset / WORD), self.fingerprints[offset / WORD])
    }

    /// The bytes within the offsets that the host was last seen to have changed.
    pub fn stale_bytes(&self, offsets: Range<usize>) -> impl Iterator<Item = usize> {
        let pieces = self.stale.range(offsets.start / PAGE..offsets.end.div_ceil(PAGE));
        let all = pieces.flat_map(|(piece, bits)| {
            (0..PAGE)
                .filter(|at| bits[at / 8] >> (at % 8) & 1 != 0)
                .map(move |at| piece * PAGE + at)
        });
        all.filter(move |offset| offsets.contains(offset))
    }

    /// Marks the bytes of one piece that the host has changed. `is_exempt` words differ by design.
    pub fn compare_host(
        &mut self,
        device: &[u8],
        start: usize,
        host: &[u8],
        is_exempt: impl Fn(usize) -> bool,
    ) {
        let before = self.stale.remove(&(start / PAGE));
        let mut bits = Box::new([0; PAGE / 8]);
        for index in 0..host.len().div_ceil(WORD) {
            let (place, offset) = (start / WORD + index, start + index * WORD);
            let (on_host, on_device) = (word_at(host, index), word_at(device, place));
            let baseline = self.fingerprints[place];
            if baseline & MIRRORED == 0 || baseline == fingerprint(on_host) || is_exempt(offset) {
                continue;
            }
            let shift = index % 2 * WORD;
            let differing =
                (0..WORD).map(|b| u8::from(on_host[b] != on_device[b]) << b).sum::<u8>();
            if device.len() <= ALWAYS_COMPARED {
                let (hosts, devices) = self.sides.get_or_insert_with(|| {
                    (device.iter().map(|byte| !byte).collect(), device.to_vec())
                });
                if word_at(hosts, place) == on_host {
                    bits[index / 2] |=
                        before.as_ref().map_or(0, |old| old[index / 2] & 15 << shift);
                    continue;
                }
                let bytes = WORD.min(device.len() - offset);
                hosts[offset..][..bytes].copy_from_slice(&on_host[..bytes]);
                devices[offset..][..bytes].copy_from_slice(&on_device[..bytes]);
            } else if baseline != fingerprint(on_device) {
                // Both sides have changed it, in an order that is not known.
                continue;
            }
            bits[index / 2] |= differing << shift;
        }
        if *bits != [0; _] {
            self.stale.insert(start / PAGE, bits);
        }
    }

    /// The offsets of the first and the last stale byte of each piece.
    pub fn stale_spans(&self) -> impl Iterator<Item = [usize; 2]> {
        self.stale.iter().filter_map(|(piece, bits)| {
            let (first, last) =
                (bits.iter().position(|&b| b != 0)?, bits.iter().rposition(|&b| b != 0)?);
            let offsets = [
                8 * first + bits[first].trailing_zeros() as usize,
                8 * last + bits[last].ilog2() as usize,
            ];
            Some(offsets.map(|offset| piece * PAGE + offset))
        })
    }

    /// Whether the host has changed a byte, and the device has not since, given the device's word
    /// that holds it.
    pub fn is_stale(&self, offset: usize, word: impl FnOnce() -> [u8; WORD]) -> bool {
        let bits = self.stale.get(&(offset / PAGE));
        let index = offset / WORD;
        bits.is_some_and(|bits| bits[offset % PAGE / 8] >> (offset % 8) & 1 != 0)
            && match &self.sides {
                Some((_, devices)) => devices[offset] == word()[offset % WORD],
                None => self.fingerprints[index] == fingerprint(word()),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mirrored(device: &[u8]) -> Baseline {
        let mut baseline = Baseline::new(device.len());
        baseline.record(device, 0..device.len(), true);
        baseline
    }

    fn is_stale(baseline: &Baseline, device: &[u8], offset: usize) -> bool {
        baseline.is_stale(offset, || word_at(device, offset / WORD))
    }

    #[test]
    fn a_result_is_found_to_the_word_until_it_is_copied() {
        for bytes in [1, 7, 4096, 5001] {
            let mut device = vec![3; bytes];
            let mut baseline = mirrored(&device);
            assert_eq!(baseline.first_result(&device, 0..bytes, |_| true), None);
            device[bytes - 1] = 4;
            let word = (bytes - 1) / WORD * WORD;
            assert_eq!(baseline.first_result(&device, 0..bytes, |_| true), Some(word));
            baseline.record(&device, bytes - 1..bytes, true);
            assert_eq!(baseline.first_result(&device, 0..bytes, |_| true), None);
        }
    }

    #[test]
    fn a_host_change_is_stale_to_the_byte_until_the_device_writes_it() {
        for bytes in [64, 2 * ALWAYS_COMPARED] {
            let (mut device, mut host) = (vec![3; bytes], vec![3; bytes.min(PAGE)]);
            let mut baseline = mirrored(&device);
            host[9] = 5;
            baseline.compare_host(&device, 0, &host, |_| false);
            let stale: Vec<_> = (0..bytes).filter(|&at| is_stale(&baseline, &device, at)).collect();
            assert_eq!(stale, [9]);
            assert_eq!(baseline.stale_spans().collect::<Vec<_>>(), [[9, 9]]);
            device[9] = 6;
            host[20] = 1;
            baseline.compare_host(&device, 0, &host, |_| false);
            assert!(!is_stale(&baseline, &device, 9) && is_stale(&baseline, &device, 20));
        }
    }
}
