//! The modules that the process has registered, and which devices have loaded them.
//!
//! Unregistering happens both in `dlclose` and at exit, where destructors and other threads may
//! still offload. So it only retires a module; the next call that finds the library really gone
//! unloads its images.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::device::Device;
use crate::events::{self, Event};
use crate::failure::Failure;
use crate::module::{Entry, Image, Module};
use crate::{Lifetime, Site};

/// The bit of `requires unified_shared_memory`.
const UNIFIED_SHARED_MEMORY: u64 = 8;

/// How long a thread waits for another's load of the same image. The other may be waiting for the
/// system loader's lock, which this one holds if it is in a constructor.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);

static REGISTRY: Mutex<Vec<Record>> = Mutex::new(Vec::new());
static LOAD_ENDED: Condvar = Condvar::new();
static EPOCH: AtomicU64 = AtomicU64::new(1);
static REQUIREMENTS: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Record {
    module: Arc<Module>,
    loads: Vec<(&'static Device, Load)>,
}

impl Record {
    /// The images that have loaded, each with its device.
    fn images(&self) -> impl Iterator<Item = (&'static Device, &Image)> {
        self.loads.iter().filter_map(|(device, load)| match load {
            Load::Done(Ok(image)) => Some((*device, &**image)),
            _ => None,
        })
    }
}

#[derive(Clone)]
enum Load {
    /// By this thread.
    Running(usize),
    Done(davit::Result<Arc<Image>>),
}

pub(crate) fn lock() -> MutexGuard<'static, Vec<Record>> {
    crate::lock(&REGISTRY)
}

/// Changes whenever a module comes or goes. What was learned in one epoch holds throughout it.
#[inline(always)]
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Ordering::Acquire)
}

/// Whether the program `requires unified_shared_memory`.
#[inline(always)]
pub fn is_unified() -> bool {
    REQUIREMENTS.load(Ordering::Relaxed) & UNIFIED_SHARED_MEMORY != 0
}

/// Notes the `requires` directive of one compilation unit.
pub fn require(bits: u64) {
    const NOTHING: u64 = 1;
    let all = REQUIREMENTS.fetch_or(bits, Ordering::Relaxed) | bits;
    if all & NOTHING != 0 && all & UNIFIED_SHARED_MEMORY != 0 {
        Failure::new(
            "some files of the program have `requires unified_shared_memory` and others do not",
            "put the directive in every file that has device code",
        )
        .end_program(Site::NONE);
    }
}

/// Adds a module. Nothing is loaded and no device starts.
///
/// # Safety
/// The images are trusted code. They and the entries' names stay valid until `key` has been
/// unregistered and, if they are part of a library, until that is unloaded.
pub unsafe fn register(key: usize, images: Vec<&'static [u8]>, entries: Vec<Entry>) {
    crate::gpu::open_drivers(&images);
    crate::binding::bind_default_device(&images);
    let module = Arc::new(Module::new(key, images, entries));
    // A library that is loaded again may come back to the same address.
    unload_where(|old| old.is_gone() || old.is_retired() && old.holds(key));
    let mut records = lock();
    records.push(Record { module, loads: Vec::new() });
    EPOCH.fetch_add(1, Ordering::Release);
}

/// Retires the module that was registered by this key.
pub fn unregister(key: usize) {
    let Some(module) = modules().into_iter().rfind(|module| module.key == key) else { return };
    if !module.is_executable() {
        module.retire();
        EPOCH.fetch_add(1, Ordering::Release);
    }
}

pub(crate) fn modules() -> Vec<Arc<Module>> {
    lock().iter().map(|record| record.module.clone()).collect()
}

/// Every image that is loaded, in the order of their modules.
pub(crate) fn programs() -> Vec<davit::Program> {
    lock().iter().flat_map(Record::images).map(|(_, image)| image.program.clone()).collect()
}

/// Unloads the modules whose libraries are gone, and says whether none is left to wait for.
pub(crate) fn collect_retired() -> bool {
    unload_where(Module::is_gone);
    !lock().iter().any(|record| record.module.is_retired())
}

fn unload_where(is_gone: impl Fn(&Module) -> bool) {
    // Asking the loader is not done under our lock.
    let gone: Vec<_> =
        modules().into_iter().filter(|module| is_gone(module)).map(|m| m.id).collect();
    if gone.is_empty() {
        return;
    }
    let mut records = lock();
    let removed: Vec<_> =
        records.extract_if(.., |record| gone.contains(&record.module.id)).collect();
    for (device, image) in removed.iter().flat_map(Record::images) {
        for variable in &image.variables {
            // Another module's variable of the same name may have been mapped instead.
            let _ = device
                .table
                .remove_fixed(variable.begin, Lifetime::Global, |m| m.device == variable.device);
        }
    }
    // A twin takes the place of a variable that has gone.
    for (device, image) in records.iter().flat_map(Record::images) {
        image.variables.iter().for_each(|variable| _ = device.table.add_fixed(*variable));
    }
    EPOCH.fetch_add(1, Ordering::Release);
    drop(records);
    for record in &removed {
        for (device, _) in record.images() {
            events::emit(|| Event::ImageUnloaded {
                device: device.number,
                module: record.module.id,
            });
        }
    }
}

fn load_of<'a>(
    records: &'a mut [Record],
    module: &Module,
    device: &Device,
) -> Option<&'a mut Load> {
    let loads = &mut records.iter_mut().find(|record| record.module.id == module.id)?.loads;
    loads.iter_mut().find(|(on, _)| on.number == device.number).map(|(_, load)| load)
}

/// The module's image on the device, loaded now if need be. `None` if it cannot be had at this
/// moment: the module is being unloaded, or this is a call from the image's own constructor.
pub(crate) fn image(
    module: &Module,
    device: &'static Device,
    caller: usize,
) -> Option<davit::Result<Arc<Image>>> {
    let this_thread = crate::this_thread();
    let is_anothers = |records: &mut Vec<Record>| matches!(load_of(records, module, device), Some(Load::Running(by)) if *by != this_thread);
    let waited = LOAD_ENDED.wait_timeout_while(lock(), LOAD_PATIENCE, is_anothers);
    let (mut records, _) = waited.unwrap_or_else(PoisonError::into_inner);
    match load_of(&mut records, module, device) {
        Some(Load::Done(outcome)) => return Some(outcome.clone()),
        Some(Load::Running(by)) if *by == this_thread => return None,
        Some(Load::Running(_)) => {}
        None => {
            let record = records.iter_mut().find(|record| record.module.id == module.id)?;
            record.loads.push((device, Load::Running(this_thread)));
        }
    }
    drop(records);

    let loaded = module.source_for(device.device, caller).map(|source| {
        let source = source?;
        // SAFETY: whoever registered the module answers for its code.
        let image = Arc::new(unsafe { Image::load(module, &source, device) }?);
        events::emit(|| Event::ImageLoaded {
            device: device.number,
            module: module.id,
            path: module.path(),
            image: &source.image,
            program: &image.program,
            variables: &image.variables,
            entries: &source.data,
        });
        Ok(image)
    });
    let published = publish(module, device, loaded.as_ref());
    LOAD_ENDED.notify_all();
    published
}

/// Makes a load the one that every thread uses, unless another thread's came first.
fn publish(
    module: &Module,
    device: &Device,
    outcome: Option<&davit::Result<Arc<Image>>>,
) -> Option<davit::Result<Arc<Image>>> {
    let mut records = lock();
    let loads = &mut records.iter_mut().find(|record| record.module.id == module.id)?.loads;
    let place = loads.iter().position(|(on, _)| on.number == device.number)?;
    if let Load::Done(first) = &loads[place].1 {
        return Some(first.clone());
    }
    let Some(outcome) = outcome else {
        loads.swap_remove(place);
        return None;
    };
    for variable in outcome.iter().flat_map(|image| &image.variables) {
        // A weak variable that several modules define is mapped once; see `twins`.
        let _ = device.table.add_fixed(*variable);
    }
    loads[place].1 = Load::Done(outcome.clone());
    Some(outcome.clone())
}

/// The module that holds a kernel, and the kernel's position in it.
pub(crate) fn module_of_kernel(key: usize) -> Option<(Arc<Module>, usize)> {
    let records = lock();
    let holders = records.iter().filter_map(|r| Some((&r.module, r.module.kernel_index(key)?)));
    // Several modules may list one weak key; the one that defines it lives as long as the key.
    holders
        .min_by_key(|(module, _)| !module.holds(key))
        .map(|(module, index)| (module.clone(), index))
}

/// The major version of the clang that built a construct, where its module's images tell.
pub fn compiler_release(site: Site) -> Option<u32> {
    modules().iter().find(|module| module.holds(site.0))?.compiler_release(site.0)
}

/// In a forked child, forgets the loads of threads that it does not have.
pub(crate) fn forget_other_threads(records: &mut [Record]) {
    for record in records {
        record.loads.retain(|(_, load)| matches!(load, Load::Done(_)));
    }
}
