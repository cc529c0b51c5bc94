//! davit's backends, behind one small trait per object.
//!
//! This crate is an implementation detail of `davit` and promises no stable interface. It knows
//! nothing of OpenMP or of the C ABIs. A backend reports only what no caller could foresee;
//! validation, lifetimes, pooling and the ordering of host functions live in `davit`.
//!
//! Every device shares the process's address space in the sense of unified addressing: a device
//! address is a `usize` that no host object has, though the host may not be able to read it.

mod backend;
mod cache;
mod command;
mod cpu;
mod cuda_hip;
mod error;
mod foreign;
pub mod heap;
pub mod image;
mod info;
mod level_zero;
mod opencl;
pub mod ownership;
mod spirv_common;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub use backend::{Device, Kernel, Marker, Platform, Program, Stage, Stream};
pub use cache::{cache_folder, expand_home};
pub use command::{Arguments, Command, Direction, Grid, Launch, StridedTransfer, Transfer};
pub use error::{Error, ErrorKind, Result};
pub use info::{
    Backend, DeviceInfo, DeviceKind, Limit, MemoryKind, NativeHandles, Symbol, SymbolKind,
};

/// Every backend, GPUs first. Making the list opens no driver.
pub fn platforms() -> Vec<Box<dyn Platform>> {
    if SUBSTITUTE.get().is_some() {
        return vec![Box::new(cpu::CpuPlatform)];
    }
    vec![
        Box::new(cuda_hip::GpuPlatform(Backend::Cuda)),
        Box::new(cuda_hip::GpuPlatform(Backend::Hip)),
        Box::new(level_zero::LevelZeroPlatform),
        Box::new(opencl::OpenClPlatform),
        Box::new(cpu::CpuPlatform),
    ]
}

/// Makes the device that stands in for the CPU device of this index.
type Substitute = fn(usize, Box<dyn Device>) -> Box<dyn Device>;

static SUBSTITUTE: OnceLock<Substitute> = OnceLock::new();

/// Has a tool's devices stand in for the CPU's, and hides all others. Call it before `platforms`.
pub fn substitute_cpu_devices(substitute: Substitute) {
    let _ = SUBSTITUTE.set(substitute);
}

/// A CPU device that no setting affects, for a test driver to run kernels on.
pub fn cpu_device() -> Box<dyn Device> {
    cpu::device(0)
}

/// A panic under the lock has been reported already, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
