//! Telling a race detector how the threads of a launch are ordered.
//!
//! A traced launch runs on one carrier, with no timer, so that it repeats exactly. It also gets the
//! shape that shows the most races: wherever OpenMP leaves the choice to the runtime, iterations go to
//! different teams or threads. They are real ones, so any race that shows can happen on a GPU.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use davit_process::sanitizer::{Annotations, thread_annotations};

/// The stack that the caller runs on. All of it from `lowest` up to `top` is unused so far.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs, reason = "the type describes its fields")]
pub struct FreeStack {
    pub lowest: usize,
    pub top: usize,
}

/// Names something that is released and acquired, within one team of the league.
pub type Key = [usize; 3];

/// What the running thread or task does. Those that give a *token* set it aside until that is passed back.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Event {
    /// A launch's initial thread starts. Gives a token.
    Launch { stack: FreeStack },
    /// It forks a league or a team. If that is a team, it goes on as the first thread.
    Fork { region: usize, stack: FreeStack },
    /// All members and tasks of the region that it forked last have ended.
    Join,
    /// A member of a region starts. Gives a token.
    Start { region: usize, team: u32, thread: u32, stack: FreeStack },
    /// It ends, and what was set aside goes on.
    End { token: usize },
    /// It waits, and others will run. Gives a token.
    Suspend,
    /// What was set aside goes on.
    Resume { token: usize },
    /// It arrives at the barrier of the team at this address.
    Arrive { team: usize },
    /// It leaves that barrier.
    Depart { team: usize },
    /// All that it has done happens before any later `Acquire`.
    Release { key: Key },
    /// It goes on after every earlier `Release`.
    Acquire { key: Key },
    /// It acquires now, and releases when it ends.
    Hold { key: Key },
    /// It has taken the OpenMP lock at this address, or is about to give it back.
    Lock { address: usize, is_taken: bool },
    /// The same for a lock of the system's, which orders the threads of all teams.
    SystemLock { address: usize, is_taken: bool },
    /// It begins or ends to combine its part of a reduction of the whole league.
    Reduce { begins: bool },
    /// A `flush`.
    Flush,
    /// It submits a task, which ends by the next barrier of the team at this address. An included one
    /// runs as a part of it.
    CreateTask { task: usize, team: usize, is_included: bool },
    /// That task will acquire as it starts.
    TaskAcquires { task: usize, key: Key },
    /// That task will release as it finishes.
    TaskReleases { task: usize, key: Key },
    /// That task starts. Gives a token.
    StartTask { task: usize, stack: FreeStack },
    /// It has run that task's body, or fulfils its event.
    FinishTask { task: usize },
    /// Gives the number of teams or threads, up to `most`, that are to share a loop.
    Split { iterations: u64, most: u32, among_teams: bool },
}

/// Takes each event of a traced launch.
pub type Tracer = extern "C" fn(&Event) -> usize;

static TRACER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
/// False for ThreadSanitizer's tracer, whose launches keep their usual shape and carriers.
static IS_ON: AtomicBool = AtomicBool::new(false);
/// The iterations of the loop for whose sake a team is being formed, or 0.
pub(crate) static FIRST_LOOP: AtomicU64 = AtomicU64::new(0);

/// The threads of a team that nothing else sizes, as on a GPU.
pub(crate) const THREADS: u32 = 128;
/// The teams of a league that has no loop of a known length.
pub(crate) const TEAMS: u32 = 8;

/// Traces the launches from now on, or no longer. Only one may run at a time while they are.
pub fn set_tracer(tracer: Option<Tracer>) {
    TRACER.store(tracer.map_or(std::ptr::null_mut(), |it| it as _), Relaxed);
    IS_ON.store(tracer.is_some(), Relaxed);
}

/// Tells ThreadSanitizer of the order between threads from now on, if the process has it.
pub(crate) fn inform_sanitizer() {
    if thread_annotations().is_some() {
        TRACER.store(annotate as *mut (), Relaxed);
    }
}

/// Forks, barriers and locks each have an object of their own. All that orders tasks shares one, which
/// can hide a race but invents none.
extern "C" fn annotate(event: &Event) -> usize {
    let Some(Annotations { release, acquire }) = thread_annotations() else { return 0 };
    let (tasks, reductions) = (address(&TRACER), address(&IS_ON));
    match *event {
        Event::Release { key: [_, at, part] } => release(at.wrapping_add(part)),
        Event::Acquire { key: [_, at, part] } => acquire(at.wrapping_add(part)),
        Event::Arrive { team: at } | Event::Lock { address: at, is_taken: false } => release(at),
        Event::Depart { team: at } | Event::Lock { address: at, is_taken: true } => acquire(at),
        Event::Reduce { begins: true } => acquire(reductions),
        Event::Reduce { begins: false } => release(reductions),
        Event::CreateTask { .. } | Event::FinishTask { .. } => release(tasks),
        _ => {}
    }
    if matches!(event, Event::StartTask { .. } | Event::Acquire { .. } | Event::Depart { .. }) {
        acquire(tasks);
    }
    0
}

/// An order between carriers, which only ThreadSanitizer needs: a traced launch has one carrier.
#[inline(always)]
pub(crate) fn between_carriers(event: impl FnOnce() -> Event) {
    if has_tracer() && !is_on() {
        emit(event);
    }
}

/// Whether events are wanted, by a race detector or by ThreadSanitizer.
#[inline(always)]
pub(crate) fn has_tracer() -> bool {
    !TRACER.load(Relaxed).is_null()
}

/// Whether launches take the shape of traced ones.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Gives the tracer's answer, or 0 if there is none.
#[inline(always)]
pub(crate) fn emit(event: impl FnOnce() -> Event) -> usize {
    // SAFETY: the pointer is null, or the function that `set_tracer` was given.
    let tracer = unsafe { std::mem::transmute::<*mut (), Option<Tracer>>(TRACER.load(Relaxed)) };
    tracer.map_or(0, |tracer| tracer(&event()))
}

/// Does work between an event that gives a token and its `End`.
#[inline(always)]
pub(crate) fn apart(start: impl FnOnce() -> Event, work: impl FnOnce()) {
    let token = emit(start);
    work();
    emit(|| Event::End { token });
}

pub(crate) fn split(iterations: u64, most: u32, among_teams: bool) -> u32 {
    (emit(|| Event::Split { iterations, most, among_teams }) as u32).max(1)
}

pub(crate) fn address<T>(of: &T) -> usize {
    std::ptr::from_ref(of).addr()
}

/// What a key stands for, as its first word.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// The children of a task.
    Children = 1,
    /// The tasks of a taskgroup.
    Group,
    /// The children of a task that have a list item as `in`.
    Readers,
    /// Those that have it as anything else.
    Writers,
    /// The `ordered` regions of a loop, or one iteration of a doacross nest.
    Ordered,
    /// What belongs to one thread, and so to whichever task it runs.
    ThreadsOwn,
    /// The variables that a team reduces into.
    Reduction,
    /// The start of a fork's members on other carriers, as part 0, and their end as part 1.
    Fork,
}

impl Subject {
    pub fn key<T>(self, of: &T, part: usize) -> Key {
        [self as usize, address(of), part]
    }

    pub fn acquire<T>(self, of: &T, part: usize) {
        emit(|| Event::Acquire { key: self.key(of, part) });
    }

    pub fn release<T>(self, of: &T, part: usize) {
        emit(|| Event::Release { key: self.key(of, part) });
    }
}
