//! Calls of the `ol*` interface, and the work that they put on queues.
//!
//! Queued work is timed by a pair of the device's own events, and counted at the end of the first
//! call that finds it complete. The program's threads never wait for it.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use davit::{Device, Direction, Event, Queue, Result, Transfer};
use davit_omp::Location;
use davit_omp::events::{Span, clock};
use davit_process::lock::{Mutex, MutexGuard, Rank};

use crate::contents::{hash_on_device, hash_on_host};
use crate::counters::{Action, ActivityKey, Step, Title, buffer_name};
use crate::history::range_key;
use crate::layout::Kind;
use crate::process::{self, Process};
use crate::process_local::ProcessLocal;
use crate::thread::{Thread, with_thread};

/// Smaller queued copies are not worth holding the queue up for, to hash their bytes.
const SMALLEST_HASHED: usize = 1024;
const MAX_TRACKS: usize = 1024;

static QUEUES: ProcessLocal<Mutex<Queues>> =
    ProcessLocal::new(|| Mutex::new(Rank::ProfiledQueues, Queues::default()));

/// What a call asks of a device.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// A launch of the kernel of this name.
    Launch(&'a str),
    /// A copy.
    Copy(Transfer),
    /// A fill of this many bytes.
    Fill(usize),
    /// An allocation of this many bytes.
    Allocation(usize),
    /// A release of this many bytes.
    Release(usize),
}

/// A queue, and the number that tells it from all others of the process.
type NumberedQueue<'a> = (u64, &'a Queue);

#[derive(Default)]
struct Queues {
    /// Those with work that has not been counted.
    busy: BTreeMap<u64, BusyQueue>,
    tracks: BTreeMap<u64, u32>,
}

struct BusyQueue {
    /// Keeps another thread's work from coming between a pair of events. It is never waited for
    /// without a limit, so it needs no rank.
    submitting: Arc<Mutex<()>>,
    /// Each with the events before and after it.
    pending: VecDeque<(Job, [Event; 2])>,
    /// The end of the last work that was counted, and its time on the host's clock.
    last: Option<(Event, u64)>,
}

impl Default for BusyQueue {
    fn default() -> Self {
        let submitting = Arc::new(Mutex::new(Rank::Unordered, ()));
        Self { submitting, pending: VecDeque::new(), last: None }
    }
}

/// Work that is yet to be counted.
struct Job {
    title: Title,
    track: u32,
    /// `None` for a launch.
    step: Option<Step>,
    /// A queue's host functions share them until they have run.
    hashes: Arc<Hashes>,
    /// When it was submitted.
    start: u64,
}

#[derive(Default)]
struct Hashes {
    /// Of what a copy overwrote on the device, if that was read back.
    overwritten: OnceLock<u64>,
    /// Of what it copied.
    copied: OnceLock<u64>,
}

/// The two sides of a copy whose bytes are hashed.
#[derive(Clone, Copy)]
struct Hashed {
    host: usize,
    on_device: usize,
    bytes: usize,
}

/// The call that a thread is in.
struct Call {
    title: Title,
    /// The ticks of it that the profiler itself took.
    overhead: u64,
}

thread_local! {
    static CALL: RefCell<Option<Call>> = const { RefCell::new(None) };
}

fn in_call<T>(change: impl FnOnce(&mut Call) -> T) -> Option<T> {
    CALL.try_with(|call| call.borrow_mut().as_mut().map(change)).ok().flatten()
}

fn since(start: u64) -> Span {
    Span { start, end: clock::now().max(start) }
}

/// Runs and counts one call. Profiling is on.
pub fn api_call(call: &'static str, location: Option<Location>, body: &mut dyn FnMut()) {
    let process = process::current();
    let swap = |call| CALL.try_with(|running| running.replace(call)).ok().flatten();
    let title = Title { call, location, ..Title::default() };
    let outer = swap(Some(Call { title, overhead: 0 }));
    let start = clock::now();
    body();
    let span = since(start);
    let Some(Call { title, overhead }) = swap(outer) else { return };
    let finished = QUEUES.get().lock().take_finished();
    with_thread(|thread| {
        let track = thread.track(None);
        let activity = thread.activities.get(process, ActivityKey::of_title(&title), || title);
        thread.counters.call(activity, track, span, overhead);
        finished.into_iter().for_each(|(job, span)| count(thread, job, span));
    });
}

/// Runs `submit`, which does the work or puts it on the queue, within an [`api_call`].
///
/// # Safety
/// The ranges of a copy are valid until the work submitted by this call has finished.
pub unsafe fn api_work(
    (number, device): (usize, Device),
    queue: Option<NumberedQueue<'_>>,
    work: Work<'_>,
    submit: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    let process = process::current();
    process.note_device(device);
    let Some(title) = in_call(|Call { title, .. }| {
        title.device = number.to_string();
        if let Work::Launch(kernel) = work {
            title.kernel = kernel.into();
        }
        title.clone()
    }) else {
        return submit();
    };
    let (step, hashed) = step_of(number, work, queue.is_some());
    let hashes = Arc::<Hashes>::default();
    // The hashing is done in the queue's order, or at once and off the clock.
    let in_order = |hash: fn(Device, Hashed, &Hashes)| {
        let Some(hashed) = hashed else { return Ok(()) };
        let hashes = Arc::clone(&hashes);
        let hash = move || {
            hash(device, hashed, &hashes);
            Ok(())
        };
        if let Some((_, queue)) = queue {
            return queue.host_function(hash);
        }
        let start = clock::now();
        hash().inspect(|()| _ = in_call(|call| call.overhead += since(start).ticks()))
    };
    let hash_overwritten = |device, it: Hashed, hashes: &Hashes| {
        // SAFETY: the caller keeps the copy's ranges valid until the work of this call has finished.
        if let Some(hash) = unsafe { hash_on_device(device, it.on_device, it.bytes) } {
            hashes.overwritten.get_or_init(|| hash);
        }
    };
    let hash_copied = |_, it: Hashed, hashes: &Hashes| {
        // SAFETY: as above.
        hashes.copied.get_or_init(|| unsafe { hash_on_host(it.host, it.bytes) });
    };
    let is_due_for_read_back = step.is_some_and(|step| {
        let known = process.history.find(step.range);
        step.action == Action::Sent && known.map_or(queue.is_some(), |it| it.is_due_for_read_back())
    });

    let queues = QUEUES.get();
    let submitting =
        queue.map(|(id, _)| queues.lock().busy.entry(id).or_default().submitting.clone());
    let _submitting = submitting.as_deref().and_then(wait_briefly);
    if is_due_for_read_back {
        in_order(hash_overwritten)?;
    }
    let mut job = Job { title, track: 0, step, hashes: hashes.clone(), start: clock::now() };
    let Some((id, queue)) = queue else {
        submit()?;
        let span = since(job.start);
        in_order(hash_copied)?;
        with_thread(|thread| {
            job.track = thread.track(Some(number));
            count(thread, job, span);
        });
        return Ok(());
    };
    let before = queue.record()?;
    submit()?;
    let events = [before, queue.record()?];
    in_order(hash_copied)?;
    let mut queues = queues.lock();
    job.track = queues.track(process, id, number);
    queues.busy.entry(id).or_default().pending.push_back((job, events));
    Ok(())
}

/// The holder may be waiting for room in the queue, which this thread may be the one to make. Going
/// on without the lock harms only the measurement: one span may then include another thread's work.
fn wait_briefly(lock: &Mutex<()>) -> Option<MutexGuard<'_, ()>> {
    let began = Instant::now();
    loop {
        match lock.try_lock() {
            None if began.elapsed() < Duration::from_millis(20) => std::thread::yield_now(),
            outcome => return outcome,
        }
    }
}

/// The step that some work is, unless it is a launch, and the ranges to hash, if any.
fn step_of(device: usize, work: Work<'_>, is_queued: bool) -> (Option<Step>, Option<Hashed>) {
    let by_size = |action, bytes| Some(Step::new(action, range_key(device, 0, bytes), bytes));
    let (action, host, on_device, bytes) = match work {
        Work::Launch(_) => return (None, None),
        Work::Allocation(bytes) => return (by_size(Action::Allocated, bytes), None),
        Work::Release(bytes) => return (by_size(Action::Released, bytes), None),
        Work::Copy(Transfer { direction: Direction::ToDevice, to, from, bytes }) => {
            (Action::Sent, from, to, bytes)
        }
        Work::Copy(Transfer { direction: Direction::ToHost, to, from, bytes }) => {
            (Action::Fetched, to, from, bytes)
        }
        Work::Copy(Transfer { bytes, .. }) | Work::Fill(bytes) => (Action::Other, 0, 0, bytes),
    };
    if action == Action::Other || bytes == 0 || is_queued && bytes <= SMALLEST_HASHED {
        return (Some(Step::new(action, 0, bytes)), None);
    }
    let range = range_key(device, host ^ on_device.rotate_left(32), bytes);
    (Some(Step::new(action, range, bytes)), Some(Hashed { host, on_device, bytes }))
}

impl Queues {
    fn track(&mut self, process: &Process, queue: u64, device: usize) -> u32 {
        if !process.has_timeline {
            return 0;
        }
        let count = self.tracks.len();
        let is_own = count < MAX_TRACKS || self.tracks.contains_key(&queue);
        *self.tracks.entry(if is_own { queue } else { u64::MAX }).or_insert_with(|| {
            let own = format!("device {device} queue {}", count + 1);
            process.store.append(Kind::Track, &[], &[if is_own { &own } else { "other queues" }]).id
        })
    }

    /// The work that has finished, with its time on the host's clock. That is the device's distance
    /// from the queue's earlier work, but not before it was submitted. Work whose events fail is dropped.
    fn take_finished(&mut self) -> Vec<(Job, Span)> {
        let mut finished = Vec::new();
        let is_over = |(job, [_, after]): &mut (Job, [Event; 2])| {
            Arc::strong_count(&job.hashes) == 1 && after.is_complete() != Ok(false)
        };
        let between = |from: &Event, to: &Event| to.duration_since(from).map(clock::ticks);
        for queue in self.busy.values_mut() {
            while let Some((job, [before, after])) = queue.pending.pop_front_if(is_over) {
                let Ok(ticks) = between(&before, &after) else { continue };
                let start = match &queue.last {
                    Some((last, end)) => job.start.max(end + between(last, &before).unwrap_or(0)),
                    None => job.start,
                };
                queue.last = Some((after, start + ticks));
                finished.push((job, Span { start, end: start + ticks }));
            }
        }
        self.busy.retain(|_, it| !it.pending.is_empty() || Arc::strong_count(&it.submitting) > 1);
        finished
    }
}

fn count(thread: &mut Thread, Job { title, track, step, hashes, .. }: Job, span: Span) {
    let Thread { counters, activities, .. } = thread;
    let process = counters.process;
    let activity = activities.get(process, ActivityKey::of_title(&title), || title);
    let Some(step) = step else { return counters.kernel(activity, track, span) };
    let variable = activity.variable(process, step.bytes, || buffer_name(step.bytes));
    if let Some(&hash) = hashes.overwritten.get() {
        counters.step(activity, variable, track, &Step { action: Action::ReadBack, hash, ..step });
    }
    let hash = hashes.copied.get().copied().unwrap_or(0);
    counters.step(activity, variable, track, &Step { hash, span, ..step });
}
