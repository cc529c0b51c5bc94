//! `target`: finding a region's device and kernel, and choosing between the fast path and the
//! planner.

use super::job::{Job, Outcome};
use super::list::List;
use super::nowait;
use super::region::{Progress, Region};
use super::scratch::{Buffers, with_scratch};
use super::select::select;
use crate::events::{self, Event, Execution};
use crate::module::kernel::OutOfTurn;
use crate::{Construct, ConstructKind, Launch, RawList, requires};

/// Runs a region on its device, or returns `false` so that the caller runs it on the host. `raw_list`
/// is its list if that has no mappers; `decode` adds its items for a kind of construct.
///
/// # Safety
/// The items name valid host memory, and are those that the compiler meant for the kernel. If the
/// region is `nowait`, the memory stays valid until its task is complete.
#[inline(always)]
pub unsafe fn target_region(
    construct: &Construct,
    launch: &Launch,
    raw_list: Option<&impl RawList>,
    decode: impl Fn(ConstructKind, &mut List),
) -> bool {
    let Some(device) = select(construct, launch.key) else { return false };
    let outcome = with_scratch(
        #[inline(always)]
        |scratch| {
            // SAFETY: the module's own code is launching the kernel, so it stays loaded.
            let kernel = unsafe { scratch.kernels.get(launch.key, device) }?;
            let (region, buffers) =
                (Region { construct, launch, device, kernel }, &mut scratch.buffers);
            let out_of_turn = device.shared_variables().skip_turn(&kernel.reach);
            let is_fast =
                device.copies_are_quick && !requires::is_unified() && out_of_turn.is_some();
            let (raw_list, is_observed) = (raw_list.filter(|_| is_fast), events::is_observed());
            // SAFETY: the caller vouches for the list, in either form.
            unsafe {
                match raw_list {
                    Some(raw_list) if !is_observed && region.enter_fast(raw_list, buffers) => {
                        region.finish_fast(&decode, buffers)
                    }
                    _ => {
                        decode(ConstructKind::Region, &mut buffers.list);
                        run_decoded(&region, raw_list.filter(|_| is_observed), out_of_turn, buffers)
                    }
                }
            }
        },
    );
    outcome
        .inspect_err(|failure| failure.fall_back_or_end(construct.site, device.holds_data()))
        .is_ok()
}

/// Runs or defers a region whose items are in the buffers. `raw_list` is the same list, if the fast
/// path is yet to be tried.
///
/// # Safety
/// As for [`target_region`].
#[inline(never)]
unsafe fn run_decoded(
    region: &Region<'_>,
    raw_list: Option<&impl RawList>,
    out_of_turn: Option<OutOfTurn<'_>>,
    buffers: &mut Buffers,
) -> Outcome {
    let Region { construct, device, kernel, .. } = *region;
    if device.is_gpu
        && let Some(mut slot) = region.handle_slot()
    {
        // SAFETY: the slot belongs to the task that this thread is running.
        let handle = unsafe { slot.as_mut() };
        if *handle != 0 {
            // A libomp that was built without libomptarget runs the task again instead of polling it.
            // SAFETY: only `defer` stores a handle.
            unsafe { nowait::resume_region(handle) };
            return Ok(());
        }
        kernel.load_siblings(region.launch.key, device);
    }
    let Buffers { list: List { items, .. }, plan, words, notes, fast_phase } = buffers;
    let execution = Execution::begin(construct, device.number, items, notes);
    let job = Job { device, site: construct.site, items, execution: execution.as_ref() };
    // SAFETY: the caller vouches for the list, in either form.
    let progress = unsafe {
        match raw_list.and_then(|it| region.try_fast_observed(job, it, plan, words, fast_phase)) {
            Some(outcome) => outcome.map(|()| Progress::Done),
            None => region.run(job, out_of_turn, plan, words),
        }
    };
    if let Ok(Progress::Running(slot, running)) = progress {
        let id = execution.inspect(|it| events::deliver(&Event::Deferred(it))).map(|it| it.id);
        // SAFETY: the slot is the current task's, and the buffers are those of the launch.
        unsafe { nowait::defer(slot, region, id, running, std::mem::take(buffers)) };
        return Ok(());
    }
    job.end();
    progress.map(drop).map_err(|failure| failure.in_kernel(kernel.name(), items))
}
