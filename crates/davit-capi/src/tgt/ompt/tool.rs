//! The connection to libomp, and the callbacks that the tool has registered there.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use davit_omp::libomp_functions;

use crate::tgt::tasks::THREAD_NUMBER;

/// An `ompt_data_t*` or an `ompt_id_t*`.
pub(super) type Data = *mut u64;
pub(super) type Lookup = unsafe extern "C" fn(*const c_char) -> usize;

/// An `ompt_callbacks_t`, whose callback has type `F`.
pub(super) struct Callback<F>(pub c_int, PhantomData<F>);

macro_rules! callbacks {
    ($($name:ident = $code:literal: fn($($parameter:ty),*);)*) => {$(
        pub(super) const $name: Callback<extern "C" fn($($parameter),*)> = Callback($code, PhantomData);
    )*};
}

callbacks! {
    TARGET = 8: fn(c_int, c_int, c_int, Data, u64, usize);
    DATA_OP = 9: fn(u64, u64, c_int, usize, c_int, usize, c_int, usize, usize);
    SUBMIT = 10: fn(u64, u64, u32);
    DEVICE_INITIALIZE = 12: fn(c_int, *const c_char, usize, Lookup, *const c_char);
    DEVICE_FINALIZE = 13: fn(c_int);
    DEVICE_LOAD = 14: fn(c_int, *const c_char, i64, usize, usize, usize, usize, u64);
    DEVICE_UNLOAD = 15: fn(c_int, u64);
    TARGET_EMI = 33: fn(c_int, c_int, c_int, Data, Data, Data, usize);
    DATA_OP_EMI = 34: fn(c_int, Data, Data, Data, c_int, usize, c_int, usize, c_int, usize, usize);
    SUBMIT_EMI = 35: fn(c_int, Data, Data, u32);
}

pub(super) struct Tool {
    get_callback: unsafe extern "C" fn(c_int, *mut usize) -> c_int,
    task_data: Option<extern "C" fn() -> Data>,
    target_task_data: Option<extern "C" fn() -> Data>,
    /// Whether libomp speaks OpenMP 6.0 to the tool, in which the host's number is -1.
    pub is_version_6: bool,
}

/// An `ompt_start_tool_result_t`.
#[repr(C)]
struct Connection {
    initialize: unsafe extern "C" fn(Lookup, c_int, Data) -> c_int,
    finalize: extern "C" fn(Data),
    data: u64,
}

libomp_functions! {
    CONNECT = c"ompt_libomp_connect": unsafe extern "C" fn(&'static Connection);
}

static TOOL: OnceLock<Tool> = OnceLock::new();
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// The tool, between its initializer and its finalizer.
pub(super) fn active() -> Option<&'static Tool> {
    TOOL.get().filter(|_| !HAS_ENDED.load(Ordering::Acquire))
}

/// As `active`, asking libomp if need be. A refusal is not final: the tool's initializer may still
/// be running.
pub(super) fn connect() -> Option<&'static Tool> {
    unsafe extern "C" fn initialize(lookup: Lookup, host: c_int, _: Data) -> c_int {
        // SAFETY: libomp's functions of these names have these types.
        unsafe {
            unsafe fn find<F>(lookup: Lookup, name: &CStr) -> Option<F> {
                // SAFETY: `F` is a function pointer, so null is `None`.
                unsafe { std::mem::transmute_copy(&lookup(name.as_ptr())) }
            }
            let Some(get_callback) = find(lookup, c"ompt_get_callback") else { return 0 };
            let _ = TOOL.set(Tool {
                get_callback,
                task_data: find(lookup, c"ompt_get_task_data"),
                target_task_data: find(lookup, c"ompt_get_target_task_data"),
                is_version_6: host == -1,
            });
        }
        1
    }
    extern "C" fn finalize(_: Data) {
        HAS_ENDED.store(true, Ordering::Release);
    }
    static CONNECTION: Connection = Connection { initialize, finalize, data: 0 };
    if TOOL.get().is_none() {
        // SAFETY: the connection has the layout that libomp expects, and lasts for good.
        unsafe { CONNECT.get()?(&CONNECTION) };
    }
    active()
}

impl Tool {
    /// Asked each time, since a tool may change its callbacks at any moment.
    pub fn get<F>(&self, callback: Callback<F>) -> Option<F> {
        let mut address = 0;
        // SAFETY: the result has a valid place, and `callbacks!` pairs each code with its type.
        unsafe {
            ((self.get_callback)(callback.0, &raw mut address) != 0 && address != 0)
                .then(|| std::mem::transmute_copy(&address))
        }
    }

    /// The data of the current task, and of the current target task.
    pub fn task_data(&self) -> [Data; 2] {
        // libomp has neither for a thread that it has not met yet.
        // SAFETY: its parameter is a place in the source, which may be null.
        THREAD_NUMBER.get().map(|meet| unsafe { meet(0) });
        [self.task_data, self.target_task_data]
            .map(|get| get.map_or(std::ptr::null_mut(), |get| get()))
    }

    /// The number that libomp gave the tool for a device, or for the host.
    pub fn number(&self, device: Option<usize>) -> c_int {
        match device {
            Some(number) => number as c_int,
            None if self.is_version_6 => -1,
            None => davit_omp::device_count() as c_int,
        }
    }
}
