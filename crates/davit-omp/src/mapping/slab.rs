//! Places the small mappings that one construct creates side by side, so that one copy serves all.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use davit::{Allocation, Arena, Block, MemoryKind};

pub(crate) const CHUNK_BYTES: usize = 32 << 10;
pub(crate) const MAX_BLOCK_BYTES: usize = 2 << 10;
const CHUNK_ALIGN: usize = 4096;

/// A chunk of device memory, of which each block keeps a share. It is used again from its start
/// when no block is left, and otherwise given up to its blocks once it is half full.
pub(crate) struct Slab {
    chunk: Arc<Allocation>,
    /// The offsets that the current construct has been given.
    fresh: Range<usize>,
}

impl Slab {
    /// A slab for the next construct. Without memory for one, the construct does without.
    pub(crate) fn renew(last: Option<Self>, device: davit::Device) -> Option<Self> {
        if let Some(Self { mut chunk, fresh }) = last {
            let next = if Arc::get_mut(&mut chunk).is_some() { 0 } else { fresh.end };
            if next <= CHUNK_BYTES / 2 {
                return Some(Self { chunk, fresh: next..next });
            }
        }
        let chunk = device.allocate(MemoryKind::Device, CHUNK_BYTES, CHUNK_ALIGN).ok()?;
        Some(Self { chunk: chunk.into(), fresh: 0..0 })
    }

    /// A block and its address, if it is small and there is room.
    pub fn allocate(
        &mut self,
        arena: &mut Arena,
        bytes: usize,
        align: usize,
    ) -> Option<(Block, usize)> {
        let offset = self.fresh.end.next_multiple_of(align);
        if bytes > MAX_BLOCK_BYTES || align > CHUNK_ALIGN || offset + bytes > CHUNK_BYTES {
            return None;
        }
        self.fresh.end = offset + bytes.max(1);
        Some((arena.adopt(&self.chunk, offset), self.chunk.address() + offset))
    }

    /// Takes back the room of an attempt whose blocks have all been released.
    pub(super) fn rewind(&mut self) {
        self.fresh.end = self.fresh.start;
    }

    /// The device addresses of the whole chunk.
    pub(crate) fn span(&self) -> Range<usize> {
        self.chunk.address()..self.chunk.address() + CHUNK_BYTES
    }

    /// The device addresses that hold nothing but the current construct's new blocks.
    pub(crate) fn fresh(&self) -> Range<usize> {
        self.chunk.address() + self.fresh.start..self.chunk.address() + self.fresh.end
    }
}
