//! Errors and warnings: what the user is told, and whether the program goes on.

mod failure;

pub use failure::refuse;
pub(crate) use failure::{Failure, describe_mapping, hold_across_fork, misuse};

/// A variable's value. One that cannot be read ends the program.
pub(crate) fn read_or_end<T>(form: &crate::setting::Form<T>, name: &str) -> Option<T> {
    form.read(name).unwrap_or_else(|it| refuse(it.to_string(), &it.help(), crate::Site::NONE))
}
