//! A queue with all that one construct needs on it, kept for the next construct so that the steady
//! state allocates nothing from the driver.

use std::ops::{Deref, DerefMut, Range};

use davit::{Allocation, Arena, ErrorKind, MemoryKind, Result};

use super::Gpu;
use super::shutdown::Admitted;
use super::staging::Staging;
use crate::device::Device;
use crate::device::transfer::Stage;
use crate::diagnostics::Failure;
use crate::mapping::slab::{MAX_BLOCK_BYTES, Slab};
use crate::mapping::{Locked, Plan, Step};
use crate::{Item, Role, lock, requires};

const MAX_IDLE_WORKSPACES: usize = 64;
const MAX_KEPT_LAUNCH_BYTES: usize = 16 << 20;

/// Mappings that end with their region are kept apart from those that may last, so that the
/// regions' chunk is nearly always free again.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Region,
    Data,
}

pub(crate) struct Workspace {
    device: davit::Device,
    pub staging: Staging,
    slabs: [Option<Slab>; 2],
    /// A launch environment and its buffers.
    launch_memory: Option<Allocation>,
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
        let mut idle = lock(&self.home.idle_workspaces);
        if idle.len() < MAX_IDLE_WORKSPACES {
            idle.extend(self.workspace.take());
        }
    }
}

impl Workspace {
    pub fn borrow(on: &Device) -> Result<Borrowed> {
        let (device, home, _admitted) = (on.device, on.gpu, Admitted::new()?);
        let idle = lock(&home.idle_workspaces).pop();
        let workspace = match idle {
            Some(workspace) => workspace,
            None => {
                let staging = Staging::new(device.create_queue()?);
                Box::new(Self { device, staging, slabs: [None, None], launch_memory: None })
            }
        };
        Ok(Borrowed { workspace: Some(workspace), home, _admitted })
    }

    pub fn launch_memory(&mut self, bytes: usize) -> Result<usize> {
        if let Some(memory) = self.launch_memory.take().filter(|memory| memory.bytes() >= bytes) {
            return Ok(self.launch_memory.insert(memory).address());
        }
        Ok(self
            .launch_memory
            .insert(self.device.allocate(MemoryKind::Device, bytes, 256)?)
            .address())
    }

    /// Plans a construct's entry, with its small new mappings side by side in the range returned.
    pub fn plan_entry<'a>(
        &mut self,
        stage: Stage<'a>,
        plan: &mut Plan<Arena>,
        purpose: Purpose,
    ) -> Result<(Locked<'a, Arena>, Range<usize>), Box<Failure>> {
        let is_small = |item: &&Item| {
            (1..=MAX_BLOCK_BYTES).contains(&item.bytes)
                && !matches!(item.role, Role::Literal | Role::Attach)
        };
        // A region also reads its slab back with the kernel, which helps even a single item.
        let worthwhile = if matches!(purpose, Purpose::Region) { 1 } else { 2 };
        let kept = &mut self.slabs[purpose as usize];
        if stage.items.iter().filter(is_small).nth(worthwhile - 1).is_some() {
            plan.slab = Slab::renew(kept.take(), self.device);
        }
        let planned =
            stage.device.table.enter(stage.items, stage.site, requires::is_unified(), plan);
        let fresh = plan.slab.take().map_or(0..0, |slab| kept.insert(slab).fresh());
        Ok((planned.map_err(stage.refused())?, fresh))
    }

    /// Makes the steps and waits. The arguments are those of `upload` and of `download`.
    ///
    /// # Safety
    /// The steps' ranges are valid.
    pub unsafe fn copy(
        &mut self,
        steps: &[Step],
        fresh: &Range<usize>,
        read_ahead: &Range<usize>,
    ) -> Result<()> {
        let chunks = self.slabs.each_ref().map(|slab| slab.as_ref().map_or(0..0, Slab::span));
        // SAFETY: the caller's promise holds until the wait is over.
        let queued = unsafe {
            self.staging
                .upload(steps, fresh)
                .and_then(|()| self.staging.download(steps, read_ahead, &chunks))
        };
        queued.and(self.staging.wait())
    }
}

/// Makes the steps of an exit or an update, and waits.
///
/// # Safety
/// The steps' ranges are valid.
pub(crate) unsafe fn copy_steps(device: &Device, steps: &[Step]) -> Result<()> {
    // SAFETY: the caller's promise.
    device.device.batch(|| unsafe { Workspace::borrow(device)?.copy(steps, &(0..0), &(0..0)) })
}

/// Maps the items of a data construct.
///
/// # Safety
/// The items name valid host memory.
#[inline(never)]
pub(crate) unsafe fn enter_data(
    stage: Stage<'_>,
    plan: &mut Plan<Arena>,
) -> Result<(), Box<Failure>> {
    stage.device.device.batch(|| {
        let mut workspace =
            Workspace::borrow(stage.device).map_err(|cause| unusable(stage.device, &cause))?;
        let (locked, fresh) = workspace.plan_entry(stage, plan, Purpose::Data)?;
        // SAFETY: the caller's promise; detaching keeps the device ranges mapped.
        let copy = |steps: &[_]| unsafe { workspace.copy(steps, &fresh, &(0..0)) };
        let outcome = stage.detached(locked, plan, copy);
        stage.conclude(plan, outcome)
    })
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
