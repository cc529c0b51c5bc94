//! Reading and writing device memory by address, and the aligned words in it.

use std::io;

use davit::{Device, Direction, Transfer};

/// A multiple of the word size.
const PIECE: usize = 4 << 20;

/// # Safety
/// The range is valid memory of the device.
pub(crate) unsafe fn read_into(device: Device, from: usize, to: &mut [u8]) -> io::Result<()> {
    let (to, bytes) = (to.as_mut_ptr() as usize, to.len());
    let transfer = Transfer { direction: Direction::ToHost, to, from, bytes };
    // SAFETY: the caller's promise.
    unsafe { device.copy_raw(&transfer) }.map_err(io::Error::other)
}

/// # Safety
/// The range is valid memory of the device.
pub(crate) unsafe fn read(device: Device, from: usize, bytes: usize) -> io::Result<Vec<u8>> {
    let mut contents = vec![0; bytes];
    // SAFETY: the caller's promise.
    unsafe { read_into(device, from, &mut contents) }.map(|()| contents)
}

/// Shows `take` the range in pieces that split no aligned word.
///
/// # Safety
/// The range is valid memory of the device.
pub(crate) unsafe fn read_in_pieces(
    device: Device,
    mut from: usize,
    bytes: usize,
    take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (end, mut buffer) = (from + bytes, vec![0; bytes.min(PIECE)]);
    while from < end {
        let piece = &mut buffer[..(end - from).min(PIECE - from % 8)];
        // SAFETY: the caller's promise.
        unsafe { read_into(device, from, piece) }?;
        take(piece)?;
        from += piece.len();
    }
    Ok(())
}

/// # Safety
/// The range is writable memory of the device.
pub(crate) unsafe fn write(device: Device, to: usize, contents: &[u8]) -> io::Result<()> {
    let (from, bytes) = (contents.as_ptr() as usize, contents.len());
    let transfer = Transfer { direction: Direction::ToDevice, to, from, bytes };
    // SAFETY: the caller's promise.
    unsafe { device.copy_raw(&transfer) }.map_err(io::Error::other)
}

/// The offset and value of each word that is aligned, given the address of the first byte.
pub(crate) fn words(address: usize, bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let first = (address.wrapping_neg() % 8).min(bytes.len());
    let words = bytes[first..].as_chunks().0.iter().enumerate();
    words.map(move |(index, word)| (first + 8 * index, usize::from_le_bytes(*word)))
}

pub(crate) fn word_at(bytes: &[u8], offset: usize) -> usize {
    usize::from_le_bytes(*bytes[offset..].first_chunk().expect("the word is within the bytes"))
}

pub(crate) fn set_word(bytes: &mut [u8], offset: usize, value: usize) {
    bytes[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
}
