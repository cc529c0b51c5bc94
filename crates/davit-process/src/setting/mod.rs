//! The environment variables that davit reads. Each is a [`Setting`] in one table, through which the
//! runtime reads it, `davit doctor` judges it, and a test checks the manual.
//!
//! Case and surrounding spaces do not matter, except in paths, and a blank variable counts as unset.
#![forbid(unsafe_code)]

mod form;
mod openmp;
pub mod places;
mod table;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub use form::*;
pub use openmp::*;
pub use table::*;

use crate::{exit, stderr};

/// What a value that cannot be read does. It belongs to the variable, so it is the same on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadValue {
    /// A warning, once, and the variable counts as unset. This is for OpenMP's own variables, which
    /// the host's libomp reads too and treats so, and for those that only ask for a report.
    Warning,
    /// An error that ends the program. This is for any other variable that changes what runs.
    Error,
    /// Every value means something.
    Impossible,
}

/// One environment variable, whose value is a `T`. It is read afresh each time.
pub struct Setting<T> {
    /// The variable's name.
    pub name: &'static str,
    form: Form<T>,
    /// A value as the user would write it, or else a description.
    default: &'static str,
    bad_value: BadValue,
    /// A bit for each of the names in [`on_device`](Self::on_device) that has had its warning.
    warned: AtomicU8,
}

impl<T> Setting<T> {
    /// Its value, or the mistake in it, for a caller that reports errors by its own result.
    pub fn try_get(&self) -> Result<Option<T>, Unreadable> {
        self.form.read(self.name)
    }

    /// Its value; `None` if it is unset. A mistake has the variable's [`BadValue`] effect.
    pub fn get(&self) -> Option<T> {
        self.read(self.name, 0)
    }

    /// Like [`get`](Self::get), with the default in place of `None`.
    pub fn get_or_default(&self) -> T {
        self.get().unwrap_or_else(|| self.default())
    }

    /// The default, which the table must give as a value and not as a description.
    pub fn default(&self) -> T {
        self.form.parse(self.default).expect("the default is a value")
    }

    /// Whether it has any value, even one that cannot be read.
    pub fn is_set(&self) -> bool {
        text(self.name).is_some()
    }

    /// The value of an ICV for one device: the first that is set of `NAME_DEV_<number>`, `NAME_DEV`,
    /// `NAME_ALL` and `NAME`.
    pub fn on_device(&self, number: usize) -> Option<T> {
        let suffixed = |suffix: &str, bit| self.read(&[self.name, suffix].concat(), bit);
        (suffixed(&format!("_DEV_{number}"), 3))
            .or_else(|| suffixed("_DEV", 2))
            .or_else(|| suffixed("_ALL", 1))
            .or_else(|| self.get())
    }

    /// Like [`on_device`](Self::on_device), with the default in place of `None`.
    pub fn on_device_or_default(&self, number: usize) -> T {
        self.on_device(number).unwrap_or_else(|| self.default())
    }

    fn read(&self, name: &str, bit: u8) -> Option<T> {
        self.form.read(name).unwrap_or_else(|mistake| {
            if self.bad_value == BadValue::Error {
                exit::fail(format_args!("{mistake}\n  help: {}", mistake.help()));
            }
            if self.warned.fetch_or(1 << bit, Relaxed) & 1 << bit == 0 {
                stderr::warn(&format!("{mistake}, so it is ignored; {}", mistake.help()));
            }
            None
        })
    }
}

/// A row of the table, whatever the type of its value.
pub struct Row {
    /// The variable's name.
    pub name: &'static str,
    /// What it does, as the manual says.
    pub help: &'static str,
    /// A value as the user would write it, or else a description.
    pub default: &'static str,
    /// What a mistake in it does.
    pub bad_value: BadValue,
    /// Reads a variable of the given name in this setting's form, and gives the mistake in it.
    pub mistake_in: fn(&str) -> Option<Unreadable>,
}

impl Row {
    /// The row of a variable. OpenMP's may have the suffix of a device.
    pub fn of(name: &str) -> Option<&'static Self> {
        let without_number = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let stem = (name.strip_suffix("_ALL").or_else(|| name.strip_suffix("_DEV")))
            .or_else(|| without_number.strip_suffix("_DEV_"))
            .filter(|stem| stem.starts_with("OMP_"));
        ROWS.iter().find(|row| row.name == stem.unwrap_or(name))
    }
}
