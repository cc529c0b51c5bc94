//! `fork`: every lock is held across it, so the child gets whole tables and no lock that is taken.
//! The GPUs' locks are not, since a child cannot use their drivers.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::{MutexGuard, Once};

use davit::Arena;

use crate::device::cpu::indirect;
use crate::device::{self, ExplicitMemory, interop, pinned, uid};
use crate::diagnostics;
use crate::host::loaded;
use crate::mapping::Locked;
use crate::module::registry::{self, Record};

struct Held {
    devices: Vec<(MutexGuard<'static, ExplicitMemory>, Locked<'static, Arena>)>,
    records: MutexGuard<'static, Vec<Record>>,
    /// Those that the child only has to release.
    _others: Box<dyn Any>,
}

thread_local! {
    static HELD: RefCell<Option<Held>> = const { RefCell::new(None) };
}

/// Installs the handlers, after `davit`'s own, so that our locks are taken before its pools'.
pub(crate) fn guard() {
    static ONCE: Once = Once::new();
    // SAFETY: the handlers are plain functions of a library that is never unloaded.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
}

/// Installs the handlers of the innermost lock. Call it as the library loads: the earliest handler
/// runs last, and tools read names from the program under locks that their own handlers take.
pub fn guard_names_against_fork() {
    thread_local! {
        // Registering a destructor would take the loader's lock under ours.
        static WALKS: ManuallyDrop<Cell<Option<Box<dyn Any>>>> =
            const { ManuallyDrop::new(Cell::new(None)) };
    }
    extern "C" fn hold() {
        WALKS.with(|held| held.set(Some(Box::new(loaded::hold_across_fork()))));
    }
    extern "C" fn release() {
        WALKS.with(|held| held.set(None));
    }
    // SAFETY: the handlers are plain functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) };
}

extern "C" fn before() {
    let _ = HELD.try_with(|held| {
        let turns: Vec<_> =
            device::started().map(|d| d.shared_variables().hold_across_fork()).collect();
        let outermost = (turns, pinned::hold_across_fork());
        let records = registry::lock();
        let devices =
            device::started().map(|d| (d.explicit_memory(), d.table.lock_all())).collect();
        // Nothing else is locked under any of these.
        let innermost = (
            indirect::hold_across_fork(),
            interop::hold_across_fork(),
            uid::hold_across_fork(),
            diagnostics::hold_across_fork(),
        );
        held.replace(Some(Held { devices, records, _others: Box::new((outermost, innermost)) }))
    });
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(RefCell::take);
}

extern "C" fn in_child() {
    if let Ok(Some(mut held)) = HELD.try_with(RefCell::take) {
        registry::forget_other_threads(&mut held.records);
        device::started().for_each(|device| device.shared_variables().forget_other_threads());
        held.devices.iter_mut().for_each(|(_, table)| table.forget_other_threads());
    }
}
