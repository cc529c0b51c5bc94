//! The regions that one worker used last, like a TLB. Holding them here is what makes an access
//! safe without a lock while another thread frees memory.

use std::sync::Arc;

use super::device::Device;
use super::region::Region;

const ENTRIES: usize = 16;

#[derive(Default)]
pub struct RegionCache {
    /// Each region's first address and size come first, so that a search reads nothing else.
    entries: Vec<(u64, u64, Arc<Region>)>,
    next_victim: usize,
}

impl RegionCache {
    /// The live region that holds an address.
    #[inline(always)]
    pub fn find(&mut self, device: &Device, address: u64) -> Option<&Region> {
        let hit = self.entries.iter().position(|it| address.wrapping_sub(it.0) < it.1);
        let index = match hit {
            Some(index) if !self.entries[index].2.is_freed() => index,
            _ => self.fill(device, address)?,
        };
        Some(&self.entries[index].2)
    }

    #[cold]
    fn fill(&mut self, device: &Device, address: u64) -> Option<usize> {
        self.drop_freed();
        let region = device.reachable(address, 1)?;
        let entry = (region.extent.address, region.extent.bytes, region);
        if self.entries.len() < ENTRIES {
            self.entries.push(entry);
            return Some(self.entries.len() - 1);
        }
        self.next_victim = (self.next_victim + 1) % ENTRIES;
        self.entries[self.next_victim] = entry;
        Some(self.next_victim)
    }

    /// Must be called often: a thread that unregisters a window waits for it.
    pub fn drop_freed(&mut self) {
        self.entries.retain(|it| !it.2.is_freed());
    }
}
