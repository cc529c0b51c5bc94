//! Hashes that tell whether two copies moved the same bytes. Both sides give the same hash.

use davit::{Device, Direction, Transfer};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// # Safety
/// The range is valid host memory.
#[inline]
pub(crate) unsafe fn hash_on_host(address: usize, bytes: usize) -> u64 {
    // SAFETY: the caller vouches for the range.
    xxh3_64(unsafe { std::slice::from_raw_parts(address as *const u8, bytes) })
}

/// # Safety
/// The range is valid memory of the device.
pub(crate) unsafe fn hash_on_device(device: Device, address: usize, bytes: usize) -> Option<u64> {
    const PIECE: usize = 512 << 10;
    let (mut hasher, mut piece) = (Xxh3Default::new(), vec![0_u8; bytes.min(PIECE)]);
    for at in (0..bytes).step_by(PIECE) {
        let (to, from, bytes) = (piece.as_mut_ptr() as usize, address + at, PIECE.min(bytes - at));
        let transfer = Transfer { direction: Direction::ToHost, to, from, bytes };
        // SAFETY: the caller vouches for the device's range, and the buffer holds one piece.
        unsafe { device.copy_raw(&transfer) }.ok()?;
        hasher.update(&piece[..bytes]);
    }
    Some(hasher.digest())
}
