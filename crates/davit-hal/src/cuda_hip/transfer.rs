//! Strided copies and fills, in as few driver calls as the shape allows.

use super::api::status;
use super::calls::Outcome;
use super::stream::GpuStream;
use crate::{Direction, Result, StridedTransfer, Transfer};

/// Both drivers refuse larger pitches.
const MAX_PITCH: usize = i32::MAX as usize;
/// A fill that the driver has no call for starts with at most this much from the host.
const SEED_BYTES: usize = 64 << 10;

/// # Safety
/// Every row stays valid until the copy has finished, and the device is current.
pub(super) unsafe fn copy_strided(stream: &GpuStream, copy: &StridedTransfer) -> Outcome {
    let (vendor, stream) = (&stream.context.driver.vendor, stream.raw.handle);
    let StridedTransfer { row, counts, to_strides, from_strides } = *copy;
    // One call copies along one dimension: the longer one.
    let (along, across) = if counts[0] >= counts[1] { (0, 1) } else { (1, 0) };
    let pitches = [to_strides[along], from_strides[along]];
    let mut by_plane = pitches.iter().all(|pitch| (row.bytes..=MAX_PITCH).contains(pitch));
    let moved = |first: Transfer, steps: usize, dimension: usize| Transfer {
        to: first.to + steps * to_strides[dimension],
        from: first.from + steps * from_strides[dimension],
        ..first
    };
    for first in (0..counts[across]).map(|plane| moved(row, plane, across)) {
        if by_plane {
            // SAFETY: the caller's promise.
            match unsafe { vendor.copy_rows(&first, pitches, counts[along], stream) } {
                // CUDA may refuse a copy within the device whose pitches it did not choose.
                Err(refused) if refused.status == status::INVALID_VALUE => by_plane = false,
                outcome => outcome?,
            }
        }
        if !by_plane {
            for step in 0..counts[along] {
                // SAFETY: the caller's promise.
                unsafe { vendor.copy(&moved(first, step, along), stream) }?;
            }
        }
    }
    Ok(())
}

/// The pattern's shortest repeating unit of 1, 2 or 4 bytes, or else all of it.
fn unit(pattern: &[u8]) -> &[u8] {
    let repeats =
        |&length: &usize| pattern.chunks(length).all(|piece| Some(piece) == pattern.get(..length));
    [1, 2, 4].into_iter().find(repeats).map_or(pattern, |length| &pattern[..length])
}

/// # Safety
/// The range stays valid until the fill has finished, and the device is current.
pub(super) unsafe fn fill(
    stream: &GpuStream,
    to: usize,
    bytes: usize,
    pattern: &[u8],
) -> Result<()> {
    let (context, api, handle) = (stream.context, stream.context.api(), stream.raw.handle);
    let unit = unit(pattern);
    let count = bytes / unit.len();
    // SAFETY: the caller's promise.
    context.check(unsafe {
        match *unit {
            [a] => api.fill_8(to, a, count, handle),
            [a, b] if to.is_multiple_of(2) => {
                api.fill_16(to, u16::from_le_bytes([a, b]), count, handle)
            }
            [a, b, c, d] if to.is_multiple_of(4) => {
                api.fill_32(to, u32::from_le_bytes([a, b, c, d]), count, handle)
            }
            _ => return fill_by_doubling(stream, to, bytes, unit),
        }
    })
}

/// Copies a seed from the host, then doubles the filled part until it is the whole.
///
/// # Safety
/// As for `fill`.
unsafe fn fill_by_doubling(
    stream: &GpuStream,
    to: usize,
    bytes: usize,
    pattern: &[u8],
) -> Result<()> {
    let context = stream.context;
    let seed = pattern.repeat((bytes.min(SEED_BYTES) / pattern.len()).max(1)).into_boxed_slice();
    // SAFETY: the caller's promise, and the stream keeps the seed.
    let copy = |direction, to, from, bytes| unsafe {
        context.check(
            context.driver.vendor.copy(&Transfer { direction, to, from, bytes }, stream.raw.handle),
        )
    };
    let mut filled = seed.len();
    copy(Direction::ToDevice, to, seed.as_ptr() as usize, filled)?;
    stream.keep(seed)?;
    while filled < bytes {
        let more = filled.min(bytes - filled);
        copy(Direction::OnDevice, to + filled, to, more)?;
        filled += more;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_shrink_to_their_unit() {
        assert_eq!(super::unit(&[0; 24]), [0]);
        assert_eq!(super::unit(&[1, 2, 1, 2, 1, 2]), [1, 2]);
        assert_eq!(super::unit(&[1, 2, 1]), [1, 2, 1]);
        assert_eq!(super::unit(&[1, 2, 3, 4, 1, 2]), [1, 2, 3, 4, 1, 2]);
    }
}
