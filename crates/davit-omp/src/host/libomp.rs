//! The host's OpenMP runtime: whichever libomp the program brought, found when first needed.

use std::ffi::{CStr, CString, c_int};
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use davit_process::loader::{self, Library};
use davit_process::setting::OMP_DEFAULT_DEVICE;

/// The function by which a libomp is known, whatever its file is called.
const MARKER: &CStr = c"__kmpc_fork_call";

/// A function of libomp's, of type `F`.
pub struct Function<F> {
    name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Function<F> {
    /// # Safety
    /// `F` is the type of a function pointer, which is either unsafe to call or sound to call as
    /// the function of that name.
    pub const unsafe fn named(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), signature: PhantomData }
    }

    /// `None` if the process has no libomp, or this one lacks the function.
    #[inline]
    pub fn get(&self) -> Option<F> {
        let mut address = self.address.load(Ordering::Relaxed);
        if address == 0 {
            address = symbol(self.name)?;
            self.address.store(address, Ordering::Relaxed);
        }
        // SAFETY: `named` was promised the type, and the library is never unloaded.
        Some(unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The address of one of libomp's own symbols. It is read from libomp's table, so once the library has
/// been found this needs none of the loader's locks, and may be called in a region.
#[cold]
pub(crate) fn symbol(name: &CStr) -> Option<usize> {
    let marker = find_library()?;
    loader::find_exports(|it| (it.address_of(MARKER) == Some(marker)).then(|| it.address_of(name)))?
}

/// Loads a library that an image needs, if it is a libomp and the process has none yet.
pub(crate) fn load_if_it_is(name: &[u8]) {
    let is_libomp = name.starts_with(b"libomp.so") || name.starts_with(b"libiomp5.so");
    if let Some(name) = CString::new(name).ok().filter(|_| find_library().is_none() && is_libomp) {
        // SAFETY: the image is about to load it anyway, and reports a failure then.
        let _open = unsafe { Library::open(&name, libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        find_library();
    }
}

/// The address of [`MARKER`] in the first libomp that was loaded, which this keeps from being unloaded.
/// That covers one that a plugin has opened with `RTLD_LOCAL`.
fn find_library() -> Option<usize> {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    if let marker @ 1.. = FOUND.load(Ordering::Relaxed) {
        return Some(marker);
    }
    let (marker, path) =
        loader::find_exports(|it| Some((it.address_of(MARKER)?, it.path().to_owned())))?;
    if !Library::pin(&path) {
        return None;
    }
    FOUND.store(marker, Ordering::Relaxed);
    Some(marker)
}

/// Declares functions of libomp's as statics. Nothing checks a signature, so each must be `unsafe`,
/// and whoever calls it answers for that too.
#[macro_export]
macro_rules! libomp_functions {
    ($(
        $visibility:vis $handle:ident = $name:literal:
            unsafe extern "C" fn($($parameter:ty),*) $(-> $result:ty)?;
    )*) => {$(
        $visibility static $handle:
            $crate::libomp::Function<unsafe extern "C" fn($($parameter),*) $(-> $result)?> = {
            let name = $name;
            // SAFETY: the type is that of a function pointer that is unsafe to call.
            unsafe { $crate::libomp::Function::named(name) }
        };
    )*};
}

libomp_functions! {
    DEFAULT_DEVICE = c"omp_get_default_device": unsafe extern "C" fn() -> c_int;
    THREAD_COUNT = c"__kmpc_global_num_threads": unsafe extern "C" fn(usize) -> c_int;
}

/// Whether libomp has initialized itself. Asking does not make it; that takes a millisecond, which
/// a program with only serial regions never needs to spend.
#[inline]
pub(crate) fn is_started() -> bool {
    // SAFETY: its parameter is a place in the source, which may be null.
    THREAD_COUNT.get().is_some_and(|count| unsafe { count(0) } > 0)
}

#[inline]
pub(crate) fn default_device() -> i64 {
    static IS_IN_ENVIRONMENT: LazyLock<bool> = LazyLock::new(|| OMP_DEFAULT_DEVICE.is_set());
    if !is_started() && !*IS_IN_ENVIRONMENT {
        return 0;
    }
    // SAFETY: it is OpenMP's routine, which any thread may call.
    DEFAULT_DEVICE.get().map_or(0, |get| unsafe { get() }.into())
}
