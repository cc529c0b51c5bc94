//! A team's tasks that are ready to run: a queue for each core, from which the others steal.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use davit_process::lock::Mutex;
use davit_process::pool::WAITERS;

use super::task::Task;

/// With this many tasks waiting, their creator runs the next one itself, which bounds their memory.
const FULL: usize = 256;

#[derive(Default)]
#[repr(align(128))]
struct Queue(Mutex<VecDeque<Arc<Task>>>);

pub struct Queues {
    queues: Box<[Queue]>,
    pub(super) incomplete: AtomicUsize,
    pushes: AtomicU64,
}

impl Queues {
    pub fn new(count: u32) -> Self {
        let queues = (0..count).map(|_| Queue::default()).collect();
        Self { queues, incomplete: 0.into(), pushes: 0.into() }
    }

    /// The queue of a thread. Threads that share a core are neighbours, and share one.
    pub fn home_of(&self, thread: u32, threads: u32) -> usize {
        thread as usize * self.queues.len() / threads as usize
    }

    pub fn is_full(&self, home: usize) -> bool {
        self.queues[home].0.lock().len() >= FULL
    }

    pub fn push(&self, task: Arc<Task>) {
        self.queues[task.body().home].0.lock().push_back(task);
        self.pushes.fetch_add(1, Release);
        WAITERS.notify_all();
    }

    /// It changes whenever `take` may have something new to give.
    #[inline]
    pub fn version(&self) -> u64 {
        self.pushes.load(Acquire)
    }

    /// The newest task of the thread's own queue, or else the oldest of another. With an ancestor, only
    /// its descendants count: OpenMP's scheduling constraint, without which a task could wait for a lock
    /// that a task below it on the same stack holds.
    pub fn take(&self, home: usize, ancestor: Option<&Task>) -> Option<Arc<Task>> {
        let is_allowed = |task: &Arc<Task>| ancestor.is_none_or(|it| task.descends_from(it));
        (home..self.queues.len()).chain(0..home).find_map(|index| {
            let mut queue = self.queues[index].0.lock();
            let mut tasks = queue.iter();
            let position = if index == home {
                tasks.rposition(is_allowed)
            } else {
                tasks.position(is_allowed)
            };
            queue.remove(position?)
        })
    }

    /// Whether every task that the team has created is complete.
    #[inline]
    pub fn is_drained(&self) -> bool {
        self.incomplete.load(Acquire) == 0
    }
}
