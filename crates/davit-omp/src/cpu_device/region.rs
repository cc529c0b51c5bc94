//! One running kernel: when it becomes an initial task, and on which thread.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::companion::{Companion, Job};
use super::league::{League, Team};
use super::libomp_functions;
use super::{ANYWHERE, Get, Ident, THREAD_LIMIT, ThreadCall, settings, thread_number, x86_64};
use crate::Launch;

libomp_functions! {
    LEVEL = c"omp_get_level": Get;
    IS_ACTIVE = c"__kmpc_in_parallel": extern "C" fn(&Ident) -> c_int;
    IN_FINAL = c"omp_in_final": Get;
    pub(super) TEAM_COUNT = c"omp_get_num_teams": Get;
    NEW_TASK = c"__kmpc_omp_task_alloc": extern "C" fn(&Ident, c_int, c_int, usize, usize, extern "C" fn()) -> usize;
    BEGIN_TASK = c"__kmpc_omp_task_begin_if0": extern "C" fn(&Ident, c_int, usize);
    END_TASK = c"__kmpc_omp_task_complete_if0": extern "C" fn(&Ident, c_int, usize);
    AWAIT_TASKS = c"__kmpc_omp_taskwait": ThreadCall;
    LIMIT_TASK = c"__kmpc_set_thread_limit": extern "C" fn(&Ident, c_int, c_int);
    TASK_FIELD = c"__kmpc_omp_get_target_async_handle_ptr": extern "C" fn(c_int) -> usize;
}

/// What a launch asks of a CPU device.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The number that the image was bound with.
    pub device: usize,
    /// The teams that are asked for; 0 leaves it open.
    pub teams: u32,
    /// The most threads in a team; 0 leaves it open.
    pub threads: u32,
    /// The iterations of the region's loop, or 0.
    pub trip_count: u64,
}

impl Request {
    /// The request of the kernel that this thread is in the middle of launching.
    pub fn current() -> Option<Self> {
        with_current(|region| region.request)
    }

    /// The request of a launch on a device.
    #[inline(always)]
    pub fn of(launch: &Launch, device: usize) -> Self {
        Self {
            device,
            teams: launch.teams[0],
            threads: launch.threads[0],
            trip_count: launch.trip_count,
        }
    }
}

/// A call of the kernel.
pub(super) type Body<'a> = &'a (dyn Fn() -> davit::Result<()> + Sync);

pub(super) struct Region<'a> {
    pub request: Request,
    pub body: Body<'a>,
    /// The team that this thread is running, in a league of davit's own.
    pub team: Cell<Option<Team>>,
    /// The league, on the thread that formed it.
    pub league: OnceCell<Box<League<'a>>>,
    /// What `num_teams` and `thread_limit` ask of the league that libomp is about to form.
    pub pushed: Cell<(c_int, c_int)>,
    /// The thread limit of a kernel that forms its own league; 0 for none.
    pub own_limit: Cell<Option<c_int>>,
    task: Cell<Option<Task>>,
    away: Cell<Option<&'static Companion>>,
    /// The suspended stacks, while the region changes threads.
    stack: Cell<usize>,
    companion_stack: Cell<usize>,
}

/// The undeferred task that holds the region's control variables apart from the host's.
#[derive(Clone, Copy)]
struct Task {
    thread: c_int,
    handle: usize,
    /// An address in libomp's record of it.
    identity: usize,
    thread_limit: c_int,
    /// libomp keeps the default allocator by thread, not by task.
    outer_allocator: usize,
}

/// How many regions are running on companions.
static AWAY: AtomicI32 = AtomicI32::new(0);

thread_local! {
    static CURRENT: Cell<*const Region<'static>> = const { Cell::new(std::ptr::null()) };
}

/// Calls `work` with the region whose initial thread this is. Never inlined: the thread may change
/// between two calls, which a compiler that keeps a thread-local's address does not expect.
#[inline(never)]
pub(super) fn with_current<T>(work: impl FnOnce(&Region<'_>) -> T) -> Option<T> {
    // SAFETY: a region is current only while it runs, and only on one thread that is not waiting.
    unsafe { CURRENT.get().as_ref() }.map(work)
}

/// Runs a kernel of an image that [`bind`](super::bind) has edited. `body` calls it, and may be
/// called once for each team, on several threads. It may return on another thread than it began on.
#[inline(always)]
pub fn run(request: Request, body: Body<'_>) -> davit::Result<()> {
    Region::new(request, body).host(
        #[inline(always)]
        |region| {
            let outcome = body();
            region.league.get().map_or(Ok(()), |league| league.lead(region)).and(outcome)
        },
    )
}

/// Makes the calling thread's region, if it has one, an initial task.
#[inline]
pub(super) fn begin() {
    with_current(|region| {
        if region.task.get().is_none() {
            region.begin();
        }
    });
}

impl<'a> Region<'a> {
    #[inline(always)]
    pub fn new(request: Request, body: Body<'a>) -> Self {
        Self {
            request,
            body,
            team: Cell::new(None),
            league: OnceCell::new(),
            pushed: Cell::new((0, 0)),
            own_limit: Cell::new(None),
            task: Cell::new(None),
            away: Cell::new(None),
            stack: Cell::new(0),
            companion_stack: Cell::new(0),
        }
    }

    /// Does work as this region's initial thread.
    #[inline(always)]
    pub fn host<T>(&self, work: impl FnOnce(&Self) -> T) -> T {
        let current = CURRENT.with(std::ptr::from_ref);
        // SAFETY: the cell is this thread's, and both uses are on this thread.
        unsafe {
            let outer = (*current).replace(std::ptr::from_ref(self).cast());
            let result = work(self);
            if let Some(task) = self.task.get() {
                self.end(task);
            }
            (*current).set(outer);
            result
        }
    }

    #[cold]
    fn begin(&self) {
        thread_number();
        let settings = settings::of(self.request.device);
        let Request { teams, threads, .. } = self.request;
        let limit = match self.own_limit.get() {
            Some(0) if teams != 1 => settings.teams_thread_limit.load(Relaxed),
            Some(limit) => limit,
            // The request mixes in `num_threads`. clang gives the limit alone to the calling task.
            None if threads > 0 && teams == 1 => {
                Some(THREAD_LIMIT.linked()()).filter(|&l| l < c_int::MAX).unwrap_or(0)
            }
            None => 0,
        };
        let is_nested =
            LEVEL.linked()() > 0 || TEAM_COUNT.linked()() > 1 || IS_ACTIVE.linked()(ANYWHERE) != 0;
        if is_nested || IN_FINAL.linked()() != 0 {
            self.move_away();
        }
        self.begin_task(limit);
    }

    /// Starts the initial task, with no thread limit if that is 0.
    fn begin_task(&self, thread_limit: c_int) {
        /// libomp never calls the body of an undeferred task.
        extern "C" fn nothing() {}
        const TIED: c_int = 1;
        const TASK_BYTES: usize = 40;

        let (thread, settings) = (thread_number(), settings::of(self.request.device));
        let handle = NEW_TASK.linked()(ANYWHERE, thread, TIED, TASK_BYTES, 0, nothing);
        BEGIN_TASK.linked()(ANYWHERE, thread, handle);
        let identity = TASK_FIELD.linked()(thread);
        let outer_allocator = settings.swap_allocator();
        self.task.set(Some(Task { thread, handle, identity, thread_limit, outer_allocator }));
        let mut task = settings.task;
        // Teams share the cores. So do regions that run beside one another, down to two threads each.
        let beside = if self.away.get().is_some() { AWAY.load(Relaxed) } else { 1 };
        task.threads = (task.threads / beside).max(task.threads.min(2));
        task.threads =
            (task.threads / self.team.get().map_or(1, |team| team.at_once as c_int)).max(1);
        task.apply();
        let limit = if thread_limit > 0 {
            thread_limit.min(settings.most_threads)
        } else {
            settings.thread_limit
        };
        if limit < c_int::MAX {
            LIMIT_TASK.linked()(ANYWHERE, thread, limit);
        }
    }

    fn end_task(&self, task: Task) {
        AWAIT_TASKS.linked()(ANYWHERE, task.thread);
        END_TASK.linked()(ANYWHERE, task.thread, task.handle);
        settings::restore_allocator(task.outer_allocator);
    }

    /// Gives a region that has begun a new initial task: for its next team, or to change its thread
    /// limit, which libomp cannot lift.
    pub fn renew_task(&self, thread_limit: Option<c_int>) {
        if let Some(task) = self.task.get().filter(|task| Some(task.thread_limit) != thread_limit) {
            self.end_task(task);
            self.begin_task(thread_limit.unwrap_or(task.thread_limit));
        }
    }

    /// Whether the task that is running is the one that stands for the initial task.
    pub fn is_in_initial_task(&self) -> bool {
        self.task.get().is_some_and(|task| TASK_FIELD.linked()(task.thread) == task.identity)
    }

    #[inline(never)]
    fn end(&self, task: Task) {
        self.end_task(task);
        if let Some(companion) = self.away.take() {
            // SAFETY: the companion suspended its own stack to take this one, and now that it has
            // its own back, the caller's thread resumes this one.
            unsafe { x86_64::switch(self.stack.as_ptr(), self.companion_stack.get()) };
            companion.finish();
            AWAY.fetch_sub(1, Relaxed);
        }
    }

    /// Hands this stack to a companion, and returns on that. Meanwhile the caller's thread waits on
    /// a spare stack. With no thread to be had, the region stays nested in the caller's.
    fn move_away(&self) {
        struct Adopt(usize);
        impl Job for Adopt {
            fn run(&self) {
                // SAFETY: the region's stack is suspended, and only this thread resumes it.
                unsafe {
                    let region = &*(self.0 as *const Region<'_>);
                    CURRENT.set(self.0 as _);
                    x86_64::switch(region.companion_stack.as_ptr(), region.stack.get());
                    CURRENT.set(std::ptr::null());
                }
            }
        }
        unsafe extern "C" fn wait(address: usize) -> usize {
            let adopt = Adopt(address);
            // SAFETY: the region outlives the wait and is not touched during it, and `adopt` stays.
            unsafe {
                let region = address as *const Region<'_>;
                if let Some(companion) = (*region).away.get() {
                    companion.start(&adopt);
                    companion.wait();
                }
                (*region).stack.get()
            }
        }
        let Some(companion) = Companion::take() else { return };
        self.away.set(Some(companion));
        AWAY.fetch_add(1, Relaxed);
        // SAFETY: the spare stack is the companion's owner's, and `wait` returns this stack only
        // after `end` has suspended it again.
        unsafe {
            x86_64::step_aside(
                self.stack.as_ptr(),
                companion.spare_stack.top(),
                wait,
                std::ptr::from_ref(self) as usize,
            );
        }
    }
}
