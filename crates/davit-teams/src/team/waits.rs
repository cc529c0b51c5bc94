//! Task scheduling points: a thread runs its team's tasks while it waits for anything of the team's.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use davit_process::pool::{self, WAITERS};

use super::{Frame, Thread};
use crate::host::Awaited;
use crate::sync::Arrival;
use crate::tasking::{Queues, Task};
use crate::trace::{self, Event, Subject};

impl Thread<'_> {
    /// Its team's queues, and which of them is its own.
    pub fn queues(&self) -> (&Arc<Queues>, usize) {
        let size = self.team_size();
        let queues =
            self.team.queues.get_or_init(|| Arc::new(Queues::new(size.min(pool::width()))));
        (queues, queues.home_of(self.number, size))
    }

    /// Whether the innermost taskgroup around a task, or the whole region, has been cancelled.
    pub fn is_cancelled(&self, task: &Task) -> bool {
        let mut groups = task.body().group.iter().flat_map(|group| group.and_outer());
        self.team.settings().allows_cancellation
            && (self.team.is_cancelled.load(Relaxed)
                || groups.any(|it| it.is_cancelled.load(Relaxed)))
    }

    /// Tells a tracer that the running task may use data that is kept for each thread. Those that one
    /// thread runs do not race on that.
    #[inline]
    pub fn trace_own_data(&self) {
        if trace::is_on() && self.team.has_created_tasks() {
            let key = Subject::ThreadsOwn.key(self.team, self.number as usize);
            trace::emit(|| Event::Hold { key });
        }
    }

    /// Runs a task that is ready, and that no other thread has.
    pub fn run_task(&self, task: Arc<Task>) {
        task.body().wants_next_part.store(!self.is_cancelled(&task), Relaxed);
        let frame = Frame::of(task);
        // SAFETY: the frame is swapped out again before it ends.
        let outer = unsafe { self.swap_frame(Some(NonNull::from(&frame))) };
        let (task, stack) = (trace::address(&**frame.task()), self.carrier.free_stack());
        trace::apart(|| Event::StartTask { task, stack }, || self.end_task());
        // SAFETY: the outer frame's own call is still under way.
        unsafe { self.swap_frame(outer) };
    }

    /// Runs the parts that the running explicit task has yet to run, and ends it.
    pub fn end_task(&self) {
        let task = self.frame().task();
        let body = task.body();
        // SAFETY: the task was submitted, so it is filled in, and only this thread runs it.
        unsafe {
            while body.wants_next_part.swap(false, Relaxed) {
                body.block.run();
            }
            if body.has_destructor {
                body.block.destroy_private_variables();
            }
        }
        task.finish();
    }

    /// Runs one task that is ready, if there is one. With an ancestor, only its descendants count.
    #[inline]
    pub fn run_ready_task(&self, ancestor: Option<&Task>) -> bool {
        let Some(queues) = self.team.queues.get() else { return false };
        let Some(task) = queues.take(self.queues().1, ancestor) else { return false };
        self.run_task(task);
        true
    }

    /// Runs tasks, or waits for some, until the condition holds.
    #[inline]
    pub fn wait_running_tasks(
        &self,
        awaited: Awaited,
        site: usize,
        ancestor: Option<&Task>,
        is_ready: &dyn Fn() -> bool,
    ) {
        let version = || self.team.queues.get().map_or(0, |queues| queues.version());
        while !is_ready() {
            let seen = version();
            if !self.run_ready_task(ancestor) {
                self.carrier.wait_until(awaited, site, &|| is_ready() || version() != seen);
            }
        }
    }

    #[inline(always)]
    pub fn are_team_tasks_complete(&self) -> bool {
        self.team.queues.get().is_none_or(|queues| queues.is_drained())
    }

    /// Returns once every task that the team has created is complete.
    #[inline(always)]
    pub fn complete_team_tasks(&self) {
        #[cold]
        fn wait(thread: &Thread<'_>) {
            thread
                .wait_running_tasks(Awaited::Tasks, 0, None, &|| thread.are_team_tasks_complete());
        }
        if !self.are_team_tasks_complete() {
            wait(self);
        }
    }

    #[inline]
    pub fn barrier(&self, site: usize) {
        let (barrier, size) = (&self.team.barrier, self.team_size());
        let team = trace::address(self.team);
        trace::emit(|| Event::Arrive { team });
        match (size > 1).then(|| barrier.arrive(size)) {
            None => self.end_phase(),
            Some(Arrival::Last) => self.open_barrier(),
            Some(Arrival::Early(generation)) => {
                self.wait_running_tasks(Awaited::Barrier, site, None, &|| {
                    barrier.has_opened(generation)
                });
            }
        }
        trace::emit(|| Event::Depart { team });
    }

    /// For a thread at the end of a cancelled region, which the others must not wait for.
    #[cold]
    pub fn leave_barriers(&self) {
        if self.team.barrier.depart(self.team_size()) {
            self.open_barrier();
        }
    }

    fn open_barrier(&self) {
        self.end_phase();
        self.team.barrier.release();
        WAITERS.notify_all();
    }

    /// What happens at a barrier once all threads have arrived.
    #[inline]
    fn end_phase(&self) {
        self.complete_team_tasks();
        if self.team.is_workshare_cancelled.load(Relaxed) {
            self.team.is_workshare_cancelled.store(false, Relaxed);
        }
    }
}
