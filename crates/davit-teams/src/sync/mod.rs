//! Barriers and locks for logical threads.

mod barrier;
mod lock;

use std::sync::atomic::AtomicU32;

pub use barrier::{Arrival, Barrier};
pub use lock::Lock;
