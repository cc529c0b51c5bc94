//! Two releases of `libLLVMOffload` in one process.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use davit_omp::Site;
use davit_process::loader::Library;

/// The SONAMEs of the first release that was loaded, and of another.
static LOADED: [OnceLock<String>; 2] = [const { OnceLock::new() }; _];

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
            if *LOADED[0].get_or_init(|| own.to_string()) != own {
                LOADED[1].get_or_init(|| own.to_string());
            }
            if path.ends_with(&*own) {
                return;
            }
            // A link's name has no version. Any other library is a tool that passes calls on.
            let file = std::fs::canonicalize(&*path).unwrap_or_default();
            let other = file.file_name().unwrap_or_default().to_string_lossy();
            if other.starts_with("libLLVMOffload.so.") && other != own {
                refuse_both(&other, &own)
            }
        },
    );
}

/// Plugins can each have their own release, until one joins the global scope: any call that the
/// loader has yet to bind then goes there. That happens after its constructor, so `olInit` asks too.
pub(super) fn refuse_if_either_is_global() {
    if let [Some(first), Some(second)] = LOADED.each_ref().map(OnceLock::get)
        && Library::find(c"").is_some_and(|global| global.symbol(c"olLaunchKernel").is_some())
    {
        refuse_both(first, second)
    }
}

fn refuse_both(one: &str, other: &str) -> ! {
    let what = format!(
        "the process needs both {one} and {other}, whose functions have the same names and different parameters"
    );
    davit_omp::refuse(what, "build all its parts against one release", Site::NONE)
}
