//! A driver's shared library, and the macros that declare its functions and constants.
//!
//! Each declaration carries its C names, so that a test can hold it against the vendors' headers.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::api::status;
use crate::{Backend, Error, ErrorKind, Result};

/// An open driver. It is never unloaded: it has threads and exit handlers of its own.
pub(super) struct Library {
    pub(super) backend: Backend,
    handle: usize,
    closed: AtomicBool,
}

impl Library {
    /// Opens the first candidate that the process has loaded already, or else the first that loads.
    pub(super) fn open(backend: Backend, candidates: Vec<PathBuf>) -> Result<&'static Self> {
        let names =
            candidates.into_iter().flat_map(|c| CString::new(c.into_os_string().into_vec()));
        let names: Vec<_> = names.collect();
        let mut reason = None;
        for (name, mode) in
            [libc::RTLD_NOLOAD, 0].iter().flat_map(|m| names.iter().map(move |n| (n, m)))
        {
            // SAFETY: the name is a C string, and the vendor answers for the library's constructors.
            let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | mode) } as usize;
            if handle != 0 {
                return Ok(davit_process::heap::forever(Self {
                    backend,
                    handle,
                    closed: false.into(),
                }));
            }
            // SAFETY: the loader's message lasts until its next call on this thread.
            let message = unsafe { text(libc::dlerror()) }.unwrap_or_default();
            // A library that is there but broken says more than one that is absent.
            let absent = format!("{}: cannot open shared object", name.to_string_lossy());
            if *mode == 0 && !message.starts_with(&absent) {
                reason.get_or_insert(message);
            }
        }
        let first = names.first().map(|name| name.to_string_lossy()).unwrap_or_default();
        let reason = reason.unwrap_or_else(|| format!("{first} is not installed"));
        Err(Error::new(ErrorKind::Unavailable, reason))
    }

    /// Of a name for each vendor, this one's.
    pub(super) fn pick<T: Copy>(&self, names: &[T]) -> T {
        names[if self.backend == Backend::Cuda { 0 } else { names.len() - 1 }]
    }

    pub(super) fn find(&self, name: &str) -> Result<usize> {
        let c_name = CString::new(name).unwrap_or_default();
        // SAFETY: the handle is open and the name is a C string.
        match unsafe { libc::dlsym(self.handle as *mut c_void, c_name.as_ptr()) } as usize {
            0 => {
                let message = format!("the driver is too old: it has no {name}; update it");
                Err(Error::new(ErrorKind::Unavailable, message))
            }
            address => Ok(address),
        }
    }

    /// Makes every later call fail without reaching the driver.
    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }

    pub(super) fn call(&'static self, name: &'static str, call: impl FnOnce() -> c_int) -> Outcome {
        match if self.closed.load(Ordering::Relaxed) { status::DEINITIALIZED } else { call() } {
            status::SUCCESS => Ok(()),
            status => Err(Failure { library: self, function: name, status }),
        }
    }

    fn explain(&self, status: c_int) -> Option<String> {
        let address = self.find(self.pick(&super::api::ERROR_STRING)).ok()?;
        // SAFETY: the types are those of the two functions, whose strings are static.
        unsafe {
            if self.backend == Backend::Hip {
                return text(std::mem::transmute::<usize, HipErrorString>(address)(status));
            }
            let mut string = std::ptr::null();
            std::mem::transmute::<usize, CudaErrorString>(address)(status, &raw mut string);
            text(string)
        }
    }
}

type CudaErrorString = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
type HipErrorString = unsafe extern "C" fn(c_int) -> *const c_char;

/// # Safety
/// The pointer is null or points to a C string.
unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

/// The result of a driver call. It costs nothing until it becomes an [`Error`].
pub(super) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy)]
pub(super) struct Failure {
    library: &'static Library,
    function: &'static str,
    pub(super) status: c_int,
}

impl Failure {
    /// Whether a kernel has failed. The driver then refuses all further work on its device.
    pub(super) fn is_fault(self) -> bool {
        use status::{ASSERT, ILLEGAL_ADDRESS, LAUNCH_FAILED, LAUNCH_TIMEOUT};
        const TRAPS: std::ops::Range<c_int> = super::cuda::HARDWARE_STACK_ERROR..LAUNCH_FAILED;
        matches!(self.status, ILLEGAL_ADDRESS | LAUNCH_TIMEOUT | ASSERT | LAUNCH_FAILED)
            || TRAPS.contains(&self.status)
    }

    /// The error, with what was being attempted in front.
    pub(super) fn during(self, attempt: impl std::fmt::Display) -> Error {
        let error = Error::from(self);
        Error::new(error.kind(), format!("{attempt}: {error}")).with_vendor_code(self.status.into())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let Failure { library, function, status } = failure;
        let kind = match status {
            _ if failure.is_fault() => ErrorKind::KernelFault,
            status::OUT_OF_MEMORY | status::LAUNCH_OUT_OF_RESOURCES => ErrorKind::OutOfMemory,
            status::INVALID_VALUE => ErrorKind::InvalidArgument,
            status::INVALID_IMAGE => ErrorKind::InvalidImage,
            status::NO_BINARY => ErrorKind::IncompatibleImage,
            status::INVALID_PTX | status::UNRESOLVED_SYMBOL => ErrorKind::BuildFailed,
            status::NOT_SUPPORTED | status::UNSUPPORTED_LIMIT => ErrorKind::Unsupported,
            status::DEINITIALIZED | status::UNCORRECTABLE => ErrorKind::DeviceLost,
            _ => ErrorKind::Backend,
        };
        let cause = match status {
            status::DEINITIALIZED => {
                Some("the driver has shut down, as the process is ending".into())
            }
            _ => library.explain(status),
        };
        let cause = cause.unwrap_or_else(|| "unknown error".into());
        Self::new(kind, format!("{cause} (error {status} from {function})"))
            .with_vendor_code(status.into())
    }
}

/// Declares a table of functions that return a status, each as
/// `method ["cudaName", "hipName"] (parameter: Type, ...);`, or with one name for one vendor.
macro_rules! functions {
    ($(#[$doc:meta])* $table:ident {
        $($method:ident $names:tt ($($parameter:ident: $type:ty),*);)*
    }) => {
        $(#[$doc])*
        pub(super) struct $table {
            library: &'static $crate::cuda_hip::library::Library,
            $($method: unsafe extern "C" fn($($type),*) -> std::ffi::c_int,)*
        }

        impl $table {
            #[cfg(test)]
            pub(super) const DECLARED: &[(&[&str], &[&str])] =
                &[$((&$names, &[$(stringify!($type)),*])),*];

            pub(super) fn bind(library: &'static $crate::cuda_hip::library::Library) -> $crate::Result<Self> {
                Ok(Self {
                    library,
                    // SAFETY: a test holds each declared type against the vendor's header.
                    $($method: unsafe {
                        std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> std::ffi::c_int>(
                            library.find(library.pick(&$names))?,
                        )
                    },)*
                })
            }

            $(
                /// # Safety
                /// The arguments are as the vendor's documentation of the function requires.
                #[allow(clippy::too_many_arguments, reason = "the driver's signature")]
                pub(super) unsafe fn $method(&self, $($parameter: $type),*) -> $crate::cuda_hip::library::Outcome {
                    // SAFETY: the caller's promise.
                    self.library.call(self.library.pick(&$names), || unsafe { (self.$method)($($parameter),*) })
                }
            )*
        }
    };
}

/// Declares constants, each as `NAME: Type = value, ["CUDA_NAME", "hipName"];`.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr, $names:tt;)*) => {
        $(pub(in $crate::cuda_hip) const $name: $type = $value;)*

        #[cfg(test)]
        pub(in $crate::cuda_hip) const DECLARED: &[(&[&str], i64)] = &[$((&$names, $name as i64)),*];
    };
}
