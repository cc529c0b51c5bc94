//! The seam at which a tool puts its own devices in front of a backend's.

use crate::{Device, Platform, Result};

/// A tool that wraps a platform's devices. `davit::Platform::wrap` installs one.
///
/// A wrapping device implements [`Device`] and forwards to the one below what it does not handle
/// itself. All that it needs to know of a command is in the command, or in the label that comes
/// with it: see [`Device::execute_labelled`].
pub trait Layer: Send + Sync {
    /// Called in place of [`Platform::discover`], under the same contract. To hide a platform
    /// without opening its driver, answer `Unavailable` with the reason.
    fn discover(&self, below: &dyn Platform) -> Result<Vec<Box<dyn Device>>>;
}
