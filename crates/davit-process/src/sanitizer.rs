//! The checkers of memory and of threads that a process may run under.
//!
//! They see `malloc` and `free`, but neither a pool of davit's nor its own waits.

use std::ffi::CStr;
use std::sync::LazyLock;

use crate::loader;

/// In the path of the library that Valgrind preloads.
const VALGRIND: &[u8] = b"/vgpreload_core";

fn export(name: &CStr) -> Option<usize> {
    loader::find_exports(|object| object.address_of(name))
}

/// Whether AddressSanitizer, ThreadSanitizer or Valgrind watches the heap.
pub fn watches_heap() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let is_checker = |object: &loader::Exports<'_>| {
            object.path().to_bytes().windows(VALGRIND.len()).any(|part| part == VALGRIND)
                || object.address_of(c"__sanitizer_get_ownership").is_some()
        };
        loader::find_exports(|object| is_checker(object).then_some(())).is_some()
    });
    *ANSWER
}

/// The calls that tell ThreadSanitizer of an order between threads. Any address names one.
#[derive(Clone, Copy)]
pub struct Annotations {
    /// All that the caller has done happens before any later `acquire`.
    pub release: extern "C" fn(usize),
    /// The caller goes on after every earlier `release`.
    pub acquire: extern "C" fn(usize),
}

/// `None` unless the process has ThreadSanitizer's own runtime.
pub fn thread_annotations() -> Option<Annotations> {
    static FOUND: LazyLock<Option<Annotations>> = LazyLock::new(|| {
        let find = |name| {
            // SAFETY: both functions take one address, which they do not read through.
            export(name).map(|it| unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(it) })
        };
        watches_heap().then_some(())?;
        Some(Annotations { release: find(c"__tsan_release")?, acquire: find(c"__tsan_acquire")? })
    });
    *FOUND
}
