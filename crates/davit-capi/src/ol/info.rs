//! The `olGet*Info` queries. Each gives the bytes of a value, so that it serves `olGet*InfoSize` too.
#![forbid(unsafe_code)]

use davit::DeviceKind;

use super::abi::{Address, Handle, Out};
use super::devices::{self, Place};
use super::enums::{
    AllocType, DeviceInfo, DeviceType, EventInfo, MemInfo, PlatformBackend, PlatformInfo,
    QueueInfo, SymbolInfo, SymbolKind,
};
use super::failure::{Code, Outcome};
use super::programs::Target;
use super::{abi, session};

type Value = Outcome<Vec<u8>>;

/// `olGet*Info`.
pub(super) fn get<T>(
    query: fn(T, u32) -> Value,
    object: T,
    property: u32,
    room: usize,
    out: Out<u8>,
) -> Outcome {
    out.set_bytes(room, || query(object, property))
}

/// `olGet*InfoSize`.
pub(super) fn size<T>(
    query: fn(T, u32) -> Value,
    object: T,
    property: u32,
    out: Out<usize>,
) -> Outcome {
    out.set(|| Ok(query(object, property)?.len()))
}

fn text(value: &str) -> Vec<u8> {
    [value.as_bytes(), b"\0"].concat()
}

fn number(value: u32) -> Vec<u8> {
    value.to_ne_bytes().into()
}

fn word(value: usize) -> Vec<u8> {
    value.to_ne_bytes().into()
}

pub(super) fn platform(handle: Handle, property: u32) -> Value {
    let platform = devices::platform(handle)?;
    Ok(match PlatformInfo::of(property)? {
        PlatformInfo::Name => text(platform.map_or("host", |it| it.backend().name())),
        PlatformInfo::VendorName => text("davit"),
        PlatformInfo::Version => text(concat!("v", env!("CARGO_PKG_VERSION"))),
        PlatformInfo::Backend => {
            number(platform.map_or(PlatformBackend::Host, PlatformBackend::of) as u32)
        }
    })
}

/// As [`device`], without the properties that LLVM 23 added.
pub(super) fn device_22(handle: Handle, property: u32) -> Value {
    if DeviceInfo::of(property).is_ok_and(|it| it >= DeviceInfo::SingleFpSupport) {
        return Code::InvalidEnumeration
            .fail(format!("{property} is no property of a device before LLVM 23"));
    }
    device(handle, property)
}

pub(super) fn device(handle: Handle, property: u32) -> Value {
    use DeviceInfo::*;
    /// Every flag of `ol_device_fp_capability_flag_t` but that for software emulation.
    const IEEE_754: u32 = 0x7f;

    let place = Place::of(handle)?;
    let is_host = place == Place::Host;
    // The host's first properties need no CPU device, so it is looked for only when one does.
    let info = || place.device().map(|device| device.info());
    let work_size = |info: &davit::DeviceInfo| {
        [0, 1, 2].map(|axis| info.max_groups[axis].saturating_mul(info.max_group_size[axis]))
    };
    let float_flags = |is_present: bool| number(if is_present { IEEE_754 } else { 0 });
    let vector_width = |element_bytes: u32, is_present: bool| -> Value {
        let width = (info()?.vector_bytes / element_bytes).max(1);
        Ok(number(if is_present { width } else { 0 }))
    };
    Ok(match DeviceInfo::of(property)? {
        Type if is_host => number(DeviceType::Host as u32),
        Type if info()?.kind == DeviceKind::Cpu => number(DeviceType::Cpu as u32),
        Type => number(DeviceType::Gpu as u32),
        Platform => place.platform_handle().to_bytes(),
        Name | ProductName if is_host => text("Virtual Host Device"),
        Name | ProductName => text(&info()?.name),
        Uid => text(place.uid()),
        Vendor => text(&info()?.vendor),
        DriverVersion => text(&info()?.driver_version),
        MaxWorkGroupSize => number(info()?.max_group_items),
        MaxWorkGroupSizePerDimension => info()?.max_group_size.map(number).concat(),
        MaxWorkSize => number(work_size(info()?).into_iter().fold(1, u32::saturating_mul)),
        MaxWorkSizePerDimension => work_size(info()?).map(number).concat(),
        VendorId => number(info()?.vendor_id),
        NumComputeUnits => number(info()?.compute_units),
        MaxClockFrequency => number(info()?.clock_mhz),
        MemoryClockRate => number(info()?.memory_clock_mhz),
        AddressBits => number(usize::BITS),
        MaxMemAllocSize => word(info()?.max_allocation_bytes),
        GlobalMemSize => word(info()?.memory_bytes),
        WorkGroupLocalMemSize => word(info()?.shared_memory_bytes),
        SingleFpConfig => float_flags(true),
        DoubleFpConfig => float_flags(info()?.has_f64),
        HalfFpConfig => float_flags(info()?.has_f16),
        NativeVectorWidthChar => vector_width(1, true)?,
        NativeVectorWidthShort => vector_width(2, true)?,
        NativeVectorWidthInt | NativeVectorWidthFloat => vector_width(4, true)?,
        NativeVectorWidthLong => vector_width(8, true)?,
        NativeVectorWidthDouble => vector_width(8, info()?.has_f64)?,
        NativeVectorWidthHalf => vector_width(2, info()?.has_f16)?,
        SingleFpSupport => vec![true.into()],
        DoubleFpSupport => vec![info()?.has_f64.into()],
        HalfFpSupport => vec![info()?.has_f16.into()],
        CooperativeLaunchSupport => vec![info()?.has_cooperative_launch.into()],
    })
}

pub(super) fn queue(handle: Handle, property: u32) -> Value {
    let entry = session::read().queues.get(handle)?.clone();
    Ok(match QueueInfo::of(property)? {
        QueueInfo::Device => entry.place.handle().to_bytes(),
        QueueInfo::Empty => vec![entry.queue.is_idle()?.into()],
    })
}

pub(super) fn event(handle: Handle, property: u32) -> Value {
    let entry = session::read().events.get(handle)?.clone();
    Ok(match EventInfo::of(property)? {
        EventInfo::Queue => entry.queue.to_bytes(),
        EventInfo::IsComplete => vec![entry.event.is_complete()?.into()],
    })
}

pub(super) fn symbol(handle: Handle, property: u32) -> Value {
    Ok(match (&session::read().symbols.get(handle)?.target, SymbolInfo::of(property)?) {
        (Target::Kernel(_), SymbolInfo::Kind) => number(SymbolKind::Kernel as u32),
        (Target::Variable(_), SymbolInfo::Kind) => number(SymbolKind::GlobalVariable as u32),
        (Target::Variable(symbol), SymbolInfo::GlobalVariableAddress) => word(symbol.address),
        (Target::Variable(symbol), SymbolInfo::GlobalVariableSize) => word(symbol.bytes),
        (Target::Kernel(kernel), _) => {
            return Code::SymbolKind
                .fail(format!("`{}` is a kernel, not a global variable", kernel.name()));
        }
    })
}

pub(super) fn allocation(address: Address, property: u32) -> Value {
    if address.is_null() {
        return abi::null("the memory");
    }
    let session = session::read();
    let Some((place, allocation)) = session.ranges.allocation_holding(address as usize) else {
        return Code::NotFound.fail("the address is not within an allocation of olMemAlloc");
    };
    Ok(match MemInfo::of(property)? {
        MemInfo::Device => place.handle().to_bytes(),
        MemInfo::Base => word(allocation.address()),
        MemInfo::Size => word(allocation.bytes()),
        MemInfo::Type => number(AllocType::from(allocation.kind()) as u32),
    })
}
