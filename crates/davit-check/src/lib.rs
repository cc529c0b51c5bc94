//! The part of `davit check` that runs inside the checked program, and what it says to the others.
//!
//! | Process | Code | Job |
//! |---|---|---|
//! | the program | `layer`, `checker`, `strict` | forwards device work, and keeps each mapping's history |
//! | a worker for each device | `davit-worker` | holds device memory, runs and watches kernels |
//! | the `davit` command | `davit-cli` | turns [`record`]s into reports |
//!
//! This crate is an implementation detail of davit and promises no stable interface. The checked
//! program's `free` takes the ledger's lock, so nothing else is locked under that one.

mod checker;
pub mod device_side;
mod layer;
pub mod pages;
pub mod protocol;
pub mod record;
pub mod ring;
pub mod segment;
pub mod stack;
mod strict;

/// Names the folder that records are written to. Checking is on if it is set.
pub const FOLDER_VARIABLE: &str = "DAVIT_INTERNAL_CHECK";
/// The link in that folder to the `davit` command, whose hidden subcommand of this name is a worker.
pub const WORKER: &str = "check-worker";

/// Call it as the runtime library is loaded.
pub fn prepare() {
    if std::env::var_os(FOLDER_VARIABLE).is_some() {
        checker::redirect_calls();
    }
}

/// Turns checking on, if `davit check` started this process.
pub fn start() {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        let is_wrapped = |platform: &davit::Platform| platform.wrap(&layer::CheckLayer);
        checker::start(folder.into(), davit::platforms().iter().all(is_wrapped));
    }
}

/// Reports what the program leaves on the devices. Call it after the program's own destructors.
pub fn finish() {
    checker::finish();
}
