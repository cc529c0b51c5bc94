//! The one real shared library, behind libomptarget's interface (`tgt`) and liboffload's (`ol`).
//!
//! rustc cannot give a library several SONAMEs or a version node, so a thin library for each SONAME
//! jumps here: its `NAME` is our `davit_NAME`, as listed in `exports/`. All of them thus share one
//! state.
//!
//! # Invariants
//!
//! - An entry point converts its arguments, calls `davit-omp` or `davit`, and converts the result.
//!   The layouts that compilers emit are declared in `davit-llvm`; this crate follows their pointers.
//! - No panic crosses the C ABI, since every entry point runs inside [`guard`].

mod hooks;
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
