//! The GPU-style entry points that flang's CPU images import.
//!
//! Such a kernel does not fork its teams: it expects to be started once for each. So the first call
//! forms a league of davit's own, in which a few initial threads take the teams in turn. Parallel
//! regions within a team are libomp's.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::companion::{Companion, Job};
use super::libomp_functions;
use super::region::{self, Body, Region, Request, TEAM_COUNT};
use super::{ANYWHERE, Get, Ident, ThreadCall, routines, settings, thread_number};

/// More teams than this are surely not meant for a CPU.
const MOST_TEAMS: u32 = 1 << 16;

type Microtask = unsafe extern "C" fn(*mut c_int, *mut c_int, &Parallel<'_>);
type Reduce = unsafe extern "C" fn(usize, c_int, c_int, usize, usize, usize, usize) -> c_int;
type EndReduce = unsafe extern "C" fn(usize, c_int, usize);
type Critical = extern "C" fn(&Ident, c_int, &[AtomicU64; 4]);

libomp_functions! {
    TEAM_NUMBER = c"omp_get_team_num": Get;
    THREAD_IN_TEAM = c"omp_get_thread_num": Get;
    THREADS_IN_TEAM = c"omp_get_num_threads": Get;
    FORK = c"__kmpc_fork_call": unsafe extern "C" fn(&Ident, c_int, Microtask, ...);
    PUSH_BINDING = c"__kmpc_push_proc_bind": extern "C" fn(&Ident, c_int, c_int);
    BARRIER = c"__kmpc_barrier": ThreadCall;
    LOCK = c"__kmpc_critical": Critical;
    UNLOCK = c"__kmpc_end_critical": Critical;
    REDUCE = c"__kmpc_reduce": Reduce;
    REDUCE_NOWAIT = c"__kmpc_reduce_nowait": Reduce;
    END_REDUCE = c"__kmpc_end_reduce": EndReduce;
    END_REDUCE_NOWAIT = c"__kmpc_end_reduce_nowait": EndReduce;
}

/// One team of a league of several.
#[derive(Clone, Copy)]
pub(super) struct Team {
    number: u32,
    count: u32,
    /// How many teams run at the same time, and so share the cores.
    pub at_once: u32,
}

thread_local! {
    /// The team of a thread that libomp forked for one.
    static WORKING_FOR: Cell<Option<Team>> = const { Cell::new(None) };
}

#[inline(never)]
fn current_team() -> Option<Team> {
    region::with_current(|region| region.team.get()).unwrap_or_else(|| WORKING_FOR.get())
}

/// The teams of one launch. It stays at one address until `lead` returns.
pub(super) struct League<'a> {
    request: Request,
    body: Body<'a>,
    first: Team,
    next: AtomicU32,
    failure: OnceLock<davit::Error>,
    companions: Vec<&'static Companion>,
}

impl<'a> League<'a> {
    /// Starts the other teams, while the caller goes on as the first.
    fn form(region: &Region<'a>, count: u32, cores: u32) {
        let companions: Vec<_> = (1..count.min(cores)).map_while(|_| Companion::take()).collect();
        let first = Team { number: 0, count, at_once: companions.len() as u32 + 1 };
        region.team.set(Some(first));
        let (request, body) = (region.request, region.body);
        let league =
            Self { request, body, first, next: 1.into(), failure: OnceLock::new(), companions };
        let league = region.league.get_or_init(|| Box::new(league));
        // SAFETY: `run` calls `lead`, which waits for them, before it drops the region.
        league.companions.iter().for_each(|companion| unsafe { companion.start(&**league) });
    }

    fn run_teams(&self, region: &Region<'_>) {
        let claim =
            || Some(self.next.fetch_add(1, Relaxed)).filter(|&number| number < self.first.count);
        while let Some(number) = claim() {
            region.team.set(Some(Team { number, ..self.first }));
            region.renew_task(None);
            if let Err(failure) = (self.body)() {
                let _ = self.failure.set(failure);
            }
        }
    }

    /// Takes teams until none is left, and waits for the others.
    #[cold]
    pub fn lead(&self, region: &Region<'_>) -> davit::Result<()> {
        self.run_teams(region);
        self.companions.iter().for_each(|companion| companion.finish());
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Job for League<'_> {
    fn run(&self) {
        Region::new(self.request, self.body).host(|region| self.run_teams(region));
    }
}

/// `__kmpc_target_init`: called at the start of the kernel, in every team. With `is_spmd`, the
/// kernel is one parallel loop, which a single team runs best. `thread_limit` is what the compiler
/// could tell of the region's, or 0.
pub fn start_kernel(is_spmd: bool, thread_limit: c_int) {
    region::with_current(|region| {
        let Request { device, teams, threads, trip_count } = region.request;
        region.own_limit.set(Some(if threads > 0 {
            threads.min(c_int::MAX as u32) as c_int
        } else {
            thread_limit
        }));
        if teams == 1 || region.team.get().is_some() {
            return;
        }
        thread_number();
        let settings = settings::of(device);
        let cores = settings.task.threads as u32;
        let count = match (teams, settings.teams.load(Relaxed)) {
            (0, 0) if is_spmd => 1,
            (0, 0) if trip_count > 0 => trip_count.min(cores.into()) as u32,
            (0, 0) => cores,
            (0, default) => default as u32,
            (asked, _) => asked,
        };
        if count > 1 {
            League::form(region, count.min(MOST_TEAMS), cores);
        }
    });
}

/// The body of a parallel region, which takes two thread numbers and then its own arguments.
struct Parallel<'a> {
    body: usize,
    arguments: &'a [usize],
    team: Option<Team>,
}

/// `__kmpc_parallel_60`. Numbers below 1 leave the threads or their binding open.
///
/// # Safety
/// `body` takes two pointers and then the arguments, of which flang passes at most one.
pub unsafe fn parallel(
    is_active: bool,
    threads: c_int,
    binding: c_int,
    body: usize,
    arguments: &[usize],
) {
    unsafe extern "C" fn work(thread: *mut c_int, place: *mut c_int, parallel: &Parallel<'_>) {
        let outer = WORKING_FOR.replace(parallel.team);
        let argument = |index| parallel.arguments.get(index).copied().unwrap_or(0);
        // SAFETY: the caller's promise; a callee ignores registers that it has no parameter for.
        unsafe {
            let body: unsafe extern "C" fn(*mut c_int, *mut c_int, usize, usize, usize, usize) =
                std::mem::transmute(parallel.body);
            body(thread, place, argument(0), argument(1), argument(2), argument(3));
            if parallel.team.is_some() {
                // Tasks that are still waiting must run while the thread knows its team.
                barrier();
            }
        }
        WORKING_FOR.set(outer);
    }

    if arguments.len() > 4 {
        let what = format!(
            "a parallel region passes {} arguments, and davit knows up to 4",
            arguments.len()
        );
        crate::refuse(what, "build with flang 22", crate::Site::NONE);
    }
    region::begin();
    let thread = thread_number();
    if !is_active || threads > 0 {
        routines::push_threads(0, thread, if is_active { threads } else { 1 });
    }
    if binding > 0 {
        PUSH_BINDING.linked()(ANYWHERE, thread, binding);
    }
    // SAFETY: libomp calls `work` with this one argument, which outlives the call.
    unsafe {
        FORK.linked()(ANYWHERE, 1, work, &Parallel { body, arguments, team: current_team() })
    };
}

/// Waits for the other threads of the innermost parallel region.
pub fn barrier() {
    BARRIER.linked()(ANYWHERE, thread_number());
}

/// How one level of a loop is shared out.
#[derive(Clone, Copy)]
pub struct Share {
    member: u64,
    members: u64,
    chunk: u64,
}

impl Share {
    /// Everything goes to the caller.
    pub const ALL: Self = Self { member: 0, members: 1, chunk: 0 };

    /// The calling team's share; with no chunk size, one contiguous part.
    pub fn of_team(chunk: u64) -> Self {
        let (member, members) = current_team().map_or((0, 1), |team| (team.number, team.count));
        Self { member: member.into(), members: members.into(), chunk }
    }

    /// The calling thread's share.
    pub fn of_thread(chunk: u64) -> Self {
        region::begin();
        Self {
            member: THREAD_IN_TEAM.linked()() as u64,
            members: THREADS_IN_TEAM.linked()() as u64,
            chunk,
        }
    }

    /// This member's parts of a range of iterations.
    pub fn parts(self, whole: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Self { member, members, chunk } = self;
        let (each, extra) =
            ((whole.end - whole.start) / members, (whole.end - whole.start) % members);
        let (offset, length, step) = match chunk {
            0 => (member * each + member.min(extra), each + u64::from(member < extra), u64::MAX),
            _ => (member.saturating_mul(chunk), chunk, members.saturating_mul(chunk)),
        };
        let starts = (whole.start.saturating_add(offset)..whole.end).step_by(step as usize);
        starts.map(move |start| start..start.saturating_add(length).min(whole.end))
    }
}

/// `omp_get_team_num`. Outside davit's leagues, libomp may have formed one for C code.
pub(super) extern "C" fn team_number() -> c_int {
    current_team().map_or_else(|| in_libomp(&TEAM_NUMBER), |team| team.number as c_int)
}

/// `omp_get_num_teams`.
pub(super) extern "C" fn team_count() -> c_int {
    current_team().map_or_else(|| in_libomp(&TEAM_COUNT), |team| team.count as c_int)
}

fn in_libomp(routine: &crate::libomp::Function<Get>) -> c_int {
    region::begin();
    routine.linked()()
}

/// libomp does not know that the teams share their results, so they take turns at adding theirs.
static REDUCTION: [AtomicU64; 4] = [const { AtomicU64::new(0) }; _];

pub(super) unsafe extern "C" fn reduce<const WAITS: bool>(
    site: usize,
    thread: c_int,
    count: c_int,
    bytes: usize,
    values: usize,
    combine: usize,
    lock: usize,
) -> c_int {
    const COMBINE_NOW: c_int = 1;
    if current_team().is_some() {
        LOCK.linked()(ANYWHERE, thread, &REDUCTION);
        return COMBINE_NOW;
    }
    // SAFETY: the arguments are the image's own for this call.
    unsafe {
        if WAITS { &REDUCE } else { &REDUCE_NOWAIT }.linked()(
            site, thread, count, bytes, values, combine, lock,
        )
    }
}

pub(super) unsafe extern "C" fn end_reduce<const WAITS: bool>(
    site: usize,
    thread: c_int,
    lock: usize,
) {
    if current_team().is_none() {
        // SAFETY: the arguments are the image's own for this call.
        return unsafe {
            if WAITS { &END_REDUCE } else { &END_REDUCE_NOWAIT }.linked()(site, thread, lock)
        };
    }
    UNLOCK.linked()(ANYWHERE, thread, &REDUCTION);
    if WAITS {
        barrier();
    }
}

#[cfg(test)]
mod tests {
    use super::Share;

    #[test]
    fn shares_cover_a_loop_once_and_are_contiguous_unless_chunked() {
        for (members, chunk, end) in
            [(1, 0, 9), (3, 0, 15), (8, 0, 7), (3, 2, 18), (4, u64::MAX, 9), (2, 0, 5)]
        {
            let of = |member| Share { member, members, chunk }.parts(5..end).collect::<Vec<_>>();
            let mut all: Vec<_> = (0..members).flat_map(of).flatten().collect();
            assert!(chunk > 0 || all.is_sorted());
            all.sort_unstable();
            assert_eq!(all, (5..end).collect::<Vec<_>>());
        }
        assert_eq!(
            Share { member: 1, members: 3, chunk: 2 }.parts(0..9).collect::<Vec<_>>(),
            [2..4, 8..9]
        );
    }
}
