//! The data constructs: `target enter data`, `exit data` and `update`, and the halves of
//! `target data`.

use davit::{Arena, Direction, Transfer};

use super::default_device::DataKey;
use super::job::{Entering, Job, Outcome};
use super::list::{List, Section, check_extent};
use super::scratch::{Buffers, with_scratch};
use super::select::{device_number, select};
use crate::device::gpu::workspace::{Borrower, Workspace, unusable};
use crate::device::transfer::{QUICK_BYTES, copy_quickly};
use crate::mapping::{Plan, Step};
use crate::{Construct, ConstructKind, Item, MapType, events, startup};

/// Runs a data construct. `list` adds its items, and `give_back` gets the device's value for each
/// that asks for it. Neither is called if the construct is the host's.
///
/// # Safety
/// The items name valid host memory.
#[inline(always)]
pub unsafe fn data_construct(
    construct: &Construct,
    key: impl FnOnce() -> DataKey,
    list: impl FnOnce(&mut List),
    give_back: impl FnMut(&Item, usize),
) {
    let outcome = with_scratch(|scratch| {
        let on_device =
            Construct { device: scratch.data_starts.device_of(construct, key), ..*construct };
        let Some(device) = select(&on_device, construct.site.0) else { return Ok(()) };
        list(&mut scratch.buffers.list);
        let Buffers { list: List { items, sections }, plan, notes, .. } = &mut scratch.buffers;
        // SAFETY: the caller vouches for the items, and the sections are items too.
        Job::run(construct, device, (items, notes), |job| unsafe {
            match construct.kind {
                ConstructKind::Enter => enter(job, plan, give_back),
                ConstructKind::Update => {
                    if !sections.is_empty() {
                        sections.drain(..).try_for_each(|it| update_section(job, &it, plan))?;
                    }
                    job.update(plan)
                }
                ConstructKind::Exit | ConstructKind::Region => job.exit(plan),
            }
        })
    });
    // Later regions would run on the device without the data, so there is no falling back.
    if let Err(failure) = outcome {
        failure.end_program(construct.site);
    }
}

/// # Safety
/// The job's items name valid host memory.
#[inline]
unsafe fn enter(
    job: Job<'_>,
    plan: &mut Plan<Arena>,
    mut give_back: impl FnMut(&Item, usize),
) -> Outcome {
    let device = job.device;
    if device.is_gpu {
        device.device.batch(|| {
            let borrowed = Workspace::borrow(device, Borrower::Data);
            let mut workspace = borrowed.map_err(|cause| unusable(device, &cause))?;
            // SAFETY: the caller vouches for the items.
            unsafe { job.enter(plan, Some(&mut workspace)) }
        })?;
    } else {
        // SAFETY: the caller vouches for the items.
        unsafe { job.enter(plan, None) }?;
    }
    for (item, resolved) in job.items.iter().zip(&plan.resolved) {
        if item.map_type.has(MapType::RETURN) {
            give_back(item, resolved.base);
        }
    }
    Ok(())
}

/// Makes one strided copy if the section's extent is mapped and has no attached pointers, else a copy for each row.
///
/// # Safety
/// The section's rows are valid host memory.
#[inline(never)]
unsafe fn update_section(job: Job<'_>, section: &Section, plan: &mut Plan<Arena>) -> Outcome {
    let Section { item, shape } = section;
    if shape.bytes() == 0 {
        return Ok(());
    }
    let extent = [Item { map_type: item.map_type.without(MapType::PRESENT), ..section.whole() }];
    let whole = Job { items: &extent, ..job };
    let planned = job.device.table.update(&extent, true, plan);
    let locked = planned.map_err(|refusal| whole.refused(&refusal))?;
    if matches!(plan.steps[..], [step] if step.bytes == extent[0].bytes) {
        // SAFETY: the step spans the section, and detaching keeps its device range mapped.
        let copy = |steps: &[Step]| unsafe { whole.copier().copy_strided(&steps[0], shape) };
        return whole.carry_out_detached(locked, plan, Entering::No, copy);
    }
    drop(locked);
    if plan.steps.is_empty() && !item.map_type.has(MapType::PRESENT) {
        return Ok(());
    }
    check_extent(&extent[0], job.site);
    // SAFETY: the caller vouches for the rows.
    section.rows().try_for_each(|row| unsafe { Job { items: &[row], ..job }.update(plan) })
}

/// Runs a `target update` of one small range in one direction, as in a halo exchange, if it needs no
/// list and no plan. Otherwise returns `false` having done nothing.
///
/// Observers need the list. They get the same copy, from [`data_construct`].
///
/// # Safety
/// The range is valid host memory.
#[inline(always)]
pub unsafe fn simple_update(device: i64, host: usize, bytes: usize, to_device: bool) -> bool {
    let Some(device) = startup::ready(device_number(device)) else { return false };
    if !device.copies_are_quick || !(1..=QUICK_BYTES).contains(&bytes) || events::is_observed() {
        return false;
    }
    device.table.with_device_range(
        host,
        host.saturating_add(bytes),
        #[inline(always)]
        |on_device| {
            let (direction, to, from) = if to_device {
                (Direction::ToDevice, on_device, host)
            } else {
                (Direction::ToHost, host, on_device)
            };
            // SAFETY: the caller vouches for the host range, and the lock keeps the device's mapped.
            unsafe { copy_quickly(&Transfer { direction, to, from, bytes }) }
        },
    )
}
