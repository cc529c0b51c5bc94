//! SPIR-V modules: their kernels' signatures and the names that they define.
//!
//! Drivers compile in the caller's process and some end it on a malformed module, so its framing
//! and its references are checked here first. Whether its types agree is the driver's to judge.

mod codes;
mod emptied;
mod grammar;
mod parse;
mod rewrite;
mod signature;
#[cfg(test)]
mod tests;
mod types;

use std::collections::HashMap;

pub(crate) use rewrite::{ADDRESS_KERNEL, Abilities};
pub(crate) use signature::{Signature, Value};

/// The specialization constant that gives `davit/port/spirv.h` the scope of the work-items that
/// share an RPC port.
const LANES_CONSTANT: u32 = 0x6461_7669;

/// What a backend needs to know of a module.
#[derive(Default)]
pub(crate) struct Module {
    words: Vec<u32>,
    /// By the kernel's name.
    pub(crate) kernels: HashMap<String, Signature>,
    /// The global variables that can be asked for by name.
    pub(crate) variables: Vec<Variable>,
    /// The exported functions that are not kernels.
    functions: Vec<Function>,
    capabilities: Vec<codes::Capability>,
    sections: Sections,
    /// The ids of the 64-bit integer type and of `void`, which may be declared only once.
    word: Option<u32>,
    void: Option<u32>,
    /// The specialization constants that `LANES_CONSTANT` sets.
    lane_scopes: Vec<u32>,
}

pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) bytes: usize,
    /// It is a constant, and holds the address of a variable that is not.
    pub(crate) is_constant_with_address: bool,
    id: u32,
    /// Linking an executable strips the exports and leaves only the names.
    exported: bool,
}

struct Function {
    name: String,
    id: u32,
    /// It calls nothing and knows nothing of its work-group, so any driver can give it an address.
    is_plain: bool,
    /// The compiler has already marked it as called through its address.
    is_marked: bool,
}

/// Where sections of the module end, in words.
#[derive(Default)]
struct Sections {
    capabilities: usize,
    memory_model: usize,
    annotations: usize,
    globals: usize,
}

impl Module {
    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.functions.iter().any(|function| function.name == name)
    }
}
