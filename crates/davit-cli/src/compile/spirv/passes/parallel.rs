//! Finding the function that a call of the runtime runs as a parallel region.

use std::collections::HashMap;

use super::ir::{Call, Module, global_in};

pub const PARALLEL: &str = "@__kmpc_parallel_60";
/// The position of the region's function among that call's arguments.
pub const BODY: usize = 5;
/// That of the list of what it captures.
pub const CAPTURED: usize = 7;

/// The head of each definition, by its name. They are copies, so that a pass can change the module.
pub struct Heads(HashMap<String, String>);

impl Heads {
    pub fn of(module: &Module) -> Self {
        Self(module.functions.iter().map(|it| (it.name().to_owned(), it.head.clone())).collect())
    }

    /// The head of the body of a `teams` construct, which a kernel calls itself.
    pub fn teams(&self, call: &Call<'_>) -> Option<Call<'_>> {
        Call::of(self.0.get(call.callee).filter(|_| call.callee.contains("_omp_outlined"))?)
    }

    /// The head of the region that a call of [`PARALLEL`] runs.
    pub fn region(&self, call: &Call<'_>) -> Option<Call<'_>> {
        Call::of(self.0.get(global_in(call.arguments.get(BODY)?)?.0)?)
    }
}
