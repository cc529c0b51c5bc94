//! What every backend needs to deal with a driver written in C.

use std::ffi::c_void;

/// The text in a buffer that a driver has filled, up to its terminator or its end.
pub(crate) fn text_in(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().into()
}

/// Has the handler called with the value when the process exits, or before this code is unloaded.
/// Handlers run in reverse order, so one that is added once a driver has started runs before its.
pub(crate) fn at_exit<T: Sync>(handler: extern "C" fn(&'static T), value: &'static T) {
    type Handler = extern "C" fn(*const c_void);
    unsafe extern "C" {
        fn __cxa_atexit(handler: Handler, value: *const c_void, library: *const u8) -> i32;
        static __dso_handle: u8;
    }
    // SAFETY: a reference is passed as a pointer is, and this one lasts as long as the handler.
    unsafe {
        let handler = std::mem::transmute::<extern "C" fn(&'static T), Handler>(handler);
        __cxa_atexit(handler, std::ptr::from_ref(value).cast(), &raw const __dso_handle);
    }
}
