//! liboffload's `ol*` interface.
//!
//! `llvm22` lists that release's signatures, and `llvm23` those that differ. Every call goes from there
//! through [`call`] to the function that does the work, so another release needs only another list and
//! export file. Pointers arrive as the types of `abi`, which only a C caller can make, and are
//! trusted as far as the header says. No table lock is held across a wait or a callback.

mod abi;
mod devices;
mod enums;
mod failure;
mod info;
mod launches;
mod llvm22;
mod llvm23;
mod memory;
mod profile;
mod programs;
mod queues;
mod ranges;
mod rival;
mod rpc;
mod session;
mod trace;

use std::fmt::Debug;

use abi::{In, Location};
use failure::{Code, Outcome, RawError};

/// Exports each function and its `WithCodeLoc` twin, behind a prefix, as calls of one class. The
/// function after `=>` is given the arguments, after any that are in brackets.
macro_rules! entry_points {
    ($prefix:literal, $class:path: $($name:ident($($parameter:ident: $type:ty),*) => $body:path $([$first:path])?;)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            extern "C" fn plain($($parameter: $type),*) -> *const RawError {
                located($($parameter,)* In::NULL)
            }

            #[unsafe(export_name = concat!($prefix, stringify!($name), "WithCodeLoc"))]
            extern "C" fn located($($parameter: $type,)* location: In<Location>) -> *const RawError {
                let body = || $body($($first,)? $($parameter),*);
                call(stringify!($name), $class, &[$((stringify!($parameter), &$parameter)),*], location, body)
            }
        };
    )*};
}

use entry_points;

/// How [`call`] treats an entry point.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// `olInit`, the only one that may be called before `olInit`.
    Init,
    /// It only looks something up, so profiles leave it out.
    Query,
    /// Any other.
    Work,
}

/// The way in for every entry point: the check for `olInit`, the panic guard and the trace.
#[inline(always)]
fn call(
    name: &'static str,
    class: Class,
    arguments: &[(&'static str, &dyn Debug)],
    location: In<Location>,
    body: impl FnOnce() -> Outcome,
) -> *const RawError {
    let outcome = crate::guard(
        || Code::Unknown.fail("davit has a bug; its message is on standard error"),
        || {
            if class != Class::Init {
                session::require_started()?;
            }
            if class == Class::Query { body() } else { profile::call(name, location, body) }
        },
    );
    if trace::is_on() {
        crate::guard(|| (), || trace::print(name, arguments, location, &outcome));
    }
    outcome.map_or_else(failure::publish, |()| std::ptr::null())
}
