//! liboffload's `ol*` interface.
//!
//! `llvm22` lists that release's signatures. Every call goes from there through [`call`] to a
//! function that does not depend on them, so another release's signatures need only another list and
//! export file. Pointers arrive as the types of `abi`, which only a C caller can make, and are
//! trusted as far as the header says. No table lock is held across a wait or a callback.

mod abi;
mod devices;
mod enums;
mod failure;
mod info;
mod llvm22;
mod memory;
mod profile;
mod programs;
mod queues;
mod ranges;
mod rpc;
mod session;
mod trace;

use std::fmt::Debug;

use abi::{In, Location};
use failure::{Code, Outcome, RawError};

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
