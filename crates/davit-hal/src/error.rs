//! The one error type.

use std::fmt;

use davit_process::setting::Unreadable;

/// The result of anything in davit that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting has a value that is not allowed.
    InvalidArgument,
    /// A size is zero, too large, or does not fit another.
    InvalidSize,
    /// Device code is damaged or in no known format.
    InvalidImage,
    /// Device code is for another kind of device.
    IncompatibleImage,
    /// The driver could not compile or link device code.
    BuildFailed,
    /// Nothing has that name or address.
    NotFound,
    /// Memory or another resource is exhausted.
    OutOfMemory,
    /// The device or its driver lacks the feature.
    Unsupported,
    /// The driver is absent or cannot start.
    Unavailable,
    /// The device stopped answering.
    DeviceLost,
    /// A kernel failed while it ran.
    KernelFault,
    /// A callback asked to wait for work that cannot finish until the callback returns.
    Deadlock,
    /// Queued work still uses the object.
    InUse,
    /// The operating system or the driver failed in another way.
    Backend,
}

/// A failure: its kind, and a message that names the operation and the values at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    vendor_code: Option<i64>,
}

impl Error {
    /// An error of this kind. The message starts in lower case and has no full stop.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), vendor_code: None }))
    }

    /// The same error, with the code that the driver returned.
    #[doc(hidden)]
    #[must_use]
    pub fn with_vendor_code(mut self, code: i64) -> Self {
        self.0.vendor_code = Some(code);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The code that the driver returned, if the error came from one.
    pub fn vendor_code(&self) -> Option<i64> {
        self.0.vendor_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// A library reports a bad setting to its caller, and does not end the program.
#[doc(hidden)]
impl From<Unreadable> for Error {
    fn from(mistake: Unreadable) -> Self {
        Self::new(ErrorKind::InvalidArgument, format!("{mistake}; {}", mistake.help()))
    }
}
