//! What a process has only one of, so that every other crate of davit shares it.
//!
//! This crate is an implementation detail of `davit` and promises no stable interface.
//!
//! | Module | Job |
//! |---|---|
//! | [`lock`] | Locks, and the one table of the order in which they nest. |
//! | [`signals`], [`thread`], [`stderr`] | davit's own threads, and its messages. |
//! | [`fork`] | Holding locks across `fork`, and starting afresh in the child. |
//! | [`loader`], [`sanitizer`] | The executable and libraries that are loaded, their symbols, and the checkers among them. |
//! | [`exit`], [`heap`] | The order of exit handlers, and ending the program after an error or without memory. |
//! | [`setting`] | The table of environment variables. |
//! | [`mpi`], [`cache`], [`ownership`] | The process's rank in a job, and the folder of its cached files. |
//! | [`affinity`], [`pool`] | The cores that davit may use, and the threads that spread work over them. |
//!
//! # Invariants
//!
//! davit is a guest in the user's process, and a correct program must not notice it.
//!
//! - Its threads take no signal that is meant for the program, and the pool's end with the last thread
//!   that used them.
//! - Only [`loader::Library`] takes the system loader's lock. A library's constructor may offload while
//!   it holds that lock, so even starting a thread or using a thread-local must not need it. That is why
//!   `std::thread` and thread-locals with destructors are not used.
//! - No outcome depends on a sleep or a time-out. A thread may poll, but for as long as it takes.

pub mod affinity;
pub mod cache;
pub mod exit;
pub mod fork;
pub mod heap;
pub mod loader;
pub mod lock;
pub mod memory;
pub mod mpi;
pub mod ownership;
pub mod pool;
pub mod sanitizer;
pub mod setting;
pub mod signals;
pub mod stderr;
pub mod thread;
