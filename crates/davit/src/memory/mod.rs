//! Untyped memory: pooled allocations, and arenas that carve small blocks from them.

mod arena;
mod pool;

pub use arena::{Arena, Block};
pub use pool::Allocation;
pub(crate) use pool::{Pool, guard_against_fork};
