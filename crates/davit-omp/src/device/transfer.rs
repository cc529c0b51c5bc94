//! Carrying out a plan: under the table's locks when that is quick, otherwise outside them.

use davit::{Arena, Direction, Transfer};

use super::Device;
use crate::diagnostics::Failure;
use crate::events::{self, Copy, Event, Phase, Place, Purpose};
use crate::mapping::{Locked, Plan, Refusal, Step, StepKind, StridedShape};
use crate::{Item, Site};

/// About a microsecond of copying.
const QUICK_BYTES: usize = 32 << 10;

/// One planned phase of a construct.
#[derive(Clone, Copy)]
pub(crate) struct Stage<'a> {
    pub device: &'a Device,
    pub items: &'a [Item],
    pub site: Site,
    pub entering: bool,
}

impl Stage<'_> {
    #[inline(always)]
    pub fn refused(self) -> impl FnOnce(Box<Refusal>) -> Box<Failure> {
        move |refusal| Failure::of_refusal(&refusal, self.items, self.device.number)
    }

    /// Makes the plan's copies and ends it.
    ///
    /// # Safety
    /// The items name valid host memory.
    #[inline(always)]
    pub unsafe fn carry_out(
        self,
        locked: Locked<'_, Arena>,
        plan: &mut Plan<Arena>,
    ) -> Result<(), Box<Failure>> {
        let is_quick = self.device.copies_are_quick && plan.bytes <= QUICK_BYTES || plan.bytes == 0;
        let outcome = if is_quick && !events::is_observed() {
            for step in &plan.steps {
                // SAFETY: the caller's promise; the locks keep the device ranges mapped.
                unsafe { take_step_quickly(step) };
            }
            locked.finish(plan);
            Ok(())
        } else {
            // SAFETY: the caller's promise; detaching keeps the device ranges mapped.
            self.detached(locked, plan, |steps| unsafe { self.copy_each(steps) })
        };
        self.conclude(plan, outcome)
    }

    /// Carries out the plan of an update of one strided section, whose item is its whole extent.
    ///
    /// # Safety
    /// As for `carry_out`.
    pub unsafe fn carry_out_strided(
        self,
        locked: Locked<'_, Arena>,
        plan: &mut Plan<Arena>,
        shape: &StridedShape,
    ) -> Result<(), Box<Failure>> {
        let copy = |step: &Step| {
            let Transfer { direction, to, from, .. } = transfer(step);
            let copy = Copy { bytes: shape.bytes(), ..self.describe(step) };
            events::around(
                |phase| Event::Copy(phase, &copy),
                || {
                    // SAFETY: the caller's promise; the rows lie within the step's range.
                    let copy_box = |each| unsafe { self.device.device.copy_strided_raw(&each) };
                    shape.boxes(direction, to, from).try_for_each(copy_box)
                },
            )
        };
        let outcome = self.detached(locked, plan, |steps| steps.iter().try_for_each(copy));
        self.conclude(plan, outcome)
    }

    #[inline(never)]
    pub fn detached(
        self,
        mut locked: Locked<'_, Arena>,
        plan: &mut Plan<Arena>,
        copy: impl FnOnce(&[Step]) -> davit::Result<()>,
    ) -> davit::Result<()> {
        if events::is_observed() {
            locked.list_changes(plan);
        }
        locked.detach(plan);
        let Self { device, items, entering, .. } = self;
        let mapped = |phase: Phase| Event::Mapped {
            phase,
            device: device.number,
            entering,
            items,
            changes: &plan.changes,
        };
        let outcome = events::around(mapped, || copy(&plan.steps));
        device.table.settle(plan);
        outcome
    }

    unsafe fn copy_each(self, steps: &[Step]) -> davit::Result<()> {
        if self.device.merges_copies() {
            // SAFETY: the caller's promise.
            return unsafe { crate::device::gpu::copy_steps(self.device, steps) };
        }
        steps.iter().try_for_each(|step| {
            let copy = self.describe(step);
            // SAFETY: the caller's promise.
            events::around(
                |phase| Event::Copy(phase, &copy),
                || unsafe { self.device.device.copy_raw(&transfer(step)) },
            )
        })
    }

    #[inline(always)]
    pub fn describe(self, step: &Step) -> Copy {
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
            purpose: if step.kind == StepKind::WritePointer {
                Purpose::Attachment(item)
            } else {
                Purpose::Item(item)
            },
            name: self.items[item].name,
        }
    }

    #[inline(always)]
    pub fn conclude(
        self,
        plan: &mut Plan<Arena>,
        outcome: davit::Result<()>,
    ) -> Result<(), Box<Failure>> {
        if !plan.surplus.is_empty() {
            plan.surplus.clear();
        }
        outcome.map_err(|cause| Failure::of_device("a copy", self.device.number, &cause))
    }
}

/// # Safety
/// Both ranges are valid, and the host can address the device's memory.
#[inline(always)]
unsafe fn copy_quickly(&Transfer { to, from, bytes, .. }: &Transfer) {
    // SAFETY: the caller's promise. The commonest sizes are spared the call.
    unsafe {
        match bytes {
            8 => *(to as *mut [u8; 8]) = *(from as *const [u8; 8]),
            4 => *(to as *mut [u8; 4]) = *(from as *const [u8; 4]),
            _ => std::ptr::copy(from as *const u8, to as *mut u8, bytes),
        }
    }
}

/// # Safety
/// As for [`copy_quickly`].
#[inline(always)]
pub(crate) unsafe fn take_step_quickly(step: &Step) {
    // SAFETY: the caller's promise.
    unsafe { copy_quickly(&transfer(step)) }
}

/// Updates one small range of plain data with no plan, or returns `false` having done nothing.
///
/// # Safety
/// The range is valid host memory.
#[inline(always)]
pub(crate) unsafe fn update_quickly(
    device: &Device,
    host: usize,
    bytes: usize,
    to_device: bool,
) -> bool {
    let is_quick =
        device.copies_are_quick && (1..=QUICK_BYTES).contains(&bytes) && !events::is_observed();
    is_quick
        && device.table.with_plain_range(
            host,
            host.saturating_add(bytes),
            #[inline(always)]
            |on_device| {
                let (direction, to, from) = if to_device {
                    (Direction::ToDevice, on_device, host)
                } else {
                    (Direction::ToHost, host, on_device)
                };
                // SAFETY: the caller's promise; the lock keeps the device range mapped.
                unsafe { copy_quickly(&Transfer { direction, to, from, bytes }) }
            },
        )
}

/// The copy that a step stands for. It may point into the step.
#[inline(always)]
pub(crate) fn transfer(step: &Step) -> Transfer {
    let (direction, to, from) = match step.kind {
        StepKind::ToDevice => (Direction::ToDevice, step.device, step.host),
        StepKind::ToHost => (Direction::ToHost, step.host, step.device),
        StepKind::WritePointer => (Direction::ToDevice, step.device, &raw const step.host as usize),
    };
    Transfer { direction, to, from, bytes: step.bytes }
}

/// # Safety
/// The device has room for the words at that address.
pub(crate) unsafe fn write_words(
    device: davit::Device,
    to: usize,
    words: &[usize],
) -> davit::Result<()> {
    let (from, bytes) = (words.as_ptr() as usize, size_of_val(words));
    // SAFETY: the caller's promise.
    unsafe { device.copy_raw(&Transfer { direction: Direction::ToDevice, to, from, bytes }) }
}
