//! OpenCL devices, through the ICD loader. Programs are SPIR-V, and memory is Intel's unified
//! shared memory. Every device of every OpenCL platform is listed; what one lacks is `Unsupported`
//! when it is asked for.

mod context;
mod program;
mod properties;
mod queue;
mod sys;

use std::ptr::null_mut;
use std::sync::OnceLock;

use davit_process::heap::forever;

use self::context::Context;
use self::properties::Properties;
use self::queue::Queue;
use self::sys::*;
use crate::bindings::{Library, call};
use crate::image::intel::{self, Code};
use crate::spirv_common::device::{IdleQueues, check_calls_to_host, register_host};
use crate::{
    Backend, Capabilities, Command, Device, DeviceInfo, DeviceKind, Error, ErrorKind, MemoryKind,
    NativeHandles, Platform, Program, Result, Stream,
};

pub(crate) struct OpenClPlatform;

impl Platform for OpenClPlatform {
    fn backend(&self) -> Backend {
        Backend::OpenCl
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            image_target: "OpenCL devices",
            compiles_spirv: true,
            native_apis: &[c"opencl"],
            allocates_beside_kernels: false,
            ..Capabilities::GPU
        }
    }

    fn recognizes(&self, image: &[u8]) -> bool {
        intel::recognizes(image)
    }

    fn discover(&self) -> Result<Vec<Box<dyn Device>>> {
        let unavailable = |why: String| Error::new(ErrorKind::Unavailable, why);
        let cl = forever(Loader::bind(Library::open(Backend::OpenCl, &["libOpenCL.so.1"])?)?);
        // SAFETY: the list has the room that is stated.
        let platforms = list(|room, ids, n| unsafe { call!(cl, clGetPlatformIDs(room, ids, n)) });
        let platforms = platforms.map_err(|cause| match cause.vendor_code() {
            Some(code) if code == CL_PLATFORM_NOT_FOUND_KHR.into() => {
                unavailable("the OpenCL loader found no driver".into())
            }
            _ => unavailable(cause.to_string()),
        })?;
        let mut devices = Vec::<OpenClDevice>::new();
        for platform in platforms {
            // SAFETY: likewise. A platform that fails has no devices, and the others stay usable.
            let ids = list(|room, ids, count| unsafe {
                call!(cl, clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, ids, count))
            });
            for id in ids.unwrap_or_default() {
                let properties = Properties::read(cl, platform, id, devices.len());
                devices.push(OpenClDevice {
                    properties: Box::leak(properties.into()),
                    context: OnceLock::new(),
                    idle: IdleQueues::new(),
                });
            }
        }
        devices.sort_by_key(|device| device.info().kind == DeviceKind::Cpu);
        cl.library.shut_down_at_exit();
        Ok(devices.into_iter().map(|device| Box::new(device) as _).collect())
    }
}

fn list(get: impl Fn(u32, *mut Handle, *mut u32) -> Result<()>) -> Result<Vec<Handle>> {
    let mut count = 0;
    get(0, null_mut(), &mut count)?;
    let mut handles = vec![0; count as usize];
    if count > 0 {
        get(count, handles.as_mut_ptr(), null_mut())?;
    }
    Ok(handles)
}

struct OpenClDevice {
    properties: &'static Properties,
    context: OnceLock<Result<&'static Context>>,
    idle: IdleQueues<Queue>,
}

impl OpenClDevice {
    fn context(&self) -> Result<&'static Context> {
        self.context.get_or_init(|| Ok(Box::leak(Context::new(self.properties)?.into()))).clone()
    }
}

impl Device for OpenClDevice {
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
        let feature = "the shared system allocations of cl_intel_unified_shared_memory";
        register_host(self.info(), address, feature)
    }

    unsafe fn unregister_host(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn reaches(&self, peer: &dyn Device) -> bool {
        std::ptr::addr_eq(self, peer)
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        let code = Code::unpack(image)?;
        if code.native.is_some() {
            let message = "the image is a native Intel GPU binary, which only Level Zero loads";
            return Err(Error::new(ErrorKind::IncompatibleImage, message));
        }
        self.properties.check_runs_kernels()?;
        check_calls_to_host(self.info(), &code.module, self.properties.has_concurrent_atomics)
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Program>> {
        Ok(Box::new(program::OpenClProgram::load(self.context()?, Code::unpack(image)?)?))
    }

    unsafe fn execute(&self, command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.idle.lend(|| Queue::new(self.context()?), |queue| unsafe { queue.run(command) })
    }

    fn shares_engines(&self) -> bool {
        self.info().kind == DeviceKind::Gpu
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream>>> {
        Ok(Some(Box::new(Queue::new(self.context()?)?)))
    }

    fn native_handles(&self) -> Result<NativeHandles> {
        let Properties { platform, device, .. } = *self.properties;
        Ok(NativeHandles { platform, device, context: self.context()?.handle })
    }
}
