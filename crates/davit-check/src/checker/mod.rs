//! The checker: a consumer of the event stream that knows what each block of device memory stands
//! for, and so can put a name and a history to whatever goes wrong with it.

mod blame;
mod changes;
mod context;
mod devices;
mod frees;
mod host;
mod journal;
mod ledger;
mod observer;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::OnceLock;

pub(crate) use blame::{vet_device_range, vet_host_address};
pub(crate) use changes::survey;
use devices::is_forked_child;
pub(crate) use devices::with_session;
pub(crate) use frees::redirect_calls;
use journal::PendingFinding;
pub(crate) use journal::{drop_image, keep_image};
pub(crate) use ledger::route;
use ledger::{At, Class, Storage};
use observer::Checker;

use crate::findings::Fault;

/// `has_layer` is false if devices were listed before the layer could wrap them.
pub(crate) fn start(folder: PathBuf, has_layer: bool) {
    if let Err(cause) = journal::open(&folder) {
        eprintln!("davit: error: `davit check` cannot write in {}: {cause}", folder.display());
        // SAFETY: it has no preconditions. Going on unchecked would look like a clean run.
        unsafe { libc::_exit(1) };
    }
    devices::note_forks();
    frees::start_watching();
    static CHECKER: OnceLock<Checker> = OnceLock::new();
    davit_omp::events::subscribe(CHECKER.get_or_init(|| Checker { has_layer }));
}

pub(crate) fn finish() {
    if !journal::is_open() || is_forked_child() {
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
