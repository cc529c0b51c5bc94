//! The checker: a consumer of the event stream that knows what each block of device memory stands
//! for, and so can put a name and a history to whatever goes wrong with it.

mod allocations;
mod blame;
mod changes;
mod context;
mod copies;
mod deferred;
mod descriptors;
mod devices;
mod forks;
mod frees;
mod host;
mod host_accesses;
mod journal;
mod ledger;
mod observer;
mod outdated;
mod page_flags;
mod scopes;
mod target_tasks;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::OnceLock;

pub(crate) use blame::{vet_device_range, vet_host_address};
pub(crate) use changes::survey;
pub(crate) use deferred::{end_pending, launch_order};
pub(crate) use devices::with_session;
pub(crate) use frees::redirect_calls as redirect_frees;
use journal::PendingFinding;
pub(crate) use journal::{count, drop_image, keep_image};
pub(crate) use ledger::route;
use ledger::{At, Class, Storage};
use observer::Checker;

use crate::findings::Fault;

/// Redirects the calls of every object that has been loaded since this was last called. The first
/// call should come before `main`, since a program may keep a function's address.
pub(crate) fn redirect_calls() {
    if frees::redirect_calls() {
        allocations::redirect_calls();
    }
    target_tasks::redirect_calls();
}

/// `has_layer` is false if devices were listed before the layer could wrap them.
pub(crate) fn start(folder: PathBuf, has_layer: bool) {
    if let Err(cause) = journal::open(&folder) {
        eprintln!(
            "davit: error: `davit check` cannot open its journal in {}: {cause}",
            folder.display()
        );
        // SAFETY: it has no preconditions. Going on unchecked would look like a clean run.
        unsafe { libc::_exit(1) };
    }
    forks::follow();
    crate::hooks::set_judge(Some(host_accesses::judge));
    frees::start_watching();
    static CHECKER: OnceLock<Checker> = OnceLock::new();
    davit_omp::events::subscribe(CHECKER.get_or_init(|| Checker { has_layer }));
}

pub(crate) fn finish() {
    if !journal::is_open() || forks::is_child() {
        return;
    }
    let leaks: Vec<_> = ledger::with(|ledger| {
        let kept =
            ledger.live().filter(|s| matches!(s.class, Class::OfDataConstruct | Class::Explicit));
        let leak = |s: &Storage| PendingFinding {
            construct: Some(At::NOWHERE),
            ..PendingFinding::new(
                Fault::Leaked { count: s.count },
                s.device,
                Some(s.identity.clone()),
            )
        };
        // A descriptor goes with its array, and freeing mapped storage has been reported already.
        let descriptors: HashSet<_> = ledger.live().map(|s| s.identity.descriptor).collect();
        let is_descriptor = |s: &&Storage| {
            !s.attached.is_empty()
                && s.identity.name.0 != 0
                && descriptors.contains(&s.identity.name)
        };
        kept.filter(|storage| !storage.is_host_freed && !is_descriptor(storage)).map(leak).collect()
    });
    leaks.into_iter().for_each(PendingFinding::publish);
}
