//! A module's image on one device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use davit::Program;
use davit_llvm::environment::LIFECYCLE_KERNELS;

use super::homes::Guests;
use super::kernel::TargetKernel;
use super::lambdas::Misnumbered;
use super::linking::Links;
use super::variables::{Variables, global_mapping};
use super::{Module, Reach, Source, held_address};
use crate::device::{Device, cpu};
use crate::diagnostics::{Failure, describe_mapping};
use crate::{EntryKind, Lifetime, Mapping, symbols};

/// The fields are dropped in order, so the image's destructors can still use the images after it.
pub(crate) struct Image {
    pub(super) module: u64,
    /// By the position of their entries, found when first launched.
    kernels: Box<[OnceLock<davit::Result<TargetKernel>>]>,
    /// Found when the first kernel that is named after a lambda is launched.
    misnumbered: OnceLock<Misnumbered>,
    has_found_all_kernels: AtomicBool,
    opened: Opened,
    pub variables: Variables,
    /// The first byte of each indirect function, so that a pointer to it is translated.
    functions: Vec<Mapping>,
    /// Known only if it has variables that are writable.
    pub(super) has_constructors_or_destructors: bool,
    indirect_calls: cpu::IndirectCalls,
    pub links: Arc<Links>,
    /// Set when it joins the device's other images, before any of its kernels is launched.
    pub(super) guests: OnceLock<Guests>,
}

/// A program, with what must live exactly as long as it. The fields are dropped in order.
pub(super) struct Opened {
    /// Makes the image known to the runtime of a CPU device in this process.
    pub _attached: Option<davit_teams::LoadedImage>,
    pub program: Program,
    /// What a GPU image's device environment points to.
    pub _memory: Vec<davit::Allocation>,
}

impl Image {
    /// Finds the variables and indirect functions of a program that has just been loaded.
    pub(super) fn new(
        opened: Opened,
        links: Arc<Links>,
        module: &Module,
        source: &Source,
        on: &Device,
    ) -> davit::Result<Self> {
        let program = &opened.program;
        let variables = Variables::find(module, source, program)?;
        let has_constructors_or_destructors = match on.is_gpu {
            _ if variables.writable.is_empty() => false,
            true => LIFECYCLE_KERNELS.iter().any(|name| program.kernel(name).is_ok()),
            false => symbols::has_constructors_or_destructors(&source.image)?,
        };
        let indirect_calls = if on.is_gpu { Vec::new() } else { source.indirect_calls(program)? };
        Ok(Self {
            module: module.id,
            kernels: module.entries.iter().map(|_| OnceLock::new()).collect(),
            misnumbered: OnceLock::new(),
            has_found_all_kernels: AtomicBool::new(false),
            functions: indirect_functions(source, program)?,
            opened,
            variables,
            has_constructors_or_destructors,
            indirect_calls: cpu::IndirectCalls::add(on.number, indirect_calls),
            links,
            guests: OnceLock::new(),
        })
    }

    pub fn program(&self) -> &Program {
        &self.opened.program
    }

    /// All that it adds to its device's table.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.variables.mappings().chain(&self.functions)
    }

    /// Where another image defines the same thing, the one that came first stays mapped.
    pub fn map_on(&self, device: &Device) -> Result<(), Box<Failure>> {
        let is_global = |mapping: &Mapping| mapping.lifetime == Lifetime::Global;
        for mapping in self.mappings() {
            // Asked first, since adding would wait for a region that has its turn with the variable.
            if !device.table.mapping_at(mapping.begin).is_some_and(|it| is_global(&it))
                && let Err(existing) = device.table.add_fixed(*mapping)
                && !is_global(&existing)
            {
                let failure = Failure::new(
                    format!(
                        "a library's `declare target` variable is already mapped on device {} as \
                         ordinary data",
                        device.number
                    ),
                    "make it `declare target` in every file that maps it",
                );
                return Err(Box::new(failure.with_note(describe_mapping(&existing))));
            }
        }
        Ok(())
    }

    /// Call it once its module has left the registry. Other images may keep it loaded for a while.
    pub fn withdraw_from(&self, device: &Device) {
        self.indirect_calls.withdraw();
        device.shared_variables().leave(self);
    }

    pub(super) fn indirect_functions(&self) -> impl Iterator<Item = usize> {
        self.functions.iter().map(|function| function.device)
    }

    /// The module's own code is launching the kernel, so its name is mapped.
    pub fn kernel(
        &self,
        module: &Module,
        index: usize,
        on: &'static Device,
    ) -> Result<&TargetKernel, Box<Failure>> {
        let kernel = match self.kernels[index].get() {
            Some(known) => known,
            None => {
                let reach = Reach::of(&self.finish_linking(on)?);
                let name = module.entries[index].name.to_string_lossy();
                if Misnumbered::concerns(&name) {
                    self.misnumbered.get_or_init(|| self.find_misnumbered(module)).check(&name)?;
                }
                self.kernels[index].get_or_init(|| {
                    TargetKernel::find(self.program(), &name, module.dialect, reach)
                })
            }
        };
        kernel.as_ref().map_err(|cause| module.unusable_on(on, cause))
    }

    /// A kernel that cannot be found says so when it is launched.
    pub(super) fn find_all_kernels(&self, module: &Module, on: &'static Device) {
        if !self.has_found_all_kernels.load(Ordering::Acquire) {
            let kernels =
                module.entries.iter().enumerate().filter(|(_, it)| it.kind == EntryKind::Kernel);
            kernels.for_each(|(index, _)| _ = self.kernel(module, index, on));
            self.has_found_all_kernels.store(true, Ordering::Release);
        }
    }

    fn find_misnumbered(&self, module: &Module) -> Misnumbered {
        let kernels = module.entries.iter().filter(|entry| entry.kind == EntryKind::Kernel);
        let names = kernels.map(|entry| entry.name.to_string_lossy().into_owned());
        let is_missing = |cause: davit::Error| cause.kind() == davit::ErrorKind::NotFound;
        Misnumbered::among(names, |name| !self.program().kernel(name).is_err_and(is_missing))
    }
}

/// A pointer that a region uses is matched against the table like any other, so a mapping from the
/// host's function to the device's is all that its translation takes.
fn indirect_functions(source: &Source, program: &Program) -> davit::Result<Vec<Mapping>> {
    let mut mappings = Vec::new();
    for (entry, name) in &source.data {
        if entry.kind == EntryKind::IndirectFunction
            && let Some(address) = held_address(program, name)?
        {
            mappings.push(Mapping { end: entry.address + 1, ..global_mapping(entry, address) });
        }
    }
    Ok(mappings)
}
