//! Which logical thread is calling.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use davit_process::pool;
use davit_process::thread::ExitHook;

use super::{League, Request, Team, Thread};
use crate::host::{Origin, host};
use crate::scheduler::{Carrier, Launch, context};

/// A region whose first thread is running, but has not been given a `Team` or a `Thread`.
///
/// Many target regions are serial, and most parallel regions in a league have one thread and only run a
/// loop. So those are formed only if their code calls the runtime for anything else.
pub struct Unformed {
    /// Its thread has taken a whole worksharing loop for itself, so the team can no longer grow.
    pub has_met_loop: Cell<bool>,
    /// The `Thread` that forked it, if it is a parallel region that cannot get a second thread; else null.
    pub parent_if_single: Cell<*const ()>,
    /// Builds its `Team` and `Thread`, and makes that thread the carrier's context.
    form: unsafe fn(*const Self),
}

/// The tag bit of a context that points to an `Unformed`, not to a `Thread`.
const UNFORMED: usize = 1;

impl Unformed {
    #[inline(always)]
    pub fn new(form: unsafe fn(*const Self)) -> Self {
        Self { has_met_loop: Cell::new(false), parent_if_single: Cell::new(null()), form }
    }

    /// The context that stands for it.
    #[inline(always)]
    pub fn context(this: *const Self) -> *const () {
        this.cast::<()>().wrapping_byte_add(UNFORMED)
    }

    #[inline(always)]
    fn of(context: *const ()) -> Option<*const Self> {
        (context.addr() & UNFORMED != 0).then(|| context.wrapping_byte_sub(UNFORMED).cast())
    }
}

/// Calls `work` with the logical thread that is running.
#[inline(always)]
pub fn with_thread<T>(work: impl FnOnce(&Thread<'_>) -> T) -> T {
    match formed_thread() {
        // SAFETY: the context is set only to a thread that is running, on its own carrier.
        Some(thread) => work(unsafe { &*thread.cast() }),
        None => with_new_thread(work),
    }
}

/// Like [`with_thread`], but gives `None` instead of building a `Thread`.
#[inline(always)]
pub fn if_formed<T>(work: impl FnOnce(&Thread<'_>) -> T) -> Option<T> {
    // SAFETY: as in `with_thread`.
    formed_thread().map(|thread| work(unsafe { &*thread.cast() }))
}

#[inline(always)]
fn formed_thread() -> Option<*const ()> {
    let context = context().get();
    (!context.is_null() && Unformed::of(context).is_none()).then_some(context)
}

/// Whether the calling thread is in a region that has not been formed, and now never needs another
/// thread.
#[inline(always)]
pub fn is_known_alone() -> bool {
    // SAFETY: the context is set only to a region that is running.
    Unformed::of(context().get()).is_some_and(|it| unsafe { (*it).has_met_loop.get() })
}

/// Calls `work` with the parent of the calling thread's region, if that is not formed and is sure to have
/// one thread. flang's regions, which all ask for their size, then stay unformed.
#[inline(always)]
pub fn if_single<T>(work: impl FnOnce(&Thread<'_>) -> T) -> Option<T> {
    // SAFETY: the context is set only to a region that is running, whose parent waits for it.
    unsafe {
        (*Unformed::of(context().get())?).parent_if_single.get().cast::<Thread<'_>>().as_ref()
    }
    .map(work)
}

/// Starts a worksharing loop if the calling thread's region has not been formed, and says whether
/// it did.
#[inline(always)]
pub fn start_loop_alone() -> bool {
    // SAFETY: the context is set only to a region that is running.
    Unformed::of(context().get()).map(|it| unsafe { (*it).has_met_loop.set(true) }).is_some()
}

/// Gives the calling thread's team its full size, if that is still open.
pub fn close_open_team() {
    with_thread(|thread| thread.team_size());
}

/// The initial thread of device code that no region called: an image's constructor, or a thread that
/// a region created. It lasts from call to call, as a construct that takes several calls needs.
#[derive(Clone, Copy)]
struct OutsideRegion {
    team: *mut Team<'static>,
    initial: *mut Thread<'static>,
    /// The context that the last call left.
    context: *const (),
}

thread_local! {
    static OUTSIDE_REGION: Cell<OutsideRegion> = const { Cell::new(OutsideRegion::NONE) };
}

impl OutsideRegion {
    const NONE: Self = Self { team: null_mut(), initial: null_mut(), context: null() };

    fn new(carrier: &'static Carrier) -> Self {
        static RELEASE: ExitHook = ExitHook::new(OutsideRegion::release);
        static REQUEST: OnceLock<Request<'static>> = OnceLock::new();
        static LEAGUE: OnceLock<League<'static>> = OnceLock::new();
        let (settings, origin) = (host().default_settings(), Origin::default());
        let request = Request {
            settings,
            origin,
            teams: 1,
            threads: 0,
            thread_limit: 0,
            trip_count: 0,
            forced_teams: 0,
            forced_threads: 0,
        };
        let league = LEAGUE
            .get_or_init(|| League::new(REQUEST.get_or_init(|| request), 1, settings.thread_limit));
        RELEASE.arm();
        let team = Box::into_raw(Box::new(Team::new(league, 0, None)));
        // SAFETY: `release` frees the team after the thread.
        let initial = Thread::new(unsafe { &*team }, 0, carrier, pool::whole(), settings.task);
        let initial = Box::into_raw(Box::new(initial));
        Self { team, initial, context: initial.cast_const().cast() }
    }

    extern "C" fn release(_: *mut c_void) {
        let Self { team, initial, .. } = OUTSIDE_REGION.replace(Self::NONE);
        // SAFETY: the hook is armed only with both boxes made, and their thread is ending.
        unsafe { drop((Box::from_raw(initial), Box::from_raw(team))) };
    }
}

/// The slow path of [`with_thread`], for an unformed region or none.
#[inline(never)]
fn with_new_thread<T>(work: impl FnOnce(&Thread<'_>) -> T) -> T {
    let context = context();
    if let Some(region) = Unformed::of(context.get()) {
        // SAFETY: the context is set only to a region that is running, and forming it leaves a
        // thread there.
        return work(unsafe {
            ((*region).form)(region);
            &*context.get().cast()
        });
    }
    let mut result = None;
    let mut work = Some(work);
    outside_any_region(&mut |thread| result = work.take().map(|work| work(thread)));
    result.expect("the work has run")
}

#[cold]
fn outside_any_region(work: &mut dyn FnMut(&Thread<'_>)) {
    let carrier = Carrier::current();
    let outside = Some(OUTSIDE_REGION.get())
        .filter(|it| !it.team.is_null())
        .unwrap_or_else(|| OutsideRegion::new(carrier));
    let launch = Launch::new(
        Origin::default(),
        &host().default_settings().stacks,
        carrier.id(),
        close_open_team,
    );
    context().set(outside.context);
    // SAFETY: the context is the initial thread, or that of a serialized region that has not ended.
    carrier.enter(&launch, None, || work(unsafe { &*outside.context.cast() }));
    OUTSIDE_REGION.set(OutsideRegion { context: context().replace(null()), ..outside });
}
