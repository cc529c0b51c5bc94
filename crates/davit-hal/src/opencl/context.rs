//! A started OpenCL device: its context, which lasts as long as the process, and its memory.

use super::properties::Properties;
use super::sys::*;
use crate::spirv_common::memory::Aligner;
use crate::{MemoryKind, Result};

pub(super) struct Context {
    pub(super) handle: Handle,
    pub(super) cl: &'static Loader,
    pub(super) extensions: Extensions,
    pub(super) properties: &'static Properties,
    aligner: Aligner,
}

impl Context {
    pub(super) fn new(properties: &'static Properties) -> Result<Self> {
        properties.cl.library.check_running()?;
        properties.check_has_shared_memory()?;
        let &Properties { cl, platform, device, .. } = properties;
        // SAFETY: the lookup is the platform's, and the list of settings ends in 0.
        unsafe {
            let extensions = Extensions::load(cl.library, |name| {
                (cl.clGetExtensionFunctionAddressForPlatform)(platform, name.as_ptr())
            })
            .map_err(|name| properties.lacks(name, "using an OpenCL device"))?;
            let settings = [CL_CONTEXT_PLATFORM, platform, 0];
            let handle = create!(cl, clCreateContext(settings.as_ptr(), 1, &device, 0, 0))?;
            Ok(Self { handle, cl, extensions, properties, aligner: Aligner::default() })
        }
    }

    pub(super) fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        let (usm, context, device) = (&self.extensions, self.handle, self.properties.device);
        if !self.properties.memory_kinds.contains(&kind) {
            let kind = format!("{kind:?}").to_lowercase();
            let feature = format!("the {kind} allocations of cl_intel_unified_shared_memory");
            return Err(self.properties.lacks(&feature, "this allocation"));
        }
        // SAFETY: the handles are live.
        self.aligner.allocate(&self.properties.info, bytes, align, |bytes, align| unsafe {
            let align = align as u32;
            match kind {
                MemoryKind::Host => create!(usm, clHostMemAllocINTEL(context, 0, bytes, align)),
                MemoryKind::Device => {
                    create!(usm, clDeviceMemAllocINTEL(context, device, 0, bytes, align))
                }
                MemoryKind::Managed => {
                    create!(usm, clSharedMemAllocINTEL(context, device, 0, bytes, align))
                }
            }
        })
    }

    /// Whether the address is in an allocation, rather than in a variable or in plain host memory.
    pub(super) fn is_allocated(&self, address: usize) -> bool {
        let (get, mut start) = (self.extensions.clGetMemAllocInfoINTEL, 0);
        // SAFETY: the property is one word.
        let status =
            unsafe { get(self.handle, address, CL_MEM_ALLOC_BASE_PTR_INTEL, 8, &mut start, 0) };
        status == 0 && start != 0
    }

    /// It may wait for running kernels. OpenCL counts each as using every allocation, since it may follow
    /// any pointer.
    ///
    /// # Safety
    /// The address is that of a live allocation, which no work still uses.
    pub(super) unsafe fn free(&self, address: usize) {
        let start = self.aligner.release(address);
        // SAFETY: the caller's promise.
        self.extensions
            .library
            .release(|| unsafe { (self.extensions.clMemBlockingFreeINTEL)(self.handle, start) });
    }
}
