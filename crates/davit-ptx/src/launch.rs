//! What a caller says about a launch, and what it gets back.

use std::sync::atomic::AtomicBool;

use davit_access::Sink;

use crate::fault::Fault;

/// Lends threads to a launch. The engine starts none of its own.
pub trait Executor: Sync {
    /// How many tasks it can run at the same time.
    fn width(&self) -> usize;

    /// Calls `task` once for each index below `count`, and waits. The calls may run at the same
    /// time or one after another: no call waits for one that has not started.
    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync));
}

/// Runs everything on the calling thread.
pub struct Serial;

impl Executor for Serial {
    fn width(&self) -> usize {
        1
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(task);
    }
}

/// The most threads in a block.
pub const MAX_BLOCK_THREADS: u32 = 1024;
/// The most shared memory of a block, static and dynamic together, as on `sm_90`.
pub const MAX_SHARED_BYTES: u32 = 227 << 10;
/// The most stack of a thread, as in CUDA.
pub const MAX_STACK_BYTES: u32 = 512 << 10;
/// How many blocks of a launch can wait for each other, as those that a GPU holds at once can.
pub const RESIDENT_BLOCKS: usize = 128;

/// One run of a kernel. [`Launch::new`] gives the defaults.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The number of blocks along each axis.
    pub grid: [u32; 3],
    /// The number of threads of a block along each axis.
    pub block: [u32; 3],
    /// The values of the parameters, each at its offset. Bytes after the last are ignored.
    pub arguments: &'a [u8],
    /// The size of the `.extern .shared` array.
    pub dynamic_shared_bytes: u32,
    /// The stack of each thread, beyond the kernel's own frame. The default is 64 KiB.
    pub stack_bytes: u32,
    /// 0 is the plain schedule, and the quickest. Any other value picks a varied one.
    pub seed: u64,
    /// Where blocks run. The default is [`Serial`].
    pub executor: &'a dyn Executor,
    /// Gets the text of each call of `printf`. The default drops it.
    pub output: &'a (dyn Fn(&[u8]) + Sync),
    /// Checks shared and local accesses to the byte, and looks for divergent barriers and for
    /// endless waiting.
    pub is_checked: bool,
    /// Gets every access and all synchronization. [`crate::Module::locate`] explains its sites.
    pub sink: Option<&'a dyn Sink>,
    /// Set by any thread, it ends the launch soon.
    pub cancel: Option<&'a AtomicBool>,
}

impl<'a> Launch<'a> {
    /// An unchecked launch on the calling thread.
    pub fn new(grid: [u32; 3], block: [u32; 3], arguments: &'a [u8]) -> Self {
        Self {
            grid,
            block,
            arguments,
            dynamic_shared_bytes: 0,
            stack_bytes: 64 << 10,
            seed: 0,
            executor: &Serial,
            output: &|_| {},
            is_checked: false,
            sink: None,
            cancel: None,
        }
    }
}

/// What a launch that ran to its end did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The steps of all warps. A step is about one PTX instruction.
    pub steps: u64,
    /// What a checked launch found that a GPU may get past: barriers that not all threads reach.
    /// There is one for each place in the code, from the lowest block in which it happened.
    pub findings: Vec<Fault>,
}
