//! PTX texts, and places in them and in the source that they were compiled from.

use std::fmt;

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// The file's path, as the compiler gave it.
    pub file: String,
    /// From 1. It is 0 for code that the compiler made up.
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
}

/// Gives the source of a PTX line.
pub type SourceMap = Box<dyn Fn(u32) -> Option<Source> + Send + Sync>;

/// One PTX text to load.
pub struct Ptx {
    /// Its lines may end in NUL, as they do in a cubin.
    pub text: String,
    /// Used for instructions that have no `.loc`.
    pub source_map: Option<SourceMap>,
}

impl<T: Into<String>> From<T> for Ptx {
    fn from(text: T) -> Self {
        Self { text: text.into(), source_map: None }
    }
}

/// One entry of a call stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The function's symbol. It is `None` for an inlined function that the PTX does not name.
    pub function: Option<String>,
    /// Which of the module's texts has the instruction, from 0.
    pub text: usize,
    /// The instruction's line in it.
    pub ptx_line: u32,
    /// What the instruction was compiled from, if that is known.
    pub source: Option<Source>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at ", self.function.as_deref().unwrap_or("an inlined function"))?;
        match &self.source {
            Some(Source { file, line: line @ 1.., .. }) => write!(f, "{file}:{line}"),
            _ => write!(f, "PTX line {}", self.ptx_line),
        }
    }
}
