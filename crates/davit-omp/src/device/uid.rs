//! The devices' UIDs, as C strings that last as long as the process.
#![forbid(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use davit_process::lock::Mutex;

static UIDS: Mutex<BTreeMap<i32, &'static CStr>> = Mutex::leaf(BTreeMap::new());

pub(crate) fn hold_across_fork() -> impl Any {
    UIDS.lock()
}

pub(crate) fn of(number: i32, device: davit::Device) -> &'static CStr {
    let text = || CString::new(&*device.info().uid).unwrap_or_default().into_boxed_c_str();
    UIDS.lock().entry(number).or_insert_with(|| Box::leak(text()))
}
