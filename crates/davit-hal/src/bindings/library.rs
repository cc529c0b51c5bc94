//! A driver's shared library.

use std::error::Error as _;
use std::ffi::{CStr, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use davit_process::heap::forever;
use davit_process::lock::{Rank, may_enter};
use libloading::os::unix;

use crate::{Backend, Error, ErrorKind, Result};

/// An open driver. It is never unloaded: it has threads and exit handlers of its own.
pub(crate) struct Library {
    pub(crate) backend: Backend,
    loaded: unix::Library,
    has_shut_down: AtomicBool,
}

/// Why a library did not load.
enum LoadFailure {
    /// There is no such file.
    Absent,
    /// There is one, and this is what the system loader says of it.
    Broken(String),
}

fn load(path: &Path, flags: i32) -> Result<unix::Library, LoadFailure> {
    may_enter(Rank::Loader);
    // SAFETY: the vendor answers for the library's constructors.
    unsafe { unix::Library::open(Some(path), libc::RTLD_NOW | flags) }.map_err(|error| {
        let message = error.source().unwrap_or(&error).to_string();
        // In any language, the loader starts with the object at fault. Once it has found a file,
        // that is the file's path or the name of a library that it needs.
        let is_absent = match path.parent() == Some(Path::new("")) {
            true => message.split(": ").next() == path.to_str(),
            false => !path.exists(),
        };
        if is_absent { LoadFailure::Absent } else { LoadFailure::Broken(message) }
    })
}

impl Library {
    /// Opens the first candidate that the process has loaded already, or else the first that loads.
    /// A candidate is a path, or a name for the system loader to search for.
    pub(crate) fn open(backend: Backend, candidates: &[impl AsRef<Path>]) -> Result<&'static Self> {
        let paths = || candidates.iter().map(AsRef::as_ref);
        let keep = |loaded| Ok(forever(Self { backend, loaded, has_shut_down: false.into() }));
        if let Some(loaded) = paths().find_map(|path| load(path, libc::RTLD_NOLOAD).ok()) {
            return keep(loaded);
        }
        let mut broken = None;
        for path in paths() {
            match load(path, 0) {
                Ok(loaded) => return keep(loaded),
                Err(LoadFailure::Broken(reason)) => broken = broken.or(Some(reason)),
                Err(LoadFailure::Absent) => {}
            }
        }
        let absent = || format!("{} is not installed", candidates[0].as_ref().display());
        Err(Error::new(ErrorKind::Unavailable, broken.unwrap_or_else(absent)))
    }

    /// Of the names that a declaration has, this driver's. Where there are two, the second is HIP's.
    pub(crate) fn pick(&self, names: &[&'static str]) -> &'static str {
        names[if self.backend == Backend::Hip { names.len() - 1 } else { 0 }]
    }

    /// The address of an exported function, or null.
    pub(crate) fn find(&self, name: &CStr) -> *mut c_void {
        // SAFETY: only the address is taken, with no claim about its type.
        let symbol = unsafe { self.loaded.get::<*mut c_void>(name) };
        symbol.map_or(std::ptr::null_mut(), unix::Symbol::into_raw)
    }

    /// Notes that the driver is about to end itself in its exit handler. A call after that can crash,
    /// so none must reach it.
    pub(crate) fn shut_down(&self) {
        self.has_shut_down.store(true, Ordering::Relaxed);
    }

    /// Has [`shut_down`](Self::shut_down) called at exit. Call it once the driver has started, so
    /// that the handler runs before the driver's own.
    pub(crate) fn shut_down_at_exit(&'static self) {
        davit_process::exit::at_exit(|| self.shut_down());
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        !self.has_shut_down.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        if self.is_running() {
            return Ok(());
        }
        let message = "the driver has shut down, since the process is exiting";
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Runs a call that destroys something, unless the driver has done so already.
    pub(crate) fn release(&self, call: impl FnOnce() -> i32) {
        if self.is_running() {
            call();
        }
    }
}
