//! A device's global memory: its addresses, their storage, and the host's access to them.

pub mod address_space;
pub mod cache;
pub mod device;
pub mod region;
