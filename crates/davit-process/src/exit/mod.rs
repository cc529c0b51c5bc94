//! The end of the process: davit's exit handlers, and ending the program after an error.
//!
//! # The order at a normal exit
//!
//! The C library runs exit handlers, the destructors of static objects among them, in reverse order
//! of registration. A driver registers its own as it starts. davit's have to run just before that
//! one, and after those of any code that may still offload. So they cannot share one registration:
//! each is given to [`at_exit`] at the moment that puts it in its place.
//!
//! | Runs | What | Registered |
//! |---|---|---|
//! | 1 | OMPT notes that the process is exiting | when a device is first used |
//! | 2 | The program's static objects are destroyed, and may offload | after their module has registered |
//! | 3 | OpenMP stops admitting constructs on GPUs, and runs their images' destructors | as a module registers, once its driver is open |
//! | 4 | The API gives cached memory back | once the driver's devices are known |
//! | 5 | The backend releases its streams and contexts | once the driver has started |
//! | 6 | The driver ends itself | by the driver |
//! | 7 | The tools write their reports | in `.fini_array`, so after the destructors of every library that uses davit |
//!
//! # After an error
//!
//! Exit handlers are skipped: they may offload, or wait for threads that never come back. One thread
//! [claims](claim) the exit, says why, and writes out the program's buffered output.

mod fortran;

use std::ffi::{c_int, c_void};
use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::signals::Mask;
use crate::{lock, stderr, thread};

/// Has a function called when the process exits, or before this code is unloaded. It runs before all
/// that were registered earlier, by anyone.
pub fn at_exit<F: FnOnce() + Send + 'static>(handler: F) {
    unsafe extern "C" {
        // Unlike `atexit`, it passes an argument.
        fn __cxa_atexit(
            function: unsafe extern "C" fn(*mut c_void),
            argument: *mut c_void,
            library: *const u8,
        ) -> c_int;
        static __dso_handle: u8;
    }
    /// # Safety
    /// The argument is a `Box<F>` that nothing else owns.
    unsafe extern "C" fn call<F: FnOnce()>(handler: *mut c_void) {
        // SAFETY: `at_exit` has given the box away, and this is its only use.
        let handler = unsafe { Box::from_raw(handler.cast::<F>()) };
        // The panic hook has reported a panic.
        let _ = catch_unwind(AssertUnwindSafe(handler));
    }
    let handler = Box::into_raw(Box::new(handler)).cast();
    // SAFETY: the C library calls the function once, with this box, while this code is loaded.
    unsafe { __cxa_atexit(call::<F>, handler, &raw const __dso_handle) };
}

/// Makes the calling thread the one that ends the process after an error, and writes out C's `stdout`
/// so that the error comes after it. In any other thread it then never returns.
///
/// The same thread may call it again, as when reporting its failure takes the last of the memory.
pub fn claim() {
    static ENDING_THREAD: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    }
    let own = thread::current();
    while ENDING_THREAD.compare_exchange(0, own, Relaxed, Relaxed).is_err_and(|it| it != own) {
        // SAFETY: it has no preconditions.
        unsafe { libc::pause() };
    }
    // An error may be found under any lock.
    lock::set_checked(false);
    // SAFETY: ignoring a signal is always sound, and `stdout` is a stream.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
        }
    }
}

/// [Claims](claim) the exit and prints an error. It allocates nothing and waits for no lock.
pub fn claim_and_say(message: fmt::Arguments<'_>) {
    let mut text = std::io::Cursor::new([0; 2048]);
    let _ = writeln!(text, "davit: error: {message}");
    claim();
    stderr::write(&text.get_ref()[..text.position() as usize]);
}

/// Ends the process with status 1, and runs and writes out nothing more. It is safe in a signal handler.
pub fn at_once() -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(1) }
}

/// Ends the program with an error, which is printed before anything is allocated.
#[cold]
pub fn fail(message: fmt::Arguments<'_>) -> ! {
    claim_and_say(message);
    after_writing_output()
}

/// Writes out Fortran's units and C's streams, and ends the process with status 1. Call it once the
/// exit is [claimed](claim).
pub fn after_writing_output() -> ! {
    /// Another thread may hold a stream for ever, as one does that waits for input. The error and the
    /// status are the same whether or not this runs out.
    const LIMIT_SECONDS: u32 = 2;
    extern "C" fn on_alarm(_signal: c_int) {
        at_once();
    }
    fn write_out(mut runtimes: Vec<fortran::Runtime>) {
        if let Some(runtime) = runtimes.pop() {
            return runtime.write_out(|| write_out(runtimes));
        }
        // SAFETY: null stands for every stream.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        at_once();
    }
    let _unblocked = Mask::set(libc::SIGALRM, false);
    // SAFETY: the handler is safe in a signal.
    unsafe {
        libc::signal(libc::SIGALRM, on_alarm as *const () as libc::sighandler_t);
        libc::alarm(LIMIT_SECONDS);
    }
    write_out(fortran::runtimes());
    at_once()
}
