//! Errors and warnings: what the user is told, and whether the program goes on.

mod failure;
mod settings;

pub use failure::refuse;
pub(crate) use failure::{Failure, describe_mapping, hold_across_fork, misuse};
pub(crate) use settings::read_or_end;
