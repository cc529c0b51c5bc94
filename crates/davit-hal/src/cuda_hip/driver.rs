//! Starting a driver, and stopping before it does.
//!
//! A driver tears itself down in exit handlers that it registers as it starts. Handlers run in
//! reverse order, so ours, registered just after, finds it still whole. After ours, calls fail
//! without reaching the driver, since HIP does not survive them.

use std::collections::HashMap;

use davit_process::lock::{Mutex, Rank};
use davit_process::{exit, heap};

use super::api::{Api, Cooperative, Start, status};
use super::calls::Failure;
use super::context::Context;
use super::{Vendor, cuda, hip};
use crate::bindings::Library;
use crate::{Backend, Error, ErrorKind, Result};

pub(super) struct Driver {
    pub(super) library: &'static Library,
    pub(super) api: Api,
    pub(super) cooperative: Option<Cooperative>,
    pub(super) vendor: Box<dyn Vendor>,
    /// Pinned host ranges by address. The driver pins a range once, for all its devices.
    pub(super) pinned: Mutex<HashMap<usize, Pinned>>,
}

pub(super) struct Pinned {
    pub(super) bytes: usize,
    pub(super) users: usize,
    /// False if another library of the process pinned it, and will unpin it.
    pub(super) is_ours: bool,
}

/// Opens a driver, and returns a context for each of its devices, none of them started.
pub(super) fn open(backend: Backend) -> Result<&'static [Context]> {
    let is_cuda = backend == Backend::Cuda;
    let library =
        Library::open(backend, &if is_cuda { cuda::libraries() } else { hip::libraries() })?;
    let start = Start::bind(library)?;
    let (mut number, mut count) = (0, 0);
    // SAFETY: the result has a valid place. Both drivers answer this before they are started.
    unsafe { start.version(&raw mut number) }.map_err(|failure| cannot_start(backend, failure))?;
    let (product, version, oldest) = match is_cuda {
        true => ("CUDA", cuda::version(number as u32), cuda::OLDEST_VERSION),
        false => ("ROCm", hip::version(number as u32), hip::OLDEST_VERSION),
    };
    if version < oldest {
        let message = format!(
            "the driver is too old: it supports {product} {}.{}, and {}.{} or later is needed",
            version.0, version.1, oldest.0, oldest.1
        );
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    let vendor: Box<dyn Vendor> = match is_cuda {
        true => Box::new(cuda::Cuda::bind(library, version)?),
        false => Box::new(hip::Hip::bind(library, version)?),
    };
    let pinned = Mutex::new(Rank::BackendResources, HashMap::new());
    let cooperative = Cooperative::bind(library).ok();
    let driver = Driver { library, api: Api::bind(library)?, cooperative, vendor, pinned };
    let driver = heap::forever(driver);
    // SAFETY: the flags must be 0, and the result has a valid place.
    unsafe { start.init(0).and_then(|()| start.device_count(&raw mut count)) }
        .map_err(|failure| cannot_start(backend, failure))?;

    let contexts = (0..count).map(|ordinal| {
        let mut device = 0;
        // SAFETY: the result has a valid place.
        let found = unsafe { driver.api.device(&raw mut device, ordinal) };
        let info = found.and_then(|()| driver.vendor.describe(device));
        let mut info = info.map_err(|failure| cannot_start(backend, failure))?;
        info.has_cooperative_launch &= driver.cooperative.is_some();
        Ok(Context::new(driver, device, info))
    });
    let contexts = heap::forever(contexts.collect::<Result<Vec<_>>>()?);
    exit::at_exit(move || {
        contexts.iter().for_each(Context::stop);
        library.shut_down();
    });
    Ok(contexts)
}

fn cannot_start(backend: Backend, failure: Failure) -> Error {
    let variables: &[_] = match backend {
        Backend::Cuda => &["CUDA_VISIBLE_DEVICES"],
        _ => &["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
    };
    let message = match failure.status {
        status::NO_DEVICE | status::INVALID_DEVICE => {
            let set = variables.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            let set: String = set.map(|(name, value)| format!("; {name} is {value:?}")).collect();
            format!("the driver finds no GPU{set}")
        }
        _ => format!("the driver cannot start: {}", Error::from(failure)),
    };
    Error::new(ErrorKind::Unavailable, message).with_vendor_code(failure.status.into())
}
