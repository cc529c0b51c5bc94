//! The routines that users call in a region, by subject.

pub mod affinity;
pub mod affinity_format;
pub mod allocators;
pub mod icvs;
pub mod locks;
pub mod system;
