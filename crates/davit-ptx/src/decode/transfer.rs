//! Decodes moves, loads, stores, atomic operations, and what makes addresses.

use std::collections::HashSet;

use davit_access::{Atomicity, Order, Scope};

use super::builder::Builder;
use super::operands::Named;
use super::suffixes::{Suffixes, unknown_form};
use crate::code::{Addressing, Kind, Memory, Op};
use crate::error::Result;
use crate::math::float::{FloatOp, Modes};
use crate::math::integer::IntegerOp;
use crate::math::{Comparison, Operation};
use crate::memory::address_space::{APERTURE_BYTES, Aperture, Apertures};
use crate::registers::{Class, Operand};
use crate::syntax::lexer::Number;
use crate::syntax::statement::Argument;
use crate::types::{Format, StateSpace, Type, U32, U64};

/// What an address operand refers to.
#[derive(Clone, Copy)]
enum Place {
    /// A parameter at this offset in the frame, which needs no check when it runs.
    Slot(u32),
    Memory {
        addressing: Addressing,
        base: Operand,
        offset: i32,
    },
}

impl<'a> Builder<'a> {
    pub fn move_value(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (count, ty) = (s.vector(), s.ty()?);
        let [to, from] = self.exactly(args)?;
        let lengths = if count == 1 { (self.length(to), self.length(from)) } else { (1, 1) };
        let part = |parts: usize| match ty.bits() / parts as u32 {
            bits @ (8 | 16 | 32) => Ok(Type::Unsigned(bits as u8)),
            _ => Err(unknown_form()),
        };
        match lengths {
            (1, 1) => {
                let mut sources = self.elements(from, count, ty, Self::source)?;
                if count > 1 {
                    // The two vectors may have registers in common.
                    for source in &mut sources {
                        let copy = self.temporary(source.class());
                        self.copy(copy, std::mem::replace(source, copy));
                    }
                }
                for (to, from) in
                    self.elements(to, count, ty, Self::result)?.into_iter().zip(sources)
                {
                    self.copy(to, from);
                }
            }
            (1, parts @ (2 | 4)) => {
                let mut half = part(parts)?;
                let mut values = self.elements(from, parts, half, Self::source)?;
                if let [a, b, c, d] = values[..] {
                    let join =
                        |pair: [_; 2]| self.integer_value(IntegerOp::Concatenate, half, &pair);
                    values = [[a, b], [c, d]].map(join).to_vec();
                    half = part(2)?;
                }
                let result = self.result(to, ty)?;
                self.integer(IntegerOp::Concatenate, half, result, &values);
            }
            (parts @ (2 | 4), 1) => {
                let (part, whole) = (part(parts)?, Type::Unsigned(ty.bits() as u8));
                let source = self.source(from, ty)?;
                let narrow = Operation::Convert { to: part, from: whole, modes: Modes::default() };
                let results = self.elements(to, parts, part, Self::result)?;
                for (index, result) in (0..).zip(results) {
                    let mut value = source;
                    if index > 0 {
                        let shift = self.literal((index * part.bits()).into(), Class::Narrow);
                        value = self.integer_value(IntegerOp::ShiftRight, whole, &[source, shift]);
                    }
                    self.compute(narrow, result, &[value]);
                }
            }
            _ => return Err(self.malformed("the vectors of `mov` do not fit its type")),
        }
        Ok(())
    }

    fn addressing(&self, space: StateSpace) -> Addressing {
        match space {
            StateSpace::Shared => Addressing::Shared,
            StateSpace::Parameter if self.is_kernel => Addressing::Parameter,
            StateSpace::Local | StateSpace::Parameter => Addressing::Local,
            StateSpace::Global | StateSpace::Constant | StateSpace::Register => Addressing::Global,
        }
    }

    /// Where an access of that many bytes goes.
    fn place(&mut self, s: &mut Suffixes, argument: &Argument<'a>, bytes: u32) -> Result<Place> {
        let space = s.take_with(StateSpace::named);
        let mut addressing = space.map_or(Addressing::Generic, |it| self.addressing(it));
        let (named, mut offset) = match *argument {
            Argument::Address(None, offset) => (Named::Register(Operand::ZERO), offset),
            Argument::Address(Some(name), offset) => (self.named(name)?, offset),
            Argument::Element(name, index) => match self.named(name)? {
                named @ Named::Fixed { element_bytes, .. } => {
                    (named, index.wrapping_mul(element_bytes))
                }
                _ => return Err(self.unsupported(format_args!("an index into `{name}`"))),
            },
            _ => return Err(self.malformed("expected an address in brackets")),
        };
        let mut base = match named {
            Named::Register(register) if register.class() == Class::Predicate => {
                return Err(self.malformed("a predicate is not an address"));
            }
            Named::Register(register) => register,
            Named::Fixed { space, address, .. } => {
                addressing = self.addressing(space);
                offset = offset.wrapping_add(address);
                Operand::ZERO
            }
            Named::Frame { slot, is_parameter } => {
                let fits =
                    offset.checked_add(bytes.into()).is_some_and(|it| it <= slot.bytes.into());
                if is_parameter && fits && offset.is_multiple_of(bytes.min(8).into()) {
                    return Ok(Place::Slot(slot.offset + offset as u32));
                }
                addressing = Addressing::Local;
                self.produce(Kind::FrameAddress(slot.offset.into()), Class::Wide, &[])
            }
        };
        // There must be room to add the offsets of a vector's elements.
        if (offset as i64).unsigned_abs() >= 1 << 30 {
            let far = self.literal(std::mem::take(&mut offset), base.class());
            let ty = if base.class() == Class::Wide { U64 } else { U32 };
            base = match base {
                Operand::ZERO => far,
                _ => self.integer_value(IntegerOp::Add, ty, &[base, far]),
            };
        }
        Ok(Place::Memory { addressing, base, offset: offset as i32 })
    }

    pub fn load(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (count, ty, atomicity) = access_form(s)?;
        let [to, from] = self.exactly(args)?;
        let mut place = self.place(s, from, count as u32 * ty.bytes())?;
        let results = self.elements(to, count, ty, Self::result)?;
        if let Place::Memory { base, .. } = &mut place
            && results[..count - 1].contains(base)
        {
            let copy = self.temporary(base.class());
            self.copy(copy, std::mem::replace(base, copy));
        }
        for (index, result) in results.into_iter().enumerate() {
            match element(place, ty, index, count, atomicity) {
                Element::Slot(offset) => self.emit(Kind::LoadSlot(offset, ty), result, &[]),
                Element::Memory(memory, base) => self.emit(Kind::Load(memory), result, &[base]),
            }
        }
        Ok(())
    }

    pub fn store(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let (count, ty, atomicity) = access_form(s)?;
        let [to, from] = self.exactly(args)?;
        let place = self.place(s, to, count as u32 * ty.bytes())?;
        for (index, value) in self.elements(from, count, ty, Self::source)?.into_iter().enumerate()
        {
            match element(place, ty, index, count, atomicity) {
                Element::Slot(offset) => self.act(Kind::StoreSlot(offset, ty), &[value]),
                Element::Memory(memory, base) => self.act(Kind::Store(memory), &[base, value]),
            }
        }
        Ok(())
    }

    pub fn atomic(
        &mut self,
        has_result: bool,
        s: &mut Suffixes,
        args: &[Argument<'a>],
    ) -> Result<()> {
        use IntegerOp::*;
        let (order, scope) =
            (s.order().unwrap_or(Order::Relaxed), s.scope().unwrap_or(Scope::Device));
        let ty = s.ty()?;
        let op = s.required(&[
            ("add", Add),
            ("and", And),
            ("or", Or),
            ("xor", Xor),
            ("min", Minimum),
            ("max", Maximum),
            ("inc", IncrementWrapping),
            ("dec", DecrementWrapping),
            ("exch", Exchange),
            ("cas", CompareExchange),
        ])?;
        if s.vector() > 1 || s.take("L2::cache_hint") {
            return Err(unknown_form());
        }
        let first = usize::from(has_result);
        let count = first + if op == CompareExchange { 3 } else { 2 };
        if args.len() != count {
            return Err(self.wrong_count(count, args));
        }
        let place = self.place(s, &args[first], ty.bytes())?;
        let Element::Memory(memory, base) =
            element(place, ty, 0, 1, Some(Atomicity { order, scope }))
        else {
            return Err(unknown_form());
        };
        let operation = match ty {
            Type::Float(format) | Type::Pair(format) if op == Add => {
                s.take("noftz");
                let flushes = format == Format::F32 && memory.addressing != Addressing::Shared;
                Operation::Float(FloatOp::Add, ty, Modes { flushes, ..Modes::default() })
            }
            _ if ty.is_integer() => Operation::Integer(op, ty),
            _ => return Err(unknown_form()),
        };
        let mut operands = vec![base];
        for argument in &args[first + 1..] {
            operands.push(self.source(argument, ty)?);
        }
        let result =
            if has_result { self.result(&args[0], ty)? } else { self.temporary(Class::of(ty)) };
        self.emit(Kind::Atomic(memory, operation), result, &operands);
        Ok(())
    }

    /// The generic address at which a state space starts. Global and constant addresses are generic.
    fn space_start(&self, space: StateSpace) -> Option<u64> {
        let aperture = match self.addressing(space) {
            Addressing::Shared => Aperture::Shared,
            Addressing::Local => Aperture::Local,
            Addressing::Parameter => Aperture::Parameter,
            Addressing::Generic | Addressing::Global => return None,
        };
        Some(self.symbols.device.apertures().start(aperture))
    }

    pub fn convert_address(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let op = if s.take("to") { IntegerOp::Subtract } else { IntegerOp::Add };
        let space = s.take_with(StateSpace::named).ok_or_else(unknown_form)?;
        s.required(&[("u64", ())])?;
        let (result, [address, ..]) = self.typed(args, &[U64; 2])?;
        match self.space_start(space) {
            None => self.copy(result, address),
            Some(start) => {
                let start = self.literal(start, Class::Wide);
                self.integer(op, U64, result, &[address, start]);
            }
        }
        Ok(())
    }

    pub fn is_in_space(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let apertures = self.symbols.device.apertures();
        let (start, bytes) = s.required(&[
            ("shared", (apertures.start(Aperture::Shared), APERTURE_BYTES)),
            ("shared::cta", (apertures.start(Aperture::Shared), APERTURE_BYTES)),
            ("local", (apertures.start(Aperture::Local), APERTURE_BYTES)),
            ("param", (apertures.start(Aperture::Parameter), APERTURE_BYTES)),
            // All other addresses, as a range that wraps around.
            ("global", (apertures.0 + Apertures::BYTES, Apertures::BYTES.wrapping_neg())),
        ])?;
        let (result, [address, ..]) = self.typed(args, &[Type::Predicate, U64])?;
        let [start, bytes] = [start, bytes].map(|it| self.literal(it, Class::Wide));
        let offset = self.integer_value(IntegerOp::Subtract, U64, &[address, start]);
        let is_less = Operation::Compare(Comparison(Comparison::LESS), U64, Modes::default());
        self.compute(is_less, result, &[offset, bytes]);
        Ok(())
    }

    /// A prefetch has no effect, not even a fault.
    pub fn prefetch(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        s.drop_cache_hints();
        let [address] = self.exactly(args)?;
        self.place(s, address, 1).map(drop)
    }

    pub fn stack(&mut self, name: &str, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        let ty = s.ty()?;
        match (name, args) {
            ("stacksave", _) => {
                let (result, _) = self.typed(args, &[ty])?;
                self.emit(Kind::SaveStack, result, &[]);
            }
            ("stackrestore", [saved]) => {
                let saved = self.source(saved, ty)?;
                self.act(Kind::RestoreStack, &[saved]);
            }
            ("alloca", [_, _, rest @ ..]) => {
                let align = match rest {
                    [] => 8,
                    &[Argument::Number(Number::Integer(align @ 1..=0x10_0000))] => align as u32,
                    _ => return Err(self.malformed("the alignment of `alloca` is not valid")),
                };
                let (result, sources) = self.typed(&args[..2], &[ty; 2])?;
                self.emit(Kind::Allocate(align.max(8)), result, &sources);
            }
            _ => return Err(self.wrong_count(if name == "alloca" { 2 } else { 1 }, args)),
        }
        Ok(())
    }
}

/// Sets [`Memory::may_overhang`] on each 32-bit compare-and-swap, and on the loads of its word.
pub fn mark_swap_loops(code: &mut [Op]) {
    let mut words = HashSet::new();
    // The load comes before its swap.
    for op in code.iter_mut().rev() {
        match &mut op.kind {
            Kind::Atomic(memory, Operation::Integer(IntegerOp::CompareExchange, U32)) => {
                memory.may_overhang = true;
                words.insert((op.operands[0], memory.offset));
            }
            Kind::Load(memory) if memory.ty == U32 => {
                memory.may_overhang = words.remove(&(op.operands[0], memory.offset));
            }
            _ => {}
        }
    }
}

/// The length, type and atomicity of a load or a store.
fn access_form(s: &mut Suffixes) -> Result<(usize, Type, Option<Atomicity>)> {
    s.drop_cache_hints();
    let order = if s.take("volatile") { Some(Order::Relaxed) } else { s.order() };
    s.take("mmio");
    let atomicity =
        order.map(|order| Atomicity { order, scope: s.scope().unwrap_or(Scope::System) });
    let (count, ty) = (s.vector(), s.ty()?);
    if ty == Type::Predicate || s.take("L2::cache_hint") {
        return Err(unknown_form());
    }
    Ok((count, ty, atomicity))
}

enum Element {
    Slot(u32),
    Memory(Memory, Operand),
}

/// Where one element of a vector is.
fn element(
    place: Place,
    ty: Type,
    index: usize,
    count: usize,
    atomicity: Option<Atomicity>,
) -> Element {
    let step = index as u32 * ty.bytes();
    match place {
        Place::Slot(offset) => Element::Slot(offset + step),
        Place::Memory { addressing, base, offset } => {
            let align = ty.bytes() as u8 * if index == 0 { count as u8 } else { 1 };
            let offset = offset + step as i32;
            Element::Memory(
                Memory { offset, addressing, ty, align, may_overhang: false, atomicity },
                base,
            )
        }
    }
}
