//! The decoded form of a function, which is what the interpreter runs.
//!
//! One PTX instruction becomes one or a few [`Op`]s. The decoder upholds what the interpreter's
//! `unsafe` code relies on: every operand lies inside [`Function::chunks`] or
//! [`Function::literals`], no result is a literal, and a [`Kind::Vector`] op has operands of the
//! classes that its routine takes.

use std::collections::HashMap;

use davit_access::Atomicity;

use crate::link::Symbol;
use crate::math::Operation;
use crate::math::integer::IntegerOp;
use crate::math::vector::RowFunction;
use crate::registers::{Chunk, Mask, Operand};
use crate::syntax::statement::Point;
use crate::types::Type;

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub kind: Kind,
    /// The op runs in the lanes of `guard ^ inversion`.
    pub guard: Operand,
    pub inversion: Mask,
    /// Meaningless for kinds that give no result.
    pub result: Operand,
    pub operands: [Operand; 4],
}

impl Op {
    pub fn unguarded(kind: Kind) -> Self {
        let (result, operands) = (Operand::ZERO, [Operand::ZERO; 4]);
        Self { kind, guard: Operand::FALSE, inversion: Mask::MAX, result, operands }
    }

    pub fn is_guarded(&self) -> bool {
        (self.guard, self.inversion) != (Operand::FALSE, Mask::MAX)
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Kind {
    Vector(RowFunction),
    /// An operation that is done lane by lane.
    Scalar(Operation),
    /// A function of two predicates. Bit `2 * a + b` of the table is its result.
    Logic(u8),
    Special(Special),
    /// The local address of this offset in the frame.
    FrameAddress(u64),
    /// The address is the first operand, for these three.
    Load(Memory),
    Store(Memory),
    /// The operation gets the old value, and the other operands.
    Atomic(Memory, Operation),
    /// Reads a parameter at this offset in the frame.
    LoadSlot(u32, Type),
    StoreSlot(u32, Type),
    Fence(Atomicity),
    Sleep,
    /// `alloca`, with this alignment.
    Allocate(u32),
    SaveStack,
    RestoreStack,
    Jump(u32),
    Control(Control),
}

/// The ops that end a group's run, so that the warp chooses again which lanes go next.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    /// An index into [`Function::jump_tables`].
    JumpTable(u32),
    /// An index into [`Function::calls`].
    Call(u32),
    Return,
    Exit,
    Trap,
    /// The operands are the barrier's number, the count of threads or else 0, and a predicate.
    Barrier {
        action: BarrierAction,
        is_aligned: bool,
    },
    /// The last operand is the mask of members. Some also give a predicate.
    Collective {
        op: Collective,
        predicate: Option<Operand>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierAction {
    Arrive,
    Wait,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// `bar.warp.sync`.
    Meet,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    VoteAll,
    VoteAny,
    VoteUniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(IntegerOp, Type),
}

/// The special registers that are not constants. An index picks `x`, `y` or `z`.
#[derive(Clone, Copy, Debug)]
pub enum Special {
    Thread(u8),
    BlockShape(u8),
    Block(u8),
    GridShape(u8),
    Lane,
    Warp,
    /// `%lanemask_*`: the lanes that compare to this one in these ways, as in `Comparison`.
    LaneMask(u8),
    ActiveMask,
    /// The bits of the clock from `shift` up.
    Clock {
        shift: u8,
    },
    DynamicSharedBytes,
    TotalSharedBytes,
}

/// What kind of address an access has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Generic,
    /// Constant memory too.
    Global,
    Shared,
    Local,
    /// The kernel's parameters.
    Parameter,
}

#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub offset: i32,
    pub addressing: Addressing,
    pub ty: Type,
    /// The type's size. In the first element of a vector, the whole vector's size.
    pub align: u8,
    /// Whether it is part of a 32-bit compare-and-swap loop. Compilers make atomic operations on
    /// bytes and shorts from those, so the word may reach past either end of the object.
    pub may_overhang: bool,
    /// A volatile access counts as a relaxed atomic one, as in PTX's memory model.
    pub atomicity: Option<Atomicity>,
}

/// A range of a frame, or of a kernel's parameters.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub offset: u32,
    pub bytes: u32,
}

#[derive(Debug)]
pub struct Call {
    /// `None` if the op's first operand has the address.
    pub callee: Option<usize>,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// Where an op comes from.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub ptx_line: u32,
    /// An index into [`Function::marks`].
    pub mark: Option<u32>,
}

/// A `.loc` directive.
#[derive(Debug)]
pub struct Mark {
    pub point: Point,
    /// The label of the name of the inlined function.
    pub function: Option<Box<str>>,
    /// The earlier mark at which that function was inlined.
    pub inlined_at: Option<u32>,
}

#[derive(Default)]
pub struct Function {
    /// Its index among the module's symbols.
    pub index: usize,
    /// Its last op is never followed by another.
    pub code: Vec<Op>,
    pub positions: Vec<Position>,
    pub marks: Vec<Mark>,
    pub literals: Vec<Chunk>,
    /// The size of its registers.
    pub chunks: usize,
    pub frame_bytes: u32,
    pub frame_align: u32,
    /// The variables in its frame whose addresses the code can have.
    pub locals: Vec<(Box<str>, Slot)>,
    /// For a register that can point into only one of the variables that share a `.local` array, that one.
    pub pointees: HashMap<Operand, Slot>,
    /// In the frame, where each slot starts at a multiple of 8; but a kernel has its own block.
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    pub calls: Vec<Call>,
    pub jump_tables: Vec<Vec<u32>>,
    /// The symbols that it names.
    pub references: Vec<Symbol>,
}

impl Function {
    /// The value of a wide literal.
    pub fn literal(&self, operand: Operand) -> u64 {
        let Chunk([low, high, ..]) = self.literals[operand.chunk()];
        u64::from(high) << 32 | u64::from(low)
    }
}
