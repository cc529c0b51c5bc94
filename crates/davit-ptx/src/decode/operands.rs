//! From operands as they are written to registers and literals.

use super::builder::{Binding, Builder, logic};
use crate::code::{Kind, Slot, Special};
use crate::error::{LoadError, LoadErrorKind, Result};
use crate::link::{Symbol, literal_bits};
use crate::math::Comparison;
use crate::math::integer::IntegerOp;
use crate::registers::{Class, Mask, Operand};
use crate::syntax::statement::Argument;
use crate::types::{StateSpace, Type};

/// What a name in an operand stands for.
pub enum Named {
    Register(Operand),
    Frame {
        slot: Slot,
        is_parameter: bool,
    },
    /// An address that is known now. `Parameter` means those of the kernel.
    Fixed {
        space: StateSpace,
        address: u64,
        element_bytes: u64,
    },
}

impl<'a> Builder<'a> {
    /// The operands of an instruction that takes exactly `N`.
    pub fn exactly<'i, const N: usize>(
        &self,
        arguments: &'i [Argument<'a>],
    ) -> Result<&'i [Argument<'a>; N]> {
        arguments.try_into().map_err(|_| self.wrong_count(N, arguments))
    }

    pub fn wrong_count(&self, count: usize, arguments: &[Argument]) -> LoadError {
        self.malformed(format_args!("expected {count} operands, found {}", arguments.len()))
    }

    pub fn set_guard(&mut self, guard: &Argument<'a>) -> Result<()> {
        self.guard = match *guard {
            Argument::Not(name) => (self.predicate(&Argument::Name(name, 0))?, Mask::MAX),
            _ => (self.predicate(guard)?, 0),
        };
        Ok(())
    }

    pub fn named(&mut self, name: &'a str) -> Result<Named> {
        let symbol = match self.lookup(name) {
            Some(Binding::Register(register)) => return Ok(Named::Register(register)),
            Some(Binding::Frame { slot, is_parameter }) => {
                return Ok(Named::Frame { slot, is_parameter });
            }
            Some(Binding::KernelParameter(slot)) => {
                let (space, address) = (StateSpace::Parameter, slot.offset.into());
                return Ok(Named::Fixed { space, address, element_bytes: 1 });
            }
            Some(Binding::Static(index)) => Symbol::Variable(index),
            Some(Binding::Vector(_) | Binding::Targets(_)) => {
                return Err(self.malformed(format_args!("`{name}` is not a single value")));
            }
            None => match self.names().outer.get(name) {
                Some(&symbol) => symbol,
                None => return self.undeclared(name).map(Named::Register),
            },
        };
        self.function.references.push(symbol);
        let (space, element_bytes) = match symbol {
            Symbol::Variable(index) => {
                let variable = &self.symbols.variables[index];
                (variable.space, variable.element_bytes)
            }
            Symbol::Function(_) => (StateSpace::Global, 1),
        };
        let undefined = || self.error(LoadErrorKind::Link, format_args!("`{name}` is not defined"));
        let address = self.symbols.address(symbol, false).ok_or_else(undefined)?;
        Ok(Named::Fixed { space, address, element_bytes })
    }

    /// A component of a vector register, or a special register.
    fn undeclared(&mut self, name: &'a str) -> Result<Operand> {
        let (base, component) = name.split_once('.').unwrap_or((name, ""));
        let index = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|it| *it == component);
        if let Some(index) = index
            && let Some(Binding::Vector(registers)) = self.lookup(base)
            && let Some(&register) = registers.get(index % 4)
        {
            return Ok(register);
        }
        let (less, equal, greater) = (Comparison::LESS, Comparison::EQUAL, Comparison::GREATER);
        let special = match (base, index.map(|it| it as u8)) {
            ("%tid", Some(axis @ 0..3)) => Special::Thread(axis),
            ("%ntid", Some(axis @ 0..3)) => Special::BlockShape(axis),
            ("%ctaid", Some(axis @ 0..3)) => Special::Block(axis),
            ("%nctaid", Some(axis @ 0..3)) => Special::GridShape(axis),
            _ => match name {
                "%laneid" => Special::Lane,
                "%warpid" => Special::Warp,
                "%lanemask_eq" => Special::LaneMask(equal),
                "%lanemask_lt" => Special::LaneMask(less),
                "%lanemask_le" => Special::LaneMask(less | equal),
                "%lanemask_gt" => Special::LaneMask(greater),
                "%lanemask_ge" => Special::LaneMask(greater | equal),
                "%clock" | "%globaltimer_lo" => Special::Clock { shift: 0 },
                "%clock_hi" | "%globaltimer_hi" => Special::Clock { shift: 32 },
                "%clock64" | "%globaltimer" => {
                    return Ok(self.produce(
                        Kind::Special(Special::Clock { shift: 0 }),
                        Class::Wide,
                        &[],
                    ));
                }
                "%dynamic_smem_size" => Special::DynamicSharedBytes,
                "%total_smem_size" => Special::TotalSharedBytes,
                // All blocks say that they run on one multiprocessor.
                "%smid" => return Ok(self.literal(0, Class::Narrow)),
                "%nsmid" => return Ok(self.literal(1, Class::Narrow)),
                "%nwarpid" => return Ok(self.literal(64, Class::Narrow)),
                _ if is_special(name) => {
                    return Err(self.unsupported(format_args!("the register `{name}`")));
                }
                _ => return Err(self.malformed(format_args!("`{name}` is not declared"))),
            },
        };
        Ok(self.produce(Kind::Special(special), Class::Narrow, &[]))
    }

    /// An operand that is read as a value of that type. Its register may be wider.
    pub fn source(&mut self, argument: &Argument<'a>, ty: Type) -> Result<Operand> {
        let class = Class::of(ty);
        let operand = match *argument {
            Argument::Number(number) => self.literal(literal_bits(number, ty), class),
            Argument::Not(name) => {
                let predicate = self.predicate(&Argument::Name(name, 0))?;
                self.produce(Kind::Logic(logic::NOT_FIRST), Class::Predicate, &[predicate])
            }
            Argument::Element(name, index) => match self.named(name)? {
                Named::Fixed { address, element_bytes, .. } => {
                    self.literal(address.wrapping_add(index.wrapping_mul(element_bytes)), class)
                }
                _ => return Err(self.unsupported(format_args!("an index into `{name}`"))),
            },
            Argument::Name(name, offset) => match self.named(name)? {
                Named::Register(register) if offset == 0 => register,
                Named::Register(register) => {
                    let offset = self.literal(offset, class);
                    self.integer_value(IntegerOp::Add, ty, &[register, offset])
                }
                Named::Fixed { address, .. } => self.literal(address.wrapping_add(offset), class),
                Named::Frame { slot, .. } => {
                    let offset = offset.wrapping_add(slot.offset.into());
                    self.produce(Kind::FrameAddress(offset), class, &[])
                }
            },
            Argument::Address(..) | Argument::List(_) => {
                return Err(self.malformed("expected a register or a number"));
            }
        };
        self.of_type(operand, ty)
    }

    pub fn predicate(&mut self, argument: &Argument<'a>) -> Result<Operand> {
        self.source(argument, Type::Predicate)
    }

    /// An operand that is written. Its register may be wider than the type.
    pub fn result(&mut self, argument: &Argument<'a>, ty: Type) -> Result<Operand> {
        let register = match *argument {
            Argument::Name("_", 0) => self.temporary(Class::of(ty)),
            Argument::Name(name, 0) => match self.named(name)? {
                Named::Register(register) if !register.is_literal() => register,
                _ => return Err(self.malformed(format_args!("`{name}` is not a register"))),
            },
            _ => return Err(self.malformed("the result must be a register")),
        };
        self.of_type(register, ty)
    }

    fn of_type(&self, operand: Operand, ty: Type) -> Result<Operand> {
        match (Class::of(ty), operand.class()) {
            (Class::Narrow, Class::Wide) => Ok(operand),
            (wanted, given) if wanted == given => Ok(operand),
            _ => Err(self.malformed("an operand does not have the instruction's type")),
        }
    }

    /// The elements of `{a, b}` or of a vector register, or else the one operand.
    pub fn elements(
        &mut self,
        argument: &Argument<'a>,
        count: usize,
        ty: Type,
        each: fn(&mut Self, &Argument<'a>, Type) -> Result<Operand>,
    ) -> Result<Vec<Operand>> {
        let elements = match argument {
            Argument::List(items) => items.iter().map(|it| each(self, it, ty)).collect(),
            Argument::Name(name, 0) if count > 1 => match self.lookup(name) {
                Some(Binding::Vector(all)) => all.iter().map(|it| self.of_type(*it, ty)).collect(),
                _ => Ok(Vec::new()),
            },
            _ => each(self, argument, ty).map(|it| vec![it]),
        }?;
        if elements.len() != count {
            return Err(self.malformed(format_args!("expected a vector of {count} elements")));
        }
        Ok(elements)
    }

    /// How many elements an operand has.
    pub fn length(&mut self, argument: &Argument<'a>) -> usize {
        match argument {
            Argument::List(items) => items.len(),
            Argument::Name(name, 0) => match self.lookup(name) {
                Some(Binding::Vector(registers)) => registers.len(),
                _ => 1,
            },
            _ => 1,
        }
    }

    /// The result and the sources of an instruction, given the type of each.
    pub fn typed(
        &mut self,
        arguments: &[Argument<'a>],
        types: &[Type],
    ) -> Result<(Operand, [Operand; 4])> {
        if arguments.len() != types.len() {
            return Err(self.wrong_count(types.len(), arguments));
        }
        let mut sources = [Operand::ZERO; 4];
        for ((source, argument), ty) in sources.iter_mut().zip(&arguments[1..]).zip(&types[1..]) {
            *source = self.source(argument, *ty)?;
        }
        Ok((self.result(&arguments[0], types[0])?, sources))
    }
}

/// Whether PTX defines a special register of that name which is not implemented.
fn is_special(name: &str) -> bool {
    let prefixes = ["%cluster", "%ncluster", "%envreg", "%pm", "%gridid", "%reserved_smem"];
    let others = ["%is_explicit_cluster", "%aggr_smem_size", "%current_graph_exec"];
    prefixes.iter().chain(&others).any(|it| name.starts_with(it))
}
