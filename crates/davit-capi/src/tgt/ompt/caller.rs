//! `codeptr_ra`, found by unwinding so that calls need not carry it when there is no tool.

use std::ffi::{c_int, c_void};

type Visitor = unsafe extern "C" fn(*mut c_void, *mut usize) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visitor, argument: *mut usize) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    /// The linker's marks for the start of this library and the end of its code.
    static __ehdr_start: u8;
    static _etext: u8;
}

/// Where the current call into this library returns to; 0 if that cannot be found.
pub(super) fn return_address() -> usize {
    unsafe extern "C" fn visit(frame: *mut c_void, found: *mut usize) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        let ours = &raw const __ehdr_start as usize..&raw const _etext as usize;
        // SAFETY: the unwinder passes a live frame, and our own argument.
        unsafe {
            let address = _Unwind_GetIP(frame);
            if ours.contains(&address) {
                return GO_ON;
            }
            *found = address;
        }
        STOP
    }
    let mut found = 0;
    // SAFETY: the visitor takes this very argument.
    unsafe { _Unwind_Backtrace(visit, &raw mut found) };
    found
}
