//! What observers have asked for. The runtime does no work for them that none has asked for.

use std::sync::atomic::{AtomicU8, Ordering};

use super::clock;

pub(super) const MAX_OBSERVERS: usize = 8;

/// Something that costs the observed program, so that an observer must ask for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// The events themselves. [`subscribe`](super::subscribe) asks for this.
    Events,
    /// The host's times in events, which are 0 otherwise.
    Times,
    /// [`DeviceTimed`](super::Event::DeviceTimed) events. They take further driver calls.
    DeviceTimes,
    /// That a region's copies have reached the device when its kernel begins, so that an observer
    /// can read the kernel's input. This may take a further driver call.
    CopiesBeforeKernel,
}

static WANTED: AtomicU8 = AtomicU8::new(0);

/// Asks for something from now on, for the rest of the process.
pub fn want(what: Want) {
    if matches!(what, Want::Times | Want::DeviceTimes) {
        // So that no construct's time includes the calibration.
        clock::now();
    }
    WANTED.fetch_or(1 << what as u8, Ordering::Release);
}

#[inline]
pub(crate) fn is_wanted(what: Want) -> bool {
    WANTED.load(Ordering::Relaxed) & 1 << what as u8 != 0
}

#[inline]
pub(crate) fn time_if_wanted() -> u64 {
    if is_wanted(Want::Times) { clock::now() } else { 0 }
}
