//! Reading a setting, and telling the user of a value that cannot be read.
#![forbid(unsafe_code)]

use std::sync::LazyLock;

use super::Failure;
use crate::Site;
use crate::setting::{Form, POLICY, Policy, Unreadable};

impl Policy {
    /// The variable is read once.
    pub(crate) fn current() -> Self {
        static CURRENT: LazyLock<Policy> = LazyLock::new(|| {
            let warn = |it: &Unreadable| {
                Failure::new(format!("{it}, so `default` is used"), it.help()).warn(Site::NONE);
            };
            POLICY
                .read(Policy::VARIABLE)
                .inspect_err(warn)
                .ok()
                .flatten()
                .unwrap_or(Policy::Default)
        });
        *CURRENT
    }
}

/// A variable's value. One that cannot be read ends the program.
pub(crate) fn read_or_end<T>(form: &Form<T>, name: &str) -> Option<T> {
    let end = |it: Unreadable| Failure::new(it.to_string(), it.help()).end_program(Site::NONE);
    form.read(name).unwrap_or_else(end)
}
