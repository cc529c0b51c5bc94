//! Where the table's device memory comes from.
//!
//! No driver is called under a shard's lock: a GPU's allocator may wait for running kernels. So a
//! construct that finds too little memory at hand notes all that it lacks, undoes its plan, fills
//! its [`Stock`] with no lock held, and plans again.

use std::collections::BTreeMap;

use davit::{Allocation, Arena, Block, Device, MemoryKind, Refill};

use super::slab::Slab;

/// Carves blocks from chunks of device memory. Each shard has its own, so it needs no lock. No
/// method may call a driver.
pub(crate) trait Heap: Send {
    type Block: Send;
    /// Dropping one may call the driver.
    type Chunk;

    /// A block and its address, or the chunk that it would take.
    fn carve(&mut self, bytes: usize, align: usize) -> Result<(Self::Block, usize), Refill>;
    /// The same, from a chunk that `carve` asked for.
    fn carve_from(
        &mut self,
        chunk: Self::Chunk,
        bytes: usize,
        align: usize,
    ) -> (Self::Block, usize);
    /// The same, if the block is small and the slab has room.
    fn carve_from_slab(
        &mut self,
        _: &mut Slab,
        _: usize,
        _: usize,
    ) -> Option<(Self::Block, usize)> {
        None
    }
    /// Takes a block back, and returns the chunk that this leaves unused.
    fn release(&mut self, block: Self::Block) -> Option<Self::Chunk>;

    /// A chunk from the device's cache of freed memory.
    fn take_cached(&self, refill: Refill) -> Option<Self::Chunk>;
    /// Puts a chunk in that cache.
    fn cache(chunk: Self::Chunk);
    /// A chunk's address and size.
    fn extent(chunk: &Self::Chunk) -> (usize, usize);
}

/// Gets a new chunk from the driver.
pub(super) type Driver<H> = Box<dyn Fn(Refill) -> davit::Result<<H as Heap>::Chunk> + Send + Sync>;

/// A chunk that a construct lacks, and the first item that needs it.
struct Shortfall {
    refill: Refill,
    item: usize,
}

/// The chunks that one construct keeps between its attempts, and those that it still lacks.
pub(super) struct Stock<H: Heap> {
    /// By size, and then by the zero bits at the end of their address.
    chunks: BTreeMap<(usize, u32), Vec<H::Chunk>>,
    shortfalls: Vec<Shortfall>,
    /// Small blocks of one size and shard share chunks. This many more fit in those that it lacks.
    room: BTreeMap<(usize, Refill), usize>,
}

impl<H: Heap> Default for Stock<H> {
    fn default() -> Self {
        Self { chunks: BTreeMap::new(), shortfalls: Vec::new(), room: BTreeMap::new() }
    }
}

impl<H: Heap> Stock<H> {
    /// A chunk for an item's block in a shard's heap. If there is none at hand, it notes that.
    #[inline(never)]
    pub fn take(
        &mut self,
        heap: &H,
        refill: Refill,
        shard: usize,
        item: usize,
    ) -> Option<H::Chunk> {
        if let Some(room @ 1..) = self.room.get_mut(&(shard, refill)) {
            *room -= 1;
            return None;
        }
        let fitting = (refill.bytes, refill.align.ilog2())..=(refill.bytes, usize::BITS);
        let stocked = self.chunks.range_mut(fitting).find_map(|(_, chunks)| chunks.pop());
        let chunk = stocked.or_else(|| heap.take_cached(refill));
        if chunk.is_none() {
            self.shortfalls.push(Shortfall { refill, item });
            if refill.blocks > 1 {
                self.room.insert((shard, refill), refill.blocks - 1);
            }
        }
        chunk
    }

    pub fn keep(&mut self, chunk: H::Chunk) {
        let (address, bytes) = H::extent(&chunk);
        self.chunks.entry((bytes, address.trailing_zeros())).or_default().push(chunk);
    }

    #[inline(always)]
    pub fn forget_shortfalls(&mut self) {
        if self.is_short() {
            self.shortfalls.clear();
            self.room.clear();
        }
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        !self.shortfalls.is_empty()
    }

    /// Gets all that the last attempt lacked, or names the item for which the driver has no memory.
    /// No lock may be held.
    #[cold]
    pub fn refill(&mut self, driver: &Driver<H>) -> Result<(), (usize, davit::Error)> {
        let mut shortfalls = std::mem::take(&mut self.shortfalls);
        self.room.clear();
        // So that the item to blame is the first that does not fit after those before it.
        shortfalls.sort_by_key(|it| it.item);
        for Shortfall { refill, item } in shortfalls {
            self.keep(driver(refill).map_err(|cause| (item, cause))?);
        }
        Ok(())
    }

    /// Hands over what the construct turned out not to need.
    #[inline(always)]
    pub fn empty_into(&mut self, surplus: &mut Vec<H::Chunk>) {
        if !self.chunks.is_empty() {
            surplus.extend(std::mem::take(&mut self.chunks).into_values().flatten());
        }
    }
}

impl Heap for Arena {
    type Block = Block;
    type Chunk = Allocation;

    #[inline(always)]
    fn carve(&mut self, bytes: usize, align: usize) -> Result<(Block, usize), Refill> {
        Arena::carve(self, bytes, align).map(with_address)
    }

    fn carve_from(&mut self, chunk: Allocation, bytes: usize, align: usize) -> (Block, usize) {
        with_address(Arena::carve_from(self, chunk, bytes, align))
    }

    #[inline(never)]
    fn carve_from_slab(
        &mut self,
        slab: &mut Slab,
        bytes: usize,
        align: usize,
    ) -> Option<(Block, usize)> {
        slab.allocate(self, bytes, align)
    }

    #[inline(always)]
    fn release(&mut self, block: Block) -> Option<Allocation> {
        Arena::release(self, block)
    }

    fn take_cached(&self, Refill { bytes, align, .. }: Refill) -> Option<Allocation> {
        self.device().allocate_cached(MemoryKind::Device, bytes, align)
    }

    fn cache(chunk: Allocation) {
        chunk.cache();
    }

    fn extent(chunk: &Allocation) -> (usize, usize) {
        (chunk.address(), chunk.bytes())
    }
}

#[inline(always)]
fn with_address(block: Block) -> (Block, usize) {
    let address = block.address();
    (block, address)
}

pub(super) fn driver_of(device: Device) -> Driver<Arena> {
    Box::new(move |refill| device.allocate(MemoryKind::Device, refill.bytes, refill.align))
}
