//! The value that marks storage as unwritten, and the unit in which storage is judged.

pub(crate) const WORD: usize = 4;
/// What unwritten storage holds: NaN as a `float` or a `double`, and no valid pointer.
pub(crate) const POISON: [u8; WORD] = 0xfff5_a5d5_u32.to_le_bytes();
