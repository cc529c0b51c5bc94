//! davit's backends, behind one small trait per object.
//!
//! This crate is an implementation detail of `davit` and promises no stable interface. It knows
//! nothing of OpenMP or of the C ABIs. A backend reports only what no caller could foresee;
//! validation, lifetimes, pooling and the ordering of host functions live in `davit`.
//!
//! Every device shares the process's address space in the sense of unified addressing: a device
//! address is a `usize` that no host object has, though the host may not be able to read it.
//!
//! # Invariants
//!
//! - No driver is linked. One is opened when its devices are first asked for, and never unloaded.
//! - Code above this crate asks for [`Capabilities`], and never tests which [`Backend`] it has.
//! - Tools stand in front of devices as a [`Layer`]. No backend knows of one.
//! - Images may be damaged, and some drivers crash on that, so [`image`] checks them in safe code.
//!
//! # Folders
//!
//! | Folder | Holds |
//! |---|---|
//! | `cpu`, `cuda_hip`, `emulator`, `level_zero`, `opencl` | The backends. Each is listed in [`PLATFORMS`]. |
//! | `spirv_common` | What the last two share. |
//! | `bindings` | The kit with which a backend opens and declares its driver. |
//! | `jit` | Having the user's clang compile bitcode. |
//! | `image` | The readers of device code, by format. |
//!
//! System calls go through `libc`. `rustix` was passed over here and in all else that a program loads,
//! since it bypasses the C library, where sanitizers and the tests of failures intercept them.

mod backend;
mod bindings;
mod cache;
mod capabilities;
mod command;
mod cpu;
mod cuda_hip;
pub mod emulator;
mod error;
pub mod heap;
pub mod image;
mod info;
mod jit;
mod kernel;
mod layer;
mod level_zero;
mod opencl;
mod spirv_common;

pub use backend::{Device, Marker, Platform, Program, Stage, StagedImage, Stream};
pub use capabilities::{Capabilities, Groups};
pub use command::{Command, Destination, Direction, Grid, Launch, StridedTransfer, Transfer};
pub use error::{Error, ErrorKind, Result};
pub use info::{
    Backend, DeviceInfo, DeviceKind, Limit, MemoryKind, NativeHandles, Symbol, SymbolKind,
};
pub use kernel::{Arguments, Kernel};
pub use layer::Layer;

/// Every backend, GPUs first. One that is on only when asked for answers `Unavailable` until then.
pub static PLATFORMS: &[&dyn Platform] = &[
    &emulator::EmulatorPlatform,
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
