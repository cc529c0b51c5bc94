//! A task as a node: its parent, its children, and the tasks that depend on it.
#![forbid(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use davit_process::lock::Mutex;
use davit_process::pool::WAITERS;

use super::block::Block;
use super::group::TaskGroup;
use super::queues::Queues;
use crate::settings::Icvs;
use crate::trace::{self, Event};

/// An explicit task, or an implicit one that has children.
#[derive(Default)]
pub struct Task {
    parent: Option<Arc<Task>>,
    depth: usize,
    incomplete_children: AtomicUsize,
    pub explicit: Option<Explicit>,
}

/// What only an explicit task has.
pub struct Explicit {
    pub block: Block,
    pub icvs: Icvs,
    pub is_final: bool,
    pub has_destructor: bool,
    /// The innermost taskgroup where it was created.
    pub group: Option<Arc<TaskGroup>>,
    /// An untied task is compiled in parts, and asks for the next by submitting itself again.
    pub wants_next_part: AtomicBool,
    pub queues: Arc<Queues>,
    /// The queue that it goes to once it is ready.
    pub home: usize,
    /// Its incomplete predecessors, and one more until it is submitted.
    blockers: AtomicU32,
    /// What must still end: 1 for its body, and 1 for the event of a `detach` clause.
    unfinished: AtomicU32,
    /// `None` once it is complete.
    successors: Mutex<Option<Vec<Arc<Task>>>>,
}

impl Explicit {
    pub fn new(block: Block, icvs: Icvs, queues: Arc<Queues>, home: usize) -> Self {
        Self {
            block,
            icvs,
            is_final: false,
            has_destructor: false,
            group: None,
            wants_next_part: false.into(),
            queues,
            home,
            blockers: 1.into(),
            unfinished: 1.into(),
            successors: Mutex::leaf(Some(Vec::new())),
        }
    }
}

impl Task {
    /// A child, which counts as incomplete from now on for its parent, its group and its team.
    pub fn child_of(parent: &Arc<Self>, explicit: Explicit) -> Arc<Self> {
        parent.incomplete_children.fetch_add(1, Relaxed);
        if let Some(group) = &explicit.group {
            group.incomplete.fetch_add(1, Relaxed);
        }
        explicit.queues.incomplete.fetch_add(1, Relaxed);
        Arc::new(Self {
            parent: Some(Arc::clone(parent)),
            depth: parent.depth + 1,
            incomplete_children: 0.into(),
            explicit: Some(explicit),
        })
    }

    /// For a task that came from `child_of`.
    pub fn body(&self) -> &Explicit {
        self.explicit.as_ref().expect("an implicit task is never queued, run or depended on")
    }

    pub fn descends_from(&self, ancestor: &Self) -> bool {
        let mut line = std::iter::successors(self.parent.as_deref(), |task| task.parent.as_deref());
        line.find(|task| task.depth <= ancestor.depth).is_some_and(|it| std::ptr::eq(it, ancestor))
    }

    pub fn has_incomplete_children(&self) -> bool {
        self.incomplete_children.load(Acquire) > 0
    }

    pub fn is_complete(&self) -> bool {
        self.body().unfinished.load(Acquire) == 0
    }

    /// Keeps a task that has not been submitted from starting before another is complete.
    pub fn depend_on(self: &Arc<Self>, predecessor: &Self) {
        if let Some(successors) = &mut *predecessor.body().successors.lock() {
            self.body().blockers.fetch_add(1, Relaxed);
            successors.push(Arc::clone(self));
        }
    }

    /// Removes one reason why it cannot start, and says whether that was the last.
    pub fn unblock(&self) -> bool {
        self.body().blockers.fetch_sub(1, AcqRel) == 1
    }

    /// Makes it need one more call of `finish`, for the event of a `detach` clause.
    pub fn detach(&self) {
        self.body().unfinished.fetch_add(1, Relaxed);
    }

    /// Notes that its body has ended or its event is fulfilled. The last of those completes it.
    pub fn finish(&self) {
        let Explicit { unfinished, successors, group, queues, .. } = self.body();
        trace::emit(|| Event::FinishTask { task: trace::address(self) });
        if unfinished.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let successors = successors.lock().take();
        for successor in successors.into_iter().flatten().filter(|it| it.unblock()) {
            queues.push(successor);
        }
        if let Some(parent) = &self.parent {
            parent.incomplete_children.fetch_sub(1, Release);
        }
        if let Some(group) = group {
            group.incomplete.fetch_sub(1, Release);
        }
        queues.incomplete.fetch_sub(1, Release);
        WAITERS.notify_all();
    }
}

impl Drop for Task {
    /// Frees the ancestors in a loop. Recursion would overflow if each of a million tasks created
    /// the next.
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut parent) = next.and_then(Arc::into_inner) {
            next = parent.parent.take();
        }
    }
}
