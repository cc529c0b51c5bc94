//! The lives of devices and images, as the tool sees them.
//!
//! Our devices never stop, yet the tool must see each one finalized before libomp's destructor
//! finalizes the tool. So they are finalized when the last module unregisters, which is after its
//! static objects are destroyed, and initialized again if they are used after that.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use super::tool::{self, DEVICE_FINALIZE, DEVICE_INITIALIZE, DEVICE_LOAD, DEVICE_UNLOAD, Tool};

/// `ompt_addr_none`.
const NO_ADDRESS: usize = usize::MAX;

struct Known {
    name: &'static CString,
    is_initialized: bool,
    modules: Vec<u64>,
}

static DEVICES: Mutex<BTreeMap<usize, Known>> = Mutex::new(BTreeMap::new());
static MODULE_COUNT: AtomicIsize = AtomicIsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

fn devices() -> MutexGuard<'static, BTreeMap<usize, Known>> {
    DEVICES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn started(number: usize, device: davit::Device) {
    extern "C" fn at_exit() {
        IS_EXITING.store(true, Ordering::Relaxed);
        crate::guard(|| (), finalize_if_exiting);
    }
    static HOOKED: Once = Once::new();
    // SAFETY: the handler is a plain function of a library that is never unloaded.
    HOOKED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    let name = Box::leak(Box::new(CString::new(&*device.info().name).unwrap_or_default()));
    devices().insert(number, Known { name, is_initialized: false, modules: Vec::new() });
}

/// Tells the tool of a device that is about to be used, unless it knows.
pub(super) fn initialize(tool: &Tool, number: usize) {
    /// The device tracing interface is optional, and absent.
    unsafe extern "C" fn lookup(_: *const c_char) -> usize {
        0
    }
    let name = devices().get_mut(&number).and_then(|known| {
        (!std::mem::replace(&mut known.is_initialized, true)).then_some(known.name)
    });
    if let (Some(name), Some(callback)) = (name, tool.get(DEVICE_INITIALIZE)) {
        // The handle only has to be the device's own.
        let handle = std::ptr::from_ref(name) as usize;
        callback(number as c_int, name.as_ptr(), handle, lookup, std::ptr::null());
    }
}

pub(super) fn load(tool: &Tool, device: usize, module: u64, path: &str, image: &[u8]) {
    initialize(tool, device);
    devices().entry(device).and_modify(|known| known.modules.push(module));
    if let Some(callback) = tool.get(DEVICE_LOAD) {
        let path = CString::new(path).ok().filter(|path| !path.is_empty());
        let path = path.as_ref().map_or(std::ptr::null(), |path| path.as_ptr());
        let (host, bytes) = (image.as_ptr() as usize, image.len());
        callback(device as c_int, path, -1, NO_ADDRESS, bytes, host, NO_ADDRESS, module_id(module));
    }
}

/// 0 is `ompt_id_none`.
fn module_id(module: u64) -> u64 {
    module + 1
}

pub(super) fn unload(tool: &Tool, device: usize, module: u64) {
    let was_loaded = (devices().get_mut(&device))
        .is_some_and(|known| known.modules.extract_if(.., |id| *id == module).count() > 0);
    if let Some(callback) = tool.get(DEVICE_UNLOAD).filter(|_| was_loaded) {
        callback(device as c_int, module_id(module));
    }
}

pub(in crate::tgt) fn module_registered() {
    MODULE_COUNT.fetch_add(1, Ordering::Relaxed);
}

pub(in crate::tgt) fn module_unregistered() {
    if MODULE_COUNT.fetch_sub(1, Ordering::Relaxed) == 1 {
        finalize();
    }
}

/// For a program with no module, and for work that is later than the last module's end.
pub(super) fn finalize_if_exiting() {
    if IS_EXITING.load(Ordering::Relaxed) && MODULE_COUNT.load(Ordering::Relaxed) <= 0 {
        finalize();
    }
}

fn finalize() {
    let Some(tool) = tool::active() else { return };
    let ending: Vec<_> = (devices().iter_mut())
        .filter_map(|(&number, known)| {
            std::mem::take(&mut known.is_initialized).then(|| (number, known.modules.clone()))
        })
        .collect();
    for (number, modules) in ending {
        modules.into_iter().rev().for_each(|module| unload(tool, number, module));
        if let Some(callback) = tool.get(DEVICE_FINALIZE) {
            callback(number as c_int);
        }
    }
}
