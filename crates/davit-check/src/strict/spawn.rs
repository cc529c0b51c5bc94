//! Starting a worker on this machine.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use davit_process::affinity::{self, CpuSet};

use crate::ring::Ring;
use crate::segment::Segment;
use crate::{pages, protocol};

/// Starts the worker of a device, whose addresses fault in this process from now on.
pub(super) fn worker(device: usize, folder: &Path) -> io::Result<Ring> {
    pages::map(protocol::memory_of(device), None).map_err(|cause| {
        io::Error::other(format!("cannot reserve addresses for it (see `ulimit -v`): {cause}"))
    })?;
    let rings = Segment::new(Ring::BYTES, 0)?;
    rings.keep_from_children(Ring::BYTES);
    let mut command = Command::new(folder.join(crate::WORKER));
    command.arg(crate::WORKER).env_remove(crate::FOLDER_VARIABLE).stdin(Stdio::null());
    command.args([device.to_string(), std::process::id().to_string(), rings.id().to_string()]);
    // The child attaches the memory, forks and exits, so that the program has no child to wait for.
    let mut child = on_all_cores(|| command.spawn())?;
    // A program that ignores SIGCHLD, or reaps every child, leaves no status.
    let _ = child.wait();
    Ok(Ring::new(rings, false))
}

/// libomp may have bound this thread to one core, which a child would inherit.
fn on_all_cores<T>(work: impl FnOnce() -> T) -> T {
    let own = CpuSet::of_thread(0);
    affinity::get().allowed().confine_this_thread();
    let result = work();
    own.confine_this_thread();
    result
}
