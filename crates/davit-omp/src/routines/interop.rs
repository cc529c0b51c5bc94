//! The `interop` construct and its routines.
#![forbid(unsafe_code)]

pub use crate::device::interop::*;
use crate::host::libomp;
use crate::{Site, startup};

/// The handle of an object for a device, or -1 for the default one; `None` for the host. The
/// preferences are foreign runtimes' numbers. An owner gets the same object each time.
pub fn create(device: i64, preferences: &[i32], owner: Option<i32>, site: Site) -> Option<usize> {
    let number = if device == -1 { libomp::default_device() } else { device };
    let device = startup::select(number, site.0).inspect_err(|it| it.warn_or_end()).ok()??;
    create_on(device, preferences, owner)
}
