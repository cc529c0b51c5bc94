//! The heap behind `davit_malloc`. Each block is an allocation, whose bounds the sanitizer knows.

use crate::{Allocation, Device, MemoryKind};

pub type Block = Allocation;

#[derive(Clone)]
pub struct Heap(Device);

impl Heap {
    pub fn of(device: Device) -> Self {
        Self(device)
    }

    pub fn allocate(&self, bytes: usize) -> Option<Block> {
        self.0.allocate(MemoryKind::Device, bytes, 16).ok()
    }
}
