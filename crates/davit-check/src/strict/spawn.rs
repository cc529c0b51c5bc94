//! Starting a worker on this machine.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::shared;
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
    let numbers = [rings.id(), shared::segment()?.id()].map(|number| number as usize);
    command
        .args([device, std::process::id() as usize].iter().chain(&numbers).map(usize::to_string));
    // The child attaches the memory, forks and exits, so that the program has no child to wait for.
    let mut child = on_first_cores(|| command.spawn())?;
    // A program that ignores SIGCHLD, or reaps every child, leaves no status.
    let _ = child.wait();
    Ok(Ring::new(rings, false))
}

/// libomp may have bound this thread to one core, which a child would inherit.
fn on_first_cores<T>(work: impl FnOnce() -> T) -> T {
    const BYTES: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: the symbol is a set of cores, and each call gets a set of the size that it is told.
    unsafe {
        let first = libc::dlsym(libc::RTLD_DEFAULT, c"davit_check_first_cores".as_ptr());
        let mut own = std::mem::zeroed();
        if first.is_null() || libc::sched_getaffinity(0, BYTES, &mut own) != 0 {
            return work();
        }
        libc::sched_setaffinity(0, BYTES, first.cast());
        let result = work();
        libc::sched_setaffinity(0, BYTES, &own);
        result
    }
}
