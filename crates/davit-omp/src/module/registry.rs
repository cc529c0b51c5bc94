//! The modules that the process has registered, and which devices have loaded them.
//!
//! Unregistering happens both in `dlclose` and at exit, where destructors and other threads may
//! still offload. So it only retires a module; the next call that finds the library really gone
//! unloads its images.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use davit_llvm::Dialect;
use davit_process::lock::{Condvar, Mutex, MutexGuard, Rank};

use super::{Image, Module};
use crate::device::Device;
use crate::diagnostics::Failure;
use crate::events::{self, Event};
use crate::host::loaded;
use crate::{Entry, Lifetime, Mapping, Site};

/// How long a thread waits for another's load of the same image. The other may be waiting for the
/// system loader's lock, which this one holds if it is in a constructor.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);

static REGISTRY: Mutex<Vec<Record>> = Mutex::new(Rank::Registry, Vec::new());
static LOAD_ENDED: Condvar = Condvar::new();
static EPOCH: AtomicU64 = AtomicU64::new(1);

pub(crate) struct Record {
    module: Arc<Module>,
    loads: Vec<(&'static Device, Load)>,
}

impl Record {
    /// The images that have loaded, each with its device.
    fn images(&self) -> impl Iterator<Item = (&'static Device, &Arc<Image>)> + Clone {
        self.loads.iter().filter_map(|(device, load)| match load {
            Load::Done(Ok(image)) => Some((*device, image)),
            _ => None,
        })
    }
}

type Outcome = Result<Arc<Image>, Box<Failure>>;

#[derive(Clone)]
enum Load {
    /// By this thread.
    Running(usize),
    Done(Outcome),
}

pub(crate) fn lock() -> MutexGuard<'static, Vec<Record>> {
    REGISTRY.lock()
}

/// Changes whenever a module comes or goes. What was learned in one epoch holds throughout it.
#[inline(always)]
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Ordering::Acquire)
}

/// Adds a module. Nothing is loaded and no device starts.
///
/// # Safety
/// The images are trusted code. They and the entries' names stay valid until `key` has been
/// unregistered and, if they are part of a library, until that is unloaded.
pub unsafe fn register(
    key: usize,
    dialect: Dialect,
    images: Vec<&'static [u8]>,
    entries: Vec<Entry>,
) {
    super::drivers::open_drivers(&images);
    super::default_device::bind_default_device(&images);
    let module = Arc::new(Module::new(key, dialect, images, entries));
    // A library that is loaded again may come back to the same address.
    unload_where(|old| old.is_gone() || old.is_retired() && old.holds(key));
    let mut records = lock();
    let missed = (records.iter().flat_map(Record::images))
        .find_map(|(_, image)| image.links.missed_provider(&module));
    records.push(Record { module, loads: Vec::new() });
    EPOCH.fetch_add(1, Ordering::Release);
    drop(records);
    if let Some(failure) = missed {
        failure.end_program(Site::NONE);
    }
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

/// Whether any module has a region or a variable.
pub(crate) fn has_entries() -> bool {
    lock().iter().any(|record| record.module.has_entries())
}

/// The modules that have variables or indirect functions, in the order in which the system loader
/// searches them. Where several define one name, the device then starts from the host's choice.
pub(crate) fn modules_with_data() -> Vec<Arc<Module>> {
    let mut modules = modules();
    modules.retain(|module| module.has_data);
    if modules.len() > 1 {
        let order = loaded::libraries().map(|path| path.to_string_lossy().into_owned());
        let order: HashMap<_, _> = order.zip(0..).collect();
        modules.sort_by_key(|module| order.get(module.path()));
    }
    modules
}

/// The images that are loaded on a device.
pub(crate) fn images_on<'a>(
    records: &'a [Record],
    device: &Device,
) -> impl Iterator<Item = &'a Arc<Image>> + Clone + use<'a> {
    let number = device.number;
    let images = records.iter().flat_map(Record::images);
    images.filter(move |(on, _)| on.number == number).map(|(_, image)| image)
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
        let remaining = images_on(&records, device);
        for mapping in image.mappings() {
            // The images that still share a variable keep the copy that is mapped. Of a constant or
            // a function, another image's may have been mapped instead of this one's.
            let is_variable = image.variables.writable_at(mapping.begin).is_some();
            if !remaining.clone().any(|it| it.variables.writable_at(mapping.begin).is_some()) {
                let is_its = |mapped: &Mapping| is_variable || mapped.device == mapping.device;
                let _ = device.table.remove_fixed(mapping.begin, Lifetime::Global, is_its);
            }
        }
    }
    // Another image's constant or function takes the place of one that has gone.
    for (device, image) in records.iter().flat_map(Record::images) {
        let _ = image.map_on(device);
    }
    EPOCH.fetch_add(1, Ordering::Release);
    drop(records);
    for record in &removed {
        for (device, image) in record.images() {
            image.withdraw_from(device);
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
pub(crate) fn image(module: &Module, device: &'static Device, caller: usize) -> Option<Outcome> {
    let this_thread = davit_process::thread::current();
    let is_anothers = |records: &mut Vec<Record>| matches!(load_of(records, module, device), Some(Load::Running(by)) if *by != this_thread);
    let start = std::time::Instant::now();
    let mut records = lock();
    while is_anothers(&mut records) && start.elapsed() < LOAD_PATIENCE {
        records = LOAD_ENDED.poll(records, LOAD_PATIENCE);
    }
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
        let source = source.map_err(|cause| module.unusable_on(device, &cause))?;
        // SAFETY: whoever registered the module answers for its code.
        let image = Arc::new(unsafe { Image::load(module, &source, device) }?);
        events::emit(|| Event::ImageLoaded {
            device: device.number,
            module: module.id,
            path: module.path(),
            image: &source.image,
            program: &image.program,
            variables: &image.variables.defined,
            entries: &source.data,
        });
        Ok(image)
    });
    let published = publish(module, device, loaded.as_ref());
    LOAD_ENDED.notify_all();
    published
}

/// Makes a load the one that every thread uses, unless another thread's came first.
fn publish(module: &Module, device: &Device, outcome: Option<&Outcome>) -> Option<Outcome> {
    let mut records = lock();
    let own = records.iter().position(|record| record.module.id == module.id)?;
    let loads = &mut records[own].loads;
    let place = loads.iter().position(|(on, _)| on.number == device.number)?;
    if let Load::Done(first) = &loads[place].1 {
        return Some(first.clone());
    }
    let Some(outcome) = outcome else {
        loads.swap_remove(place);
        return None;
    };
    if let Ok(image) = outcome {
        let mapped = image.map_on(device);
        if let Err(failure) =
            mapped.and(device.shared_variables().join(image, images_on(&records, device)))
        {
            drop(records);
            failure.end_program(Site::NONE);
        }
    }
    records[own].loads[place].1 = Load::Done(outcome.clone());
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

/// The dialect of the module that holds an address; [`Dialect::UNKNOWN`] if none does.
pub fn dialect_at(address: usize) -> Dialect {
    let records = lock();
    let holder = records.iter().rfind(|record| record.module.holds(address));
    holder.map_or(Dialect::UNKNOWN, |record| record.module.dialect)
}

/// In a forked child, forgets the loads of threads that it does not have.
pub(crate) fn forget_other_threads() {
    for record in lock().iter_mut() {
        record.loads.retain(|(_, load)| matches!(load, Load::Done(_)));
    }
}
