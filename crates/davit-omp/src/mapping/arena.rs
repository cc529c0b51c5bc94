//! The table's storage on a real device.

use davit::{Allocation, Arena, Block};

use super::Heap;
use super::slab::Slab;

impl Heap for Arena {
    type Block = Block;
    type Surplus = Allocation;

    #[inline(always)]
    fn allocate(&mut self, bytes: usize, align: usize) -> davit::Result<(Block, usize)> {
        Arena::allocate(self, bytes, align).map(|block| {
            let address = block.address();
            (block, address)
        })
    }

    #[inline(always)]
    fn release(&mut self, block: Block) -> Option<Allocation> {
        Arena::release(self, block)
    }

    #[inline(never)]
    fn allocate_near(
        &mut self,
        slab: &mut Slab,
        bytes: usize,
        align: usize,
    ) -> davit::Result<(Block, usize)> {
        slab.allocate(self, bytes, align).map_or_else(|| Heap::allocate(self, bytes, align), Ok)
    }
}
