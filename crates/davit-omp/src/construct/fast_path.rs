//! The fast path of a region on a CPU device: the table reads the compiler's list directly, with no
//! planner. See `mapping::fast_path` for the lists that it takes.

use davit::Arena;

use super::job::{Entering, Job, Outcome};
use super::list::List;
use super::region::Region;
use super::scratch::{Buffers, start_parameters};
use crate::device::transfer::take_step_quickly;
use crate::mapping::{FastPhase, Plan};
use crate::{ConstructKind, RawList};

impl Region<'_> {
    /// Enters a region that is not observed, or returns `false` having changed nothing.
    ///
    /// # Safety
    /// The list names valid host memory, and the host can address the device's.
    #[inline(always)]
    pub unsafe fn enter_fast(&self, list: &impl RawList, buffers: &mut Buffers) -> bool {
        let Buffers { plan, words, .. } = buffers;
        start_parameters(words);
        // SAFETY: the table calls it under the locks, which keep the device range mapped.
        self.device.table.enter_fast(list, self.construct.site, plan, words, |step| unsafe {
            take_step_quickly(step)
        })
    }

    /// Runs the kernel of a region that [`enter_fast`](Self::enter_fast) entered, and leaves it.
    ///
    /// # Safety
    /// The list is the one that the compiler meant for the kernel, and `decode` adds its items.
    #[inline(always)]
    pub unsafe fn finish_fast(
        &self,
        decode: &dyn Fn(ConstructKind, &mut List),
        buffers: &mut Buffers,
    ) -> Outcome {
        let Self { construct, launch, device, kernel } = *self;
        let job = Job { device, site: construct.site, items: &[], execution: None };
        // SAFETY: entering listed the parameters, and the table copies back under the locks.
        unsafe {
            job.run_kernel(kernel, launch, &mut buffers.words, None)?;
            if !device.table.leave_fast(&buffers.plan, |step| take_step_quickly(step)) {
                return self.exit_by_lookup(decode, buffers);
            }
        }
        Ok(())
    }

    /// Leaves through the planner, since another construct has touched the region's mappings.
    ///
    /// # Safety
    /// The items that `decode` adds name valid host memory.
    #[cold]
    unsafe fn exit_by_lookup(
        &self,
        decode: &dyn Fn(ConstructKind, &mut List),
        Buffers { list, plan, .. }: &mut Buffers,
    ) -> Outcome {
        decode(ConstructKind::Exit, list);
        let (device, site) = (self.device, self.construct.site);
        // SAFETY: the caller vouches for the items.
        unsafe { Job { device, site, items: &list.items, execution: None }.exit(plan) }
    }

    /// The same path for a region that is observed, with the events that the planner would give.
    /// `None` if the fast path does not take the list, and then nothing has been done.
    ///
    /// # Safety
    /// The list names valid host memory, and is the one that the compiler meant for the kernel. The
    /// job's items are the same list, decoded.
    pub unsafe fn try_fast_observed(
        &self,
        job: Job<'_>,
        list: &impl RawList,
        plan: &mut Plan<Arena>,
        words: &mut Vec<u64>,
        phase: &mut FastPhase,
    ) -> Option<Outcome> {
        let table = &self.device.table;
        start_parameters(words);
        if !table.enter_fast_observed((list, job.items), job.site, plan, words, phase) {
            return None;
        }
        let carry_out = |entering, plan: &Plan<Arena>, phase: &FastPhase| {
            // SAFETY: the host ranges are the list's, and the device's are kept until settled.
            let copy = || unsafe { job.copier().copy(&phase.steps, None) };
            let copied = job.report_changes(entering, &phase.changes, copy);
            table.settle_fast(plan, phase);
            copied.map_err(|cause| job.copy_failed(&cause))
        };
        Some(carry_out(Entering::Yes, plan, phase).and_then(|()| {
            // SAFETY: entering listed the parameters, which stay mapped until the region leaves.
            unsafe { job.run_kernel(self.kernel, self.launch, words, None) }?;
            if table.leave_fast_observed(job.items, plan, phase) {
                carry_out(Entering::No, plan, phase)
            } else {
                // SAFETY: the caller vouches for the items.
                unsafe { job.exit(plan) }
            }
        }))
    }
}
