//! `fork`: this crate's locks are held across it, so the child gets whole tables and no lock that is
//! taken. Those that only a GPU uses are not, since a child cannot use the driver.

use std::sync::Once;

use davit_process::fork;
use davit_process::lock::Rank;

use crate::device::cpu::indirect;
use crate::device::{self, Device, interop, pinned, uid};
use crate::diagnostics;
use crate::module::{SharedVariables, registry};

/// Installs the handlers, unless that has been done.
pub(crate) fn guard() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        fork::hold(Rank::SharedVariables, SharedVariables::hold_across_fork);
        fork::hold(Rank::DeviceSetUp, pinned::hold_across_fork);
        // No device starts while the registry is locked.
        fork::hold(Rank::Registry, registry::lock);
        fork::hold(Rank::ExplicitMemory, || of_each_device(Device::explicit_memory));
        fork::hold(Rank::MappingShard, || of_each_device(|device| device.table.lock_all()));
        fork::hold(Rank::Leaf, indirect::hold_across_fork);
        fork::hold(Rank::Leaf, interop::hold_across_fork);
        fork::hold(Rank::Leaf, uid::hold_across_fork);
        fork::hold(Rank::Leaf, diagnostics::hold_across_fork);
        fork::in_child(forget_other_threads);
    });
}

fn of_each_device<G>(lock: impl Fn(&'static Device) -> G) -> Vec<G> {
    device::started().map(lock).collect()
}

fn forget_other_threads() {
    registry::forget_other_threads();
    for device in device::started() {
        device.shared_variables().forget_other_threads();
        device.table.lock_all().forget_other_threads();
    }
}
