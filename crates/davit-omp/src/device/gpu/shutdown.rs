//! The end of the process. Drivers end themselves in exit handlers, and a call after that may crash.
//!
//! Our handler runs just before theirs. It lets the constructs in progress finish, and admits no more.
//! What a later one gets depends on its thread:
//!
//! - The exiting thread gets an error, and so does an OpenMP task, which libomp waits for as it ends.
//! - Any other thread is ended, as the exit is about to end it anyway. An error would cut the remaining
//!   exit handlers short and change the exit status, and waiting would hang a handler that joins it.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use davit::{Error, ErrorKind, Result};
use davit_process::thread;

use crate::diagnostics::Failure;
use crate::host::libomp;
use crate::{Site, libomp_functions};

libomp_functions! {
    IN_EXPLICIT_TASK = c"omp_in_explicit_task": unsafe extern "C" fn() -> c_int;
}

/// A kernel may never finish, and must not keep the process from ending. After this long, the threads
/// whose constructs are in progress are treated like those that come later.
const LONGEST_KERNEL_AT_EXIT: Duration = Duration::from_secs(1);

/// 0 until the process exits.
static EXITING_THREAD: AtomicUsize = AtomicUsize::new(0);
static IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
/// Whether the exit has gone on without the constructs that are in progress.
static ARE_ABANDONED: AtomicBool = AtomicBool::new(false);

/// A construct that may call a driver until this is dropped.
pub(super) struct Admitted(());

impl Admitted {
    pub fn new() -> Result<Self> {
        IN_PROGRESS.fetch_add(1, SeqCst);
        if EXITING_THREAD.load(SeqCst) == 0 {
            return Ok(Self(()));
        }
        IN_PROGRESS.fetch_sub(1, SeqCst);
        end_thread_unless_awaited();
        let message = "its driver has shut down, as it does before destructor functions run";
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        IN_PROGRESS.fetch_sub(1, SeqCst);
        if ARE_ABANDONED.load(SeqCst) {
            end_thread_unless_awaited();
        }
    }
}

#[cold]
fn end_thread_unless_awaited() {
    let in_task = IN_EXPLICIT_TASK.get().filter(|_| libomp::is_started());
    // SAFETY: it is OpenMP's routine, which any thread may call.
    let is_task = || in_task.is_some_and(|ask| unsafe { ask() } != 0);
    if EXITING_THREAD.load(SeqCst) == thread::current() || is_task() {
        return;
    }
    Failure::new(
        "a thread is still offloading to a GPU as the process exits, so it ends in that construct",
        "wait for such threads before returning from `main` or calling `exit`",
    )
    .warn(Site::NONE);
    // SAFETY: a construct on a GPU lends nothing on its stack to another thread.
    unsafe { thread::end_at_once() }
}

/// Admits no more constructs. Says whether this is the first call and none is still in progress.
pub(crate) fn shut_down() -> bool {
    if EXITING_THREAD.swap(thread::current(), SeqCst) != 0 {
        return false;
    }
    let start = Instant::now();
    thread::poll_until(|| {
        IN_PROGRESS.load(SeqCst) == 0 || start.elapsed() > LONGEST_KERNEL_AT_EXIT
    });
    let have_finished = start.elapsed() <= LONGEST_KERNEL_AT_EXIT || IN_PROGRESS.load(SeqCst) == 0;
    ARE_ABANDONED.store(!have_finished, SeqCst);
    have_finished
}
