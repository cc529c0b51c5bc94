//! The mapping table of one device, and the planner over it.
//!
//! The list items of one construct are resolved together into a [`Plan`]. Planning needs no device
//! and touches no user memory. A construct holds its locks from its first lookup to its last
//! change, so it is atomic. One that is refused, or cannot get a lock, undoes its changes first.
//!
//! The table is split into shards by host address, so threads on unrelated data do not contend. An
//! entry lives in the shard of its first byte, and is listed in every shard that its range touches.
//! Its extended range is listed once: beside it if the base is near, else in one shard for all.
#![deny(unsafe_code)]

mod attach;
mod enter;
mod entry;
mod exit;
mod extended;
mod fast_path;
mod fast_path_observed;
mod fixed;
mod gaps;
mod heap;
mod index;
mod item;
#[allow(unsafe_code)]
mod locks;
mod members;
#[cfg(test)]
mod model;
mod plan;
mod search;
pub(crate) mod slab;
mod strided;
mod table;

pub use entry::{Lifetime, Mapping};
pub use fast_path::RawList;
pub(crate) use fast_path_observed::FastPhase;
pub(crate) use heap::Heap;
pub use item::{Item, MapType, Role};
pub use plan::{Change, ChangeKind};
pub(crate) use plan::{Plan, Refusal, Step, StepKind};
pub(crate) use strided::StridedShape;
pub(crate) use table::{Locked, Table};
