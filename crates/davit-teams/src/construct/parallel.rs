//! `parallel`: its clauses, and the ways in which compilers begin it.

use std::ffi::{CStr, c_char, c_int};

use davit_process::affinity::Policy;

use super::array;
use super::parallel_region::{available_threads, fork};
use super::teams::{not_negative, with_thread_limit};
use super::x86_64::{Forker, Microtask};
use crate::host::Problem;
use crate::scheduler::context;
use crate::settings::MAX_THREADS;
use crate::team::{PushedClauses, Team, Thread, with_thread};

/// No machine or GPU has teams of this size, so such a request is an error and is not capped.
const ABSURD_THREADS: u32 = 1_000_000;
/// The `severity` of a clause or an `error` directive that only warns.
pub const WARNING: c_int = 1;

/// Notes a `num_threads` clause for the next region; 0 is none.
pub fn request_threads(thread: &Thread<'_>, value: c_int) {
    let (league, clause) = (thread.team.league, "num_threads");
    let asked = not_negative(thread.carrier, clause, value);
    if asked >= ABSURD_THREADS {
        thread.carrier.stop(&Problem::BadSize { clause, value });
    } else if asked.min(league.thread_limit) > MAX_THREADS {
        thread.carrier.warn(&Problem::FewerThreads { asked, given: MAX_THREADS });
    }
    let threads =
        if league.request.forced_threads > 0 { league.request.forced_threads } else { asked };
    thread.pushed.set(PushedClauses { threads, ..thread.pushed.get() });
}

/// `__kmpc_push_num_threads`.
pub extern "C" fn push_num_threads(_: usize, _: c_int, threads: c_int) {
    with_thread(|thread| request_threads(thread, threads));
}

/// `__kmpc_push_num_threads_strict`.
///
/// # Safety
/// The message is a C string or null.
pub unsafe extern "C" fn push_num_threads_strict(
    _: usize,
    _: c_int,
    threads: c_int,
    severity: c_int,
    message: *const c_char,
) {
    with_thread(|thread| {
        request_threads(thread, threads);
        let asked = thread.pushed.get().threads;
        let given = asked.min(available_threads(thread).0);
        if given < asked {
            // SAFETY: the caller's promise.
            unsafe { report(thread, severity, message, Problem::FewerThreads { asked, given }) };
        }
    });
}

/// `__kmpc_error`.
///
/// The `error` directive.
///
/// # Safety
/// The message is a C string or null.
pub unsafe extern "C" fn error(_: usize, severity: c_int, message: *const c_char) {
    // SAFETY: the caller's promise.
    with_thread(|thread| unsafe { report(thread, severity, message, Problem::Directive("error")) });
}

/// # Safety
/// The message is a C string or null.
unsafe fn report(
    thread: &Thread<'_>,
    severity: c_int,
    message: *const c_char,
    without_message: Problem<'_>,
) {
    // SAFETY: the caller's promise.
    let text = (!message.is_null()).then(|| unsafe { CStr::from_ptr(message) }.to_string_lossy());
    let problem = text.as_deref().map_or(without_message, Problem::Directive);
    if severity == WARNING { thread.carrier.warn(&problem) } else { thread.carrier.stop(&problem) }
}

/// Notes a `proc_bind` clause for the next region.
pub fn request_policy(thread: &Thread<'_>, number: c_int) {
    let policy = [Policy::Primary, Policy::Close, Policy::Spread]
        .into_iter()
        .find(|&it| it as c_int == number);
    thread.pushed.set(PushedClauses { policy, ..thread.pushed.get() });
}

/// `__kmpc_push_proc_bind`.
pub extern "C" fn push_proc_bind(_: usize, _: c_int, policy: c_int) {
    with_thread(|thread| request_policy(thread, policy));
}

/// `__kmpc_set_thread_limit`.
///
/// For a `target` construct within device code, which runs where it is. Its limit can only shrink
/// the teams that follow.
pub extern "C" fn set_thread_limit(_: usize, _: c_int, limit: c_int) {
    with_thread(|thread| {
        let limit = not_negative(thread.carrier, "thread_limit", limit);
        thread.frame().change_icvs(|icvs| {
            icvs.threads = with_thread_limit(icvs.threads, *icvs, limit).0;
            icvs.fills_thread_limit &= limit == 0;
        });
    });
}

/// `__kmpc_fork_call`, for an image that can or cannot ask for a team's size or a thread's number.
pub struct ForkThreads<const CAN_TELL_SIZE: bool>;

impl<const CAN_TELL_SIZE: bool> Forker for ForkThreads<CAN_TELL_SIZE> {
    extern "C" fn fork(microtask: &Microtask) {
        with_thread(
            #[inline(always)]
            |thread| fork(thread, microtask, CAN_TELL_SIZE),
        );
    }
}

/// `__kmpc_fork_call_if`.
///
/// # Safety
/// The function takes the argument, unless that is null.
pub unsafe extern "C" fn fork_call_if(
    _: usize,
    _: c_int,
    function: usize,
    condition: c_int,
    argument: usize,
) {
    // SAFETY: the caller's promise; a callee ignores a register that it has no parameter for.
    with_thread(|thread| unsafe {
        fork_if(thread, condition != 0, function, &raw const argument, 1)
    });
}

/// # Safety
/// The function is a microtask that takes the `count` arguments.
#[inline(always)]
pub unsafe fn fork_if(
    thread: &Thread<'_>,
    is_active: bool,
    function: usize,
    arguments: *const usize,
    count: usize,
) {
    if !is_active {
        thread.pushed.set(PushedClauses { threads: 1, ..PushedClauses::default() });
    }
    // SAFETY: the caller's promise.
    fork(thread, &unsafe { Microtask::new(function, array(arguments, count)) }, true);
}

/// A region of one thread whose code the compiler calls itself, between two calls of the runtime.
#[repr(C)]
struct Serialized {
    /// First, so that the carrier's context leads to the whole.
    thread: Thread<'static>,
    team: *mut Team<'static>,
    outer: *const (),
}

/// `__kmpc_serialized_parallel`.
pub extern "C" fn serialized_parallel() {
    with_thread(|parent| {
        // The clauses were meant for this region, and the outer team's size must be known within it.
        parent.pushed.take();
        parent.team_size();
        // SAFETY: `end_serialized_parallel` frees both boxes, before the parent goes on.
        let parent =
            unsafe { std::mem::transmute::<&Thread<'_>, &'static Thread<'static>>(parent) };
        let team = parent.team.child(parent.number);
        let (team, icvs) =
            (Box::into_raw(Box::new(team)), parent.team.icvs_for_region(parent.icvs()));
        // SAFETY: the team is freed after the thread.
        let thread = Thread::new(unsafe { &*team }, 0, parent.carrier, parent.cores.get(), icvs);
        let region = Serialized { thread, team, outer: context().get() };
        context().set(Box::into_raw(Box::new(region)).cast());
    });
}

/// `__kmpc_end_serialized_parallel`.
///
/// # Safety
/// The calling thread is that of a region that `serialized_parallel` began.
pub unsafe extern "C" fn end_serialized_parallel() {
    let region = with_thread(|thread| {
        thread.complete_team_tasks();
        let region = context().get().cast::<Serialized>();
        // SAFETY: the caller's promise.
        context().set(unsafe { (*region).outer });
        region
    });
    // SAFETY: both came from boxes, and nothing refers to them any more.
    unsafe {
        let team = Box::from_raw(region.cast_mut()).team;
        drop(Box::from_raw(team));
    }
}
