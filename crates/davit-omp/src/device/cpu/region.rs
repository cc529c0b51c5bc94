//! Running a kernel as a region.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use davit_process::affinity;
use davit_teams::Origin;

use super::settings;
use crate::host::libomp;
use crate::{Launch, Site, libomp_functions};

libomp_functions! {
    THREAD_LIMIT = c"omp_get_thread_limit": unsafe extern "C" fn() -> c_int;
    PLACE_NUMBER = c"omp_get_place_num": unsafe extern "C" fn() -> c_int;
}

/// What a launch asks of a CPU device.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Request {
    /// The number that the image was bound with.
    pub device: usize,
    /// The teams that are asked for; 0 leaves it open.
    pub teams: u32,
    /// The most threads in a team; 0 leaves it open.
    pub threads: u32,
    /// The `thread_limit` clause of the `target` construct itself, or 0.
    pub thread_limit: u32,
    /// The iterations of the region's loop, or 0.
    pub trip_count: u64,
}

/// The teams and the threads of each that a replay insists on, whatever the kernel's clauses say.
static FORCED: [AtomicU32; 2] = [const { AtomicU32::new(0) }; _];

/// Applies to every later kernel of the process. A count of 0 leaves the choice to the kernel.
pub(crate) fn force_shape(counts: [u32; 2]) {
    FORCED.iter().zip(counts).for_each(|(forced, count)| forced.store(count, Relaxed));
}

impl Request {
    /// The request of a launch that the calling task makes.
    #[inline(always)]
    pub fn of(launch: &Launch, device: usize) -> Self {
        let (teams, threads, trip_count) = (launch.teams[0], launch.threads[0], launch.trip_count);
        let thread_limit = if threads == 0 { 0 } else { limit_of_target_task(threads) };
        Self { device, teams, threads, thread_limit, trip_count }
    }
}

/// The `thread_limit` clause of the `target` construct, or 0.
///
/// The launch's `threads` cannot tell, since clang passes the least of that clause and `num_threads`.
/// But it also sets the clause as `thread-limit-var` of the host task that launches the region.
fn limit_of_target_task(threads: u32) -> u32 {
    // SAFETY: it is OpenMP's routine, which any thread may call.
    let limit = THREAD_LIMIT.get().filter(|_| libomp::is_started()).map(|get| unsafe { get() });
    limit.filter(|&limit| limit < c_int::MAX && threads <= limit as u32).unwrap_or(0) as u32
}

/// Runs a kernel of an image that [`bind`](super::bind) has edited. `call` calls it, and may be called
/// once for each team, on several threads.
#[inline(always)]
pub fn run(
    request: Request,
    site: Site,
    kernel: &str,
    call: &(impl Fn() -> davit::Result<()> + Sync),
) -> davit::Result<()> {
    if affinity::get().is_bound() {
        // libomp binds a thread to its place when it is first asked. Doing that here instead would
        // leave libomp to start later with that one place for the whole process.
        // SAFETY: it is OpenMP's routine, which any thread may call.
        PLACE_NUMBER.get().map(|get| unsafe { get() });
    }
    let Request { device, teams, threads, thread_limit, trip_count } = request;
    let (settings, origin) = (settings::of(device), Origin { site: site.0, kernel });
    let [forced_teams, forced_threads] = FORCED.each_ref().map(|count| count.load(Relaxed));
    let failure = OnceLock::new();
    davit_teams::run(
        &davit_teams::Request {
            settings,
            origin,
            teams,
            threads,
            thread_limit,
            trip_count,
            forced_teams,
            forced_threads,
        },
        &|| {
            if let Err(cause) = call() {
                failure.get_or_init(|| cause);
            }
        },
    );
    failure.into_inner().map_or(Ok(()), Err)
}
