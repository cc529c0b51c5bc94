//! Getting the PTX out of an image, and the module that the engine makes of it.

use std::borrow::Cow;
use std::sync::Arc;

use davit_process::lock::Mutex;
use davit_ptx::{LoadError, LoadErrorKind, Module};

use super::kernel::{EmulatedKernel, Options};
use crate::image::bitcode::{self, Target};
use crate::image::cuda_hip::{self, NVIDIA_HANDLER_KERNELS, carried_ptx, fatbin, ptx};
use crate::image::{Format, elf};
use crate::{Error, ErrorKind, Kernel, Program, Result, Stage, Symbol, jit};

/// What the device calls itself. It takes code for any architecture, and refuses by instruction.
pub(super) const ARCHITECTURE: u32 = 80;

/// Says why no PTX can be had of an image.
pub(super) fn check(image: &[u8]) -> Result<()> {
    match Format::of(image) {
        Format::Fatbin => unpack(image).map(drop),
        _ if bitcode::target_of(image) == Some(Target::Nvptx) => Ok(()),
        _ => check_code(image),
    }
}

fn check_code(code: &[u8]) -> Result<()> {
    match Format::of(code) {
        Format::Elf(elf::CUDA) => carried_ptx::sections(code).map(drop),
        _ if ptx::recognizes(code) => ptx::whole_text(code).map(drop),
        _ => Err(cuda_hip::foreign(code, &format!("sm_{ARCHITECTURE}"))),
    }
}

/// Code for later architectures is the likelier to have instructions that the engine lacks.
fn unpack(image: &[u8]) -> Result<Cow<'_, [u8]>> {
    let rank = |entry: &fatbin::Entry<'_>| {
        let distance = std::cmp::Reverse(entry.architecture.abs_diff(ARCHITECTURE));
        (entry.architecture <= ARCHITECTURE, distance, entry.is_ptx)
    };
    fatbin::choose(image, rank, check_code)
}

pub(super) struct EmulatedProgram {
    engine: davit_ptx::Device,
    module: Module,
    options: Arc<Options>,
    /// Whether the PTX came from a cubin, which may have machine code for more than it has PTX.
    may_be_partial: bool,
    /// The device arrays of constructors and of destructors.
    handler_arrays: Mutex<Vec<u64>>,
}

fn refusal(cause: &LoadError, may_be_partial: bool) -> Error {
    let kind = match cause.kind {
        LoadErrorKind::Malformed => ErrorKind::InvalidImage,
        LoadErrorKind::Unsupported => ErrorKind::Unsupported,
        LoadErrorKind::Link if may_be_partial => {
            let message = format!(
                "{cause}; the cubin carries only a part of its PTX, so {}",
                carried_ptx::REMEDY
            );
            return Error::new(ErrorKind::IncompatibleImage, message);
        }
        LoadErrorKind::Link => ErrorKind::BuildFailed,
        LoadErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
    };
    Error::new(kind, cause.to_string())
}

impl EmulatedProgram {
    pub(super) fn load(
        engine: &davit_ptx::Device,
        options: &Arc<Options>,
        image: &[u8],
    ) -> Result<Self> {
        let code = match Format::of(image) {
            Format::Fatbin => unpack(image)?,
            _ => jit::compiled(image, None)?,
        };
        check_code(&code)?;
        let may_be_partial = Format::of(&code) == Format::Elf(elf::CUDA);
        let texts = if may_be_partial {
            carried_ptx::texts(&code)?
        } else {
            vec![ptx::whole_text(&code)?.into()]
        };
        let module =
            Module::load(engine, texts).map_err(|cause| refusal(&cause, may_be_partial))?;
        let (engine, options) = (engine.clone(), options.clone());
        Ok(Self { engine, module, options, may_be_partial, handler_arrays: Mutex::default() })
    }

    /// Builds the array that NVIDIA's linker does not, and stores its bounds for the kernel.
    fn gather_handlers(&self, stage: Stage) -> Result<()> {
        let mut array = Vec::new();
        for (of, name) in cuda_hip::find_handlers(self.module.globals().map(|it| it.name)) {
            if let Some(variable) = self.module.global(&name).filter(|_| of == stage) {
                self.engine.read(variable.address, array.push_mut([0; 8]))?;
            }
        }
        let array = array.as_flattened();
        let start = self.engine.allocate(array.len() as u64, 8)?;
        self.handler_arrays.lock().push(start);
        self.engine.write(start, array)?;
        for (name, bound) in
            cuda_hip::handler_bounds(stage).into_iter().zip([start, start + array.len() as u64])
        {
            if let Some(variable) = self.module.global(name) {
                self.engine.write(variable.address, &bound.to_le_bytes())?;
            }
        }
        Ok(())
    }
}

impl Drop for EmulatedProgram {
    fn drop(&mut self) {
        let arrays = std::mem::take(&mut *self.handler_arrays.lock());
        arrays.into_iter().for_each(|array| _ = self.engine.free(array));
    }
}

impl Program for EmulatedProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let kernel =
            self.module.kernel(name).map_err(|cause| refusal(&cause, self.may_be_partial))?;
        let (module, options) = (self.module.clone(), self.options.clone());
        Ok(kernel.map(|kernel| Box::new(EmulatedKernel { kernel, module, options }) as _))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        let variable = self
            .module
            .global(name)
            .map(|it| Symbol::variable(it.address as usize, it.bytes as usize));
        Ok(variable
            .or_else(|| Some(Symbol::function(self.module.function_address(name)? as usize))))
    }

    fn prepare(&self, stage: Stage) -> Result<Option<&'static str>> {
        let kernel = NVIDIA_HANDLER_KERNELS[usize::from(stage == Stage::Destruction)];
        if !self.module.kernel_names().any(|name| name == kernel) {
            return Ok(None);
        }
        self.gather_handlers(stage).map(|()| Some(kernel))
    }
}
