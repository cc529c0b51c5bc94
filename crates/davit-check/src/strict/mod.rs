//! Strict devices: each is a worker process with the device's memory and kernels, so that a pointer
//! of either side faults on the other.
//!
//! This module moves data and runs kernels as it is told, and hands back what the workers report.
//! It knows nothing of mappings, names or findings.

mod budget;
mod session;
pub(crate) mod shared;
mod space;
mod spawn;
mod spin;
pub(crate) mod variables;

use std::path::Path;
use std::sync::OnceLock;

pub(crate) use session::{Depth, Ending, PIECE, Session, Survey};
pub(crate) use spawn::note_library_path;

use davit_process::lock::{Mutex, MutexGuard, Rank};

use crate::protocol::{DEVICE_SPAN, SHARED};

const MAX_DEVICES: usize = 64;

static SESSIONS: [OnceLock<Mutex<Session>>; MAX_DEVICES] = [const { OnceLock::new() }; _];

/// False under `requires unified_shared_memory`, where kernels must run in the program's process.
/// It is decided when a device is first used, by which time the program has said what it requires.
pub(crate) fn is_strict() -> bool {
    static IS_STRICT: OnceLock<bool> = OnceLock::new();
    *IS_STRICT.get_or_init(|| !davit_omp::is_unified())
}

pub(crate) fn has_workers() -> bool {
    SESSIONS.iter().any(|session| session.get().is_some())
}

/// The device whose memory an address is in.
pub(crate) fn owner_of(address: usize) -> Option<usize> {
    let index = address.checked_sub(SHARED.end)? / DEVICE_SPAN;
    SESSIONS.get(index)?.get().map(|_| index)
}

/// Locks a device's session. The first call starts its worker, through the link in `folder`.
pub(crate) fn session(device: usize, folder: &Path) -> MutexGuard<'static, Session> {
    SESSIONS[device]
        .get_or_init(|| Mutex::new(Rank::CheckSession, Session::start(device, folder)))
        .lock()
}
