//! The part of the profiler that runs inside the program, and the reader of what it leaves.
//!
//! Each process counts into a file that it has mapped, so `davit profile` finds the counts however
//! the process ends. Nothing grows with the number of constructs that run. This crate is an
//! implementation detail of davit and promises no stable interface.

mod api;
mod clock;
mod contents;
mod history;
mod layout;
mod openmp;
mod process;
mod read;
mod running;
mod store;
mod thread;
mod trace;

pub use api::{Work, api_call, api_work};
pub use layout::{Measure, Operation};
pub use process::{FOLDER_VARIABLE, TIMELINE_VARIABLE, finish, start};
pub use read::{Activity, Profile, Span, Tally, Track, Variable};
pub use trace::write_trace;
