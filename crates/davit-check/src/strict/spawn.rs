//! Starting a worker on this machine.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use davit_process::affinity::{self, CpuSet};
use davit_process::loader::Library;

use crate::ring::Ring;
use crate::segment::Segment;
use crate::{pages, protocol};

/// The folders that the loader searches for the program, those of its RPATH or RUNPATH included.
static LIBRARY_PATH: OnceLock<OsString> = OnceLock::new();

/// Call it at start-up: it takes the system loader's lock, which a thread that starts a worker must not.
pub(crate) fn note_library_path() {
    let folders = Library::find(c"").map(|it| it.search_folders()).unwrap_or_default();
    let folders: Vec<_> = folders.iter().map(|folder| folder.as_bytes()).collect();
    LIBRARY_PATH.get_or_init(|| OsString::from_vec(folders.join(&b':')));
}

/// Starts the worker of a device, whose addresses fault in this process from now on.
pub(super) fn worker(device: usize, folder: &Path) -> io::Result<Ring> {
    pages::reserve(protocol::memory_of(device)).map_err(|cause| {
        io::Error::other(format!("cannot reserve addresses for it (see `ulimit -v`): {cause}"))
    })?;
    let rings = Segment::new(Ring::BYTES, 0)?;
    rings.keep_from_children(Ring::BYTES);
    let mut command = Command::new(folder.join(crate::WORKER));
    command.arg(crate::WORKER).env_remove(crate::FOLDER_VARIABLE).stdin(Stdio::null());
    command.args([device.to_string(), std::process::id().to_string(), rings.id().to_string()]);
    command.envs(LIBRARY_PATH.get().map(|path| ("LD_LIBRARY_PATH", path)));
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
