//! Plain facts about backends, devices, memory and symbols.

/// The driver interface behind a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The host's own cores.
    Cpu,
    /// NVIDIA's driver API.
    Cuda,
    /// AMD's HIP runtime.
    Hip,
    /// oneAPI Level Zero.
    LevelZero,
    /// OpenCL.
    OpenCl,
    /// davit's software GPU, which runs NVIDIA's device code on the CPU.
    Emulator,
}

impl Backend {
    /// A short lower-case name, as `davit devices` prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::LevelZero => "level-zero",
            Self::OpenCl => "opencl",
            Self::Emulator => "emulator",
        }
    }
}

/// The kind of processor that a device is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// General-purpose cores.
    #[default]
    Cpu,
    /// A GPU or another accelerator.
    Gpu,
}

/// What a device is and what it can do. A number that the driver does not give is 0.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The product name.
    pub name: String,
    /// The maker's name.
    pub vendor: String,
    /// Tells this device from every other on the machine, in every run.
    pub uid: String,
    /// The instruction set that device code is built for, such as `x86_64` or `sm_80`.
    pub architecture: String,
    /// The driver's version, in its own notation.
    pub driver_version: String,
    /// The kind of processor.
    pub kind: DeviceKind,
    /// The maker's PCI identifier.
    pub vendor_id: u32,
    /// Cores or multiprocessors.
    pub compute_units: u32,
    /// The most work-items that one compute unit holds at once.
    pub items_per_unit: u32,
    /// Work-items that execute in lockstep: the warp, wavefront or sub-group size.
    pub lanes: u32,
    /// The highest clock rate of the cores, in MHz.
    pub clock_mhz: u32,
    /// The clock rate of the memory, in MHz.
    pub memory_clock_mhz: u32,
    /// The rate of the steady clock that kernels can read, in Hz.
    pub timer_hz: u64,
    /// The size of the device's memory.
    pub memory_bytes: usize,
    /// The size of the largest single allocation.
    pub max_allocation_bytes: usize,
    /// The shared memory that one work-group may use.
    pub shared_memory_bytes: usize,
    /// The most work-items in one work-group.
    pub max_group_items: u32,
    /// The largest work-group along each dimension.
    pub max_group_size: [u32; 3],
    /// The most work-groups along each dimension.
    pub max_groups: [u32; 3],
    /// The width of the vector registers that one work-item's code may use; 0 if it is scalar.
    pub vector_bytes: u32,
    /// Whether kernels can compute with 16-bit floating-point numbers.
    pub has_f16: bool,
    /// Whether kernels can compute with 64-bit floating-point numbers.
    pub has_f64: bool,
    /// Whether kernels can follow any pointer of the host process.
    pub reaches_host_memory: bool,
    /// Whether it takes [cooperative](crate::Grid::cooperative) launches.
    pub has_cooperative_launch: bool,
    /// Whether it is known to be a GPU whose memory is the host's, such as an MI300A.
    pub is_integrated: bool,
    /// For a SPIR-V device, what every driver that lists it calls it.
    pub uuid: Option<[u8; 16]>,
}

/// A resource that a GPU's driver provides to kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The call stack of each work-item.
    Stack,
    /// The heap behind `malloc` in kernels.
    Heap,
}

/// A driver's own handles for a device, for calling vendor libraries. An absent one is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NativeHandles {
    /// The driver or platform object.
    pub platform: usize,
    /// The device object. For CUDA and HIP it is the device's number, so 0 is a device too.
    pub device: usize,
    /// The context, such as CUDA's primary one.
    pub context: usize,
}

/// Where memory lives and who can reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// On the device; the host reaches it only by copying.
    Device,
    /// Pinned on the host; kernels reach it too, also while the host does.
    Host,
    /// Moved by the driver to whichever side touches it.
    Managed,
}

/// What a name in a program stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A global variable.
    Variable,
    /// A function that device code can call through its address.
    Function,
}

/// The device address of a name in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// Whether it is a variable or a function.
    pub kind: SymbolKind,
    /// Its address on the device.
    pub address: usize,
    /// The size of a variable; 0 for a function.
    pub bytes: usize,
    /// Whether copies and fills cannot write it: a function, or a `const` variable of a CPU image.
    /// A GPU's constant memory is read-only to kernels alone.
    pub is_read_only: bool,
}

impl Symbol {
    #[doc(hidden)]
    pub fn variable(address: usize, bytes: usize) -> Self {
        Self { kind: SymbolKind::Variable, address, bytes, is_read_only: false }
    }

    #[doc(hidden)]
    pub fn constant(address: usize, bytes: usize) -> Self {
        Self { is_read_only: true, ..Self::variable(address, bytes) }
    }

    #[doc(hidden)]
    pub fn function(address: usize) -> Self {
        Self { kind: SymbolKind::Function, address, bytes: 0, is_read_only: true }
    }
}
