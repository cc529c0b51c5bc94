//! Call stacks, as addresses now and as places in files when a finding needs them.

use std::ffi::{CStr, c_void};

use crate::findings::Frame;

const DEPTH: usize = 32;

/// The calling thread's stack, innermost first. Each address is within its call instruction.
pub(crate) fn capture() -> Vec<usize> {
    let mut frames = [0_usize; DEPTH];
    // SAFETY: the array has room for that many addresses.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), DEPTH as i32) };
    frames[..depth as usize].iter().map(|address| address.wrapping_sub(1)).collect()
}

/// The stack from an instruction on that a signal interrupted, or that a call returns to.
pub fn capture_at(instruction: usize) -> Vec<usize> {
    let callers = capture().into_iter().skip_while(|&call| call.wrapping_add(1) != instruction);
    [instruction].into_iter().chain(callers.skip(1)).collect()
}

/// The file that holds an address, and the place in it.
pub fn locate(address: usize) -> Option<Frame> {
    const LINK_MAP: i32 = 2;
    #[repr(C)]
    struct LinkMap {
        load_bias: usize,
        name: *const libc::c_char,
    }
    // SAFETY: the loader fills both results, and a link map begins with these fields.
    let (name, load_bias) = unsafe {
        let (mut info, mut map) = (std::mem::zeroed(), std::ptr::null_mut::<c_void>());
        if libc::dladdr1(address as _, &mut info, &mut map, LINK_MAP) == 0 {
            return None;
        }
        let map = &*map.cast::<LinkMap>();
        (CStr::from_ptr(map.name).to_string_lossy(), map.load_bias)
    };
    let path = match &*name {
        "" => std::fs::read_link("/proc/thread-self/exe"),
        name => std::path::absolute(name),
    };
    Some(Frame { object: path.ok()?.to_string_lossy().into(), offset: address - load_bias })
}
