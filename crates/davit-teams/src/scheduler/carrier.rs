//! The state of one system thread that runs logical threads.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use davit_process::thread::ExitHook;

use super::fork::Portion;
use super::launch::Launch;
use super::overflow::{SIGNAL_STACK_BYTES, SignalStack};
use super::stack::{Bounds, Guard, Stack};
use super::time_slice::Timer;
use super::waiting::{Fiber, Yielder};
use crate::host::{Origin, Problem, host};
use crate::trace::{self, FreeStack};

/// What belongs to the logical thread that is running.
#[derive(Clone, Copy)]
pub(super) struct Running {
    pub stack: Bounds,
    /// What suspends its fiber; null if it runs on the base stack.
    pub yielder: *const Yielder,
    /// How many pthread and stdio locks it holds. They belong to the system thread, so it is not
    /// preempted while it has one.
    pub system_locks: u32,
}

impl Running {
    const NOTHING: Self =
        Self { stack: Bounds { lowest: 0, top: 0, bytes: 0 }, yielder: null(), system_locks: 0 };
}

/// A system thread that runs logical threads. The atomics are shared only with its own signal handlers.
pub struct Carrier {
    /// Null outside [`enter`](Self::enter).
    launch: Cell<*const Launch<'static>>,
    /// Its slot in the pool; `None` on the launching thread.
    pub(super) slot: Cell<Option<u32>>,
    pub(super) running: Cell<Running>,
    /// The head of a linked list of the portions that it runs, newest first.
    pub(super) portions: Cell<*const Portion>,
    /// The fibers that are waiting, in order of arrival.
    pub(super) fibers: RefCell<VecDeque<Fiber>>,
    /// Incremented whenever a logical thread starts, or begins to wait.
    pub(super) progress: AtomicU32,
    /// `progress` at the timer's last tick.
    pub(super) progress_at_tick: AtomicU32,
    /// A whole tick has passed with no progress.
    pub(super) is_stalled: AtomicBool,
    /// Between the last two ticks, the running thread changed no register either.
    pub(super) is_spinning: AtomicBool,
    /// `progress` at the last stalled round of scheduling, and how many such rounds in a row saw
    /// that value.
    pub(super) stalled_rounds: Cell<(u32, u32)>,
    /// Calls of [`poll`](Self::poll) since the last progress or yield.
    pub(super) polls: Cell<u32>,
    pub(super) timer: Timer,
    #[allow(clippy::vec_box, reason = "a fiber moves its stack about, and should be small")]
    pub(super) spare_stacks: RefCell<Vec<Box<Stack>>>,
    /// The base stack, and the signal stack unless the thread had one already.
    base: RefCell<Option<(Stack, Option<SignalStack>)>>,
    id: Cell<u32>,
}

thread_local! {
    // `release` is its destructor. Registering a Rust destructor would take the system loader's lock.
    static CARRIER: ManuallyDrop<Carrier> = const {
        ManuallyDrop::new(Carrier {
            launch: Cell::new(null()),
            slot: Cell::new(None),
            running: Cell::new(Running::NOTHING),
            portions: Cell::new(null()),
            fibers: RefCell::new(VecDeque::new()),
            progress: AtomicU32::new(0),
            progress_at_tick: AtomicU32::new(0),
            is_stalled: AtomicBool::new(false),
            is_spinning: AtomicBool::new(false),
            stalled_rounds: Cell::new((0, 0)),
            polls: Cell::new(0),
            timer: Timer::new(),
            spare_stacks: RefCell::new(Vec::new()),
            base: RefCell::new(None),
            id: Cell::new(0),
        })
    };
}

static RELEASE: ExitHook = ExitHook::new(release);

extern "C" fn release(_: *mut c_void) {
    let carrier = Carrier::current();
    carrier.timer.delete();
    drop((carrier.fibers.take(), carrier.spare_stacks.take(), carrier.base.take()));
}

impl Carrier {
    /// The calling system thread's carrier.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: it is never dropped, and the reference cannot leave its thread: `Self` is not `Sync`.
        CARRIER.with(|carrier| unsafe { &*std::ptr::from_ref::<Self>(carrier) })
    }

    pub(super) fn thread_id() -> u32 {
        // SAFETY: it has no preconditions.
        unsafe { libc::syscall(libc::SYS_gettid) as u32 }
    }

    /// A number below 2²² that no other live thread has, for the launches that it starts.
    #[inline]
    pub fn id(&self) -> u32 {
        if self.id.get() == 0 {
            self.id.set(Self::thread_id());
        }
        self.id.get()
    }

    /// Does work for a launch, on this carrier's base stack. Inside another launch, as when device
    /// code calls a library that offloads, the work is a part of that one.
    #[inline(always)]
    pub fn enter(&self, launch: &Launch<'_>, slot: Option<u32>, work: impl FnOnce()) {
        if !self.launch.get().is_null() {
            return work();
        }
        self.launch.set(std::ptr::from_ref(launch).cast());
        self.slot.set(slot);
        let bytes = if slot.is_none() { launch.stacks.initial } else { launch.stacks.worker };
        let known = self.base.borrow().as_ref().map(|(stack, _)| stack.bounds);
        let stack = known.filter(|it| it.bytes >= bytes).unwrap_or_else(|| self.new_base(bytes));
        self.running.set(Running { stack, ..Running::NOTHING });
        corosensei::on_stack(stack, work);
        self.timer.stop();
        self.running.set(Running::NOTHING);
        self.launch.set(null());
    }

    #[cold]
    fn new_base(&self, bytes: usize) -> Bounds {
        RELEASE.arm();
        // First, so that it lies above the base, out of the way of an overflow.
        let signal_stack = match self.base.take() {
            Some((_, signal_stack)) => signal_stack,
            None => SignalStack::install()
                .unwrap_or_else(|cause| self.stop(&Problem::NoStack(SIGNAL_STACK_BYTES, cause))),
        };
        let stack = self.new_stack(bytes, Guard::Wide);
        self.base.borrow_mut().insert((stack, signal_stack)).0.bounds
    }

    pub(super) fn new_stack(&self, bytes: usize, guard: Guard) -> Stack {
        Stack::new(bytes, guard).unwrap_or_else(|cause| self.stop(&Problem::NoStack(bytes, cause)))
    }

    /// Calls `look` with the launch that it is working for, if there is one.
    #[inline(always)]
    pub fn with_launch<T>(&self, look: impl FnOnce(&Launch<'_>) -> T) -> Option<T> {
        // SAFETY: `enter` takes the pointer back before the launch ends.
        unsafe { self.launch.get().as_ref() }.map(look)
    }

    /// Reports a problem of the running region, and ends the program.
    #[cold]
    pub fn stop(&self, problem: &Problem<'_>) -> ! {
        self.with_launch(|launch| host().stop(problem, launch.origin));
        host().stop(problem, Origin::default())
    }

    #[cold]
    pub fn warn(&self, problem: &Problem<'_>) {
        self.with_launch(|launch| host().warn(problem, launch.origin));
    }

    /// Turns on preemption, until the carrier leaves its launch. A tracer does that by counting instead.
    #[inline]
    pub fn start_time_slices(&self) {
        if !trace::is_on() {
            self.timer.start();
        }
    }

    /// The part of the running thread's stack that the caller's callees will have.
    #[inline(always)]
    pub fn free_stack(&self) -> FreeStack {
        FreeStack { lowest: self.running.get().stack.lowest, top: super::x86_64::stack_pointer() }
    }

    #[inline(always)]
    pub(super) fn note_progress(&self) {
        self.progress.store(self.progress.load(Relaxed).wrapping_add(1), Relaxed);
        self.polls.set(0);
    }

    /// Notes that the running thread has taken (1) or released (-1) a pthread or stdio lock.
    pub fn count_system_lock(&self, change: i32) {
        let running = self.running.get();
        let system_locks = running.system_locks.saturating_add_signed(change);
        self.running.set(Running { system_locks, ..running });
        self.with_launch(|launch| {
            if !launch.took_system_lock.load(Relaxed) {
                launch.took_system_lock.store(true, Relaxed);
            }
        });
    }
}
