//! The entry points that compilers call for OpenMP's constructs, by construct.
//!
//! Most take the address of an `ident_t` and a global thread number first. The number means nothing
//! here, since the carrier knows which logical thread is running.

pub mod cancel;
pub mod dispatch;
pub mod doacross;
pub mod exclusion;
pub mod flang;
pub mod parallel;
pub mod parallel_region;
pub mod static_loop;
pub mod task_groups;
pub mod tasks;
pub mod teams;
pub mod x86_64;

/// A C array, which may be null if it is empty.
///
/// # Safety
/// If the length is positive, the pointer leads to that many values.
pub unsafe fn array<'a, T>(start: *const T, length: impl TryInto<usize>) -> &'a [T] {
    match length.try_into() {
        // SAFETY: the caller's promise.
        Ok(length @ 1..) => unsafe { std::slice::from_raw_parts(start, length) },
        _ => &[],
    }
}
