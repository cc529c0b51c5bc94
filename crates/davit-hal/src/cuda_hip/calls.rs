//! Calls of either driver, whose functions all return a status, and what each status means.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use super::api::{ERROR_STRING, status};
use crate::bindings::Library;
use crate::{Backend, Error, ErrorKind, Result};

/// Makes a call, unless the driver has shut down.
#[inline]
pub(super) fn call(
    library: &'static Library,
    names: &[&'static str],
    call: impl FnOnce() -> c_int,
) -> Outcome {
    match if library.is_running() { call() } else { status::DEINITIALIZED } {
        status::SUCCESS => Ok(()),
        status => Err(Failure { library, function: library.pick(names), status }),
    }
}

/// The driver's own words for a status.
fn explain(library: &Library, status: c_int) -> Option<String> {
    let address = library.find(&CString::new(library.pick(&ERROR_STRING)).ok()?);
    if address.is_null() {
        return None;
    }
    // SAFETY: the types are those of the two functions, whose strings are static.
    unsafe {
        if library.backend == Backend::Hip {
            return text(std::mem::transmute::<*mut c_void, HipErrorString>(address)(status));
        }
        let mut string = std::ptr::null();
        std::mem::transmute::<*mut c_void, CudaErrorString>(address)(status, &raw mut string);
        text(string)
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
            _ => explain(library, status),
        };
        let cause = cause.unwrap_or_else(|| "unknown error".into());
        Self::new(kind, format!("{cause} (error {status} from {function})"))
            .with_vendor_code(status.into())
    }
}

/// A table of [`functions`](crate::bindings::functions) that return a status, with a method for each
/// that gives an [`Outcome`]. Each is `method ["cudaName", "hipName"] (parameter: Type, ...);`, or
/// has one name for one vendor.
macro_rules! status_functions {
    ($(#[$doc:meta])* $table:ident {
        $($method:ident [$($name:literal),+] ($($parameter:ident: $type:ty),*);)*
    }) => {
        $crate::bindings::functions! {
            $(#[$doc])*
            $table { $($method [$($name),+] ($($type),*) -> std::ffi::c_int;)* }
        }

        impl $table {$(
            /// # Safety
            /// The arguments are as the vendor's documentation of the function requires.
            #[allow(clippy::too_many_arguments, reason = "the driver's signature")]
            pub(super) unsafe fn $method(&self, $($parameter: $type),*) -> super::calls::Outcome {
                // SAFETY: the caller vouches for the arguments.
                let call = || unsafe { (self.$method)($($parameter),*) };
                super::calls::call(self.library, &[$($name),+], call)
            }
        )*}
    };
}
