//! The modules that the process has registered, and which devices have loaded them.
//!
//! Unregistering happens both in `dlclose` and at exit, where destructors and other threads may
//! still offload. So it only retires a module; the next call that finds the library really gone
//! unloads its images.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use davit_llvm::Dialect;
use davit_process::lock::{Mutex, MutexGuard, Rank};
use davit_process::{loader, thread};

use super::loading::{Loading, Outcome};
use super::{Image, Module};
use crate::device::Device;
use crate::events::{self, Event};
use crate::{Entry, Lifetime, Mapping, Site};

static REGISTRY: Mutex<Vec<Record>> = Mutex::new(Rank::Registry, Vec::new());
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

enum Load {
    /// With the threads that are taking part.
    Running(Arc<Loading>, Vec<usize>),
    Done(Outcome),
}

pub(crate) fn lock() -> MutexGuard<'static, Vec<Record>> {
    REGISTRY.lock()
}

/// A counter that changes whenever a module is registered, retired or unloaded. A cache of anything in
/// the registry is valid for as long as it stays the same.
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
        let order = loader::libraries().map(|path| path.to_string_lossy().into_owned());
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
    lock().iter().flat_map(Record::images).map(|(_, image)| image.program().clone()).collect()
}

/// Unloads the modules whose libraries are gone, and says whether none is left to wait for.
pub(crate) fn collect_retired() -> bool {
    unload_where(Module::is_gone);
    !lock().iter().any(|record| record.module.is_retired())
}

fn unload_where(is_gone: impl Fn(&Module) -> bool) {
    // `is_gone` asks the system loader, so the registry is not locked for it.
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
    // If several images define a constant or a function, and the mapped one has gone, map another's.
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

/// A module's loads, unless it has left the registry.
fn loads_of<'a>(
    records: &'a mut [Record],
    module: &Module,
) -> Option<&'a mut Vec<(&'static Device, Load)>> {
    Some(&mut records.iter_mut().find(|record| record.module.id == module.id)?.loads)
}

fn load_of<'a>(records: &'a mut [Record], module: &Module, on: &Device) -> Option<&'a mut Load> {
    let mut loads = loads_of(records, module)?.iter_mut();
    loads.find(|(device, _)| device.number == on.number).map(|(_, load)| load)
}

/// The module's image on the device, loaded now if need be. `None` if it cannot be had at this
/// moment: the module is being unloaded, or this thread is already in the midst of loading it.
pub(crate) fn image(module: &Module, device: &'static Device, caller: usize) -> Option<Outcome> {
    let this_thread = thread::current();
    let mut records = lock();
    let loading = match load_of(&mut records, module, device) {
        Some(Load::Done(outcome)) => return Some(outcome.clone()),
        Some(Load::Running(_, threads)) if threads.contains(&this_thread) => return None,
        Some(Load::Running(loading, threads)) => {
            threads.push(this_thread);
            Arc::clone(loading)
        }
        None => {
            let loading = Arc::new(Loading::new());
            let load = Load::Running(Arc::clone(&loading), vec![this_thread]);
            loads_of(&mut records, module)?.push((device, load));
            loading
        }
    };
    drop(records);

    // SAFETY: whoever registered the module has promised that its images are trusted code.
    unsafe { loading.complete(module, device, caller, |it| publish(module, device, it)) };

    let mut records = lock();
    match load_of(&mut records, module, device)? {
        Load::Done(outcome) => Some(outcome.clone()),
        Load::Running(_, threads) => {
            threads.retain(|&other| other != this_thread);
            None
        }
    }
}

/// Maps a new image's variables, and makes it the one that every thread finds.
fn publish(module: &Module, device: &Device, outcome: &Outcome) {
    let mut records = lock();
    if load_of(&mut records, module, device).is_none() {
        return;
    }
    if let Ok(image) = outcome {
        let mapped = image.map_on(device);
        if let Err(failure) =
            mapped.and(device.shared_variables().join(image, images_on(&records, device)))
        {
            drop(records);
            failure.end_program(Site::NONE);
        }
    }
    if let Some(load) = load_of(&mut records, module, device) {
        *load = Load::Done(outcome.clone());
    }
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
