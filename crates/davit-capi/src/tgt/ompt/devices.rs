//! The lives of devices and images, as the tool sees them.
//!
//! Our devices never stop, yet the tool must see each one finalized before libomp's destructor
//! finalizes the tool. So they are finalized when the last module unregisters, which is after its
//! static objects are destroyed, and initialized again if they are used after that.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::sync::{Once, OnceLock};

use davit_omp::MAX_DEVICES;
use davit_process::lock::{Mutex, Rank};
use davit_process::{exit, fork};

use super::tool::{self, DEVICE_FINALIZE, DEVICE_INITIALIZE, DEVICE_LOAD, DEVICE_UNLOAD, Tool};
use super::tracing::{self, Trace};

/// `ompt_addr_none`.
const NO_ADDRESS: usize = usize::MAX;

struct Known {
    name: CString,
    is_initialized: AtomicBool,
    trace: Trace,
}

static DEVICES: [OnceLock<Box<Known>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
/// The device and the module of each image that the tool has seen loaded, oldest first.
static LOADED: Mutex<Vec<(usize, u64)>> = Mutex::leaf(Vec::new());
static MODULE_COUNT: AtomicIsize = AtomicIsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub(super) fn started(number: usize, device: davit::Device) {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        fork::hold(Rank::Leaf, || LOADED.lock());
        fork::hold(Rank::Leaf, tracing::hold_across_fork);
        fork::in_child(tracing::forget_records);
        exit::at_exit(|| {
            IS_EXITING.store(true, Ordering::Relaxed);
            finalize_if_exiting();
        });
    });
    let name = CString::new(&*device.info().name).unwrap_or_default();
    let is_initialized = AtomicBool::new(false);
    DEVICES[number].get_or_init(|| {
        Box::new(Known { name, is_initialized, trace: Trace::new(number, device) })
    });
}

pub(super) fn trace(number: usize) -> Option<&'static Trace> {
    DEVICES[number].get().map(|known| &known.trace)
}

/// Tells the tool of a device that is about to be used, unless it knows.
pub(super) fn initialize(tool: &Tool, number: usize) {
    if let Some(known) = DEVICES[number].get()
        && !known.is_initialized.load(Ordering::Acquire)
        && !known.is_initialized.swap(true, Ordering::AcqRel)
        && let Some(callback) = tool.get(DEVICE_INITIALIZE)
    {
        let handle = std::ptr::from_ref(&known.trace) as usize;
        callback(number as c_int, known.name.as_ptr(), handle, tracing::lookup, std::ptr::null());
    }
}

pub(super) fn load(tool: &Tool, device: usize, module: u64, path: &str, image: &[u8]) {
    initialize(tool, device);
    LOADED.lock().push((device, module));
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
    let was_loaded = LOADED.lock().extract_if(.., |image| *image == (device, module)).count() > 0;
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
    for (number, known) in DEVICES.iter().enumerate() {
        if !known.get().is_some_and(|it| it.is_initialized.swap(false, Ordering::AcqRel)) {
            continue;
        }
        trace(number).inspect(|trace| trace.flush());
        let images = LOADED.lock().clone().into_iter().filter(|(device, _)| *device == number);
        images.rev().for_each(|(_, module)| unload(tool, number, module));
        if let Some(callback) = tool.get(DEVICE_FINALIZE) {
            callback(number as c_int);
        }
        trace(number).inspect(|trace| trace.stop());
    }
}
