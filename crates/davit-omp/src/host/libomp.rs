//! The host's OpenMP runtime: whichever libomp the program brought, found when first needed.

use std::ffi::{CStr, CString, c_int, c_void};
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::loaded;

/// A function of libomp's, of type `F`.
///
/// It is looked up with no lock held, because the loader's own lock may be held by a thread that
/// is waiting for us in a constructor.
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

/// The address of one of libomp's own symbols.
#[cold]
pub(crate) fn symbol(name: &CStr) -> Option<usize> {
    // SAFETY: the handle is open and the name is a C string.
    let address = unsafe { libc::dlsym(library()?, name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

/// Loads a library that an image needs, if it is a libomp and the process has none yet.
pub(crate) fn load_if_it_is(name: &[u8]) {
    let is_libomp = name.starts_with(b"libomp.so") || name.starts_with(b"libiomp5.so");
    if let Some(name) = CString::new(name).ok().filter(|_| is_libomp && library().is_none()) {
        // SAFETY: the image is about to load it anyway, and reports a failure then.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    }
}

fn library() -> Option<*mut c_void> {
    static HANDLE: AtomicUsize = AtomicUsize::new(0);
    if let handle @ 1.. = HANDLE.load(Ordering::Relaxed) {
        return Some(handle as _);
    }
    // SAFETY: the names are C strings, and only a library that is loaded already is opened.
    let handle = unsafe {
        let open =
            |name| libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        let global = libc::dlsym(libc::RTLD_DEFAULT, c"__kmpc_fork_call".as_ptr());
        if let Some(object) = loaded::object_at(global as usize) {
            Some(open(CString::new(object.path).ok()?.as_ptr())).filter(|handle| !handle.is_null())
        } else {
            // A plugin that was opened with RTLD_LOCAL keeps its libomp out of the global scope.
            let names = [c"libomp.so.5", c"libomp.so", c"libiomp5.so"];
            names.iter().map(|name| open(name.as_ptr())).find(|handle| !handle.is_null())
        }
    }?;
    HANDLE.store(handle as usize, Ordering::Relaxed);
    Some(handle)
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
    static IS_IN_ENVIRONMENT: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("OMP_DEFAULT_DEVICE").is_some());
    if !is_started() && !*IS_IN_ENVIRONMENT {
        return 0;
    }
    // SAFETY: it is OpenMP's routine, which any thread may call.
    DEFAULT_DEVICE.get().map_or(0, |get| unsafe { get() }.into())
}
