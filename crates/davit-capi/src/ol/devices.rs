//! Platforms and devices. Besides davit's own there is a host platform, whose one device stands
//! for the host's memory in copies; the first CPU device does whatever else is asked of it.
#![forbid(unsafe_code)]

use std::sync::OnceLock;

use davit::{Device, DeviceKind, Platform};

use super::abi::{self, Address, Handle, Kind, Visitor};
use super::failure::{Code, Outcome};

/// In the order of their handles' numbers, after the host's 0.
static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();

/// What a device handle stands for: a real device, or the host's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Host,
    Device(Device),
}

impl Place {
    pub(super) fn of(handle: Handle) -> Outcome<Self> {
        let place = match handle.number(Kind::Device) {
            Some(0) => Some(Self::Host),
            number => number.and_then(|number| known().get(number - 1).copied().map(Self::Device)),
        };
        place.map_or_else(|| handle.refuse(Kind::Device), Ok)
    }

    pub(super) fn handle(self) -> Handle {
        let position = known().iter().position(|&device| Self::Device(device) == self);
        Handle::new(Kind::Device, position.map_or(0, |at| at as u64 + 1))
    }

    pub(super) fn platform_handle(self) -> Handle {
        let Self::Device(device) = self else { return Handle::new(Kind::Platform, 0) };
        let position = davit::platforms().iter().position(|p| std::ptr::eq(p, device.platform()));
        Handle::new(Kind::Platform, position.map_or(0, |at| at as u64 + 1))
    }

    /// The device that does its work.
    pub(super) fn device(self) -> Outcome<Device> {
        match self {
            Self::Device(device) => Ok(device),
            Self::Host => match cpu_platform().devices()?.first() {
                Some(&first) => Ok(first),
                None => {
                    Code::Unsupported.fail("the host device needs a CPU device, and there is none")
                }
            },
        }
    }

    /// Refuses an object of another device.
    pub(super) fn require_home(self, what: &str, home: Self) -> Outcome {
        if self == home {
            return Ok(());
        }
        Code::InvalidDevice.fail(format!("{what} belongs to {}, not to {}", home.uid(), self.uid()))
    }

    pub(super) fn uid(self) -> &'static str {
        match self {
            Self::Host => "HOST",
            Self::Device(device) => &device.info().uid,
        }
    }
}

fn known() -> &'static [Device] {
    DEVICES.get().map_or(&[], Vec::as_slice)
}

pub(super) fn cpu_platform() -> &'static Platform {
    davit::platforms()
        .iter()
        .find(|p| p.capabilities().runs_host_code)
        .expect("the CPU backend is built in")
}

/// davit's platform for a handle, or `None` for the host's.
pub(super) fn platform(handle: Handle) -> Outcome<Option<&'static Platform>> {
    let platform = match handle.number(Kind::Platform) {
        Some(0) => Some(None),
        number => number.and_then(|number| davit::platforms().get(number - 1).map(Some)),
    };
    platform.map_or_else(|| handle.refuse(Kind::Platform), Ok)
}

pub(super) fn release_cached_memory() {
    known().iter().for_each(|device| device.release_cached_memory());
}

/// Visits the handles from 1 to `count`, and then the host's.
fn visit(
    kind: Kind,
    count: impl FnOnce() -> Outcome<usize>,
    visitor: Visitor,
    data: Address,
) -> Outcome {
    let Some(visitor) = visitor else { return abi::null("the callback") };
    (1..=count()? as u64).chain([0]).all(|number| visitor(Handle::new(kind, number), data));
    Ok(())
}

pub(super) fn iterate_platforms(visitor: Visitor, data: Address) -> Outcome {
    visit(Kind::Platform, || Ok(davit::platforms().len()), visitor, data)
}

pub(super) fn iterate_devices(visitor: Visitor, data: Address) -> Outcome {
    // Programs take the first device, so a driver's CPU device must not displace ours.
    let discover = || {
        let mut devices: Vec<_> = davit::devices().collect();
        devices
            .sort_by_key(|d| (d.info().kind == DeviceKind::Cpu, !d.capabilities().runs_host_code));
        devices
    };
    let count = || {
        // Only a bad setting makes the CPU platform fail, and the user should hear of it.
        cpu_platform().devices()?;
        Ok(DEVICES.get_or_init(discover).len())
    };
    visit(Kind::Device, count, visitor, data)
}
