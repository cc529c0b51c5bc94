//! The settings that only OpenMP has, beside the forms that all of davit shares.
#![forbid(unsafe_code)]

pub use davit_process::setting::*;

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
}

fn policy(text: &str) -> Option<Policy> {
    match text {
        "disabled" => Some(Policy::Disabled),
        "default" => Some(Policy::Default),
        "mandatory" => Some(Policy::Mandatory),
        _ => None,
    }
}

/// Read afresh, since the program is still being loaded and may yet set the variable itself.
pub(crate) fn is_offloading_disabled() -> bool {
    matches!(POLICY.read(Policy::VARIABLE), Ok(Some(Policy::Disabled)))
}
