//! The data environment of the task that a thread is running.
#![forbid(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::sync::Arc;

use crate::settings::Icvs;
use crate::tasking::{Dependences, Explicit, Task, TaskGroup};

/// One task's ICVs, children and taskgroups. Only the thread that runs the task reaches it.
/// What most tasks never need is made on first use.
pub struct Frame {
    icvs: Cell<Icvs>,
    task: OnceCell<Arc<Task>>,
    details: OnceCell<Box<RefCell<Details>>>,
}

#[derive(Default)]
pub struct Details {
    /// The innermost taskgroup around the code that is running.
    pub group: Option<Arc<TaskGroup>>,
    /// The `depend` clauses of its children.
    pub dependences: Dependences,
    /// The address and the nesting count of each nestable lock that it owns.
    pub nested_locks: Vec<(usize, u32)>,
}

impl Frame {
    #[inline(always)]
    pub fn implicit(icvs: Icvs) -> Self {
        Self { icvs: icvs.into(), task: OnceCell::new(), details: OnceCell::new() }
    }

    pub fn of(task: Arc<Task>) -> Self {
        Self { icvs: task.body().icvs.into(), task: task.into(), details: OnceCell::new() }
    }

    /// Its node in the graph of tasks. An implicit task gets one when it first needs it.
    pub fn task(&self) -> &Arc<Task> {
        self.task.get_or_init(Arc::default)
    }

    pub fn explicit(&self) -> Option<&Explicit> {
        self.task.get()?.explicit.as_ref()
    }

    /// Whether it has had no children, taskgroups or nestable locks, and has changed no ICV.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.task.get().is_none() && self.details.get().is_none()
    }

    pub fn is_final(&self) -> bool {
        self.explicit().is_some_and(|task| task.is_final)
    }

    /// It must not be held across a wait or a call into an image.
    pub fn details(&self) -> RefMut<'_, Details> {
        let new = || Box::new(Details { group: self.group(), ..Details::default() }.into());
        self.details.get_or_init(new).borrow_mut()
    }

    pub fn group(&self) -> Option<Arc<TaskGroup>> {
        match self.details.get() {
            Some(details) => details.borrow().group.clone(),
            None => self.explicit()?.group.clone(),
        }
    }

    /// For when all its children are complete.
    pub fn forget_dependences(&self) {
        if let Some(details) = self.details.get() {
            details.borrow_mut().dependences = Dependences::default();
        }
    }

    #[inline(always)]
    pub fn icvs(&self) -> Icvs {
        self.icvs.get()
    }

    pub fn change_icvs(&self, change: impl FnOnce(&mut Icvs)) {
        let mut icvs = self.icvs.get();
        change(&mut icvs);
        self.icvs.set(icvs);
        // Having a node makes `is_plain` false, so that no later team inherits the change.
        self.task();
    }
}
