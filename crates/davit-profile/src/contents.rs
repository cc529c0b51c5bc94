//! Hashes that tell whether two copies moved the same bytes. Both sides give the same hash.

use davit::{Device, Direction, Transfer};
use davit_process::memory;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// # Safety
/// The range is valid host memory.
#[inline]
pub(crate) unsafe fn hash_on_host(address: usize, bytes: usize) -> u64 {
    // SAFETY: the caller vouches for the range.
    xxh3_64(unsafe { std::slice::from_raw_parts(address as *const u8, bytes) })
}

/// `None` if the program no longer has all of the range.
pub(crate) fn hash_if_readable(address: usize, bytes: usize) -> Option<u64> {
    hash_in_pieces(bytes, |at, piece| memory::try_read(address + at, piece))
}

/// # Safety
/// The range is valid memory of the device.
pub(crate) unsafe fn hash_on_device(device: Device, address: usize, bytes: usize) -> Option<u64> {
    hash_in_pieces(bytes, |at, piece| {
        let (to, from, bytes) = (piece.as_mut_ptr() as usize, address + at, piece.len());
        let transfer = Transfer { direction: Direction::ToHost, to, from, bytes };
        // SAFETY: the caller vouches for the device's range, and the piece is ours.
        unsafe { device.copy_raw(&transfer) }.is_ok()
    })
}

fn hash_in_pieces(bytes: usize, read: impl Fn(usize, &mut [u8]) -> bool) -> Option<u64> {
    const PIECE: usize = 512 << 10;
    let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0_u8; bytes.min(PIECE)]);
    for at in (0..bytes).step_by(PIECE) {
        let piece = &mut buffer[..PIECE.min(bytes - at)];
        read(at, piece).then(|| hasher.update(piece))?;
    }
    Some(hasher.digest())
}
