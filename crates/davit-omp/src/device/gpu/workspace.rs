//! A queue with all that one construct needs on it, kept for the next construct so that the steady
//! state allocates nothing from the driver.
//!
//! A region takes few driver calls: its small new mappings lie side by side in a slab, so that one
//! upload moves them all, and one download is queued right behind the kernel. That *read-ahead* is
//! speculative, since only after the kernel is it known which mappings end. It serves the mappings
//! that no other construct has touched; any others are read again.

use std::ops::{Deref, DerefMut, Range};

use davit::{Allocation, Arena, ErrorKind, MemoryKind, Result};

use super::Gpu;
use super::shutdown::Admitted;
use super::staging::Staging;
use super::timing::Timings;
use crate::device::Device;
use crate::diagnostics::Failure;
use crate::events::{self, Id, Span, Want};
use crate::mapping::slab::{MAX_BLOCK_BYTES, Slab};
use crate::mapping::{Plan, Step};
use crate::{Item, MapType, Mapping, Role};

const MAX_IDLE_WORKSPACES: usize = 64;
const MAX_KEPT_LAUNCH_BYTES: usize = 16 << 20;

/// The kind of construct that borrows a workspace. Each has a slab of its own: mappings that end
/// with their region are kept apart from those that may last, so that the regions' slab is nearly
/// always free again.
#[derive(Clone, Copy)]
pub(crate) enum Borrower {
    Region,
    Data,
}

pub(crate) struct Workspace {
    device: davit::Device,
    pub staging: Staging,
    timings: Timings,
    /// By `Borrower`.
    slabs: [Option<Slab>; 2],
    /// A launch environment and its buffers.
    launch_memory: Option<Allocation>,
    borrower: Borrower,
    /// The part of the slab that holds the new mappings of the borrower's entry.
    fresh: Range<usize>,
    /// The part of that which has been read back behind the kernel.
    read_ahead: Range<usize>,
}

/// A workspace that one construct has. The construct waits for all its work before it drops this.
pub(crate) struct Borrowed {
    workspace: Option<Box<Workspace>>,
    home: &'static Gpu,
    _admitted: Admitted,
}

impl Deref for Borrowed {
    type Target = Workspace;
    fn deref(&self) -> &Workspace {
        self.workspace.as_ref().expect("it is taken only when dropped")
    }
}

impl DerefMut for Borrowed {
    fn deref_mut(&mut self) -> &mut Workspace {
        self.workspace.as_mut().expect("it is taken only when dropped")
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.launch_memory.take_if(|memory| memory.bytes() > MAX_KEPT_LAUNCH_BYTES);
        let mut idle = self.home.idle_workspaces.lock();
        if idle.len() < MAX_IDLE_WORKSPACES {
            idle.extend(self.workspace.take());
        }
    }
}

impl Workspace {
    pub fn borrow(on: &Device, borrower: Borrower) -> Result<Borrowed> {
        let (device, home, _admitted) = (on.device, on.gpu, Admitted::new()?);
        let idle = home.idle_workspaces.lock().pop();
        let mut workspace = match idle {
            Some(workspace) => workspace,
            None => Box::new(Self {
                device,
                staging: Staging::new(device.create_queue()?),
                timings: Timings::default(),
                slabs: [None, None],
                launch_memory: None,
                borrower,
                fresh: 0..0,
                read_ahead: 0..0,
            }),
        };
        workspace.borrower = borrower;
        workspace.fresh = 0..0;
        workspace.read_ahead = 0..0;
        Ok(Borrowed { workspace: Some(workspace), home, _admitted })
    }

    /// The address of at least this much device memory, which lasts until the next wait.
    pub fn launch_memory(&mut self, bytes: usize) -> Result<usize> {
        if let Some(memory) = self.launch_memory.take().filter(|memory| memory.bytes() >= bytes) {
            return Ok(self.launch_memory.insert(memory).address());
        }
        Ok(self
            .launch_memory
            .insert(self.device.allocate(MemoryKind::Device, bytes, 256)?)
            .address())
    }

    /// Has the planner put the small new mappings of an entry side by side, if that is worth it.
    pub fn lend_slab(&mut self, items: &[Item], plan: &mut Plan<Arena>) {
        let is_small = |item: &&Item| {
            (1..=MAX_BLOCK_BYTES).contains(&item.bytes)
                && !matches!(item.role, Role::Literal | Role::Attach)
        };
        let fewest_items = match self.borrower {
            // The read-ahead helps even a single item.
            Borrower::Region => 1,
            Borrower::Data => 2,
        };
        if items.iter().filter(is_small).nth(fewest_items - 1).is_some()
            && !self.device.guards_allocations()
        {
            plan.slab = Slab::renew(self.slabs[self.borrower as usize].take(), self.device);
        }
    }

    /// Call it once the entry has been planned, or refused.
    pub fn take_slab_back(&mut self, plan: &mut Plan<Arena>) {
        if let Some(slab) = plan.slab.take() {
            self.fresh = self.slabs[self.borrower as usize].insert(slab).fresh();
        }
    }

    /// Queues the steps, merged. The next wait completes them.
    ///
    /// # Safety
    /// The steps' ranges stay valid until that wait.
    pub unsafe fn queue_copies(&mut self, steps: &[Step]) -> Result<()> {
        let chunks = self.slabs.each_ref().map(|slab| slab.as_ref().map_or(0..0, Slab::span));
        // SAFETY: the caller keeps the ranges valid, and `fresh` holds only this entry's new blocks.
        unsafe {
            self.staging.upload(steps, &self.fresh)?;
            self.staging.download(steps, &self.read_ahead, &chunks)
        }
    }

    /// Queues the read-ahead of the new mappings in the slab that a region is to copy back. The
    /// plan is that of the region's entry.
    pub fn queue_read_ahead(&mut self, items: &[Item], plan: &Plan<Arena>) -> Result<()> {
        let fresh = std::mem::take(&mut self.fresh);
        let results = items.iter().zip(&plan.resolved).filter(|(item, resolved)| {
            item.role == Role::Map && item.map_type.has(MapType::FROM) && resolved.entry.is_some()
        });
        let on_device = results.map(|(item, resolved)| {
            let start = resolved.base.wrapping_add(item.begin.wrapping_sub(item.base));
            start..start.saturating_add(item.bytes)
        });
        let in_slab =
            on_device.filter(|it| !it.is_empty() && fresh.start <= it.start && it.end <= fresh.end);
        let all = in_slab.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        self.read_ahead = all.unwrap_or_default();
        // SAFETY: the range lies in the slab, which this workspace keeps until it has waited.
        unsafe { self.staging.read_ahead(&self.read_ahead) }
    }

    /// Drops the read-ahead if it covers a mapping that another construct may have written since.
    pub fn distrust(&mut self, shared: &Mapping) {
        let Range { start, end } = self.read_ahead;
        if shared.device < end && start < shared.device + shared.bytes() {
            self.read_ahead = 0..0;
        }
    }

    /// Calls `queue_work`, between two of the device's events if an observer wants the times of
    /// this operation.
    pub fn timed(
        &mut self,
        operation: Option<Id>,
        queue_work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(id) = operation.filter(|_| events::is_wanted(Want::DeviceTimes)) else {
            return queue_work(self);
        };
        let start = Timings::start(self.staging.queue())?;
        queue_work(self)?;
        self.timings.stop(id, start, self.staging.queue())
    }

    /// The operations that were [`timed`](Self::timed), in order. Call it after a wait.
    pub fn take_device_times(&mut self) -> Vec<(Id, Span)> {
        self.timings.take(self.staging.idle_queue())
    }
}

/// The failure to borrow a workspace.
#[cold]
pub(crate) fn unusable(device: &Device, cause: &davit::Error) -> Failure {
    let help = match cause.kind() {
        ErrorKind::Unavailable => {
            "offload from an exit handler or a static object's destructor instead"
        }
        _ => "run `davit devices` to see whether the device is usable",
    };
    Failure::new(format!("device {} cannot be used: {cause}", device.number), help)
}
