//! What the OpenCL and Level Zero backends share.

pub(crate) mod device;
pub(crate) mod launch;
pub(crate) mod memory;

use std::ffi::CString;

use crate::{DeviceInfo, Error, ErrorKind, Result};

pub(crate) fn c_string(text: &str) -> Result<CString> {
    let refusal = |_| Error::new(ErrorKind::InvalidArgument, format!("{text:?} holds a NUL"));
    CString::new(text).map_err(refusal)
}

pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Another error, with the driver's code of its cause.
pub(crate) fn reworded(cause: &Error, kind: ErrorKind, message: String) -> Error {
    cause.vendor_code().into_iter().fold(Error::new(kind, message), Error::with_vendor_code)
}

/// The error for a module that the driver refused to build.
pub(crate) fn build_failure(cause: &Error, log: &str) -> Error {
    if matches!(cause.kind(), ErrorKind::OutOfMemory | ErrorKind::DeviceLost) {
        return cause.clone();
    }
    let log = if log.is_empty() { "(the driver left no log)" } else { log };
    let message = format!("the driver could not build the module: {cause}\n{log}");
    reworded(cause, ErrorKind::BuildFailed, message)
}

/// The error for a function that the module exports and the driver cannot find.
pub(crate) fn no_function_address(name: &str) -> Error {
    let message = format!(
        "the driver kept no address for function `{name}`: it needs SPV_INTEL_function_pointers"
    );
    Error::new(ErrorKind::Unsupported, message)
}

pub(crate) fn lacks(device: &DeviceInfo, feature: &str, purpose: &str) -> Error {
    let message = format!("{purpose} needs {feature}, which the driver of {} lacks", device.name);
    Error::new(ErrorKind::Unsupported, message)
}
