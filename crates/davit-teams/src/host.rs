//! What the device runtime needs of the program that embeds it, and the problems that it reports.
#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::{fmt, io};

use crate::settings::{MAX_THREADS, Settings};

/// The embedder's services.
pub trait Host: Sync {
    /// The ICVs for device code that runs outside any region, such as an image's constructors.
    fn default_settings(&self) -> &'static Settings;
    /// Reports a problem and ends the program. For a stack overflow it is called in a signal
    /// handler, and must not allocate before the message is out.
    fn stop(&self, problem: &Problem<'_>, origin: Origin<'_>) -> !;
    /// Reports a problem, once for each construct.
    fn warn(&self, problem: &Problem<'_>, origin: Origin<'_>);
    /// Allocates from an allocator that the host made, and gives 0 if that fails.
    fn allocate(&self, allocator: usize, alignment: usize, bytes: usize) -> usize;
    /// Frees what the host's runtime allocated.
    fn free(&self, address: usize);
    /// Fulfils an event of one of the host's tasks.
    fn fulfill(&self, event: usize);
}

static HOST: OnceLock<&dyn Host> = OnceLock::new();

/// Names the embedder. Call it before any device code runs.
pub fn set_host(host: &'static dyn Host) {
    HOST.get_or_init(|| host);
}

pub(crate) fn host() -> &'static dyn Host {
    *HOST.get().expect("the host is set before an image is bound")
}

/// Which target construct is running.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    /// The address of its `ident_t`, or 0.
    pub site: usize,
    /// Its kernel's name.
    pub kernel: &'a str,
}

/// What a thread waits for. A deadlock's message names the greatest of these, which is the
/// likeliest cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is spelled out in its message")]
pub enum Awaited {
    #[default]
    End,
    Tasks,
    Lock,
    Barrier,
    Ordered,
}

/// Something wrong with a region.
#[derive(Debug)]
pub enum Problem<'a> {
    /// A clause has a negative or absurd value.
    BadSize {
        /// The clause's name.
        clause: &'static str,
        /// Its value.
        value: i32,
    },
    /// A team has fewer threads than `num_threads` asks for.
    FewerThreads {
        /// The clause's value.
        asked: u32,
        /// The team's size.
        given: u32,
    },
    /// A thread has used up a stack of this many bytes.
    StackOverflow(usize),
    /// The system gives no stack of this many bytes.
    NoStack(usize, io::Error),
    /// Every thread of the region waits for another.
    Deadlock {
        /// The wait that is the likeliest cause.
        awaited: Awaited,
        /// The address of that construct's `ident_t`, or 0.
        site: usize,
    },
    /// An `error` directive's message, or a `message` clause's.
    Directive(&'a str),
    /// An allocator with `abort_fb`, or the runtime itself, cannot get this many bytes.
    NoMemory(usize),
    /// The code does what OpenMP, or its compiler's convention, does not allow.
    Misuse(&'static str),
}

impl Problem<'_> {
    /// What to do about it.
    pub fn help(&self) -> &'static str {
        match self {
            Self::BadSize { .. } => "look for an overflow or an unset variable in its expression",
            Self::FewerThreads { .. } => "ask for fewer threads, and more teams instead",
            Self::StackOverflow(_) => {
                "look for endless recursion or a large private array, or raise OMP_STACKSIZE"
            }
            Self::NoStack(..) => {
                "lower OMP_STACKSIZE or the team's size, or raise `ulimit -v` or vm.max_map_count"
            }
            Self::Deadlock { awaited: Awaited::Barrier, .. } => {
                "every thread of a team must meet the same barriers and worksharing constructs, \
                 and none while it holds a lock that the others need"
            }
            Self::Deadlock { awaited: Awaited::Ordered, .. } => {
                "an iteration may wait only for an earlier one that reaches its `source`"
            }
            Self::Deadlock { .. } => "look for a lock that is set twice, or never unset",
            Self::Directive(_) => "the message is the program's own",
            Self::NoMemory(_) => "allocate less, or raise the allocator's pool_size",
            Self::Misuse(_) => "correct the program",
        }
    }
}

impl fmt::Display for Problem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadSize { clause, value: value @ ..0 } => {
                write!(f, "the region asks for {clause}({value}), which is negative")
            }
            Self::BadSize { clause, value } => write!(
                f,
                "the region asks for {clause}({value}), and a team has at most {MAX_THREADS} threads"
            ),
            Self::FewerThreads { asked, given } => {
                write!(f, "the region asks for num_threads({asked}), and its team has {given}")
            }
            Self::StackOverflow(bytes) => write!(
                f,
                "stack overflow: a thread of the region needs more than its {} KiB",
                bytes >> 10
            ),
            Self::NoStack(bytes, cause) => {
                write!(
                    f,
                    "a thread of the region cannot get a stack of {} KiB: {cause}",
                    bytes >> 10
                )
            }
            Self::Deadlock { awaited, .. } => f.write_str(match awaited {
                Awaited::Barrier => "deadlock: some thread of the team can never reach a barrier",
                Awaited::Ordered => "deadlock: an ordered iteration waits for one that never comes",
                Awaited::Lock => "deadlock: a thread waits for a lock that is never released",
                Awaited::Tasks | Awaited::End => "deadlock: the region's tasks wait for each other",
            }),
            Self::Directive(message) => write!(f, "the region reports {message:?}"),
            Self::NoMemory(bytes) => write!(f, "the region cannot allocate {bytes} bytes"),
            Self::Misuse(what) => write!(f, "the region {what}"),
        }
    }
}
