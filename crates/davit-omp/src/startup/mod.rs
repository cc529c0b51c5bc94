//! Getting a device ready on first use: numbering it, starting it, and mapping every module's
//! variables on it. Nothing starts before a construct or a routine asks for it.

mod fork;
mod numbering;
mod unusable;

use std::sync::atomic::Ordering;

use crate::device::{self, Device, numbered};
use crate::diagnostics::Failure;
use crate::module::registry;
use crate::setting::{Offload, offload};
pub(crate) use numbering::counted;
pub use numbering::device_count;
use numbering::{assign_number, candidates, count_for};
pub(crate) use unusable::absence;

/// The device of that number, started and with every module's variables mapped; `None` for the
/// host. `caller` is an address in the module that is asking, or 0.
#[inline(always)]
pub(crate) fn select(number: i64, caller: usize) -> Result<Option<&'static Device>, Box<Failure>> {
    ready(number).map_or_else(|| prepare(number, caller), |device| Ok(Some(device)))
}

/// The device of that number, if [`select`] would have nothing to do.
#[inline(always)]
pub(crate) fn ready(number: i64) -> Option<&'static Device> {
    let device = device::if_started(number as usize)?;
    (device.ready_in.load(Ordering::Acquire) == registry::epoch()).then_some(device)
}

#[cold]
fn prepare(number: i64, caller: usize) -> Result<Option<&'static Device>, Box<Failure>> {
    const INITIAL_DEVICE: i64 = -1;
    const INVALID_DEVICE: i64 = -2;
    let count = count_for(caller);
    if number == INITIAL_DEVICE || number == count as i64 {
        return Ok(None);
    }
    if (0..count as i64).contains(&number) && numbered(0).is_none() {
        candidates(caller).0.into_iter().for_each(assign_number);
    }
    let Some(device) = numbered(number as usize) else {
        if offload() == Offload::Disabled {
            return Ok(None);
        }
        let choices = match count {
            0 => "there is no device".into(),
            _ => format!("the devices are 0 to {}, and {count} or -1 is the host", count - 1),
        };
        let failure = Failure::new(
            format!("device {number} does not exist: {choices}"),
            "check the `device` clause or argument, omp_set_default_device and OMP_DEFAULT_DEVICE",
        );
        return Err(Box::new(if number == INVALID_DEVICE {
            failure
        } else {
            failure.allowing_fallback()
        }));
    };

    let device = device::start(number as usize, device, registry::lock);
    // Read first, so that a module that arrives or retires from here on is seen next time.
    let epoch = registry::epoch();
    let mut is_up_to_date = registry::collect_retired();
    for module in &registry::modules_with_data() {
        // An image that cannot be loaded is reported when one of its regions is launched.
        let image = registry::image(module, device, caller);
        is_up_to_date &= image.is_some();
        // Any region may call its indirect functions.
        let _ = image.and_then(Result::ok).map(|image| image.finish_linking(device).map(drop));
    }
    if is_up_to_date {
        device.ready_in.store(epoch, Ordering::Release);
    }
    Ok(Some(device))
}
