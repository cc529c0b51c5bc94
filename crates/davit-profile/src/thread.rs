//! One thread's counters. Only that thread writes them, so counting takes no lock.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};

use davit_omp::{Label, Location};

use crate::history::Fetch;
use crate::layout::{Kind, TALLY_WORDS, activity, span, variable};
use crate::process::{self, Process, lock};
use crate::running::Constructs;
use crate::store::Record;
use crate::{Measure, Operation};

/// A copy up to this size costs more for being a copy than for its bytes.
const TINY_BYTES: usize = 1024;
/// A construct or routine with more variables than this counts the rest together.
const MAX_VARIABLES: usize = 256;

/// The place, the kernel, the kind of call and the device, each as a number.
pub(crate) type ActivityKey = [usize; 4];

/// What identifies an activity to the user.
#[derive(Clone, Default)]
pub(crate) struct Title {
    pub call: &'static str,
    pub location: Option<Location>,
    pub kernel: String,
    pub device: String,
}

/// What happened to a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deed {
    Sent,
    Fetched,
    Other,
    Allocated,
    Released,
    /// Its copy on the device was read.
    Seen,
}

/// One deed, with what is needed to judge it.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub deed: Deed,
    /// The position of the construct's item.
    pub item: u32,
    pub name: Label,
    /// The key of the range in the history; 0 if the contents are not known.
    pub range: u64,
    pub bytes: usize,
    pub hash: u64,
    pub start: u64,
    pub ticks: u64,
}

impl Step {
    #[inline(always)]
    pub fn new(deed: Deed, range: u64, bytes: usize) -> Self {
        Self { deed, item: 0, name: Label::NONE, range, bytes, hash: 0, start: 0, ticks: 0 }
    }
}

/// A construct or routine at one place, with its variables.
pub(crate) struct Activity {
    record: Record,
    variables: Vec<(usize, Record)>,
    /// The variable that was used last. The next is most often the same or the one after it.
    cursor: usize,
}

/// Where a thread's counts and spans go.
pub(crate) struct Ledger {
    pub process: &'static Process,
    spans: Record,
    used_spans: usize,
}

pub(crate) struct Thread {
    pub ledger: Ledger,
    pub activities: Activities,
    pub constructs: Constructs,
    /// By device; the first is the thread's own.
    tracks: Vec<Option<u32>>,
}

#[derive(Default)]
pub(crate) struct Activities {
    by_key: HashMap<ActivityKey, Activity, BuildHasherDefault<WordHasher>>,
    unloads: u64,
}

#[derive(Default)]
struct WordHasher(u64);

impl Hasher for WordHasher {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        for word in bytes.as_chunks().0 {
            self.0 = (self.0.rotate_left(23) ^ u64::from_ne_bytes(*word))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}

thread_local! {
    // It has no destructor, so it still serves the program's own.
    static THREAD: Cell<Option<&'static mut Thread>> = const { Cell::new(None) };
}

/// `work` must not start anything that is profiled.
#[inline(always)]
pub(crate) fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> T {
    THREAD.with(|kept| {
        let process = process::current();
        let thread = kept.take().filter(|thread| std::ptr::eq(thread.ledger.process, process));
        let thread = thread.unwrap_or_else(adopt);
        let result = work(thread);
        kept.set(Some(thread));
        result
    })
}

#[cold]
fn adopt() -> &'static mut Thread {
    extern "C" fn hand_back(_: *mut c_void) {
        let process = process::current();
        let thread = THREAD.take().filter(|thread| std::ptr::eq(thread.ledger.process, process));
        lock(&process.idle_threads).extend(thread);
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // SAFETY: the destructor is a plain function of a library that is never unloaded, and it
    // ignores the value, which only has to be set.
    unsafe {
        let mut key = 0;
        let create = || (libc::pthread_key_create(&mut key, Some(hand_back)) == 0).then_some(key);
        if let Some(key) = KEY.get_or_init(create) {
            libc::pthread_setspecific(*key, std::ptr::dangling());
        }
    }
    let process = process::current();
    let idle = lock(&process.idle_threads).pop();
    idle.unwrap_or_else(|| {
        let spans = Record { id: 0, words: &[] };
        Box::leak(Box::new(Thread {
            ledger: Ledger { process, spans, used_spans: span::PER_RECORD },
            activities: Activities::default(),
            constructs: Constructs::default(),
            tracks: Vec::new(),
        }))
    })
}

impl Thread {
    /// The track of the thread itself, or of the work that it waits for on a device.
    #[inline(always)]
    pub fn track(&mut self, device: Option<usize>) -> u32 {
        if !self.ledger.process.has_timeline {
            return 0;
        }
        let index = device.map_or(0, |number| number + 1);
        self.tracks.get(index).copied().flatten().unwrap_or_else(|| self.add_track(index))
    }

    #[cold]
    fn add_track(&mut self, index: usize) -> u32 {
        // SAFETY: it has no preconditions.
        let mut title = format!("thread {}", unsafe { libc::gettid() });
        if index > 0 {
            self.track(None);
            title = format!("device {} queue of {title}", index - 1);
        }
        self.tracks.resize(self.tracks.len().max(index + 1), None);
        *self.tracks[index].insert(self.ledger.process.store.append(Kind::Track, &[], &[&title]).id)
    }
}

impl Activities {
    #[inline(always)]
    pub fn get(
        &mut self,
        process: &Process,
        key: ActivityKey,
        title: impl FnOnce() -> Title,
    ) -> &mut Activity {
        let unloads = process.unloads.load(Relaxed);
        if self.unloads != unloads {
            self.unloads = unloads;
            self.by_key.clear();
        }
        self.by_key.entry(key).or_insert_with(|| Activity::new(process, &title()))
    }
}

impl Activity {
    #[cold]
    fn new(process: &Process, Title { call, location, kernel, device }: &Title) -> Self {
        let (file, function, line, column) = match location {
            Some(at) => (at.file.as_str(), at.function.as_str(), at.line, at.column),
            None => ("", "", 0, 0),
        };
        let texts = [*call, file, function, kernel, device];
        let record = process.store.append(Kind::Activity, &[line.into(), column.into()], &texts);
        record.set(activity::SHORTEST_KERNEL, u64::MAX);
        Self { record, variables: Vec::new(), cursor: 0 }
    }

    #[inline(always)]
    pub fn variable(
        &mut self,
        process: &Process,
        key: usize,
        name: impl FnOnce() -> String,
    ) -> Record {
        let (known, cursor) = (&self.variables, self.cursor);
        let found = (cursor..known.len()).chain(0..cursor).find(|&index| known[index].0 == key);
        self.cursor = found.unwrap_or_else(|| self.add_variable(process, key, name));
        self.variables[self.cursor].1
    }

    #[cold]
    fn add_variable(
        &mut self,
        process: &Process,
        key: usize,
        name: impl FnOnce() -> String,
    ) -> usize {
        if self.variables.len() <= MAX_VARIABLES {
            let name = if self.variables.len() < MAX_VARIABLES { name() } else { "others".into() };
            let record = process.store.append(Kind::Variable, &[self.record.id.into()], &[&name]);
            self.variables.push((key, record));
        }
        self.variables.len() - 1
    }
}

/// What stands for the name of memory that has none.
pub(crate) fn buffer_name(bytes: usize) -> String {
    format!("{bytes}-byte buffer")
}

#[inline(always)]
fn tally(variable: Record, measure: Measure, bytes: usize, ticks: u64) {
    let at = variable::TALLIES + TALLY_WORDS * measure as usize;
    variable.add(at + 2, ticks);
    variable.add(at + 1, bytes as u64);
    variable.add(at, 1);
}

impl Ledger {
    /// Counts a call that lasted `ticks`, of which the profiler itself took `overhead`.
    #[inline(always)]
    pub fn call(&mut self, of: &Activity, track: u32, start: u64, ticks: u64, overhead: u64) {
        of.record.add(activity::CALLS, 1);
        of.record.add(activity::TICKS, ticks.saturating_sub(overhead));
        self.span(of, Operation::Call, of.record.id, track, [start, ticks, 0]);
    }

    #[inline(always)]
    pub fn kernel(&mut self, of: &Activity, track: u32, start: u64, ticks: u64) {
        let record = of.record;
        record.add(activity::LAUNCHES, 1);
        record.add(activity::KERNEL_TICKS, ticks);
        record.set(activity::SHORTEST_KERNEL, record.get(activity::SHORTEST_KERNEL).min(ticks));
        record.set(activity::LONGEST_KERNEL, record.get(activity::LONGEST_KERNEL).max(ticks));
        self.span(of, Operation::Kernel, record.id, track, [start, ticks, 0]);
    }

    /// Counts a step, and whether it was wasted. No time is counted as two kinds of waste.
    #[inline(always)]
    pub fn step(&mut self, of: &Activity, variable: Record, track: u32, step: &Step) {
        let Step { deed, range, bytes, hash, start, ticks, .. } = *step;
        let count = |measure, ticks| tally(variable, measure, bytes, ticks);
        let useful = || {
            if bytes <= TINY_BYTES {
                count(Measure::Tiny, ticks);
            }
        };
        let range = (range != 0).then(|| self.process.history.range(range));
        let operation = match deed {
            Deed::Sent => {
                count(Measure::Sent, ticks);
                match range.and_then(|range| range.send(hash)) {
                    None => useful(),
                    Some(0) => count(Measure::Resent, ticks),
                    Some(fetch) => {
                        count(Measure::Resent, ticks);
                        count(Measure::RoundTrip, fetch);
                    }
                }
                Operation::ToDevice
            }
            Deed::Fetched => {
                count(Measure::Fetched, ticks);
                match range.map(|range| range.fetch(hash, ticks)) {
                    None | Some(Fetch::New) => useful(),
                    Some(Fetch::AsSent) => count(Measure::Unchanged, ticks),
                    Some(Fetch::AsBefore) => count(Measure::Refetched, ticks),
                }
                Operation::ToHost
            }
            Deed::Other => {
                count(Measure::Other, ticks);
                Operation::OnDevice
            }
            Deed::Allocated => {
                if let Some(release) = range.and_then(|range| range.allocate()) {
                    count(Measure::Reallocated, ticks + release);
                }
                return count(Measure::Allocated, ticks);
            }
            Deed::Released => {
                range.inspect(|range| range.release(ticks));
                return count(Measure::Released, ticks);
            }
            Deed::Seen => return range.into_iter().for_each(|range| range.saw_on_device(hash)),
        };
        self.span(of, operation, variable.id, track, [start, ticks, bytes as u64]);
    }

    #[inline(always)]
    fn span(&mut self, of: &Activity, what: Operation, subject: u32, track: u32, values: [u64; 3]) {
        if !self.process.has_timeline {
            return;
        }
        if values[span::TICKS] < self.process.shortest_span.load(Relaxed) {
            return of.record.add(activity::SPANS_LEFT_OUT, 1);
        }
        self.keep_span(what, u64::from(subject) | u64::from(track) << 32, values);
    }

    fn keep_span(&mut self, operation: Operation, subject_and_track: u64, values: [u64; 3]) {
        if self.used_spans == span::PER_RECORD {
            self.process.note_span_record();
            (self.spans, self.used_spans) = (self.process.store.append(Kind::Spans, &[], &[]), 0);
        }
        let words = &self.spans.words[self.used_spans * span::WORDS..][..span::WORDS];
        words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        words[span::SUBJECT_AND_TRACK].store(subject_and_track, Relaxed);
        words[span::OPERATION].store(operation as u64, Release);
        self.used_spans += 1;
    }
}
