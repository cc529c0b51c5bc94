//! Fitting a module to a driver, chiefly so that it can find variables and functions by name.
//!
//! The kernels compute what they did. An exported variable also
//! cannot be folded into its initial value, which would hide the host's writes to it.

use super::Module;
use super::codes::*;

/// Stores the address of each of [`Module::variables`], in order, through its one parameter.
pub(crate) const ADDRESS_KERNEL: &str = "__davit_addresses";

/// What a driver can do.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    /// If not, the module gets an [`ADDRESS_KERNEL`].
    pub(crate) finds_variables: bool,
    pub(crate) finds_functions: bool,
    /// Whether some of a sub-group's work-items can vote without the others.
    pub(crate) has_lockstep: bool,
}

/// Instructions to put at the end of each section.
#[derive(Default)]
struct Additions {
    capabilities: Vec<u32>,
    extensions: Vec<u32>,
    entry_points: Vec<u32>,
    annotations: Vec<u32>,
    globals: Vec<u32>,
    functions: Vec<u32>,
    bound: u32,
}

pub(super) fn emit(section: &mut Vec<u32>, opcode: Op, operands: &[u32]) {
    section.push((operands.len() as u32 + 1) << 16 | opcode as u32);
    section.extend(operands);
}

fn string(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() / 4 * 4 + 4, 0);
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

impl Additions {
    fn new_id(&mut self) -> u32 {
        self.bound += 1;
        self.bound - 1
    }

    fn declare_type(&mut self, opcode: Op, operands: &[u32]) -> u32 {
        let id = self.new_id();
        emit(&mut self.globals, opcode, &[&[id], operands].concat());
        id
    }

    fn require(&mut self, module: &Module, capability: Capability) {
        if !module.capabilities.contains(&capability) {
            emit(&mut self.capabilities, Op::Capability, &[capability as u32]);
        }
    }
}

impl Module {
    /// The module as a driver with these abilities should get it.
    pub(crate) fn for_driver(&self, driver: Abilities) -> Vec<u8> {
        let mut new = Additions { bound: self.words[BOUND_WORD], ..Additions::default() };
        self.export_variables(&mut new);
        if !driver.finds_variables && self.lacks_address_kernel() {
            self.add_address_kernel(&mut new);
        }
        if driver.finds_functions {
            self.mark_functions(&mut new);
        }
        let (old, ends) = (&self.words, &self.sections);
        let mut words = [
            &old[..ends.capabilities],
            &new.capabilities,
            &new.extensions,
            &old[ends.capabilities..ends.memory_model],
            &new.entry_points,
            &old[ends.memory_model..ends.annotations],
            &new.annotations,
            &old[ends.annotations..ends.globals],
            &new.globals,
            &old[ends.globals..],
            &new.functions,
        ]
        .concat();
        words[BOUND_WORD] = new.bound;
        if !driver.has_lockstep && !self.lane_scopes.is_empty() {
            words = self.without_shared_ports(&words);
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn lacks_address_kernel(&self) -> bool {
        !self.variables.is_empty() && !self.kernels.contains_key(ADDRESS_KERNEL)
    }

    /// The most ids that rewriting adds.
    pub(super) fn added_ids(&self) -> usize {
        if self.lacks_address_kernel() { 7 + 3 * self.variables.len() } else { 0 }
    }

    /// Narrows the RPC client's scope to one work-item. Its votes are then never reached, but must
    /// go, since PoCL splits a kernel at each of them all the same.
    fn without_shared_ports(&self, words: &[u32]) -> Vec<u32> {
        let (header, mut rest) = words.split_at(HEADER_WORDS);
        let mut kept = header.to_vec();
        while let Some(first) = rest.first()
            && let Some(instruction @ [_, operands @ ..]) = rest.split_off(..(first >> 16) as usize)
        {
            match (opcode_of(*first).unwrap_or(Op::Nop), operands) {
                (Op::SpecConstant, &[of_type, id, _]) if self.lane_scopes.contains(&id) => {
                    emit(&mut kept, Op::SpecConstant, &[of_type, id, SCOPE_INVOCATION]);
                }
                (
                    Op::GroupNonUniformBallot | Op::GroupNonUniformShuffle,
                    &[of_type, id, scope, ..],
                ) if self.lane_scopes.contains(&scope) => {
                    emit(&mut kept, Op::Undef, &[of_type, id]);
                }
                _ => kept.extend(instruction),
            }
        }
        kept
    }

    fn export_variables(&self, new: &mut Additions) {
        for variable in self.variables.iter().filter(|variable| !variable.exported) {
            let head = [variable.id, Decoration::LinkageAttributes as u32];
            let operands = [&head[..], &string(&variable.name), &[LINKAGE_EXPORT]].concat();
            emit(&mut new.annotations, Op::Decorate, &operands);
        }
        if !new.annotations.is_empty() {
            new.require(self, Capability::Linkage);
        }
    }

    /// Drivers keep an address only for a function that is marked as called through one.
    fn mark_functions(&self, new: &mut Additions) {
        let calls_indirectly = self.capabilities.contains(&Capability::FunctionPointersINTEL);
        let before = new.annotations.len();
        for function in &self.functions {
            if !function.is_marked && (function.is_plain || calls_indirectly) {
                let operands = [function.id, Decoration::ReferencedIndirectlyINTEL as u32];
                emit(&mut new.annotations, Op::Decorate, &operands);
            }
        }
        if new.annotations.len() > before {
            new.require(self, Capability::IndirectReferencesINTEL);
            emit(&mut new.extensions, Op::Extension, &string("SPV_INTEL_function_pointers"));
        }
    }

    fn add_address_kernel(&self, new: &mut Additions) {
        new.require(self, Capability::Int64);
        let void = self.void.unwrap_or_else(|| new.declare_type(Op::TypeVoid, &[]));
        let word = self.word.unwrap_or_else(|| new.declare_type(Op::TypeInt, &[64, 0]));
        // A pointer type may be declared twice, and a new one makes the function type new too.
        let pointer =
            new.declare_type(Op::TypePointer, &[StorageClass::CrossWorkgroup as u32, word]);
        let function_type = new.declare_type(Op::TypeFunction, &[void, pointer]);
        let [kernel, table, label] = [(); 3].map(|()| new.new_id());

        let mut entry = [&[EXECUTION_MODEL_KERNEL, kernel][..], &string(ADDRESS_KERNEL)].concat();
        if self.words[VERSION_WORD] >= VERSION_1_4 {
            entry.extend(self.variables.iter().map(|variable| variable.id));
        }
        emit(&mut new.entry_points, Op::EntryPoint, &entry);
        emit(&mut new.functions, Op::Function, &[void, kernel, 0, function_type]);
        emit(&mut new.functions, Op::FunctionParameter, &[pointer, table]);
        emit(&mut new.functions, Op::Label, &[label]);
        for (index, variable) in (0..).zip(&self.variables) {
            let [offset, slot, address] = [(); 3].map(|()| new.new_id());
            emit(&mut new.globals, Op::Constant, &[word, offset, index, 0]);
            let code = &mut new.functions;
            emit(code, Op::InBoundsPtrAccessChain, &[pointer, slot, table, offset]);
            emit(code, Op::ConvertPtrToU, &[word, address, variable.id]);
            emit(code, Op::Store, &[slot, address]);
        }
        emit(&mut new.functions, Op::Return, &[]);
        emit(&mut new.functions, Op::FunctionEnd, &[]);
    }
}
