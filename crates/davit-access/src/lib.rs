//! The form in which running code reports its memory accesses and its synchronization.
//!
//! A *source* (the software GPU, or instrumented CPU code) calls a [`Sink`], such as a race
//! detector. The types say nothing of an instruction set, so that one sink can judge every source.
//!
//! A source promises this order of calls:
//!
//! - The calls about one team are made one at a time, in the order in which things happened,
//!   between its [`Event::TeamStart`] and [`Event::TeamEnd`]. Different teams may call at once.
//! - Atomic accesses to one address are reported in the order in which they took effect, so each
//!   reads from the last atomic write that was reported before it.
//! - [`Event::Free`] is reported before the storage can be allocated again.
#![forbid(unsafe_code)]

/// One thread of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    /// The number of its team (a block, in CUDA's terms), from 0.
    pub team: u64,
    /// Its number in the team, from 0.
    pub index: u32,
}

/// A place in the code. Only the source can turn it into a file and line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(pub u64);

/// Who shares an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The address means the same storage to every thread.
    Global,
    /// Each team has its own storage at the address.
    Team,
    /// Each thread has its own storage at the address.
    Private,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// A load, or a compare-and-swap that failed.
    Read,
    /// A store.
    Write,
    /// A read and a write in one indivisible step.
    Update,
}

/// A memory order, as in C++.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Orders nothing else.
    Relaxed,
    /// Later accesses stay after it.
    Acquire,
    /// Earlier accesses stay before it.
    Release,
    /// Both of those.
    AcquireRelease,
    /// Both, and in one total order with all others of its kind.
    Sequential,
}

/// The threads for which an atomic access or a fence counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    /// Those of the same team.
    Team,
    /// Those of the same device.
    Device,
    /// All, the host's too.
    System,
}

/// How an atomic access or a fence synchronizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Atomicity {
    /// What it orders.
    pub order: Order,
    /// For whom.
    pub scope: Scope,
}

/// One access by one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Who made it.
    pub thread: Thread,
    /// Where in the code.
    pub site: Site,
    /// Who shares the address.
    pub space: Space,
    /// The first byte.
    pub address: u64,
    /// How many bytes.
    pub bytes: u32,
    /// What it does.
    pub kind: AccessKind,
    /// `None` for a plain access.
    pub atomicity: Option<Atomicity>,
    /// Whether it is a step of an atomic operation that may be meant for only some of the bytes. Such a
    /// step can be a plain load.
    pub may_be_narrower: bool,
}

/// Something that orders accesses, or that begins or ends the life of storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Event<'a> {
    /// A team of `threads` threads starts, with new team and private storage.
    TeamStart { team: u64, threads: u32 },
    /// All threads of the team have ended. A team that a fault cuts short has no such event.
    TeamEnd { team: u64 },
    /// The threads (indices in the team) arrive at a barrier. Each releases all that it has done.
    Arrive { team: u64, barrier: u32, threads: &'a [u32], site: Site },
    /// The barrier opens. These threads acquire what was released at it since it last opened.
    Depart { team: u64, barrier: u32, threads: &'a [u32] },
    /// A few threads of a team meet, as in a warp: each acquires all that the others have done.
    Meet { team: u64, threads: &'a [u32], site: Site },
    /// A memory fence.
    Fence { thread: Thread, atomicity: Atomicity, site: Site },
    /// The thread got new global storage.
    Allocate { thread: Thread, address: u64, bytes: u64, site: Site },
    /// The thread gave global storage back.
    Free { thread: Thread, address: u64, bytes: u64, site: Site },
}

/// A variable or an allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// The variable's name, if the code has one for it.
    pub name: Option<String>,
    /// Who shares it.
    pub space: Space,
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
}

/// What a sink may ask about the accesses in hand. The answers are costly, so it asks only when it
/// has something to report.
pub trait Context {
    /// The calls that led to the accesses, innermost first.
    fn callers(&self) -> Vec<Site>;

    /// The object that holds an address.
    fn object(&self, space: Space, address: u64) -> Option<Object>;
}

/// Receives what running code does.
pub trait Sink: Sync {
    /// Accesses that were just made, all at one site and in one team. They are not ordered with
    /// each other, except that atomic ones took effect in the order given.
    fn accesses(&self, accesses: &[Access], context: &dyn Context);

    /// Anything else.
    fn event(&self, event: Event<'_>);
}
