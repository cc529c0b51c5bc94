//! Saving OpenMP kernel launches from inside a program, and running them again without it.
//!
//! The files are described in docs/recording-format.md. This crate is an implementation detail of
//! davit and promises no stable interface.

mod capture;
mod description;
mod format;
mod image;
mod llvm;
mod memory;
mod moves;
mod placement;
mod recognize;
mod recorder;
mod replay;
mod selection;
mod tool_launch;
mod writer;

pub use description::{Block, BlockKind, Description};
pub use format::{FileKind, Recording, checksum, image_file_name};
pub use llvm::replay_for_tool;
pub use recorder::{Request, start, start_for_llvm};
pub use replay::Replay;
pub use selection::{Launches, matches};
pub use tool_launch::ToolLaunch;

/// Why something could not be done, in words for the user.
pub type Result<T> = std::result::Result<T, String>;
