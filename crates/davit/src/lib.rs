//! Load device code, move data and launch kernels on CPUs and GPUs.

mod device;
mod memory;
mod platform;
mod program;

pub use davit_hal::{
    Arguments, Backend, DeviceInfo, DeviceKind, Direction, Error, ErrorKind, Grid, MemoryKind,
    Result, StridedTransfer, Symbol, SymbolKind, Transfer,
};
pub use device::Device;
pub use memory::{Allocation, Arena, Block};
pub use platform::{Platform, devices, platforms};
pub use program::{Kernel, Program};
