//! The process that davit is a guest in: its loaded objects, its libomp, its MPI rank and its exit.

pub(crate) mod exit;
pub mod libomp;
pub(crate) mod loaded;
pub mod rank;
pub(crate) mod signature;
pub(crate) mod x86_64;
