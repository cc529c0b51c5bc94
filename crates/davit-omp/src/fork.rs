//! `fork`: every lock is held across it, so the child gets whole tables and no lock that is taken.

use std::cell::RefCell;
use std::sync::{MutexGuard, Once};

use davit::Arena;

use crate::cpu_device::companion::{self, Companion};
use crate::device::{self, ExplicitMemory};
use crate::mapping::Locked;
use crate::registry::{self, Record};

struct Held {
    devices: Vec<(MutexGuard<'static, ExplicitMemory>, Locked<'static, Arena>)>,
    _companions: MutexGuard<'static, Vec<(u32, &'static Companion)>>,
    records: MutexGuard<'static, Vec<Record>>,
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

extern "C" fn before() {
    let _ = HELD.try_with(|held| {
        let records = registry::lock();
        let devices =
            device::started().map(|d| (d.explicit_memory(), d.table.lock_all())).collect();
        held.replace(Some(Held { devices, _companions: companion::idle(), records }))
    });
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(RefCell::take);
}

extern "C" fn in_child() {
    if let Ok(Some(mut held)) = HELD.try_with(RefCell::take) {
        registry::forget_other_threads(&mut held.records);
        held.devices.iter_mut().for_each(|(_, table)| table.forget_other_threads());
    }
}
