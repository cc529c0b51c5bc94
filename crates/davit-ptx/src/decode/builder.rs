//! The state of decoding one function: allocation of registers, and emission of ops.

use std::collections::HashMap;
use std::fmt::Display;

use super::frame_objects::Definition;
use crate::code::{Function, Kind, Mark, Op, Position, Slot};
use crate::error::{LoadError, LoadErrorKind, Result};
use crate::link::Symbols;
use crate::math::integer::IntegerOp;
use crate::math::{Operation, vector};
use crate::registers::{Chunk, Class, LANES, Mask, Operand};
use crate::syntax::statement::Point;
use crate::types::Type;

/// The most registers, and literals, of one function. It keeps their offsets within 32 bits.
const MAX_CHUNKS: usize = 1 << 20;

/// Truth tables for [`Kind::Logic`].
pub mod logic {
    pub const FIRST: u8 = 0b1100;
    pub const NOT_FIRST: u8 = 0b0011;
    pub const AND: u8 = 0b1000;
    pub const OR: u8 = 0b1110;
    pub const XOR: u8 = 0b0110;
}

/// What a name that is declared in a function stands for.
#[derive(Clone, Debug)]
pub enum Binding<'a> {
    Register(Operand),
    Vector(Vec<Operand>),
    /// A `.local` variable, or a `.param` of a device function or of a call.
    Frame {
        slot: Slot,
        is_parameter: bool,
    },
    KernelParameter(Slot),
    /// An index into the module's variables.
    Static(usize),
    Targets(Vec<&'a str>),
}

/// What one pair of braces declares.
#[derive(Default)]
pub struct Scope<'a> {
    pub id: usize,
    pub names: HashMap<&'a str, Binding<'a>>,
    /// Declarations such as `%r<8>`. Their registers get storage when they are first used.
    pub ranges: Vec<(&'a str, u32, Class)>,
    /// The end of the frame's used part when the scope opened.
    pub frame_start: u32,
}

pub struct Builder<'a> {
    pub symbols: &'a Symbols,
    pub function: Function,
    pub is_kernel: bool,
    pub position: Position,
    pub scopes: Vec<Scope<'a>>,
    /// For each scope that was ever opened, the one around it.
    pub scope_parents: Vec<Option<usize>>,
    /// The op after each label, by its scope and name.
    pub labels: HashMap<(usize, &'a str), u32>,
    /// Until labels are resolved, a jump's target is an index into this: scope, name and line.
    pub label_uses: Vec<(usize, &'a str, u32)>,
    pub frame_end: u32,
    /// Results that are declared as registers, and the slots through which they are returned.
    pub register_results: Vec<(Operand, Slot, Type)>,
    /// The guard and inversion of the instruction in hand.
    pub guard: (Operand, Mask),
    pub definitions: Vec<Definition>,
    first_op: usize,
    literals: HashMap<(u64, Class), Operand>,
    marks: HashMap<Point, u32>,
    /// Registers that live for one instruction, and whether the one in hand uses them.
    temporaries: Vec<(Operand, bool)>,
    next_predicate: u32,
    carry: Option<Operand>,
}

impl<'a> Builder<'a> {
    pub fn new(symbols: &'a Symbols, index: usize) -> Self {
        let literals = vec![Chunk::ZERO; 2];
        Self {
            symbols,
            function: Function { index, literals, frame_align: 16, ..Function::default() },
            is_kernel: symbols.functions[index].is_kernel,
            position: Position { ptx_line: symbols.functions[index].line, mark: None },
            scopes: vec![Scope::default()],
            scope_parents: vec![None],
            labels: HashMap::new(),
            label_uses: Vec::new(),
            frame_end: 0,
            register_results: Vec::new(),
            guard: (Operand::FALSE, Mask::MAX),
            definitions: Vec::new(),
            first_op: 0,
            literals: HashMap::new(),
            marks: HashMap::new(),
            temporaries: Vec::new(),
            next_predicate: 0,
            carry: None,
        }
    }

    pub fn error(&self, kind: LoadErrorKind, cause: impl Display) -> LoadError {
        LoadError::new(kind, self.position.ptx_line, cause.to_string())
    }

    pub fn malformed(&self, cause: impl Display) -> LoadError {
        self.error(LoadErrorKind::Malformed, cause)
    }

    pub fn unsupported(&self, what: impl Display) -> LoadError {
        self.error(LoadErrorKind::Unsupported, format_args!("{what} is not supported"))
    }

    pub fn mark(&mut self, point: Point, function: Option<&str>, inlined_at: Option<Point>) {
        // `inlined_at` names the latest mark of that point, which may itself be inlined.
        let inlined_at = inlined_at.map(|point| match self.marks.get(&point) {
            Some(&known) => known,
            None => self.add_mark(Mark { point, function: None, inlined_at: None }),
        });
        let mark = Mark { point, function: function.map(Box::from), inlined_at };
        self.position.mark = Some(self.add_mark(mark));
    }

    fn add_mark(&mut self, mark: Mark) -> u32 {
        let index = self.function.marks.len() as u32;
        self.marks.insert(mark.point, index);
        self.function.marks.push(mark);
        index
    }

    pub fn register(&mut self, class: Class) -> Operand {
        // Past the limit, offsets may wrap: `end_instruction` then refuses the function.
        let mut offset = (self.function.chunks as u32).wrapping_mul(Chunk::BYTES);
        match class {
            Class::Narrow => self.function.chunks += 1,
            Class::Wide => self.function.chunks += 2,
            // Predicates share a chunk until it is full.
            Class::Predicate => {
                if self.next_predicate.is_multiple_of(Chunk::BYTES) {
                    self.function.chunks += 1;
                } else {
                    offset = self.next_predicate;
                }
                self.next_predicate = offset.wrapping_add(Operand::ALIGN);
            }
        }
        Operand::new(offset, class, false)
    }

    pub fn temporary(&mut self, class: Class) -> Operand {
        let free = self.temporaries.iter_mut().find(|(it, used)| !used && it.class() == class);
        if let Some((operand, is_used)) = free {
            *is_used = true;
            return *operand;
        }
        let operand = self.register(class);
        self.temporaries.push((operand, true));
        operand
    }

    /// The register that holds the carry flag.
    pub fn carry(&mut self) -> Operand {
        let carry = self.carry.unwrap_or_else(|| self.register(Class::Narrow));
        *self.carry.insert(carry)
    }

    pub fn literal(&mut self, bits: u64, class: Class) -> Operand {
        let bank = &mut self.function.literals;
        *self.literals.entry((bits, class)).or_insert_with(|| {
            let offset = (bank.len() as u32).wrapping_mul(Chunk::BYTES);
            let (low, high) = (bits as u32, (bits >> 32) as u32);
            match class {
                Class::Narrow => bank.push(Chunk([low; LANES])),
                Class::Predicate => bank.push(Chunk([(low & 1).wrapping_neg(); LANES])),
                Class::Wide => bank.extend([Chunk(std::array::from_fn(|i| [low, high][i % 2])); 2]),
            }
            Operand::new(offset, class, true)
        })
    }

    pub fn begin_instruction(&mut self) {
        self.guard = (Operand::FALSE, Mask::MAX);
        self.first_op = self.function.code.len();
        self.temporaries.iter_mut().for_each(|it| it.1 = false);
    }

    pub fn end_instruction(&mut self) -> Result<()> {
        // An instruction of several ops may overwrite its own guard before its last op.
        let (guard, first) = (self.guard.0, self.first_op);
        if let [early @ .., _] = &self.function.code[first..]
            && early.iter().any(|it| it.result == guard)
        {
            let copy = self.temporary(Class::Predicate);
            self.function.code[first..].iter_mut().for_each(|it| it.guard = copy);
            let mut save = Op { result: copy, ..Op::unguarded(Kind::Logic(logic::FIRST)) };
            save.operands[0] = guard;
            self.function.code.insert(first, save);
            self.function.positions.push(self.position);
        }
        self.check_size()
    }

    pub fn check_size(&self) -> Result<()> {
        if self.function.chunks.max(self.function.literals.len()) > MAX_CHUNKS {
            return Err(self.unsupported("a function with so many registers"));
        }
        Ok(())
    }

    pub fn emit(&mut self, kind: Kind, result: Operand, operands: &[Operand]) {
        let (guard, inversion) = self.guard;
        let mut op = Op { guard, inversion, result, ..Op::unguarded(kind) };
        op.operands[..operands.len()].copy_from_slice(operands);
        if !matches!(kind, Kind::Vector(_)) {
            self.definitions.extend(Definition::new(kind, result, op.operands));
        }
        self.function.code.push(op);
        self.function.positions.push(self.position);
    }

    /// Emits an op that gives no result.
    pub fn act(&mut self, kind: Kind, operands: &[Operand]) {
        self.emit(kind, Operand::ZERO, operands);
    }

    /// Emits an op with a temporary for its result.
    pub fn produce(&mut self, kind: Kind, class: Class, operands: &[Operand]) -> Operand {
        let result = self.temporary(class);
        self.emit(kind, result, operands);
        result
    }

    /// Emits an operation, in vector code if it has a routine for operands of these classes.
    pub fn compute(&mut self, operation: Operation, result: Operand, operands: &[Operand]) {
        let mut all = [Operand::ZERO; 4];
        all[..operands.len()].copy_from_slice(operands);
        let fits = |routine: &vector::Routine| {
            let mut pairs = routine.classes.iter().zip([result, all[0], all[1], all[2]]);
            pairs.all(|(wanted, given)| wanted.is_none_or(|it| it == given.class()))
        };
        match vector::routine(operation, self.symbols.device.has_avx2).filter(fits) {
            Some(routine) => {
                self.definitions.extend(Definition::new(Kind::Scalar(operation), result, all));
                all.swap(0, routine.swaps.into());
                self.emit(Kind::Vector(routine.function), result, &all);
            }
            None => self.emit(Kind::Scalar(operation), result, &all),
        }
    }

    pub fn integer(&mut self, op: IntegerOp, ty: Type, result: Operand, operands: &[Operand]) {
        self.compute(Operation::Integer(op, ty), result, operands);
    }

    /// Emits an operation with a temporary for its result.
    pub fn value(&mut self, operation: Operation, class: Class, operands: &[Operand]) -> Operand {
        let result = self.temporary(class);
        self.compute(operation, result, operands);
        result
    }

    /// The same, for an integer operation whose result has the class of its type.
    pub fn integer_value(&mut self, op: IntegerOp, ty: Type, operands: &[Operand]) -> Operand {
        self.value(Operation::Integer(op, ty), Class::of(ty), operands)
    }

    pub fn copy(&mut self, to: Operand, from: Operand) {
        match from.class() {
            Class::Predicate if to.class() == Class::Predicate => {
                self.emit(Kind::Logic(logic::FIRST), to, &[from]);
            }
            Class::Wide => self.integer(IntegerOp::Move, Type::Unsigned(64), to, &[from]),
            _ => self.integer(IntegerOp::Move, Type::Unsigned(32), to, &[from]),
        }
    }
}
