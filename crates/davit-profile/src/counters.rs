//! One thread's counters: for each *activity*, which is a construct or routine at one place, and for
//! each of its variables. Only that thread writes them, so counting takes no lock.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Relaxed, Release};

use davit_omp::events::{Id, Span};
use davit_omp::{Construct, Label, Location};

use crate::history::{Fetch, Send};
use crate::layout::{Kind, Measure, Operation, TALLY_WORDS, activity, span, variable};
use crate::process::Process;
use crate::store::Record;

/// A copy up to this size costs more for being a copy than for its bytes.
pub(crate) const TINY_BYTES: usize = 1024;
/// A construct or routine with more variables than this counts the rest together.
const MAX_VARIABLES: usize = 256;

/// Tells activities apart without reading any text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ActivityKey([usize; 4]);

impl ActivityKey {
    /// `region` is the key of its kernel, or 0.
    pub fn of_construct(construct: &Construct, region: usize, device: usize) -> Self {
        Self([construct.kind as usize, construct.site.0, region, device])
    }

    /// Of one of OpenMP's routines.
    pub fn of_routine(name: &'static str, device: Option<usize>) -> Self {
        const ROUTINE: usize = usize::MAX;
        Self([ROUTINE, name.as_ptr() as usize, 0, device.unwrap_or(usize::MAX)])
    }

    /// Of a call of the `ol*` interface, whose texts have no lasting addresses.
    pub fn of_title(Title { call, location, kernel, device, .. }: &Title) -> Self {
        const API_CALL: usize = usize::MAX - 1;
        let mut hasher = DefaultHasher::new();
        (call, kernel, device, location.as_ref().map(|at| (&at.file, at.line))).hash(&mut hasher);
        Self([API_CALL, hasher.finish() as usize, 0, 0])
    }
}

/// What identifies an activity to the user.
#[derive(Clone, Default)]
pub(crate) struct Title {
    pub call: &'static str,
    pub location: Option<Location>,
    pub kernel: String,
    pub device: String,
    /// Whether it has a `nowait` clause.
    pub is_nowait: bool,
    /// Whether it has a `device` clause.
    pub names_device: bool,
}

/// What happened to a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// It was copied to the device.
    Sent,
    /// It was copied to the host.
    Fetched,
    /// It was filled, copied between devices, or attached.
    Other,
    Allocated,
    Released,
    /// The profiler read its copy on the device, to see whether a kernel had changed it.
    ReadBack,
    /// The host has changed it since a copy, in a way that this construct's own copy does not show.
    HostChanged,
    /// A copy to the host has changed a part of this other range, and so these bits of its hash.
    PartFetched,
}

/// One action, with what is needed to judge whether it was wasted.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub action: Action,
    /// The position of the construct's item.
    pub item: u32,
    pub name: Label,
    /// The key of the range in the history; 0 if the contents are not known.
    pub range: u64,
    /// Where a construct's new mapping starts on the host; else 0.
    pub host: usize,
    pub bytes: usize,
    pub hash: u64,
    /// For a construct's copy, the operation that made it together with others.
    pub operation: Id,
    pub span: Span,
}

impl Step {
    #[inline]
    pub fn new(action: Action, range: u64, bytes: usize) -> Self {
        let (operation, span) = Default::default();
        Self { action, item: 0, name: Label::NONE, range, host: 0, bytes, hash: 0, operation, span }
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
pub(crate) struct Counters {
    pub process: &'static Process,
    /// The record that takes the next span, and how many it holds.
    spans: Record,
    used_spans: usize,
}

#[derive(Default)]
pub(crate) struct Activities {
    by_key: HashMap<ActivityKey, Activity, BuildHasherDefault<WordHasher>>,
    /// The process's count when the keys were last known to be good.
    unloads: u64,
}

/// A multiplicative hash of whole words. The default hasher would be a tenth of a region's cost.
#[derive(Default)]
struct WordHasher(u64);

impl Hasher for WordHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for word in bytes.as_chunks().0 {
            self.0 = (self.0.rotate_left(23) ^ u64::from_ne_bytes(*word))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}

impl Activities {
    #[inline]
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
    fn new(process: &Process, title: &Title) -> Self {
        let Title { call, location, kernel, device, is_nowait, names_device } = title;
        let (file, function, line, column) = match location {
            Some(at) => (at.file.as_str(), at.function.as_str(), at.line, at.column),
            None => ("", "", 0, 0),
        };
        let texts = [*call, file, function, kernel, device];
        let record = process.store.append(Kind::Activity, &[line.into(), column.into()], &texts);
        record.set(activity::SHORTEST_KERNEL, u64::MAX);
        record.set(activity::IS_NOWAIT, (*is_nowait).into());
        record.set(activity::NAMES_DEVICE, (*names_device).into());
        Self { record, variables: Vec::new(), cursor: 0 }
    }

    /// The record of the variable with this key, which is added if it is new.
    #[inline]
    pub fn variable(
        &mut self,
        process: &Process,
        key: usize,
        name: impl FnOnce() -> Name,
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
        name: impl FnOnce() -> Name,
    ) -> usize {
        if self.variables.len() <= MAX_VARIABLES {
            let name =
                if self.variables.len() < MAX_VARIABLES { name() } else { vec!["others".into()] };
            let texts: Vec<_> = name.iter().map(String::as_str).collect();
            let record = process.store.append(Kind::Variable, &[self.record.id.into()], &texts);
            self.variables.push((key, record));
        }
        self.variables.len() - 1
    }
}

/// The texts of a [variable's record](Kind::Variable).
pub(crate) type Name = Vec<String>;

/// What stands for the name of memory that has none.
pub(crate) fn buffer_name(bytes: usize) -> Name {
    vec![format!("{bytes}-byte buffer")]
}

#[inline]
fn tally(variable: Record, measure: Measure, bytes: usize, ticks: u64) {
    let at = variable::TALLIES + TALLY_WORDS * measure as usize;
    // The count comes last, so that a process that is killed leaves none without its bytes.
    variable.add(at + 2, ticks);
    variable.add(at + 1, bytes as u64);
    variable.add(at, 1);
}

#[inline]
fn note_range(variable: Record, start: u64, bytes: u64) {
    let is_its_place = |&at: &usize| [start, 0].contains(&variable.get(at));
    if start != 0
        && let Some(at) = variable::RANGES.step_by(2).find(is_its_place)
    {
        variable.set(at, start);
        variable.set(at + 1, variable.get(at + 1).max(start + bytes));
    }
}

impl Counters {
    pub fn new(process: &'static Process) -> Self {
        Self { process, spans: Record { id: 0, words: &[] }, used_spans: span::PER_RECORD }
    }

    /// Counts a call, of whose time the profiler itself took `overhead` ticks.
    #[inline]
    pub fn call(&mut self, of: &Activity, track: u32, span: Span, overhead: u64) {
        of.record.add(activity::CALLS, 1);
        of.record.add(activity::TICKS, span.ticks().saturating_sub(overhead));
        self.show(
            of,
            Shown { operation: Operation::Call, subject: of.record, track, span, bytes: 0 },
        );
    }

    #[inline]
    pub fn kernel(&mut self, of: &Activity, track: u32, span: Span) {
        let (record, ticks) = (of.record, span.ticks());
        record.add(activity::LAUNCHES, 1);
        record.add(activity::KERNEL_TICKS, ticks);
        record.set(activity::SHORTEST_KERNEL, record.get(activity::SHORTEST_KERNEL).min(ticks));
        record.set(activity::LONGEST_KERNEL, record.get(activity::LONGEST_KERNEL).max(ticks));
        self.show(
            of,
            Shown { operation: Operation::Kernel, subject: record, track, span, bytes: 0 },
        );
    }

    /// Counts a step, and whether it was wasted. No time is counted as two kinds of waste.
    #[inline]
    pub fn step(&mut self, of: &Activity, variable: Record, track: u32, step: &Step) {
        let Step { action, range, bytes, hash, span, .. } = *step;
        let ticks = span.ticks();
        let count = |measure, ticks| tally(variable, measure, bytes, ticks);
        let useful = || {
            if bytes <= TINY_BYTES {
                count(Measure::Tiny, ticks);
            }
        };
        let range = (range != 0).then(|| self.process.history.range(range));
        let operation = match action {
            Action::Sent => {
                count(Measure::Sent, ticks);
                match range.map(|range| range.send(hash)) {
                    None | Some(Send::First) => useful(),
                    Some(Send::Changed) => {
                        count(Measure::HostChanged, 0);
                        useful();
                    }
                    Some(Send::AsSent) => count(Measure::Resent, ticks),
                    Some(Send::AsFetched { ticks: fetch }) => {
                        count(Measure::Resent, ticks);
                        count(Measure::RoundTrip, fetch);
                    }
                }
                Operation::ToDevice
            }
            Action::Fetched => {
                count(Measure::Fetched, ticks);
                match range.map(|range| range.fetch(hash, ticks)) {
                    None | Some(Fetch::New) => useful(),
                    Some(Fetch::AsSent) => count(Measure::Unchanged, ticks),
                    Some(Fetch::AsBefore) => count(Measure::Refetched, ticks),
                }
                Operation::ToHost
            }
            Action::Other => {
                count(Measure::Other, ticks);
                Operation::OnDevice
            }
            Action::Allocated => {
                note_range(variable, step.host as u64, bytes as u64);
                if let Some(release) = range.and_then(|range| range.allocate()) {
                    count(Measure::Reallocated, ticks + release);
                }
                return count(Measure::Allocated, ticks);
            }
            Action::Released => {
                range.inspect(|range| range.release(ticks));
                return count(Measure::Released, ticks);
            }
            Action::HostChanged => return count(Measure::HostChanged, 0),
            Action::PartFetched => {
                return range.into_iter().for_each(|range| range.fetch_part(hash, ticks));
            }
            Action::ReadBack => {
                return range.into_iter().for_each(|range| range.saw_on_device(hash));
            }
        };
        self.show(of, Shown { operation, subject: variable, track, span, bytes });
    }

    /// Adds a span to the timeline, if there is one and the span is long enough.
    #[inline]
    fn show(&mut self, of: &Activity, shown: Shown) {
        if !self.process.has_timeline {
            return;
        }
        if shown.span.ticks() < self.process.shortest_span.load(Relaxed) {
            return of.record.add(activity::SPANS_LEFT_OUT, 1);
        }
        self.keep_span(shown);
    }

    #[inline(never)]
    fn keep_span(&mut self, Shown { operation, subject, track, span, bytes }: Shown) {
        if self.used_spans == span::PER_RECORD {
            self.process.note_span_record();
            self.spans = self.process.store.append(Kind::Spans, &[], &[]);
            self.used_spans = 0;
        }
        // A forked child's first span may begin before its origin.
        let [start, end] = [span.start, span.end].map(|it| it.saturating_sub(self.process.origin));
        let words = &self.spans.words[self.used_spans * span::WORDS..][..span::WORDS];
        words[span::START].store(start, Relaxed);
        words[span::TICKS].store(end - start, Relaxed);
        words[span::BYTES].store(bytes as u64, Relaxed);
        let ids = u64::from(subject.id) | u64::from(track) << 32;
        words[span::SUBJECT_AND_TRACK].store(ids, Relaxed);
        words[span::OPERATION].store(operation as u64, Release);
        self.used_spans += 1;
    }
}

/// A span of the timeline.
struct Shown {
    operation: Operation,
    /// The activity, or for a copy the variable.
    subject: Record,
    track: u32,
    span: Span,
    bytes: usize,
}
