//! OpenMP's runtime routines. A device number of -1 or the device count is the host. Each routine
//! has told the user why by the time it returns `None`.

pub mod host_memory;
pub mod interop;
mod memory;
pub mod queries;

use std::cell::Cell;

use crate::device::Device;
use crate::events::{self, Event, Place};
use crate::startup;
pub use memory::*;

/// Enough for any vector type, and keeps allocations on cache lines of their own.
const ALLOCATION_ALIGN: usize = 64;

/// The device of that number, or the host.
type Side = Option<&'static Device>;

#[inline]
fn side(number: i32) -> Option<Side> {
    startup::select(number.into(), 0).inspect_err(|failure| failure.warn_or_end()).ok()
}

/// Whether the number is that of a device or the host.
pub fn exists(device: i32) -> bool {
    side(device).is_some()
}

fn place(side: Side, address: usize) -> Place {
    Place { device: side.map(|device| device.number), address }
}

/// Calls `allocate`, and tells observers of the address that it gives.
fn reported_allocation(
    device: &'static Device,
    bytes: usize,
    allocate: impl FnOnce() -> Option<usize>,
) -> Option<usize> {
    let allocated = Cell::new(None);
    let report_once_known = |_, operation: events::Operation<'_>| {
        if let Some(address) = allocated.get() {
            events::deliver(&Event::Allocated(operation, place(Some(device), address), bytes));
        }
    };
    events::routine(report_once_known, || allocated.set(allocate()));
    allocated.get()
}
