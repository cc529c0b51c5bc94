//! Opening an image's libraries from where the program has them, which the worker's loader may not
//! search: a plugin's own RPATH may have led there.

use std::collections::HashSet;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use davit_llvm::elf::Elf;
use davit_process::loader::Library;
use object::{ReadCache, ReadRef};

struct Search {
    loaded: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

/// Opens for good what the image needs. Any library that is not found here is the system loader's
/// to find, or to complain of.
///
/// # Safety
/// Runs their constructors.
pub(crate) unsafe fn open_needed(image: &[u8], loaded: &[CString]) {
    let loaded = loaded.iter().map(|it| path_of(it.as_bytes()).into()).collect();
    let mut search = Search { loaded, visited: HashSet::new() };
    // SAFETY: the caller answers for the constructors.
    unsafe { search.open_needed_by(image) };
}

fn path_of(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

impl Search {
    fn find(&self, name: &Path) -> Option<PathBuf> {
        self.loaded.iter().find(|path| path.ends_with(name)).cloned()
    }

    /// Opens each library after those that it needs in turn.
    ///
    /// # Safety
    /// Runs their constructors.
    unsafe fn open_needed_by<'a>(&mut self, object: impl ReadRef<'a>) {
        for name in Elf::parse(object).and_then(|file| file.needed()).unwrap_or_default() {
            let Some(path) = self.find(path_of(name)) else { continue };
            if !self.visited.insert(path.clone()) {
                continue;
            }
            if let Ok(file) = File::open(&path) {
                // SAFETY: the caller answers for the constructors.
                unsafe { self.open_needed_by(&ReadCache::new(file)) };
            }
            let path = CString::new(path.into_os_string().into_vec()).unwrap_or_default();
            // SAFETY: the caller answers for the constructors, and no destructor runs.
            std::mem::forget(unsafe { Library::open(&path, libc::RTLD_LAZY | libc::RTLD_GLOBAL) });
        }
    }
}
