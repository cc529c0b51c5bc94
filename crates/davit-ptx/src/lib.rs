//! A software GPU: loads NVIDIA's PTX, and runs and checks it on the CPU.
//!
//! It knows nothing of drivers or of OpenMP, starts no threads and prints nothing. It runs what
//! compilers emit for ordinary compute kernels. Any other instruction (tensor cores, textures,
//! asynchronous copies, clusters) is refused by name, for the kernels that can reach it.
//!
//! ```
//! use davit_ptx::{Device, Launch, Module};
//!
//! let ptx = ".version 7.0 .target sm_80 .address_size 64
//!     .visible .entry count(.param .u64 total) {
//!         .reg .u64 %address;
//!         ld.param.u64 %address, [total];
//!         red.global.add.u32 [%address], 1;
//!     }";
//! let device = Device::new()?;
//! let module = Module::load(&device, vec![ptx.into()])?;
//! let kernel = module.kernel("count")?.expect("the module has it");
//! let total = device.allocate(4, 4)?;
//! kernel.launch(&Launch::new([10, 1, 1], [100, 1, 1], &total.to_le_bytes()))?;
//! let mut bytes = [0; 4];
//! device.read(total, &mut bytes)?;
//! assert_eq!(u32::from_le_bytes(bytes), 1000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The interface
//!
//! | To | Use |
//! |---|---|
//! | allocate, copy and fill; pin host memory | [`Device`], [`Device::register`] |
//! | link texts, find variables | [`Module::load`], [`Module::global`], [`Ptx::source_map`] |
//! | lay out arguments, query limits | [`Module::kernel`], [`Kernel`] |
//! | run on several cores, take `printf`'s output | [`Kernel::launch`], [`Executor`], [`Launch::output`] |
//! | check, and feed a race detector | [`Launch::is_checked`], [`Launch::sink`], [`Module::locate`] |
//!
//! A launch returns when it has finished: queues are the caller's business.
//!
//! # Faults
//!
//! No kernel can touch host memory that was not registered or opened, whatever it does and whatever other
//! threads free meanwhile, so launching is safe. Every launch checks global accesses to the byte,
//! and alignment, stack depth and barriers that can never open. The first [`Fault`] ends the
//! launch, and leaves the device and the module usable. A checked launch also holds shared and
//! local accesses to their variables, reports barriers that not all threads reach, and faults when
//! it has proved that all threads loop for ever. It cannot prove that of a loop that counts its
//! turns, that reads registered memory, or that runs beside another launch; and it assumes that
//! the host does not end a wait by writing to device memory.
//!
//! # Progress
//!
//! Lanes that diverge join again as early as they can. Lanes that seem to wait in a loop give way
//! to the rest of their warp, warps take turns, and blocks that seem to wait give way to other
//! blocks, of which [`RESIDENT_BLOCKS`] can be running at once. So locks finish, and so do
//! barriers across a grid of that size.
//!
//! # Repeatability
//!
//! The schedule depends only on counts and on [`Launch::seed`], and so do `%clock` and
//! `%globaltimer`. With an executor of width 1 a launch repeats exactly, unless the host or
//! another launch changes its memory meanwhile, or it depends on the values of addresses. With
//! more, each block still has the same schedule as long as it reads the same values, but blocks
//! interleave as the host's threads do. That shows in the order of atomic operations and of output
//! between blocks, in which of several faults is reported, and in what an unwritten register holds.
//! A seed varies the order of blocks and of warps, and the accesses after which warps switch.
//!
//! # Arithmetic
//!
//! What PTX defines exactly is exact, in every rounding mode and whatever modes the host thread
//! has. The `.approx` instructions are more exact than a GPU's, and `mul` and `add` are never fused
//! as `ptxas` may fuse them, so last bits can differ from a GPU's.
//!
//! # Inside
//!
//! Text goes through `syntax`, `link` and `decode` to become `code`, which `run` interprets with
//! `math`, `registers` and `memory`. Loading only skims the bodies of functions, as unoptimized
//! builds hold megabytes that no kernel calls.
//!
//! Passed over: `ptx-syntax`, which rejects clang's initializers; Cranelift, whose 128-bit vectors
//! gain little over vector loops; and `rustc_apfloat` and `half`, as one rounding routine serves
//! all four formats and the square root too.

mod code;
mod cpu;
mod decode;
mod error;
mod fault;
mod launch;
mod link;
mod math;
mod memory;
mod module;
mod program;
mod registers;
mod run;
mod source;
mod syntax;
mod types;

pub use error::{LoadError, LoadErrorKind};
pub use fault::{AccessProblem, BadAccess, Deadlock, Fault, FaultKind, LaunchError};
pub use launch::{
    Executor, Launch, MAX_BLOCK_THREADS, MAX_SHARED_BYTES, MAX_STACK_BYTES, RESIDENT_BLOCKS,
    Report, Serial,
};
pub use memory::device::{Device, MemoryError};
pub use module::{Global, Kernel, Module};
pub use source::{Location, Ptx, Source, SourceMap};
pub use syntax::unit::BlockLimits;
