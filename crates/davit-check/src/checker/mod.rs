//! The checker: a consumer of the event stream that knows what each block of device memory stands
//! for, and so can put a name and a history to whatever goes wrong with it.

mod blame;
mod changes;
mod context;
mod host;
mod journal;
mod ledger;
mod observer;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

pub(crate) use blame::{report_crash, report_sightings, vet_device_range, vet_host_address};
pub(crate) use changes::{Depth, survey};
pub(crate) use context::{indirect_parameters, route};
use davit_hal::Symbol;
use journal::Draft;
pub(crate) use journal::{count, folder, keep_image};
use ledger::{At, Class, Storage};

use crate::record::Fault;
use crate::{lock, strict};

static IS_CUT_OFF: AtomicBool = AtomicBool::new(false);

pub(crate) fn start(folder: PathBuf) {
    extern "C" fn in_child() {
        IS_CUT_OFF.store(strict::has_workers() || davit_omp::is_unified(), Ordering::Relaxed);
    }
    if let Err(cause) = journal::open(&folder) {
        eprintln!("davit: error: `davit check` cannot write in {}: {cause}", folder.display());
        // SAFETY: it has no preconditions. Going on unchecked would look like a clean run.
        unsafe { libc::_exit(1) };
    }
    // SAFETY: the handler is a plain function of a library that is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    host::watch_frees();
    davit_omp::events::subscribe(&observer::Checker);
}

/// Whether this is a forked child, whose workers and ledger are its parent's.
pub(crate) fn is_cut_off() -> bool {
    IS_CUT_OFF.load(Ordering::Relaxed)
}

pub(crate) fn finish() {
    if !journal::is_open() || is_cut_off() {
        return;
    }
    let leaks: Vec<_> = ledger::with(|ledger| {
        let kept = ledger.live().filter(|s| matches!(s.class, Class::Lasting | Class::Explicit));
        let leak = |s: &Storage| Draft {
            construct: Some(At::NOWHERE),
            ..Draft::new(Fault::Leaked { count: s.count }, s.device, Some(s.identity.clone()))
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
    leaks.into_iter().for_each(Draft::publish);
}

/// A variable in an image that a worker has loaded.
struct Variable {
    end: usize,
    device: usize,
    image: usize,
}

fn variables() -> MutexGuard<'static, BTreeMap<usize, Variable>> {
    static VARIABLES: Mutex<BTreeMap<usize, Variable>> = Mutex::new(BTreeMap::new());
    lock(&VARIABLES)
}

pub(crate) fn note_symbol(device: usize, image: usize, symbol: &Symbol) {
    let end = symbol.address + symbol.bytes;
    variables().insert(symbol.address, Variable { end, device, image });
}

/// The device that has a variable which holds the whole range.
pub(crate) fn variable_owner(range: &Range<usize>) -> Option<usize> {
    let variables = variables();
    // A symbol may span others.
    let mut earlier = variables.range(..=range.start).rev().map(|(_, variable)| variable);
    earlier.find(|variable| range.end <= variable.end).map(|variable| variable.device)
}

pub(crate) fn forget_image(image: usize) {
    variables().retain(|_, variable| variable.image != image);
    journal::drop_image(image);
}
