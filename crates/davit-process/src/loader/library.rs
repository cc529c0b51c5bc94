//! Handles to libraries. Every call here takes the loader's own lock.

use std::ffi::{CStr, c_int, c_void};

use crate::lock::{Rank, may_enter};

/// A loaded library, which is not unloaded while this lives.
pub struct Library(usize);

impl Library {
    /// The library of that name or path, if it is loaded. The empty name stands for the executable
    /// and the libraries of the global scope.
    pub fn find(name: &CStr) -> Option<Self> {
        // SAFETY: nothing new is loaded, so no code runs.
        unsafe { Self::open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
    }

    /// Keeps a library that is loaded from ever being unloaded. Says whether it was loaded.
    pub fn pin(name: &CStr) -> bool {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: nothing new is loaded, so no code runs.
        unsafe { Self::open(name, flags) }.is_some()
    }

    /// `dlopen`, with its flags.
    ///
    /// # Safety
    /// The constructors and destructors of any library that this loads are sound to run.
    pub unsafe fn open(name: &CStr, flags: c_int) -> Option<Self> {
        may_enter(Rank::Loader);
        // SAFETY: the name is a C string, and the caller answers for the library's code.
        found(unsafe { libc::dlopen(name.as_ptr(), flags) }).map(Self)
    }

    /// An address within it.
    pub fn address(&self) -> usize {
        // A link map starts with the load bias, the name and the address of the dynamic section.
        let mut link_map: *const [usize; 3] = std::ptr::null();
        // SAFETY: the handle is open, so the loader gives its link map.
        unsafe {
            libc::dlinfo(self.0 as _, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            (*link_map)[2]
        }
    }

    /// The address of a symbol of the library or of those that it depends on.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        may_enter(Rank::Loader);
        // SAFETY: the handle is open and the name is a C string.
        found(unsafe { libc::dlsym(self.0 as _, name.as_ptr()) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        may_enter(Rank::Loader);
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.0 as _) };
    }
}

/// The loader's answer, leaving no error behind for the program's own `dlerror`.
fn found(answer: *mut c_void) -> Option<usize> {
    if answer.is_null() {
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(answer as usize)
}
