//! The program's images, loaded on a plain CPU device of the worker's own.

use std::collections::HashMap;
use std::ffi::CString;
use std::ffi::c_void;
use std::sync::OnceLock;

use davit::{Arguments, Error, ErrorKind, Grid, Kernel, Program, Result};
use davit_check::device_side::{self, DeviceSide, Request};
use davit_check::findings::{DeviceAccess, Frame, Origin};
use davit_check::protocol::{Call, Passing, Reply};
use davit_check::stack;
use davit_process::lock::{Mutex, MutexGuard};

/// The numbers of the images, by the paths that the loader knows them by.
fn numbers() -> MutexGuard<'static, Vec<(String, usize)>> {
    static NUMBERS: Mutex<Vec<(String, usize)>> = Mutex::leaf(Vec::new());
    NUMBERS.lock()
}

fn number_of(frame: &Frame) -> Option<usize> {
    numbers().iter().find(|(path, _)| *path == frame.object).map(|&(_, number)| number)
}

pub(crate) fn holds(image: usize, address: usize) -> bool {
    stack::locate(address).and_then(|frame| number_of(&frame)) == Some(image)
}

/// Whether an instruction is the program's own, and not a library's.
pub(crate) fn is_device_code(address: usize) -> bool {
    stack::locate(address).and_then(|frame| number_of(&frame)).is_some()
}

/// The places of these instructions, but for the worker's own. An image's number stands in for its path.
pub(crate) fn origin(stack: impl IntoIterator<Item = usize>) -> Origin {
    let own = stack::locate(access_at as *const () as usize).map(|frame| frame.object);
    let frames = stack.into_iter().filter_map(stack::locate);
    let name = |frame: Frame| match number_of(&frame) {
        Some(number) => Frame { object: number.to_string(), ..frame },
        None => frame,
    };
    let frames = frames.filter(|frame| Some(&frame.object) != own.as_ref()).map(name).collect();
    Origin::Code { frames }
}

/// From a signal handler, the stack that it interrupted.
pub(crate) fn access_at(instruction: usize) -> DeviceAccess {
    DeviceAccess { origin: origin(stack::capture_at(instruction)), actor: None }
}

/// From a hook, the stack of the call that returns to an address.
pub(crate) fn access_before(site: usize) -> DeviceAccess {
    let mut stack = stack::capture_at(site);
    stack[0] -= 1;
    DeviceAccess { origin: origin(stack), actor: None }
}

pub(crate) fn device_side() -> Result<&'static DeviceSide> {
    static LENT: OnceLock<Option<&DeviceSide>> = OnceLock::new();
    let absent = || Error::new(ErrorKind::Unavailable, "the worker lacks davit's library");
    LENT.get_or_init(DeviceSide::of_core).ok_or_else(absent)
}

pub(crate) fn unknown_kernel() -> Error {
    Error::new(ErrorKind::NotFound, "the kernel is not loaded")
}

struct Launch<'a> {
    kernel: &'a Kernel,
    grid: Grid,
    arguments: Arguments<'a>,
    failure: OnceLock<Error>,
}

impl Launch<'_> {
    /// # Safety
    /// The context is a launch whose kernel is sound on its arguments.
    unsafe extern "C" fn run(context: *const c_void) {
        // SAFETY: the caller's promise.
        unsafe {
            let Launch { kernel, grid, arguments, failure } = &*context.cast::<Launch<'_>>();
            if let Err(cause) = kernel.run(grid, *arguments) {
                failure.get_or_init(|| cause);
            }
        }
    }
}

/// An image that the device runtime knows of, until this is dropped.
struct Attached(&'static DeviceSide, usize);

impl Drop for Attached {
    fn drop(&mut self) {
        // SAFETY: the word is what `attach` gave.
        unsafe { (self.0.detach)(self.1 as _) };
    }
}

pub(crate) struct Images {
    device: usize,
    /// Each is dropped before its program.
    attached: HashMap<usize, Attached>,
    programs: HashMap<usize, Program>,
    /// By address, each with the number of its image.
    kernels: HashMap<usize, (usize, Kernel)>,
}

impl Images {
    pub fn new(device: usize) -> Self {
        Self { device, attached: HashMap::new(), programs: HashMap::new(), kernels: HashMap::new() }
    }

    /// # Safety
    /// Runs the constructors of the image and of its libraries.
    pub unsafe fn load(
        &mut self,
        image: usize,
        libraries: &[CString],
        mut data: Vec<u8>,
    ) -> Result<()> {
        let cpu = davit::platforms().iter().find(|platform| platform.capabilities().runs_host_code);
        let device = cpu.map_or(Ok(&[][..]), |cpu| cpu.devices())?.first();
        let device = device.ok_or_else(|| Error::new(ErrorKind::Unavailable, "no CPU device"))?;

        // SAFETY: the caller's promise.
        let program = unsafe {
            crate::libraries::open_needed(&data, libraries);
            if !(device_side()?.bind)(data.as_mut_ptr(), data.len(), self.device) {
                return Err(Error::new(ErrorKind::InvalidImage, "the image is damaged"));
            }
            crate::host_only::bind(&mut data);
            crate::instrumented::bind(&mut data);
            device.load(&data)?
        };
        self.programs.insert(image, program);
        Ok(())
    }

    pub fn redirect(&mut self, table: &[usize]) {
        let pairs = table.as_chunks().0;
        if let Ok(lent) = device_side() {
            // SAFETY: the pairs are a slice.
            unsafe { (lent.redirect)(self.device, pairs.as_ptr(), pairs.len()) };
        }
    }

    pub fn unload(&mut self, image: usize) {
        self.kernels.retain(|_, (owner, _)| *owner != image);
        self.attached.remove(&image);
        self.programs.remove(&image);
        numbers().retain(|&(_, number)| number != image);
    }

    pub fn find(&mut self, image: usize, name: &str) -> Reply<'static> {
        let Some(program) = self.programs.get(&image) else { return Reply::Missing };
        let Ok(symbol) = program.symbol(name) else { return Reply::Missing };
        if !numbers().iter().any(|&(_, number)| number == image) {
            let frame = stack::locate(symbol.address);
            numbers().extend(frame.map(|frame| (frame.object, image)));
            let attach = |lent: &'static DeviceSide| {
                // SAFETY: `unload` detaches it first.
                Attached(lent, unsafe { (lent.attach)(symbol.address) } as usize)
            };
            self.attached.extend(device_side().map(|lent| (image, attach(lent))));
        }
        if let Ok(kernel) = program.kernel(name) {
            self.kernels.insert(symbol.address, (image, kernel));
        }
        symbol.into()
    }

    /// # Safety
    /// The arguments are those that the kernel takes.
    pub unsafe fn run(&self, call: &Call) -> Result<()> {
        let &Call { kernel, teams, threads, thread_limit, trip_count, ref passing, .. } = call;
        let ((_, kernel), grid) =
            (self.kernels.get(&kernel).ok_or_else(unknown_kernel)?, call.grid());
        let mut list = vec![0];
        let arguments = match passing {
            Passing::Block { bytes } => Arguments::Block(bytes),
            Passing::Words { words, convention } => {
                list.extend(words);
                Arguments::Words(device_side::arguments(*convention, &mut list))
            }
        };
        let launch = Launch { kernel, grid, arguments, failure: OnceLock::new() };
        // SAFETY: the caller's promise, and the context is a launch.
        unsafe {
            let context = std::ptr::from_ref(&launch).cast();
            let request = Request { device: self.device, teams, threads, thread_limit, trip_count };
            let name = kernel.name();
            (device_side()?.run)(&request, name.as_ptr(), name.len(), Launch::run, context);
        }
        launch.failure.into_inner().map_or(Ok(()), Err)
    }
}
