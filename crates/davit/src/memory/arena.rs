//! A single-owner allocator for runtimes that make many small device allocations.
#![forbid(unsafe_code)]

use std::sync::Arc;

use crate::{Allocation, Device, MemoryKind, Result};

const SMALLEST_BLOCK: usize = 16;
const LARGEST_BLOCK: usize = 4096;
const CLASSES: usize = (LARGEST_BLOCK / SMALLEST_BLOCK).ilog2() as usize + 1;
/// As many as `Slab::vacant` has bits.
const BLOCKS_PER_SLAB: usize = 64;

/// Hands out device memory in a few nanoseconds, with no lock.
///
/// Blocks of up to 4 KiB are carved from slabs, of which one empty one is kept for each size;
/// larger ones are allocations of their own. Dropping the arena frees all its blocks.
#[derive(Debug)]
pub struct Arena {
    device: Device,
    /// The most that is carved from a slab: nothing, on a device that guards each allocation.
    largest_block: usize,
    slabs: Vec<Slab>,
    unused_slabs: Vec<u32>,
    /// For each size, the slabs that have a vacant block.
    open: [Vec<u32>; CLASSES],
}

#[derive(Debug)]
struct Slab {
    memory: Option<Memory>,
    address: usize,
    /// One bit for each block: set if it is free.
    vacant: u64,
    /// Its place in `Arena::open`, while it has a vacant block.
    position: u32,
    /// `CLASSES` for a slab that is one large block.
    class: u8,
}

#[derive(Debug)]
enum Memory {
    Own(Allocation),
    Adopted(Arc<Allocation>),
}

/// Device memory on loan from an [`Arena`]. It stays allocated until it is released there.
#[derive(Debug)]
pub struct Block {
    address: usize,
    slab: u32,
}

/// The memory that an [`Arena`] needs before it can hand out a block.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refill {
    pub bytes: usize,
    pub align: usize,
    /// How many such blocks it serves.
    pub blocks: usize,
}

impl Block {
    /// The address of its first byte.
    #[inline]
    pub fn address(&self) -> usize {
        self.address
    }
}

impl Arena {
    /// An empty arena, which allocates nothing yet.
    pub fn new(device: Device) -> Self {
        let largest_block = if device.backend().guards_allocations() { 0 } else { LARGEST_BLOCK };
        let (slabs, unused_slabs) = (Vec::new(), Vec::new());
        Self { device, largest_block, slabs, unused_slabs, open: Default::default() }
    }

    /// The device whose memory it hands out.
    #[doc(hidden)]
    pub fn device(&self) -> Device {
        self.device
    }

    /// Allocates at a multiple of `align`, which is a power of two up to 2 MiB.
    #[inline]
    pub fn allocate(&mut self, bytes: usize, align: usize) -> Result<Block> {
        self.carve(bytes, align).or_else(|refill| {
            let memory = self.device.allocate(MemoryKind::Device, refill.bytes, refill.align)?;
            Ok(self.carve_from(memory, bytes, align))
        })
    }

    /// Allocates from the memory that it has, or says what it lacks. So an owner that keeps it
    /// under a lock can call the driver outside that.
    #[doc(hidden)]
    #[inline]
    pub fn carve(&mut self, bytes: usize, align: usize) -> std::result::Result<Block, Refill> {
        let Some(class) = self.class_of(bytes, align) else {
            return Err(Refill { bytes, align, blocks: 1 });
        };
        match self.open[class].last() {
            Some(&index) => Ok(self.take_block(class, index)),
            None => {
                let (align, blocks) = (SMALLEST_BLOCK << class, BLOCKS_PER_SLAB);
                Err(Refill { bytes: align * blocks, align, blocks })
            }
        }
    }

    /// Allocates from the memory that [`carve`](Self::carve) asked for with the same arguments.
    #[doc(hidden)]
    #[inline(never)]
    pub fn carve_from(&mut self, memory: Allocation, bytes: usize, align: usize) -> Block {
        let Some(class) = self.class_of(bytes, align) else {
            let address = memory.address();
            return Block { address, slab: self.add_slab(Memory::Own(memory), CLASSES) };
        };
        let index = self.add_slab(Memory::Own(memory), class);
        self.slabs[index as usize].position = self.open[class].len() as u32;
        self.open[class].push(index);
        self.take_block(class, index)
    }

    /// `None` for a block that is an allocation of its own.
    #[inline]
    fn class_of(&self, bytes: usize, align: usize) -> Option<usize> {
        let needed = bytes.max(align).max(SMALLEST_BLOCK);
        (needed <= self.largest_block).then(|| ((needed - 1) / SMALLEST_BLOCK * 2 + 1).ilog2() as _)
    }

    /// `index` is the last of the class's open slabs.
    #[inline]
    fn take_block(&mut self, class: usize, index: u32) -> Block {
        let slab = &mut self.slabs[index as usize];
        let offset = slab.vacant.trailing_zeros() as usize * (SMALLEST_BLOCK << class);
        slab.vacant &= slab.vacant - 1;
        if slab.vacant == 0 {
            self.open[class].pop();
        }
        Block { address: slab.address + offset, slab: index }
    }

    /// Makes a block that starts at an offset in the caller's memory, for placing related blocks
    /// side by side. The block keeps the memory allocated until it is released.
    pub fn adopt(&mut self, memory: &Arc<Allocation>, offset: usize) -> Block {
        let slab = self.add_slab(Memory::Adopted(memory.clone()), CLASSES);
        Block { address: memory.address() + offset, slab }
    }

    /// Takes a block of this arena back. Memory that the arena no longer needs is returned, so
    /// that a caller who holds a lock can drop it afterwards.
    #[inline]
    pub fn release(&mut self, block: Block) -> Option<Allocation> {
        let slab = &mut self.slabs[block.slab as usize];
        if let Some(open) = self.open.get_mut(usize::from(slab.class)) {
            if slab.vacant == 0 {
                slab.position = open.len() as u32;
                open.push(block.slab);
            }
            slab.vacant |= 1 << (((block.address - slab.address) / SMALLEST_BLOCK) >> slab.class);
            if slab.vacant != u64::MAX || open.len() == 1 {
                return None;
            }
        }
        self.retire(block.slab)
    }

    fn add_slab(&mut self, memory: Memory, class: usize) -> u32 {
        let address = match &memory {
            Memory::Own(memory) => memory.address(),
            Memory::Adopted(memory) => memory.address(),
        };
        let slab = Slab {
            memory: Some(memory),
            address,
            vacant: u64::MAX,
            position: 0,
            class: class as u8,
        };
        if let Some(index) = self.unused_slabs.pop() {
            self.slabs[index as usize] = slab;
            return index;
        }
        self.slabs.push(slab);
        self.slabs.len() as u32 - 1
    }

    #[inline(never)]
    fn retire(&mut self, index: u32) -> Option<Allocation> {
        let Slab { class, position, .. } = self.slabs[index as usize];
        if let Some(open) = self.open.get_mut(usize::from(class)) {
            open.swap_remove(position as usize);
            if let Some(&moved) = open.get(position as usize) {
                self.slabs[moved as usize].position = position;
            }
        }
        self.unused_slabs.push(index);
        match self.slabs[index as usize].memory.take()? {
            Memory::Own(memory) => Some(memory),
            Memory::Adopted(memory) => Arc::into_inner(memory),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_apart_and_slabs_go_back() {
        let cpu = crate::platforms().iter().find(|p| p.backend() == crate::Backend::Cpu).unwrap();
        let mut arena = Arena::new(cpu.devices().unwrap()[0]);
        let mut blocks = Vec::new();
        for step in 1..4000_usize {
            let (bytes, align) = (step * 7 % 5000 + 1, 1 << (step % 11));
            let block = arena.allocate(bytes, align).unwrap();
            assert!(block.address().is_multiple_of(align));
            blocks.push((block, bytes));
            if step.is_multiple_of(3) {
                arena.release(blocks.swap_remove(step * 31 % blocks.len()).0);
            }
        }
        blocks.sort_by_key(|(block, _)| block.address());
        assert!(blocks.windows(2).all(|two| two[0].0.address() + two[0].1 <= two[1].0.address()));
        for (block, _) in blocks {
            arena.release(block);
        }
        assert!(arena.slabs.iter().filter(|slab| slab.memory.is_some()).count() <= CLASSES);
    }
}
