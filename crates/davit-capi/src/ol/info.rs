//! The `olGet*Info` queries, with LLVM 22's numbering. Each gives the bytes of a value.
#![forbid(unsafe_code)]

use davit::{Backend, DeviceKind};

use super::abi::{Address, Handle, Out};
use super::devices::{self, Place};
use super::failure::{Code, Outcome};
use super::programs::Target;
use super::{abi, memory, session};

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

fn unknown(kind: &str, property: u32) -> Value {
    Code::InvalidEnumeration.fail(format!("{property} is no property of {kind}"))
}

pub(super) fn platform(handle: Handle, property: u32) -> Value {
    let backend = devices::platform(handle)?.map(davit::Platform::backend);
    Ok(match property {
        0 => text(backend.map_or("host", Backend::name)),
        1 => text("davit"),
        2 => text(concat!("v", env!("CARGO_PKG_VERSION"))),
        3 => number(match backend {
            Some(Backend::Cuda) => 1,
            Some(Backend::Hip) => 2,
            Some(Backend::LevelZero) => 3,
            None => 4,
            // Programs take HOST to mean the device for host pointers, so the CPU's is not that.
            Some(_) => 0,
        }),
        _ => return unknown("a platform", property),
    })
}

pub(super) fn device(handle: Handle, property: u32) -> Value {
    /// Every flag of `ol_device_fp_capability_flag_t` but that for software emulation.
    const IEEE_754: u32 = 0x7f;
    let place = Place::of(handle)?;
    match (property, place) {
        (0, Place::Host) => return Ok(number(4)),
        (1, _) => return Ok(place.platform_handle().to_bytes()),
        (2 | 3, Place::Host) => return Ok(text("Virtual Host Device")),
        (4, _) => return Ok(text(place.uid())),
        (29.., _) => return unknown("a device", property),
        _ => {}
    }
    let info = place.device()?.info();
    let work_size =
        [0, 1, 2].map(|axis| info.max_groups[axis].saturating_mul(info.max_group_size[axis]));
    let float_flags = |is_present: bool| number(if is_present { IEEE_754 } else { 0 });
    let vector_width = |bytes: u32, is_present: bool| {
        number(u32::from(is_present) * (info.vector_bytes / bytes).max(1))
    };
    Ok(match property {
        0 => number(if info.kind == DeviceKind::Cpu { 3 } else { 2 }),
        2 | 3 => text(&info.name),
        5 => text(&info.vendor),
        6 => text(&info.driver_version),
        7 => number(info.max_group_items),
        8 => info.max_group_size.map(number).concat(),
        9 => number(work_size.into_iter().fold(1, u32::saturating_mul)),
        10 => work_size.map(number).concat(),
        11 => number(info.vendor_id),
        12 => number(info.compute_units),
        13 => number(info.clock_mhz),
        14 => number(info.memory_clock_mhz),
        15 => number(usize::BITS),
        16 => word(info.max_allocation_bytes),
        17 => word(info.memory_bytes),
        18 => word(info.shared_memory_bytes),
        19 => float_flags(true),
        20 => float_flags(info.has_f64),
        21 => float_flags(info.has_f16),
        22..=25 => vector_width(1 << (property - 22), true),
        26 => vector_width(4, true),
        27 => vector_width(8, info.has_f64),
        _ => vector_width(2, info.has_f16),
    })
}

pub(super) fn queue(handle: Handle, property: u32) -> Value {
    let entry = session::read().queues.get(handle)?.clone();
    Ok(match property {
        0 => entry.place.handle().to_bytes(),
        1 => vec![entry.queue.is_idle()?.into()],
        _ => return unknown("a queue", property),
    })
}

pub(super) fn event(handle: Handle, property: u32) -> Value {
    let entry = session::read().events.get(handle)?.clone();
    Ok(match property {
        0 => entry.queue.to_bytes(),
        1 => vec![entry.event.is_complete()?.into()],
        _ => return unknown("an event", property),
    })
}

pub(super) fn symbol(handle: Handle, property: u32) -> Value {
    Ok(match (property, &session::read().symbols.get(handle)?.target) {
        (0, target) => number(matches!(target, Target::Variable(_)).into()),
        (1, Target::Variable(symbol)) => word(symbol.address),
        (2, Target::Variable(symbol)) => word(symbol.bytes),
        (1 | 2, Target::Kernel(kernel)) => {
            return Code::SymbolKind
                .fail(format!("`{}` is a kernel, not a global variable", kernel.name()));
        }
        _ => return unknown("a symbol", property),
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
    Ok(match property {
        0 => place.handle().to_bytes(),
        1 => word(allocation.address()),
        2 => word(allocation.bytes()),
        3 => number(
            memory::KINDS.iter().take_while(|&&kind| kind != allocation.kind()).count() as u32
        ),
        _ => return unknown("an allocation", property),
    })
}
