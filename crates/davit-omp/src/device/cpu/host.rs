//! What the device runtime asks of this crate: messages, and the few things that belong to the host.

use davit_process::exit;
use davit_teams::{Host, Origin, Problem, Settings};

use super::settings;
use crate::diagnostics::Failure;
use crate::{Location, Site, libomp_functions};

libomp_functions! {
    ALLOCATE = c"omp_aligned_alloc": unsafe extern "C" fn(usize, usize, usize) -> usize;
    FREE = c"omp_free": unsafe extern "C" fn(usize, usize);
    FULFILL = c"omp_fulfill_event": unsafe extern "C" fn(usize);
}

pub(super) struct Embedder;

fn failure(problem: &Problem<'_>, origin: Origin<'_>) -> Box<Failure> {
    let waits_at = match *problem {
        Problem::Deadlock { site, .. } => Site(site).location(),
        _ => None,
    };
    let note = waits_at.map(|place| format!("a thread waits at {place}"));
    let failure = Failure::new(problem.to_string(), problem.help()).with_note(note);
    Box::new(failure).in_kernel(origin.kernel, &[])
}

impl Host for Embedder {
    fn default_settings(&self) -> &'static Settings {
        settings::of(0)
    }

    fn stop(&self, problem: &Problem<'_>, origin: Origin<'_>) -> ! {
        if !matches!(problem, Problem::StackOverflow(_)) {
            failure(problem, origin).end_program(Site(origin.site))
        }
        // The thread may have been inside `malloc`, so nothing is allocated.
        let help = problem.help();
        let end = |place: Option<Location<&str>>| match place {
            Some(at) => {
                exit::fail(format_args!("{problem}\n  at {at} in {}\n  help: {help}", at.function))
            }
            None => exit::fail(format_args!("{problem}\n  help: {help}")),
        };
        Site(origin.site).with_location(|place| end(Some(place)));
        end(Location::in_kernel_name(origin.kernel))
    }

    fn warn(&self, problem: &Problem<'_>, origin: Origin<'_>) {
        failure(problem, origin).warn(Site(origin.site));
    }

    fn allocate(&self, allocator: usize, alignment: usize, bytes: usize) -> usize {
        // SAFETY: device code was given the handle by the host, which made it with libomp.
        ALLOCATE.get().map_or(0, |allocate| unsafe { allocate(alignment, bytes, allocator) })
    }

    fn free(&self, address: usize) {
        // SAFETY: the block is libomp's, which finds its allocator by itself.
        FREE.get().inspect(|free| unsafe { free(address, 0) });
    }

    fn fulfill(&self, event: usize) {
        // SAFETY: device code was given the handle by the host, which had it from libomp.
        FULFILL.get().inspect(|fulfill| unsafe { fulfill(event) });
    }
}
