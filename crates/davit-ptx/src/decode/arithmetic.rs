//! Decodes arithmetic, logic, comparisons and conversions.

use super::builder::{Builder, logic};
use super::suffixes::{Suffixes, unknown_form};
use crate::code::Kind;
use crate::error::Result;
use crate::math::float::{FloatOp, Modes, class};
use crate::math::integer::{IntegerOp, Permutation};
use crate::math::{Comparison, Operation};
use crate::registers::{Class, Operand};
use crate::syntax::statement::Argument;
use crate::types::{Format, S32, Type, U32};

const U16: Type = Type::Unsigned(16);

impl<'a> Builder<'a> {
    pub fn arithmetic(
        &mut self,
        name: &str,
        s: &mut Suffixes,
        args: &[Argument<'a>],
    ) -> Result<()> {
        let ty = s.ty()?;
        match ty {
            _ if name == "selp" => {
                self.simple(IntegerOp::Select, ty, args, &[ty, ty, ty, Type::Predicate])
            }
            Type::Predicate => self.predicate_logic(name, args),
            Type::Float(_) | Type::Pair(_) => self.float(name, ty, s, args),
            _ => match name {
                "add" | "addc" | "sub" | "subc" => self.add(name, ty, s, args),
                "mul" | "mad" | "madc" | "mul24" | "mad24" => self.multiply(name, ty, s, args),
                _ => self.other_integer(name, ty, s, args),
            },
        }
    }

    fn simple(
        &mut self,
        op: IntegerOp,
        ty: Type,
        args: &[Argument<'a>],
        types: &[Type],
    ) -> Result<()> {
        let (result, sources) = self.typed(args, types)?;
        self.integer(op, ty, result, &sources);
        Ok(())
    }

    fn predicate_logic(&mut self, name: &str, args: &[Argument<'a>]) -> Result<()> {
        let (table, count) = match name {
            "and" => (logic::AND, 3),
            "or" => (logic::OR, 3),
            "xor" => (logic::XOR, 3),
            "not" => (logic::NOT_FIRST, 2),
            _ => return Err(unknown_form()),
        };
        let (result, sources) = self.typed(args, &[Type::Predicate; 3][..count])?;
        self.emit(Kind::Logic(table), result, &sources);
        Ok(())
    }

    fn add(&mut self, name: &str, ty: Type, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (result, [a, mut b, ..]) = self.typed(args, &[ty; 3])?;
        let (is_add, takes_carry) = (name.starts_with("add"), name.ends_with('c'));
        let gives_carry = s.take("cc");
        if !takes_carry && !gives_carry {
            let op = match (is_add, s.take("sat")) {
                (true, false) => IntegerOp::Add,
                (true, true) => IntegerOp::AddSaturating,
                (false, false) => IntegerOp::Subtract,
                (false, true) => IntegerOp::SubtractSaturating,
            };
            self.integer(op, ty, result, &[a, b]);
            return Ok(());
        }
        // As in the hardware, `a - b` is `a + !b + 1`, so a borrow leaves the flag clear.
        if !is_add {
            b = self.integer_value(IntegerOp::Not, ty, &[b]);
        }
        let carry =
            if takes_carry { self.carry() } else { self.literal((!is_add).into(), Class::Narrow) };
        self.add_with_carry(ty, result, [a, b, carry], gives_carry);
        Ok(())
    }

    fn add_with_carry(
        &mut self,
        ty: Type,
        result: Operand,
        terms: [Operand; 3],
        gives_carry: bool,
    ) {
        // The result may be one of the terms, so the new flag is computed first.
        let carry = Operation::Integer(IntegerOp::Carry, ty);
        let new_carry = gives_carry.then(|| self.value(carry, Class::Narrow, &terms));
        self.integer(IntegerOp::AddWithCarry, ty, result, &terms);
        if let Some(new_carry) = new_carry {
            let flag = self.carry();
            self.copy(flag, new_carry);
        }
    }

    fn multiply(
        &mut self,
        name: &str,
        ty: Type,
        s: &mut Suffixes,
        args: &[Argument<'a>],
    ) -> Result<()> {
        use IntegerOp::*;
        let op = if name.ends_with("24") {
            Multiply24 { is_high: s.required(&[("lo", false), ("hi", true)])? }
        } else {
            s.required(&[("lo", MultiplyLow), ("hi", MultiplyHigh), ("wide", MultiplyWide)])?
        };
        let out = match (op, ty) {
            (MultiplyWide, Type::Signed(bits @ ..64)) => Type::Signed(2 * bits),
            (MultiplyWide, Type::Unsigned(bits @ ..64)) => Type::Unsigned(2 * bits),
            (MultiplyWide, _) => return Err(unknown_form()),
            _ => ty,
        };
        if name.starts_with("mul") {
            return self.simple(op, ty, args, &[out, ty, ty]);
        }
        let (result, [a, b, c, _]) = self.typed(args, &[out, ty, ty, out])?;
        let (takes_carry, gives_carry) = (name == "madc", s.take("cc"));
        if op == MultiplyLow && !takes_carry && !gives_carry {
            self.integer(MultiplyAddLow, ty, result, &[a, b, c]);
            return Ok(());
        }
        let product = self.value(Operation::Integer(op, ty), Class::of(out), &[a, b]);
        if takes_carry || gives_carry {
            let carry = if takes_carry { self.carry() } else { Operand::ZERO };
            self.add_with_carry(out, result, [product, c, carry], gives_carry);
        } else {
            self.integer(
                if s.take("sat") { AddSaturating } else { Add },
                out,
                result,
                &[product, c],
            );
        }
        Ok(())
    }

    fn other_integer(
        &mut self,
        name: &str,
        ty: Type,
        s: &mut Suffixes,
        args: &[Argument<'a>],
    ) -> Result<()> {
        use IntegerOp::*;
        let clamps = |s: &mut Suffixes| s.required(&[("clamp", true), ("wrap", false)]);
        let is_32 = ty.bits() == 32;
        let (op, types): (_, &[Type]) = match name {
            "div" => (Divide, &[ty; 3]),
            "rem" => (Remainder, &[ty; 3]),
            "sad" => (AddDistance, &[ty; 4]),
            "abs" => (Absolute, &[ty; 2]),
            "neg" => (Negate, &[ty; 2]),
            "min" => (Minimum, &[ty; 3]),
            "max" => (Maximum, &[ty; 3]),
            "and" => (And, &[ty; 3]),
            "or" => (Or, &[ty; 3]),
            "xor" => (Xor, &[ty; 3]),
            "not" => (Not, &[ty; 2]),
            "cnot" => (IsZero, &[ty; 2]),
            "lop3" => (Lookup, &[ty; 5]),
            "shl" => (ShiftLeft, &[ty, ty, U32]),
            "shr" => (ShiftRight, &[ty, ty, U32]),
            "popc" => (CountOnes, &[U32, ty]),
            "clz" => (LeadingZeros, &[U32, ty]),
            "bfind" => (FindTop { as_shift: s.take("shiftamt") }, &[U32, ty]),
            "brev" => (Reverse, &[ty; 2]),
            "bfe" => (Extract, &[ty, ty, U32, U32]),
            "bfi" => (Insert, &[ty, ty, ty, U32, U32]),
            "fns" if is_32 => (FindNth, &[ty; 4]),
            "bmsk" if is_32 => (Mask { clamps: clamps(s)? }, &[ty; 3]),
            "szext" if is_32 => (Extend { clamps: clamps(s)? }, &[ty; 3]),
            "shf" if is_32 => {
                let is_left = s.required(&[("l", true), ("r", false)])?;
                (Funnel { is_left, clamps: clamps(s)? }, &[ty; 4])
            }
            "prmt" if is_32 => {
                let mode = s.choice(&[
                    ("f4e", Permutation::Forward),
                    ("b4e", Permutation::Backward),
                    ("rc8", Permutation::Replicate8),
                    ("ecl", Permutation::ClampLeft),
                    ("ecr", Permutation::ClampRight),
                    ("rc16", Permutation::Replicate16),
                ]);
                (Permute(mode.unwrap_or(Permutation::General)), &[ty; 4])
            }
            "dp4a" if is_32 => {
                (Dot { terms: 4, first_byte: 0, is_b_signed: s.ty()?.is_signed() }, &[ty; 4])
            }
            "dp2a" if is_32 => {
                let first_byte = s.required(&[("lo", 0), ("hi", 2)])?;
                (Dot { terms: 2, first_byte, is_b_signed: s.ty()?.is_signed() }, &[ty; 4])
            }
            _ => return Err(unknown_form()),
        };
        self.simple(op, ty, args, types)
    }

    fn float(
        &mut self,
        name: &str,
        ty: Type,
        s: &mut Suffixes,
        args: &[Argument<'a>],
    ) -> Result<()> {
        use FloatOp::*;
        let modes = s.float_modes();
        let is_approximate = s.take("approx");
        let (op, sources) = match name {
            "add" => (Add, 2),
            "sub" => (Subtract, 2),
            "mul" => (Multiply, 2),
            "fma" | "mad" => (MultiplyAdd, 3),
            "div" if is_approximate => (DivideApproximately, 2),
            "div" => {
                s.take("full");
                (Divide, 2)
            }
            "rcp" => (Reciprocal, 1),
            "sqrt" => (SquareRoot, 1),
            "rsqrt" => (ReciprocalRoot, 1),
            "neg" => (Negate, 1),
            "abs" => (Absolute, 1),
            "copysign" => (CopySign, 2),
            "min" | "max" if args.len() == 4 => return Err(unknown_form()),
            "min" => (Minimum, 2),
            "max" => (Maximum, 2),
            "sin" => (Sine, 1),
            "cos" => (Cosine, 1),
            "lg2" => (Log2, 1),
            "ex2" => (Exp2, 1),
            "tanh" => (Tanh, 1),
            "testp" => {
                let classes = s.required(&[
                    ("finite", class::ZERO | class::SUBNORMAL | class::NORMAL),
                    ("infinite", class::INFINITE),
                    ("number", !class::NAN),
                    ("notanumber", class::NAN),
                    ("normal", class::ZERO | class::NORMAL),
                    ("subnormal", class::SUBNORMAL),
                ])?;
                (IsIn(classes), 1)
            }
            _ => return Err(unknown_form()),
        };
        let out = if name == "testp" { Type::Predicate } else { ty };
        let (result, sources) = self.typed(args, &[out, ty, ty, ty][..=sources])?;
        self.compute(Operation::Float(op, ty, modes), result, &sources);
        Ok(())
    }

    /// The high half of a packed pair.
    fn high_half(&mut self, pair: Operand) -> Operand {
        let sixteen = self.literal(16, Class::Narrow);
        self.integer_value(IntegerOp::ShiftRight, U32, &[pair, sixteen])
    }

    /// Compares the two operands, or each half of packed ones, into `first` and a temporary.
    fn compare(
        &mut self,
        ty: Type,
        s: &mut Suffixes,
        first: Operand,
        [a, b]: &[Argument<'a>; 2],
    ) -> Result<Option<Operand>> {
        let comparison = s.take_with(comparison).ok_or_else(unknown_form)?;
        let modes = Modes { flushes: s.take("ftz"), ..Modes::default() };
        let (a, b) = (self.source(a, ty)?, self.source(b, ty)?);
        let Type::Pair(format) = ty else {
            self.compute(Operation::Compare(comparison, ty, modes), first, &[a, b]);
            return Ok(None);
        };
        let operation = Operation::Compare(comparison, Type::Float(format), modes);
        self.compute(operation, first, &[a, b]);
        let high = [self.high_half(a), self.high_half(b)];
        Ok(Some(self.value(operation, Class::Predicate, &high)))
    }

    /// The Boolean operator of `set` or `setp`, a copy of its operand, and the three other operands.
    fn combiner<'i>(
        &mut self,
        s: &mut Suffixes,
        args: &'i [Argument<'a>],
    ) -> Result<(u8, Operand, &'i [Argument<'a>; 3])> {
        match s.choice(&[("and", logic::AND), ("or", logic::OR), ("xor", logic::XOR)]) {
            None => Ok((logic::FIRST, Operand::FALSE, self.exactly(args)?)),
            Some(table) => {
                let other = self.predicate(&self.exactly::<4>(args)?[3])?;
                let copy = self.produce(Kind::Logic(logic::FIRST), Class::Predicate, &[other]);
                Ok((table, copy, self.exactly(&args[..3])?))
            }
        }
    }

    pub fn set_predicate(
        &mut self,
        s: &mut Suffixes,
        args: &[Argument<'a>],
        second: Option<&Argument<'a>>,
    ) -> Result<()> {
        let ty = s.ty()?;
        let (table, other, [result, sources @ ..]) = self.combiner(s, args)?;
        let result = self.result(result, Type::Predicate)?;
        let high = self.compare(ty, s, result, sources)?;
        if let Some(second) = second {
            let second = self.result(second, Type::Predicate)?;
            let negation = Kind::Logic(logic::NOT_FIRST);
            let outcome =
                high.unwrap_or_else(|| self.produce(negation, Class::Predicate, &[result]));
            self.emit(Kind::Logic(table), second, &[outcome, other]);
        }
        if table != logic::FIRST {
            self.emit(Kind::Logic(table), result, &[result, other]);
        }
        Ok(())
    }

    pub fn set(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (to, from) = (s.ty()?, s.ty()?);
        let (table, other, [result, sources @ ..]) = self.combiner(s, args)?;
        let result = self.result(result, to)?;
        let low = self.temporary(Class::Predicate);
        let high = self.compare(from, s, low, sources)?;
        let truth = match to {
            Type::Float(format) | Type::Pair(format) => format.round(1.0, Default::default()),
            _ => u64::MAX,
        };
        let values = [truth, 0].map(|it| self.literal(it, Class::Narrow));
        let mut select = |outcome| {
            self.emit(Kind::Logic(table), outcome, &[outcome, other]);
            self.integer_value(IntegerOp::Select, U32, &[values[0], values[1], outcome])
        };
        match (select(low), high.map(select)) {
            (low, Some(high)) => self.integer(IntegerOp::Concatenate, U16, result, &[low, high]),
            (low, None) => self.copy(result, low),
        }
        Ok(())
    }

    pub fn select_by_sign(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (ty, tested) = (s.ty()?, s.ty()?);
        if tested != S32 && tested != Type::Float(Format::F32) {
            return Err(unknown_form());
        }
        let modes = Modes { flushes: s.take("ftz"), ..Modes::default() };
        let (result, [a, b, c, _]) = self.typed(args, &[ty, ty, ty, tested])?;
        let at_least = Comparison(Comparison::GREATER | Comparison::EQUAL);
        let outcome =
            self.value(Operation::Compare(at_least, tested, modes), Class::Predicate, &[c]);
        self.integer(IntegerOp::Select, ty, result, &[a, b, outcome]);
        Ok(())
    }

    pub fn convert(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (to, from, modes) = (s.ty()?, s.ty()?, s.float_modes());
        match (to, from) {
            _ if !s.are_all_taken() => return Err(unknown_form()),
            (Type::Pair(format), Type::Float(Format::F32)) => {
                let (result, [high, low, ..]) = self.typed(args, &[to, from, from])?;
                let operation = Operation::Convert { to: Type::Float(format), from, modes };
                let halves = [low, high].map(|it| self.value(operation, Class::Narrow, &[it]));
                self.integer(IntegerOp::Concatenate, U16, result, &halves);
            }
            (Type::Pair(_) | Type::Predicate, _) | (_, Type::Pair(_) | Type::Predicate) => {
                return Err(unknown_form());
            }
            _ => {
                let (result, sources) = self.typed(args, &[to, from])?;
                self.compute(Operation::Convert { to, from, modes }, result, &sources);
            }
        }
        Ok(())
    }
}

fn comparison(name: &str) -> Option<Comparison> {
    let (less, equal, greater) = (Comparison::LESS, Comparison::EQUAL, Comparison::GREATER);
    let unordered = name.strip_suffix('u');
    let outcomes = match unordered.unwrap_or(name) {
        "eq" => equal,
        "ne" => less | greater,
        "lt" | "lo" => less,
        "le" | "ls" => less | equal,
        "gt" | "hi" => greater,
        "ge" | "hs" => greater | equal,
        "num" => less | equal | greater,
        "nan" => Comparison::UNORDERED,
        _ => return None,
    };
    Some(Comparison(outcomes | unordered.map_or(0, |_| Comparison::UNORDERED)))
}
