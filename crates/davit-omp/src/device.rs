//! OpenMP's devices: which exist, how they are numbered, and getting one ready for a construct.
//!
//! A device gets a number when the first module with an image for it is seen, and keeps it. So no
//! driver is opened for a program that has no code for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use davit::{Allocation, Arena, Backend, Block, ErrorKind};

use crate::events::{self, Event};
use crate::failure::Failure;
use crate::gpu::{self, Gpu, Pack};
use crate::mapping::{Heap, Table};
use crate::module::{Module, SharedVariables};
use crate::setting::Policy;
use crate::{fork, info, lock, registry};

/// Every device's number is below this.
pub const MAX_DEVICES: usize = 256;

static NUMBERED: [OnceLock<davit::Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static STARTED: [OnceLock<&'static Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The registry's epoch when the devices were last numbered.
static NUMBERED_IN: AtomicU64 = AtomicU64::new(0);

/// A device that has been used.
pub(crate) struct Device {
    pub number: usize,
    pub device: davit::Device,
    /// The host can address its memory, so small copies are made directly, under the locks.
    pub copies_are_quick: bool,
    pub table: Table<Arena>,
    /// Whether its kernels run on a grid, as on every device but the CPU.
    pub is_gpu: bool,
    pub gpu: &'static Gpu,
    pub shared: SharedVariables,
    /// The registry's epoch in which all `declare target` variables were last mapped here.
    ready_in: AtomicU64,
    explicit: Mutex<ExplicitMemory>,
}

/// What `omp_target_alloc` has handed out.
pub(crate) struct ExplicitMemory {
    pub arena: Arena,
    /// Each with its size, by address.
    pub blocks: HashMap<usize, (Block, usize)>,
}

impl Heap for Arena {
    type Block = Block;
    type Surplus = Allocation;

    #[inline(always)]
    fn allocate(&mut self, bytes: usize, align: usize) -> davit::Result<(Block, usize)> {
        Arena::allocate(self, bytes, align).map(|block| {
            let address = block.address();
            (block, address)
        })
    }

    #[inline(always)]
    fn release(&mut self, block: Block) -> Option<Allocation> {
        Arena::release(self, block)
    }

    #[inline(never)]
    fn allocate_near(
        &mut self,
        pack: &mut Pack,
        bytes: usize,
        align: usize,
    ) -> davit::Result<(Block, usize)> {
        pack.allocate(self, bytes, align).map_or_else(|| Heap::allocate(self, bytes, align), Ok)
    }
}

impl Device {
    fn new(number: usize, device: davit::Device) -> Self {
        Self {
            number,
            device,
            copies_are_quick: device.platform().backend() == Backend::Cpu,
            table: Table::new(|| Arena::new(device)),
            is_gpu: device.platform().backend() != Backend::Cpu,
            gpu: Box::leak(Box::default()),
            shared: SharedVariables::default(),
            ready_in: AtomicU64::new(0),
            explicit: Mutex::new(ExplicitMemory {
                arena: Arena::new(device),
                blocks: HashMap::new(),
            }),
        }
    }

    /// Whether a construct's copies are to be merged. Observers want each on its own.
    #[inline(always)]
    pub fn merges_copies(&self) -> bool {
        self.is_gpu && !events::is_observed()
    }

    pub fn explicit_memory(&self) -> MutexGuard<'_, ExplicitMemory> {
        lock(&self.explicit)
    }

    /// Whether a region that ran on the host instead could miss data that is here.
    pub fn holds_data(&self) -> bool {
        let has_explicit = !self.explicit_memory().blocks.is_empty();
        !self.table.lock_all().mappings().is_empty()
            || has_explicit && !self.device.info().reaches_host_memory
    }
}

/// The device of that number, started and with every module's variables mapped; `None` for the
/// host. `caller` is an address in the module that is asking, or 0.
#[inline(always)]
pub(crate) fn select(number: i64, caller: usize) -> Result<Option<&'static Device>, Box<Failure>> {
    ready(number).map_or_else(|| prepare(number, caller), |device| Ok(Some(device)))
}

/// The device of that number, if [`select`] would have nothing to do.
#[inline(always)]
pub(crate) fn ready(number: i64) -> Option<&'static Device> {
    let device = *STARTED.get(number as usize)?.get()?;
    (device.ready_in.load(Ordering::Acquire) == registry::epoch()).then_some(device)
}

#[cold]
fn prepare(number: i64, caller: usize) -> Result<Option<&'static Device>, Box<Failure>> {
    const INITIAL_DEVICE: i64 = -1;
    const INVALID_DEVICE: i64 = -2;
    let count = count_for(caller);
    if number == INITIAL_DEVICE || number == count as i64 {
        return Ok(None);
    }
    if (0..count as i64).contains(&number) && numbered(0).is_none() {
        candidates(caller).0.into_iter().for_each(assign_number);
    }
    let Some(device) = numbered(number as usize) else {
        if Policy::current() == Policy::Disabled {
            return Ok(None);
        }
        let choices = match count {
            0 => "there is no device".into(),
            _ => format!("the devices are 0 to {}, and {count} or -1 is the host", count - 1),
        };
        let failure = Failure::new(
            format!("device {number} does not exist: {choices}"),
            "check the `device` clause or argument, omp_set_default_device and OMP_DEFAULT_DEVICE",
        );
        return Err(Box::new(if number == INVALID_DEVICE {
            failure
        } else {
            failure.allowing_fallback()
        }));
    };

    let device = start(number as usize, device);
    // Read first, so that a module that arrives or retires from here on is seen next time.
    let epoch = registry::epoch();
    let mut is_settled = registry::collect_retired();
    for module in &registry::modules_with_data() {
        // An image that cannot be loaded is reported when one of its regions is launched.
        let image = registry::image(module, device, caller);
        is_settled &= image.is_some();
        // Any region may call its indirect functions.
        let _ = image.and_then(Result::ok).map(|image| image.finish_linking(device).map(drop));
    }
    if is_settled {
        device.ready_in.store(epoch, Ordering::Release);
    }
    Ok(Some(device))
}

fn start(number: usize, device: davit::Device) -> &'static Device {
    static ANNOUNCED: [OnceLock<()>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    if STARTED[number].get().is_none() {
        // Other threads wait here, so that no event of the device comes before this one.
        ANNOUNCED[number].get_or_init(|| events::emit(|| Event::DeviceStarted { number, device }));
        let _not_during_fork = registry::lock();
        STARTED[number].get_or_init(|| Box::leak(Box::new(Device::new(number, device))));
    }
    STARTED[number].wait()
}

pub(crate) fn numbered(number: usize) -> Option<davit::Device> {
    NUMBERED.get(number)?.get().copied()
}

/// The device that has that number, or would get it if it were used now.
pub(crate) fn counted(number: usize) -> Option<davit::Device> {
    numbered(number).or_else(|| provisional(0).get(number).copied())
}

/// The devices of a program that has no regions or variables yet, but may use the memory routines.
/// They get their numbers only when one is used, so that merely counting them does not push aside
/// the GPUs of a library that is opened later.
fn provisional(caller: usize) -> Vec<davit::Device> {
    if numbered(0).is_some() || registry::has_entries() { Vec::new() } else { candidates(caller).0 }
}

fn devices_of(platform: &'static davit::Platform) -> &'static [davit::Device] {
    platform.devices().unwrap_or_else(|cause| {
        if cause.kind() == ErrorKind::InvalidArgument {
            Failure::new(cause.to_string(), "correct it, or unset it")
                .end_program(crate::Site::NONE);
        }
        &[]
    })
}

fn is_numbered(device: davit::Device) -> bool {
    NUMBERED.iter().map_while(OnceLock::get).any(|known| *known == device)
}

fn assign_number(device: davit::Device) {
    let _one_at_a_time = registry::lock();
    let next = NUMBERED.get(COUNT.load(Ordering::Relaxed));
    if !is_numbered(device) && next.is_some_and(|next| next.set(device).is_ok()) {
        COUNT.fetch_add(1, Ordering::Release);
    }
}

pub(crate) fn started() -> impl Iterator<Item = &'static Device> {
    STARTED.iter().filter_map(OnceLock::get).copied()
}

/// The number of devices, which is also the host's number.
pub fn device_count() -> usize {
    count_for(0)
}

fn count_for(caller: usize) -> usize {
    let epoch = registry::epoch();
    if NUMBERED_IN.load(Ordering::Acquire) != epoch && number_devices(caller) {
        NUMBERED_IN.store(epoch, Ordering::Release);
    }
    match COUNT.load(Ordering::Acquire) {
        0 => provisional(caller).len().max(COUNT.load(Ordering::Acquire)),
        count => count,
    }
}

/// Numbers each device that can run a module's image. Says whether every module could be read.
#[cold]
fn number_devices(caller: usize) -> bool {
    events::start_tools();
    // Its fork handlers must be installed before ours.
    davit::platforms();
    fork::guard();
    info::start_from_environment();
    if !registry::has_entries() {
        return true;
    }
    let (devices, is_complete) = candidates(caller);
    devices.into_iter().for_each(assign_number);
    is_complete
}

/// The devices without a number that can run a module's image or, if there is no image, the CPU
/// devices. Also says whether every module could be read.
fn candidates(caller: usize) -> (Vec<davit::Device>, bool) {
    if Policy::current() == Policy::Disabled {
        return (Vec::new(), true);
    }
    let modules = registry::modules();
    let mut is_complete = true;
    let mut any_image = |test: &dyn Fn(&[u8]) -> bool| {
        let verdicts =
            modules.iter().map(|m| m.with_images(caller, |all| all.iter().any(|i| test(i))));
        verdicts.into_iter().any(|verdict| {
            is_complete &= verdict.is_some();
            verdict == Some(true)
        })
    };
    let (has_no_image, mut found) = (!any_image(&|_| true), Vec::new());
    for platform in davit::platforms() {
        let is_default = has_no_image && platform.backend() == Backend::Cpu;
        if !is_default && !any_image(&|image| platform.recognizes(image)) {
            continue;
        }
        let devices = devices_of(platform);
        gpu::warn_if_unusable(devices, &modules, caller);
        found.extend(devices.iter().filter(|&&device| {
            !is_numbered(device)
                && (is_default || any_image(&|image| device.check_image(image).is_ok()))
        }));
    }
    (found, is_complete)
}

/// Why a construct that was meant for a device finds none at all, unless that is as the user asked.
#[cold]
pub(crate) fn absence(caller: usize) -> Option<Box<Failure>> {
    if count_for(caller) > 0 || Policy::current() == Policy::Disabled {
        return None;
    }
    static REASON: OnceLock<Box<Failure>> = OnceLock::new();
    if REASON.get().is_none() {
        let modules = registry::modules();
        let module = modules.iter().find(|module| module.holds(caller)).or(modules.first());
        let failure = match module.and_then(|module| Some((module, why_no_device(module, caller)?)))
        {
            Some((module, cause)) => Failure::of_image(module.title(), "any device here", &cause),
            None => Failure::new("there is no device", "run `davit devices` to see why")
                .allowing_fallback(),
        };
        let _ = REASON.set(Box::new(failure));
    }
    REASON.get().cloned()
}

/// The complaints of the platforms that the module was built for or, failing those, of the CPU.
fn why_no_device(module: &Module, caller: usize) -> Option<davit::Error> {
    let refusal =
        |&device| module.with_images(caller, |all| Module::image_for(all, device).err())?;
    let is_meant = |platform: &&davit::Platform| {
        module.with_images(caller, |images| images.iter().any(|i| platform.recognizes(i)))
            == Some(true)
    };
    let complaint = |platform: &'static davit::Platform| match platform.devices() {
        Ok(devices) => refusal(devices.first()?),
        Err(cause) => {
            let built_for = match platform.backend() {
                Backend::Cuda => "NVIDIA GPUs",
                Backend::Hip => "AMD GPUs",
                other => other.name(),
            };
            let message = format!("the image is for {built_for}, and {cause}");
            Some(davit::Error::new(ErrorKind::IncompatibleImage, message))
        }
    };
    let platforms = davit::platforms();
    let all = platforms.iter().filter(is_meant).filter_map(complaint);
    let joined =
        all.reduce(|first, next| davit::Error::new(first.kind(), format!("{first}; {next}")));
    joined.or_else(|| complaint(platforms.iter().find(|p| p.backend() == Backend::Cpu)?))
}
