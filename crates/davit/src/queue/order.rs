//! The order of a queue's work, for any number of threads. `tests/models` model-checks this
//! file, so it takes all its threading from `super::threading` and knows nothing of devices.
//!
//! - Each piece of work gets the next *ticket*, a sequence number. It is *issued* once it has been
//!   carried out or handed to the driver's stream, and work is issued in ticket order.
//! - Only the thread that holds the *token* issues work: the worker, a thread that would otherwise
//!   wait for it, or a submitter whose work is quick and has nothing ahead of it.
//! - Work may depend on earlier work of other queues. It is then held back, and waiting for that
//!   work takes the token as a step of its own.
//! - While work is held back there is a worker, and it is parked only if someone has the token.
//! - `state` is never held across work, a driver call or a drop.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use davit_hal::{Error, ErrorKind, Marker, Result, Stream};

use super::threading::{
    self, BATCH, CHECKPOINT_EVERY, Condvar, DEPTH, IDLE_POLLS, Mutex, MutexGuard, Rank, Thread,
};
use super::waits::{self, Party};

/// How many unreported failures are kept apart. Any more are merged into the last.
const MAX_FAILURES: usize = 1024;

pub(super) trait Work: Send + 'static {
    /// Whether `perform` would return at once, given a stream or not. Once true, it stays so.
    fn is_quick(&self, on_stream: bool) -> bool;

    /// Starts the work on the stream if given one, and else does all of it. It does not panic.
    fn perform(&mut self, stream: Option<&dyn Stream>) -> Result<()>;

    /// Whether it has yet to wait for work of other queues. It then cannot be batched, and has no
    /// server.
    fn has_dependencies(&self) -> bool;

    /// Waits for that work. If it cannot, `perform` will do nothing but fail.
    fn wait_for_dependencies(&mut self);

    /// Whether no one can wait for it except by synchronizing the whole queue, so that its end may
    /// be announced together with that of later work.
    fn can_be_batched(&self) -> bool;

    /// The RPC server that it may need in order to finish.
    fn server(&self) -> Option<usize>;

    /// The RPC server that the calling thread is.
    fn current_server() -> Option<usize>;
}

pub(super) struct Order<W> {
    state: Mutex<State<W>>,
    /// Signalled when work is issued or the token is free.
    progress: Condvar,
    wake_worker: Condvar,
    /// Held while finished work is dropped, so that no synchronization returns before that. It has no
    /// rank, since the user's destructors run under it; `Queue::keep_alive` says what they must not do.
    retiring: Mutex<()>,
    /// Markers by which work is retired when no one synchronizes. Only the holder of the token locks
    /// it, so it is never waited for.
    checkpoints: Mutex<VecDeque<(u64, Box<dyn Marker>)>>,
    stream: Option<Box<dyn Stream>>,
}

struct State<W> {
    /// Work that has been submitted and not yet issued.
    held_back: VecDeque<W>,
    /// Work on the stream, which keeps alive what it touches.
    in_flight: VecDeque<(u64, W)>,
    /// The last ticket that was given out.
    submitted: u64,
    /// The last ticket that was issued.
    issued: u64,
    /// `None` while the token is free. Otherwise whom its release depends on: the thread that holds it,
    /// or the RPC server that this thread's kernel may call.
    token: Option<Party>,
    /// The threads that are waiting for `progress`.
    waiters: usize,
    failures: Vec<(RangeInclusive<u64>, Error)>,
    worker: Option<Thread>,
    worker_is_parked: bool,
    closed: bool,
}

type Guard<'a, W> = MutexGuard<'a, State<W>>;

impl<W: Work> Order<W> {
    pub(super) fn new(stream: Option<Box<dyn Stream>>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(
                Rank::Queue,
                State {
                    held_back: VecDeque::new(),
                    in_flight: VecDeque::new(),
                    submitted: 0,
                    issued: 0,
                    token: None,
                    waiters: 0,
                    failures: Vec::new(),
                    worker: None,
                    worker_is_parked: false,
                    closed: false,
                },
            ),
            progress: Condvar::new(),
            wake_worker: Condvar::new(),
            retiring: Mutex::new(Rank::Unordered, ()),
            checkpoints: Mutex::new(Rank::Unordered, VecDeque::new()),
            stream,
        })
    }

    pub(super) fn stream(&self) -> Option<&dyn Stream> {
        self.stream.as_deref()
    }

    /// Appends work and gives its ticket. It waits only while the queue is full.
    pub(super) fn submit(self: &Arc<Self>, work: W) -> Result<u64> {
        self.submit_with(DEPTH, work, |_, _, _| true)
    }

    /// Like `submit`, for a queue that is full at the given depth. Under the queue's lock, `admit`
    /// is given the work, its ticket and whether it may have dependencies. It answers false, and
    /// changes nothing, only if the work has some but may not.
    pub(super) fn submit_with(
        self: &Arc<Self>,
        depth: u64,
        mut work: W,
        admit: impl Fn(&mut W, u64, bool) -> bool,
    ) -> Result<u64> {
        let is_quick = work.is_quick(self.stream.is_some());
        let mut state = self.state.lock();
        while state.submitted - state.issued >= depth {
            let oldest = state.issued + 1;
            state = self.advance_to(state, oldest)?;
        }
        let ticket = state.submitted + 1;
        if is_quick && state.issued == state.submitted && admit(&mut work, ticket, false) {
            state.submitted = ticket;
            let (mut state, outcome) = self.issue(state, work);
            self.offer_token(&mut state);
            return outcome.map(|()| ticket);
        }
        if state.worker.is_none() {
            let order = Arc::clone(self);
            state.worker = Some(threading::spawn(move || order.work()).map_err(|cause| {
                Error::new(
                    ErrorKind::OutOfMemory,
                    format!("cannot start the queue's thread: {cause}"),
                )
            })?);
        }
        admit(&mut work, ticket, true);
        state.submitted = ticket;
        state.held_back.push_back(work);
        self.offer_token(&mut state);
        Ok(ticket)
    }

    /// Waits for the work submitted so far, and reports the first unreported failure in it.
    pub(super) fn synchronize(&self) -> Result<()> {
        let state = self.state.lock();
        let ticket = state.submitted;
        let mut state = self.advance_to(state, ticket)?;
        let Some(stream) = self.stream() else { return state.take_failure(ticket) };
        drop(state);
        let finished = stream.finish();
        self.retire(ticket);
        self.take_failure(ticket).and(finished)
    }

    pub(super) fn wait_until_issued(&self, ticket: u64) -> Result<()> {
        self.advance_to(self.state.lock(), ticket).map(drop)
    }

    /// Waits on behalf of another queue, which leaves failures for this one to report. A stream
    /// has no marker at the ticket, so all that it holds is waited for.
    pub(super) fn wait_until_finished(&self, ticket: u64) -> Result<()> {
        let state = self.advance_to(self.state.lock(), ticket)?;
        let is_running = state.in_flight.front().is_some_and(|(oldest, _)| *oldest <= ticket);
        let issued = state.issued;
        drop(state);
        if is_running {
            self.finish_stream(issued);
        }
        Ok(())
    }

    pub(super) fn is_issued(&self, ticket: u64) -> bool {
        self.state.lock().issued >= ticket
    }

    /// The latest ticket if all work is issued, and whether it is known to have finished.
    pub(super) fn all_issued(&self) -> Option<(u64, bool)> {
        let state = self.state.lock();
        (state.issued == state.submitted).then(|| (state.issued, state.in_flight.is_empty()))
    }

    pub(super) fn take_failure(&self, ticket: u64) -> Result<()> {
        self.state.lock().take_failure(ticket)
    }

    pub(super) fn peek_failure(&self, ticket: u64) -> Result<()> {
        self.state.lock().first_failure(ticket)
    }

    /// Drops the work up to a ticket, which the stream has finished.
    pub(super) fn retire(&self, ticket: u64) {
        let _retiring = self.retiring.lock();
        let mut state = self.state.lock();
        let count = state.in_flight.partition_point(|(issued, _)| *issued <= ticket);
        let finished: Vec<_> = state.in_flight.drain(..count).collect();
        drop(state);
        drop(finished);
    }

    /// Says that nothing more will be submitted. The worker finishes what is held back.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let (worker, is_busy) = (state.worker.take(), state.issued < state.submitted);
        drop(state);
        self.wake_worker.notify_one();
        match worker {
            Some(_) if is_busy => {}
            Some(worker) => drop(worker.join()),
            None => self.finish_stream(u64::MAX),
        }
    }

    /// Issues work up to a ticket on this thread whenever the token is free. That saves waking the
    /// worker and being woken by it.
    fn advance_to<'a>(&'a self, mut state: Guard<'a, W>, ticket: u64) -> Result<Guard<'a, W>> {
        while state.issued < ticket {
            let may_await = |party| waits::begin(self.address(), Self::caller(), party);
            let may_need =
                |server| W::current_server().is_none() && may_await(Party::Server(server));
            match state.token {
                None if state.held_back.front().and_then(W::server).is_none_or(may_need) => {
                    state = self.issue_next(state, ticket);
                }
                Some(awaited) if may_await(awaited) => {
                    state.waiters += 1;
                    state = self.progress.wait(state);
                    state.waiters -= 1;
                }
                _ => {
                    self.offer_token(&mut state);
                    let message = "a callback cannot wait for its own queue, or for any other work \
                                   that is waiting for it";
                    return Err(Error::new(ErrorKind::Deadlock, message));
                }
            }
        }
        self.offer_token(&mut state);
        Ok(state)
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn caller() -> Party {
        W::current_server().map_or_else(|| Party::Thread(threading::current()), Party::Server)
    }

    /// Makes sure that someone will issue what is held back.
    fn offer_token(&self, state: &mut State<W>) {
        if state.worker_is_parked
            && state.token.is_none()
            && (state.closed || !state.held_back.is_empty())
        {
            state.worker_is_parked = false;
            self.wake_worker.notify_one();
        }
    }

    /// Issues some of the work that is held back, up to the ticket `last`.
    fn issue_next<'a>(&'a self, mut state: Guard<'a, W>, last: u64) -> Guard<'a, W> {
        // A thread that already waits may want only part of a batch; a later one wants all of it.
        if self.stream.is_none() && state.waiters == 0 {
            let candidates = state.held_back.iter().take(BATCH.min(last - state.issued) as usize);
            let count = candidates.take_while(|work| work.can_be_batched()).count();
            if count > 1 {
                return self.issue_batch(state, count);
            }
        }
        let Some(work) = state.held_back.pop_front() else { return state };
        if work.has_dependencies() {
            return self.wait_for_dependencies(state, work);
        }
        let (mut state, outcome) = self.issue(state, work);
        let ticket = state.issued;
        state.record_outcome(ticket, outcome);
        state
    }

    /// Takes the token while the next work waits for other queues, and puts that work back.
    #[cold]
    fn wait_for_dependencies<'a>(&'a self, mut state: Guard<'a, W>, mut work: W) -> Guard<'a, W> {
        state.token = Some(Self::caller());
        drop(state);
        work.wait_for_dependencies();
        let mut state = self.state.lock();
        state.held_back.push_front(work);
        let issued = state.issued;
        self.release_token(&mut state, issued);
        state
    }

    /// Like `issue`, but it contends with submitters for the lock once rather than for each piece.
    fn issue_batch<'a>(&'a self, mut state: Guard<'a, W>, count: usize) -> Guard<'a, W> {
        let mut batch: Vec<_> = state.held_back.drain(..count).collect();
        let last = state.issued + count as u64;
        state.token = Some(Self::caller());
        drop(state);
        let mut outcome = Ok(());
        for work in &mut batch {
            outcome = outcome.and(work.perform(None));
        }
        drop(batch);
        let mut state = self.state.lock();
        state.record_outcome(last, outcome);
        self.release_token(&mut state, last);
        state
    }

    fn release_token(&self, state: &mut State<W>, issued: u64) {
        // Whoever issued a kernel that calls the host may be listed as waiting for the server.
        if state.waiters > 0 || matches!(state.token, Some(Party::Server(_))) {
            waits::end_all(self.address());
        }
        (state.issued, state.token) = (issued, None);
        if state.waiters > 0 {
            self.progress.notify_all();
        }
    }

    /// Takes the token, which is free, for the work with the next ticket, and frees it again.
    fn issue<'a>(&'a self, mut state: Guard<'a, W>, mut work: W) -> (Guard<'a, W>, Result<()>) {
        let ticket = state.issued + 1;
        state.token = Some(work.server().map_or_else(Self::caller, Party::Server));
        // A queue that is synchronized often needs no markers, which cost driver calls.
        let has_backlog = state.in_flight.len() as u64 + 1 >= CHECKPOINT_EVERY;
        drop(state);
        let stream = self.stream().filter(|_| work.is_quick(true));
        if stream.is_none() {
            self.finish_stream(ticket);
        }
        let outcome = work.perform(stream);
        // Work that is done is dropped here, before any waiter hears of it.
        let started = stream.map(|_| (ticket, work));
        if let Some(stream) =
            stream.filter(|_| has_backlog && ticket.is_multiple_of(CHECKPOINT_EVERY))
        {
            self.checkpoint(stream, ticket);
        }
        let mut state = self.state.lock();
        if let Some(started) = started {
            state.in_flight.push_back(started);
        }
        self.release_token(&mut state, ticket);
        (state, outcome)
    }

    /// Waits for the stream, if there is one. No other thread is issuing work up to the ticket.
    fn finish_stream(&self, ticket: u64) {
        let Some(stream) = self.stream() else { return };
        let finished = stream.finish();
        let mut state = self.state.lock();
        let ticket = ticket.min(state.issued);
        state.record_outcome(ticket, finished);
        drop(state);
        self.retire(ticket);
    }

    /// Retires what the stream has finished, and keeps it from running more than `DEPTH` ahead.
    #[cold]
    fn checkpoint(&self, stream: &dyn Stream, ticket: u64) {
        let mut checkpoints = self.checkpoints.lock();
        while let Some((oldest, marker)) = checkpoints.front() {
            let reached = match marker.is_reached() {
                Ok(false) if ticket - oldest < DEPTH => break,
                Ok(false) => marker.wait(),
                reached => reached.map(drop),
            };
            self.state.lock().record_outcome(ticket, reached);
            self.retire(*oldest);
            checkpoints.pop_front();
        }
        match stream.mark(false) {
            Ok(marker) => checkpoints.push_back((ticket, marker)),
            Err(_) => self.finish_stream(ticket),
        }
    }

    /// The worker. While the queue is in use it polls rather than parks, so that a submission needs
    /// no system call to wake it. It looks again before it parks, so no interval can lose work.
    fn work(&self) {
        let mut state = self.state.lock();
        let (mut seen, mut idle_polls) = (0, 0);
        loop {
            if state.token.is_none() && !state.held_back.is_empty() {
                state = self.issue_next(state, u64::MAX);
                continue;
            }
            if state.closed && state.issued == state.submitted {
                drop(state);
                return self.finish_stream(u64::MAX);
            }
            idle_polls = if state.submitted == seen { idle_polls + 1 } else { 0 };
            seen = state.submitted;
            if idle_polls < IDLE_POLLS {
                state = threading::poll(&self.wake_worker, &self.state, state);
            } else {
                state.held_back.shrink_to(64);
                state.worker_is_parked = true;
                state = self.wake_worker.wait(state);
                (state.worker_is_parked, idle_polls) = (false, 0);
            }
        }
    }
}

impl<W> State<W> {
    fn record_outcome(&mut self, ticket: u64, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        match self.failures.get_mut(MAX_FAILURES - 1) {
            Some((failed, _)) => *failed = *failed.start()..=ticket.max(*failed.end()),
            None => self.failures.push((ticket..=ticket, error)),
        }
    }

    fn first_failure(&self, ticket: u64) -> Result<()> {
        let first = self.failures.iter().find(|(failed, _)| *failed.start() <= ticket);
        first.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    fn take_failure(&mut self, ticket: u64) -> Result<()> {
        let first = self.first_failure(ticket);
        self.failures.retain_mut(|(failed, _)| {
            *failed = (ticket + 1).max(*failed.start())..=*failed.end();
            !RangeInclusive::is_empty(failed)
        });
        first
    }
}

impl<W> Drop for State<W> {
    /// The queue and its events are gone, so there is no other way left to tell of a failure.
    fn drop(&mut self) {
        if let Some((_, cause)) = self.failures.first() {
            threading::warn(&format!("work that was never waited for failed: {cause}"));
        }
    }
}
