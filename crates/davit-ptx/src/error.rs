//! Why PTX cannot be loaded.

use std::fmt;

/// The kind of a [`LoadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadErrorKind {
    /// The text is not PTX.
    Malformed,
    /// It uses an instruction or a feature that this engine lacks.
    Unsupported,
    /// A name is defined twice, or not at all.
    Link,
    /// There is no memory for a variable.
    OutOfMemory,
}

/// Why a module or one of its kernels cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    /// The kind of cause.
    pub kind: LoadErrorKind,
    /// Which of the module's texts is at fault, from 0.
    pub text: usize,
    /// The line in that text, from 1.
    pub line: u32,
    /// The cause, in words.
    pub cause: String,
}

pub(crate) type Result<T, E = LoadError> = std::result::Result<T, E>;

impl LoadError {
    #[cold]
    pub(crate) fn new(kind: LoadErrorKind, line: u32, cause: impl Into<String>) -> Self {
        Self { kind, text: 0, line, cause: cause.into() }
    }

    pub(crate) fn in_text(self, text: usize) -> Self {
        Self { text, ..self }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PTX line {}", self.line)?;
        if self.text > 0 {
            write!(f, " of text {}", self.text + 1)?;
        }
        write!(f, ": {}", self.cause)
    }
}

impl std::error::Error for LoadError {}
