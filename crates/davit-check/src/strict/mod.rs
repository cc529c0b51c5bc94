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

use crate::protocol::{DEVICE_SPAN, MAX_DEVICES, SHARED};
use crate::ring::Ring;

static SESSIONS: [OnceLock<Mutex<Session>>; MAX_DEVICES] = [const { OnceLock::new() }; _];

/// False under `requires unified_shared_memory`, where kernels must run in the program's process.
/// It is decided when a device is first used, by which time the program has said what it requires.
pub(crate) fn is_strict() -> bool {
    static IS_STRICT: OnceLock<bool> = OnceLock::new();
    *IS_STRICT.get_or_init(|| !davit_omp::is_unified())
}

/// OpenMP's number for each device that it has started, by the device's UID.
static NUMBERS: Mutex<Vec<(&str, usize)>> = Mutex::leaf(Vec::new());
static EMULATED: OnceLock<usize> = OnceLock::new();

/// Call it before OpenMP first uses a device. Everything here knows devices by OpenMP's numbers.
pub(crate) fn note_number(device: davit::Device, number: usize) {
    let uid = &device.info().uid;
    NUMBERS.lock().push((uid, number));
    if device.capabilities().is_software_gpu {
        EMULATED.get_or_init(|| number);
    }
}

/// A device that only the C API has used gets `unclaimed`, and the software GPU the last number.
pub(crate) fn number_of(uid: &str, unclaimed: Option<usize>) -> usize {
    let known = NUMBERS.lock().iter().find(|(known, _)| *known == uid).map(|&(_, number)| number);
    known.or(unclaimed).unwrap_or_else(|| *EMULATED.get_or_init(|| MAX_DEVICES - 1))
}

pub(crate) fn is_emulated(device: usize) -> bool {
    EMULATED.get() == Some(&device)
}

/// Every session, each with the ring to a copy of its worker. When it is dropped in a forked child,
/// the sessions go on with the copies.
pub(crate) struct Forked(u32, Vec<(MutexGuard<'static, Session>, Option<Ring>)>);

pub(crate) fn fork_workers() -> Forked {
    let sessions = SESSIONS.iter().filter_map(OnceLock::get).map(|session| {
        let mut session = session.lock();
        let ring = session.fork_worker();
        (session, ring)
    });
    Forked(std::process::id(), sessions.collect())
}

impl Drop for Forked {
    fn drop(&mut self) {
        if self.0 != std::process::id() {
            self.1.drain(..).for_each(|(mut session, ring)| session.continue_with(ring));
        }
    }
}

/// Locks what else a forked child needs whole.
pub(crate) fn hold_tables() -> impl Sized {
    (NUMBERS.lock(), shared::hold(), variables::hold())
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
