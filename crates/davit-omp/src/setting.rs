//! The settings that only OpenMP has, beside the forms that all of davit shares.
#![forbid(unsafe_code)]

use std::sync::LazyLock;

pub use davit_process::setting::*;

use crate::Site;
use crate::failure::Failure;

/// That of `OMP_TARGET_OFFLOAD`.
pub const POLICY: Form<Policy> = Form::new("mandatory, disabled or default", policy);

/// Whether regions may, or must, run on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// There are no devices.
    Disabled,
    /// A region that cannot run on its device runs on the host.
    Default,
    /// That is an error.
    Mandatory,
}

impl Policy {
    pub(crate) const VARIABLE: &str = "OMP_TARGET_OFFLOAD";

    /// The variable is read once.
    pub(crate) fn current() -> Self {
        static CURRENT: LazyLock<Policy> = LazyLock::new(|| {
            let warn = |it: &Unreadable| {
                Failure::new(format!("{it}, so `default` is used"), it.help()).warn(Site::NONE);
            };
            POLICY
                .read(Policy::VARIABLE)
                .inspect_err(warn)
                .ok()
                .flatten()
                .unwrap_or(Policy::Default)
        });
        *CURRENT
    }
}

fn policy(text: &str) -> Option<Policy> {
    match text {
        "disabled" => Some(Policy::Disabled),
        "default" => Some(Policy::Default),
        "mandatory" => Some(Policy::Mandatory),
        _ => None,
    }
}

/// A variable's value. One that cannot be read ends the program.
pub(crate) fn read_or_end<T>(form: &Form<T>, name: &str) -> Option<T> {
    let end = |it: Unreadable| Failure::new(it.to_string(), it.help()).end_program(Site::NONE);
    form.read(name).unwrap_or_else(end)
}
