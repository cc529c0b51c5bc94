//! Error codes, and the `ol_error_struct_t` records that callers are given. A caller may keep one for
//! ever, so none is freed. To bound their memory, equal errors share a record, up to a limit.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};

use davit::ErrorKind;
use davit_process::lock::Mutex;

const MAX_RECORDS: usize = 1 << 14;
const MAX_DETAIL_BYTES: usize = 1 << 14;

/// The values of `ol_errc_t` that davit gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub(super) enum Code {
    Unknown = 1,
    InvalidBinary = 3,
    InvalidNullPointer = 4,
    InvalidArgument = 5,
    NotFound = 6,
    OutOfResources = 7,
    InvalidSize = 8,
    InvalidEnumeration = 9,
    Unsupported = 13,
    CompileFailure = 15,
    BackendFailure = 17,
    Uninitialized = 18,
    InvalidNullHandle = 19,
    InvalidPlatform = 20,
    InvalidDevice = 21,
    InvalidQueue = 22,
    InvalidEvent = 23,
    SymbolKind = 24,
}

pub(super) struct Failure {
    pub(super) code: Code,
    pub(super) details: String,
}

pub(super) type Outcome<T = ()> = Result<T, Failure>;

impl Code {
    #[cold]
    pub(super) fn fail<T>(self, details: impl Into<String>) -> Outcome<T> {
        Err(Failure { code: self, details: details.into() })
    }
}

impl From<davit::Error> for Failure {
    fn from(error: davit::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidArgument | ErrorKind::InUse => Code::InvalidArgument,
            ErrorKind::InvalidSize => Code::InvalidSize,
            ErrorKind::InvalidImage | ErrorKind::IncompatibleImage => Code::InvalidBinary,
            ErrorKind::BuildFailed => Code::CompileFailure,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::OutOfMemory => Code::OutOfResources,
            ErrorKind::Unsupported => Code::Unsupported,
            ErrorKind::Deadlock => Code::InvalidQueue,
            _ => Code::BackendFailure,
        };
        Self { code, details: error.to_string() }
    }
}

/// `ol_error_struct_t`.
#[repr(C)]
pub(super) struct RawError {
    code: Code,
    details: *const c_char,
}

/// The address of each [`RawError`] that has been given out.
static RECORDS: Mutex<BTreeMap<(Code, CString), usize>> = Mutex::leaf(BTreeMap::new());

pub(super) fn hold_across_fork() -> impl Sized {
    RECORDS.lock()
}

/// The record that a caller is given for a failure.
#[cold]
pub(super) fn publish(Failure { code, mut details }: Failure) -> *const RawError {
    details.truncate(details.floor_char_boundary(MAX_DETAIL_BYTES));
    let mut key = (code, CString::new(details.replace('\0', " ")).unwrap_or_default());
    let mut records = RECORDS.lock();
    if records.len() >= MAX_RECORDS && !records.contains_key(&key) {
        key.1 = c"there were too many different errors to keep; OFFLOAD_TRACE=1 shows each".into();
    }
    let record = records.entry(key).or_insert_with_key(|(_, details)| {
        Box::into_raw(Box::new(RawError { code, details: details.clone().into_raw() })) as usize
    });
    *record as *const RawError
}
