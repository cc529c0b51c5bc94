//! What a checked process leaves for the `davit` command: a journal, which survives any crash.
//!
//! A journal is a table of counters, which the process keeps mapped, followed by one record for
//! each distinct finding. Records hold facts; the command supplies the words.
#![forbid(unsafe_code)]

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How journals' names end.
pub const EXTENSION: &str = "journal";
/// The size of the table. A finding's counter is at its `id`.
pub(crate) const COUNTERS: usize = 4096;

/// The counters at the start of the table.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Regions that ran on a device.
    Regions,
    /// Those whose accesses were inspected.
    Watched,
    /// Those that ran on the software GPU.
    Emulated,
    /// Constructs and allocations.
    DataOperations,
    /// Not 0 under `unified_shared_memory`.
    Unified,
    /// Not 0 if the process was ended at a finding.
    Stopped,
    /// Distinct findings, whether or not the table had room for them.
    Findings,
}

pub(crate) const FIRST_ID: usize = Counter::Findings as usize + 1;

/// An instruction or a datum in an executable, a library or a device image.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The file's path.
    pub object: String,
    /// The address that it was linked at.
    pub offset: usize,
}

/// A place in the source, for code that has no debug information in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// The symbol of the function.
    pub function: Option<String>,
    /// The file's path.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, or 0 if it is not known.
    pub column: u32,
}

/// A thread of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    /// The number of its team.
    pub team: u64,
    /// Its number in the team.
    pub thread: u32,
}

/// An access by device code, or whatever else it did wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceAccess {
    /// Where.
    pub origin: Origin,
    /// By whom, if that is known.
    pub actor: Option<Actor>,
}

/// Who shares device storage that is neither a mapping nor a result of `omp_target_alloc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sharing {
    /// It is a variable of the image, or comes from `malloc` in a region.
    Device,
    /// A team's shared memory.
    Team,
    /// One thread's stack.
    Thread,
}

/// Such storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unmapped {
    /// Who shares it.
    pub sharing: Sharing,
    /// Its symbol, which the compiler may have made up.
    pub symbol: Option<String>,
    /// Its size, or 0 if that is not known.
    pub bytes: usize,
}

/// Where the program did something.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Origin {
    /// The program does not say.
    #[default]
    Unknown,
    /// A directive, in the file that `object` was built from.
    Construct { file: String, line: u32, column: u32, object: String },
    /// A stack, innermost frame first.
    Code { frames: Vec<Frame> },
    /// A stack of the software GPU, innermost first.
    Lines { lines: Vec<SourceLine> },
}

/// What went wrong. Offsets count bytes from the start of the subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Fault {
    /// The device followed a host pointer: the one named, or the one stored in the subject at
    /// `inside`. Otherwise the subject is an earlier mapping of what it points to.
    UnmappedPointer { pointer: Option<String>, inside: Option<usize>, is_write: bool },
    /// The device went for storage that only device `owner` has.
    WrongDevice { owner: usize, is_write: bool },
    /// An access or a copy went outside the subject.
    OutOfBounds { offset: isize, is_write: bool },
    /// An access went outside storage that the host knows nothing of, or came after its end.
    Overrun { storage: Unmapped, offset: isize, is_write: bool, is_freed: bool },
    /// The subject had ended.
    UseAfterUnmap { is_write: bool },
    /// The host dereferenced a device address.
    HostAccess { is_write: bool },
    /// The device read what the host had changed since.
    StaleRead { offset: usize },
    /// The mapping ended with results that the host never got.
    Discarded { offset: usize },
    /// A transfer replaced results that the host never got.
    Overwritten { offset: usize },
    /// The device read what nothing had written.
    UnwrittenRead { offset: usize },
    /// Storage that nothing had written was copied to the host; these are the first runs.
    UnwrittenCopy { runs: Vec<Range<usize>> },
    /// The subject's host storage was freed.
    FreedWhileMapped,
    /// The mapping of freed storage was used, for the item `by`.
    FreedAndReused { by: Option<String> },
    /// The item `by` overlaps the subject without being within it.
    Extended { by: Option<String>, bytes: usize, moves_data: bool },
    /// The subject remained at exit, with this reference count.
    Leaked { count: u64 },
    /// `omp_target_free` got no live allocation of its device. The subject is on `owner`.
    BadFree { offset: isize, owner: usize, has_ended: bool },
    /// A copy routine was given an address that is not its device's.
    BadCopy { address: usize },
    /// Device code ended by a signal.
    Crash { signal: i32, address: Option<usize> },
    /// The software GPU stopped at something that a GPU would stop at.
    Trap { message: String },
    /// A thread of the team is not at the barrier: it has ended, or is at another.
    DivergentBarrier { absent: u32, has_exited: bool },
    /// No thread can go on. One of them waits in this way.
    Deadlock { waits_in_a_loop: bool },
    /// The runtime refused a construct.
    Refused { message: String },
}

/// An event in the life of device storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Action {
    /// A construct made the mapping, with these bits of a map type.
    Mapped { map_type: u16 },
    /// It is a `declare target` variable.
    Loaded,
    /// A data construct found it, and added a reference.
    Retained,
    /// A region used it.
    Used,
    /// A data construct dropped a reference, but not the last.
    Released,
    /// Data went to the device.
    CopiedIn,
    /// Data went to the host.
    CopiedOut,
    /// The mapping ended.
    Unmapped,
    /// Its host storage was freed.
    HostFreed,
    /// `omp_target_alloc` made it.
    Allocated,
    /// `omp_target_free` ended it.
    Freed,
}

/// One line of a history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// What happened.
    pub action: Action,
    /// Where.
    pub origin: Origin,
    /// How often.
    pub times: u64,
}

/// The device storage that a finding is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// The list item that stands for it.
    pub expression: Option<String>,
    /// Where its name may be, if the compiler has left that out.
    pub declared: Origin,
    /// Its size.
    pub bytes: usize,
    /// How far into its array or struct it starts.
    pub start: usize,
    /// Oldest first. It is empty for a region's private copy.
    pub history: Vec<HistoryEntry>,
}

/// The first occurrence of a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The position of its counter.
    pub id: usize,
    /// What went wrong.
    pub fault: Fault,
    /// The device's number.
    pub device: usize,
    /// The storage concerned.
    pub subject: Option<Subject>,
    /// The construct that was running.
    pub construct: Origin,
    /// The symbol of the region that was running.
    pub kernel: Option<String>,
    /// The access or the call at fault.
    pub access: Origin,
    /// The thread of the region that made it.
    pub actor: Option<Actor>,
}

/// The contents of a journal.
pub struct Journal {
    counters: Vec<u64>,
    /// In the order in which they were found.
    pub records: Vec<Record>,
}

impl Journal {
    /// Reads as much as is whole.
    pub fn parse(bytes: &[u8]) -> Self {
        let (table, mut rest) = bytes.split_at(bytes.len().min(COUNTERS * size_of::<u64>()));
        let mut counters =
            Vec::from_iter(table.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        counters.resize(COUNTERS, 0);
        let mut records = Vec::new();
        while let Ok((record, after)) = postcard::take_from_bytes(rest) {
            records.push(record);
            rest = after;
        }
        Self { counters, records }
    }

    /// The value of a counter.
    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize]
    }

    /// How often a finding was seen.
    pub fn count(&self, record: &Record) -> u64 {
        self.counters.get(record.id).map_or(1, |&count| count.max(1))
    }
}
