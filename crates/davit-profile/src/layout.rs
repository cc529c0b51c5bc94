//! The records that a process writes and the command reads. Both are of one build, so the layout
//! has no version.
//!
//! A store is a run of segments, each a run of records that ends at a zero word. A record is a
//! header word, its kind's fixed words, then texts that each end in NUL. Records refer to each
//! other by their position among all records.
#![forbid(unsafe_code)]

pub(crate) const SEGMENT_WORDS: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Text: the program.
    Process = 1,
    /// Texts: the construct or routine, its file, function and kernel, and the device.
    Activity,
    /// Texts: the expression, then any [clues](crate::Clues) to a name that flang has left out: `place:count:object`,
    /// and each `line:column:file`.
    Variable,
    /// Text: the title.
    Track,
    Spans,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Process, Self::Activity, Self::Variable, Self::Track, Self::Spans];

    pub fn words(self) -> usize {
        match self {
            Self::Process => process::WORDS,
            Self::Activity => activity::WORDS,
            Self::Variable => variable::TALLIES + TALLY_WORDS * Measure::COUNT,
            Self::Track => 0,
            Self::Spans => span::WORDS * span::PER_RECORD,
        }
    }
}

pub(crate) mod process {
    pub const ID: usize = 0;
    pub const UNIX_NANOSECONDS: usize = 1;
    pub const TICKS_PER_SECOND: usize = 2;
    pub const IS_INCOMPLETE: usize = 3;
    pub const HAS_USED_GPU: usize = 4;
    pub const WORDS: usize = 5;
}

pub(crate) mod activity {
    pub const LINE: usize = 0;
    pub const COLUMN: usize = 1;
    pub const CALLS: usize = 2;
    pub const TICKS: usize = 3;
    pub const LAUNCHES: usize = 4;
    pub const KERNEL_TICKS: usize = 5;
    pub const SHORTEST_KERNEL: usize = 6;
    pub const LONGEST_KERNEL: usize = 7;
    pub const SPANS_LEFT_OUT: usize = 8;
    pub const IS_NOWAIT: usize = 9;
    pub const NAMES_DEVICE: usize = 10;
    pub const WORDS: usize = 11;
}

pub(crate) mod variable {
    pub const ACTIVITY: usize = 0;
    /// The starts and ends of the first ranges of the host that it stood for; 0 where there is none.
    pub const RANGES: std::ops::Range<usize> = 1..17;
    pub const TALLIES: usize = RANGES.end;
}

pub(crate) mod span {
    pub const START: usize = 0;
    pub const TICKS: usize = 1;
    pub const BYTES: usize = 2;
    /// The activity or variable in the low half, and the track in the high half.
    pub const SUBJECT_AND_TRACK: usize = 3;
    /// Written last; 0 while the place is free.
    pub const OPERATION: usize = 4;
    pub const WORDS: usize = 5;
    pub const PER_RECORD: usize = 400;
}

/// A count, bytes and ticks.
pub(crate) const TALLY_WORDS: usize = 3;

/// What is counted for each variable of each construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Copies to the device.
    Sent,
    /// Copies to the host.
    Fetched,
    /// Fills, copies between devices and stores of attached pointers.
    Other,
    /// Allocations.
    Allocated,
    /// Releases.
    Released,
    /// Copies to the device of bytes that it had, or had when it last held the variable.
    Resent,
    /// Earlier copies to the host, whose bytes were then sent straight back here.
    RoundTrip,
    /// Copies to the host of the bytes that were sent.
    Unchanged,
    /// Copies to the host of the bytes that the last one brought.
    Refetched,
    /// Allocations for what had been released, with the time of that release.
    Reallocated,
    /// Copies that a change on the host called for: one to the device of other bytes than it had, or
    /// one to the host over bytes that the host had changed.
    HostChanged,
    /// Small copies that were no waste.
    Tiny,
}

impl Measure {
    /// How many there are.
    pub const COUNT: usize = Self::Tiny as usize + 1;
}

/// What a span of the timeline shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A construct or routine, from the host's side.
    Call = 1,
    /// A kernel.
    Kernel,
    /// A copy to the device.
    ToDevice,
    /// A copy to the host.
    ToHost,
    /// A fill, or a copy between devices.
    OnDevice,
}

impl Operation {
    /// All of them, in order.
    pub const ALL: [Self; 5] =
        [Self::Call, Self::Kernel, Self::ToDevice, Self::ToHost, Self::OnDevice];

    /// A short name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Kernel => "kernel",
            Self::ToDevice => "to device",
            Self::ToHost => "to host",
            Self::OnDevice => "on device",
        }
    }
}
