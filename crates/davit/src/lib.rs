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

// # For contributors
//
// This crate holds all that is the same for every backend: validation, lifetimes, pooling, the order of
// queued work, and RPC. A backend in `davit-hal` only has to carry out commands.
//
// - Whatever memory safety needs is checked here, once and always.
// - A child keeps its parent alive, and queued work keeps what it touches, so nothing dangles.
// - No lock is held across a driver call, a kernel or a callback. Debug builds check that by the ranks
//   of `davit_process::lock`, in `Device::driver` and wherever the user's code is called.
//
// Each module uses only those above it:
//
// | Module | Job |
// |---|---|
// | `server_thread` | Whether the calling thread is an RPC server, which must not wait for kernels. |
// | `hazards` | The order between queues that use the same buffer. |
// | `device` | Platforms, devices, their pools of memory, and blocking operations. |
// | `memory` | Arenas, and pinned host memory. |
// | `rpc` | Calls from running kernels to the host. |
// | `program` | Loaded images and their kernels. |
// | `buffer` | Typed memory. |
// | `args` | The arguments of a launch. |
// | `queue` | Queues and events. |

mod args;
mod buffer;
mod device;
mod hazards;
mod memory;
mod program;
mod queue;
mod rpc;
mod server_thread;

pub use args::Args;
pub use buffer::{Buffer, Slice};
#[doc(no_inline)]
pub use bytemuck::Pod;
pub use davit_hal::{
    Arguments, Backend, Destination, DeviceInfo, DeviceKind, Direction, Error, ErrorKind, Grid,
    Limit, MemoryKind, NativeHandles, Result, StridedTransfer, Symbol, SymbolKind, Transfer,
};
pub use device::{Allocation, Device, Platform, devices, platforms};
pub use memory::{Arena, Block, Refill, Registration};
pub use program::{Kernel, Program, StagedImage};
pub use queue::{Event, Queue, Region};
#[doc(hidden)]
pub use rpc::Serving;
pub use rpc::{Packet, Port, Reply, RpcFunction};
