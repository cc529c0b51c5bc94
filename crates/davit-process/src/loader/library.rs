//! Handles to libraries. Every call here takes the loader's own lock.

use std::ffi::{CStr, CString, c_int, c_void};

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

    /// The folders that the loader searches for what it needs, in order: those of its RPATH, of
    /// `LD_LIBRARY_PATH`, of its RUNPATH, and the system's.
    pub fn search_folders(&self) -> Vec<CString> {
        /// `Dl_serinfo` is two words, then two for each folder, then their names.
        const HEADER_WORDS: usize = 2;
        let mut header = [0_usize; 2 * HEADER_WORDS];
        // SAFETY: the first call gives the size and the count. The second fills a buffer of that
        // size, with pointers to C strings within it.
        unsafe {
            libc::dlinfo(self.0 as _, libc::RTLD_DI_SERINFOSIZE, header.as_mut_ptr().cast());
            let [bytes, count, ..] = header;
            let mut buffer = header.to_vec();
            buffer.resize(header.len().max(bytes.div_ceil(size_of::<usize>())), 0);
            libc::dlinfo(self.0 as _, libc::RTLD_DI_SERINFO, buffer.as_mut_ptr().cast());
            let names = buffer[HEADER_WORDS..].iter().step_by(2).take(count);
            names.map(|&name| CStr::from_ptr(name as _).into()).collect()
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
