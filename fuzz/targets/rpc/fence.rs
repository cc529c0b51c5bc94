//! The C library as the services see it. Streams are never followed, and only `snprintf` and
//! `strlen` are real. Each stand-in touches what the real function would, for the sanitizer to see.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::hint::black_box;

pub(crate) use real_libc::{FILE, snprintf, strlen};

use crate::abandon_call;
use crate::client::LIBC;

const ENDINGS: [u32; 2] = [LIBC + 1, LIBC + 13];
/// What any stream has left to read in a call: one long line.
const STREAM_BYTES: usize = 4200;

thread_local! {
    static OPCODE: Cell<u32> = const { Cell::new(0) };
    static UNREAD: Cell<usize> = const { Cell::new(0) };
    static WRITTEN: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn begin_call(opcode: u32) {
    OPCODE.set(opcode);
    UNREAD.set(STREAM_BYTES);
    WRITTEN.take();
}

/// The bytes of each `fwrite` in this call.
pub(crate) fn written() -> Vec<Vec<u8>> {
    WRITTEN.take()
}

pub(crate) unsafe fn fwrite(from: *const c_void, _: usize, bytes: usize, _: *mut FILE) -> usize {
    // SAFETY: the real function's contract.
    let data = unsafe { std::slice::from_raw_parts(from.cast::<u8>(), bytes) };
    WRITTEN.with_borrow_mut(|written| written.push(data.into()));
    bytes
}

pub(crate) unsafe fn fread(to: *mut c_void, _: usize, room: usize, _: *mut FILE) -> usize {
    let bytes = room.min(UNREAD.get());
    UNREAD.set(UNREAD.get() - bytes);
    // SAFETY: the real function's contract.
    unsafe { to.cast::<u8>().write_bytes(b'x', bytes) };
    bytes
}

pub(crate) unsafe fn fgets(to: *mut c_char, room: c_int, file: *mut FILE) -> *mut c_char {
    if room < 1 || room > 1 && UNREAD.get() == 0 {
        return std::ptr::null_mut();
    }
    // SAFETY: the real function's contract.
    unsafe { *to.add(fread(to.cast(), 1, room as usize - 1, file)) = 0 };
    to
}

/// The services flush every stream just before they end the process.
pub(crate) unsafe fn fflush(file: *mut FILE) -> c_int {
    if file.is_null() && ENDINGS.contains(&OPCODE.get()) { abandon_call() } else { 0 }
}

pub(crate) unsafe fn abort() -> ! {
    unreachable!("the streams were not flushed")
}

macro_rules! with_streams {
    ($($name:ident($($type:ty),*) -> $result:ty;)*) => {$(
        pub(crate) unsafe fn $name($(_: $type),*) -> $result {
            0
        }
    )*};
}
with_streams! {
    fclose(*mut FILE) -> c_int;
    feof(*mut FILE) -> c_int;
    ferror(*mut FILE) -> c_int;
    clearerr(*mut FILE) -> c_int;
    fseek(*mut FILE, c_long, c_int) -> c_int;
    ftell(*mut FILE) -> c_long;
    ungetc(c_int, *mut FILE) -> c_int;
}

macro_rules! with_strings {
    ($($name:ident($($string:ident),*);)*) => {$(
        pub(crate) unsafe fn $name($($string: *const c_char),*) -> c_int {
            // SAFETY: the real function's contract.
            $(black_box(unsafe { CStr::from_ptr($string) }.count_bytes());)*
            0
        }
    )*};
}
with_strings! {
    fopen(path, mode);
    rename(from, to);
    remove(path);
    system(command);
}
