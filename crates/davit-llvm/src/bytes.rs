//! Little-endian fields at byte offsets. Each is `None` if it does not lie within the bytes.

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub(crate) fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    field(bytes, offset).map(u16::from_le_bytes)
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    field(bytes, offset).map(u32::from_le_bytes)
}

/// An address, a size or an offset.
pub(crate) fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
    field(bytes, offset).map(usize::from_le_bytes)
}

/// The bytes of a fixture that is written as 64-bit words.
#[cfg(test)]
pub(crate) fn of_words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
