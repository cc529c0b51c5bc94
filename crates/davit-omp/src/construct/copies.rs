//! Making the copies of a detached plan, and reporting them.

use davit::{Direction, Result, Transfer};
use smallvec::SmallVec;

use crate::Item;
use crate::device::Device;
use crate::device::gpu::workspace::{Borrower, Workspace};
use crate::device::transfer::{QUICK_BYTES, take_step_quickly, transfer};
use crate::events::{self, Copy, Event, Execution, Id, Operation, Place, Purpose};
use crate::mapping::{Step, StepKind, StridedShape};

/// On a CPU, a copy of up to this size takes less time than reading the clock. Neighbouring ones
/// are reported together.
const TINY_BYTES: usize = 256;

/// Makes copies for the items of a construct.
#[derive(Clone, Copy)]
pub(super) struct Copier<'a> {
    pub device: &'static Device,
    pub items: &'a [Item],
    pub execution: Option<&'a Execution<'a>>,
}

impl Copier<'_> {
    /// Makes the copies and waits. A GPU merges them, on a workspace of its own if none is given.
    ///
    /// # Safety
    /// The steps' ranges are valid.
    pub unsafe fn copy(self, steps: &[Step], workspace: Option<&mut Workspace>) -> Result<()> {
        let device = self.device;
        // SAFETY: each of these has finished its copies when it returns.
        unsafe {
            match workspace {
                _ if steps.is_empty() => Ok(()),
                // A merged copy would hide from the device what is moved.
                _ if device.device.guards_allocations() => self.copy_each(steps),
                Some(workspace) => self.copy_merged(steps, workspace),
                None if device.is_gpu => device.device.batch(|| {
                    self.copy_merged(steps, &mut *Workspace::borrow(device, Borrower::Data)?)
                }),
                None => self.copy_each(steps),
            }
        }
    }

    /// Queues the copies to a GPU, merged.
    ///
    /// # Safety
    /// The steps' ranges stay valid until the workspace has waited.
    pub unsafe fn queue(self, steps: &[Step], workspace: &mut Workspace) -> Result<()> {
        if steps.is_empty() || self.device.device.guards_allocations() {
            // SAFETY: the caller vouches for the ranges.
            return unsafe { self.copy(steps, None) };
        }
        // SAFETY: the caller keeps the ranges valid until the wait.
        self.reported(steps, |id| workspace.timed(id, |it| unsafe { it.queue_copies(steps) }))
    }

    /// # Safety
    /// The steps' ranges are valid.
    unsafe fn copy_merged(self, steps: &[Step], workspace: &mut Workspace) -> Result<()> {
        let copied = self.reported(steps, |id| {
            // SAFETY: the wait follows, even after a failure.
            let queued = workspace.timed(id, |it| unsafe { it.queue_copies(steps) });
            queued.and(workspace.staging.wait())
        });
        report_device_times(self.execution, workspace);
        copied
    }

    /// # Safety
    /// The steps' ranges are valid.
    unsafe fn copy_each(self, steps: &[Step]) -> Result<()> {
        if !self.device.copies_are_quick {
            let transfers = steps.iter().map(transfer);
            // SAFETY: the ranges are valid, and the steps outlive the call.
            return self.reported(steps, |_| unsafe { self.device.device.copy_all_raw(transfers) });
        }
        let is_direct = |step: &Step, limit| step.bytes <= limit;
        let copy = |step: &Step| {
            // SAFETY: the ranges are valid, and a direct copy is made only where the host can
            // address the device's memory.
            unsafe {
                if !is_direct(step, QUICK_BYTES) {
                    return self.device.device.copy_raw(&transfer(step));
                }
                take_step_quickly(step);
            }
            Ok(())
        };
        let mut runs =
            steps.chunk_by(|one, next| is_direct(one, TINY_BYTES) && is_direct(next, TINY_BYTES));
        runs.try_for_each(|run| self.reported(run, |_| run.iter().try_for_each(copy)))
    }

    /// Copies the rows of a strided section, whose whole extent is the range of the step.
    ///
    /// # Safety
    /// The step's ranges are valid.
    pub unsafe fn copy_strided(self, step: &Step, shape: &StridedShape) -> Result<()> {
        let Transfer { direction, to, from, .. } = transfer(step);
        // SAFETY: the rows lie within the step's ranges.
        let copy_box = |each| unsafe { self.device.device.copy_strided_raw(&each) };
        let copy = |_| shape.boxes(direction, to, from).try_for_each(copy_box);
        match self.execution {
            None => copy(None),
            Some(it) => report(it, &[Copy { bytes: shape.bytes(), ..self.describe(step) }], copy),
        }
    }

    /// Calls `copy`, which makes the steps, with the id of its operation if that is observed.
    fn reported(self, steps: &[Step], copy: impl FnOnce(Option<Id>) -> Result<()>) -> Result<()> {
        let Some(execution) = self.execution else { return copy(None) };
        let mut copies = SmallVec::<[Copy; 16]>::new();
        copies.extend(steps.iter().map(|step| self.describe(step)));
        report(execution, &copies, copy)
    }

    fn describe(self, step: &Step) -> Copy {
        let Transfer { direction, to, from, bytes } = transfer(step);
        let place = |address, is_device: bool| Place {
            device: is_device.then_some(self.device.number),
            address,
        };
        let item = step.item as usize;
        Copy {
            to: place(to, direction == Direction::ToDevice),
            from: place(from, direction == Direction::ToHost),
            bytes,
            to_extent: bytes,
            purpose: match step.kind {
                StepKind::WritePointer => Purpose::Attachment(item),
                StepKind::ToDevice | StepKind::ToHost => Purpose::Item(item),
            },
            name: self.items[item].name,
        }
    }
}

#[inline(always)]
fn report<T>(execution: &Execution<'_>, copies: &[Copy], copy: impl FnOnce(Option<Id>) -> T) -> T {
    let operation = Operation::of(execution);
    operation.around(
        |phase, operation| events::deliver(&Event::Copies(phase, operation, copies)),
        || copy(Some(operation.id)),
    )
}

/// Reports the device's times of the operations that a workspace has just waited for.
pub(super) fn report_device_times(execution: Option<&Execution<'_>>, workspace: &mut Workspace) {
    let Some(execution) = execution else { return };
    for (id, span) in workspace.take_device_times() {
        events::deliver(&Event::DeviceTimed(Operation {
            span,
            ..Operation::resumed(execution, id)
        }));
    }
}
