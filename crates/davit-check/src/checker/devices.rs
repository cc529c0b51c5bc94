//! Using a strict device, and turning what its worker reports into findings.

use std::cell::Cell;

use davit_hal::Result;

use super::blame;
use super::journal::{self, PendingFinding};
use crate::findings::Fault;
use crate::strict::{self, Ending, Session};

thread_local! {
    static IS_IN_SESSION: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_in_session() -> bool {
    IS_IN_SESSION.get()
}

/// Does some work with a device's worker, which is started if need be. If device code crashes or
/// calls `exit`, so does the program.
pub(crate) fn with_session<T>(
    device: usize,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    IS_IN_SESSION.set(true);
    // It stays locked to the end, so that no other thread reports the worker as lost.
    let mut session = strict::session(device, journal::folder());
    let outcome = session.vet().and_then(|()| work(&mut session));
    blame::publish_reports(device, &mut session);
    IS_IN_SESSION.set(false);
    match session.ending.take() {
        None => outcome,
        Some(Ending::Crashed(crash)) => blame::report_crash(device, crash),
        Some(Ending::Stopped) => journal::stop(),
        Some(Ending::Exited { status }) => journal::exit_at_once(status),
    }
}

/// Talks to a worker, if there is one. Losing it here would lose transfers, so that ends the run.
pub(super) fn tell(device: usize, work: impl FnOnce(&mut Session) -> davit_hal::Result<()>) {
    if strict::is_strict()
        && let Err(cause) = with_session(device, work)
    {
        PendingFinding::new(Fault::Refused { message: cause.to_string() }, device, None).stop();
    }
}
