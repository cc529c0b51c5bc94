//! Two releases of `libLLVMOffload` in one process.

use std::ffi::{CStr, c_char, c_void};

use davit_omp::Site;

/// Called by the constructor of each `libLLVMOffload`, with the `olLaunchKernel` that the loader
/// binds its clients to. If that is another release's, it would misread their arguments.
///
/// # Safety
/// The SONAME is a C string.
#[unsafe(export_name = "davit_refuse_rival")]
unsafe extern "C" fn refuse_rival(soname: *const c_char, bound: *const c_void) {
    // SAFETY: zeros are a valid `Dl_info`, and the name that `dladdr` gives lasts as long as its library.
    let (soname, path) = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(bound, &raw mut found) == 0 {
            return;
        }
        (CStr::from_ptr(soname), CStr::from_ptr(found.dli_fname))
    };
    crate::guard(
        || (),
        || {
            let (own, path) = (soname.to_string_lossy(), path.to_string_lossy());
            if path.ends_with(&*own) {
                return;
            }
            // A link's name has no version. Any other library is a tool that passes calls on.
            let file = std::fs::canonicalize(&*path).unwrap_or_default();
            let other = file.file_name().unwrap_or_default().to_string_lossy();
            if other.starts_with("libLLVMOffload.so.") && other != own {
                let what = format!(
                    "the process needs both {other} and {own}, whose functions have the same names and different parameters"
                );
                davit_omp::refuse(what, "build all its parts against one release", Site::NONE)
            }
        },
    );
}
