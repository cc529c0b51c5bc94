//! Allocation, registration, copies and fills.

use davit::{Destination, Device, Direction, Transfer};
use davit_process::lock::{Mutex, Rank};

use super::abi::{self, Address, Handle, In, Out};
use super::devices::Place;
use super::enums::{AllocType, Migration};
use super::failure::{Code, Outcome};
use super::profile::{self, Work};
use super::ranges::{Pinned, Side};
use super::{queues, session};

/// The alignment that CUDA and HIP promise, and so what programs assume.
const ALIGN: usize = 256;

fn address(pointer: Address, what: &str) -> Outcome<usize> {
    if pointer.is_null() { abi::null(what) } else { Ok(pointer as usize) }
}

pub(super) fn allocate(device: Handle, kind: u32, bytes: usize, out: Out<usize>) -> Outcome {
    allocate_aligned(device, kind, bytes, ALIGN, out)
}

pub(super) fn allocate_aligned(
    device: Handle,
    kind: u32,
    bytes: usize,
    align: usize,
    out: Out<usize>,
) -> Outcome {
    let place = Place::of(device)?;
    out.set(|| {
        if !align.is_power_of_two() {
            return Code::InvalidArgument
                .fail(format!("an alignment of {align} is no power of two"));
        }
        let kind = AllocType::of(kind)?.into();
        let device = place.device()?;
        let work = Work::Allocation(bytes);
        let memory =
            profile::work(device, None, work, || device.allocate(kind, bytes, align.max(ALIGN)))?;
        let address = memory.address();
        session::write().ranges.add_allocation(place, memory);
        Ok(address)
    })
}

pub(super) fn free(pointer: Address) -> Outcome {
    let (memory, _out_of_quarantine) =
        session::write().ranges.free(address(pointer, "the memory")?)?;
    Ok(profile::work(memory.device(), None, Work::Release(memory.bytes()), || {
        session::release_after_queued_work(memory);
        Ok(())
    })?)
}

pub(super) fn prefetch(
    queue: Handle,
    count: usize,
    starts: In<usize>,
    sizes: In<usize>,
    flags: u32,
) -> Outcome {
    let queue = queues::queue(queue)?;
    let to = match Migration::of(flags)? {
        Migration::HostToDevice => Destination::Device,
        Migration::DeviceToHost => Destination::Host,
    };
    if count == 0 {
        return Ok(());
    }
    let mut ranges =
        starts.slice(count, "the addresses")?.iter().zip(sizes.slice(count, "the sizes")?);
    Ok(ranges.try_for_each(|(&start, &bytes)| {
        queue.prefetch_raw(start..start.saturating_add(bytes), to)
    })?)
}

/// Held across the driver's call, so that two threads do not both pin one range.
static PINNING: Mutex<()> = Mutex::new(Rank::DeviceSetUp, ());

pub(super) fn hold_across_fork() -> impl Sized {
    PINNING.lock()
}

pub(super) fn register(
    device: Handle,
    pointer: Address,
    bytes: usize,
    _flags: u32,
    out: Out<usize>,
) -> Outcome {
    let (place, start) = (Place::of(device)?, address(pointer, "the memory")?);
    out.set(|| {
        let Some(end) = start.checked_add(bytes).filter(|_| bytes > 0) else {
            return Code::InvalidSize.fail(format!("cannot register {bytes} bytes"));
        };
        let device = place.device()?;
        let _pinning = PINNING.lock();
        let mut session = session::write();
        let overlaps =
            |p: &&mut Pinned| p.place == place && p.span.start < end && start < p.span.end;
        if let Some(pinned) = session.ranges.pinned.iter_mut().find(overlaps) {
            if start < pinned.span.start || end > pinned.span.end {
                return Code::InvalidArgument
                    .fail("the range partly overlaps one that is registered");
            }
            pinned.users += 1;
            return Ok(pinned.registration.device_address() + (start - pinned.span.start));
        }
        drop(session);
        // SAFETY: the caller keeps its memory until it unregisters it, and no range overlaps it.
        let registration = unsafe { device.register_raw(start, bytes) }?;
        let address = registration.device_address();
        session::write().ranges.pinned.push(Pinned {
            place,
            span: start..end,
            users: 1,
            registration,
        });
        Ok(address)
    })
}

pub(super) fn unregister(device: Handle, pointer: Address) -> Outcome {
    let (place, address) = (Place::of(device)?, address(pointer, "the memory")?);
    let _pinning = PINNING.lock();
    let mut session = session::write();
    let all = &mut session.ranges.pinned;
    let Some(at) = all.iter().position(|p| p.place == place && p.span.contains(&address)) else {
        return Code::InvalidArgument
            .fail(format!("the memory is not registered with {}", place.uid()));
    };
    all[at].users -= 1;
    if all[at].users == 0 {
        let registration = all.swap_remove(at).registration;
        drop(session);
        // This is not deferred as a free is: the caller may now unmap the memory, and a driver would go on
        // using the old pages for whatever is mapped there next.
        drop(registration);
    }
    Ok(())
}

pub(super) fn fill(
    queue: Handle,
    to: Address,
    pattern_bytes: usize,
    pattern: In<u8>,
    bytes: usize,
) -> Outcome {
    let (to, pattern) =
        (address(to, "the destination")?, pattern.slice(pattern_bytes, "the pattern")?);
    let session = session::read();
    let queue = session.optional_queue(queue)?;
    let Some(place) = queue.as_ref().map(|entry| entry.place).or_else(|| session.ranges.home(to))
    else {
        return Code::InvalidArgument
            .fail("the destination is no known memory, and there is no queue to say whose it is");
    };
    session.ranges.check(Side::Destination, place, to, bytes)?;
    drop(session);
    let (device, queue) = (place.device()?, queue.as_ref().map(|entry| &entry.queue));
    // SAFETY: the range is the caller's to answer for, as far as it could not be checked.
    Ok(profile::work(device, queue, Work::Fill(bytes), || unsafe {
        match queue {
            Some(queue) => queue.fill_raw(to, bytes, pattern),
            None => device.fill_raw(to, bytes, pattern),
        }
    })?)
}

pub(super) fn copy(
    queue: Handle,
    to: Address,
    target: Handle,
    from: Address,
    source: Handle,
    bytes: usize,
) -> Outcome {
    let (target, source) = (Place::of(target)?, Place::of(source)?);
    let (to, from) = (address(to, "the destination")?, address(from, "the source")?);
    let session = session::read();
    let queue = session.optional_queue(queue)?.map(|entry| entry.queue);
    session.ranges.check(Side::Destination, target, to, bytes)?;
    session.ranges.check(Side::Source, source, from, bytes)?;
    drop(session);

    let (device, direction, peer): (Device, _, _) = match (target, source) {
        (Place::Device(device), Place::Host) => (device, Direction::ToDevice, None),
        (Place::Host, Place::Device(device)) => (device, Direction::ToHost, None),
        (Place::Device(device), Place::Device(peer)) => {
            (device, Direction::OnDevice, (peer != device).then_some(peer))
        }
        (Place::Host, Place::Host) => {
            let copy_now = move || {
                // SAFETY: the ranges are the caller's to answer for, as far as they could not be checked.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
                Ok(())
            };
            return Ok(queue.map_or_else(copy_now, |queue| queue.host_function(copy_now))?);
        }
    };
    let transfer = Transfer { direction, to, from, bytes };
    // SAFETY: the caller vouches for what could not be checked of the ranges, and a free is deferred
    // until queued work has finished.
    let copy_now = move || unsafe {
        match peer {
            Some(peer) => device.copy_from_peer_raw(to, peer, from, bytes),
            None => device.copy_raw(&transfer),
        }
    };
    Ok(profile::work(device, queue.as_ref(), Work::Copy(transfer), || match &queue {
        // SAFETY: the same ranges, for the same reasons.
        Some(queue) if queue.device() == device && peer.is_none() => unsafe {
            queue.copy_raw(&transfer)
        },
        Some(queue) => queue.host_function(copy_now),
        None => copy_now(),
    })?)
}
