//! liboffload's `ol*` interface.
//!
//! `llvm22` lists that release's signatures; every call goes from there through [`call`] to a
//! function that knows no signature. A release whose signatures differ needs only its own list and
//! export file. Pointers arrive as the types of `abi`, which only a C caller can make, and are
//! trusted as far as the header says. No table lock is held across a wait or a callback.

mod abi;
mod devices;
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

/// The way in for every entry point: the check for `olInit`, the panic guard and the trace.
#[inline(always)]
fn call(
    name: &'static str,
    arguments: &[(&'static str, &dyn Debug)],
    location: In<Location>,
    body: impl FnOnce() -> Outcome,
) -> *const RawError {
    let outcome = crate::guard(
        || Code::Unknown.fail("davit has a bug; its message is on standard error"),
        || {
            if name != "olInit" {
                session::require_started()?;
            }
            profile::call(name, location, body)
        },
    );
    if trace::is_on() {
        crate::guard(|| (), || trace::print(name, arguments, location, &outcome));
    }
    outcome.map_or_else(failure::publish, |()| std::ptr::null())
}
