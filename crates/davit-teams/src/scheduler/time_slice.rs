//! The timer that lets threads on one carrier wait for each other through atomics alone.
//!
//! It counts the carrier's processor time, so it interrupts no system call that sleeps. Its signal is
//! SIGURG, which is ignored by default and which debuggers pass on in silence.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use davit_process::pool::fork_count;
use davit_process::signals::Mask;

use super::carrier::Carrier;
use super::handler::Handler;
use super::x86_64::{FloatModes, Interrupted};
use crate::image;

/// The kernel rounds it up to its own tick, which is 1 to 10 ms.
const TICK_NANOSECONDS: i64 = 1_000_000;

static TICKS: Handler = Handler::new(libc::SIGURG);

/// The `sigval` that tells our signals from the program's.
fn mark() -> *mut c_void {
    (&raw const TICKS).cast_mut().cast()
}

/// One carrier's timer.
pub struct Timer {
    /// With the `fork_count` that it was made at: a forked child has no timers.
    id: Cell<Option<(libc::timer_t, u32)>>,
    is_running: Cell<bool>,
    unblocked: RefCell<Option<Mask>>,
    /// Those of the thread that started it. The kernel resets the modes for a signal handler, and a team
    /// that the handler starts must not inherit that.
    float_modes: Cell<Option<FloatModes>>,
    /// [`Interrupted::registers`] at the last tick.
    registers: AtomicU64,
}

impl Timer {
    pub const fn new() -> Self {
        Self {
            id: Cell::new(None),
            is_running: Cell::new(false),
            unblocked: RefCell::new(None),
            float_modes: Cell::new(None),
            registers: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn start(&self) {
        if !self.is_running.replace(true) {
            self.start_ticks();
        }
    }

    #[inline]
    pub fn stop(&self) {
        if self.is_running.replace(false) {
            self.set_interval(0);
            self.unblocked.take();
        }
    }

    /// Frees it, as its thread ends.
    pub fn delete(&self) {
        if let Some(id) = self.live_id() {
            // SAFETY: the timer is this thread's.
            unsafe { libc::timer_delete(id) };
        }
        self.id.set(None);
    }

    fn live_id(&self) -> Option<libc::timer_t> {
        self.id.get().filter(|&(_, forks)| forks == fork_count()).map(|(id, _)| id)
    }

    /// If the system has no timer to give, threads are still switched wherever they call the runtime.
    #[cold]
    fn start_ticks(&self) {
        // The handler may switch to another thread, which must not find the signal blocked.
        TICKS.install(on_tick, libc::SA_RESTART | libc::SA_NODEFER);
        if self.live_id().is_none() {
            // SAFETY: zeros are a valid event, and the call only writes the id.
            unsafe {
                let (mut event, mut id) =
                    (std::mem::zeroed::<libc::sigevent>(), std::ptr::null_mut());
                (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGURG);
                event.sigev_notify_thread_id = Carrier::thread_id() as c_int;
                event.sigev_value.sival_ptr = mark();
                let is_made =
                    libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut id) == 0;
                self.id.set(is_made.then(|| (id, fork_count())));
            }
        }
        self.float_modes.set(Some(FloatModes::current()));
        self.unblocked.replace(Some(Mask::set(libc::SIGURG, false)));
        self.set_interval(TICK_NANOSECONDS);
    }

    fn set_interval(&self, tv_nsec: i64) {
        let time = libc::timespec { tv_sec: 0, tv_nsec };
        let times = libc::itimerspec { it_interval: time, it_value: time };
        if let Some(id) = self.live_id() {
            // SAFETY: the timer is this thread's.
            unsafe { libc::timer_settime(id, 0, &times, std::ptr::null_mut()) };
        }
    }
}

/// The handler of `SIGURG`. It may switch to another logical thread before it returns.
///
/// # Safety
/// The arguments are those that the kernel gives a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_tick(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structures, and a timer's signal has a value.
    let at = unsafe {
        if (*info).si_code != libc::SI_TIMER || (*info).si_value().sival_ptr != mark() {
            TICKS.pass_on(info, context);
            return;
        }
        Interrupted::new(context)
    };
    let carrier = Carrier::current();
    let progress = carrier.progress.load(Relaxed);
    let has_same_registers = carrier.timer.registers.swap(at.registers, Relaxed) == at.registers;
    if carrier.progress_at_tick.swap(progress, Relaxed) != progress {
        return;
    }
    carrier.is_stalled.store(true, Relaxed);
    // In an image's own code, it is as if the image had called the runtime. Elsewhere the thread may be
    // inside this crate or `malloc`, and yields at its next call or tick instead.
    if image::is_device_code(at.instruction) && !at.is_stepping {
        carrier.is_spinning.fetch_or(has_same_registers, Relaxed);
        if let Some(modes) = carrier.timer.float_modes.get() {
            modes.apply();
        }
        // SAFETY: `errno` is this thread's own. Starting the rest of a team makes system calls.
        unsafe {
            let errno = *libc::__errno_location();
            carrier.yield_now();
            *libc::__errno_location() = errno;
        }
    }
}
