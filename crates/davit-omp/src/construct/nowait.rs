//! Deferred regions: `nowait` ones on a GPU, which give their thread back while the kernel runs.
//!
//! The region's task stores a handle with libomp and returns. libomp then calls `resume_region`,
//! from any of its threads, until the handle is null, and only then completes the task.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::job::{Job, Outcome};
use super::region::{Region, Running};
use super::scratch::Buffers;
use crate::device::Device;
use crate::events::{Execution, Id};
use crate::{Construct, Launch};

/// A region is polled this often before a thread blocks on it, so that other tasks start first.
const POLLS_BEFORE_BLOCKING: u32 = 4;
/// libomp has eight hidden helper threads. The others stay free to start and poll further regions.
const MAX_BLOCKED_THREADS: usize = 4;

static BLOCKED_THREADS: AtomicUsize = AtomicUsize::new(0);

/// What a task's handle points to.
struct Deferred {
    construct: Construct,
    launch: Launch,
    device: &'static Device,
    kernel: davit::Kernel,
    /// That of its execution, if it is observed.
    id: Option<Id>,
    running: Running,
    buffers: Buffers,
    polls: u32,
}

/// Leaves a region for [`resume_region`] to finish.
///
/// # Safety
/// The slot is the current task's. The buffers are those that the region was started with, and its
/// items stay valid until the task is complete.
pub(super) unsafe fn defer(
    slot: NonNull<usize>,
    region: &Region<'_>,
    id: Option<Id>,
    running: Running,
    buffers: Buffers,
) {
    let deferred = Box::new(Deferred {
        construct: *region.construct,
        launch: *region.launch,
        device: region.device,
        kernel: region.kernel.kernel.clone(),
        id,
        running,
        buffers,
        polls: 0,
    });
    // SAFETY: the slot belongs to the task that this thread is running.
    unsafe { slot.write(Box::into_raw(deferred) as usize) };
}

/// Finishes a deferred region and clears its handle, or leaves it for libomp to poll again.
///
/// # Safety
/// The handle is null or one that this library stored, and no other thread is resuming it.
pub unsafe fn resume_region(handle: &mut usize) {
    // SAFETY: a handle that is not null is `defer`'s box, and this thread has it to itself.
    let Some(deferred) = (unsafe { (*handle as *mut Deferred).as_mut() }) else { return };
    deferred.polls = deferred.polls.saturating_add(1);
    let is_idle = deferred.running.workspace.staging.is_idle();
    let must_block = is_idle == Ok(false);
    if must_block && (deferred.polls <= POLLS_BEFORE_BLOCKING || !count_blocked_thread()) {
        return std::thread::yield_now();
    }
    // SAFETY: `defer` made the box, and the handle is cleared.
    let mut deferred = unsafe { Box::from_raw(std::mem::take(handle) as *mut Deferred) };
    deferred.running.launched.outcome = is_idle.map(drop);
    let site = deferred.construct.site;
    // SAFETY: the task is not complete until this function returns.
    let outcome = deferred.device.device.batch(|| unsafe { deferred.finish() });
    if must_block {
        BLOCKED_THREADS.fetch_sub(1, Ordering::Relaxed);
    }
    if let Err(failure) = outcome {
        failure.end_program(site);
    }
}

/// Counts this thread among those that block on a kernel, unless there are enough of them.
fn count_blocked_thread() -> bool {
    let one_more = |count| (count < MAX_BLOCKED_THREADS).then_some(count + 1);
    BLOCKED_THREADS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok()
}

impl Deferred {
    /// Waits for the kernel and leaves the region.
    ///
    /// # Safety
    /// The region's task is not complete, so that its items are still valid.
    unsafe fn finish(self) -> Outcome {
        let Self { construct, launch, device, kernel, id, running, mut buffers, .. } = self;
        let Running { launched, mut workspace } = running;
        let Buffers { list, plan, words, notes, .. } = &mut buffers;
        let (construct, items) = (&construct, &list.items[..]);
        let execution =
            id.map(|id| Execution { id, construct, device: device.number, items, notes });
        let job = Job { device, site: construct.site, items, execution: execution.as_ref() };
        let ran = job.await_kernel(launched, (&kernel, &launch, words), Some(&mut workspace));
        // SAFETY: the items are valid, and the plan is that of their entry.
        let outcome = ran.and_then(|()| unsafe { job.leave(plan, Some(&mut workspace)) });
        job.end();
        outcome
    }
}
