//! The worker of `davit check`: a process with an address space of its own, which holds one
//! device's memory, runs its kernels and watches them.
//!
//! What is known of memory is judged by value: storage is unwritten while it holds poison, and
//! unchanged while it matches its fingerprint. So an access that goes unwatched can hide a mistake,
//! but cannot make one up.
//!
//! Three sources show it accesses: the traps of a `watch`, the hooks of an `instrumented` build, and
//! the software `gpu`. The last two show every access, and so feed the detector of `races`.
//!
//! - Memory changes only between launches, by requests. Device code runs with no lock held, so the
//!   signal handlers may take any.
//! - Kernels may corrupt the C library's heap, so the worker has its own.
//! - The worker ends with the program, and is not its child, since the program may `wait` for any.
//!
//! This crate is an implementation detail of davit and promises no stable interface.

mod baseline;
mod block;
mod faults;
mod gpu;
mod heap;
mod host_only;
mod images;
mod instrumented;
mod libraries;
mod local;
mod memory;
mod pages;
mod poison;
mod races;
mod serve;
mod state;
mod watch;
mod x86_64;

pub use heap::Heap;
pub use local::{Local, run};
