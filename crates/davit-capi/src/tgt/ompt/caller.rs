//! `codeptr_ra`, found by unwinding so that calls need not carry it when there is no tool.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

type Visitor = unsafe extern "C" fn(*mut c_void, *mut Found) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visitor, argument: *mut Found) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    /// The linker's marks for the start of this library and the end of its code.
    static __ehdr_start: u8;
    static _etext: u8;
}

/// A return address, and the place on the stack that holds it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Found {
    address: usize,
    slot: usize,
}

/// A construct's place and the depth of the stack, with what was found for them.
type Recent = ([usize; 2], Found);

thread_local! {
    /// Unwinding takes ten times as long as a small region.
    static RECENT: [Cell<Option<Recent>>; 31] = const { [const { Cell::new(None) }; _] };
}

/// Where the current call into this library returns to; 0 if that cannot be found. `place` tells
/// constructs apart, and is 0 for a routine.
#[inline(never)]
pub(super) fn return_address(place: usize) -> usize {
    let key = [place, &raw const place as usize];
    RECENT.with(|recent| {
        let entry = &recent[(key[0] ^ key[1]) % recent.len()];
        let is_current = |&(known, Found { address, slot }): &Recent| {
            // SAFETY: the slot was just above this frame when the stack last had this depth, so it is in
            // the part of the stack that is in use.
            known == key && unsafe { (slot as *const usize).read_volatile() } == address
        };
        let found = entry.get().filter(is_current).map_or_else(unwind, |(_, found)| found);
        entry.set(Some((key, found)).filter(|_| place != 0 && found.address != 0));
        found.address
    })
}

fn unwind() -> Found {
    unsafe extern "C" fn visit(frame: *mut c_void, found: *mut Found) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        let ours = &raw const __ehdr_start as usize..&raw const _etext as usize;
        // SAFETY: the unwinder passes a live frame, and our own argument.
        unsafe {
            let address = _Unwind_GetIP(frame);
            if ours.contains(&address) {
                return GO_ON;
            }
            *found = Found { address, slot: _Unwind_GetCFA(frame) - size_of::<usize>() };
        }
        STOP
    }
    let mut found = Found::default();
    // SAFETY: the visitor takes this very argument.
    unsafe { _Unwind_Backtrace(visit, &raw mut found) };
    found
}
