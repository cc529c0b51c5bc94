//! The part of `davit check` that runs inside the checked program, and what it says to the others.
//!
//! | Process | Code | Job |
//! |---|---|---|
//! | the program | this crate | forwards device work, and keeps each mapping's history |
//! | a worker for each device | `davit-worker` | holds device memory, runs and watches kernels |
//! | the `davit` command | `davit-cli` | turns [`findings`] into reports |
//!
//! A worker has its own address space, so that a pointer of either side faults on the other. The
//! command writes the report, so that it survives whatever happens to the program.
//!
//! In the program, each of these modules uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `strict` | Talks to the workers, and decides which launches they watch. |
//! | `checker` | Follows OpenMP's events, and puts a name, a place and a history to each fault. |
//! | `layer` | Wraps the platforms, and gives their commands to the other two. |
//!
//! # Invariants
//!
//! - A command is carried out from its own arguments and its label. What the checker knows of the
//!   running construct only adds names, and mappings to compare with the host.
//! - Which launches are watched follows from counts, never from the clock.
//! - The checked program's `free` takes the ledger's lock, so nothing else is locked under that one.
//!
//! This crate is an implementation detail of davit and promises no stable interface.

mod checker;
pub mod device_side;
pub mod findings;
pub mod hooks;
pub mod journal;
mod layer;
pub mod pages;
pub mod protocol;
pub mod ring;
pub mod segment;
pub mod stack;
mod strict;

/// Names the folder that leads to the journal and the worker. Checking is on if it is set.
pub const FOLDER_VARIABLE: &str = "DAVIT_INTERNAL_CHECK";
/// The link in that folder to the `davit` command, whose hidden subcommand of this name is a worker.
pub const WORKER: &str = "check-worker";

/// If it is set, a worker gives each iteration a thread of its own, however long that takes.
pub const ALL_ITERATIONS_VARIABLE: &str = "DAVIT_INTERNAL_ALL_ITERATIONS";

/// Call it as the runtime library is loaded.
pub fn prepare() {
    if std::env::var_os(FOLDER_VARIABLE).is_some() {
        checker::redirect_calls();
        strict::note_library_path();
    }
}

/// Turns checking on, if `davit check` started this process.
pub fn start() {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        let is_wrapped = |platform: &davit::Platform| platform.wrap(&layer::CheckLayer);
        checker::start(folder.into(), davit::platforms().iter().all(is_wrapped));
    }
}

/// Call it before davit submits a task with dependences, which may order `nowait` constructs unseen.
pub fn before_dependent_task() {
    checker::end_pending();
}

/// Reports what the program leaves on the devices. Call it after the program's own destructors.
pub fn finish() {
    checker::finish();
}
