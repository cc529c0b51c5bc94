//! Choosing the device of a construct.

use crate::device::Device;
use crate::diagnostics::Failure;
use crate::host::libomp;
use crate::{Construct, startup};

/// The number in a `device` clause, with -1 replaced by the `default-device-var` ICV.
#[inline(always)]
pub(super) fn device_number(clause: i64) -> i64 {
    if clause == -1 { libomp::default_device() } else { clause }
}

/// The construct's device; `None` if it runs on the host, by choice or as a fallback. `caller` is an
/// address in the module that has the construct.
#[inline(always)]
pub(super) fn select(construct: &Construct, caller: usize) -> Option<&'static Device> {
    let number = device_number(construct.device);
    match startup::select(number, caller) {
        Ok(Some(device)) => Some(device),
        other => {
            stay_on_host(construct, number, caller, other.err());
            None
        }
    }
}

/// Warns or ends the program, unless it asked for the host.
#[cold]
fn stay_on_host(construct: &Construct, number: i64, caller: usize, failure: Option<Box<Failure>>) {
    // With no device, number 0 is the host's, though the program hardly meant that.
    let absence = if number >= 0 { startup::absence(caller) } else { None };
    if let Some(failure) = absence.or(failure) {
        failure.fall_back_or_end(construct.site, false);
    }
}
