//! The one real shared library. An entry point converts, calls and converts back, inside
//! [`guard`]. The thin library of each SONAME jumps here: its `NAME` is our `davit_NAME`, as listed
//! in `exports/`.

mod ol;
mod tgt;
mod tools;

use std::panic::{AssertUnwindSafe, catch_unwind};

#[global_allocator]
static HEAP: davit_process::heap::Allocator = davit_process::heap::Allocator;

/// Runs the body of an entry point. A panic, which has printed its message, gives `on_panic`.
#[inline(always)]
pub fn guard<T>(on_panic: impl FnOnce() -> T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| on_panic())
}
