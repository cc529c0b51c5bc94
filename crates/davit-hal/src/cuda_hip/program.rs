//! Loaded modules: their kernels, variables and functions, and their constructors.

use std::ffi::CString;

use davit_process::lock::{Mutex, Rank};

use super::api::{Handle, status};
use super::calls::Failure;
use super::context::Context;
use super::kernel::GpuKernel;
use super::{cuda, stream};
use crate::bindings::text_in;
use crate::image::cuda_hip::{FunctionAddress, Prepared, handler_bounds};
use crate::{
    Backend, Command, Direction, Error, ErrorKind, Kernel, Program, Result, Stage, Symbol, Transfer,
};

const LOG_BYTES: usize = 4096;

pub(super) struct GpuProgram {
    context: &'static Context,
    module: Handle,
    /// A driver that loads lazily reads the image later.
    image: Prepared,
    /// The device arrays of constructors and of destructors.
    handler_arrays: Mutex<Vec<usize>>,
}

impl GpuProgram {
    pub(super) fn load(context: &'static Context, image: &[u8]) -> Result<Self> {
        let image = context.driver.vendor.prepare(image, &context.info.architecture)?;
        let _entered = context.enter()?;
        let (mut module, mut log) = (0, vec![0u8; LOG_BYTES]);
        let mut options = [cuda::ERROR_LOG, cuda::ERROR_LOG_BYTES];
        let mut values = [log.as_mut_ptr() as usize, log.len()];
        // HIP compiles nothing, so it has no log.
        let count = if context.driver.library.backend == Backend::Cuda { 2 } else { 0 };
        // SAFETY: the image is whole or terminated, and the log has the size that is given.
        let loaded = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            context.api().load_module(
                &raw mut module,
                image.bytes.as_ptr().cast(),
                count,
                options,
                values,
            )
        };
        loaded.map_err(|failure| refusal(context, failure, &text_in(&log)))?;
        Ok(Self {
            context,
            module,
            image,
            handler_arrays: Mutex::new(Rank::BackendResources, Vec::new()),
        })
    }

    fn variable(&self, name: &str) -> Result<Option<Symbol>> {
        // A lookup that fails would become the last error of the program's own HIP calls.
        let is_absent =
            self.image.directory.as_ref().is_some_and(|all| !all.variables.contains(name));
        let (false, Ok(name)) = (is_absent, CString::new(name)) else { return Ok(None) };
        let _entered = self.context.enter()?;
        let (mut address, mut bytes) = (0, 0);
        // SAFETY: the module is live, the name is a C string, and the results have valid places.
        match unsafe {
            self.context.api().find_global(
                &raw mut address,
                &raw mut bytes,
                self.module,
                name.as_ptr(),
            )
        } {
            Err(absent) if absent.status == status::NOT_FOUND => Ok(None),
            found => self.context.check(found).map(|()| Some(Symbol::variable(address, bytes))),
        }
    }

    /// The address of a word in a variable that the image is known to have.
    fn word(&self, variable: &str, offset: usize) -> Result<usize> {
        let holder =
            self.variable(variable)?.filter(|found| offset + size_of::<usize>() <= found.bytes);
        holder.map(|found| found.address + offset).ok_or_else(|| lost(variable))
    }

    fn read(&self, variable: &str, offset: usize) -> Result<usize> {
        let (mut value, from) = (0usize, self.word(variable, offset)?);
        let to = &raw mut value as usize;
        let copy = Transfer { direction: Direction::ToHost, to, from, bytes: size_of::<usize>() };
        // SAFETY: both sides are a valid word.
        unsafe { stream::execute(self.context, &Command::Copy(&copy)) }.map(|()| value)
    }

    /// # Safety
    /// The address is that of as many words of device memory, which nothing else is using.
    unsafe fn write(&self, to: usize, words: &[usize]) -> Result<()> {
        let (from, bytes) = (words.as_ptr() as usize, size_of_val(words));
        let copy = Transfer { direction: Direction::ToDevice, to, from, bytes };
        // SAFETY: the caller's promise.
        unsafe { stream::execute(self.context, &Command::Copy(&copy)) }
    }

    /// Builds the array that NVIDIA's linker does not, and stores its bounds for the kernel.
    fn gather_handlers(&self, stage: Stage) -> Result<()> {
        let of_stage = self.image.handlers.iter().filter(|(of, _)| *of == stage);
        let handlers = of_stage.map(|(_, name)| self.read(name, 0)).collect::<Result<Vec<_>>>()?;
        if handlers.is_empty() {
            return Ok(());
        }
        let [first, last] = handler_bounds(stage);
        let (mut start, bytes) = (0, size_of_val(&handlers[..]));
        let _entered = self.context.enter()?;
        // SAFETY: the array is new and has room for the handlers, and each bound is a word.
        unsafe {
            self.context.check(self.context.api().allocate(&raw mut start, bytes))?;
            self.handler_arrays.lock().push(start);
            self.write(start, &handlers)?;
            self.write(self.word(first, 0)?, &[start])?;
            self.write(self.word(last, 0)?, &[start + bytes])
        }
    }
}

fn lost(variable: &str) -> Error {
    Error::new(
        ErrorKind::Backend,
        format!("the driver does not find the image's variable `{variable}`"),
    )
}

fn refusal(context: &Context, failure: Failure, log: &str) -> Error {
    if failure.status == cuda::NEWER_PTX {
        let message = format!(
            "the driver is too old: it supports CUDA {}, and the image's PTX is newer; update the \
             driver, or build a cubin for {}",
            context.info.driver_version, context.info.architecture
        );
        return Error::new(ErrorKind::IncompatibleImage, message)
            .with_vendor_code(failure.status.into());
    }
    let error = context.error_during(failure, "cannot load the image");
    match log {
        "" => error,
        _ => Error::new(error.kind(), format!("{error}: {log}"))
            .with_vendor_code(failure.status.into()),
    }
}

impl Drop for GpuProgram {
    fn drop(&mut self) {
        let (api, _entered) = (self.context.api(), self.context.enter_to_release());
        // SAFETY: a program is dropped once no work uses it. A failure means that the driver or
        // the device is gone.
        unsafe {
            let _ = api.unload_module(self.module);
            self.handler_arrays.lock().iter().for_each(|&array| _ = api.free(array));
        }
    }
}

impl Program for GpuProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let parameters = self.image.directory.as_ref().map(|all| all.kernels.get(name));
        let (false, Ok(c_name)) = (parameters == Some(None), CString::new(name)) else {
            return Ok(None);
        };
        let (context, mut function) = (self.context, 0);
        let _entered = context.enter()?;
        // SAFETY: the module is live, the name is a C string, and the result has a valid place.
        match unsafe {
            context.api().find_function(&raw mut function, self.module, c_name.as_ptr())
        } {
            Err(absent) if absent.status == status::NOT_FOUND => return Ok(None),
            found => context.check(found)?,
        }
        let kernel = GpuKernel::new(context, function, name, parameters.flatten().cloned());
        Ok(Some(Box::new(context.check(kernel)?)))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        let address = match self.image.functions.get(name) {
            None => return self.variable(name),
            Some(FunctionAddress::Stored { variable, offset }) => self.read(variable, *offset)?,
            Some(FunctionAddress::Beside { variable, distance }) => self
                .variable(variable)?
                .ok_or_else(|| lost(variable))?
                .address
                .wrapping_add(*distance),
            Some(FunctionAddress::Unknown(reason)) => {
                let message = format!("the function `{name}` has no known address: {reason}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        Ok(Some(Symbol::function(address)))
    }

    fn prepare(&self, stage: Stage) -> Result<Option<&'static str>> {
        let kernel =
            self.context.driver.vendor.handler_kernels()[usize::from(stage == Stage::Destruction)];
        if !self.image.functions.contains_key(kernel) {
            return Ok(None);
        }
        self.gather_handlers(stage).map(|()| Some(kernel))
    }
}
