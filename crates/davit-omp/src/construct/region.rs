//! The one way to run a region that the fast path does not take: enter, launch, wait and leave.
//!
//! On a GPU the region borrows a workspace, whose queue takes its copies and its kernel. A `nowait`
//! region may then stop after the launch, and be finished later by `nowait`.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use davit::Arena;

use super::job::{Job, Outcome};
use super::launch::Launched;
use super::scratch::start_parameters;
use crate::device::Device;
use crate::device::gpu::workspace::{Borrowed, Borrower, Workspace, unusable};
use crate::events::{self, Want};
use crate::mapping::Plan;
use crate::module::kernel::{OutOfTurn, TargetKernel};
use crate::module::registry;
use crate::{Construct, Launch, MapType, libomp_functions};

libomp_functions! {
    THREAD_NUMBER = c"__kmpc_global_thread_num": unsafe extern "C" fn(usize) -> c_int;
    HAS_TASK_TEAM = c"__kmpc_omp_has_task_team": unsafe extern "C" fn(c_int) -> bool;
    HANDLE_SLOT = c"__kmpc_omp_get_target_async_handle_ptr": unsafe extern "C" fn(c_int) -> *mut usize;
}

/// A region whose device and kernel have been found.
pub(super) struct Region<'a> {
    pub construct: &'a Construct,
    pub launch: &'a Launch,
    pub device: &'static Device,
    pub kernel: &'a TargetKernel,
}

/// How far [`Region::run`] got.
pub(super) enum Progress {
    Done,
    /// The region is to be deferred, with its handle in this slot of its task.
    Running(NonNull<usize>, Running),
}

/// A region's kernel on a GPU, which has not been waited for.
pub(super) struct Running {
    pub launched: Launched,
    pub workspace: Borrowed,
}

impl Region<'_> {
    /// Runs the region, or only starts it if it can be deferred. Without `out_of_turn`, it
    /// takes a turn with the variables that the device's images share.
    ///
    /// # Safety
    /// The job's items are those that the compiler meant for the kernel, and name host memory that
    /// stays valid until the region has ended.
    #[inline]
    pub unsafe fn run(
        &self,
        job: Job<'_>,
        out_of_turn: Option<OutOfTurn<'_>>,
        plan: &mut Plan<Arena>,
        words: &mut Vec<u64>,
    ) -> Outcome<Progress> {
        let device = self.device;
        if !device.is_gpu {
            // SAFETY: the caller vouches for the items.
            return unsafe { self.run_on(None, job, out_of_turn, plan, words) };
        }
        device.device.batch(|| {
            let workspace = Workspace::borrow(device, Borrower::Region)
                .map_err(|cause| unusable(device, &cause).allowing_fallback())?;
            // SAFETY: the caller vouches for the items.
            unsafe { self.run_on(Some(workspace), job, out_of_turn, plan, words) }
        })
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn run_on(
        &self,
        mut workspace: Option<Borrowed>,
        job: Job<'_>,
        out_of_turn: Option<OutOfTurn<'_>>,
        plan: &mut Plan<Arena>,
        words: &mut Vec<u64>,
    ) -> Outcome<Progress> {
        let Self { launch, device, kernel, .. } = *self;

        let is_pipelined = workspace.is_some() && out_of_turn.is_some() && self.may_pipeline();
        // SAFETY: the items stay valid until the region has ended, and so past every wait.
        unsafe {
            match workspace.as_deref_mut() {
                Some(workspace) if is_pipelined => job.enter_without_waiting(plan, workspace)?,
                workspace => job.enter(plan, workspace)?,
            }
        }

        start_parameters(words);
        for (item, resolved) in job.items.iter().zip(&plan.resolved) {
            if item.map_type.has(MapType::PARAMETER) {
                words.push(kernel.reach.redirect(item, resolved.base) as u64);
            }
        }
        let turn = match out_of_turn {
            Some(_) => None,
            None => device.shared_variables().take_turn(device, &kernel.reach, &words[1..])?,
        };
        // SAFETY: the parameters are the items' device addresses, mapped until the region leaves.
        let mut launched = unsafe { job.launch(kernel, launch, words, workspace.as_deref_mut()) };
        if let Some(workspace) = &mut workspace {
            launched.outcome =
                launched.outcome.and_then(|()| workspace.queue_read_ahead(job.items, plan));
        }

        // A library that comes to share a weak variable waits for the regions that may be using it,
        // and could be holding up the threads that would resume them.
        let is_independent = out_of_turn.as_ref().is_some_and(|it| !it.is_awaited());
        if workspace.is_some()
            && is_independent
            && launched.outcome.is_ok()
            && let Some(slot) = self.handle_slot()
            && let Some(workspace) = workspace.take()
        {
            return Ok(Progress::Running(slot, Running { launched, workspace }));
        }

        let mut workspace = workspace.as_deref_mut();
        let ran =
            job.await_kernel(launched, (&kernel.kernel, launch, words), workspace.as_deref_mut());
        drop(out_of_turn);
        if is_pipelined {
            device.table.settle(plan);
        }
        ran?;
        turn.map_or(Ok(()), |turn| turn.end())?;
        // SAFETY: the items are still valid, and the plan is that of their entry.
        unsafe { job.leave(plan, workspace) }.map(|()| Progress::Done)
    }

    /// Whether the kernel may be queued right behind the upload, which spares a wait. Other
    /// constructs are then kept from the region's new mappings until the kernel has finished, so
    /// this is done only where there is no other thread to hold up.
    fn may_pipeline(&self) -> bool {
        !self.construct.nowait
            && is_sole_user(self.device)
            && !events::is_wanted(Want::CopiesBeforeKernel)
    }

    /// Where libomp keeps the handle of the region's task, if it is one that libomp can resume.
    pub fn handle_slot(&self) -> Option<NonNull<usize>> {
        // libomp looks for `__tgt_target_nowait_query` once, as it starts. If only a plugin brought
        // this library, that may have been too early.
        static CAN_RESUME: LazyLock<bool> =
            LazyLock::new(|| registry::modules().iter().any(|module| module.is_executable()));
        if !self.construct.nowait || !*CAN_RESUME || self.device.device.is_isolated() {
            return None;
        }
        // SAFETY: the source location may be null, and the others get libomp's own thread number.
        unsafe {
            let thread = THREAD_NUMBER.get()?(0);
            if HAS_TASK_TEAM.get()?(thread) {
                NonNull::new(HANDLE_SLOT.get()?(thread))
            } else {
                None
            }
        }
    }
}

/// Whether this thread is the only one that has ever run a region on the device.
fn is_sole_user(device: &Device) -> bool {
    const NOBODY: usize = 0;
    const SEVERAL: usize = usize::MAX;
    let (user, this) = (&device.gpu.sole_user, davit_process::thread::current());
    let known = user.load(Ordering::Relaxed);
    let is_sole = known == this
        || known == NOBODY
            && user.compare_exchange(NOBODY, this, Ordering::Relaxed, Ordering::Relaxed).is_ok();
    if !is_sole && known != SEVERAL {
        user.store(SEVERAL, Ordering::Relaxed);
    }
    is_sole
}
