//! Platforms and devices. Besides davit's own there is a host platform, whose one device stands
//! for the host's memory in copies; the first CPU device does whatever else is asked of it.
#![forbid(unsafe_code)]

use std::sync::OnceLock;

use davit::{Device, DeviceKind, Platform};

use super::abi::{self, Address, Handle, Kind, Visitor};
use super::enums::PlatformBackend;
use super::failure::{Code, Outcome};
use super::session;

/// The devices that have been visited, by platform. A device's handle holds that of its platform,
/// and its position there.
static DEVICES: [OnceLock<&[Device]>; 16] = [const { OnceLock::new() }; _];
const POSITIONS: usize = 1 << 16;

/// The backends that `olInit` asked for, as a bit for each of LLVM's. The others' drivers are not
/// opened. The CPU's is always among them, as in LLVM.
#[derive(Clone, Copy)]
pub(super) struct Backends(u32);

impl Backends {
    pub(super) const ALL: Self = Self(u32::MAX);

    pub(super) fn of(numbers: &[u32]) -> Self {
        Self(
            numbers
                .iter()
                .filter_map(|&number| 1_u32.checked_shl(number))
                .fold(0, |all, bit| all | bit),
        )
    }

    /// Its platforms, with their positions among all.
    fn platforms(self) -> impl Iterator<Item = (usize, &'static Platform)> {
        davit::platforms().iter().enumerate().filter(
            move |(_, platform)| match PlatformBackend::of(platform) {
                PlatformBackend::Cpu => true,
                backend => self.0 & 1 << backend as u32 != 0,
            },
        )
    }
}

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
            number => number.and_then(|number| {
                let devices = DEVICES.get((number / POSITIONS).checked_sub(1)?)?.get()?;
                devices.get(number % POSITIONS).copied().map(Self::Device)
            }),
        };
        place.map_or_else(|| handle.refuse(Kind::Device), Ok)
    }

    pub(super) fn handle(self) -> Handle {
        let Self::Device(device) = self else { return Handle::new(Kind::Device, 0) };
        let siblings = device.platform().devices().unwrap_or_default();
        let position = siblings.iter().take_while(|&&sibling| sibling != device).count();
        Handle::new(Kind::Device, (self.platform_number() * POSITIONS + position) as u64)
    }

    pub(super) fn platform_handle(self) -> Handle {
        Handle::new(Kind::Platform, self.platform_number() as u64)
    }

    fn platform_number(self) -> usize {
        let Self::Device(device) = self else { return 0 };
        1 + davit::platforms().iter().take_while(|p| !std::ptr::eq(*p, device.platform())).count()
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
    let known = DEVICES.iter().filter_map(OnceLock::get).copied().flatten();
    known.for_each(|device| device.release_cached_memory());
}

pub(super) fn iterate_platforms(visitor: Visitor, data: Address) -> Outcome {
    let Some(visitor) = visitor else { return abi::null("the callback") };
    let backends = session::read().backends;
    let mut numbers = backends.platforms().map(|(position, _)| position as u64 + 1).chain([0]);
    numbers.all(|number| visitor(Handle::new(Kind::Platform, number), data));
    Ok(())
}

pub(super) fn iterate_devices(visitor: Visitor, data: Address) -> Outcome {
    let Some(visitor) = visitor else { return abi::null("the callback") };
    // Only a bad setting makes the CPU platform fail, and the user should hear of it.
    cpu_platform().devices()?;
    let backends = session::read().backends;
    for (position, platform) in backends.platforms() {
        let found = platform.devices().unwrap_or_default();
        DEVICES[position].get_or_init(|| found);
    }
    let mut places = in_order(backends).into_iter().map(Place::Device).chain([Place::Host]);
    places.all(|place| visitor(place.handle(), data));
    Ok(())
}

/// The devices that have been visited, in the order of `olIterateDevices`.
pub(super) fn in_order(backends: Backends) -> Vec<Device> {
    let visited = backends.platforms().filter_map(|(position, _)| DEVICES[position].get());
    let mut devices = Vec::from_iter(visited.copied().flatten().copied());
    // Programs take the first device, so a driver's CPU device must not displace ours.
    devices.sort_by_key(|d| (d.info().kind == DeviceKind::Cpu, !d.capabilities().runs_host_code));
    devices
}
