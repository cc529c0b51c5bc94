//! The operands of the instructions that kernels use, and the check of every id against them.
//!
//! `rspirv` has the whole grammar, but as tables of pointers, which the system loader would relocate
//! at the start of every program.

use super::codes::{Op, TYPES};

/// One letter for each operand: `t` a type, `r` the id that the instruction defines, `i` any id, and
/// `l` a literal. After them, `*` allows any number of ids, and `?` anything.
fn operands_of(opcode: Op) -> &'static [u8] {
    use Op::*;
    let is_in = |first, last| (first..=last).contains(&opcode);
    match opcode {
        // Debug information, modes and decorations.
        Name | MemberName | ExecutionMode | Decorate | MemberDecorate => b"il?",
        String | ExtInstImport => b"rl?",
        Line => b"ill",
        MemoryModel => b"ll",
        EntryPoint => b"lil?",
        Capability => b"l",
        GroupDecorate => b"i*",
        // Types. A pointer's may be used before it is defined.
        TypeVoid | TypeBool | DecorationGroup | Label => b"r",
        TypeInt => b"rll",
        TypeFloat => b"rl?",
        TypeVector => b"rtl",
        TypeArray => b"rii",
        TypeStruct => b"r*",
        TypePointer => b"rli",
        TypeFunction => b"ri*",
        TypeForwardPointer => b"il",
        // Constants and functions.
        Undef | ConstantTrue | ConstantFalse | ConstantNull | FunctionParameter => b"tr",
        SpecConstantTrue | SpecConstantFalse => b"tr",
        Constant | SpecConstant | SpecConstantOp => b"trl?",
        ConstantComposite | SpecConstantComposite | CompositeConstruct => b"tr*",
        Function => b"trlt",
        ExtInst => b"tril?",
        FunctionCall | Phi => b"tri*",
        // Memory and composites.
        AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => b"tri*",
        Variable => b"trl*",
        Load | CompositeExtract => b"tri?",
        Store | CopyMemory => b"ii?",
        CopyMemorySized => b"iii?",
        VectorShuffle | CompositeInsert => b"trii?",
        // Conversions, arithmetic, comparisons and bits.
        CopyObject | Bitcast | SNegate | FNegate | LogicalNot | Not | BitReverse | BitCount => {
            b"tri"
        }
        _ if is_in(ConvertFToU, GenericCastToPtr) || is_in(Any, SignBitSet) => b"tri",
        VectorExtractDynamic | PtrEqual | PtrNotEqual | PtrDiff => b"trii",
        _ if is_in(IAdd, SMulExtended) || is_in(LessOrGreater, LogicalAnd) => b"trii",
        _ if is_in(IEqual, BitwiseAnd) => b"trii",
        VectorInsertDynamic | Select | BitFieldSExtract | BitFieldUExtract => b"triii",
        // Barriers and atomics.
        ControlBarrier => b"iii",
        MemoryBarrier => b"ii",
        AtomicLoad | AtomicIIncrement | AtomicIDecrement => b"triii",
        AtomicStore => b"iiii",
        _ if opcode == AtomicExchange || is_in(AtomicIAdd, AtomicXor) => b"triiii",
        AtomicCompareExchange | AtomicCompareExchangeWeak => b"triiiiii",
        // Control flow.
        FunctionEnd | Return | Unreachable | NoLine => b"",
        LoopMerge | BranchConditional | Switch => b"ii?",
        SelectionMerge | LifetimeStart | LifetimeStop => b"il",
        Branch | ReturnValue => b"i",
        _ => UNCHECKED,
    }
}

const UNCHECKED: &[u8] = b"?";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Id {
    Unseen,
    Used,
    /// Where an instruction that is not checked would have its result.
    PerhapsDefined,
    Type,
    Value,
}

pub(super) struct Ids(Vec<Id>);

impl Ids {
    pub(super) fn new(bound: u32) -> Self {
        Self(vec![Id::Unseen; bound as usize])
    }

    /// `None` if the operands are not what the instruction takes.
    pub(super) fn check(&mut self, opcode: Op, operands: &[u32]) -> Option<()> {
        let shape = operands_of(opcode);
        if shape == UNCHECKED {
            for &word in operands.iter().take(2) {
                if let Some(id @ (Id::Unseen | Id::Used)) = self.0.get_mut(word as usize) {
                    *id = Id::PerhapsDefined;
                }
            }
        }
        let (fixed, rest) = match shape.split_last() {
            Some((b'*', fixed)) => (fixed, Some(b'i')),
            Some((b'?', fixed)) => (fixed, Some(b'l')),
            _ => (shape, None),
        };
        operands.get(..fixed.len())?;
        for (index, &word) in operands.iter().enumerate() {
            let letter = fixed.get(index).copied().or(rest)?;
            if letter == b'l' {
                continue;
            }
            let id = self.0.get_mut(word as usize).filter(|_| word != 0)?;
            *id = match (letter, *id) {
                (b'r', Id::Type | Id::Value) | (b't', Id::Unseen | Id::Used | Id::Value) => {
                    return None;
                }
                (b'r', _) if TYPES.contains(&opcode) => Id::Type,
                (b'r', _) => Id::Value,
                (_, Id::Unseen) => Id::Used,
                (_, known) => known,
            };
        }
        Some(())
    }

    /// An id that is used and never defined.
    pub(super) fn undefined(&self) -> Option<usize> {
        self.0.iter().position(|id| *id == Id::Used)
    }
}
