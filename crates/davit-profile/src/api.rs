//! Calls of the `ol*` interface, and the work that they put on queues.
//!
//! Queued work is timed by a pair of the device's own events, and counted at the end of the first
//! call that finds it complete. The program's threads never wait for it.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use davit::{Device, Direction, Event, Queue, Result, Transfer};
use davit_omp::Location;

use crate::contents::{hash_on_device, hash_on_host};
use crate::history::range_key;
use crate::layout::Kind;
use crate::process::{self, Process, lock};
use crate::thread::{ActivityKey, Deed, Step, Thread, Title, buffer_name, with_thread};

/// Smaller queued copies are not worth holding the queue up for, to look at their bytes.
const SMALLEST_HASHED: usize = 1024;
const MAX_TRACKS: usize = 1024;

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
pub(crate) struct Queues {
    /// Those with work that has not been counted.
    busy: BTreeMap<u64, Lane>,
    tracks: BTreeMap<u64, u32>,
}

#[derive(Default)]
struct Lane {
    /// Keeps another thread's work from coming between a pair of events.
    turn: Arc<Mutex<()>>,
    pending: VecDeque<(Job, [Event; 2])>,
    /// The end of the last work that was counted, and its time on the host's clock.
    last: Option<(Event, u64)>,
}

struct Job {
    title: Title,
    track: u32,
    /// `None` for a launch.
    step: Option<Step>,
    /// Of the device's bytes before a copy, and of the bytes copied.
    hashes: Arc<[OnceLock<u64>; 2]>,
    start: u64,
}

thread_local! {
    /// The call that is running, and the ticks of it that were the profiler's.
    static CALL: RefCell<Option<(Title, u64)>> = const { RefCell::new(None) };
}

fn in_call<T>(change: impl FnOnce(&mut Title, &mut u64) -> T) -> Option<T> {
    let change = |call: &RefCell<Option<_>>| call.borrow_mut().as_mut().map(|(a, b)| change(a, b));
    CALL.try_with(change).ok().flatten()
}

fn key_of(Title { call, location, kernel, device }: &Title) -> ActivityKey {
    let mut hasher = DefaultHasher::new();
    (call, kernel, device, location.as_ref().map(|at| (&at.file, at.line))).hash(&mut hasher);
    [hasher.finish() as usize, 0, usize::MAX - 1, 0]
}

/// Runs and counts one call. Profiling is on.
pub fn api_call(call: &'static str, location: Option<Location>, body: &mut dyn FnMut()) {
    let process = process::current();
    let swap = |call| CALL.try_with(|running| running.replace(call)).ok().flatten();
    let outer = swap(Some((Title { call, location, ..Title::default() }, 0)));
    let start = process.clock.now();
    body();
    let ticks = process.clock.now().saturating_sub(start);
    let Some((title, overhead)) = swap(outer) else { return };
    let finished = lock(&process.queues).take_finished(process);
    with_thread(|thread| {
        let track = thread.track(None);
        let activity = thread.activities.get(process, key_of(&title), || title);
        thread.ledger.call(activity, track, start, ticks, overhead);
        finished.into_iter().for_each(|(job, ticks)| thread.count(job, ticks));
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
    let Some(title) = in_call(|title, _| {
        title.device = number.to_string();
        if let Work::Launch(kernel) = work {
            title.kernel = kernel.into();
        }
        title.clone()
    }) else {
        return submit();
    };
    let (step, ranges) = step_of(number, work, queue.is_some());
    let hashes = Arc::<[OnceLock<u64>; 2]>::default();
    let is_due = |step: Step| {
        let known = process.history.find(step.range);
        step.deed == Deed::Sent && known.map_or(queue.is_some(), |r| r.is_due_for_a_look())
    };
    let look = |which: usize| {
        let Some((host, on_device, bytes)) = ranges else { return Ok(()) };
        let hashes = Arc::clone(&hashes);
        let look = move || {
            // SAFETY: the caller's promise.
            let hash = unsafe {
                match which {
                    0 => hash_on_device(device, on_device, bytes),
                    _ => Some(hash_on_host(host, bytes)),
                }
            };
            hash.map(|hash| hashes[which].set(hash));
            Ok(())
        };
        let Some((_, queue)) = queue else {
            let began = process.clock.now();
            look()?;
            in_call(|_, overhead| *overhead += process.clock.now().saturating_sub(began));
            return Ok(());
        };
        queue.host_function(look)
    };

    let turn = queue.map(|(id, _)| lock(&process.queues).busy.entry(id).or_default().turn.clone());
    let _turn = turn.as_deref().and_then(wait_briefly);
    if step.is_some_and(is_due) {
        look(0)?;
    }
    let mut job = Job { title, track: 0, step, hashes: hashes.clone(), start: process.clock.now() };
    let Some((id, queue)) = queue else {
        submit()?;
        let ticks = process.clock.now().saturating_sub(job.start);
        look(1)?;
        with_thread(|thread| {
            job.track = thread.track(Some(number));
            thread.count(job, ticks);
        });
        return Ok(());
    };
    let before = queue.record()?;
    submit()?;
    let events = [before, queue.record()?];
    look(1)?;
    let mut queues = lock(&process.queues);
    job.track = queues.track(process, id, number);
    queues.busy.entry(id).or_default().pending.push_back((job, events));
    Ok(())
}

/// The holder may be waiting for room in the queue, which this thread may be the one to make.
fn wait_briefly(turn: &Mutex<()>) -> Option<MutexGuard<'_, ()>> {
    let began = Instant::now();
    loop {
        match turn.try_lock() {
            Err(_) if began.elapsed() < Duration::from_millis(20) => std::thread::yield_now(),
            outcome => return outcome.ok(),
        }
    }
}

/// Also gives the host address, device address and size, if the bytes are to be looked at.
fn step_of(
    device: usize,
    work: Work<'_>,
    is_queued: bool,
) -> (Option<Step>, Option<(usize, usize, usize)>) {
    let by_size = |deed, bytes| Some(Step::new(deed, range_key(device, 0, bytes), bytes));
    let (deed, host, on_device, bytes) = match work {
        Work::Launch(_) => return (None, None),
        Work::Allocation(bytes) => return (by_size(Deed::Allocated, bytes), None),
        Work::Release(bytes) => return (by_size(Deed::Released, bytes), None),
        Work::Copy(Transfer { direction: Direction::ToDevice, to, from, bytes }) => {
            (Deed::Sent, from, to, bytes)
        }
        Work::Copy(Transfer { direction: Direction::ToHost, to, from, bytes }) => {
            (Deed::Fetched, to, from, bytes)
        }
        Work::Copy(Transfer { bytes, .. }) | Work::Fill(bytes) => (Deed::Other, 0, 0, bytes),
    };
    if deed == Deed::Other || bytes == 0 || is_queued && bytes <= SMALLEST_HASHED {
        return (Some(Step::new(deed, 0, bytes)), None);
    }
    let range = range_key(device, host ^ on_device.rotate_left(32), bytes);
    (Some(Step::new(deed, range, bytes)), Some((host, on_device, bytes)))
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

    /// Each with its ticks. Work whose events fail is dropped.
    fn take_finished(&mut self, process: &Process) -> Vec<(Job, u64)> {
        let mut finished = Vec::new();
        let is_over = |(job, [_, after]): &mut (Job, [Event; 2])| {
            Arc::strong_count(&job.hashes) == 1 && after.is_complete() != Ok(false)
        };
        let between =
            |from: &Event, to: &Event| to.duration_since(from).map(|d| process.clock.ticks(d));
        for lane in self.busy.values_mut() {
            while let Some((mut job, [before, after])) = lane.pending.pop_front_if(is_over) {
                let Ok(ticks) = between(&before, &after) else { continue };
                if let Some((last, end)) = &lane.last {
                    job.start = job.start.max(end + between(last, &before).unwrap_or(0));
                }
                lane.last = Some((after, job.start + ticks));
                finished.push((job, ticks));
            }
        }
        self.busy.retain(|_, lane| !lane.pending.is_empty() || Arc::strong_count(&lane.turn) > 1);
        finished
    }
}

impl Thread {
    fn count(&mut self, Job { title, track, step, hashes, start }: Job, ticks: u64) {
        let process = self.ledger.process;
        let activity = self.activities.get(process, key_of(&title), || title);
        let Some(step) = step else { return self.ledger.kernel(activity, track, start, ticks) };
        let variable = activity.variable(process, step.bytes, || buffer_name(step.bytes));
        if let Some(&hash) = hashes[0].get() {
            self.ledger.step(activity, variable, track, &Step { deed: Deed::Seen, hash, ..step });
        }
        let hash = hashes[1].get().copied().unwrap_or(0);
        self.ledger.step(activity, variable, track, &Step { hash, start, ticks, ..step });
    }
}
