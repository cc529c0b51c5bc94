//! Untyped memory beyond single allocations: arenas that carve small blocks, and pinned host ranges.

mod arena;
mod registration;

pub use arena::{Arena, Block, Refill};
pub use registration::Registration;
