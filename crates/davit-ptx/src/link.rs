//! Gives each name in a set of texts its meaning, and each variable its storage.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use crate::error::{LoadError, LoadErrorKind, Result};
use crate::math::rounding::Rounding;
use crate::memory::address_space::{APERTURE_BYTES, Aperture, Reservation};
use crate::memory::device::Device;
use crate::memory::region::Origin;
use crate::syntax::lexer::{Bookmark, Number};
use crate::syntax::unit::{BlockLimits, Linkage, Unit};
use crate::syntax::variable::{Value, Variable};
use crate::types::{Format, StateSpace, Type};

/// The distance between the addresses of functions.
const FUNCTION_STRIDE: u64 = 16;
/// Unused shared addresses before each variable, so that a small overrun meets no other.
const SHARED_RED_ZONE: u64 = 256;

/// An index into the functions or the variables of [`Symbols`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    Function(usize),
    Variable(usize),
}

/// The functions that the driver provides.
#[derive(Clone, Copy, Debug)]
pub enum Library {
    Vprintf,
    Malloc,
    Free,
    AssertFail,
}

impl Library {
    pub fn parameters(self) -> usize {
        match self {
            Self::Malloc | Self::Free => 1,
            Self::Vprintf => 2,
            Self::AssertFail => 5,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Body {
    Text(Bookmark),
    Library(Library),
    Missing,
}

pub struct FunctionSymbol {
    pub name: String,
    pub text: usize,
    pub line: u32,
    pub body: Body,
    pub is_kernel: bool,
    pub limits: BlockLimits,
}

pub struct VariableSymbol {
    pub name: String,
    pub space: StateSpace,
    /// In its own space. `None` if it is defined nowhere.
    pub address: Option<u64>,
    pub bytes: u64,
    pub align: u64,
    pub element_bytes: u64,
    /// An `.extern .shared` array, whose size the launch gives.
    pub is_dynamic: bool,
    pub is_managed: bool,
    /// The addresses in its initializer.
    pub references: Vec<Symbol>,
}

/// The names of one text.
#[derive(Default)]
pub struct Names {
    pub outer: HashMap<String, Symbol>,
    /// Variables declared inside functions, by their offset in the text.
    pub inner: HashMap<usize, usize>,
}

pub struct Symbols {
    pub device: Device,
    pub functions: Vec<FunctionSymbol>,
    pub variables: Vec<VariableSymbol>,
    /// For each text.
    pub names: Vec<Names>,
    /// The names that are not private to a text.
    pub public: HashMap<String, Symbol>,
    /// The static shared variables, in the order of their addresses. Each has addresses of its
    /// own in the whole module, so that a function is decoded once for all kernels.
    pub shared: Vec<usize>,
    /// The shared address of every dynamic array. It follows all static variables.
    pub dynamic_shared: u64,
    function_addresses: Reservation,
}

/// The declaration that stands for a symbol so far.
struct Choice<'u, T> {
    text: usize,
    linkage: Linkage,
    declaration: &'u T,
}

fn link_error(text: usize, line: u32, cause: String) -> LoadError {
    LoadError::new(LoadErrorKind::Link, line, cause).in_text(text)
}

/// Adds a declaration to the symbol of that index, which may be a new one.
fn choose<'u, T>(all: &mut Vec<Choice<'u, T>>, index: usize, new: Choice<'u, T>) -> bool {
    match all.get_mut(index) {
        None => all.push(new),
        Some(old) if old.linkage.min(new.linkage) >= Linkage::Visible => return false,
        Some(old) if new.linkage > old.linkage => *old = new,
        Some(_) => {}
    }
    true
}

impl Symbols {
    pub fn link(device: &Device, units: &[Unit]) -> Result<Self> {
        let most_functions: usize = units.iter().map(|it| it.functions.len()).sum();
        let function_addresses = Reservation::new((most_functions as u64 + 1) * FUNCTION_STRIDE)
            .ok_or_else(|| LoadError::new(LoadErrorKind::OutOfMemory, 1, "no address is left"))?;
        let mut symbols = Self {
            device: device.clone(),
            functions: Vec::new(),
            variables: Vec::new(),
            names: units.iter().map(|_| Names::default()).collect(),
            public: HashMap::new(),
            shared: Vec::new(),
            dynamic_shared: 0,
            function_addresses,
        };
        symbols.link_functions(units)?;
        let variables = symbols.link_variables(units)?;
        symbols.place(&variables)?;
        for (index, choice) in variables.iter().enumerate() {
            symbols.initialize(index, choice)?;
        }
        Ok(symbols)
    }

    /// The symbol that a declaration refers to: one that has its name already, or `fresh`.
    fn declare(&mut self, text: usize, name: &str, linkage: Linkage, fresh: Symbol) -> Symbol {
        *self.names[text].outer.entry(name.to_owned()).or_insert_with(|| match linkage {
            Linkage::Private => fresh,
            _ => *self.public.entry(name.to_owned()).or_insert(fresh),
        })
    }

    fn link_functions(&mut self, units: &[Unit]) -> Result<()> {
        let mut choices = Vec::new();
        for (text, unit) in units.iter().enumerate() {
            for declaration in &unit.functions {
                let (name, line) = (declaration.header.name, declaration.header.line);
                let fresh = Symbol::Function(choices.len());
                let symbol = self.declare(text, name, declaration.linkage, fresh);
                let linkage =
                    declaration.definition.map_or(Linkage::Extern, |_| declaration.linkage);
                let new = Choice { text, linkage, declaration };
                if !matches!(symbol, Symbol::Function(index) if choose(&mut choices, index, new)) {
                    return Err(link_error(text, line, format!("`{name}` is defined twice")));
                }
            }
        }
        for (text, unit) in units.iter().enumerate() {
            for &(alias, target, line) in &unit.aliases {
                let find = |name| match self.names[text].outer.get(name) {
                    Some(&Symbol::Function(index)) => Ok(index),
                    _ => Err(link_error(text, line, format!("`{name}` is not a function"))),
                };
                let (alias, target) = (find(alias)?, find(target)?);
                choices[alias] = Choice { ..choices[target] };
            }
        }
        self.functions.extend(choices.iter().map(|&Choice { text, declaration, .. }| {
            let header = &declaration.header;
            let body = match (declaration.definition, header.name) {
                (Some(start), _) => Body::Text(start),
                (None, "vprintf") => Body::Library(Library::Vprintf),
                (None, "malloc") => Body::Library(Library::Malloc),
                (None, "free") => Body::Library(Library::Free),
                (None, "__assertfail") => Body::Library(Library::AssertFail),
                (None, _) => Body::Missing,
            };
            let (name, line) = (header.name.to_owned(), header.line);
            FunctionSymbol {
                name,
                text,
                line,
                body,
                is_kernel: header.is_kernel,
                limits: header.limits,
            }
        }));
        Ok(())
    }

    fn link_variables<'u, 'a>(
        &mut self,
        units: &'u [Unit<'a>],
    ) -> Result<Vec<Choice<'u, Variable<'a>>>> {
        let mut choices: Vec<Choice<Variable>> = Vec::new();
        for (text, unit) in units.iter().enumerate() {
            for &(linkage, ref declaration) in &unit.variables {
                let Variable { name, line, .. } = *declaration;
                let conflict = |what| link_error(text, line, format!("`{name}` {what}"));
                let fresh = Symbol::Variable(choices.len());
                let Symbol::Variable(index) = self.declare(text, name, linkage, fresh) else {
                    return Err(conflict("is a function too"));
                };
                let new = Choice { text, linkage, declaration };
                match choices.get_mut(index) {
                    Some(old) if old.declaration.space != declaration.space => {
                        return Err(conflict("is declared in two state spaces"));
                    }
                    // Of common variables, the largest wins.
                    Some(old) if (old.linkage, linkage) == (Linkage::Common, Linkage::Common) => {
                        if declaration.bytes > old.declaration.bytes {
                            *old = new;
                        }
                    }
                    _ => {
                        if !choose(&mut choices, index, new) {
                            return Err(conflict("is defined twice"));
                        }
                    }
                }
            }
            for declaration in &unit.inner_variables {
                self.names[text].inner.insert(declaration.offset, choices.len());
                choices.push(Choice { text, linkage: Linkage::Private, declaration });
            }
        }
        Ok(choices)
    }

    fn place(&mut self, choices: &[Choice<Variable>]) -> Result<()> {
        let (mut shared_end, mut dynamic_align) = (0, 1024);
        for &Choice { text, linkage, declaration } in choices {
            let Variable { name, line, space, bytes, align, is_managed, .. } = *declaration;
            let exhausted = || {
                let cause = format!("there is no room for the {bytes} bytes of `{name}`");
                LoadError::new(LoadErrorKind::OutOfMemory, line, cause).in_text(text)
            };
            let address = if linkage == Linkage::Extern {
                dynamic_align = align.max(dynamic_align);
                None
            } else if space == StateSpace::Shared {
                let address = (shared_end + SHARED_RED_ZONE).next_multiple_of(align.max(16));
                shared_end = address + bytes;
                if shared_end > APERTURE_BYTES / 2 {
                    return Err(exhausted());
                }
                self.shared.push(self.variables.len());
                Some(address)
            } else {
                let is_constant = space == StateSpace::Constant;
                let origin = Origin::Variable { name: name.into(), is_constant };
                Some(self.device.add(bytes, align, origin, is_managed).map_err(|_| exhausted())?)
            };
            self.variables.push(VariableSymbol {
                name: name.to_owned(),
                space,
                address,
                bytes,
                align,
                element_bytes: declaration.element.bytes().into(),
                is_dynamic: address.is_none() && space == StateSpace::Shared,
                is_managed,
                references: Vec::new(),
            });
        }
        self.dynamic_shared = (shared_end + SHARED_RED_ZONE).next_multiple_of(dynamic_align);
        for variable in self.variables.iter_mut().filter(|it| it.is_dynamic) {
            variable.address = Some(self.dynamic_shared);
        }
        Ok(())
    }

    fn initialize(&mut self, index: usize, choice: &Choice<Variable>) -> Result<()> {
        let Variable { name, line, element, space, ref values, .. } = *choice.declaration;
        let error = |cause| link_error(choice.text, line, cause);
        if values.is_empty() {
            return Ok(());
        }
        let Some(start) = self.variables[index].address.filter(|_| space != StateSpace::Shared)
        else {
            return Err(error(format!("`{name}` cannot have an initializer")));
        };
        let size = element.bytes() as usize;
        // Values are gathered into runs, as a write for each would be slow.
        let (mut run, mut run_start) = (Vec::new(), 0);
        for &(position, value) in values {
            let bits = match value {
                Value::Number(number) => literal_bits(number, element),
                Value::Address { name, is_generic, offset, mask } => {
                    let undefined = || error(format!("`{name}` is not defined"));
                    let symbol = *self.names[choice.text].outer.get(name).ok_or_else(undefined)?;
                    self.variables[index].references.push(symbol);
                    let address = self.address(symbol, is_generic).ok_or_else(undefined)?;
                    (address.wrapping_add(offset) & mask) >> mask.trailing_zeros()
                }
            };
            let offset = position * size as u64;
            if offset != run_start + run.len() as u64 {
                self.device.write(start + run_start, &run).map_err(|it| error(it.to_string()))?;
                (run, run_start) = (Vec::new(), offset);
            }
            run.extend_from_slice(&bits.to_le_bytes()[..size]);
        }
        self.device.write(start + run_start, &run).map_err(|it| error(it.to_string()))
    }

    /// A symbol's address, either generic or in its own space.
    pub fn address(&self, symbol: Symbol, is_generic: bool) -> Option<u64> {
        match symbol {
            Symbol::Function(index) => {
                Some(self.function_addresses.start() + index as u64 * FUNCTION_STRIDE)
            }
            Symbol::Variable(index) => {
                let variable = &self.variables[index];
                let is_moved = is_generic && variable.space == StateSpace::Shared;
                let base =
                    if is_moved { self.device.apertures().start(Aperture::Shared) } else { 0 };
                Some(base + variable.address?)
            }
        }
    }

    pub fn function_at(&self, address: u64) -> Option<usize> {
        let offset = address.wrapping_sub(self.function_addresses.start());
        let index = (offset / FUNCTION_STRIDE) as usize;
        (offset.is_multiple_of(FUNCTION_STRIDE) && index < self.functions.len()).then_some(index)
    }
}

impl Drop for Symbols {
    fn drop(&mut self) {
        let owned = self.variables.iter().filter(|it| it.space != StateSpace::Shared);
        for address in owned.filter_map(|it| it.address) {
            drop(self.device.remove(address, |it| matches!(it, Origin::Variable { .. })));
        }
    }
}

/// The bits of a literal where a value of that type is wanted.
pub fn literal_bits(number: Number, ty: Type) -> u64 {
    match (number, ty) {
        (Number::Integer(value), Type::Predicate) => (value != 0).into(),
        (Number::Integer(value), Type::Float(format @ (Format::F32 | Format::F64))) => {
            format.round(value as i64 as f64, Rounding::Nearest)
        }
        (Number::Single(bits), Type::Float(format)) if format != Format::F32 => {
            format.round(f32::from_bits(bits).into(), Rounding::Nearest)
        }
        (Number::Double(bits), Type::Float(format)) => {
            format.round(f64::from_bits(bits), Rounding::Nearest)
        }
        (Number::Single(bits), _) => bits.into(),
        (Number::Integer(bits) | Number::Double(bits), _) => bits,
    }
}
