//! The host's side of OpenMP: its libomp, and what is particular to its processor.

pub mod libomp;
pub(crate) mod signature;
pub(crate) mod x86_64;
