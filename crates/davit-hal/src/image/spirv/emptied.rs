//! Finding OpenMP kernels that LLVM's optimizer has emptied.
//!
//! clang 22 calls the body of a `teams` or `parallel` construct with the wrong calling convention, so the
//! optimizer drops the call. A serial region may be empty by right, and so may any in an image that has a
//! device runtime.

use std::collections::HashMap;

use davit_llvm::environment::{DeviceEnvironment, KernelEnvironment};

use super::codes::Op;
use crate::{Error, ErrorKind, Result};

/// Positions in the first member of a kernel environment.
const MODE: usize = 2;
const MIN_TEAMS: usize = 5;
const GENERIC: u32 = 1;
const NO_TEAMS: u32 = u32::MAX;

/// What the parser has seen of a module.
#[derive(Default)]
pub(super) struct Evidence {
    /// The operands of each constant: a number, or the ids of its members.
    constants: HashMap<u32, Vec<u32>>,
    /// By the variable's name.
    initializers: HashMap<String, Option<u32>>,
}

/// Whether an instruction leaves a function empty.
pub(super) fn does_nothing(opcode: Op) -> bool {
    [Op::Label, Op::Return, Op::Unreachable, Op::Branch, Op::Line, Op::NoLine].contains(&opcode)
}

impl Evidence {
    pub(super) fn note_constant(&mut self, id: u32, operands: &[u32]) {
        self.constants.insert(id, operands[..operands.len().min(MIN_TEAMS + 1)].into());
    }

    pub(super) fn note_variable(&mut self, name: &str, initializer: Option<u32>) {
        self.initializers.insert(name.into(), initializer);
    }

    /// Refuses an empty kernel that cannot have been written so.
    pub(super) fn check_empty(&self, kernel: &str) -> Result<()> {
        let part = |id: u32, index: usize| self.constants.get(&id)?.get(index).copied();
        let environment =
            self.initializers.get(&KernelEnvironment::symbol(kernel)).copied().flatten();
        let Some(configuration) = environment.and_then(|id| part(id, 0)) else { return Ok(()) };
        // A zero is a constant with no operand.
        let field = |index| part(configuration, index).and_then(|id| part(id, 0)).unwrap_or(0);
        if field(MODE) == GENERIC && field(MIN_TEAMS) == NO_TEAMS
            || self.initializers.contains_key(DeviceEnvironment::SYMBOL)
        {
            return Ok(());
        }
        let message = format!(
            "the compiler has emptied the kernel `{kernel}`, as it does with a parallel region for SPIR-V; build with `davit cc --offload-arch=spirv64`"
        );
        Err(Error::new(ErrorKind::IncompatibleImage, message))
    }
}
