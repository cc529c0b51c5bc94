//! Waiting, and running a carrier's other logical threads meanwhile.

use std::ptr::null;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use corosensei::{Coroutine, CoroutineResult};
use davit_process::pool::{Backoff, WAITERS};

use super::carrier::{Carrier, Running};
use super::fork::{Kind, Portion};
use super::launch::OPEN_EVENTS;
use super::stack::{Bounds, Guard, Stack};
use super::x86_64::{FloatModes, thread_word as context};
use crate::host::{Awaited, Problem};
use crate::image;
use crate::trace::{self, Event};

/// A thread that polls this often with no other progress is probably spinning.
const POLLS_PER_YIELD: u32 = 64;
/// After this many rounds in which no thread got anywhere, they may be waiting for another team.
const ROUNDS_BEFORE_NEXT_TEAM: u32 = 8;

/// The state of a condition that a thread waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Poll {
    Ready,
    /// Only a thread of the same launch can make it true.
    Blocked,
    /// A thread of another launch can, so the wait is no part of a deadlock.
    BlockedFromOutside,
}

/// A wait, on the stack of the thread that waits.
pub(super) struct Wait<'a> {
    poll: &'a dyn Fn() -> Poll,
    awaited: Awaited,
    site: usize,
}

impl Wait<'_> {
    #[inline]
    fn is_over(&self) -> bool {
        (self.poll)() == Poll::Ready
    }
}

pub(super) type Yielder = corosensei::Yielder<(), *const Wait<'static>>;

/// A logical thread on a stack of its own.
pub(super) struct Fiber {
    coroutine: Coroutine<(), *const Wait<'static>, (), Bounds>,
    /// Null until it has first been suspended.
    wait: *const Wait<'static>,
    stack: Box<Stack>,
}

impl Fiber {
    fn wait(&self) -> &Wait<'_> {
        // SAFETY: only suspended fibers are asked, and the wait is in the frame that suspended it.
        unsafe { &*self.wait }
    }
}

/// What the system keeps for each of its threads, but a logical thread expects to have for itself.
struct ThreadState {
    context: *const (),
    running: Running,
    errno: i32,
    float_modes: FloatModes,
    exceptions: Option<(*mut [usize; 2], [usize; 2])>,
}

impl ThreadState {
    /// Saves the running thread's state, and leaves the carrier with no C++ exception in flight.
    #[inline]
    fn take(carrier: &Carrier) -> Self {
        // SAFETY: both places are the calling system thread's, which runs one logical thread at a time.
        unsafe {
            Self {
                context: context().get(),
                running: carrier.running.get(),
                errno: *libc::__errno_location(),
                float_modes: FloatModes::current(),
                exceptions: image::exception_state()
                    .map(|find| find())
                    .map(|it| (it, it.replace([0; 2]))),
            }
        }
    }

    #[inline]
    fn put_back(self, carrier: &Carrier) {
        context().set(self.context);
        carrier.running.set(self.running);
        self.float_modes.apply();
        // SAFETY: as in `take`; a logical thread never changes its system thread.
        unsafe {
            if let Some((place, state)) = self.exceptions {
                place.write(state);
            }
            *libc::__errno_location() = self.errno;
        }
    }
}

impl Carrier {
    /// Returns once the condition holds. Whoever makes it true must then notify `WAITERS`. `site`
    /// is the construct's `ident_t`, for the message if it never can.
    #[inline]
    pub fn wait(&self, awaited: Awaited, site: usize, poll: &dyn Fn() -> Poll) {
        if poll() != Poll::Ready {
            self.note_progress();
            self.switch_out(&Wait { poll, awaited, site });
        }
    }

    /// The same, for a condition that is up to the threads of this launch.
    #[inline]
    pub fn wait_until(&self, awaited: Awaited, site: usize, is_ready: &dyn Fn() -> bool) {
        self.wait(awaited, site, &|| if is_ready() { Poll::Ready } else { Poll::Blocked });
    }

    /// The same, at the end of a fork.
    #[inline]
    pub fn wait_for_end(&self, is_ready: &dyn Fn() -> bool) {
        self.wait_until(Awaited::End, 0, is_ready);
    }

    /// Yields now and then. It is for the calls that a spin loop may make, such as `flush` or
    /// `omp_test_lock`.
    #[inline]
    pub fn poll(&self) {
        self.polls.set(self.polls.get() + 1);
        if self.polls.get() >= POLLS_PER_YIELD || self.is_stalled.load(Relaxed) {
            self.yield_now();
        }
    }

    /// For a thread that is about to sleep, and so uses no time that the timer would count.
    pub fn yield_before_sleep(&self) {
        self.is_stalled.store(true, Relaxed);
        self.yield_now();
    }

    /// Gives each of the carrier's other logical threads a turn.
    #[cold]
    pub fn yield_now(&self) {
        self.polls.set(0);
        if self.running.get().system_locks > 0 {
            return;
        }
        let Some(on_yield) = self.with_launch(|launch| launch.on_yield) else { return };
        on_yield();
        self.switch_out(&Wait { poll: &|| Poll::Ready, awaited: Awaited::End, site: 0 });
    }

    #[inline(never)]
    fn switch_out(&self, wait: &Wait<'_>) {
        let (state, token) = (ThreadState::take(self), trace::emit(|| Event::Suspend));
        // SAFETY: a fiber's yielder is on its stack, below this frame.
        match unsafe { state.running.yielder.as_ref() } {
            Some(yielder) => yielder.suspend(std::ptr::from_ref(wait).cast()),
            None => self.schedule(wait),
        }
        trace::emit(|| Event::Resume { token });
        state.put_back(self);
    }

    /// The scheduler, which runs on the base stack: at least one round of the other threads, and
    /// more until the wait is over.
    fn schedule(&self, wait: &Wait<'_>) {
        let mut backoff = Backoff::within_a_job();
        loop {
            let has_run = self.resume_ready() | self.start_unstarted(wait);
            if wait.is_over() {
                return;
            }
            if has_run || self.idle(wait, &mut backoff) {
                backoff = Backoff::within_a_job();
            }
        }
    }

    /// Gives a turn to each fiber whose wait is over, and says whether there was one.
    fn resume_ready(&self) -> bool {
        let (waiting, mut has_run) = (self.fibers.borrow().len(), false);
        for _ in 0..waiting {
            let Some(fiber) = self.fibers.borrow_mut().pop_front() else { break };
            if fiber.wait().is_over() {
                self.resume(fiber);
                has_run = true;
            } else {
                self.fibers.borrow_mut().push_back(fiber);
            }
        }
        has_run
    }

    #[inline]
    fn resume(&self, mut fiber: Fiber) {
        let base = self.running.get();
        match fiber.coroutine.resume(()) {
            CoroutineResult::Yield(wait) => {
                self.fibers.borrow_mut().push_back(Fiber { wait, ..fiber })
            }
            CoroutineResult::Return(()) => self.spare_stacks.borrow_mut().push(fiber.stack),
        }
        self.running.set(base);
    }

    /// Starts threads that have not begun, until the wait is over, and teams if the carrier stays
    /// stalled.
    fn start_unstarted(&self, wait: &Wait<'_>) -> bool {
        let find = |kind| {
            self.portions().find(|portion| portion.kind() == kind && portion.has_unstarted())
        };
        let (batch, mut started) = (self.batch_size(), 0);
        while let Some(portion) = find(Kind::Threads).filter(|_| started < batch || !wait.is_over())
        {
            self.start_fiber(portion);
            started += 1;
        }
        if self.is_stalled.load(Relaxed) {
            self.is_stalled.store(false, Relaxed);
            let (progress, rounds) = self.stalled_rounds.get();
            let rounds =
                if progress == self.progress.load(Relaxed) { rounds.saturating_add(1) } else { 0 };
            let teams = if rounds >= ROUNDS_BEFORE_NEXT_TEAM { batch } else { 0 };
            for portion in (0..teams).map_while(|_| find(Kind::Teams)) {
                self.start_fiber(portion);
                started += 1;
            }
            self.stalled_rounds.set((self.progress.load(Relaxed), rounds));
        }
        started > 0
    }

    /// How many members to start in one round.
    ///
    /// A thread that was preempted may only be slow, so usually one is enough. But each thread that
    /// spins uses up a whole tick in every round, so `n` of them would need `n²/2` ticks to meet.
    /// Doubling their number makes that linear.
    fn batch_size(&self) -> usize {
        if !self.is_spinning.load(Relaxed) {
            return 1;
        }
        self.is_spinning.store(false, Relaxed);
        self.fibers.borrow().len().max(1)
    }

    fn start_fiber(&self, portion: &Portion) {
        let bytes = self.with_launch(|launch| launch.stacks.fiber).unwrap_or_default();
        let spare = self.spare_stacks.borrow_mut().pop().filter(|it| it.bounds.bytes >= bytes);
        let stack = spare.unwrap_or_else(|| Box::new(self.new_stack(bytes, Guard::Medium)));
        let (bounds, portion) = (stack.bounds, std::ptr::from_ref(portion));
        let coroutine = Coroutine::with_stack(bounds, move |yielder: &Yielder, ()| {
            Self::current().running.set(Running { stack: bounds, yielder, system_locks: 0 });
            // SAFETY: it is resumed at once, and from then on the portion counts it and waits for it.
            unsafe { (*portion).run_on_fiber() };
        });
        self.resume(Fiber { coroutine, wait: null(), stack });
    }

    /// Passes time while no thread can run, and says whether anything may have changed.
    fn idle(&self, wait: &Wait<'_>, backoff: &mut Backoff) -> bool {
        if let Some((portion, delay)) =
            self.portions().find_map(|it| Some((it, it.take_back_delay()?)))
        {
            let has_taken = backoff.pause() > delay && portion.take_back();
            if has_taken {
                self.start_time_slices();
            }
            return has_taken;
        }
        let is_over = backoff.is_over();
        if is_over {
            self.sleep(wait);
        }
        is_over
    }

    /// Sleeps until a notification, or reports a deadlock if this is the launch's last carrier to sleep.
    #[cold]
    fn sleep(&self, own: &Wait<'_>) {
        let ticket = WAITERS.prepare_wait();
        // This collects the workers that have finished, so that `awaited_slots` is up to date.
        for portion in self.portions() {
            portion.is_finished();
        }
        // Before the polls: an event that is fulfilled in between has made some wait ready.
        let mut may_end = OPEN_EVENTS.load(Acquire) > 0;
        let mut likeliest_cause = Default::default();
        for wait in self.fibers.borrow().iter().map(Fiber::wait).chain([own]) {
            match (wait.poll)() {
                Poll::Ready => return,
                Poll::Blocked => likeliest_cause = (wait.awaited, wait.site).max(likeliest_cause),
                Poll::BlockedFromOutside => may_end = true,
            }
        }
        self.with_launch(|launch| {
            let (slot, workers) =
                (self.slot.get(), self.portions().flat_map(Portion::awaited_slots));
            if !may_end
                && let Some((awaited, site)) =
                    launch.note_sleeper(ticket, slot, workers, likeliest_cause)
            {
                self.stop(&Problem::Deadlock { awaited, site });
            }
        });
        WAITERS.wait(ticket);
    }
}
