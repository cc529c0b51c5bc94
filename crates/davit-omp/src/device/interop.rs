//! Interop objects: a device's native handles and a queue, for calling vendor libraries.
//!
//! A handle is a number that is never reused, so a destroyed object is recognized. No lock is held
//! across a wait or a callback.
#![forbid(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use davit::{NativeHandles, Queue};
use davit_process::lock::Mutex;

use super::Device;
use crate::Site;
use crate::diagnostics::Failure;

/// A foreign runtime's number and name, from OpenMP's "Additional Definitions".
type Runtime = (i32, &'static CStr);
const RUNTIMES: [Runtime; 5] =
    [(1, c"cuda"), (2, c"cuda_driver"), (3, c"opencl"), (5, c"hip"), (6, c"level_zero")];

/// What may be asked of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// The foreign runtime's number.
    RuntimeId,
    /// Its name.
    RuntimeName,
    /// The vendor's number.
    VendorId,
    /// Its name.
    VendorName,
    /// OpenMP's number for the device.
    DeviceNumber,
    /// The foreign platform.
    Platform,
    /// The foreign device.
    Device,
    /// The foreign context.
    Context,
    /// The foreign stream or queue.
    Queue,
}

/// The value of a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// A number.
    Integer(isize),
    /// A foreign handle.
    Pointer(usize),
    /// A foreign handle that is a number. Programs ask for it either way.
    Ordinal(usize),
    /// A name.
    Text(&'static CStr),
}

/// An interop object.
pub struct Interop {
    device: &'static Device,
    runtime: Option<Runtime>,
    native: NativeHandles,
    /// Made when first asked for: clang passes `init(target, targetsync)` as `target` alone.
    queue: OnceLock<Option<Queue>>,
    /// The libomp thread that a `dispatch` construct got it for.
    owner: Option<i32>,
    on_completion: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

static OBJECTS: Mutex<BTreeMap<usize, Arc<Interop>>> = Mutex::leaf(BTreeMap::new());
static OWNED_COUNT: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn hold_across_fork() -> impl Any {
    OBJECTS.lock()
}

/// The handle of an object for a device. An owner gets the same object each time.
pub(crate) fn create_on(
    device: &'static Device,
    preferences: &[i32],
    owner: Option<i32>,
) -> Option<usize> {
    static NEXT_HANDLE: AtomicUsize = AtomicUsize::new(1);
    let runtime = runtime(device.device, preferences);
    if owner.is_some() {
        let wanted = (owner, device.number, runtime);
        let objects = OBJECTS.lock();
        let kept =
            objects.iter().find(|(_, it)| (it.owner, it.device.number, it.runtime) == wanted);
        if let Some((&handle, _)) = kept {
            return Some(handle);
        }
    }
    let native = match runtime {
        Some(_) => reported(device, device.device.native_handles())?,
        None => NativeHandles::default(),
    };
    let (queue, on_completion) = Default::default();
    let object = Arc::new(Interop { device, runtime, native, queue, owner, on_completion });
    let handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
    OWNED_COUNT.fetch_add(owner.is_some().into(), Ordering::Relaxed);
    OBJECTS.lock().insert(handle, object);
    Some(handle)
}

fn reported<T>(device: &Device, outcome: davit::Result<T>) -> Option<T> {
    let report = |cause: &_| Failure::of_device("`interop`", device.number, cause).warn_or_end();
    outcome.inspect_err(report).ok()
}

/// The most preferred runtime that takes the device's handles or, failing that, its usual one.
fn runtime(device: davit::Device, preferences: &[i32]) -> Option<Runtime> {
    let apis = device.capabilities().native_apis.iter();
    let mut offered = apis.filter_map(|&api| RUNTIMES.into_iter().find(|known| known.1 == api));
    let preferred = preferences.iter().find_map(|&id| offered.clone().find(|it| it.0 == id));
    preferred.or_else(|| offered.next())
}

fn vendor(pci_id: u32) -> (isize, &'static CStr) {
    match pci_id {
        0x1002 | 0x1022 => (1, c"amd"),
        0x13b5 => (2, c"arm"),
        0x8086 => (8, c"intel"),
        0x10de => (11, c"nvidia"),
        _ => (0, c"unknown"),
    }
}

/// The object behind a handle. The user is told if it is not null and there is none.
pub fn find(handle: usize, site: Site) -> Option<Arc<Interop>> {
    let found = OBJECTS.lock().get(&handle).cloned();
    if found.is_none() && handle != 0 {
        Failure::new(
            format!("the interop object {handle:#x} was destroyed or never initialized"),
            "use an object only between its `interop init` and `interop destroy`",
        )
        .warn(site);
    }
    found
}

/// Finishes an object's work and ends it.
pub fn destroy(handle: usize, site: Site) -> Option<()> {
    find(handle, site)?.synchronize(site);
    let object = OBJECTS.lock().remove(&handle)?;
    OWNED_COUNT.fetch_sub(object.owner.is_some().into(), Ordering::Relaxed);
    Some(())
}

/// Finishes the work of a thread's objects. libomp calls it at every barrier and `taskwait`.
#[inline]
pub fn synchronize_owned(owner: i32, site: Site) {
    if OWNED_COUNT.load(Ordering::Relaxed) > 0 {
        let is_owned = |object: &&Arc<Interop>| object.owner == Some(owner);
        let owned: Vec<_> = OBJECTS.lock().values().filter(is_owned).cloned().collect();
        owned.iter().for_each(|object| object.synchronize(site));
    }
}

impl Interop {
    /// `None` if the device has no such thing.
    pub fn get(&self, property: Property) -> Option<Value> {
        let device = self.device.device;
        let pointer = |handle: usize| (handle != 0).then_some(Value::Pointer(handle));
        match property {
            Property::RuntimeId => Some(Value::Integer(self.runtime?.0 as isize)),
            Property::RuntimeName => Some(Value::Text(self.runtime?.1)),
            Property::VendorId => Some(Value::Integer(vendor(device.info().vendor_id).0)),
            Property::VendorName => Some(Value::Text(vendor(device.info().vendor_id).1)),
            Property::DeviceNumber => Some(Value::Integer(self.device.number as isize)),
            Property::Platform => pointer(self.native.platform),
            Property::Device if device.capabilities().has_device_ordinals => {
                Some(Value::Ordinal(self.native.device))
            }
            Property::Device => pointer(self.native.device),
            Property::Context => pointer(self.native.context),
            Property::Queue => {
                let create =
                    || self.runtime.and_then(|_| reported(self.device, device.create_queue()));
                pointer(self.queue.get_or_init(create).as_ref()?.native_handle()?)
            }
        }
    }

    /// Has the next synchronization call a function, once the foreign work has finished.
    pub fn on_completion(&self, callback: impl FnOnce() + Send + 'static) {
        self.on_completion.lock().push(Box::new(callback));
    }

    /// Waits for the work that the program put on the foreign queue.
    pub fn synchronize(&self, site: Site) {
        let callbacks = std::mem::take(&mut *self.on_completion.lock());
        // The queue knows nothing of that work, so it takes a marker to wait for it.
        if let Some(Some(queue)) = self.queue.get()
            && let Err(cause) = queue.record().and_then(|marker| marker.wait())
        {
            Failure::of_device("the work on an interop object's queue", self.device.number, &cause)
                .end_program(site);
        }
        callbacks.into_iter().for_each(|callback| callback());
    }
}
