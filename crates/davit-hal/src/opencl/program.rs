//! Programs and kernels.
//!
//! OpenCL itself cannot find a variable by name. Intel's drivers have an entry point for it; for
//! the others, a kernel that is added to the module reports the addresses.

use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use davit_process::lock::{Mutex, Rank};

use super::context::Context;
use super::queue::Queue;
use super::sys::*;
use crate::bindings::{call, text_in};
use crate::image::intel::Code;
use crate::image::spirv::{ADDRESS_KERNEL, Abilities, Module, Signature, Value};
use crate::spirv_common::launch::Contract;
use crate::spirv_common::memory::needs_wide_offsets;
use crate::spirv_common::{build_failure, c_string, no_function_address};
use crate::{
    Arguments, Command, DeviceKind, Grid, Kernel, Launch, MemoryKind, Program, Result, Symbol,
    cache,
};

/// OpenCL suggests only a multiple; groups of about this size suit most GPUs.
const TYPICAL_GROUP_ITEMS: u32 = 256;

struct Built {
    context: &'static Context,
    handle: Handle,
}

impl Built {
    fn from_spirv(context: &'static Context, spirv: &[u8], options: &CStr) -> Result<Self> {
        // SAFETY: the driver copies the module.
        let handle = unsafe {
            create!(context.cl, clCreateProgramWithIL(context.handle, spirv.as_ptr(), spirv.len()))
        };
        Self { context, handle: handle.map_err(|cause| build_failure(&cause, ""))? }.build(options)
    }

    fn from_binary(context: &'static Context, binary: &[u8], options: &CStr) -> Result<Self> {
        let (device, bytes, start) = (&context.properties.device, &binary.len(), &binary.as_ptr());
        // SAFETY: each list has one entry, and the driver copies the binary.
        let handle = unsafe {
            create!(
                context.cl,
                clCreateProgramWithBinary(context.handle, 1, device, bytes, start, 0)
            )
        }?;
        Self { context, handle }.build(options)
    }

    fn build(self, options: &CStr) -> Result<Self> {
        let (cl, program, device) = (self.context.cl, self.handle, self.context.properties.device);
        // SAFETY: the handles are live, and `property` passes the room that it states.
        unsafe {
            if let Err(cause) =
                call!(cl, clBuildProgram(program, 1, &device, options.as_ptr(), 0, 0))
            {
                let log = property(|room, to, size| {
                    let name = CL_PROGRAM_BUILD_LOG;
                    call!(cl, clGetProgramBuildInfo(program, device, name, room, to, size))
                });
                return Err(build_failure(&cause, &text_in(&log.unwrap_or_default())));
            }
        }
        Ok(self)
    }

    fn binary(&self) -> Result<Vec<u8>> {
        // SAFETY: for a program of one device, each property is one word.
        let get = |name, word: *mut usize| unsafe {
            call!(self.context.cl, clGetProgramInfo(self.handle, name, 8, word.cast(), null_mut()))
        };
        let mut bytes = 0;
        get(CL_PROGRAM_BINARY_SIZES, &mut bytes)?;
        let mut binary = vec![0; bytes];
        get(CL_PROGRAM_BINARIES, &mut (binary.as_mut_ptr() as usize)).map(|()| binary)
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        // SAFETY: this is the one reference to the program.
        self.context
            .cl
            .library
            .release(|| unsafe { (self.context.cl.clReleaseProgram)(self.handle) });
    }
}

pub(super) struct OpenClProgram {
    built: Built,
    module: Module,
    /// What the address kernel reported.
    addresses: OnceLock<Vec<usize>>,
}

impl OpenClProgram {
    pub(super) fn load(context: &'static Context, code: Code<'_>) -> Result<Self> {
        let driver = Abilities {
            has_lockstep: context.properties.has_lockstep,
            finds_variables: context.extensions.clGetDeviceGlobalVariablePointerINTEL.is_some(),
            finds_functions: context.extensions.clGetDeviceFunctionPointerINTEL.is_some(),
        };
        let spirv = code.module.for_driver(driver);
        let info = &context.properties.info;
        let is_intel_gpu = driver.finds_variables && info.kind == DeviceKind::Gpu;
        // Its compiler keeps a table of the variables only when asked to.
        let table = if is_intel_gpu { "-cl-take-global-address" } else { "" };
        let is_large = is_intel_gpu && needs_wide_offsets(info);
        let wide = if is_large { "-cl-intel-greater-than-4GB-buffer-required" } else { "" };
        // PoCL lays out a program's variables differently in each build, yet files the kernels of
        // simultaneous builds together in its own cache. An option of its own keeps each build apart.
        let options_of = |build: u64| {
            let own = if driver.finds_variables {
                String::new()
            } else {
                format!(" -DDAVIT_BUILD={build}")
            };
            c_string(&format!("-cl-std=CL3.0 {table} {wide} {}{own}", code.options))
        };
        let options = options_of(0)?;
        let built = cache::load_or_build(
            &[context.properties.identity.as_bytes(), options.as_bytes(), &spirv],
            |binary| Built::from_binary(context, binary, &options),
            || Built::from_spirv(context, &spirv, &options_of(RandomState::new().hash_one(()))?),
            Built::binary,
        )?;
        Ok(Self { built, module: code.module, addresses: OnceLock::new() })
    }

    fn variable_address(&self, index: usize) -> Result<usize> {
        let Built { context, handle } = self.built;
        if let Some(find) = context.extensions.clGetDeviceGlobalVariablePointerINTEL {
            let name = c_string(&self.module.variables[index].name)?;
            let (device, mut bytes, mut address) = (context.properties.device, 0, 0);
            // SAFETY: the handles are live.
            let status = unsafe { find(device, handle, name.as_ptr(), &mut bytes, &mut address) };
            return check("clGetDeviceGlobalVariablePointerINTEL", status).map(|()| address);
        }
        let variable = &self.module.variables[index];
        // For such a constant, PoCL 7.1 reports the address that it holds.
        if variable.is_constant_with_address {
            let purpose =
                format!("finding `{}`, a constant that points to a variable,", variable.name);
            return Err(context
                .properties
                .lacks("clGetDeviceGlobalVariablePointerINTEL", &purpose));
        }
        if let Some(addresses) = self.addresses.get() {
            return Ok(addresses[index]);
        }
        let addresses = self.run_address_kernel()?;
        Ok(self.addresses.get_or_init(|| addresses)[index])
    }

    fn run_address_kernel(&self) -> Result<Vec<usize>> {
        let (context, count) = (self.built.context, self.module.variables.len());
        let kernel = OpenClKernel::new(&self.built, ADDRESS_KERNEL, Signature::of_words(1))?;
        let queue = Queue::new(context)?;
        let table = context.allocate(MemoryKind::Host, 8 * count, 8)?;
        let arguments = Arguments::Words(&[table as u64]);
        // SAFETY: the kernel writes a word for each variable, and has finished when they are read.
        unsafe {
            let addresses = queue
                .run(&Command::Launch(Launch { kernel: &kernel, grid: &Grid::SINGLE, arguments }))
                .map(|()| std::slice::from_raw_parts(table as *const usize, count).to_vec());
            context.free(table);
            addresses
        }
    }

    fn function_address(&self, name: &str) -> Result<usize> {
        let Built { context, handle } = self.built;
        let Some(find) = context.extensions.clGetDeviceFunctionPointerINTEL else {
            let purpose = format!("the address of function `{name}`");
            return Err(context.properties.lacks("cl_intel_function_pointers", &purpose));
        };
        let (c_name, mut address) = (c_string(name)?, 0);
        // SAFETY: the handles are live.
        match unsafe { find(context.properties.device, handle, c_name.as_ptr(), &mut address) } {
            0 if address != 0 => Ok(address),
            _ => Err(no_function_address(name)),
        }
    }
}

impl Program for OpenClProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let Some(signature) = self.module.kernels.get(name) else { return Ok(None) };
        Ok(Some(Box::new(OpenClKernel::new(&self.built, name, signature.clone())?)))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        self.built.context.cl.library.check_running()?;
        let variables = &self.module.variables;
        if let Some(index) = variables.iter().position(|variable| variable.name == name) {
            return Ok(Some(Symbol::variable(
                self.variable_address(index)?,
                variables[index].bytes,
            )));
        }
        let is_function = self.module.has_function(name);
        is_function.then(|| self.function_address(name).map(Symbol::function)).transpose()
    }
}

/// A kernel object holds the arguments of its next launch.
struct KernelObject {
    cl: &'static Loader,
    handle: Handle,
}

impl Drop for KernelObject {
    fn drop(&mut self) {
        // SAFETY: this is the one reference to the kernel.
        self.cl.library.release(|| unsafe { (self.cl.clReleaseKernel)(self.handle) });
    }
}

pub(super) struct OpenClKernel {
    context: &'static Context,
    /// Held from the first argument to the launch, which copies them.
    object: Mutex<KernelObject>,
    contract: Contract,
    preferred_multiple: u32,
}

impl OpenClKernel {
    fn new(program: &Built, name: &str, signature: Signature) -> Result<Self> {
        let Built { context, handle: program } = *program;
        let (cl, device, c_name) = (context.cl, context.properties.device, c_string(name)?);
        // SAFETY: the handles are live, and each value has the size that is stated.
        unsafe {
            let kernel = create!(cl, clCreateKernel(program, c_name.as_ptr()))?;
            let object = Mutex::new(Rank::BackendObject, KernelObject { cl, handle: kernel });
            // A kernel may follow pointers that are not among its arguments.
            for kind in &context.properties.memory_kinds {
                let access = match kind {
                    MemoryKind::Host => CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
                    MemoryKind::Device => CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
                    MemoryKind::Managed => CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
                };
                call!(cl, clSetKernelExecInfo(kernel, access, 4, &1))?;
            }
            let get = |name| {
                property(|room, to, size| {
                    call!(cl, clGetKernelWorkGroupInfo(kernel, device, name, room, to, size))
                })
                .map(|value| number(&value))
            };
            let max_items = get(CL_KERNEL_WORK_GROUP_SIZE)? as u32;
            let (info, static_bytes) = (&context.properties.info, get(CL_KERNEL_LOCAL_MEM_SIZE)?);
            let contract = Contract::new(signature, info, max_items, static_bytes);
            let preferred_multiple = get(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)? as u32;
            Ok(Self { context, object, contract, preferred_multiple })
        }
    }

    /// # Safety
    /// The kernel is sound on the arguments.
    pub(super) unsafe fn enqueue(&self, queue: Handle, launch: &Launch<'_>) -> Result<()> {
        let (cl, usm) = (self.context.cl, &self.context.extensions);
        let local = launch.grid.group_size.map(|size| size as usize);
        let global: [_; 3] = std::array::from_fn(|d| launch.grid.groups[d] as usize * local[d]);
        let object = self.object.lock();
        let kernel = object.handle;
        // SAFETY: the caller's promise; the driver copies each value.
        unsafe {
            self.contract.bind(launch, |index, value| match value {
                Value::Address(to) => call!(usm, clSetKernelArgMemPointerINTEL(kernel, index, to)),
                Value::Bytes(of) => call!(cl, clSetKernelArg(kernel, index, of.len(), of.as_ptr())),
                Value::Local(bytes) => call!(cl, clSetKernelArg(kernel, index, bytes, null())),
            })?;
            let (global, local) = (global.as_ptr(), local.as_ptr());
            call!(cl, clEnqueueNDRangeKernel(queue, kernel, 3, 0, global, local, 0, 0, 0))
        }
    }
}

impl Kernel for OpenClKernel {
    fn argument_bytes(&self) -> Option<usize> {
        Some(self.contract.signature.block_bytes())
    }

    fn parameters(&self) -> Option<&[std::ops::Range<usize>]> {
        Some(self.contract.signature.valued())
    }

    fn max_group_items(&self) -> u32 {
        self.contract.max_group_items
    }

    fn shared_bytes(&self) -> usize {
        self.contract.static_bytes
    }

    fn best_group_items(&self, shared_bytes: usize) -> Result<u32> {
        let multiple = self.preferred_multiple.max(1);
        let typical = TYPICAL_GROUP_ITEMS.min(self.max_group_items());
        self.contract.best_group_items(shared_bytes, || Ok((typical / multiple).max(1) * multiple))
    }

    fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        self.contract.check_arguments(arguments)
    }
}
