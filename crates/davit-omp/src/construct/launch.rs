//! Launching a construct's kernel, and waiting for it.

use davit::Kernel;

use super::copies::report_device_times;
use super::job::{Job, Outcome};
use crate::Launch;
use crate::device::gpu::Settings;
use crate::device::gpu::workspace::Workspace;
use crate::diagnostics::Failure;
use crate::events::{self, Event, Execution, Id, KernelRun, Operation, Phase};
use crate::module::kernel::TargetKernel;

/// A kernel that has been queued on a GPU, or has run on a CPU. [`Job::await_kernel`] ends it.
#[must_use]
pub(super) struct Launched {
    /// What is known of it so far.
    pub outcome: davit::Result<()>,
    /// If it is observed: its operation's id, and when that began.
    operation: Option<(Id, u64)>,
}

impl Job<'_> {
    /// Launches the kernel. `words` holds a free word, then the values of its parameters.
    ///
    /// # Safety
    /// The parameters are those that the compiler meant for the kernel, and the memory that they
    /// lead to stays mapped until the kernel has been awaited.
    #[inline(always)]
    pub unsafe fn launch(
        self,
        kernel: &TargetKernel,
        launch: &Launch,
        words: &mut Vec<u64>,
        workspace: Option<&mut Workspace>,
    ) -> Launched {
        let operation = self.execution.map(|it| report_begin(it, &kernel.kernel, launch, words));
        // SAFETY: the caller vouches for the parameters.
        let outcome = unsafe {
            match workspace {
                None => kernel.run_on_cpu(self.device, launch, self.site, words),
                Some(workspace) => {
                    let on_grid = kernel.on_grid().expect("only a GPU has workspaces");
                    let id = operation.map(|(id, _)| id);
                    let settings = Settings::of(self.device.number);
                    workspace
                        .timed(id, |workspace| on_grid.start(workspace, settings, launch, words))
                }
            }
        };
        Launched { outcome, operation }
    }

    /// Waits for a kernel and all that was queued with it. The arguments are those of its launch.
    #[inline(always)]
    pub fn await_kernel(
        self,
        Launched { mut outcome, operation }: Launched,
        (kernel, launch, words): (&Kernel, &Launch, &[u64]),
        mut workspace: Option<&mut Workspace>,
    ) -> Outcome {
        if let Some(workspace) = &mut workspace {
            outcome = outcome.and(workspace.staging.wait());
        }
        if let Some((execution, (id, start))) = self.execution.zip(operation) {
            let run = KernelRun { execution, kernel, launch, values: &words[1..] };
            let operation = Operation::resumed(execution, id).ended(start);
            events::deliver(&Event::Kernel(Phase::End, operation, &run));
        }
        if let Some(workspace) = workspace {
            report_device_times(self.execution, workspace);
        }
        outcome.map_err(|cause| kernel_failed(kernel, self.device.number, &cause))
    }

    /// Launches the kernel and waits.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    #[inline(always)]
    pub unsafe fn run_kernel(
        self,
        kernel: &TargetKernel,
        launch: &Launch,
        words: &mut Vec<u64>,
        mut workspace: Option<&mut Workspace>,
    ) -> Outcome {
        // SAFETY: the caller vouches for the parameters, and the wait follows.
        let launched = unsafe { self.launch(kernel, launch, words, workspace.as_deref_mut()) };
        self.await_kernel(launched, (&kernel.kernel, launch, words), workspace)
    }
}

fn report_begin(
    execution: &Execution<'_>,
    kernel: &Kernel,
    launch: &Launch,
    words: &[u64],
) -> (Id, u64) {
    let operation = Operation::of(execution);
    let run = KernelRun { execution, kernel, launch, values: &words[1..] };
    events::deliver(&Event::Kernel(Phase::Begin, operation, &run));
    (operation.id, events::time_if_wanted())
}

#[cold]
fn kernel_failed(kernel: &Kernel, device: usize, cause: &davit::Error) -> Box<Failure> {
    let (message, own_name) = (cause.to_string(), format!("kernel `{}`: ", kernel.name()));
    let cause =
        davit::Error::new(cause.kind(), message.strip_prefix(&own_name).unwrap_or(&message));
    Failure::of_device(&format!("the kernel {}", kernel.name()), device, &cause)
}
