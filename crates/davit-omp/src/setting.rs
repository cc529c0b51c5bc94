//! `OMP_TARGET_OFFLOAD`, which many modules ask for.
#![forbid(unsafe_code)]

use std::sync::LazyLock;

use davit_process::setting::OMP_TARGET_OFFLOAD;
pub(crate) use davit_process::setting::Offload;

/// `target-offload-var`. The variable is read once.
pub(crate) fn offload() -> Offload {
    static VALUE: LazyLock<Offload> = LazyLock::new(|| OMP_TARGET_OFFLOAD.get_or_default());
    *VALUE
}

/// Read afresh, since the program is still being loaded and may yet set the variable itself.
pub(crate) fn is_offloading_disabled() -> bool {
    matches!(OMP_TARGET_OFFLOAD.try_get(), Ok(Some(Offload::Disabled)))
}
