//! The functions that a driver provides to kernels, for one lane.

use std::sync::atomic::Ordering;

use davit_access::{AccessKind, Event};

use super::processor::{Processor, Result};
use super::span::Request;
use super::warp::Group;
use super::{access, format};
use crate::code::{Addressing, Call};
use crate::fault::FaultKind;
use crate::link::Library;
use crate::memory::region::Origin;

impl Processor<'_, '_> {
    pub fn call_library(
        &mut self,
        group: &Group,
        lane: usize,
        routine: Library,
        call: &Call,
    ) -> Result<()> {
        let base = self.warp.frames[group.frame].base;
        let mut arguments = [0; 5];
        for (value, slot) in arguments.iter_mut().zip(&call.arguments).filter(|it| it.1.bytes > 0) {
            *value = self.warp.stack[(base + slot.offset) as usize / 8][lane];
        }
        let (grid, thread, site) = (self.grid, self.thread(lane), self.warp.site(group));
        let mut read = |address, bytes| self.read_generic(group, lane, address, bytes);
        let [first, second, third, fourth, _] = arguments;
        let result = match routine {
            Library::Vprintf if first == 0 => u64::MAX,
            Library::Vprintf => {
                let (text, count) = format::vprintf(&mut read, first, second)?;
                (grid.launch.output)(&text);
                count
            }
            Library::AssertFail => {
                let mut text = |address| {
                    let bytes = format::string(&mut read, address, usize::MAX);
                    bytes.map(|it| String::from_utf8_lossy(&it).into_owned())
                };
                let (expression, file, function) = (text(first)?, text(second)?, text(fourth)?);
                let kind = FaultKind::Assertion { expression, file, line: third as u32, function };
                return Err(self.fault(group, lane, kind));
            }
            Library::Malloc => {
                // The lock keeps this from being reported before the `free` that made room for it.
                let _order = grid.atomic_order.lock();
                let address = grid.device.add(first, 16, Origin::Heap, false).unwrap_or(0);
                if address != 0 {
                    self.report(Event::Allocate { thread, address, bytes: first, site });
                }
                address
            }
            Library::Free if first == 0 => 0,
            Library::Free => {
                let _order = grid.atomic_order.lock();
                let Ok(region) = grid.device.remove(first, |it| *it == Origin::Heap) else {
                    return Err(self.fault(group, lane, FaultKind::BadFree { address: first }));
                };
                self.report(Event::Free {
                    thread,
                    address: first,
                    bytes: region.extent.bytes,
                    site,
                });
                0
            }
        };
        self.team.activity.has_changed = true;
        if let Some(slot) = call.results.first().filter(|it| it.bytes > 0) {
            self.warp.stack[(base + slot.offset) as usize / 8][lane] = result;
        }
        Ok(())
    }

    fn read_generic(
        &mut self,
        group: &Group,
        lane: usize,
        address: u64,
        bytes: u32,
    ) -> Result<u64> {
        let (addressing, kind) = (Addressing::Generic, AccessKind::Read);
        let span = self.span(
            group,
            Request { addressing, address, bytes, align: bytes, may_overhang: false, kind, lane },
        )?;
        // SAFETY: the span holds the aligned access.
        Ok(unsafe { access::read(span.pointer(address, lane), bytes, Ordering::Relaxed) })
    }
}
