//! davit's backends, behind one small trait per object.
//!
//! This crate is an implementation detail of `davit` and promises no stable interface. It knows
//! nothing of OpenMP or of the C ABIs. A backend reports only what no caller could foresee;
//! validation, lifetimes, pooling and the ordering of host functions live in `davit`.
//!
//! Every device shares the process's address space in the sense of unified addressing: a device
//! address is a `usize` that no host object has, though the host may not be able to read it.

mod backend;
mod bindings;
mod cache;
mod capabilities;
mod command;
mod cpu;
mod cuda_hip;
mod error;
pub mod heap;
pub mod image;
mod info;
mod kernel;
mod layer;
mod level_zero;
mod opencl;
mod spirv_common;

pub use backend::{Device, Marker, Platform, Program, Stage, StagedImage, Stream};
pub use capabilities::{Capabilities, Groups};
pub use command::{Command, Direction, Grid, Launch, StridedTransfer, Transfer};
pub use error::{Error, ErrorKind, Result};
pub use info::{
    Backend, DeviceInfo, DeviceKind, Limit, MemoryKind, NativeHandles, Symbol, SymbolKind,
};
pub use kernel::{Arguments, Kernel};
pub use layer::Layer;

/// Every backend, GPUs first.
pub static PLATFORMS: &[&dyn Platform] = &[
    &cuda_hip::GpuPlatform(Backend::Cuda),
    &cuda_hip::GpuPlatform(Backend::Hip),
    &level_zero::LevelZeroPlatform,
    &opencl::OpenClPlatform,
    &cpu::CpuPlatform,
];

/// A CPU device that no setting affects, for a test driver to run kernels on.
pub fn cpu_device() -> Box<dyn Device> {
    cpu::device(0)
}
