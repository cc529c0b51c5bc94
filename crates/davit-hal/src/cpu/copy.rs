//! Copies and fills, spread over all cores when they are large.

use std::ptr;

use davit_process::pool;

use super::x86_64;
use crate::{StridedTransfer, Transfer};

/// Below this, waking a helper costs more than it saves.
const PARALLEL_BYTES: usize = 2 << 20;
/// From here on the data cannot stay in cache, so it is written around it.
const STREAMING_BYTES: usize = 16 << 20;

/// Calls `work` with the offset and length of pieces of `0..bytes` that are multiples of `unit`.
fn in_pieces(bytes: usize, unit: usize, work: impl Fn(usize, usize) + Sync) {
    if bytes < PARALLEL_BYTES {
        return work(0, bytes);
    }
    // Whole huge pages where possible, so that two threads do not both fault one in.
    let piece = (bytes / 8).next_power_of_two().min(2 << 20).next_multiple_of(unit);
    pool::for_each(bytes.div_ceil(piece), &|index| {
        work(index * piece, piece.min(bytes - index * piece));
    });
}

/// # Safety
/// Both ranges are valid. They may overlap.
#[inline]
pub(super) unsafe fn copy(&Transfer { to, from, bytes, .. }: &Transfer) {
    // SAFETY: the caller's promise; only ranges that are apart are copied in pieces.
    unsafe {
        if bytes == 8 {
            copy_fixed::<8>(to, from);
        } else if bytes < PARALLEL_BYTES || to.abs_diff(from) < bytes {
            ptr::copy(from as *const u8, to as *mut u8, bytes);
        } else {
            copy_large(to, from, bytes);
        }
    }
}

/// # Safety
/// Both ranges are valid, and they do not overlap.
#[inline(never)]
unsafe fn copy_large(to: usize, from: usize, bytes: usize) {
    in_pieces(bytes, 1, |at, length| {
        let (to, from) = ((to + at) as *mut u8, (from + at) as *const u8);
        // SAFETY: the piece is within both ranges, which are apart.
        unsafe {
            if bytes >= STREAMING_BYTES {
                x86_64::copy_around_cache(to, from, length);
            } else {
                ptr::copy_nonoverlapping(from, to, length);
            }
        }
    });
}

/// # Safety
/// Both addresses are those of `BYTES` valid bytes.
#[inline(always)]
unsafe fn copy_fixed<const BYTES: usize>(to: usize, from: usize) {
    // SAFETY: the caller passes two valid ranges of this size.
    unsafe { *(to as *mut [u8; BYTES]) = *(from as *const [u8; BYTES]) }
}

/// # Safety
/// Every row is valid on both sides.
#[inline(never)]
pub(super) unsafe fn copy_strided(transfer: &StridedTransfer) {
    // SAFETY: the caller's promise. Small rows get a loop with no call in it.
    unsafe {
        match transfer.row.bytes {
            1 => for_each_row(transfer, |to, from| copy_fixed::<1>(to, from)),
            2 => for_each_row(transfer, |to, from| copy_fixed::<2>(to, from)),
            4 => for_each_row(transfer, |to, from| copy_fixed::<4>(to, from)),
            8 => for_each_row(transfer, |to, from| copy_fixed::<8>(to, from)),
            16 => for_each_row(transfer, |to, from| copy_fixed::<16>(to, from)),
            _ => for_each_row(transfer, |to, from| copy(&Transfer { to, from, ..transfer.row })),
        }
    }
}

#[inline(always)]
fn for_each_row(transfer: &StridedTransfer, copy_row: impl Fn(usize, usize) + Sync) {
    let StridedTransfer { row, counts: [rows, planes], to_strides, from_strides } = *transfer;
    in_pieces(rows * planes * row.bytes, row.bytes, |at, length| {
        let (mut next, end) = (at / row.bytes, (at + length) / row.bytes);
        while next < end {
            let (plane, first) = (next / rows, next % rows);
            let last = rows.min(first + end - next);
            let (to, from) = (row.to + plane * to_strides[1], row.from + plane * from_strides[1]);
            for index in first..last {
                copy_row(to + index * to_strides[0], from + index * from_strides[0]);
            }
            next += last - first;
        }
    });
}

/// # Safety
/// The range is valid, and apart from the pattern.
#[inline(never)]
pub(super) unsafe fn fill(to: usize, bytes: usize, pattern: &[u8]) {
    in_pieces(bytes, pattern.len(), |at, length| {
        let start = (to + at) as *mut u8;
        // SAFETY: all of it stays within the piece, which is a whole number of patterns.
        unsafe {
            if let [byte] = pattern {
                return start.write_bytes(*byte, length);
            }
            ptr::copy_nonoverlapping(pattern.as_ptr(), start, pattern.len());
            let mut filled = pattern.len();
            while filled < length {
                let more = filled.min(length - filled);
                ptr::copy_nonoverlapping(start, start.add(filled), more);
                filled += more;
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Direction;

    fn numbered(bytes: usize) -> Vec<u8> {
        (0..251).collect::<Vec<u8>>().repeat(bytes / 251 + 1)[..bytes].to_vec()
    }

    fn transfer(to: &mut [u8], from: &[u8], bytes: usize) -> Transfer {
        let (to, from) = (to.as_mut_ptr() as usize, from.as_ptr() as usize);
        Transfer { direction: Direction::OnDevice, to, from, bytes }
    }

    #[test]
    fn copies_of_every_size_class_touch_exactly_their_range() {
        for bytes in [1, 8, 4097, PARALLEL_BYTES + 13, STREAMING_BYTES + 77] {
            let (from, mut to) = (numbered(bytes + 1), vec![0xff; bytes + 4]);
            // SAFETY: both vectors hold the range.
            unsafe { copy(&transfer(&mut to[3..], &from[1..], bytes)) };
            assert!(to[3..bytes + 3] == from[1..] && to[2] == 0xff && to[bytes + 3] == 0xff);
        }
    }

    #[test]
    fn strided_copies_match_their_rows() {
        for (bytes, counts) in [(1, [3, 2]), (8, [5, 1]), (24, [4, 3]), (1000, [333, 7])] {
            let from_strides = [bytes + 1, (bytes + 1) * counts[0] + 5];
            let to_strides = [2 * bytes, 2 * bytes * counts[0]];
            let from = numbered(from_strides[1] * counts[1]);
            let mut to = vec![0; to_strides[1] * counts[1]];
            let mut expected = to.clone();
            let row = transfer(&mut to, &from, bytes);
            let strided = StridedTransfer { row, counts, to_strides, from_strides };
            for each in strided.rows() {
                expected[each.to - row.to..][..bytes]
                    .copy_from_slice(&from[each.from - row.from..][..bytes]);
            }
            // SAFETY: both vectors hold every row.
            unsafe { copy_strided(&strided) };
            assert!(to == expected, "rows of {bytes} bytes");
        }
    }

    #[test]
    fn fills_repeat_the_pattern_across_pieces() {
        for (pattern, repeats) in [(&b"x"[..], 5), (b"abc", 4), (b"abc", PARALLEL_BYTES)] {
            let mut to = vec![0; pattern.len() * repeats];
            // SAFETY: the vector holds the range.
            unsafe { fill(to.as_mut_ptr() as usize, to.len(), pattern) };
            assert!(to == pattern.repeat(repeats));
        }
    }
}
