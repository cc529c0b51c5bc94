//! The part of the profiler that runs inside the program, and the reader of what it leaves.
//!
//! This crate is an implementation detail of davit and promises no stable interface.
//!
//! # Invariants
//!
//! - Each process counts into a file that it has mapped, so `davit profile` finds the counts however
//!   the process ends. The command, not the program, adds them up and gives advice.
//! - Nothing grows with the number of constructs that run, and each thread writes only its own
//!   counters, so counting takes no lock. Only a copy above a KiB takes one, to find the ranges that it overlaps.
//! - Waste is found by comparing hashes of what was copied. The time that this takes is left out of
//!   every count.
//! - The program takes the paths that it takes without the profiler. The only driver calls that
//!   are added to OpenMP's by default are rare read-backs, which show whether a kernel overwrote
//!   what was sent.
//!
//! # Modules
//!
//! Each uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `layout`, `store` | The records in the file, and appending them. |
//! | `read`, `trace` | Reading them back, and writing a timeline. |
//! | `contents`, `history`, `overlaps` | Hashing data, and remembering what was last copied to each range. |
//! | `process_local`, `process` | What the threads of a process share. |
//! | `counters`, `tracks`, `thread` | What each thread counts, and where on the timeline. |
//! | `construct_log`, `openmp` | OpenMP's constructs and routines, from the event stream. |
//! | `api` | The calls of liboffload's `ol*` interface. |
//! | `session` | Starting, and writing `LIBOMPTARGET_PROFILE` at the end. |

mod api;
mod construct_log;
mod contents;
mod counters;
mod history;
mod layout;
mod openmp;
mod overlaps;
mod process;
mod process_local;
mod read;
mod session;
mod store;
mod thread;
mod trace;
mod tracks;

pub use api::{Work, api_call, api_work};
pub use layout::{Measure, Operation};
pub use read::{Activity, Clues, Profile, Span, Tally, Track, Variable};
pub use session::{DEVICE_CLOCK_VARIABLE, FOLDER_VARIABLE, TIMELINE_VARIABLE, finish, start};
pub use trace::write_trace;
