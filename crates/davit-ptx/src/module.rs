//! Loaded modules and their kernels.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use davit_access::Site;

use crate::error::LoadError;
use crate::fault::LaunchError;
use crate::launch::{Launch, MAX_BLOCK_THREADS, MAX_SHARED_BYTES, MAX_STACK_BYTES, Report};
use crate::link::{Body, Symbol, VariableSymbol};
use crate::memory::device::Device;
use crate::program::Program;
use crate::run;
use crate::source::{Location, Ptx};
use crate::syntax::unit::BlockLimits;
use crate::types::StateSpace;

/// PTX texts that are linked together, with their own global variables. Clones are handles to the
/// same module, which is unloaded when they and its kernels are gone.
#[derive(Clone)]
pub struct Module(Arc<Program>);

/// A `.global` or `.const` variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Its device address.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether it is `.const`, so that only the host may write it.
    pub is_constant: bool,
    /// Whether it is `.managed`, so that the address is valid on the host too.
    pub is_managed: bool,
}

impl Module {
    /// Parses and links the texts, and sets up their variables. The bodies of functions are not
    /// decoded yet, so an error in one shows only in [`Self::kernel`] or [`Self::errors`].
    pub fn load(device: &Device, texts: Vec<Ptx>) -> Result<Self, LoadError> {
        Program::load(device, texts).map(|it| Self(Arc::new(it)))
    }

    /// The `80` of `.target sm_80`: the highest among the texts.
    pub fn target(&self) -> u32 {
        self.0.target
    }

    /// The names of all kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let functions = self.0.symbols.functions.iter();
        functions.filter(|it| it.is_kernel && matches!(it.body, Body::Text(_))).map(|it| &*it.name)
    }

    /// The kernel of that name, if there is one. This decodes it and all that it can reach, and
    /// fails if any of that is malformed, undefined or not supported.
    pub fn kernel(&self, name: &str) -> Result<Option<Kernel>, LoadError> {
        let symbols = &self.0.symbols;
        let Some(Symbol::Function(index)) = self.symbol(name) else { return Ok(None) };
        if !symbols.functions[index].is_kernel {
            return Ok(None);
        }
        let slots = &self.0.function(index)?.parameters;
        let parameters = slots.iter().map(|it| it.offset as usize..(it.offset + it.bytes) as usize);
        let (mut shared, mut shared_bytes) = (Vec::new(), 0u64);
        for symbol in self.0.reachable(index)? {
            if let Symbol::Variable(variable) = symbol
                && let VariableSymbol {
                    space: StateSpace::Shared,
                    is_dynamic: false,
                    address: Some(address),
                    bytes,
                    align,
                    ..
                } = symbols.variables[variable]
            {
                shared.push(address..address + bytes);
                shared_bytes = shared_bytes.next_multiple_of(align) + bytes;
            }
        }
        let (program, parameters) = (self.0.clone(), parameters.collect());
        Ok(Some(Kernel { program, index, parameters, shared, shared_bytes: shared_bytes as u32 }))
    }

    /// Decodes every function, and gives the first error of each that has one.
    pub fn errors(&self) -> Vec<LoadError> {
        let functions = self.0.symbols.functions.iter().enumerate();
        let defined = functions.filter(|(_, it)| matches!(it.body, Body::Text(_)));
        defined.filter_map(|(index, _)| self.0.function(index).err()).collect()
    }

    /// All global variables, private ones too.
    pub fn globals(&self) -> impl Iterator<Item = Global<'_>> {
        self.0.symbols.variables.iter().filter_map(global)
    }

    /// The global variable of that name. A public one goes before one that is private to a text.
    pub fn global(&self, name: &str) -> Option<Global<'_>> {
        let Symbol::Variable(index) = self.symbol(name)? else { return None };
        global(&self.0.symbols.variables[index])
    }

    /// The address by which this module's kernels can call the function of that name.
    pub fn function_address(&self, name: &str) -> Option<u64> {
        let symbol = self.symbol(name).filter(|it| matches!(it, Symbol::Function(_)))?;
        self.0.symbols.address(symbol, true)
    }

    /// The place of a site that a sink was given, followed by the places at which it was inlined.
    pub fn locate(&self, site: Site) -> Vec<Location> {
        self.0.locate(site)
    }

    fn symbol(&self, name: &str) -> Option<Symbol> {
        let symbols = &self.0.symbols;
        let private = || symbols.names.iter().find_map(|it| it.outer.get(name));
        symbols.public.get(name).or_else(private).copied()
    }
}

fn global(variable: &VariableSymbol) -> Option<Global<'_>> {
    Some(Global {
        name: &variable.name,
        address: variable.address.filter(|_| variable.space != StateSpace::Shared)?,
        bytes: variable.bytes,
        is_constant: variable.space == StateSpace::Constant,
        is_managed: variable.is_managed,
    })
}

/// An entry point that is ready to run.
#[derive(Clone)]
pub struct Kernel {
    program: Arc<Program>,
    index: usize,
    parameters: Vec<Range<usize>>,
    /// The addresses of the static shared variables that it can reach.
    shared: Vec<Range<u64>>,
    shared_bytes: u32,
}

impl Kernel {
    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.program.symbols.functions[self.index].name
    }

    /// The bytes of each parameter in [`Launch::arguments`].
    pub fn parameters(&self) -> &[Range<usize>] {
        &self.parameters
    }

    /// The end of its last parameter.
    pub fn argument_bytes(&self) -> usize {
        self.parameters.last().map_or(0, |it| it.end)
    }

    /// Its `.maxntid` and `.reqntid`.
    pub fn block_limits(&self) -> BlockLimits {
        self.program.symbols.functions[self.index].limits
    }

    /// The most threads in one of its blocks.
    pub fn max_block_threads(&self) -> u32 {
        let BlockLimits { maximum, required } = self.block_limits();
        let limits = [maximum, required].into_iter().flatten().map(volume);
        limits.fold(MAX_BLOCK_THREADS.into(), u128::min) as u32
    }

    /// The static shared memory of a block.
    pub fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// Runs the kernel to its end. Several launches may run at once, from different threads.
    pub fn launch(&self, launch: &Launch<'_>) -> Result<Report, LaunchError> {
        self.check(launch).map_err(LaunchError::Refused)?;
        let kernel = self.program.function(self.index).expect("`Module::kernel` decoded it");
        run::launch(&self.program, kernel, &self.shared, self.shared_bytes, launch)
    }

    /// Says why a launch would be refused, without running it.
    pub fn check(&self, launch: &Launch<'_>) -> Result<(), String> {
        let Launch { grid, block, stack_bytes, .. } = *launch;
        let (given, needed) = (launch.arguments.len(), self.argument_bytes());
        let (name, most) = (self.name(), self.max_block_threads());
        let shared = u64::from(self.shared_bytes) + u64::from(launch.dynamic_shared_bytes);
        Err(if given < needed {
            format!("`{name}` takes {needed} bytes of arguments, but got {given}")
        } else if grid.contains(&0) || grid[0] > i32::MAX as u32 || grid[1].max(grid[2]) > 0xFFFF {
            format!("a grid cannot have the shape {grid:?}")
        } else if !(1..=most.into()).contains(&volume(block)) {
            format!("a block of `{name}` has from 1 to {most} threads, not {block:?}")
        } else if let Some(required) = self.block_limits().required.filter(|it| *it != block) {
            format!("a block of `{name}` must have the shape {required:?}, not {block:?}")
        } else if shared > MAX_SHARED_BYTES.into() {
            format!("a block has at most {MAX_SHARED_BYTES} bytes of shared memory, not {shared}")
        } else if stack_bytes > MAX_STACK_BYTES {
            format!("a thread has at most {MAX_STACK_BYTES} bytes of stack, not {stack_bytes}")
        } else {
            return Ok(());
        })
    }
}

fn volume(shape: [u32; 3]) -> u128 {
    shape.into_iter().map(u128::from).product()
}
