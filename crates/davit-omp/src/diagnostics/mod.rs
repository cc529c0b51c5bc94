//! Errors and warnings: what the user is told, and whether the program goes on.

mod failure;

pub use failure::refuse;
pub(crate) use failure::{Failure, describe_mapping, hold_across_fork, misuse};
