//! What the code above the backends may ask of one, so that it never tests a backend's name.

use std::ffi::CStr;

/// The fixed facts about a backend and all its devices. Reading them opens no driver.
///
/// A backend starts from [`Capabilities::GPU`] and states what differs. When code above the
/// backends needs to treat one differently, add a field here that names the reason.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// What its images are built for, in words that complete "the image is for ...".
    pub image_target: &'static str,
    /// Whether its images are shared objects for the host's processor, so that a kernel is a plain
    /// function and device memory is host memory. Otherwise kernels run on a grid.
    pub runs_host_code: bool,
    /// Whether its device is davit's software GPU, and so an [`Emulator`](crate::emulator::Emulator).
    pub is_software_gpu: bool,
    /// Whether its images are SPIR-V, which the driver compiles.
    pub compiles_spirv: bool,
    /// Whether the driver tears itself down in an exit handler that it registers when it is opened.
    /// A program's later exit handlers can use it only if it was opened before they were registered.
    pub ends_in_exit_handler: bool,
    /// Whether the driver can report leaks at exit, so that cached objects should be released first.
    pub reports_leaks_at_exit: bool,
    /// The vendor APIs that accept its native handles, in lower case and the usual one first.
    pub native_apis: &'static [&'static CStr],
    /// Whether a native device handle is a number from 0, and not a pointer.
    pub has_device_ordinals: bool,
    /// The work-items in a group, for a launch that leaves that open.
    pub default_group_items: u32,
    /// The groups that fill a device, for a launch that leaves that open.
    pub default_groups: Groups,
    /// The most work-items of all groups together, along one dimension.
    pub max_grid_items: u64,
    /// Whether a device runtime must bring the heap behind `malloc` in kernels.
    pub needs_kernel_heap: bool,
    /// The stack to ask for, where the driver's default is too small for recursion or indirect calls.
    pub kernel_stack_bytes: Option<usize>,
    /// Whether memory can be allocated while a kernel runs, and then be used by that kernel.
    pub allocates_beside_kernels: bool,
    /// Whether finding a kernel is what loads it, which may wait for running kernels.
    pub loads_kernels_lazily: bool,
    /// Whether OpenMP programs expect maps not to copy on an integrated device, as with LLVM.
    pub offers_zero_copy: bool,
}

/// A number of work-groups.
#[derive(Clone, Copy, Debug)]
pub enum Groups {
    /// This many on any device.
    Fixed(u32),
    /// This many for each compute unit.
    PerUnit(u32),
}

impl Groups {
    /// The number on a device with this many compute units.
    pub fn on(self, compute_units: u32) -> u32 {
        match self {
            Self::Fixed(groups) => groups,
            Self::PerUnit(groups) => groups * compute_units,
        }
    }
}

impl Capabilities {
    /// A GPU with no native API and nothing particular about it.
    pub const GPU: Self = Self {
        image_target: "GPUs",
        runs_host_code: false,
        is_software_gpu: false,
        compiles_spirv: false,
        ends_in_exit_handler: true,
        reports_leaks_at_exit: false,
        native_apis: &[],
        has_device_ordinals: false,
        default_group_items: 128,
        default_groups: Groups::PerUnit(4),
        max_grid_items: u32::MAX as u64,
        needs_kernel_heap: false,
        kernel_stack_bytes: None,
        allocates_beside_kernels: true,
        loads_kernels_lazily: false,
        offers_zero_copy: false,
    };
}
