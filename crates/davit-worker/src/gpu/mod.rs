//! The software GPU, over the worker's own blocks. So transfers are judged as on a CPU device, and the
//! engine holds every access to its block.

mod faults;
mod locks;
mod sequential;
mod sink;
mod teams;

use std::any::Any;
use std::collections::HashMap;
use std::ops::Range;

use davit_check::protocol::{Call, Passing, Reply, Request};
use davit_hal::emulator::{EmulatedKernel, Emulator};
use davit_hal::{Arguments, Device, Error, ErrorKind, Limit, Program, Result, Stage};
use davit_llvm::environment::{KernelEnvironment, KernelLayout, Mode};
use davit_ptx::LaunchError;

use crate::images::unknown_kernel;
use crate::memory::{Memory, holder};
use crate::races::Races;
use sequential::Sequential;
use sink::{Inspector, Judged, Sites};
use teams::Teams;

pub(crate) struct Gpu {
    engine: davit_ptx::Device,
    emulator: Emulator,
    programs: HashMap<usize, Box<dyn Program>>,
    /// By address.
    kernels: HashMap<usize, FoundKernel>,
    sites: Sites,
}

struct FoundKernel {
    image: usize,
    /// `None` for a kernel that is not OpenMP's.
    mode: Option<Mode>,
    kernel: Box<EmulatedKernel>,
}

impl Gpu {
    pub fn new() -> Result<Self> {
        let engine = davit_ptx::Device::new()?.showing_variables();
        let emulator = Emulator::on(engine.clone())?;
        let (programs, kernels, sites) = Default::default();
        Ok(Self { engine, emulator, programs, kernels, sites })
    }

    /// Keeps the engine's memory in step with a request that `memory` is about to carry out.
    pub fn follow(&self, request: &Request<'_>, memory: &mut Memory) -> Result<()> {
        // SAFETY: a block's pages are accessible until it is freed, and end at a multiple of 4.
        let adopt = |range: &Range<usize>| unsafe {
            self.engine.adopt(range.start as _, range.len() as u64)
        };
        match request {
            Request::Allocate { range, .. } => adopt(range)?,
            // What alignment has left before a mapping is no part of it.
            Request::Map { range, is_global: false, .. } => {
                if let Some(block) =
                    holder(&mut memory.blocks, range.start).filter(|it| it.range != *range)
                {
                    self.engine.unregister(block.range.start as u64)?;
                    adopt(range)?;
                }
            }
            Request::Free { address } => {
                if let Some(block) = memory.blocks.get(address) {
                    self.engine.unregister(block.range.start as u64)?;
                }
            }
            Request::Share { range, .. } => {
                // SAFETY: the segment is attached before any kernel runs, and for good.
                unsafe { self.engine.register(range.start as _, range.len() as u64) }?;
            }
            &Request::Limit { is_heap, bytes } => {
                self.emulator.set_limit(if is_heap { Limit::Heap } else { Limit::Stack }, bytes)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn load(&mut self, image: usize, data: &[u8]) -> Result<()> {
        // SAFETY: loading on the software GPU runs nothing.
        let program = unsafe { self.emulator.load(data) }?;
        program.prepare(Stage::Construction)?;
        program.prepare(Stage::Destruction)?;
        self.programs.insert(image, program);
        Ok(())
    }

    pub fn unload(&mut self, image: usize, memory: &mut Memory) {
        self.kernels.retain(|_, found| found.image != image);
        self.programs.remove(&image);
        memory.forget_globals(|address| self.engine.object(address as u64).is_none());
    }

    pub fn find(&mut self, image: usize, name: &str) -> Reply<'static> {
        let Some(program) = self.programs.get(&image) else { return Reply::Missing };
        let Ok(Some(symbol)) = program.symbol(name) else { return Reply::Missing };
        if let Ok(Some(kernel)) = program.kernel(name)
            && let Ok(kernel) = (kernel as Box<dyn Any>).downcast::<EmulatedKernel>()
        {
            let mode = mode_of(kernel.module(), name);
            self.kernels.insert(symbol.address, FoundKernel { image, mode, kernel });
        }
        symbol.into()
    }

    /// Runs a kernel. If it faults, this gives the worker's last reply.
    pub fn run(
        &mut self,
        call: &Call,
        memory: &mut Memory,
        races: &mut Races,
    ) -> Result<Option<Reply<'static>>> {
        let &FoundKernel { image, mode, ref kernel } =
            self.kernels.get(&call.kernel).ok_or_else(unknown_kernel)?;
        let arguments = match &call.passing {
            Passing::Block { bytes } => Arguments::Block(bytes),
            Passing::Words { words, .. } => Arguments::Words(words),
        };
        let grid = call.grid();
        memory.review_reach();
        let judged = Judged {
            teams: Teams::new(races.begin_launch(call)),
            memory,
            races,
            sites: &mut self.sites,
            sequential: Sequential::of(mode, &grid),
            locked_writes: (mode == Some(Mode::Spmd) && grid.groups != [1; 3])
                .then(Default::default),
            has_broken_lock: false,
        };
        let outcome =
            kernel.launch(&grid, arguments, Some(&Inspector::new(image, kernel.module(), judged)));
        races.end_launch(false, &mut memory.reports);
        match outcome {
            Ok(report) => {
                let faults = report.findings.iter().filter(|it| !faults::is_llvms_doing(it, mode));
                faults.for_each(|fault| faults::report(fault, &grid, memory));
                Ok(None)
            }
            Err(LaunchError::Fault(fault)) => Ok(Some(faults::last_reply(&fault, &grid, memory))),
            Err(refusal) => Err(Error::new(ErrorKind::InvalidSize, refusal.to_string())),
        }
    }
}

fn mode_of(module: &davit_ptx::Module, kernel: &str) -> Option<Mode> {
    let variable = module.global(&KernelEnvironment::symbol(kernel))?;
    // SAFETY: the engine keeps a module's variables in this process, and no kernel is running.
    let bytes =
        unsafe { std::slice::from_raw_parts(variable.address as _, variable.bytes as usize) };
    // The mode is in the part that all layouts share, and this is the shortest.
    Some(KernelEnvironment::parse(KernelLayout::RecordPerTeam, bytes)?.mode)
}
