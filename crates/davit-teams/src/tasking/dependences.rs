//! The `depend` clauses of one task's children, and the order that follows from them.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use super::task::Task;
use crate::trace::{Key, Subject};

/// libomp's `kmp_depend_info_t`. List items are the same or disjoint, so the address names one.
#[repr(C)]
pub struct Dependence {
    address: usize,
    bytes: usize,
    flags: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    In,
    /// `inoutset`: like `in`, such tasks do not depend on each other.
    Set,
    /// `out`, `inout` and `mutexinoutset`, whose tasks exclude each other by running in order.
    Out,
    AllMemory,
}

impl Dependence {
    fn access(&self) -> Access {
        const IN: u8 = 1;
        const SET: u8 = 8;
        const ALL_MEMORY: u8 = 0x80;
        match (self.flags, self.address) {
            (ALL_MEMORY, _) | (_, usize::MAX) => Access::AllMemory,
            (IN, _) => Access::In,
            (SET, _) => Access::Set,
            _ => Access::Out,
        }
    }
}

/// The list item of `omp_all_memory`, in a tracer's keys.
const ALL_MEMORY: usize = usize::MAX;

impl Dependence {
    /// What a child of `parent` that has it acquires, and what that child releases.
    pub fn keys(&self, parent: &Task) -> ([Key; 3], Key) {
        let [readers, writers] =
            [Subject::Readers, Subject::Writers].map(|it| it.key(parent, self.address));
        let all = Subject::Writers.key(parent, ALL_MEMORY);
        match self.access() {
            Access::In => ([all, writers, writers], readers),
            Access::Set | Access::Out => ([all, writers, readers], writers),
            Access::AllMemory => ([all, all, Subject::Children.key(parent, 0)], all),
        }
    }
}

/// The latest tasks that named one list item.
struct Item {
    access: Access,
    /// They have the same access, and may run together.
    latest: Vec<Arc<Task>>,
    /// What those depend on.
    earlier: Vec<Arc<Task>>,
}

impl Item {
    /// Whether a task with this access may run together with the latest ones.
    fn is_joined_by(&self, access: Access) -> bool {
        access == self.access && access != Access::Out
    }
}

#[derive(Default)]
pub struct Dependences {
    items: BTreeMap<usize, Item>,
    /// The latest task with `omp_all_memory`. It stands for every item that is not listed.
    all_memory: Option<Arc<Task>>,
}

impl Dependences {
    /// The earlier siblings that a task with these dependences must wait for, perhaps with repeats.
    pub fn predecessors(&self, list: &[Dependence]) -> Vec<Arc<Task>> {
        let mut tasks = Vec::new();
        for dependence in list {
            match (dependence.access(), self.items.get(&dependence.address)) {
                (Access::AllMemory, _) => {
                    tasks.extend(
                        self.items.values().flat_map(|item| &item.latest).chain(&self.all_memory),
                    );
                }
                (access, Some(item)) if item.is_joined_by(access) => tasks.extend(&item.earlier),
                (_, Some(item)) => tasks.extend(&item.latest),
                (_, None) => tasks.extend(&self.all_memory),
            }
        }
        tasks.into_iter().filter(|task| !task.is_complete()).cloned().collect()
    }

    /// Notes a task for its later siblings.
    pub fn record(&mut self, task: &Arc<Task>, list: &[Dependence]) {
        if list.iter().any(|dependence| dependence.access() == Access::AllMemory) {
            self.items.clear();
            self.all_memory = Some(Arc::clone(task));
            return;
        }
        for dependence in list {
            let unlisted = || Item {
                access: Access::Out,
                latest: self.all_memory.iter().cloned().collect(),
                earlier: Vec::new(),
            };
            let (item, access) = (
                self.items.entry(dependence.address).or_insert_with(unlisted),
                dependence.access(),
            );
            if !item.is_joined_by(access) {
                item.access = access;
                item.earlier = std::mem::take(&mut item.latest);
            } else if item.latest.len() == item.latest.capacity() {
                // Pruned only when the list would grow, so that the cost for each task is constant.
                item.latest.retain(|task| !task.is_complete());
                item.latest.reserve(item.latest.len());
            }
            item.latest.push(Arc::clone(task));
        }
    }
}
