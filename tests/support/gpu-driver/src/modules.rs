//! Loading and unloading modules, and looking up what is in them.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::sync::Arc;

use davit_hal::Program;

use crate::image::{self, Image, Kernel};
use crate::machine::{Call, Handle, INVALID_IMAGE, INVALID_VALUE, NOT_FOUND, Status};
use crate::twin::{HANDLER_KERNELS, Twin};
use crate::{engine, openmp};

const ERROR_LOG: i32 = 5;
const ERROR_LOG_BYTES: i32 = 6;

pub struct Module {
    pub device: usize,
    pub code: Arc<Code>,
}

pub struct Code {
    pub image: Image,
    /// Its PTX on the software GPU. An image without that may have a twin.
    pub emulated: Option<Box<dyn Program>>,
    pub twin: Option<Twin>,
    /// The address and the size of each variable.
    pub globals: HashMap<String, (usize, usize)>,
    /// The variables that the twin lacks, such as those of the GPU's OpenMP runtime.
    _storage: Vec<Vec<u8>>,
}

pub struct Function {
    pub module: Handle,
    pub name: String,
    pub kernel: Kernel,
    /// The dynamic shared memory that it has been allowed beyond the default.
    pub allowed_shared: usize,
}

impl Code {
    /// `nvidia_code` is the PTX or the cubin that an image for NVIDIA was read from.
    fn new(image: Image, nvidia_code: Option<&[u8]>) -> Self {
        // No device runtime of LLVM 23 is packaged, so its images have only stubs.
        let emulated =
            nvidia_code.filter(|_| !openmp::is_from_llvm_23(&image)).and_then(engine::load);
        let twin = emulated.is_none().then(|| Twin::load(&image)).flatten();
        let running_copy = |name: &str| match &emulated {
            Some(program) => program.symbol(name).ok()?,
            None => twin.as_ref()?.symbol(name),
        };
        let (mut globals, mut storage) = (HashMap::new(), Vec::new());
        for variable in &image.variables {
            let bytes = variable.contents.len();
            let address = running_copy(&variable.name)
                .filter(|symbol| symbol.bytes == bytes)
                .map(|s| s.address);
            let address = address.unwrap_or_else(|| {
                let mut contents = variable.contents.clone();
                for (offset, function) in &variable.pointers {
                    // A function with no twin gets an address that is its own, and never called.
                    let address =
                        running_copy(function).map_or(function.as_ptr() as usize, |s| s.address);
                    contents[*offset..][..8].copy_from_slice(&address.to_le_bytes());
                }
                storage.push_mut(contents).as_ptr() as usize
            });
            globals.insert(variable.name.clone(), (address, bytes));
        }
        Self { image, emulated, twin, globals, _storage: storage }
    }

    /// HIP runs the kernels that are marked as constructors or destructors by itself.
    fn run_automatic(&self, stage: usize) {
        let kernel = self.image.kernels.get(HANDLER_KERNELS[stage][1]);
        if let Some(twin) = self.twin.as_ref().filter(|_| kernel.is_some_and(|k| k.is_automatic)) {
            twin.run_handlers(stage);
        }
    }

    /// In a code object that is really loaded, functions and variables keep their distances. Here
    /// they do not, so an address that was worked out that way is turned into the twin's.
    pub fn function_beside_variable(&self, address: usize) -> Option<usize> {
        let is_at = |in_image: usize| {
            self.image.variables.iter().any(|variable| {
                address.wrapping_sub(self.globals[&variable.name].0)
                    == in_image.wrapping_sub(variable.address)
            })
        };
        let (name, _) = self.image.functions.iter().find(|(_, in_image)| is_at(*in_image))?;
        let is_variable = self.globals.values().any(|(start, _)| *start == address);
        Some(self.twin.as_ref().filter(|_| !is_variable)?.symbol(name)?.address)
    }
}

/// # Safety
/// The pointer is that of a C string.
unsafe fn name_at(name: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned()
}

impl Call {
    fn module(&self, handle: Handle) -> &Module {
        let stale = || violation!("{} on {handle:#x}, which is no loaded module", self.name);
        self.modules.get(&handle).unwrap_or_else(stale)
    }

    fn current_module(&self, handle: Handle) -> Status<&Code> {
        let module = self.module(handle);
        if module.device != self.current()? {
            violation!(
                "{} on a module of device {}, which is not current",
                self.name,
                module.device
            );
        }
        Ok(&module.code)
    }

    pub fn function(&mut self, handle: Handle) -> &mut Function {
        let name = self.name;
        self.functions
            .get_mut(&handle)
            .unwrap_or_else(|| violation!("{name} on no loaded function"))
    }

    /// # Safety
    /// The image is a whole ELF file or terminated text, and there are `count` options and values.
    pub unsafe fn load(
        &mut self,
        start: *const u8,
        count: u32,
        options: *const i32,
        values: *const usize,
    ) -> Status<Handle> {
        let (device, settings, is_cuda) = (self.current()?, &self.machine.settings, self.is_cuda());
        // SAFETY: what is not an ELF file is terminated text.
        let text =
            unsafe { (is_cuda && *start != 0x7f).then(|| CStr::from_ptr(start.cast()).to_bytes()) };
        // SAFETY: the caller's promise, and a log has the size that its other option gives.
        let bytes = unsafe {
            let option = |wanted| {
                (0..count as usize).find(|&at| *options.add(at) == wanted).map(|at| *values.add(at))
            };
            match *start {
                0x7f => image::elf_at(start).to_vec(),
                _ if !is_cuda => return Err(INVALID_IMAGE),
                _ => image::assemble(CStr::from_ptr(start.cast()), settings).map_err(
                    |(code, log)| {
                        if let Some((buffer, room)) = option(ERROR_LOG).zip(option(ERROR_LOG_BYTES))
                        {
                            let log = [&log.as_bytes()[..log.len().min(room - 1)], &[0]].concat();
                            (buffer as *mut u8).copy_from(log.as_ptr(), log.len());
                        }
                        code
                    },
                )?,
            }
        };
        let image =
            if is_cuda { image::cubin } else { image::hsaco }(&bytes, &settings.architecture)?;
        // The system loader has a lock of its own, which a caller may hold.
        let code =
            self.unlocked(|| Arc::new(Code::new(image, is_cuda.then(|| text.unwrap_or(&bytes)))));
        code.run_automatic(0);
        let handle = self.new_handle();
        for &(address, bytes) in code.globals.values() {
            self.memory.add_global(handle, device, address, bytes);
        }
        self.modules.insert(handle, Module { device, code });
        Ok(handle)
    }

    pub fn unload(&mut self, handle: Handle) -> Status {
        let Module { device, ref code } = *self.module(handle);
        let globals: Vec<_> =
            code.globals.values().map(|&(start, bytes)| start..start + bytes).collect();
        self.finish_started(device);
        if self.unfinished().any(|work| work.module == Some(handle))
            || globals.iter().any(|g| self.is_in_use(g))
        {
            violation!("{} of a module that unfinished work uses", self.name);
        }
        self.memory.remove_globals(handle);
        self.functions.retain(|_, function| function.module != handle);
        let module = self.modules.remove(&handle);
        self.unlocked(|| module.into_iter().for_each(|module| module.code.run_automatic(1)));
        self.healthy(device).map(drop)
    }

    /// # Safety
    /// The name is a C string.
    pub unsafe fn find_function(&mut self, module: Handle, name: *const c_char) -> Status<Handle> {
        // SAFETY: the caller's promise.
        let name = unsafe { name_at(name) };
        let kernel =
            self.current_module(module)?.image.kernels.get(&name).ok_or(NOT_FOUND)?.clone();
        let known = self.functions.iter().find(|(_, f)| f.module == module && f.name == name);
        let handle = known.map(|(&handle, _)| handle).unwrap_or_else(|| {
            // CUDA loads a kernel only now.
            self.refuse_beside_kernels(self.modules[&module].device);
            self.new_handle()
        });
        self.functions.entry(handle).or_insert(Function {
            module,
            name,
            kernel,
            allowed_shared: 0,
        });
        Ok(handle)
    }

    /// # Safety
    /// The name is a C string.
    pub unsafe fn find_global(
        &self,
        module: Handle,
        name: *const c_char,
    ) -> Status<(usize, usize)> {
        // SAFETY: the caller's promise.
        self.current_module(module)?
            .globals
            .get(&unsafe { name_at(name) })
            .copied()
            .ok_or(NOT_FOUND)
    }

    pub fn function_attribute(&mut self, function: Handle, attribute: i32) -> Status<i32> {
        match (attribute, &self.function(function).kernel) {
            (0, kernel) => Ok(kernel.max_items as i32),
            (1, kernel) => Ok(kernel.shared_bytes as i32),
            _ => Err(INVALID_VALUE),
        }
    }
}
