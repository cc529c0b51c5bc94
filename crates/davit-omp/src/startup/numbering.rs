//! Which devices a program has, and in what order.
//!
//! A device gets a number when the first module with an image for it is seen, and keeps it. So no
//! driver is opened for a program that has no code for it.

use std::sync::atomic::{AtomicU64, Ordering};

use davit::{DeviceKind, ErrorKind};

use super::fork;
use super::unusable::warn_if_unusable;
use crate::device::{self, is_numbered, numbered};
use crate::diagnostics::Failure;
use crate::module::registry;
use crate::setting::{Offload, offload};
use crate::{events, info_log};

/// The registry's epoch when the devices were last numbered.
static NUMBERED_IN: AtomicU64 = AtomicU64::new(0);

/// The number of devices, which is also the host's number.
pub fn device_count() -> usize {
    count_for(0)
}

pub(super) fn count_for(caller: usize) -> usize {
    let epoch = registry::epoch();
    if NUMBERED_IN.load(Ordering::Acquire) != epoch && number_devices(caller) {
        NUMBERED_IN.store(epoch, Ordering::Release);
    }
    match device::numbered_count() {
        0 => provisional(caller).len().max(device::numbered_count()),
        count => count,
    }
}

/// Numbers each device that can run a module's image. Says whether every module could be read.
#[cold]
fn number_devices(caller: usize) -> bool {
    events::start_tools();
    fork::guard();
    info_log::start_from_environment();
    if !registry::has_entries() {
        return true;
    }
    let (devices, is_complete) = candidates(caller);
    devices.into_iter().for_each(assign_number);
    is_complete
}

/// The device that has that number, or would get it if it were used now.
pub(crate) fn counted(number: usize) -> Option<davit::Device> {
    numbered(number).or_else(|| provisional(0).get(number).copied())
}

/// The devices of a program that has no regions or variables yet, but may use the memory routines.
/// They get their numbers only when one is used, so that merely counting them does not push aside
/// the GPUs of a library that is opened later.
fn provisional(caller: usize) -> Vec<davit::Device> {
    if numbered(0).is_some() || registry::has_entries() { Vec::new() } else { candidates(caller).0 }
}

/// The devices without a number that can run a module's image or, if there is no image, the CPU
/// devices. Also says whether every module could be read.
pub(super) fn candidates(caller: usize) -> (Vec<davit::Device>, bool) {
    if offload() == Offload::Disabled {
        return (Vec::new(), true);
    }
    let modules = registry::modules();
    let mut is_complete = true;
    let mut any_image = |test: &dyn Fn(&[u8]) -> bool| {
        let verdicts =
            modules.iter().map(|m| m.with_images(caller, |all| all.iter().any(|i| test(i))));
        verdicts.into_iter().any(|verdict| {
            is_complete &= verdict.is_some();
            verdict == Some(true)
        })
    };
    let (has_no_image, mut found) = (!any_image(&|_| true), Vec::new());
    for platform in davit::platforms() {
        let is_default = has_no_image && platform.capabilities().runs_host_code;
        if !is_default && !any_image(&|image| platform.recognizes(image)) {
            continue;
        }
        let devices = devices_of(platform);
        warn_if_unusable(devices, &modules, caller);
        let earlier: Vec<_> = (0..).map_while(numbered).chain(found.iter().copied()).collect();
        found.extend(devices.iter().filter(|&&device| {
            !is_numbered(device)
                && !earlier.iter().any(|&other| is_same_gpu(device, other))
                && (!device.is_last_resort() || modules.iter().any(|it| it.needs(platform, caller)))
                && (is_default || any_image(&|image| device.check_image(image).is_ok()))
        }));
    }
    (found, is_complete)
}

/// An Intel GPU usually has a driver for Level Zero and one for OpenCL.
fn is_same_gpu(one: davit::Device, other: davit::Device) -> bool {
    let uuid = |device: davit::Device| {
        let info = device.capabilities().compiles_spirv.then(|| device.info())?;
        info.uuid.filter(|_| info.kind == DeviceKind::Gpu)
    };
    one.platform().backend() != other.platform().backend()
        && uuid(one).is_some()
        && uuid(one) == uuid(other)
}

fn devices_of(platform: &'static davit::Platform) -> &'static [davit::Device] {
    platform.devices().unwrap_or_else(|cause| {
        if cause.kind() == ErrorKind::InvalidArgument {
            Failure::new(cause.to_string(), "correct it, or unset it")
                .end_program(crate::Site::NONE);
        }
        &[]
    })
}

pub(super) fn assign_number(device: davit::Device) {
    let _one_at_a_time = registry::lock();
    device::number_next(device);
}
