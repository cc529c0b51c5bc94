//! The runtime's own threads. One of Rust's would abort if the host had no memory for its handle,
//! and would take the system loader's lock as it starts, which a constructor that offloads holds.

use std::ffi::{CStr, c_void};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::signals::Mask;

/// As much as a main thread has, since kernels and callbacks run on either.
const STACK_BYTES: usize = 8 << 20;

/// A thread's handle. Dropping it detaches the thread.
#[derive(Debug)]
pub struct Thread(libc::pthread_t);

/// A number that tells the calling thread from all other live ones; never 0. Unlike Rust's own, it
/// can be had while thread-local values are being destroyed.
#[inline]
pub fn current() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// Ends the calling thread, with no unwinding and no destructors, as the end of the process would. A
/// thread that joins it goes on. The locks that it holds stay taken.
///
/// # Safety
/// No other thread uses anything on this one's stack.
pub unsafe fn end_at_once() -> ! {
    loop {
        // SAFETY: nothing runs on this stack afterwards. `pthread_exit` would unwind it.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}

/// Waits a little longer each time, from a few nanoseconds to a millisecond. It is for polling what
/// cannot wake a thread, such as a flag that a device writes.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    const SPINS: u32 = 64;
    const YIELDS: u32 = Self::SPINS + 256;

    /// Lets a moment pass.
    pub fn pause(&mut self) {
        self.0 = self.0.saturating_add(1);
        match self.0 {
            ..Self::SPINS => std::hint::spin_loop(),
            Self::SPINS..Self::YIELDS => std::thread::yield_now(),
            count => {
                let micros = u64::from(count - Self::YIELDS).saturating_mul(4).clamp(1, 1000);
                std::thread::sleep(std::time::Duration::from_micros(micros));
            }
        }
    }
}

/// Polls with [`Backoff`] for as long as it takes.
pub fn poll_until(mut is_over: impl FnMut() -> bool) {
    let mut backoff = Backoff::default();
    while !is_over() {
        backoff.pause();
    }
}

/// Starts a thread that takes none of the program's signals. Debuggers show the name, which has at
/// most 15 bytes.
pub fn spawn<F: FnOnce() + Send + 'static>(name: &'static CStr, body: F) -> io::Result<Thread> {
    extern "C" fn start<F: FnOnce()>(given: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` has handed this box over.
        let (name, body) = *unsafe { Box::from_raw(given.cast::<(&CStr, F)>()) };
        // SAFETY: the name is a C string.
        unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
        // The panic hook has reported it already.
        let _ = catch_unwind(AssertUnwindSafe(body));
        null_mut()
    }
    // A new thread inherits the mask.
    let _blocked = Mask::block_asynchronous();
    let (mut thread, given) = (0, Box::into_raw(Box::new((name, body))));
    // SAFETY: the attributes are initialized before use and destroyed after it. The box is ours
    // again only if no thread got it.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        let status = libc::pthread_create(&mut thread, &attributes, start::<F>, given.cast());
        libc::pthread_attr_destroy(&mut attributes);
        if status != 0 {
            drop(Box::from_raw(given));
            return Err(io::Error::from_raw_os_error(status));
        }
    }
    Ok(Thread(thread))
}

/// Calls `task` for each index below `count`, each on a thread of its own, and waits. No call begins
/// unless all can, so they may wait for each other.
pub fn all_at_once(
    name: &'static CStr,
    count: usize,
    task: &(dyn Fn(usize) + Sync),
) -> io::Result<()> {
    type Task<'a> = &'a (dyn Fn(usize) + Sync);
    let have_started = OnceLock::new();
    let gated = |index| _ = bool::then(*have_started.wait(), || task(index));
    // SAFETY: every thread that gets it is joined below.
    let gated = unsafe { std::mem::transmute::<Task<'_>, Task<'static>>(&gated) };
    let mut threads = Vec::with_capacity(count);
    let started = (0..count)
        .try_for_each(|index| spawn(name, move || gated(index)).map(|it| threads.push(it)));
    have_started.get_or_init(|| started.is_ok());
    // Joining a new thread of one's own cannot fail.
    threads.into_iter().for_each(|thread| _ = thread.join());
    started
}

impl Thread {
    /// Waits for its end.
    pub fn join(self) -> io::Result<()> {
        // SAFETY: it has been neither joined nor detached.
        let status = unsafe { libc::pthread_join(self.0, null_mut()) };
        if status != 0 {
            return Err(io::Error::from_raw_os_error(status));
        }
        std::mem::forget(self);
        Ok(())
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: it has been neither joined nor detached.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// A function that is called as a thread ends, if that thread asked for it. Unlike the destructor of
/// a Rust thread-local, asking does not take the system loader's lock.
pub struct ExitHook {
    function: unsafe extern "C" fn(*mut c_void),
    key: OnceLock<Option<libc::pthread_key_t>>,
}

impl ExitHook {
    /// The function's argument means nothing.
    pub const fn new(function: extern "C" fn(*mut c_void)) -> Self {
        Self { function, key: OnceLock::new() }
    }

    /// Asks for the call on this thread. It fails if the program has used up the system's keys.
    pub fn arm(&self) -> bool {
        let key = self.key.get_or_init(|| {
            let mut key = 0;
            // SAFETY: the function is safe on any argument, and its library is never unloaded.
            (unsafe { libc::pthread_key_create(&mut key, Some(self.function)) } == 0).then_some(key)
        });
        // SAFETY: the key is live, and nothing reads the value.
        key.is_some_and(|key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) } == 0)
    }
}
