//! The alignments and fills that the drivers do not offer themselves.

use std::collections::HashMap;

use davit_process::lock::{Mutex, Rank};

use super::reworded;
use crate::{DeviceInfo, Direction, Error, ErrorKind, Marker, Result, Transfer};

/// The largest alignment that OpenCL promises: that of its widest type.
const DRIVER_ALIGN: usize = 128;

/// Meets larger alignments by allocating more, and remembers where each such block begins.
#[derive(Default)]
pub(crate) struct Aligner(Mutex<HashMap<usize, usize>>);

impl Aligner {
    /// `from_driver` is given a size and an alignment.
    pub(crate) fn allocate(
        &self,
        device: &DeviceInfo,
        bytes: usize,
        align: usize,
        from_driver: impl FnOnce(usize, usize) -> Result<usize>,
    ) -> Result<usize> {
        let refusal = |why: &dyn std::fmt::Display| format!("cannot allocate {bytes} bytes: {why}");
        let padded = bytes.saturating_add(align.saturating_sub(DRIVER_ALIGN));
        if padded > device.max_allocation_bytes {
            let why = format!("the device's limit is {} at once", device.max_allocation_bytes);
            return Err(Error::new(ErrorKind::OutOfMemory, refusal(&why)));
        }
        let start = from_driver(padded, align.min(DRIVER_ALIGN))
            .map_err(|cause| reworded(&cause, cause.kind(), refusal(&cause)))?;
        let address = start.next_multiple_of(align);
        if address != start {
            self.0.lock().insert(address, start);
        }
        Ok(address)
    }

    /// The address to give back to the driver.
    pub(crate) fn release(&self, address: usize) -> usize {
        self.0.lock().remove(&address).unwrap_or(address)
    }
}

/// Whether an allocation can outgrow the 32-bit offsets that Intel's GPU compiler may otherwise use.
pub(crate) fn needs_wide_offsets(device: &DeviceInfo) -> bool {
    device.max_allocation_bytes > 4 << 30
}

/// Whether a driver whose patterns have at most `max_bytes` can do the fill itself.
pub(crate) fn driver_fills(to: usize, pattern: &[u8], max_bytes: usize) -> bool {
    let length = pattern.len();
    length.is_power_of_two() && length <= max_bytes && to.is_multiple_of(length)
}

/// Copies of patterns, each kept until the marker after the work that reads it is reached.
pub(crate) struct Seeds(Mutex<Vec<Seed>>);

impl Default for Seeds {
    fn default() -> Self {
        Self(Mutex::new(Rank::BackendResources, Vec::new()))
    }
}

struct Seed {
    /// Absent if marking failed; the bytes then last as long as the stream.
    marker: Option<Box<dyn Marker>>,
    _bytes: Vec<u8>,
}

impl Seeds {
    /// Fills by copying the pattern once, then doubling what is there. The copies run in order.
    pub(crate) fn fill(
        &self,
        (to, bytes, pattern): (usize, usize, &[u8]),
        mut copy: impl FnMut(&Transfer) -> Result<()>,
        mark: impl FnOnce() -> Result<Box<dyn Marker>>,
    ) -> Result<()> {
        const SEED_BYTES: usize = 64 << 10;
        let seed = pattern.repeat(bytes.min(SEED_BYTES).div_ceil(pattern.len()));
        let (from, mut filled) = (seed.as_ptr() as usize, seed.len());
        let first = copy(&Transfer { direction: Direction::ToDevice, to, from, bytes: filled });
        let mut seeds = self.0.lock();
        seeds.retain(|seed| seed.marker.as_ref().is_none_or(|m| m.is_reached() != Ok(true)));
        seeds.push(Seed { marker: mark().ok(), _bytes: seed });
        drop(seeds);
        first?;
        while filled < bytes {
            let bytes = filled.min(bytes - filled);
            copy(&Transfer { direction: Direction::OnDevice, to: to + filled, from: to, bytes })?;
            filled += bytes;
        }
        Ok(())
    }
}
