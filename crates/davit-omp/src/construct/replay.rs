//! Launching a region's kernel with no mapping around it, as a replay does.

use std::ptr::NonNull;

use super::job::Job;
use crate::device::gpu::workspace::{Borrower, Workspace};
use crate::device::{Device, cpu};
use crate::events::Notes;
use crate::module::kernel::{self, TargetKernel};
use crate::{Construct, ConstructKind, Launch, Site, startup};

/// A region's kernel on one device.
pub struct StandaloneKernel {
    device: &'static Device,
    kernel: NonNull<TargetKernel>,
}

impl StandaloneKernel {
    /// Loads the image that has the region of this key on a device, or says why not.
    ///
    /// # Safety
    /// The region's module is never unregistered.
    pub unsafe fn find(key: usize, device: usize) -> Result<Self, String> {
        let selected = startup::select(device as i64, key).map_err(|failure| failure.what)?;
        let device = selected.ok_or_else(|| format!("device {device} is the host"))?;
        Ok(Self { device, kernel: kernel::look_up(key, device).map_err(|failure| failure.what)? })
    }

    fn target(&self) -> &TargetKernel {
        // SAFETY: the registry keeps an image while its module is registered.
        unsafe { self.kernel.as_ref() }
    }

    /// The kernel, and through it its program and device.
    pub fn kernel(&self) -> &davit::Kernel {
        &self.target().kernel
    }

    /// Runs it as a region would, and waits. `shape` holds the teams and the threads of each to use
    /// instead of what the launch and the kernel's clauses ask for, or 0.
    ///
    /// # Safety
    /// The parameters are those that the compiler meant for it.
    pub unsafe fn run(
        &self,
        mut launch: Launch,
        shape: [u32; 2],
        parameters: &[u64],
    ) -> Result<(), String> {
        for (asked, count) in [&mut launch.teams, &mut launch.threads].into_iter().zip(shape) {
            if count > 0 {
                *asked = [count, 0, 0];
            }
        }
        cpu::force_shape(shape);
        let mut words = [&[0], parameters].concat();
        let (device, kernel) = (self.device, self.target());
        let construct = Construct {
            kind: ConstructKind::Region,
            site: Site::NONE,
            device: device.number as i64,
            nowait: false,
        };
        device.device.batch(|| {
            let borrowed = device.is_gpu.then(|| Workspace::borrow(device, Borrower::Region));
            let mut workspace = borrowed.transpose().map_err(|cause| cause.to_string())?;
            // SAFETY: the caller vouches for the parameters, and the memory is the caller's.
            let ran = Job::run(&construct, device, (&[], &Notes::default()), |job| unsafe {
                job.run_kernel(kernel, &launch, &mut words, workspace.as_deref_mut())
            });
            ran.map_err(|failure| failure.what)
        })
    }
}
