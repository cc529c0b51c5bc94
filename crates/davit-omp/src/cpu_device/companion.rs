//! Threads that libomp sees as initial threads of their own, kept for reuse.
//!
//! They are made with `pthread_create`, since a Rust thread takes the system loader's lock as it
//! starts, and the thread that waits for it may hold that lock in a constructor.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};

use super::spare_stack::SpareStack;
use crate::lock;

/// Looks before a wait sleeps: some tens of microseconds.
const POLLS: usize = 100;

/// Work for a companion.
pub(super) trait Job: Sync {
    fn run(&self);
}

pub(crate) struct Companion {
    /// From when a job is given until it is done.
    is_busy: AtomicBool,
    job: Mutex<Option<&'static dyn Job>>,
    changed: Condvar,
    /// Set before the job that is its last.
    is_dismissed: AtomicBool,
    thread: AtomicU64,
    /// For its owner's use.
    pub(super) spare_stack: SpareStack,
}

/// Each with the process that it belongs to, since `fork` copies the list but not the threads.
static IDLE: Mutex<Vec<(u32, &'static Companion)>> = Mutex::new(Vec::new());

pub(crate) fn idle() -> MutexGuard<'static, Vec<(u32, &'static Companion)>> {
    lock(&IDLE)
}

/// Starts a thread, unless the system has none to give. It must not end before a hard pause: when
/// any initial thread does, libomp stops its own helper threads.
fn spawn(body: extern "C" fn(*mut c_void) -> *mut c_void, argument: *mut c_void) -> bool {
    let mut thread = 0;
    // SAFETY: the attributes are initialized before use and destroyed after it.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, super::settings::stack_bytes());
        let status = libc::pthread_create(&mut thread, &attributes, body, argument);
        libc::pthread_attr_destroy(&mut attributes);
        status == 0
    }
}

/// Before a hard pause, ends the idle companions: libomp cannot start again while another initial
/// thread is alive. They stay if it is going to refuse, as it does when it is paused already.
pub fn prepare_for_hard_pause() {
    struct Nothing;
    impl Job for Nothing {
        fn run(&self) {}
    }
    if crate::libomp::is_paused() {
        return;
    }
    let all = std::mem::take(&mut *idle());
    for (_, companion) in all.into_iter().filter(|(owner, _)| *owner == std::process::id()) {
        companion.is_dismissed.store(true, Ordering::Relaxed);
        companion.set(Some(&Nothing));
        companion.wait();
        // SAFETY: the thread is joined once, and nothing else refers to its box then.
        unsafe {
            libc::pthread_join(companion.thread.load(Ordering::Relaxed), std::ptr::null_mut());
            drop(Box::from_raw(std::ptr::from_ref(companion).cast_mut()));
        }
    }
}

impl Companion {
    /// An idle one, which is the caller's until [`finish`](Self::finish).
    pub fn take() -> Option<&'static Self> {
        let process = std::process::id();
        if let Some((_, companion)) = idle().pop().filter(|(owner, _)| *owner == process) {
            return Some(companion);
        }
        let companion = Box::into_raw(Box::new(Self {
            is_busy: AtomicBool::new(false),
            job: Mutex::new(None),
            changed: Condvar::new(),
            is_dismissed: AtomicBool::new(false),
            thread: AtomicU64::new(0),
            spare_stack: SpareStack::new(),
        }));
        // SAFETY: the box is freed only if no thread got it.
        unsafe {
            if spawn(Self::serve, companion.cast()) {
                return Some(&*companion);
            }
            drop(Box::from_raw(companion));
        }
        None
    }

    /// # Safety
    /// The job stays until [`wait`](Self::wait) returns.
    pub(super) unsafe fn start(&self, job: &dyn Job) {
        // SAFETY: the caller's promise stands in for the lifetime.
        self.set(Some(unsafe { std::mem::transmute::<&dyn Job, &'static dyn Job>(job) }));
    }

    pub fn wait(&self) {
        self.until_busy(false);
    }

    /// Waits for its job, and gives it back.
    pub fn finish(&'static self) {
        self.wait();
        idle().push((std::process::id(), self));
    }

    fn job(&self) -> MutexGuard<'_, Option<&'static dyn Job>> {
        lock(&self.job)
    }

    fn set(&self, job: Option<&'static dyn Job>) {
        let mut slot = self.job();
        *slot = job;
        self.is_busy.store(job.is_some(), Ordering::Release);
        drop(slot);
        self.changed.notify_all();
    }

    fn until_busy(&self, is_busy: bool) {
        for _ in 0..POLLS {
            if self.is_busy.load(Ordering::Acquire) == is_busy {
                return;
            }
            std::thread::yield_now();
        }
        drop(self.changed.wait_while(self.job(), |job| job.is_some() != is_busy));
    }

    extern "C" fn serve(this: *mut c_void) -> *mut c_void {
        // SAFETY: `take` passes a companion that is freed only after this thread.
        let this = unsafe { &*this.cast::<Self>() };
        // libomp notes a thread's stack when it first sees it, so that must happen on its own.
        super::thread_number();
        super::settings::wait_passively();
        this.thread.store(crate::this_thread() as u64, Ordering::Relaxed);
        loop {
            this.until_busy(true);
            let (job, is_last) = (*this.job(), this.is_dismissed.load(Ordering::Relaxed));
            job.inspect(|job| job.run());
            this.set(None);
            if is_last {
                return std::ptr::null_mut();
            }
        }
    }
}
