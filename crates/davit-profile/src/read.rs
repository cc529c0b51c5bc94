//! What one process measured, read back from its records.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::ops::{Add, AddAssign};

use crate::layout::{Kind, SEGMENT_WORDS, TALLY_WORDS, activity, process, span, variable};
use crate::layout::{Measure, Operation};

/// The profile of one process. Each thread has its own activities and variables.
#[derive(Default)]
pub struct Profile {
    /// The process's number.
    pub id: u32,
    /// The name of its executable.
    pub program: String,
    /// Its rank in an MPI job.
    pub rank: Option<u32>,
    /// When its spans count from.
    pub unix_nanoseconds: u64,
    /// Whether records were lost.
    pub is_incomplete: bool,
    /// Whether a real GPU did any of its work.
    pub has_used_gpu: bool,
    /// The constructs and routines.
    pub activities: Vec<Activity>,
    /// The variables of each.
    pub variables: Vec<Variable>,
    /// The rows of the timeline.
    pub tracks: Vec<Track>,
    /// The timeline, in no order.
    pub spans: Vec<Span>,
    /// The spans that were too short to keep.
    pub spans_left_out: u64,
}

/// A construct or routine at one place. A text that is not known is empty, and such a line is 0.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Activity {
    pub call: String,
    pub file: String,
    pub function: String,
    pub line: u32,
    pub column: u32,
    pub kernel: String,
    pub device: String,
    pub is_nowait: bool,
    pub names_device: bool,
    pub calls: u64,
    pub seconds: f64,
    pub launches: u64,
    pub kernel_seconds: f64,
    pub shortest_kernel_seconds: f64,
    pub longest_kernel_seconds: f64,
}

/// One list item of one activity.
pub struct Variable {
    /// The position of the activity.
    pub activity: usize,
    /// The expression in the source.
    pub name: String,
    /// Where to find its name, if flang has left that out.
    pub clues: Clues,
    /// The starts and ends of the first few ranges of the host's memory that it mapped.
    pub ranges: Vec<[u64; 2]>,
    /// By [`Measure`].
    pub tallies: [Tally; Measure::COUNT],
}

/// What leads to the name of an item.
#[derive(Default)]
pub struct Clues {
    /// The file that holds its kernel, its place among that kernel's large parameters, and their number.
    pub parameter: Option<(String, u32, u32)>,
    /// The files, lines and columns where it may be declared, the likeliest first.
    pub declarations: Vec<(String, u32, u32)>,
}

/// How often something happened, and what it came to.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub seconds: f64,
}

/// A thread or a queue.
pub struct Track {
    /// What to call it.
    pub title: String,
}

/// A stretch of the timeline.
pub struct Span {
    /// What it shows.
    pub operation: Operation,
    /// The position of its activity.
    pub activity: usize,
    /// The position of its variable, for a copy.
    pub variable: Option<usize>,
    /// The position of its track.
    pub track: usize,
    /// Its start, in nanoseconds from the profile's.
    pub start: u64,
    /// Its end, likewise.
    pub end: u64,
    /// The size of a copy.
    pub bytes: u64,
}

impl Add for Tally {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.seconds += other.seconds;
    }
}

impl Activity {
    /// `file:line`, or as much of it as is known.
    pub fn place(&self) -> String {
        match (self.file.as_str(), self.line) {
            (_, 0) => String::new(),
            ("", line) => format!("{}:{line}", self.function),
            (file, line) => format!("{file}:{line}"),
        }
    }
}

fn records(words: &[u64]) -> impl Iterator<Item = (Kind, &[u64], Vec<String>)> {
    words.chunks(SEGMENT_WORDS).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let header = *rest.first()?;
            let kind = Kind::ALL.into_iter().find(|kind| *kind as u64 == header & 0xff)?;
            let record;
            (record, rest) = rest.split_at_checked((header >> 8) as usize)?;
            let (fixed, text) = record.get(1..)?.split_at_checked(kind.words())?;
            let text: Vec<u8> = text.iter().flat_map(|word| word.to_ne_bytes()).collect();
            let texts = text.split(|&byte| byte == 0).map(|t| String::from_utf8_lossy(t).into());
            Some((kind, fixed, texts.collect()))
        })
    })
}

/// Reads `number:number:file`.
fn clue(text: &str) -> Option<(String, u32, u32)> {
    let (first, rest) = text.split_once(':')?;
    let (second, file) = rest.split_once(':')?;
    Some((file.into(), first.parse().ok()?, second.parse().ok()?))
}

impl Profile {
    /// `None` if the process ended before it had written anything.
    pub fn parse(words: &[u64]) -> Option<Self> {
        let (_, head, texts) = records(words).next().filter(|r| r.0 == Kind::Process)?;
        let tick = 1.0 / head[process::TICKS_PER_SECOND].max(1) as f64;
        let seconds = |ticks: u64| ticks as f64 * tick;
        let mut profile = Self {
            id: head[process::ID] as u32,
            rank: texts.get(1).and_then(|rank| rank.parse().ok()),
            program: texts.into_iter().next()?,
            unix_nanoseconds: head[process::UNIX_NANOSECONDS],
            is_incomplete: head[process::IS_INCOMPLETE] != 0,
            has_used_gpu: head[process::HAS_USED_GPU] != 0,
            ..Self::default()
        };
        // From a record's kind and id to its position in the list of that kind.
        let mut positions = HashMap::new();
        let mut span_records = Vec::new();
        for (id, (kind, words, texts)) in (0_u64..).zip(records(words)) {
            let mut texts = texts.into_iter();
            let mut text = || texts.next().unwrap_or_default();
            match kind {
                Kind::Process => {}
                Kind::Activity => {
                    let activity = Activity {
                        call: text(),
                        file: text(),
                        function: text(),
                        kernel: text(),
                        device: text(),
                        is_nowait: words[activity::IS_NOWAIT] != 0,
                        names_device: words[activity::NAMES_DEVICE] != 0,
                        line: words[activity::LINE] as u32,
                        column: words[activity::COLUMN] as u32,
                        calls: words[activity::CALLS],
                        seconds: seconds(words[activity::TICKS]),
                        launches: words[activity::LAUNCHES],
                        kernel_seconds: seconds(words[activity::KERNEL_TICKS]),
                        shortest_kernel_seconds: seconds(words[activity::SHORTEST_KERNEL]),
                        longest_kernel_seconds: seconds(words[activity::LONGEST_KERNEL]),
                    };
                    profile.spans_left_out =
                        profile.spans_left_out.saturating_add(words[activity::SPANS_LEFT_OUT]);
                    positions.insert((kind, id), profile.activities.len());
                    profile.activities.push(activity);
                }
                Kind::Variable => {
                    let tallies = std::array::from_fn(|measure| {
                        let at = &words[variable::TALLIES + TALLY_WORDS * measure..];
                        Tally { count: at[0], bytes: at[1], seconds: seconds(at[2]) }
                    });
                    let activity = *positions.get(&(Kind::Activity, words[variable::ACTIVITY]))?;
                    positions.insert((kind, id), profile.variables.len());
                    let (name, parameter) = (text(), clue(&text()));
                    let clues = Clues {
                        parameter,
                        declarations: texts.filter_map(|it| clue(&it)).collect(),
                    };
                    let ranges = words[variable::RANGES]
                        .as_chunks()
                        .0
                        .iter()
                        .copied()
                        .filter(|&[start, _]| start != 0)
                        .collect();
                    profile.variables.push(Variable { activity, name, clues, ranges, tallies });
                }
                Kind::Track => {
                    positions.insert((kind, id), profile.tracks.len());
                    profile.tracks.push(Track { title: text() });
                }
                Kind::Spans => span_records.push(words),
            }
        }
        let span = |words: &[u64]| {
            let operation =
                *Operation::ALL.get((words[span::OPERATION] as usize).checked_sub(1)?)?;
            let ids = words[span::SUBJECT_AND_TRACK];
            let subject = |kind| positions.get(&(kind, ids & u64::from(u32::MAX))).copied();
            let (activity, variable) = match operation {
                Operation::Call | Operation::Kernel => (subject(Kind::Activity)?, None),
                _ => {
                    subject(Kind::Variable).map(|at| (profile.variables[at].activity, Some(at)))?
                }
            };
            let nanoseconds = |ticks| (seconds(ticks) * 1e9) as u64;
            Some(Span {
                operation,
                activity,
                variable,
                track: *positions.get(&(Kind::Track, ids >> 32))?,
                start: nanoseconds(words[span::START]),
                end: nanoseconds(words[span::START].checked_add(words[span::TICKS])?),
                bytes: words[span::BYTES],
            })
        };
        let spans = span_records.iter().flat_map(|words| words.chunks(span::WORDS));
        profile.spans = spans.filter_map(span).collect();
        Some(profile)
    }

    /// What to write on a span.
    pub fn label(&self, span: &Span) -> String {
        let activity = &self.activities[span.activity];
        match span.variable {
            Some(variable) => {
                format!("{} {}", self.variables[variable].name, span.operation.name())
            }
            None if span.operation == Operation::Kernel => activity.kernel.clone(),
            None => format!("{} {}", activity.call, activity.place()).trim_end().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    /// The counts are in the program's own memory, where a stray write can reach them.
    #[test]
    fn a_damaged_span_is_left_out() {
        let spans = |start: u64, subject: u64, track: u64| {
            let store = Store::new(None);
            store.append(Kind::Process, &[], &["program"]);
            for kind in [Kind::Track, Kind::Track, Kind::Activity] {
                store.append(kind, &[], &[]);
            }
            let ids = subject | track << 32;
            store.append(Kind::Spans, &[start, 1, 0, ids, Operation::Call as u64], &[]);
            Profile::parse(&store.snapshot()).unwrap().spans.len()
        };
        assert_eq!([spans(0, 3, 2), spans(0, 2, 2), spans(0, 3, 3), spans(!0, 3, 2)], [1, 0, 0, 0]);
    }
}
