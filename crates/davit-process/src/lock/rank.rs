//! The one table of the order in which locks nest, and the check of it in debug builds.

use std::cell::Cell;
use std::marker::PhantomData;

/// A lock's place in the order. A thread may wait only for a lock that comes later in this list than
/// every lock that it holds, so no two threads can wait for each other.
///
/// [`Loader`](Self::Loader), [`UserCode`](Self::UserCode) and [`Driver`](Self::Driver) are not locks
/// of davit's, but code that may block for long or call back in. Only the locks listed before one of
/// them may be held on the way into it; see [`may_enter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Outside the order, and not checked. A lock of this rank says why it cannot deadlock.
    Unordered,
    /// `dlopen`, `dlsym`, `dladdr` and `dlclose`. The system loader holds its own lock while it runs a
    /// library's constructors, and those may offload and so take any of ours.
    Loader,
    /// The last steps of loading one image, which other threads that need the image wait for.
    ImageLoad,
    /// The variables that a device's images share. It makes regions take turns, so it is held across
    /// their kernels.
    SharedVariables,
    /// A kernel, a host function or an RPC callback.
    UserCode,
    /// The recorder's state, under which it copies device memory to a file.
    Recorder,
    /// The profiler's list of queued work, under which it asks events for their times.
    ProfiledQueues,
    /// Set-up that has to be one step with its driver call: pinning a range, or setting limits.
    DeviceSetUp,
    /// A call into a backend. A GPU's driver may wait for running kernels in any call.
    Driver,
    /// liboffload's tables of handles.
    Handles,
    /// The registry of OpenMP modules, which maps and unmaps their variables.
    Registry,
    /// Whether a module's library may be unloaded, which is held off while its images are read.
    ModuleImages,
    /// The memory that `omp_target_alloc` has handed out on a device.
    ExplicitMemory,
    /// The shards of a mapping table. A thread takes several, lowest first.
    MappingShard,
    /// A queue's tickets. Work gets its ticket and notes its buffers in one step.
    Queue,
    /// The unfinished work on a buffer. A thread takes several, in order of address.
    BufferUsage,
    /// The connection between a checked program and a worker. It is the checked device's driver.
    CheckSession,
    /// What a backend keeps alive for a driver: fill patterns, pinned ranges, a context.
    BackendResources,
    /// A Level Zero command list, to which one thread appends at a time.
    CommandList,
    /// One driver object that is not thread-safe, such as a kernel with its arguments, or a pool of them.
    BackendObject,
    /// The atomic accesses of a PTX launch, each of which is one step with its report to a checker.
    AtomicOrder,
    /// A walk of the system loader's list of objects, as `dl_iterate_phdr` makes.
    LoaderList,
    /// Any lock that guards plain data, under which nothing else is locked or called.
    Leaf,
    /// `davit check`'s ledger. Its `free` takes this lock, and memory is freed under all the others.
    CheckLedger,
}

const RANK_COUNT: usize = Rank::CheckLedger as usize + 1;

struct ThreadLocks {
    /// How many locks of each rank the thread holds, with that rank. Counts rather than a stack,
    /// since guards are dropped in any order.
    ///
    /// The coroutines of the CPU device share their thread's counts. That is as it should be: one that
    /// switches stacks with a lock held leaves the others to wait for their own thread.
    held: [Cell<(u32, Rank)>; RANK_COUNT],
    is_checked: Cell<bool>,
}

thread_local! {
    // It has no destructor, since registering one would take the system loader's lock.
    static LOCKS: ThreadLocks = const {
        ThreadLocks {
            held: [const { Cell::new((0, Rank::Unordered)) }; _],
            is_checked: Cell::new(true),
        }
    };
}

/// In debug builds, panics if this thread holds a lock that forbids waiting for something of this rank.
#[inline(always)]
#[track_caller]
pub fn may_enter(rank: Rank) {
    if cfg!(debug_assertions) && rank != Rank::Unordered {
        check(rank);
    }
}

#[track_caller]
fn check(wanted: Rank) {
    let may_repeat = matches!(wanted, Rank::MappingShard | Rank::BufferUsage);
    let first_forbidden = wanted as usize + usize::from(may_repeat);
    let conflict = LOCKS.with(|locks| {
        let mut later = locks.held[first_forbidden..].iter().map(Cell::get);
        later.find(|&(count, _)| count > 0 && locks.is_checked.get())
    });
    // A second panic would abort, and hide the first.
    if let Some((_, held)) = conflict.filter(|_| !std::thread::panicking()) {
        panic!("wrong order of locks: {wanted:?} while this thread holds {held:?}");
    }
}

/// Turns this thread's checks on or off. They are off while it takes every lock for `fork`, and once
/// it is ending the process after an error.
pub(crate) fn set_checked(is_checked: bool) {
    if cfg!(debug_assertions) {
        LOCKS.with(|locks| locks.is_checked.set(is_checked));
    }
}

/// The fact that this thread holds a lock of some rank. A lock that is not one of this module's keeps
/// one in its guard. In release builds it has no size and does nothing.
#[must_use]
pub struct Holding {
    #[cfg(debug_assertions)]
    rank: Rank,
    on_one_thread: PhantomData<*const ()>,
}

impl Holding {
    /// Call it before waiting for the lock. It checks the order, as [`may_enter`] does.
    #[inline(always)]
    #[track_caller]
    pub fn new(rank: Rank) -> Self {
        may_enter(rank);
        Self::without_waiting(rank)
    }

    /// For a lock that was taken by trying, which cannot deadlock in any order.
    #[inline(always)]
    pub fn without_waiting(rank: Rank) -> Self {
        if cfg!(debug_assertions) {
            count(rank, 1);
        }
        Self {
            #[cfg(debug_assertions)]
            rank,
            on_one_thread: PhantomData,
        }
    }
}

#[cfg(debug_assertions)]
impl Drop for Holding {
    #[inline]
    fn drop(&mut self) {
        count(self.rank, -1);
    }
}

#[inline]
fn count(rank: Rank, change: i32) {
    LOCKS.with(|locks| {
        locks.held[rank as usize].update(|(count, _)| (count.wrapping_add_signed(change), rank));
    });
}
