//! Device-side OpenMP, lent to a worker by the core library.
//!
//! The `davit` command has its own copy of `davit-omp`, but images call into the core library's, and
//! a region's state must be in one place. The two are built apart, so only C types cross.

use std::ffi::c_void;
use std::sync::Mutex;

use davit_omp::cpu_device::{self, IndirectCalls, Request};

use crate::lock;

/// A call of a kernel. It may be made once for each team, on several threads.
pub type Body = unsafe extern "C" fn(context: *const c_void);

/// The functions that a worker borrows.
#[repr(C)]
pub struct DeviceSide {
    /// Edits an image for the device of this number, and says whether it could.
    pub bind: unsafe extern "C" fn(image: *mut u8, bytes: usize, device: usize) -> bool,
    /// Replaces the table of indirect calls.
    pub redirect: unsafe extern "C" fn(device: usize, pairs: *const [usize; 2], count: usize),
    /// Runs a kernel as a region, given its teams, threads and trip count.
    pub run: unsafe extern "C" fn(device: usize, u32, u32, u64, Body, context: *const c_void),
}

impl DeviceSide {
    /// What the core library exports as `davit_check_device_side`.
    pub const OWN: Self = Self { bind, redirect, run };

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

unsafe extern "C" fn bind(image: *mut u8, bytes: usize, device: usize) -> bool {
    // SAFETY: the worker passes a slice of its own.
    cpu_device::bind(unsafe { std::slice::from_raw_parts_mut(image, bytes) }, device).is_ok()
}

unsafe extern "C" fn redirect(device: usize, pairs: *const [usize; 2], count: usize) {
    static TABLE: Mutex<Option<IndirectCalls>> = Mutex::new(None);
    let mut table = lock(&TABLE);
    *table = None;
    // SAFETY: the worker passes a slice of its own.
    *table = Some(IndirectCalls::add(
        device,
        unsafe { std::slice::from_raw_parts(pairs, count) }.into(),
    ));
}

unsafe extern "C" fn run(
    device: usize,
    teams: u32,
    threads: u32,
    trip_count: u64,
    body: Body,
    context: *const c_void,
) {
    let context = context as usize;
    // The body cannot fail here; the worker keeps its own account of that.
    let _ = cpu_device::run(Request { device, teams, threads, trip_count }, &|| {
        // SAFETY: the worker's context is for its body, on any thread.
        unsafe { body(context as _) };
        Ok(())
    });
}
