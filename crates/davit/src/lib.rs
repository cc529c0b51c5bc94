//! Load device code, move data and launch kernels on CPUs and GPUs.
//!
//! | To | Use |
//! |---|---|
//! | find a device | [`devices`], [`platforms`], [`Device::info`] |
//! | hold data | [`Device::buffer`], [`Device::buffer_from`], [`Device::register`] |
//! | load code | [`Device::load`], [`Program::kernel`], [`Program::global`] |
//! | copy and launch | [`Queue`], [`Args`], [`Grid`] |
//! | order and time work | [`Event`], [`Queue::wait_for`], [`Queue::host_function`] |
//! | answer a running kernel | [`Platform::register_rpc_callback`], [`Port`] |
//! | build a language runtime | [`Device::allocate`], [`Arena`], [`Transfer`], [`Kernel::run`] |
//!
//! Loading and launching device code is `unsafe`, since it can do anything. So are the methods
//! named `_raw`, which take plain addresses and are meant for language runtimes. Every handle may
//! be shared between threads. What this reference shows is kept from release to release.
//!
//! ```
//! use davit::{Args, Backend, Grid};
//!
//! let source = r"
//!     #include <davit/device.h>
//!     DAVIT_KERNEL(scale, (float, factor), (DAVIT_GLOBAL float *, values)) {
//!       values[davit_global_id(0)] *= factor;
//!     }";
//! # let image = davit_testkit::cpu_image(source);
//! // `image` holds what `cc -shared -fPIC` made of that.
//! let device = davit::devices().find(|d| d.platform().backend() == Backend::Cpu).unwrap();
//! // SAFETY: the image is ours.
//! let scale = unsafe { device.load(&image) }?.kernel("scale")?;
//!
//! let queue = device.create_queue()?;
//! let values = device.buffer_from(&[1.0_f32, 2.0, 3.0, 4.0])?;
//! let args = Args::new().value(10.0_f32).buffer(&values);
//! // SAFETY: the arguments match, and there is one element for each work-item.
//! unsafe { queue.launch(&scale, &Grid::new([2], [2]), &args) }?;
//! assert_eq!(queue.read(&values)?, [10.0, 20.0, 30.0, 40.0]);
//! # Ok::<(), davit::Error>(())
//! ```

mod args;
mod device;
mod lifecycle;
mod memory;
mod native;
mod platform;
mod program;
mod queue;
mod rpc;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use args::Args;
#[doc(no_inline)]
pub use bytemuck::Pod;
pub use davit_hal::{
    Arguments, Backend, DeviceInfo, DeviceKind, Direction, Error, ErrorKind, Grid, Limit,
    MemoryKind, NativeHandles, Result, StridedTransfer, Symbol, SymbolKind, Transfer,
};
pub use device::Device;
pub use memory::{Allocation, Arena, Block, Buffer, Refill, Registration, Slice};
pub use platform::{Platform, devices, platforms};
pub use program::{Kernel, Program};
pub use queue::{Event, Queue, Region};
pub use rpc::{Packet, Port, Reply, RpcFunction};

/// No lock here is held across code that can leave its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
