//! Judging each access that the software GPU makes.
#![forbid(unsafe_code)]

use davit_access::{Access, AccessKind, Context, Event, Sink, Space};
use davit_check::findings::{Actor, DeviceAccess};
use davit_process::lock::{Mutex, Rank};
use davit_ptx::Module;

use super::faults::origin;
use crate::block::Block;
use crate::memory::{Memory, holder};

pub(super) struct Inspector<'a> {
    module: &'a Module,
    /// Only the launch's one thread takes it.
    memory: Mutex<&'a mut Memory>,
}

impl<'a> Inspector<'a> {
    pub fn new(module: &'a Module, memory: &'a mut Memory) -> Self {
        Self { module, memory: Mutex::new(Rank::Unordered, memory) }
    }

    fn describe(&self, access: &Access, context: &dyn Context) -> DeviceAccess {
        let sites = [access.site].into_iter().chain(context.callers());
        let actor = Some(Actor { team: access.thread.team, thread: access.thread.index });
        DeviceAccess { origin: origin(sites.flat_map(|site| self.module.locate(site))), actor }
    }
}

impl Sink for Inspector<'_> {
    fn accesses(&self, accesses: &[Access], context: &dyn Context) {
        let Memory { blocks, reports, .. } = &mut **self.memory.lock();
        let mut last: Option<&mut Block> = None;
        for access in accesses.iter().filter(|it| it.space == Space::Global) {
            let address = access.address as usize;
            if last.as_ref().is_none_or(|block| !block.range.contains(&address)) {
                last = holder(blocks, address);
            }
            let Some(block) = &mut last else { continue };
            let start = address - block.range.start;
            let (offsets, is_write) =
                (start..start + access.bytes as usize, access.kind != AccessKind::Read);
            if !is_write
                && !block.is_above_suspicion()
                && let Some(fault) = block.judge_read(offsets.clone())
            {
                reports.add(block, fault, || self.describe(access, context));
            }
            block.note_access(offsets, is_write);
        }
    }

    fn event(&self, _: Event<'_>) {}
}
