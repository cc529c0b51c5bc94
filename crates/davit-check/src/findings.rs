//! What a checked process tells the `davit` command. Records hold facts; the command supplies the words.
#![forbid(unsafe_code)]

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The journal's first counters. That of each finding follows, at its `id`.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Regions that ran on a device.
    Regions,
    /// Those whose accesses were inspected.
    Watched,
    /// Those that ran on the software GPU.
    Emulated,
    /// Those that ran on a CPU device, and were instrumented.
    Instrumented,
    /// Those of them in which some iterations shared a thread.
    Merged,
    /// Regions in which a lock of LLVM's device runtime let two threads in.
    BrokenLocks,
    /// Constructs that were meant for a device, and ran on the host.
    FellBack,
    /// Constructs and allocations.
    DataOperations,
    /// Not 0 under `unified_shared_memory`.
    Unified,
    /// Not 0 if the process was ended at a finding.
    Stopped,
    /// The length of all records, whether or not there was room for them.
    RecordedBytes,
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

impl Actor {
    /// In place of a thread's number: an explicit task, which any thread of the team may run.
    pub const TASK: u32 = u32::MAX;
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

/// What two threads do to one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// Each reads it and then writes it.
    Update,
    /// Each writes it before it reads it, if it does.
    Overwrite,
    /// One reads what the other writes.
    Exchange,
}

/// Two accesses of device code that nothing orders. The record has the later one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    /// Where they meet.
    pub offset: usize,
    /// What that is a part of, unless it is the subject.
    pub storage: Option<Unmapped>,
    /// What they do.
    pub pattern: Pattern,
    /// The earlier access.
    pub other: DeviceAccess,
    /// Whether the earlier and the later one write.
    pub writes: [bool; 2],
    /// Whether both only ever stored the value that the other did.
    pub is_same_value: bool,
    /// Whether the later one holds a lock, or is in a `critical` construct.
    pub is_locked: bool,
    /// Whether a lock orders the two only because this run gave both to one team.
    pub is_only_possible: bool,
    /// Whether the earlier one is in a deferred region that nothing orders with this one.
    pub is_in_another_region: bool,
    /// Whether each team runs the one iteration that has its number.
    pub teams_are_iterations: bool,
}

/// What collides with a `nowait` construct that the program has not waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Conflict {
    /// The host reads or writes what it copies.
    Host { is_write: bool },
    /// A mapping that its kernel changes is copied back and ended.
    Unmapping,
    /// Another construct moves or uses the same data.
    Construct,
}

/// What went wrong. Offsets count bytes from the start of the subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Fault {
    /// The device followed a host pointer: the one named, or the one stored in the subject at
    /// `inside`. Otherwise the subject is an earlier mapping of what it points to.
    UnmappedPointer { pointer: Option<String>, inside: Option<usize>, is_write: bool },
    /// The device called the host's address of a function, by way of a pointer as above.
    HostFunction { pointer: Option<String>, inside: Option<usize> },
    /// The device called a routine of the host's libraries.
    HostOnlyCall { name: String },
    /// An item moves more bytes than its host allocation has from there on.
    PastHostBlock { by: Option<String>, bytes: usize, available: usize },
    /// A data race in device code.
    Race(Box<Race>),
    /// A lock of LLVM's device runtime let two threads in. It is only counted.
    BrokenLock,
    /// A race with the construct at `deferred`.
    Unordered { conflict: Conflict, offset: usize, deferred: Origin },
    /// The host read what the device had changed since.
    StaleHostRead { offset: usize },
    /// A copy to the host replaced what only the host had changed.
    HostChangeLost { offset: usize },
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
    /// The same, as a worker reports it. `was_used` says that a kernel read it after its last write.
    Ended { offset: usize, was_used: bool, is_scratch: bool },
    /// A transfer replaced results that the host never got.
    Overwritten { offset: usize },
    /// The device read what nothing had written. Unless it `is_used`, the value may have been dropped.
    UnwrittenRead { offset: usize, is_used: bool },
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
    /// The function that its host storage belongs to returned.
    OutOfScope,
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

/// An array as Fortran sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The size of an element.
    pub element_bytes: usize,
    /// Each dimension's lower bound and, if it is known, its extent. The first varies fastest.
    pub bounds: Vec<(isize, Option<usize>)>,
}

/// The device storage that a finding is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// The list item that stands for it.
    pub expression: Option<String>,
    /// Where its name may be, if the compiler has left that out.
    pub declared: Origin,
    /// Then also its place among the large parameters of the region that mapped it, and their number.
    pub parameter: Option<[usize; 2]>,
    /// Its size.
    pub bytes: usize,
    /// How far into its array or struct it starts.
    pub start: usize,
    /// What its Fortran descriptor says, if it has one.
    pub shape: Option<Shape>,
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
    /// The host's stack in that construct.
    pub callers: Origin,
    /// The thread of the region that made it.
    pub actor: Option<Actor>,
}
