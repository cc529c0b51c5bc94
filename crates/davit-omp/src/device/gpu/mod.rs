//! OpenMP on devices that run kernels on a grid and are costly to call: every one but the CPU.
//!
//! A construct borrows a [`Workspace`], which has a queue of its own, so constructs of different threads
//! and tasks overlap.

mod kernel;
mod policy;
mod settings;
mod shutdown;
mod staging;
mod timing;
pub(crate) mod workspace;

use std::sync::atomic::{AtomicBool, AtomicUsize};

use davit_process::lock::Mutex;
pub(crate) use kernel::GridKernel;
pub(crate) use settings::Settings;
pub(crate) use shutdown::shut_down;
use workspace::Workspace;

/// What one device's constructs share.
#[derive(Default)]
pub(crate) struct Gpu {
    #[expect(clippy::vec_box, reason = "a workspace moves in and out for each construct")]
    idle_workspaces: Mutex<Vec<Box<Workspace>>>,
    /// The only thread that has run regions here: 0 before the first, `usize::MAX` after a second.
    pub sole_user: AtomicUsize,
    /// Whether the driver has been given the user's limits.
    pub has_limits: AtomicBool,
}
