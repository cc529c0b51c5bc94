//! The device memory routines, `omp_target_*`.

use davit::{Direction, MemoryKind, Transfer};

use super::{ALLOCATION_ALIGN, Side, place, reported_allocation, side};
use crate::device::Device;
use crate::diagnostics::{Failure, describe_mapping, misuse};
use crate::events::{self, Copy, Event, Purpose};
use crate::mapping::StridedShape;
use crate::{Label, Lifetime, Mapping, Site, requires};

/// `omp_target_alloc`. Exhausted memory is the program's to handle, so it is not reported.
pub fn allocate(bytes: usize, device: i32) -> Option<usize> {
    let side = side(device).filter(|_| bytes > 0)?;
    let Some(device) = side else {
        // SAFETY: `malloc` has no preconditions.
        return Some(unsafe { libc::malloc(bytes) } as usize);
    };
    reported_allocation(device, bytes, || {
        let mut memory = device.explicit_memory();
        let block = match memory.arena.carve(bytes, ALLOCATION_ALIGN) {
            Ok(block) => block,
            Err(refill) => {
                drop(memory);
                let chunk =
                    device.device.allocate(MemoryKind::Device, refill.bytes, refill.align).ok()?;
                memory = device.explicit_memory();
                memory.arena.carve_from(chunk, bytes, ALLOCATION_ALIGN)
            }
        };
        let address = block.address();
        memory.blocks.insert(address, (block, bytes));
        Some(address)
    })
}

/// `omp_target_free`.
///
/// # Safety
/// On the host, the address came from [`allocate`]. Nothing uses the memory afterwards.
pub unsafe fn free(address: usize, device: i32) -> Option<()> {
    if address == 0 {
        return Some(());
    }
    let side = side(device)?;
    let Some(device) = side else {
        // SAFETY: the caller's promise.
        unsafe { libc::free(address as _) };
        return Some(());
    };
    let Some((block, bytes)) = device.explicit_memory().blocks.remove(&address) else {
        events::emit(|| Event::BadFree(place(side, address)));
        return misuse(
            format!(
                "omp_target_free ignores {address:#x}, which is not allocated on device {}",
                device.number
            ),
            "free each result of omp_target_alloc once, on the device that it came from",
        );
    };
    events::routine(
        |phase, it| events::deliver(&Event::Free(phase, it, place(side, address), bytes)),
        || {
            // An unused chunk goes back to the driver, so it is dropped after the lock.
            let unused_chunk = device.explicit_memory().arena.release(block);
            drop(unused_chunk);
        },
    );
    Some(())
}

/// `omp_get_mapped_ptr`, and so `omp_target_is_present`.
pub fn mapped_address(host: usize, device: i32) -> Option<usize> {
    match side(device).filter(|_| host != 0)? {
        // Such a device keeps no record of maps, and the program may ask after any of them.
        Some(device) => device
            .table
            .mapping_at(host)
            .map(|it| it.translate(host))
            .or(device.is_zero_copy.then_some(host)),
        None => Some(host),
    }
}

/// `omp_target_is_accessible`.
pub fn is_accessible(host: usize, bytes: usize, device: i32) -> bool {
    let is_range = host != 0 && host.checked_add(bytes).is_some();
    let reaches =
        |device: &Device| requires::is_unified() || device.device.info().reaches_host_memory;
    side(device).is_some_and(|side| is_range && side.is_none_or(reaches))
}

/// One side of a copy: an address, and the number of the device that it is on.
#[derive(Clone, Copy)]
pub struct Operand {
    /// The start of the array.
    pub address: usize,
    /// The device's number.
    pub device: i32,
}

/// `omp_target_memcpy`. The offsets are those of the destination and the source.
///
/// # Safety
/// Both ranges are valid on their devices.
pub unsafe fn copy(to: Operand, from: Operand, bytes: usize, offsets: [usize; 2]) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        copy_lattice("omp_target_memcpy", to, from, offsets, &StridedShape::of_element(bytes))
    }
}

/// One side of `omp_target_memcpy_rect`, in elements, outermost dimension first.
#[derive(Clone, Copy)]
pub struct Rectangle<'a> {
    /// The array.
    pub array: Operand,
    /// Where the block starts.
    pub offsets: &'a [usize],
    /// The size of the array.
    pub dimensions: &'a [usize],
}

/// `omp_target_memcpy_rect`. All the slices have one length.
///
/// # Safety
/// Both arrays are valid on their devices.
pub unsafe fn copy_rectangle(
    to: Rectangle<'_>,
    from: Rectangle<'_>,
    element_bytes: usize,
    volume: &[usize],
) -> Option<()> {
    let mut shape = StridedShape::of_element(element_bytes);
    let (mut starts, mut strides) = ([0_usize; 2], [element_bytes; 2]);
    for (axis, &count) in volume.iter().enumerate().rev() {
        shape.repeat(count, strides[0], strides[1]);
        for (index, side) in [to, from].iter().enumerate() {
            let (offset, size) = (side.offsets[axis], side.dimensions[axis]);
            // The outermost size takes no part in addressing, and programs are careless with it.
            let end = offset.checked_add(count).filter(|&end| end <= size || axis == 0);
            if end
                .and_then(|end| end.max(size).checked_mul(strides[index]))
                .is_none_or(|b| b > isize::MAX as usize)
            {
                return misuse(
                    format!(
                        "omp_target_memcpy_rect: {count} elements from {offset} do not fit dimension \
                         {axis} of the {}, which has {size}",
                        ["destination", "source"][index]
                    ),
                    "give the volume, offsets and dimensions in elements, outermost first",
                );
            }
            starts[index] += offset * strides[index];
            strides[index] *= size;
        }
    }
    // SAFETY: the caller's promise, and the block lies within both arrays.
    unsafe { copy_lattice("omp_target_memcpy_rect", to.array, from.array, starts, &shape) }
}

/// # Safety
/// Every element of the shape, from the offsets, is valid memory of its side's device.
unsafe fn copy_lattice(
    routine: &str,
    to: Operand,
    from: Operand,
    offsets: [usize; 2],
    shape: &StridedShape,
) -> Option<()> {
    let (to_side, from_side, bytes) = (side(to.device)?, side(from.device)?, shape.bytes());
    if bytes == 0 {
        return Some(());
    }
    if to.address == 0 || from.address == 0 || bytes > isize::MAX as usize {
        return misuse(
            format!(
                "{routine} cannot copy {bytes} bytes from {:#x} to {:#x}",
                from.address, to.address
            ),
            "check the size, and that both allocations succeeded",
        );
    }
    let (to, from) = (to.address.wrapping_add(offsets[0]), from.address.wrapping_add(offsets[1]));
    let copy = Copy {
        to: place(to_side, to),
        from: place(from_side, from),
        bytes,
        to_extent: shape.to_extent(),
        purpose: Purpose::Routine,
        name: Label::NONE,
    };
    let boxes = |direction| shape.boxes(direction, to, from);
    let rows = || boxes(Direction::OnDevice).flat_map(|each| each.rows());
    // SAFETY: the caller's promise.
    let outcome = events::routine(
        |phase, operation| events::deliver(&Event::Copies(phase, operation, &[copy])),
        || unsafe {
            let on = |device: &Device, direction| {
                boxes(direction).try_for_each(|each| match each.counts {
                    [1, 1] => device.device.copy_raw(&each.row),
                    _ => device.device.copy_strided_raw(&each),
                })
            };
            match (to_side, from_side) {
                (Some(device), None) => on(device, Direction::ToDevice),
                (None, Some(device)) => on(device, Direction::ToHost),
                (Some(device), Some(peer))
                    if device.number == peer.number
                        || device.copies_are_quick && peer.copies_are_quick =>
                {
                    on(device, Direction::OnDevice)
                }
                (Some(device), Some(peer)) => {
                    rows().try_for_each(|Transfer { to, from, bytes, .. }| {
                        device.device.copy_from_peer_raw(to, peer.device, from, bytes)
                    })
                }
                (None, None) => {
                    rows().for_each(|row| {
                        std::ptr::copy(row.from as *const u8, row.to as *mut u8, row.bytes)
                    });
                    Ok(())
                }
            }
        },
    );
    report(routine, to_side.or(from_side), outcome)
}

fn report(routine: &str, side: Side, outcome: davit::Result<()>) -> Option<()> {
    let number = side.map_or(0, |device| device.number);
    outcome.inspect_err(|cause| Failure::of_device(routine, number, cause).warn_or_end()).ok()
}

/// `omp_target_memset`.
///
/// # Safety
/// The range is valid on the device.
pub unsafe fn fill(address: usize, byte: u8, bytes: usize, device: i32) -> Option<()> {
    let side = side(device).filter(|_| address != 0)?;
    // SAFETY: the caller's promise.
    let outcome = events::routine(
        |phase, it| events::deliver(&Event::Fill(phase, it, place(side, address), bytes)),
        || unsafe {
            match side {
                Some(device) => device.device.fill_raw(address, bytes, &[byte]),
                None => {
                    (address as *mut u8).write_bytes(byte, bytes);
                    Ok(())
                }
            }
        },
    );
    report("omp_target_memset", side, outcome)
}

/// `omp_target_associate_ptr`.
///
/// # Safety
/// The device range stays valid until it is disassociated.
pub unsafe fn associate(
    host: usize,
    on_device: usize,
    bytes: usize,
    offset: usize,
    device: i32,
) -> Option<()> {
    let side = side(device)?;
    let end = host.checked_add(bytes).filter(|_| host != 0 && on_device != 0 && bytes != 0);
    let (Some(device), Some(end)) = (side, end) else {
        return misuse(
            format!(
                "omp_target_associate_ptr cannot map {bytes} bytes at {host:#x} to {on_device:#x} on device {device}"
            ),
            "give two pointers that are not null, a size above 0, and a device other than the host",
        );
    };
    let mapping = Mapping {
        begin: host,
        end,
        base: host,
        device: on_device.wrapping_add(offset),
        count: 0,
        holds: 0,
        lifetime: Lifetime::Associated,
        name: Label::NONE,
        site: Site::NONE,
    };
    match device.table.add_fixed(mapping) {
        Ok(()) => events::emit(|| Event::Associated(device.number, &mapping)),
        Err(same) if (same.begin, same.device) == (host, mapping.device) && end <= same.end => {}
        Err(existing) => {
            Failure::new(
                format!("omp_target_associate_ptr: {bytes} bytes at {host:#x} overlap a mapping on device {}", device.number),
                "unmap or disassociate the storage first",
            )
            .with_note(describe_mapping(&existing))
            .warn(Site::NONE);
            return None;
        }
    }
    Some(())
}

/// `omp_target_disassociate_ptr`.
pub fn disassociate(host: usize, device: i32) -> Option<()> {
    let table = side(device)?.map(|device| (device.number, &device.table));
    let unheld = |mapping: &Mapping| mapping.holds == 0;
    match table
        .map(|(number, table)| (number, table.remove_fixed(host, Lifetime::Associated, unheld)))
    {
        Some((number, Ok(mapping))) => {
            events::emit(|| Event::Disassociated(number, &mapping));
            Some(())
        }
        refused => {
            Failure::new(
                format!("omp_target_disassociate_ptr cannot release {host:#x} on device {device}"),
                "pass a pointer that omp_target_associate_ptr was given, outside any `ompx_hold` of it",
            )
            .with_note(refused.and_then(|(_, found)| found.err()?).as_ref().map(describe_mapping))
            .warn(Site::NONE);
            None
        }
    }
}
