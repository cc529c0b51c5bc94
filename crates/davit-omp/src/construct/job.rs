//! A construct in progress: having each of its phases planned, and carrying the plan out.
//!
//! A plan comes with the table's locks held. Its copies are made under them if that is quick.
//! Otherwise the plan is *detached*: the locks are dropped, and other constructs wait for the
//! entries that it creates or removes until it is *settled*.

use davit::Arena;

use super::copies::Copier;
use crate::device::Device;
use crate::device::gpu::workspace::Workspace;
use crate::device::transfer::{QUICK_BYTES, take_step_quickly};
use crate::diagnostics::Failure;
use crate::events::{self, Event, Execution, Notes, Phase};
use crate::mapping::{Locked, Plan, Refusal, Step};
use crate::{Change, Construct, Item, Site};

pub(super) type Outcome<T = ()> = Result<T, Box<Failure>>;

/// Whether a phase maps a construct's items. Exits and updates do not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entering {
    Yes,
    No,
}

/// A construct on its device. On a GPU, its methods also take the workspace that it has borrowed.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub device: &'static Device,
    pub site: Site,
    pub items: &'a [Item],
    /// `None` if the construct is not observed.
    pub execution: Option<&'a Execution<'a>>,
}

impl<'a> Job<'a> {
    /// Runs `work` as the whole of a construct, which observers see begin and end.
    #[inline(always)]
    pub fn run<T>(
        construct: &Construct,
        device: &'static Device,
        (items, notes): (&[Item], &Notes),
        work: impl FnOnce(Job<'_>) -> T,
    ) -> T {
        let execution = Execution::begin(construct, device.number, items, notes);
        let job = Job { device, site: construct.site, items, execution: execution.as_ref() };
        let result = work(job);
        job.end();
        result
    }

    /// Tells observers that the construct is over.
    #[inline]
    pub fn end(self) {
        if let Some(execution) = self.execution {
            execution.report(Phase::End);
        }
    }

    pub fn copier(self) -> Copier<'a> {
        Copier { device: self.device, items: self.items, execution: self.execution }
    }

    /// Maps the items.
    ///
    /// # Safety
    /// The items name valid host memory.
    #[inline]
    pub unsafe fn enter(
        self,
        plan: &mut Plan<Arena>,
        mut workspace: Option<&mut Workspace>,
    ) -> Outcome {
        let locked = self.plan_entry(plan, workspace.as_deref_mut())?;
        // SAFETY: the plan's host ranges are those of the items.
        unsafe { self.carry_out(locked, plan, Entering::Yes, workspace) }
    }

    /// Maps the items, and only queues their copies. If that succeeds, the caller waits for the
    /// workspace and then settles the plan.
    ///
    /// # Safety
    /// The items name host memory that stays valid until that wait.
    pub unsafe fn enter_without_waiting(
        self,
        plan: &mut Plan<Arena>,
        workspace: &mut Workspace,
    ) -> Outcome {
        let locked = self.plan_entry(plan, Some(workspace))?;
        // SAFETY: the caller keeps the host ranges valid, and detaching keeps the device's mapped.
        let queue = |steps: &[Step]| unsafe { self.copier().queue(steps, workspace) };
        self.detach(locked, plan, Entering::Yes, queue).map_err(|cause| {
            // Earlier copies may be running. The first failure is the one to report.
            let _ = workspace.staging.wait();
            self.device.table.settle(plan);
            self.copy_failed(&cause)
        })
    }

    #[inline]
    fn plan_entry(
        self,
        plan: &mut Plan<Arena>,
        mut workspace: Option<&mut Workspace>,
    ) -> Outcome<Locked<'static, Arena>> {
        if let Some(workspace) = &mut workspace {
            workspace.lend_slab(self.items, plan);
        }
        let planned =
            self.device.table.enter(self.items, self.site, self.device.is_unified(), plan);
        if let Some(workspace) = workspace {
            workspace.take_slab_back(plan);
        }
        planned.map_err(|refusal| self.refused(&refusal))
    }

    /// Unmaps what [`enter`](Self::enter) mapped for a region, with the same plan.
    ///
    /// # Safety
    /// The items name valid host memory.
    #[inline]
    pub unsafe fn leave(
        self,
        plan: &mut Plan<Arena>,
        mut workspace: Option<&mut Workspace>,
    ) -> Outcome {
        let table = &self.device.table;
        let planned = match &mut workspace {
            None => table.leave(self.items, plan),
            Some(it) => table.leave_noting_shared(self.items, plan, |shared| it.distrust(shared)),
        };
        let locked = planned.map_err(|refusal| self.refused(&refusal))?;
        // SAFETY: the plan's host ranges are those of the items.
        unsafe { self.carry_out(locked, plan, Entering::No, workspace) }
    }

    /// Looks the items up, and unmaps whatever is mapped of them.
    ///
    /// # Safety
    /// The items name valid host memory.
    #[inline]
    pub unsafe fn exit(self, plan: &mut Plan<Arena>) -> Outcome {
        let planned = self.device.table.exit(self.items, self.device.is_unified(), plan);
        let locked = planned.map_err(|refusal| self.refused(&refusal))?;
        // SAFETY: the plan's host ranges are those of the items.
        unsafe { self.carry_out(locked, plan, Entering::No, None) }
    }

    /// Copies whatever is mapped of the items.
    ///
    /// # Safety
    /// The items name valid host memory.
    #[inline]
    pub unsafe fn update(self, plan: &mut Plan<Arena>) -> Outcome {
        let planned = self.device.table.update(self.items, self.device.is_unified(), plan);
        let locked = planned.map_err(|refusal| self.refused(&refusal))?;
        // SAFETY: the plan's host ranges are those of the items.
        unsafe { self.carry_out(locked, plan, Entering::No, None) }
    }

    /// Makes the plan's copies, waits for them, and ends the plan.
    ///
    /// # Safety
    /// The host ranges of the plan's steps are valid.
    #[inline(always)]
    unsafe fn carry_out(
        self,
        locked: Locked<'_, Arena>,
        plan: &mut Plan<Arena>,
        entering: Entering,
        workspace: Option<&mut Workspace>,
    ) -> Outcome {
        let is_quick = self.device.copies_are_quick && plan.bytes <= QUICK_BYTES || plan.bytes == 0;
        if !is_quick || self.execution.is_some() {
            // SAFETY: the host ranges are valid, and detaching keeps the device's mapped.
            let copy = |steps: &[Step]| unsafe { self.copier().copy(steps, workspace) };
            return self.carry_out_detached(locked, plan, entering, copy);
        }
        for step in &plan.steps {
            // SAFETY: the host range is valid, the locks keep the device's mapped, and there are
            // steps only if the host can address the device's memory.
            unsafe { take_step_quickly(step) };
        }
        locked.finish(plan);
        drop_surplus(plan);
        Ok(())
    }

    /// Has `copy` make the plan's copies with no lock held, and ends the plan.
    #[inline(never)]
    pub fn carry_out_detached(
        self,
        locked: Locked<'_, Arena>,
        plan: &mut Plan<Arena>,
        entering: Entering,
        copy: impl FnOnce(&[Step]) -> davit::Result<()>,
    ) -> Outcome {
        let copied = self.detach(locked, plan, entering, copy);
        self.device.table.settle(plan);
        drop_surplus(plan);
        copied.map_err(|cause| self.copy_failed(&cause))
    }

    /// Detaches the plan and calls `copy`. The plan must be settled afterwards.
    fn detach(
        self,
        mut locked: Locked<'_, Arena>,
        plan: &mut Plan<Arena>,
        entering: Entering,
        copy: impl FnOnce(&[Step]) -> davit::Result<()>,
    ) -> davit::Result<()> {
        if self.execution.is_some() {
            locked.list_changes(plan);
        }
        locked.detach(plan);
        self.report_changes(entering, &plan.changes, || copy(&plan.steps))
    }

    /// Calls `copy` between the two `Mapped` events of a phase.
    pub fn report_changes<T>(
        self,
        entering: Entering,
        changes: &[Change],
        copy: impl FnOnce() -> T,
    ) -> T {
        let (entering, items) = (entering == Entering::Yes, self.items);
        let report = |phase| {
            if let Some(execution) = self.execution {
                events::deliver(&Event::Mapped { phase, execution, entering, items, changes });
            }
        };
        report(Phase::Begin);
        let result = copy();
        report(Phase::End);
        result
    }

    #[cold]
    pub fn refused(self, refusal: &Refusal) -> Box<Failure> {
        Failure::of_refusal(refusal, self.items, self.device.number)
    }

    #[cold]
    pub fn copy_failed(self, cause: &davit::Error) -> Box<Failure> {
        Failure::of_device("a copy", self.device.number, cause)
    }
}

/// Gives back the device memory that the plan left unused. No lock may be held.
#[inline]
fn drop_surplus(plan: &mut Plan<Arena>) {
    if !plan.surplus.is_empty() {
        plan.surplus.clear();
    }
}
