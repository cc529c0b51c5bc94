//! Declarations, labels, and the lookup of names.

use super::builder::{Binding, Builder, Scope};
use crate::code::{Kind, Slot};
use crate::error::{LoadError, LoadErrorKind, Result};
use crate::launch::MAX_STACK_BYTES;
use crate::link::Names;
use crate::registers::Class;
use crate::syntax::unit::Header;
use crate::syntax::variable::Variable;
use crate::types::StateSpace;

const MAX_DEPTH: usize = 256;
const MAX_FRAME_BYTES: u64 = MAX_STACK_BYTES as u64;
/// CUDA's limit.
const MAX_PARAMETER_BYTES: u64 = 32764;

impl<'a> Builder<'a> {
    pub fn names(&self) -> &'a Names {
        &self.symbols.names[self.symbols.functions[self.function.index].text]
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("a function's own scope is never closed")
    }

    pub fn open_scope(&mut self) -> Result<()> {
        if self.scopes.len() > MAX_DEPTH {
            return Err(self.unsupported("such deep nesting"));
        }
        let (id, parent) = (self.scope_parents.len(), self.scope().id);
        self.scope_parents.push(Some(parent));
        self.scopes.push(Scope { id, frame_start: self.frame_end, ..Scope::default() });
        Ok(())
    }

    /// The next scope reuses this one's parameter space, which keeps unoptimized frames small.
    pub fn close_scope(&mut self) {
        let locals_end = self.function.locals.last().map_or(0, |(_, it)| it.offset + it.bytes);
        self.frame_end = self.scope().frame_start.max(locals_end);
        self.scopes.pop();
    }

    fn bind(&mut self, name: &'a str, binding: Binding<'a>) -> Result<()> {
        match self.scope().names.insert(name, binding) {
            Some(_) if name != "_" => {
                Err(self.malformed(format_args!("`{name}` is declared twice")))
            }
            _ => Ok(()),
        }
    }

    pub fn frame_slot(&mut self, bytes: u64, align: u64) -> Result<Slot> {
        let offset = u64::from(self.frame_end).next_multiple_of(align.max(8));
        if offset + bytes > MAX_FRAME_BYTES {
            return Err(self.unsupported(format_args!("a frame of {} bytes", offset + bytes)));
        }
        self.frame_end = (offset + bytes) as u32;
        self.function.frame_bytes = self.function.frame_bytes.max(self.frame_end);
        self.function.frame_align = self.function.frame_align.max(align as u32);
        Ok(Slot { offset: offset as u32, bytes: bytes as u32 })
    }

    pub fn signature(&mut self, header: &Header<'a>) -> Result<()> {
        if self.is_kernel {
            return header.parameters.iter().try_for_each(|it| self.kernel_parameter(it));
        }
        let results = header.results.iter().map(|it| (it, true));
        for (variable, is_result) in results.chain(header.parameters.iter().map(|it| (it, false))) {
            let slot = self.frame_slot(variable.bytes, variable.align)?;
            if is_result { &mut self.function.results } else { &mut self.function.parameters }
                .push(slot);
            if variable.space == StateSpace::Parameter {
                self.function.locals.push((variable.name.into(), slot));
                self.bind(variable.name, Binding::Frame { slot, is_parameter: true })?;
                continue;
            }
            // A register is passed through a slot too.
            self.declare(variable)?;
            let registers = match self.lookup(variable.name) {
                Some(Binding::Register(register)) => vec![register],
                Some(Binding::Vector(registers)) => registers,
                _ => return Err(self.malformed("a parameter cannot be a range of registers")),
            };
            let (ty, bytes) = (variable.element, variable.element.bytes());
            for (index, register) in (0..).zip(registers) {
                let offset = slot.offset + index * bytes;
                if is_result {
                    self.register_results.push((register, Slot { offset, bytes }, ty));
                } else {
                    self.emit(Kind::LoadSlot(offset, ty), register, &[]);
                }
            }
        }
        Ok(())
    }

    fn kernel_parameter(&mut self, variable: &Variable<'a>) -> Result<()> {
        let end = self.function.parameters.last().map_or(0, |it| it.offset + it.bytes);
        let offset = u64::from(end).next_multiple_of(variable.align);
        if offset + variable.bytes > MAX_PARAMETER_BYTES {
            return Err(self.malformed("the kernel's parameters are too large"));
        }
        let slot = Slot { offset: offset as u32, bytes: variable.bytes as u32 };
        self.function.parameters.push(slot);
        self.bind(variable.name, Binding::KernelParameter(slot))
    }

    pub fn declare(&mut self, variable: &Variable<'a>) -> Result<()> {
        let Variable { name, element, bytes, align, vector, .. } = *variable;
        let class = Class::of(element);
        let binding = match (variable.space, variable.range) {
            (StateSpace::Register, _) if bytes != u64::from(element.bytes() * vector) => {
                return Err(self.malformed("a register cannot be an array"));
            }
            (StateSpace::Register, Some(count)) if vector == 1 => {
                self.scope().ranges.push((name, count, class));
                return Ok(());
            }
            (_, Some(_)) => return Err(self.unsupported("a range of anything but plain registers")),
            (StateSpace::Global | StateSpace::Constant | StateSpace::Shared, None) => {
                let index = self.names().inner.get(&variable.offset);
                Binding::Static(*index.ok_or_else(|| self.malformed("a misplaced variable"))?)
            }
            _ if !variable.values.is_empty() => {
                return Err(self.malformed(format_args!("`{name}` cannot have an initializer")));
            }
            (StateSpace::Register, None) if vector == 1 => Binding::Register(self.register(class)),
            (StateSpace::Register, None) => {
                Binding::Vector((0..vector).map(|_| self.register(class)).collect())
            }
            (StateSpace::Parameter, None) => {
                Binding::Frame { slot: self.frame_slot(bytes, align)?, is_parameter: true }
            }
            (StateSpace::Local, None) => {
                let slot = self.frame_slot(bytes, align)?;
                self.function.locals.push((name.into(), slot));
                Binding::Frame { slot, is_parameter: false }
            }
        };
        self.check_size()?;
        self.bind(name, binding)
    }

    pub fn declare_targets(&mut self, name: &'a str, labels: Vec<&'a str>) -> Result<()> {
        self.bind(name, Binding::Targets(labels))
    }

    /// What the function declares under that name.
    pub fn lookup(&mut self, name: &'a str) -> Option<Binding<'a>> {
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(binding) = scope.names.get(name) {
                return Some(binding.clone());
            }
            let range = scope.ranges.iter().find(|(prefix, count, _)| {
                name.strip_prefix(prefix)
                    .and_then(|it| it.parse().ok())
                    .is_some_and(|n: u32| n < *count)
            });
            if let Some(&(_, _, class)) = range {
                let binding = Binding::Register(self.register(class));
                self.scopes[depth].names.insert(name, binding.clone());
                return Some(binding);
            }
        }
        None
    }

    pub fn define_label(&mut self, name: &'a str) -> Result<()> {
        let key = (self.scope().id, name);
        match self.labels.insert(key, self.function.code.len() as u32) {
            Some(_) => Err(self.malformed(format_args!("the label `{name}` is defined twice"))),
            None => Ok(()),
        }
    }

    /// A stand-in for a label's op, until `resolve_labels`.
    pub fn use_label(&mut self, name: &'a str) -> u32 {
        let scope = self.scope().id;
        self.label_uses.push((scope, name, self.position.ptx_line));
        self.label_uses.len() as u32 - 1
    }

    pub fn resolve_labels(&mut self) -> Result<()> {
        let jumps = self.function.code.iter_mut().filter_map(|op| match &mut op.kind {
            Kind::Jump(target) => Some(target),
            _ => None,
        });
        for target in jumps.chain(self.function.jump_tables.iter_mut().flatten()) {
            let (scope, name, line) = self.label_uses[*target as usize];
            let mut scopes = std::iter::successors(Some(scope), |it| self.scope_parents[*it]);
            *target = *scopes.find_map(|it| self.labels.get(&(it, name))).ok_or_else(|| {
                let cause = format!("the label `{name}` is not defined");
                LoadError::new(LoadErrorKind::Malformed, line, cause)
            })?;
        }
        Ok(())
    }
}
