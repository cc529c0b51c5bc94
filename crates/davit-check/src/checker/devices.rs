//! Using a strict device, and turning what its worker reports into findings.

use std::sync::atomic::{AtomicBool, Ordering};

use davit_hal::{Error, ErrorKind, Result};

use super::{blame, journal};
use crate::strict::{self, Ending, Session};

static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);

pub(super) fn note_forks() {
    fn in_child() {
        IS_FORKED_CHILD.store(strict::has_workers() || davit_omp::is_unified(), Ordering::Relaxed);
    }
    davit_process::fork::in_child(in_child);
}

/// Whether this is a forked child of a process that has used a device. It is not checked.
pub(super) fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(Ordering::Relaxed)
}

/// Does some work with a device's worker, which is started if need be. If device code crashes or
/// calls `exit`, so does the program.
pub(crate) fn with_session<T>(
    device: usize,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    if is_forked_child() {
        let message =
            "under `davit check`, as on a GPU, a forked child cannot use its parent's devices";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    // It stays locked to the end, so that no other thread reports the worker as lost.
    let mut session = strict::session(device, journal::folder());
    let outcome = work(&mut session);
    blame::publish_reports(device, std::mem::take(&mut session.reports));
    match session.ending.take() {
        None => outcome,
        Some(Ending::Crashed(crash)) => blame::report_crash(device, crash),
        Some(Ending::Stopped) => journal::stop(),
        Some(Ending::Exited { status }) => journal::exit_at_once(status),
    }
}
