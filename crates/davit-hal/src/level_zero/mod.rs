//! Level Zero devices, through the loader. Each root device has a context of its own.
//!
//! Every object holds its context. When the process exits, the backend destroys what it kept for
//! reuse, and the context with the last of them; what the program still holds is left alone, since
//! the loader may be gone by the time that it is dropped.

mod context;
mod event;
mod list;
mod program;
mod properties;
mod sys;

use std::sync::Arc;

use davit_process::heap::forever;
use davit_process::lock::{Mutex, Rank};

use self::context::Context;
use self::list::List;
use self::properties::{Driver, Properties};
use self::sys::*;
use crate::bindings::{Library, call};
use crate::image::intel::{self, Code};
use crate::spirv_common::device::{IdleQueues, check_calls_to_host, register_host};
use crate::{
    Backend, Capabilities, Command, Device, DeviceInfo, Error, ErrorKind, MemoryKind,
    NativeHandles, Platform, Program, Result, Stream,
};

pub(crate) struct LevelZeroPlatform;

impl Platform for LevelZeroPlatform {
    fn backend(&self) -> Backend {
        Backend::LevelZero
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            image_target: "Level Zero devices",
            compiles_spirv: true,
            reports_leaks_at_exit: true,
            native_apis: &[c"level_zero"],
            ..Capabilities::GPU
        }
    }

    fn recognizes(&self, image: &[u8]) -> bool {
        intel::recognizes(image)
    }

    fn discover(&self) -> Result<Vec<Box<dyn Device>>> {
        let unavailable = |why: String| Error::new(ErrorKind::Unavailable, why);
        let ze = forever(Loader::bind(Library::open(Backend::LevelZero, &["libze_loader.so.1"])?)?);
        let drivers = start_drivers(ze).map_err(|cause| match cause.vendor_code() {
            Some(code) if code == ZE_RESULT_ERROR_UNINITIALIZED.into() => {
                unavailable("the Level Zero loader found no driver that starts".into())
            }
            _ => unavailable(cause.to_string()),
        })?;
        ze.library.shut_down_at_exit();

        // A driver or a device that fails is left out, and the others stay usable.
        let (mut devices, mut failure) = (Vec::<Box<dyn Device>>::new(), None);
        for driver in drivers {
            for found in Driver::devices(ze, driver).unwrap_or_else(|cause| vec![Err(cause)]) {
                match found {
                    Ok(found) => devices.push(Box::new(LevelZeroDevice::new(found))),
                    Err(cause) => failure = Some(unavailable(cause.to_string())),
                }
            }
        }
        failure.filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
    }
}

/// `zeInit` is deprecated, but older loaders and older drivers know nothing else.
fn start_drivers(ze: &Loader) -> Result<Vec<Handle>> {
    let wanted = typed!(
        ze_init_driver_type_desc_t,
        ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC,
        flags: ZE_INIT_DRIVER_TYPE_FLAG_GPU,
    );
    // SAFETY: `list` passes the room that it states.
    unsafe {
        if let Some(start) = ze.zeInitDrivers
            && let Ok(drivers) = list(0, |n, to| check("zeInitDrivers", start(n, to, &wanted)))
            && !drivers.is_empty()
        {
            return Ok(drivers);
        }
        call!(ze, zeInit(ZE_INIT_FLAG_GPU_ONLY))?;
        list(0, |count, to| call!(ze, zeDriverGet(count, to)))
    }
}

struct LevelZeroDevice {
    properties: &'static Properties,
    context: Mutex<Option<Arc<Context>>>,
    idle: IdleQueues<List>,
    /// Lists on the copy engine.
    idle_copiers: IdleQueues<List>,
}

impl LevelZeroDevice {
    fn new(properties: Properties) -> Self {
        let properties = Box::leak(Box::new(properties));
        Self {
            properties,
            context: Mutex::new(Rank::BackendResources, None),
            idle: IdleQueues::new(),
            idle_copiers: IdleQueues::new(),
        }
    }

    fn context(&self) -> Result<Arc<Context>> {
        let mut slot = self.context.lock();
        match &*slot {
            Some(context) => Ok(context.clone()),
            None => Ok(slot.insert(Context::new(self.properties)?.into()).clone()),
        }
    }
}

impl Device for LevelZeroDevice {
    fn info(&self) -> &DeviceInfo {
        &self.properties.info
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize, align: usize) -> Result<usize> {
        self.context()?.allocate(kind, bytes, align)
    }

    unsafe fn free(&self, _: MemoryKind, address: usize, _: usize, _: usize) {
        if let Ok(context) = self.context() {
            // SAFETY: the caller's promise.
            unsafe { context.free(address) };
        }
    }

    unsafe fn register_host(&self, address: usize, _: usize) -> Result<usize> {
        register_host(self.info(), address, "shared system allocations")
    }

    unsafe fn unregister_host(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn reaches(&self, peer: &dyn Device) -> bool {
        std::ptr::addr_eq(self, peer)
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        let code = Code::unpack(image)?;
        if code.native.is_none() && !self.properties.takes_spirv {
            return Err(self.properties.lacks("a SPIR-V compiler", "loading this image"));
        }
        check_calls_to_host(self.info(), &code.module, self.properties.has_concurrent_atomics)
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Program>> {
        Ok(Box::new(program::LevelZeroProgram::load(&self.context()?, Code::unpack(image)?)?))
    }

    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.idle.lend(
            || List::new(self.context()?, self.properties.compute),
            |list| unsafe { list.run(command) },
        )
    }

    /// Before Xe3P, all lists of one ordinal and index are on one engine.
    fn shares_engines(&self) -> bool {
        true
    }

    unsafe fn execute_beside_kernels(&self, command: &Command<'_>) -> Result<()> {
        let group = self
            .properties
            .copy
            .ok_or_else(|| self.properties.lacks("a copy engine", "a copy in an RPC callback"))?;
        // SAFETY: the caller's promise.
        self.idle_copiers
            .lend(|| List::new(self.context()?, group), |list| unsafe { list.run(command) })
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(Some(Box::new(List::new(self.context()?, self.properties.compute)?)))
    }

    fn native_handles(&self) -> Result<NativeHandles> {
        let Properties { driver, device, .. } = *self.properties;
        Ok(NativeHandles { platform: driver.handle, device, context: self.context()?.handle })
    }

    fn release_idle(&self) {
        self.idle.clear();
        self.idle_copiers.clear();
        let is_unused =
            |context: &mut Arc<Context>| Arc::get_mut(context).is_some_and(|c| c.is_empty());
        let unused = self.context.lock().take_if(is_unused);
        drop(unused);
    }
}
