//! One parallel region: the size of its team, and running its threads.

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};

use davit_process::pool::WAITERS;

use super::teams::{MAY_HAVE_BARRIERS, not_negative};
use super::x86_64::Microtask;
use crate::host::Awaited;
use crate::scheduler::{Carrier, Fork, Members, Portion, context};
use crate::settings::{Icvs, MAX_THREADS};
use crate::team::{OpenTeam, Team, Thread, Unformed};
use crate::trace::{self, Event};

/// Whether any image creates tasks. If none does, no thread need stay to the end of its region.
pub static MAY_HAVE_TASKS: AtomicBool = AtomicBool::new(false);

/// In a team of up to this size, every thread stays for tasks even if the team has created none yet.
const MAX_TEAM_THAT_AWAITS_TASKS: u32 = 64;

/// The largest team that a thread can fork. Within an active region, it also gives the counter of
/// the threads that nested teams have added to the contention group, and that counter's limit.
#[inline(always)]
pub fn available_threads<'a>(thread: &Thread<'a>) -> (u32, Option<(&'a AtomicU32, u32)>) {
    thread.team_size();
    let (team, limit) = (thread.team, thread.team.league.thread_limit);
    if team.active_level() >= thread.icvs().max_active_levels as usize {
        return (1, None);
    }
    let Some(outermost) = team.and_outer().filter(|team| team.size() > 1).last() else {
        return (limit.min(MAX_THREADS), None);
    };
    let (added, most) = (&outermost.nested_threads, limit - outermost.size());
    ((1 + most - added.load(Relaxed)).min(MAX_THREADS), Some((added, most)))
}

/// Runs a region with the clauses that the parent has pushed.
#[inline(always)]
pub fn fork(parent: &Thread<'_>, microtask: &Microtask, can_tell_size: bool) {
    let region = Region {
        unformed: Unformed::new(Region::form),
        parent,
        microtask,
        can_tell_size,
        is_formed: Cell::new(false),
        formed: UnsafeCell::new(MaybeUninit::uninit()),
    };
    let address = std::ptr::from_ref(&region).cast();
    let Icvs { threads, fills_thread_limit, .. } = parent.icvs();
    context().set(Unformed::context(address));
    if trace::is_on() {
        return region.run_traced();
    }
    // SAFETY: the region stays here, is formed at most once, and then is ended.
    unsafe {
        if parent.pushed.get().has_any() || threads > 1 || fills_thread_limit && can_tell_size {
            Region::form(address);
        } else if fills_thread_limit {
            // The thread may spin until others come, without a call that would bring them.
            parent.carrier.start_time_slices();
        } else if can_tell_size {
            region.unformed.parent_if_single.set(std::ptr::from_ref(parent).cast());
        }
        microtask.call(0);
        // It ran no loop, so the threads that `thread_limit` asks for have yet to run.
        if !region.unformed.has_met_loop.get()
            && !region.is_formed.get()
            && region.parent.icvs().fills_thread_limit
        {
            Region::form(address);
        }
        if region.is_formed.get() {
            region.end();
        }
    }
    context().set(std::ptr::from_ref(region.parent).cast());
}

/// A region, on the stack of the thread that forks it.
#[repr(C)]
struct Region<'a, 'p> {
    /// First, so that its address leads to the whole.
    unformed: Unformed,
    parent: &'a Thread<'p>,
    microtask: &'a Microtask,
    can_tell_size: bool,
    is_formed: Cell<bool>,
    formed: UnsafeCell<MaybeUninit<Formed<'a>>>,
}

/// Each field refers to those after it, and is dropped before them.
struct Formed<'a> {
    primary: Thread<'a>,
    opening: OpenTeam<'a>,
    fork: Fork,
    threads: Threads<'a>,
    team: Team<'a>,
    /// The count of nested threads that it has added to.
    nested: Option<&'a AtomicU32>,
}

impl Region<'_, '_> {
    /// Its team is formed by the first call that involves it, so that a loop can choose the size.
    #[inline(never)]
    fn run_traced(&self) {
        let (region, stack) = (trace::address(&self.formed), self.parent.carrier.free_stack());
        trace::emit(|| Event::Fork { region, stack });
        // SAFETY: the region stays here, is formed once, and then is ended.
        unsafe {
            self.microtask.call(0);
            if !self.is_formed.get() {
                Self::form(std::ptr::from_ref(self).cast());
            }
            self.end();
        }
        trace::emit(|| Event::Join);
        context().set(std::ptr::from_ref(self.parent).cast());
    }

    /// The size of a traced team, which would otherwise be `usual`.
    fn traced_size(&self, usual: u32, available: u32, has_clause: bool) -> u32 {
        let (iterations, team) = (trace::FIRST_LOOP.swap(0, Relaxed), self.parent.team);
        let shares_the_loop = team.league.count > 1 && team.league.request.trip_count > 0;
        let is_limited = has_clause || self.parent.icvs().fills_thread_limit;
        if iterations == 0 || usual == 1 || is_limited && self.can_tell_size {
            return usual;
        }
        if has_clause || self.can_tell_size {
            let is_alone = trace::split(iterations, usual, false) == 1 && shares_the_loop;
            return if is_alone { 1 } else { usual };
        }
        // Threads that never wait need no stacks, so there can be one for each iteration.
        let may_wait = MAY_HAVE_BARRIERS.load(Relaxed) || MAY_HAVE_TASKS.load(Relaxed);
        let is_free = !is_limited && !may_wait && team.level() == 0;
        trace::split(iterations, if is_free { team.league.thread_limit } else { available }, false)
    }

    /// # Safety
    /// The address is that of a region that is not yet formed, which stays there until `end`.
    #[inline(never)]
    unsafe fn form(address: *const Unformed) {
        // SAFETY: the caller's promise.
        let region = unsafe { &*address.cast::<Region<'_, '_>>() };
        let Region { parent, microtask, .. } = *region;
        let (pushed, icvs, (available, nested)) =
            (parent.pushed.take(), parent.icvs(), available_threads(parent));
        if pushed.threads == 0 {
            // The `thread_limit` of a `target` construct reaches the device only as this bound.
            let bound = parent.team.league.request.threads.cast_signed();
            not_negative(parent.carrier, "thread_limit", bound);
        }
        let mut full_size = available.min(match pushed.threads {
            _ if region.unformed.has_met_loop.get() => 1,
            0 if icvs.fills_thread_limit => available,
            0 => icvs.threads,
            threads => threads,
        });
        if trace::is_on() {
            full_size = region.traced_size(full_size, available, pushed.threads > 0);
        }
        if let Some((added, most)) = nested {
            let more = |added: u32| (full_size - 1).min(most - added);
            let before = added.fetch_update(Relaxed, Relaxed, |added| Some(added + more(added)));
            full_size = 1 + before.map_or(0, more);
        }
        let is_open = pushed.threads == 0 && !region.can_tell_size && !trace::is_on();
        let loop_size = if is_open { icvs.threads.min(full_size) } else { full_size };
        let (icvs, may_have_tasks) =
            (parent.team.icvs_for_region(icvs), MAY_HAVE_TASKS.load(Relaxed));

        let formed = region.formed.get().cast::<Formed<'_>>();
        // SAFETY: each field is written before a reference to it is made, and none moves. `end` settles
        // the team's size and joins the fork.
        let primary = unsafe {
            (&raw mut (*formed).nested).write(nested.map(|(added, _)| added));
            (&raw mut (*formed).team).write(parent.team.child(parent.number));
            let team = &(*formed).team;
            (&raw mut (*formed).threads).write(Threads {
                team,
                icvs,
                microtask,
                may_have_tasks,
                region: formed.addr(),
            });
            (&raw mut (*formed).fork).write(Fork::default());
            let (fork, members) = (&(*formed).fork, &(*formed).threads);
            (&raw mut (*formed).opening).write(OpenTeam {
                fork,
                members,
                full_size,
                loop_size,
                policy: pushed.policy,
            });
            (&raw mut (*formed).primary).write(Thread::new(
                team,
                0,
                parent.carrier,
                parent.cores.get(),
                icvs,
            ));
            (*formed).primary.open_team(&(*formed).opening);
            &(*formed).primary
        };
        region.is_formed.set(true);
        context().set(std::ptr::from_ref(primary).cast());
        if loop_size == full_size {
            primary.team_size();
        } else {
            parent.carrier.start_time_slices();
        }
    }

    /// # Safety
    /// It is formed, its first thread has run the microtask, and this is called once.
    #[inline(never)]
    unsafe fn end(&self) {
        let formed = self.formed.get().cast::<Formed<'_>>();
        // SAFETY: the caller's promise.
        let Formed { primary, opening, fork, threads, nested, .. } = unsafe { &*formed };
        if primary.team_size() > 1 {
            threads.end(primary);
            // Joining would run the remaining threads on top of this one, which could then take no task.
            if threads.may_have_tasks && threads.all_stay_for_tasks() {
                threads.stay_for_tasks(primary);
            }
            fork.join(|is_over| primary.wait_running_tasks(Awaited::End, 0, None, is_over));
        }
        primary.complete_team_tasks();
        if let Some(added) = nested {
            added.fetch_sub(opening.full_size - 1, Relaxed);
        }
        // SAFETY: the other threads have ended, and the caller takes the carrier's context back.
        unsafe { formed.drop_in_place() };
    }
}

struct Threads<'a> {
    team: &'a Team<'a>,
    icvs: Icvs,
    microtask: &'a Microtask,
    may_have_tasks: bool,
    /// What a tracer knows the region by.
    region: usize,
}

impl Threads<'_> {
    /// Whether each thread that has ended stays to run the tasks that others may still create.
    /// Tasks that spin until each other starts need a thread each. But a thread that stays costs a
    /// stack, so a large team that has shown no sign of tasks keeps only one on each worker.
    fn all_stay_for_tasks(&self) -> bool {
        self.team.size() <= MAX_TEAM_THAT_AWAITS_TASKS || self.team.has_created_tasks()
    }

    /// Runs the team's tasks until every thread has ended and no task is left.
    fn stay_for_tasks(&self, thread: &Thread<'_>) {
        let team = self.team;
        let is_over =
            || team.ended.load(Acquire) == team.size() && thread.are_team_tasks_complete();
        thread.wait_running_tasks(Awaited::End, 0, None, &is_over);
    }

    /// What every thread does after the region's code. Only the primary thread has to wait at the
    /// implicit barrier there, so the others may end and leave their stacks to the next.
    #[inline]
    fn end(&self, thread: &Thread<'_>) {
        if self.team.is_cancelled.load(Relaxed) {
            thread.leave_barriers();
        }
        if self.may_have_tasks {
            while thread.run_ready_task(None) {}
            if self.team.ended.fetch_add(1, AcqRel) + 1 == self.team.size() {
                WAITERS.notify_all();
            }
        }
    }
}

impl Members for Threads<'_> {
    fn run(&self, portion: &Portion) {
        let (carrier, team) = (Carrier::current(), self.team);
        while let Some(member) = portion.claim() {
            let thread = Thread::new(team, member.number, carrier, member.cores, self.icvs);
            thread.run(|| {
                let (region, stack) = (self.region, carrier.free_stack());
                let start =
                    || Event::Start { region, team: team.number(), thread: member.number, stack };
                trace::apart(start, || self.microtask.call(member.number));
                self.end(&thread);
                if self.may_have_tasks && (self.all_stay_for_tasks() || portion.is_last_on_worker())
                {
                    self.stay_for_tasks(&thread);
                }
            });
        }
    }
}
