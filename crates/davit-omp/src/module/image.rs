//! A module's image on one device.

use std::sync::OnceLock;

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
    /// On the CPU. Dropped before the program is unloaded.
    _attached: Option<davit_teams::LoadedImage>,
    pub program: Program,
    pub variables: Variables,
    /// The first byte of each indirect function, so that a pointer to it is translated.
    functions: Vec<Mapping>,
    /// Known only if it has variables that are writable.
    pub(super) has_constructors_or_destructors: bool,
    /// What the image's device environment points to.
    _memory: Vec<davit::Allocation>,
    indirect_calls: cpu::IndirectCalls,
    pub links: Links,
    /// Set when it joins the device's other images, before any of its kernels is launched.
    pub(super) guests: OnceLock<Guests>,
}

impl Image {
    /// # Safety
    /// Runs the image's constructors.
    pub unsafe fn load(
        module: &Module,
        source: &Source,
        on: &'static Device,
    ) -> Result<Self, Box<Failure>> {
        let unusable = |cause| module.unusable_on(on, &cause);
        let mut links = Links::default();
        // SAFETY: the image is part of the program that is running.
        let (program, _memory) = unsafe {
            if on.is_gpu {
                super::gpu_image::load(source, on)
            } else {
                let mut image = source.image.clone();
                links = Links::bind(&mut image, module, on)?;
                let image = cpu::for_device(&image, on);
                image.and_then(|image| Ok((on.device.load(&image)?, Vec::new())))
            }
        }
        .map_err(unusable)?;
        let variables = Variables::find(module, source, &program).map_err(unusable)?;
        let has_constructors_or_destructors = match on.is_gpu {
            _ if variables.writable.is_empty() => false,
            true => LIFECYCLE_KERNELS.iter().any(|name| program.kernel(name).is_ok()),
            false => symbols::has_constructors_or_destructors(&source.image).map_err(unusable)?,
        };
        let indirect_calls = if on.is_gpu {
            Vec::new()
        } else {
            source.indirect_calls(&program).map_err(unusable)?
        };
        let is_here = !on.is_gpu && !on.device.is_isolated();
        let start = is_here.then(|| program.symbol(symbols::LOAD_ADDRESS).ok()).flatten();
        Ok(Self {
            module: module.id,
            // SAFETY: the field is dropped before the program.
            _attached: start.and_then(|it| unsafe { cpu::attach(it.address) }),
            kernels: module.entries.iter().map(|_| OnceLock::new()).collect(),
            misnumbered: OnceLock::new(),
            functions: indirect_functions(source, &program).map_err(unusable)?,
            program,
            variables,
            has_constructors_or_destructors,
            _memory,
            indirect_calls: cpu::IndirectCalls::add(on.number, indirect_calls),
            links,
            guests: OnceLock::new(),
        })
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
                self.kernels[index]
                    .get_or_init(|| TargetKernel::find(&self.program, &name, module.dialect, reach))
            }
        };
        kernel.as_ref().map_err(|cause| module.unusable_on(on, cause))
    }

    fn find_misnumbered(&self, module: &Module) -> Misnumbered {
        let kernels = module.entries.iter().filter(|entry| entry.kind == EntryKind::Kernel);
        let names = kernels.map(|entry| entry.name.to_string_lossy().into_owned());
        let is_missing = |cause: davit::Error| cause.kind() == davit::ErrorKind::NotFound;
        Misnumbered::among(names, |name| !self.program.kernel(name).is_err_and(is_missing))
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
