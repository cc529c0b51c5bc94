//! One pass over a module's instructions. The specification fixes their order: decorations come
//! before types, and types before functions.

use std::collections::{HashMap, HashSet};

use super::codes::*;
use super::emptied::{Evidence, does_nothing};
use super::grammar::Ids;
use super::signature::Passing;
use super::types::{Layout, Types};
use super::{Function, LANES_CONSTANT, Module, Signature, Variable};
use crate::image::elf::damaged;
use crate::{Error, ErrorKind, Result};

/// The specification's limit on ids.
const MAX_BOUND: u32 = 0x3f_ffff;
/// Rewriting lists the variables in one instruction, and a name in another. Each has 65,535 words.
const MAX_VARIABLES: usize = 65_000;
const MAX_NAME_BYTES: usize = 250_000;

#[derive(Clone, Default)]
struct Decorations {
    packed: bool,
    constant: bool,
    by_value: bool,
    referenced_indirectly: bool,
    alignment: Option<usize>,
    linkage: Option<(String, u32)>,
}

/// The function whose instructions are being read.
struct Body {
    id: u32,
    signature: Signature,
    is_plain: bool,
    is_empty: bool,
}

#[derive(Default)]
struct Parser {
    module: Module,
    /// Whether `spirv-link` wrote the module.
    is_linked: bool,
    types: Types,
    names: HashMap<u32, String>,
    decorations: HashMap<u32, Decorations>,
    entry_points: Vec<(u32, String)>,
    group_sizes: HashMap<u32, [u32; 3]>,
    /// Built-in variables and local memory.
    group_variables: HashSet<u32>,
    /// Variables that are not constant, and the values that hold their addresses.
    leading_to_variables: HashSet<u32>,
    taken_names: HashSet<String>,
    body: Option<Body>,
    signatures: HashMap<u32, Signature>,
    empty_functions: HashSet<u32>,
    evidence: Evidence,
}

impl Module {
    /// Reads an image that begins with SPIR-V's magic number.
    pub(crate) fn parse(image: &[u8]) -> Result<Self> {
        let (words, rest) = image.as_chunks();
        if !rest.is_empty() || words.len() < HEADER_WORDS {
            return Err(damaged(format!("{} bytes are not a whole SPIR-V module", image.len())));
        }
        let words: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
        let (version, bound) = (words[VERSION_WORD], words[BOUND_WORD]);
        if version & !0xff00 != 0x1_0000 || !(1..=MAX_BOUND).contains(&bound) || words[4] != 0 {
            return Err(damaged("its SPIR-V header is not valid"));
        }
        let mut parser = Parser {
            is_linked: words[GENERATOR_WORD] >> 16 == GENERATOR_LINKER,
            ..Parser::default()
        };
        let (mut ids, mut at) = (Ids::new(bound), HEADER_WORDS);
        while let Some(first) = words.get(at) {
            let end = at + (first >> 16) as usize;
            let malformed = || {
                damaged(format!("the SPIR-V instruction at byte {} is cut or malformed", 4 * at))
            };
            let opcode = opcode_of(*first).ok_or_else(malformed)?;
            let operands = words.get(at + 1..end).ok_or_else(malformed)?;
            if opcode == Op::MemoryModel {
                check_model(operands)?;
            }
            ids.check(opcode, operands).ok_or_else(malformed)?;
            parser.note_section(opcode, at, end);
            parser.read(opcode, operands).ok_or_else(malformed)?;
            at = end;
        }
        if let Some(id) = ids.undefined() {
            return Err(damaged(format!(
                "the SPIR-V module is cut or malformed: %{id} is undefined"
            )));
        }
        parser.finish(words)
    }
}

fn check_model(operands: &[u32]) -> Result<()> {
    let what = match *operands {
        [ADDRESSING_PHYSICAL_64, MEMORY_MODEL_OPENCL] => return Ok(()),
        [_, MEMORY_MODEL_OPENCL] => "SPIR-V with 32-bit addresses; build it for spirv64",
        _ => "a SPIR-V shader; devices run OpenCL-style kernels, built for spirv64",
    };
    Err(Error::new(ErrorKind::IncompatibleImage, format!("the image is {what}")))
}

/// Refuses a module that would not be valid once it is rewritten.
fn check_limits(module: &Module, bound: u32) -> Result<()> {
    let variables = &module.variables;
    let longest_name = variables.iter().map(|variable| variable.name.len()).max().unwrap_or(0);
    let ids = bound as usize + module.added_ids();
    let amounts = [
        (variables.len(), "named variables", MAX_VARIABLES),
        (longest_name, "bytes in a variable's name", MAX_NAME_BYTES),
        (ids, "ids, with those that davit adds", MAX_BOUND as usize),
    ];
    let excess = amounts.into_iter().find(|(amount, _, limit)| amount > limit);
    excess.map_or(Ok(()), |(amount, what, limit)| {
        let message = format!("the SPIR-V module has {amount} {what}; the limit is {limit}");
        Err(Error::new(ErrorKind::InvalidImage, message))
    })
}

/// A string operand, and the operands after it.
fn string(operands: &[u32]) -> Option<(String, &[u32])> {
    let bytes = operands.iter().flat_map(|word| word.to_le_bytes());
    let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    Some((String::from_utf8_lossy(&bytes).into_owned(), operands.get(bytes.len() / 4 + 1..)?))
}

impl Parser {
    fn note_section(&mut self, opcode: Op, start: usize, end: usize) {
        let sections = &mut self.module.sections;
        match opcode {
            Op::Capability => sections.capabilities = end,
            Op::MemoryModel => sections.memory_model = end,
            Op::Function if sections.globals == 0 => sections.globals = start,
            _ if TYPES.contains(&opcode) && sections.annotations == 0 => {
                sections.annotations = start;
            }
            _ => {}
        }
    }

    /// `None` if the instruction is malformed or out of place.
    fn read(&mut self, opcode: Op, operands: &[u32]) -> Option<()> {
        if self.body.is_some() {
            return self.read_in_body(opcode, operands);
        }
        let is_declaration = TYPES.contains(&opcode) || opcode == Op::Variable;
        match (opcode, operands) {
            _ if is_declaration && self.module.sections.globals != 0 => return None,
            (Op::Capability, &[capability]) => {
                self.module.capabilities.extend(Capability::from_u32(capability))
            }
            (Op::Name, [id, name @ ..]) => drop(self.names.insert(*id, string(name)?.0)),
            (Op::EntryPoint, [EXECUTION_MODEL_KERNEL, id, name @ ..]) => {
                self.entry_points.push((*id, string(name)?.0));
            }
            (Op::ExecutionMode, &[id, MODE_LOCAL_SIZE, x, y, z]) => {
                self.group_sizes.insert(id, [x, y, z]);
            }
            (Op::Decorate, [id, kind, values @ ..]) => self.decorate(*id, *kind, values)?,
            (Op::GroupDecorate, [group, targets @ ..]) => {
                let shared = self.decorations.get(group).cloned().unwrap_or_default();
                for target in targets {
                    let own = self.decorations.entry(*target).or_default();
                    own.packed |= shared.packed;
                    own.by_value |= shared.by_value;
                    own.alignment = own.alignment.or(shared.alignment);
                }
            }
            (Op::Constant, [_, id, value @ ..]) => {
                self.types.define_constant(*id, value);
                self.evidence.note_constant(*id, value);
            }
            (_, [id, rest @ ..]) if TYPES.contains(&opcode) => {
                match (opcode, rest) {
                    (Op::TypeVoid, _) => self.module.void = Some(*id),
                    (Op::TypeInt, [64, 0]) => self.module.word = Some(*id),
                    _ => {}
                }
                let packed = self.decorations.get(id).is_some_and(|own| own.packed);
                self.types.define(opcode, *id, rest, packed);
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, [_, id, parts @ ..])
            | (Op::SpecConstantOp, [_, id, _, parts @ ..]) => {
                self.evidence.note_constant(*id, parts);
                let is_leading = self.leads_to_variable(parts);
                self.leading_to_variables.extend(is_leading.then_some(*id));
            }
            (Op::Variable, [pointer, id, storage, initializer @ ..]) => {
                self.define_variable(*id, *pointer, *storage, initializer);
            }
            (Op::Function, [_, id, _, _]) => {
                let signature = Signature::default();
                self.body = Some(Body { id: *id, signature, is_plain: true, is_empty: true });
            }
            (Op::EntryPoint | Op::FunctionParameter | Op::FunctionEnd | Op::Label, _) => {
                return None;
            }
            _ => {}
        }
        Some(())
    }

    fn decorate(&mut self, id: u32, kind: u32, values: &[u32]) -> Option<()> {
        let own = self.decorations.entry(id).or_default();
        let Some(kind) = Decoration::from_u32(kind) else { return Some(()) };
        match (kind, values) {
            (Decoration::SpecId, [LANES_CONSTANT]) => self.module.lane_scopes.push(id),
            (Decoration::Constant, _) => own.constant = true,
            (Decoration::CPacked, _) => own.packed = true,
            (Decoration::FuncParamAttr, [ATTRIBUTE_BY_VALUE]) => own.by_value = true,
            (Decoration::ReferencedIndirectlyINTEL, _) => own.referenced_indirectly = true,
            (Decoration::Alignment, &[bytes]) if bytes.is_power_of_two() => {
                own.alignment = Some(bytes as usize);
            }
            (Decoration::LinkageAttributes, _) => {
                let (name, rest) = string(values)?;
                own.linkage = Some((name, *rest.first()?));
            }
            _ => {}
        }
        Some(())
    }

    fn leads_to_variable(&self, values: &[u32]) -> bool {
        values.iter().any(|value| self.leading_to_variables.contains(value))
    }

    fn define_variable(&mut self, id: u32, pointer: u32, storage: u32, initializer: &[u32]) {
        if storage != StorageClass::CrossWorkgroup as u32
            && storage != StorageClass::UniformConstant as u32
        {
            self.group_variables.insert(id);
            return;
        }
        let is_constant = storage == StorageClass::UniformConstant as u32
            || self.decorations.get(&id).is_some_and(|own| own.constant);
        let is_constant_with_address = is_constant && self.leads_to_variable(initializer);
        self.leading_to_variables.extend((!is_constant || is_constant_with_address).then_some(id));
        let is_executable =
            self.is_linked && !self.module.capabilities.contains(&Capability::Linkage);
        let linkage = self.decorations.get(&id).and_then(|own| own.linkage.as_ref());
        let name = match linkage {
            Some((name, kind)) if *kind != LINKAGE_IMPORT => Some(name),
            None if is_executable => self.names.get(&id),
            _ => None,
        };
        let layout = self.types.pointer(pointer).and_then(|p| self.types.layout(p.pointee));
        if let (Some(name), Some(Layout { bytes, .. })) = (name, layout)
            && name.starts_with(|first| first != '.')
            && self.taken_names.insert(name.clone())
        {
            self.evidence.note_variable(name, initializer.first().copied());
            let (name, exported) = (name.clone(), linkage.is_some());
            self.module.variables.push(Variable {
                name,
                bytes,
                is_constant_with_address,
                id,
                exported,
            });
        }
    }

    fn read_in_body(&mut self, opcode: Op, operands: &[u32]) -> Option<()> {
        match (opcode, operands) {
            (Op::FunctionParameter, &[type_id, id]) => {
                let (passing, layout) = self.parameter(type_id, id);
                self.body.as_mut()?.signature.push(passing, layout);
            }
            (Op::FunctionEnd, []) => {
                let Body { id, signature, is_plain, is_empty } = self.body.take()?;
                self.empty_functions.extend(is_empty.then_some(id));
                self.signatures.insert(id, signature);
                if let Some(own) = self.decorations.get(&id)
                    && let Some((name, kind)) = &own.linkage
                    && *kind != LINKAGE_IMPORT
                {
                    let (name, is_marked) = (name.clone(), own.referenced_indirectly);
                    self.module.functions.push(Function { name, id, is_plain, is_marked });
                }
            }
            (Op::Function | Op::FunctionParameter | Op::FunctionEnd, _) => return None,
            _ => {
                // A literal that equals such an id errs on the safe side.
                let body = self.body.as_mut()?;
                body.is_empty &= does_nothing(opcode);
                body.is_plain = body.is_plain
                    && ![Op::FunctionCall, Op::ControlBarrier].contains(&opcode)
                    && !COLLECTIVES.iter().any(|range| range.contains(&opcode))
                    && !operands.iter().any(|word| self.group_variables.contains(word));
            }
        }
        Some(())
    }

    fn parameter(&self, type_id: u32, id: u32) -> (Passing, Option<Layout>) {
        let own = self.decorations.get(&id);
        match self.types.pointer(type_id) {
            None => (Passing::Bytes, self.types.layout(type_id)),
            Some(pointer) if own.is_some_and(|own| own.by_value) => {
                // The type alone shows neither `aligned` nor the alignment of a partly packed struct.
                let stated = own.and_then(|own| own.alignment);
                let layout = self.types.layout(pointer.pointee);
                (Passing::Bytes, layout.map(|l| Layout { align: stated.unwrap_or(l.align), ..l }))
            }
            Some(pointer) => match StorageClass::from_u32(pointer.storage) {
                Some(StorageClass::Workgroup) => {
                    (Passing::Local, Some(Layout { bytes: 0, align: 1 }))
                }
                _ => (Passing::Address, Some(Layout::POINTER)),
            },
        }
    }

    fn finish(self, words: Vec<u32>) -> Result<Module> {
        let Self { mut module, signatures, .. } = self;
        if self.body.is_some() {
            return Err(damaged("the SPIR-V module ends in the middle of a function"));
        }
        let sections = &mut module.sections;
        if sections.globals == 0 {
            sections.globals = words.len();
        }
        let ends = [sections.capabilities, sections.memory_model, sections.annotations];
        if ends.contains(&0) || !ends.is_sorted() || sections.annotations > sections.globals {
            return Err(damaged("sections of the SPIR-V module are missing or out of order"));
        }
        for (id, name) in self.entry_points {
            let mut signature = signatures.get(&id).cloned().ok_or_else(|| {
                damaged(format!("the SPIR-V entry point `{name}` is not a function"))
            })?;
            if self.empty_functions.contains(&id) {
                self.evidence.check_empty(&name)?;
            }
            signature.required_group_size = self.group_sizes.get(&id).copied();
            module.kernels.insert(name, signature);
        }
        check_limits(&module, words[BOUND_WORD])?;
        // Compilers export the body of each kernel beside it.
        module.functions.retain(|function| {
            let name = function.name.trim_start_matches("__clang_ocl_kern_imp_");
            !module.kernels.contains_key(name)
        });
        Ok(Module { words, ..module })
    }
}
