//! Modules and kernels.

use std::ffi::CStr;
use std::ptr::null;
use std::sync::Arc;

use davit_process::lock::{Mutex, Rank};

use super::context::Context;
use super::sys::*;
use crate::bindings::{call, text_in};
use crate::image::intel::Code;
use crate::image::spirv::{Abilities, Module, Signature, Value};
use crate::spirv_common::launch::Contract;
use crate::spirv_common::memory::needs_wide_offsets;
use crate::spirv_common::{build_failure, c_string, no_function_address};
use crate::{Arguments, Error, ErrorKind, Kernel, Launch, Program, Result, Symbol, cache};

struct Built {
    context: Arc<Context>,
    handle: Handle,
}

impl Built {
    fn new(context: &Arc<Context>, format: u32, code: &[u8], options: &CStr) -> Result<Self> {
        let (ze, device, mut handle) = (context.ze, context.properties.device, 0);
        let wanted = typed!(
            ze_module_desc_t,
            ZE_STRUCTURE_TYPE_MODULE_DESC,
            format,
            inputSize: code.len(),
            pInputModule: code.as_ptr() as usize,
            pBuildFlags: options.as_ptr() as usize,
        );
        let mut facts = typed!(ze_module_properties_t, ZE_STRUCTURE_TYPE_MODULE_PROPERTIES);
        // SAFETY: the handles are live, and the driver copies what the description points at.
        unsafe {
            with_log(ze, |log| {
                call!(ze, zeModuleCreate(context.handle, device, &wanted, &mut handle, log))
            })?;
            let built = Self { context: context.clone(), handle };
            // A module builds with names undefined. Linking it alone has the driver list them.
            call!(ze, zeModuleGetProperties(handle, &mut facts))?;
            if facts.flags & ZE_MODULE_PROPERTY_FLAG_IMPORTS != 0 {
                with_log(ze, |log| call!(ze, zeModuleDynamicLink(1, &handle, log)))?;
            }
            Ok(built)
        }
    }

    fn binary(&self) -> Result<Vec<u8>> {
        // SAFETY: `list` passes the room that it states.
        list(0, |size, to| unsafe {
            call!(self.context.ze, zeModuleGetNativeBinary(self.handle, size, to))
        })
    }
}

/// Runs a step that may leave a log, which is destroyed, and added to the step's error.
fn with_log(ze: &Loader, step: impl FnOnce(&mut Handle) -> Result<()>) -> Result<()> {
    let (mut log, mut written) = (0, Vec::new());
    let result = step(&mut log);
    if log != 0 {
        // SAFETY: the log is live until it is destroyed, and `list` passes the room that it states.
        unsafe {
            if result.is_err() {
                written = list(0, |size, to| call!(ze, zeModuleBuildLogGetString(log, size, to)))
                    .unwrap_or_default();
            }
            (ze.zeModuleBuildLogDestroy)(log);
        }
    }
    result.map_err(|cause| build_failure(&cause, &text_in(&written)))
}

impl Drop for Built {
    fn drop(&mut self) {
        // SAFETY: a program is dropped after its kernels, once no work uses it.
        self.context
            .ze
            .library
            .release(|| unsafe { (self.context.ze.zeModuleDestroy)(self.handle) });
    }
}

pub(super) struct LevelZeroProgram {
    built: Built,
    module: Module,
}

impl LevelZeroProgram {
    pub(super) fn load(context: &Arc<Context>, code: Code<'_>) -> Result<Self> {
        // Intel's compiler keeps a table of the variables only when asked to.
        let table = if code.module.variables.is_empty() { "" } else { "-ze-take-global-address" };
        let is_large = needs_wide_offsets(&context.properties.info);
        let wide = if is_large { "-ze-opt-greater-than-4GB-buffer-required" } else { "" };
        let options = c_string(format!("{table} {wide} {}", code.options).trim())?;
        let native = |binary: &[u8]| Built::new(context, ZE_MODULE_FORMAT_NATIVE, binary, &options);
        let built = match code.native {
            Some(binary) => native(binary)?,
            None => {
                let driver =
                    Abilities { finds_variables: true, finds_functions: true, has_lockstep: true };
                let spirv = code.module.for_driver(driver);
                cache::load_or_build(
                    &[context.properties.identity.as_bytes(), options.as_bytes(), &spirv],
                    native,
                    || Built::new(context, ZE_MODULE_FORMAT_IL_SPIRV, &spirv, &options),
                    Built::binary,
                )?
            }
        };
        Ok(Self { built, module: code.module })
    }
}

/// Whether a lookup found its name. Intel's drivers also call an unknown name an invalid argument,
/// or an unsupported feature if the module was built without a table of such names.
fn found(lookup: Result<()>) -> Result<bool> {
    use ErrorKind::{InvalidArgument, NotFound, Unsupported};
    match lookup {
        Err(cause) if matches!(cause.kind(), NotFound | InvalidArgument | Unsupported) => Ok(false),
        other => other.map(|()| true),
    }
}

impl Program for LevelZeroProgram {
    fn kernel(&self, name: &str) -> Result<Option<Box<dyn Kernel>>> {
        let Built { context, handle: module } = &self.built;
        let Ok(c_name) = c_string(name) else { return Ok(None) };
        let (ze, mut handle) = (context.ze, 0);
        let wanted = typed!(
            ze_kernel_desc_t,
            ZE_STRUCTURE_TYPE_KERNEL_DESC,
            flags: ZE_KERNEL_FLAG_FORCE_RESIDENCY,
            pKernelName: c_name.as_ptr() as usize,
        );
        // SAFETY: the module is live.
        if !found(unsafe { call!(ze, zeKernelCreate(*module, &wanted, &mut handle)) })? {
            return Ok(None);
        }
        let object = KernelObject { ze, handle, group_size: [0; 3] };
        let signature = self.module.kernels.get(name).cloned();
        Ok(Some(Box::new(LevelZeroKernel::new(context, object, signature)?)))
    }

    fn symbol(&self, name: &str) -> Result<Option<Symbol>> {
        let (ze, module) = (self.built.context.ze, self.built.handle);
        let Ok(c_name) = c_string(name) else { return Ok(None) };
        let (wanted, mut bytes, mut address) = (c_name.as_ptr(), 0, 0);
        // SAFETY: the module is live.
        unsafe {
            if found(call!(ze, zeModuleGetGlobalPointer(module, wanted, &mut bytes, &mut address)))?
                && address != 0
            {
                return Ok(Some(Symbol::variable(address, bytes)));
            }
            if self.module.variables.iter().any(|variable| variable.name == name) {
                let message = format!(
                    "the driver kept no address for variable `{name}`: a native binary must be \
                     built with -ze-take-global-address"
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            if found(call!(ze, zeModuleGetFunctionPointer(module, wanted, &mut address)))?
                && address != 0
            {
                return Ok(Some(Symbol::function(address)));
            }
        }
        if self.module.has_function(name) { Err(no_function_address(name)) } else { Ok(None) }
    }
}

/// A kernel object holds the arguments and the group size of its next launch.
struct KernelObject {
    ze: &'static Loader,
    handle: Handle,
    group_size: [u32; 3],
}

impl Drop for KernelObject {
    fn drop(&mut self) {
        // SAFETY: a kernel is dropped once no work uses it.
        self.ze.library.release(|| unsafe { (self.ze.zeKernelDestroy)(self.handle) });
    }
}

pub(super) struct LevelZeroKernel {
    /// Held from the first argument to the launch, which copies them.
    object: Mutex<KernelObject>,
    contract: Contract,
    /// Whether only the number of its parameters is known.
    takes_words_only: bool,
}

impl LevelZeroKernel {
    fn new(context: &Context, object: KernelObject, signature: Option<Signature>) -> Result<Self> {
        let mut facts = typed!(ze_kernel_properties_t, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
        // A kernel may follow pointers that are not among its arguments.
        let any_memory = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        // SAFETY: the kernel is live.
        unsafe {
            call!(context.ze, zeKernelSetIndirectAccess(object.handle, any_memory))?;
            call!(context.ze, zeKernelGetProperties(object.handle, &mut facts))?;
        }
        let takes_words_only = signature.is_none() && facts.numKernelArgs > 0;
        let mut signature = signature.unwrap_or_else(|| Signature::of_words(facts.numKernelArgs));
        let required =
            [facts.requiredGroupSizeX, facts.requiredGroupSizeY, facts.requiredGroupSizeZ];
        if !required.contains(&0) {
            signature.required_group_size = Some(required);
        }
        let max_items = match facts.maxNumSubgroups.saturating_mul(facts.maxSubgroupSize) {
            0 => u32::MAX,
            items => items,
        };
        let (device, static_bytes) = (&context.properties.info, facts.localMemSize as usize);
        let contract = Contract::new(signature, device, max_items, static_bytes);
        Ok(Self { object: Mutex::new(Rank::BackendObject, object), contract, takes_words_only })
    }

    /// # Safety
    /// The list is locked, and the kernel is sound on the arguments.
    pub(super) unsafe fn append_to(&self, list: Handle, launch: &Launch<'_>) -> Result<()> {
        self.check_form(launch.arguments)?;
        let [x, y, z] = launch.grid.groups;
        let groups = ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z };
        let mut object = self.object.lock();
        let (ze, kernel) = (object.ze, object.handle);
        // SAFETY: the caller's promise; the driver copies each value.
        unsafe {
            self.contract.bind(launch, |index, value| {
                let set =
                    |bytes, from| call!(ze, zeKernelSetArgumentValue(kernel, index, bytes, from));
                match value {
                    Value::Address(address) => set(8, (&raw const address).cast()),
                    Value::Bytes(bytes) => set(bytes.len(), bytes.as_ptr()),
                    Value::Local(bytes) => set(bytes, null()),
                }
            })?;
            let size @ [x, y, z] = launch.grid.group_size;
            if std::mem::take(&mut object.group_size) != size {
                call!(ze, zeKernelSetGroupSize(kernel, x, y, z))?;
            }
            object.group_size = size;
            call!(ze, zeCommandListAppendLaunchKernel(list, kernel, &groups, 0, 0, 0))
        }
    }

    fn check_form(&self, arguments: Arguments<'_>) -> Result<()> {
        if self.takes_words_only && matches!(arguments, Arguments::Block(_)) {
            let message = "a block of arguments cannot be split: the native binary has no .spv \
                           section to give the kernel's parameters";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }
}

impl Kernel for LevelZeroKernel {
    fn argument_bytes(&self) -> Option<usize> {
        (!self.takes_words_only).then(|| self.contract.signature.block_bytes())
    }

    fn parameters(&self) -> Option<&[std::ops::Range<usize>]> {
        (!self.takes_words_only).then(|| self.contract.signature.valued())
    }

    fn max_group_items(&self) -> u32 {
        self.contract.max_group_items
    }

    fn shared_bytes(&self) -> usize {
        self.contract.static_bytes
    }

    fn best_group_items(&self, shared_bytes: usize) -> Result<u32> {
        // The suggestion divides the number of work-items, so that is a large power of two.
        const ITEMS: u32 = 1 << 24;
        self.contract.best_group_items(shared_bytes, || {
            let (object, mut size) = (self.object.lock(), [0; 3]);
            let ([x, y, z], kernel) = (&mut size, object.handle);
            // SAFETY: the kernel is live.
            unsafe { call!(object.ze, zeKernelSuggestGroupSize(kernel, ITEMS, 1, 1, x, y, z)) }?;
            Ok(size[0])
        })
    }

    fn check_arguments(&self, arguments: Arguments<'_>) -> Result<()> {
        self.check_form(arguments)?;
        self.contract.check_arguments(arguments)
    }
}
