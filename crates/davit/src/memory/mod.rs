//! Memory: pooled allocations, arenas that carve small blocks from them, and typed buffers.

mod arena;
mod buffer;
mod pool;
mod registration;

pub use arena::{Arena, Block, Refill};
pub use buffer::{Buffer, Slice};
pub use pool::Allocation;
pub(crate) use pool::{Pool, guard_against_fork};
pub use registration::Registration;
