//! The memory behind `davit_malloc`.
//!
//! Where a device cannot allocate for a running kernel, blocks are cut from a reserve that exists before
//! any launch, and that the device's programs share.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Weak};

use davit_process::lock::Mutex;
use rangemap::RangeSet;

use crate::{Allocation, Device, MemoryKind};

const ALIGN: usize = 16;
const MAX_DEFAULT_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub(super) enum Heap {
    /// Each block is an allocation.
    Driver(Device),
    Reserved(Arc<Reserve>),
    /// The device had no room for a reserve.
    Empty,
}

pub(super) struct Reserve {
    _memory: Allocation,
    free: Mutex<FreeList>,
}

/// It is freed when dropped.
pub(super) enum Block {
    Allocated(Allocation),
    Cut(Arc<Reserve>, Range<usize>),
}

impl Heap {
    pub(super) fn of(device: Device) -> Self {
        static RESERVES: Mutex<Vec<(Device, Weak<Reserve>)>> = Mutex::leaf(Vec::new());
        if device.capabilities().allocates_beside_kernels {
            return Self::Driver(device);
        }
        let existing =
            || RESERVES.lock().iter().filter(|it| it.0 == device).find_map(|it| it.1.upgrade());
        let reserve = existing().or_else(|| {
            let default = (device.info().memory_bytes / 32).min(MAX_DEFAULT_BYTES);
            let memory = device
                .allocate(MemoryKind::Device, device.heap_limit().unwrap_or(default), ALIGN)
                .ok()?;
            memory.mark_as_reserve();
            let mut free = FreeList::default();
            free.give(memory.address()..memory.address() + memory.bytes());
            let reserve = Arc::new(Reserve { _memory: memory, free: Mutex::leaf(free) });
            let mut all = RESERVES.lock();
            all.retain(|it| it.1.strong_count() > 0);
            all.push((device, Arc::downgrade(&reserve)));
            Some(reserve)
        });
        reserve.map_or(Self::Empty, Self::Reserved)
    }

    pub(super) fn allocate(&self, bytes: usize) -> Option<Block> {
        match self {
            Self::Driver(device) => {
                device.allocate(MemoryKind::Device, bytes, ALIGN).ok().map(Block::Allocated)
            }
            Self::Reserved(reserve) if bytes > 0 => {
                let range = reserve.free.lock().take(bytes.checked_next_multiple_of(ALIGN)?)?;
                Some(Block::Cut(Arc::clone(reserve), range))
            }
            _ => None,
        }
    }
}

impl Block {
    pub(super) fn address(&self) -> usize {
        match self {
            Self::Allocated(memory) => memory.address(),
            Self::Cut(_, range) => range.start,
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Self::Cut(reserve, range) = self {
            reserve.free.lock().give(range.clone());
        }
    }
}

/// Best fit, with neighbours joined.
#[derive(Default)]
struct FreeList {
    ranges: RangeSet<usize>,
    /// The length and the start of each.
    by_length: BTreeSet<(usize, usize)>,
}

impl FreeList {
    fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let (length, start) = *self.by_length.range((bytes, 0)..).next()?;
        self.by_length.remove(&(length, start));
        self.by_length.extend((length > bytes).then_some((length - bytes, start + bytes)));
        self.ranges.remove(start..start + bytes);
        Some(start..start + bytes)
    }

    fn give(&mut self, range: Range<usize>) {
        let mut joined = range.clone();
        for neighbour in
            [range.start.wrapping_sub(1), range.end].iter().filter_map(|at| self.ranges.get(at))
        {
            self.by_length.remove(&(neighbour.len(), neighbour.start));
            joined = joined.start.min(neighbour.start)..joined.end.max(neighbour.end);
        }
        self.by_length.insert((joined.len(), joined.start));
        self.ranges.insert(range);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_apart_and_freed_neighbours_join() {
        let mut free = FreeList::default();
        free.give(100..200);
        let blocks = [30, 30, 40].map(|bytes| free.take(bytes).unwrap());
        assert_eq!((&blocks, free.take(1)), (&[100..130, 130..160, 160..200], None));
        let [first, middle, last] = blocks;
        free.give(last);
        free.give(first);
        assert_eq!(free.take(41), None);
        free.give(middle);
        assert_eq!((free.take(100), free.take(1)), (Some(100..200), None));
    }
}
