//! The end of the process. Drivers end themselves in exit handlers, and a call after that may crash.
//!
//! Our handler runs just before theirs. It lets constructs in progress finish, and holds later ones
//! of other threads back, so that they neither reach the driver nor change the exit status.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use davit::{Error, ErrorKind, Result};

use crate::this_thread;

/// A kernel may never finish, as when it has asked the host to exit.
const WAIT_FOR_CONSTRUCTS: Duration = Duration::from_secs(1);
/// The exiting thread may be waiting for a thread that is held back.
const WAIT_FOR_EXIT: Duration = Duration::from_secs(5);

static ENDING_THREAD: AtomicUsize = AtomicUsize::new(0);
static IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);

/// A construct that may call a driver until this is dropped.
pub(super) struct Admitted(());

impl Admitted {
    pub fn new() -> Result<Self> {
        IN_PROGRESS.fetch_add(1, Ordering::SeqCst);
        let admitted = Self(());
        let ending = ENDING_THREAD.load(Ordering::SeqCst);
        if ending == 0 {
            return Ok(admitted);
        }
        drop(admitted);
        if ending != this_thread() {
            std::thread::sleep(WAIT_FOR_EXIT);
        }
        let message = "its driver has shut down, as it does before destructor functions run";
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        IN_PROGRESS.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Admits no more constructs. Says whether this is the first call and none is still in progress.
pub(crate) fn shut_down() -> bool {
    if ENDING_THREAD.swap(this_thread(), Ordering::SeqCst) != 0 {
        return false;
    }
    let deadline = Instant::now() + WAIT_FOR_CONSTRUCTS;
    while IN_PROGRESS.load(Ordering::SeqCst) > 0 {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    true
}
