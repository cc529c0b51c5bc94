//! `teams`: the shape of a league, and running its teams.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::x86_64::{Forker, Microtask};
use crate::host::Problem;
use crate::scheduler::{Carrier, Fork, Kind, Member, Members, Portion};
use crate::settings::{Icvs, MAX_THREADS};
use crate::team::{League, PushedClauses, Team, Thread, with_thread};
use crate::trace::{self, Event};

/// With no `num_teams`, a loop whose iterations differ in cost gets this many teams for each core.
const TEAMS_PER_CORE_IF_DYNAMIC: u32 = 16;
/// Any other gets up to this many, as far as each still has [`ITERATIONS_PER_TEAM`].
const TEAMS_PER_CORE_IF_LONG: u64 = 8;
const ITERATIONS_PER_TEAM: u64 = 16384;
/// Up to this many teams can wait for each other. Each one that waits needs a stack.
const MAX_RESIDENT_TEAMS: u32 = 1024;
/// Teams with barriers run at the same time only as far as their threads need no more stacks than
/// this. Each stack takes two of the 65,530 mappings that Linux allows a process.
const MAX_RESIDENT_THREADS: u32 = 8192;

/// Whether any image can ask for the number or the count of teams or threads.
pub static MAY_ASK_POSITION: AtomicBool = AtomicBool::new(false);

/// What an image's imports show of its kernels.
#[derive(Clone, Copy)]
pub struct ImageFacts {
    /// It has `dynamic` or `guided` loops. Within a team of one thread they would balance nothing.
    pub has_dynamic_loops: bool,
    pub has_barriers: bool,
}

/// Whether any image has barriers, at which each thread of a team needs a stack.
pub static MAY_HAVE_BARRIERS: AtomicBool = AtomicBool::new(false);

/// A `teams` construct.
pub struct Shape {
    /// Its `num_teams` and `thread_limit`, or 0.
    pub teams: u32,
    pub thread_limit: u32,
    /// How many teams could have work, if there is no `num_teams`.
    pub useful_teams: u64,
    pub is_spmd: bool,
    pub image: ImageFacts,
}

/// A clause's value, unless it is negative.
pub fn not_negative(carrier: &Carrier, clause: &'static str, value: c_int) -> u32 {
    value.try_into().unwrap_or_else(|_| carrier.stop(&Problem::BadSize { clause, value }))
}

/// `thread-limit-var` and a task's ICVs under a `thread_limit` clause; 0 is none.
#[inline(always)]
pub fn with_thread_limit(outer: u32, icvs: Icvs, clause: u32) -> (u32, Icvs) {
    match clause {
        0 => (outer, icvs),
        _ => (clause.min(outer).min(MAX_THREADS), Icvs { fills_thread_limit: true, ..icvs }),
    }
}

/// `__kmpc_push_num_teams`.
pub extern "C" fn push_num_teams(_: usize, _: c_int, teams: c_int, thread_limit: c_int) {
    with_thread(|thread| {
        let teams = not_negative(thread.carrier, "num_teams", teams);
        let thread_limit = not_negative(thread.carrier, "thread_limit", thread_limit);
        thread.pushed.set(PushedClauses { teams, thread_limit, ..PushedClauses::default() });
    });
}

/// As [`push_num_teams`], with one team where the number is left open.
pub extern "C" fn push_one_team_by_default(
    site: usize,
    _: c_int,
    teams: c_int,
    thread_limit: c_int,
) {
    push_num_teams(site, 0, if teams == 0 { 1 } else { teams }, thread_limit);
}

/// `__kmpc_push_num_teams_51`.
pub extern "C" fn push_num_teams_between(
    site: usize,
    _: c_int,
    least: c_int,
    most: c_int,
    thread_limit: c_int,
) {
    // The upper bound is used, unless either is negative and must be reported.
    let teams = if least.min(most) < 0 { least.min(most) } else { least.max(most) };
    push_num_teams(site, 0, teams, thread_limit);
}

/// `__kmpc_fork_teams`, for an image with these [`ImageFacts`].
pub struct ForkTeams<const HAS_DYNAMIC_LOOPS: bool, const HAS_BARRIERS: bool>;

impl<const HAS_DYNAMIC_LOOPS: bool, const HAS_BARRIERS: bool> Forker
    for ForkTeams<HAS_DYNAMIC_LOOPS, HAS_BARRIERS>
{
    extern "C" fn fork(microtask: &Microtask) {
        fork_teams(
            microtask,
            ImageFacts { has_dynamic_loops: HAS_DYNAMIC_LOOPS, has_barriers: HAS_BARRIERS },
        );
    }
}

fn fork_teams(microtask: &Microtask, image: ImageFacts) {
    with_thread(|thread| {
        let PushedClauses { teams, thread_limit, .. } = thread.pushed.take();
        // With no `distribute` loop to share, further teams would only repeat the first one's work.
        let request = thread.team.league.request;
        let useful_teams = match request.trip_count {
            0 if trace::is_on() => trace::TEAMS.into(),
            // Such teams may count their threads, and so get them all.
            iterations if trace::is_on() && MAY_ASK_POSITION.load(Relaxed) => {
                iterations.div_ceil(request.threads.max(1).into())
            }
            iterations => iterations.max(1),
        };
        let shape = Shape { teams, thread_limit, useful_teams, is_spmd: false, image };
        run_league(thread, &shape, || microtask.call(0));
    });
}

/// Runs `body` as the initial thread of each team.
#[inline]
pub fn run_league(thread: &Thread<'_>, shape: &Shape, body: impl Fn() + Sync) {
    let (outer, cores, icvs) = (thread.team.league, thread.cores.get(), thread.icvs());
    let (request, settings) = (outer.request, thread.team.settings());
    let first_given = |values: [u32; 3]| values.into_iter().find(|&value| value > 0);
    let width = cores.count.min(icvs.threads);

    let (count, kind) =
        match first_given([request.forced_teams, shape.teams, settings.teams.load(Relaxed)]) {
            Some(count @ ..=MAX_RESIDENT_TEAMS) => (count, Kind::Teams),
            Some(count) => (count, Kind::IndependentTeams),
            None if trace::is_on() => {
                (trace::split(shape.useful_teams, i32::MAX as u32, true), Kind::IndependentTeams)
            }
            None => {
                let per_core = if width > 1 { teams_per_core(shape, width) } else { 1 };
                (shape.useful_teams.min((width * per_core).into()) as u32, Kind::IndependentTeams)
            }
        };
    let limit = first_given([
        request.forced_threads,
        shape.thread_limit,
        settings.teams_thread_limit.load(Relaxed),
    ]);
    let (thread_limit, icvs) = with_thread_limit(outer.thread_limit, icvs, limit.unwrap_or(0));
    let mut parts = count.min(width);
    if shape.image.has_barriers {
        parts = parts
            .min(MAX_RESIDENT_THREADS / limit.unwrap_or(request.threads).clamp(1, MAX_THREADS));
    }

    let block_shift = block_shift(request.trip_count, count, parts);
    let league =
        League { is_spmd: shape.is_spmd, block_shift, ..League::new(request, count, thread_limit) };
    let run = |teams: &dyn Members| {
        let fork = Fork::default();
        // SAFETY: a logical thread is in a launch, and the next line joins the fork.
        unsafe { fork.start(teams, kind, count, parts, cores) };
        fork.join(|is_over| thread.carrier.wait_for_end(is_over));
    };
    if !trace::is_on() {
        return run(&Teams { league: &league, icvs, cores: cores.count, body });
    }
    let region = trace::address(&league);
    let start =
        |stack| Event::Start { region, team: with_thread(|it| it.team.number()), thread: 0, stack };
    let body = || {
        let stack = Carrier::current().free_stack();
        trace::apart(|| start(stack), &body);
    };
    trace::emit(|| Event::Fork { region, stack: thread.carrier.free_stack() });
    run(&Teams { league: &league, icvs, cores: cores.count, body });
    trace::emit(|| Event::Join);
}

/// With more than one, the cores can even out their load.
#[inline(always)]
fn teams_per_core(shape: &Shape, cores: u32) -> u32 {
    if shape.image.has_dynamic_loops {
        return TEAMS_PER_CORE_IF_DYNAMIC;
    }
    // Waking a worker can take as long as a good part of such a loop, which the others then take over.
    (shape.useful_teams / (u64::from(cores) * ITERATIONS_PER_TEAM)).clamp(1, TEAMS_PER_CORE_IF_LONG)
        as u32
}

/// How many blocks of a league's loop to merge into one, as a power of two.
///
/// A grid that was sized for a GPU gives each team so few iterations that starting its loop costs half
/// as much as running it. How `distribute` shares a loop is up to the runtime, so one team takes the
/// blocks of its neighbours, which still run but find their loops empty. This is not done for code
/// that can ask which team it is in, or that may count on a team for each iteration.
#[inline(always)]
fn block_shift(iterations: u64, teams: u32, parts: u32) -> u32 {
    const FEWEST_ITERATIONS: u64 = 32;
    const ENOUGH_ITERATIONS: u64 = 8192;
    /// This many are left, so that the cores can still even out their load.
    const BLOCKS_PER_PART: u32 = 64;
    if teams <= MAX_RESIDENT_TEAMS || MAY_ASK_POSITION.load(Relaxed) || trace::is_on() {
        return 0;
    }
    match iterations / u64::from(teams) {
        ..FEWEST_ITERATIONS => 0,
        each => {
            (ENOUGH_ITERATIONS / each).min((teams / parts / BLOCKS_PER_PART).into()).max(1).ilog2()
        }
    }
}

struct Teams<'a, F> {
    league: &'a League<'a>,
    icvs: Icvs,
    /// The cores of the whole league.
    cores: u32,
    body: F,
}

impl<F: Fn() + Sync> Members for Teams<'_, F> {
    fn run(&self, portion: &Portion) {
        let carrier = Carrier::current();
        let mut next = portion.claim();
        while let Some(Member { number, cores }) = next {
            // The teams that run at the same time share `nthreads-var` as they share the cores.
            let share =
                u64::from(self.icvs.threads) * u64::from(cores.count) / u64::from(self.cores);
            let icvs = Icvs { threads: (share as u32).max(1), ..self.icvs };
            let team = Team::new(self.league, number, None);
            let thread = Thread::new(&team, 0, carrier, cores, icvs);
            // One `Team` and `Thread` serve team after team, for as long as none leaves state behind.
            next = thread.run(|| {
                loop {
                    (self.body)();
                    if !thread.is_reusable() {
                        thread.complete_team_tasks();
                        return portion.claim();
                    }
                    match portion.claim_on(cores) {
                        Some(number) => thread.become_team(number),
                        None => return portion.claim(),
                    }
                }
            });
        }
    }
}
