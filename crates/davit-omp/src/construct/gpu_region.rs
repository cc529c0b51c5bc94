//! A target region in few driver calls: one merged upload, the launch, and one merged download that
//! is queued right behind the kernel.
//!
//! That download is a guess, since only after the kernel is it known which mappings end. It is used
//! for mappings that no other construct has touched; any others are read again.

use std::ops::Range;
use std::sync::atomic::Ordering;

use davit::Arena;

use super::nowait;
use crate::device::Device;
use crate::device::gpu::GridKernel;
use crate::device::gpu::workspace::{Borrowed, Purpose, Workspace, unusable};
use crate::device::transfer::Stage;
use crate::diagnostics::Failure;
use crate::mapping::Plan;
use crate::{Construct, Item, Launch, MapType, Role, Site};

/// A region whose kernel has been launched.
pub(super) struct Running {
    device: &'static Device,
    pub site: Site,
    pub workspace: Borrowed,
    /// The part of the slab that is being read back behind the kernel.
    read_ahead: Range<usize>,
    /// Whether other constructs are still kept from the mappings that it made.
    is_unsettled: bool,
}

/// Whether this thread is the only one that has ever run a region on the device.
fn is_sole_user(device: &Device) -> bool {
    let (user, this) = (&device.gpu.sole_user, crate::this_thread());
    let known = user.load(Ordering::Relaxed);
    let is_sole = known == this
        || known == 0
            && user.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed).is_ok();
    if !is_sole && known != usize::MAX {
        user.store(usize::MAX, Ordering::Relaxed);
    }
    is_sole
}

/// The span of the new packed mappings that the region is to copy back.
fn results(items: &[Item], plan: &Plan<Arena>, fresh: &Range<usize>) -> Range<usize> {
    let mapped = items.iter().zip(&plan.resolved).filter(|(item, resolved)| {
        item.role == Role::Map && item.map_type.has(MapType::FROM) && resolved.entry.is_some()
    });
    let ranges = mapped.map(|(item, resolved)| {
        let start = resolved.base.wrapping_add(item.begin.wrapping_sub(item.base));
        start..start.saturating_add(item.bytes)
    });
    let packed = ranges
        .filter(|range| !range.is_empty() && fresh.start <= range.start && range.end <= fresh.end);
    packed.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0)
}

/// Runs a region. One that is a deferred task may only be started, and is then ended by
/// [`nowait::resume_region`].
///
/// # Safety
/// The items name valid host memory, and are those that the compiler meant for the kernel.
#[inline(never)]
pub(super) unsafe fn run_region(
    construct: &Construct,
    device: &'static Device,
    (kernel, launch): (&GridKernel, &Launch),
    items: &[Item],
    plan: &mut Plan<Arena>,
    words: &mut Vec<u64>,
) -> Result<(), Box<Failure>> {
    let stage = Stage { device, items, site: construct.site, entering: true };
    device.device.batch(|| {
        let mut workspace = Workspace::borrow(device)
            .map_err(|cause| unusable(device, &cause).allowing_fallback())?;
        let (locked, fresh) = workspace.plan_entry(stage, plan, Purpose::Region)?;
        locked.detach(plan);
        // SAFETY: the caller's promise; detaching keeps the device ranges mapped.
        let mut uploaded = unsafe { workspace.staging.upload(&plan.steps, &fresh) };
        // Other constructs wait for new mappings until they are settled. Leaving that until after
        // the kernel spares a wait, where there is no one else to hold up.
        let is_unsettled = uploaded.is_ok() && !construct.nowait && is_sole_user(device);
        if !is_unsettled {
            uploaded = uploaded.and(workspace.staging.wait());
            device.table.settle(plan);
        }
        uploaded.map_err(|cause| Failure::of_device("a copy", device.number, &cause))?;

        words.clear();
        words.push(0);
        let parameters = items
            .iter()
            .zip(&plan.resolved)
            .filter(|(item, _)| item.map_type.has(MapType::PARAMETER));
        words.extend(parameters.map(|(_, resolved)| resolved.base as u64));
        let read_ahead = results(items, plan, &fresh);
        // SAFETY: the caller's promise; the region's mappings last until it leaves them.
        let started = unsafe {
            kernel
                .start(&mut workspace, launch, words)
                .and_then(|()| workspace.staging.read_ahead(&read_ahead))
        };
        let running = Running { device, site: construct.site, workspace, read_ahead, is_unsettled };
        // SAFETY: the caller's promise, which for a task holds until it is complete.
        unsafe {
            match nowait::handle_slot(construct).filter(|_| started.is_ok()) {
                Some(slot) => {
                    nowait::defer(slot, running, kernel.name(), items, std::mem::take(plan));
                    Ok(())
                }
                None => running.end(started, kernel.name(), items, plan),
            }
        }
    })
}

impl Running {
    pub fn device(&self) -> davit::Device {
        self.device.device
    }

    /// Waits for the kernel, and unmaps the items. `so_far` is what is known of the launch.
    ///
    /// # Safety
    /// The items and the plan are those that it was started with.
    pub unsafe fn end(
        self,
        so_far: davit::Result<()>,
        name: &str,
        items: &[Item],
        plan: &mut Plan<Arena>,
    ) -> Result<(), Box<Failure>> {
        let Self { device, site, mut workspace, mut read_ahead, is_unsettled } = self;
        let ran = so_far.and(workspace.staging.wait());
        if is_unsettled {
            device.table.settle(plan);
        }
        ran.map_err(|cause| {
            Failure::of_device(&format!("the kernel {name}"), device.number, &cause)
        })?;

        let stage = Stage { device, items, site, entering: false };
        let planned = device.table.leave_noting_shared(items, plan, |mapping| {
            if mapping.device < read_ahead.end
                && read_ahead.start < mapping.device + mapping.bytes()
            {
                read_ahead = 0..0;
            }
        });
        // SAFETY: the caller's promise; detaching keeps the device ranges mapped.
        let copy = |steps: &[_]| unsafe { workspace.copy(steps, &(0..0), &read_ahead) };
        let outcome = stage.detached(planned.map_err(stage.refused())?, plan, copy);
        stage.conclude(plan, outcome)
    }
}
