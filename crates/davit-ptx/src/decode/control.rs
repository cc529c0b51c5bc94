//! Decodes branches, calls and returns.

use super::builder::{Binding, Builder};
use super::operands::Named;
use super::suffixes::Suffixes;
use crate::code::{Call, Control, Kind, Slot};
use crate::error::{LoadErrorKind, Result};
use crate::link::{Body, Symbol};
use crate::registers::{Class, Operand};
use crate::syntax::statement::Argument;
use crate::types::{Type, U32, U64};

impl<'a> Builder<'a> {
    pub fn branch(&mut self, name: &str, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        s.take("uni");
        match (name, args) {
            ("bra", &[Argument::Name(label, 0)]) => {
                let target = self.use_label(label);
                self.act(Kind::Jump(target), &[]);
            }
            ("brx", [index, Argument::Name(table, 0)]) if s.take("idx") => {
                let Some(Binding::Targets(labels)) = self.lookup(table) else {
                    return Err(self.malformed(format_args!("`{table}` is not a list of labels")));
                };
                let index = self.source(index, U32)?;
                let table = Control::JumpTable(self.function.jump_tables.len() as u32);
                let targets = labels.into_iter().map(|it| self.use_label(it)).collect();
                self.function.jump_tables.push(targets);
                self.act(Kind::Control(table), &[index]);
            }
            ("ret", []) => self.leave(),
            ("exit", []) => self.act(Kind::Control(Control::Exit), &[]),
            ("trap" | "brkpt", []) => self.act(Kind::Control(Control::Trap), &[]),
            _ => return Err(self.malformed(format_args!("`{name}` has the wrong operands"))),
        }
        Ok(())
    }

    /// Returns from the function.
    pub fn leave(&mut self) {
        for (register, slot, ty) in self.register_results.clone() {
            self.act(Kind::StoreSlot(slot.offset, ty), &[register]);
        }
        self.act(Kind::Control(if self.is_kernel { Control::Exit } else { Control::Return }), &[]);
    }

    pub fn call(&mut self, s: &mut Suffixes, args: &[Argument<'a>]) -> Result<()> {
        s.take("uni");
        let (results, rest) = optional_list(args);
        let [callee @ Argument::Name(name, 0), rest @ ..] = rest else {
            return Err(self.malformed("`call` names no function"));
        };
        // What may follow the arguments is the prototype of an indirect call.
        let (arguments, [] | [Argument::Name(..)]) = optional_list(rest) else {
            return Err(self.malformed("`call` has too many operands"));
        };
        let (callee, address) = match (self.lookup(name), self.names().outer.get(*name)) {
            (None, Some(&Symbol::Function(index))) => (Some(self.direct(index)?), Operand::ZERO),
            _ => (None, self.source(callee, U64)?),
        };
        let frame_end = self.frame_end;
        let mut call = Call { callee, arguments: Vec::new(), results: Vec::new() };
        for argument in arguments {
            let (slot, registers) = self.passed(argument)?;
            for (offset, register) in registers {
                self.act(Kind::StoreSlot(offset, passed_type(register)), &[register]);
            }
            call.arguments.push(slot);
        }
        let mut returned = Vec::new();
        for result in results {
            let (slot, registers) = self.passed(result)?;
            returned.extend(registers);
            call.results.push(slot);
        }
        self.act(Kind::Control(Control::Call(self.function.calls.len() as u32)), &[address]);
        self.function.calls.push(call);
        for (offset, register) in returned {
            if register.is_literal() {
                return Err(self.malformed("the result must be a register or a parameter"));
            }
            self.emit(Kind::LoadSlot(offset, passed_type(register)), register, &[]);
        }
        self.frame_end = frame_end;
        Ok(())
    }

    fn direct(&mut self, index: usize) -> Result<usize> {
        let callee = &self.symbols.functions[index];
        if matches!(callee.body, Body::Missing) {
            let cause = format_args!("the function `{}` is not defined", callee.name);
            return Err(self.error(LoadErrorKind::Link, cause));
        }
        if callee.is_kernel {
            return Err(self.malformed(format_args!("`{}` is a kernel", callee.name)));
        }
        self.function.references.push(Symbol::Function(index));
        Ok(index)
    }

    /// The slot for an argument or a result. Registers get a new one, and come with their offsets.
    fn passed(&mut self, argument: &Argument<'a>) -> Result<(Slot, Vec<(u32, Operand)>)> {
        let registers = match *argument {
            Argument::Name(name, 0) => match self.lookup(name) {
                Some(Binding::Frame { slot, is_parameter: true }) => return Ok((slot, Vec::new())),
                Some(Binding::Vector(registers)) => registers,
                _ => match self.named(name)? {
                    Named::Register(register) => vec![register],
                    _ => return Err(self.malformed(format_args!("`{name}` cannot be passed"))),
                },
            },
            _ => vec![self.source(argument, U64)?],
        };
        let bytes = passed_type(registers[0]).bytes();
        let slot = self.frame_slot(u64::from(bytes) * registers.len() as u64, 8)?;
        Ok((slot, (slot.offset..).step_by(bytes as usize).zip(registers).collect()))
    }
}

fn passed_type(register: Operand) -> Type {
    if register.class() == Class::Wide { U64 } else { U32 }
}

/// The items of the first operand if it is a list, and the operands after them.
fn optional_list<'i, 'a>(args: &'i [Argument<'a>]) -> (&'i [Argument<'a>], &'i [Argument<'a>]) {
    match args {
        [Argument::List(items), rest @ ..] => (items, rest),
        _ => (&[], args),
    }
}
