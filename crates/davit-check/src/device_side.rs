//! Device-side OpenMP, lent to a worker by the core library.
//!
//! The `davit` command has its own copy of `davit-omp`, but images call into the core library's, and
//! a region's state must be in one place. The two are built apart, so only C types cross.

use std::ffi::c_void;

use davit_omp::Site;
use davit_omp::cpu_device::{self, IndirectCalls, LoadedImage};
pub use davit_omp::cpu_device::{Request, arguments, bind_others, imported_functions, trace};
use davit_process::lock::{Mutex, Rank};

use crate::hooks::{self, Judge};

/// A call of a kernel. It may be made once for each team, on several threads.
pub type Body = unsafe extern "C" fn(context: *const c_void);

/// The functions that a worker borrows.
#[repr(C)]
pub struct DeviceSide {
    /// Edits an image for the device of this number, and says whether it could.
    pub bind: unsafe extern "C" fn(image: *mut u8, bytes: usize, device: usize) -> bool,
    /// Replaces the table of indirect calls.
    pub redirect: unsafe extern "C" fn(device: usize, pairs: *const [usize; 2], count: usize),
    /// Tells the device runtime of the loaded image that holds an address.
    pub attach: unsafe extern "C" fn(address: usize) -> *mut c_void,
    /// Undoes that, before the image is unloaded.
    pub detach: unsafe extern "C" fn(attached: *mut c_void),
    /// Runs a kernel as a region, given its name in UTF-8.
    pub run: unsafe extern "C" fn(
        &Request,
        name: *const u8,
        length: usize,
        Body,
        context: *const c_void,
    ),
    /// Has the launches from now on report their accesses and how their threads are ordered, or no longer.
    pub observe: extern "C" fn(Option<Judge>, Option<trace::Tracer>),
    /// Lets the other threads of the running launch have a turn.
    pub give_way: extern "C" fn(),
}

impl DeviceSide {
    /// What the core library exports as `davit_check_device_side`.
    pub const OWN: Self = Self { bind, redirect, attach, detach, run, observe, give_way };

    /// The core library's, if that is loaded.
    pub fn of_core() -> Option<&'static Self> {
        // SAFETY: the symbol has this type, and the library is never unloaded.
        unsafe {
            libc::dlsym(libc::RTLD_DEFAULT, c"davit_check_device_side".as_ptr())
                .cast::<Self>()
                .as_ref()
        }
    }
}

/// # Safety
/// The pointer and the length are those of a slice that nothing else uses meanwhile.
unsafe extern "C" fn bind(image: *mut u8, bytes: usize, device: usize) -> bool {
    // SAFETY: the worker passes a slice of its own.
    cpu_device::bind(unsafe { std::slice::from_raw_parts_mut(image, bytes) }, device).is_ok()
}

/// # Safety
/// The pointer and the count are those of a slice.
unsafe extern "C" fn redirect(device: usize, pairs: *const [usize; 2], count: usize) {
    static TABLE: Mutex<Option<IndirectCalls>> = Mutex::new(Rank::CheckSession, None);
    let mut table = TABLE.lock();
    *table = None;
    // SAFETY: the worker passes a slice of its own.
    *table = Some(IndirectCalls::add(
        device,
        unsafe { std::slice::from_raw_parts(pairs, count) }.into(),
    ));
}

/// # Safety
/// The image stays loaded until the result is given to `detach`.
unsafe extern "C" fn attach(address: usize) -> *mut c_void {
    // SAFETY: the worker detaches an image before it unloads it.
    Box::into_raw(Box::new(unsafe { cpu_device::attach(address) })).cast()
}

/// # Safety
/// The pointer is one that `attach` gave, and is not used again.
unsafe extern "C" fn detach(attached: *mut c_void) {
    // SAFETY: the worker passes what `attach` gave, once.
    drop(unsafe { Box::from_raw(attached.cast::<Option<LoadedImage>>()) });
}

/// # Safety
/// The name and its length are those of a slice. The body may be called with the context, on any
/// thread, until this returns.
unsafe extern "C" fn run(
    request: &Request,
    name: *const u8,
    length: usize,
    body: Body,
    context: *const c_void,
) {
    // SAFETY: the worker passes a slice of its own.
    let name =
        str::from_utf8(unsafe { std::slice::from_raw_parts(name, length) }).unwrap_or_default();
    let context = context as usize;
    // The body cannot fail here; the worker keeps its own account of that.
    let _ = cpu_device::run(*request, Site::NONE, name, &|| {
        // SAFETY: the worker's context is for its body, on any thread.
        unsafe { body(context as _) };
        Ok(())
    });
}

extern "C" fn observe(judge: Option<Judge>, tracer: Option<trace::Tracer>) {
    if judge.is_some() {
        crate::checker::redirect_frees();
    }
    hooks::set_judge(judge);
    trace::set_tracer(tracer);
}

extern "C" fn give_way() {
    cpu_device::give_way();
}
