//! The state of loops whose threads must know of each other's progress.
#![forbid(unsafe_code)]

use std::cell::RefMut;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use davit_process::lock::Mutex;

use super::Thread;

/// What the threads of a team share for one loop.
#[derive(Default)]
pub struct Workshare {
    /// The first iteration that no thread has claimed.
    pub next: AtomicU64,
    /// The iteration that may enter its `ordered` region.
    pub turn: AtomicU64,
    /// In a doacross loop, a bit for each iteration that has passed its `source`.
    pub posted: Box<[AtomicU64]>,
}

/// A team's loops that some thread has begun and another has yet to. With `nowait`, a thread may be
/// any number of loops ahead.
#[derive(Default)]
pub(super) struct Workshares(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    /// How many loops came before the first in the list.
    first: u64,
    /// Each with the number of threads that have yet to begin it.
    loops: VecDeque<(Arc<Workshare>, u32)>,
}

/// How the iterations of a dispatched loop are given out.
#[derive(Clone, Copy)]
pub enum Sharing {
    /// With the number of chunks that this thread has had.
    Static {
        round: u64,
    },
    Dynamic,
    Guided,
}

/// One thread's place in a loop that asks the runtime for each chunk.
pub struct Dispatch {
    /// The loop variable's first value and step, widened.
    pub first: u64,
    pub step: u64,
    pub iterations: u64,
    pub sharing: Sharing,
    pub chunk: u64,
    /// `None` in a team of one.
    pub shared: Option<Arc<Workshare>>,
    /// The rest of its chunk, kept up to date only in an `ordered` loop.
    pub current: Range<u64>,
}

/// One thread's view of a doacross loop nest.
pub struct Doacross {
    /// The iterations of each loop, from the outermost.
    pub extents: Vec<u64>,
    pub shared: Arc<Workshare>,
}

#[derive(Default)]
pub struct Loops {
    /// How many workshares the thread has begun.
    begun: u64,
    pub dispatch: Option<Dispatch>,
    pub doacross: Option<Doacross>,
    /// In a loop of flang's that may be `ordered`, the first iteration of the thread's chunk.
    pub unmarked: Option<(Arc<Workshare>, u64)>,
}

impl Thread<'_> {
    /// It must not be held across a wait or a call into an image.
    pub fn loops(&self) -> RefMut<'_, Loops> {
        self.loops.get_or_init(Box::default).borrow_mut()
    }

    /// The state of its next loop. Threads meet their loops in the same order, and the first to meet
    /// one makes it.
    pub fn begin_workshare(&self, make: impl FnOnce() -> Workshare) -> Arc<Workshare> {
        let (size, mut loops) = (self.team_size_for_loop(), self.loops());
        let mut pending = self.team.workshares.get_or_init(Box::default).0.lock();
        let position = (loops.begun - pending.first) as usize;
        loops.begun += 1;
        if position == pending.loops.len() {
            pending.loops.push_back((Arc::new(make()), size));
        }
        let (shared, absent) = &mut pending.loops[position];
        let shared = Arc::clone(shared);
        *absent -= 1;
        // Only the oldest can have been begun by all.
        if *absent == 0 {
            pending.loops.pop_front();
            pending.first += 1;
        }
        shared
    }
}
