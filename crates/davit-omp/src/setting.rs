//! Reading settings from the environment. Case and surrounding spaces never matter, and a blank
//! variable counts as unset.
#![forbid(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::Site;
use crate::failure::Failure;

/// How a kind of value is written.
pub struct Form<T> {
    /// What completes "set it to".
    expected: &'static str,
    /// It is given text in lower case.
    parse: fn(&str) -> Option<T>,
}

/// On or off.
pub const SWITCH: Form<bool> = Form { expected: "1 or 0", parse: switch };
/// A number of bytes, with or without a unit.
pub const SIZE: Form<usize> =
    Form { expected: "a number of bytes, such as 65536 or 64K", parse: size };
/// For a size that a driver takes in 32 bits.
pub const SMALL_SIZE: Form<u32> =
    Form { expected: SIZE.expected, parse: |text| size(text)?.try_into().ok() };
/// Bits, in decimal or hexadecimal; -1 is all of them.
pub const MASK: Form<u32> = Form { expected: "a whole number", parse: mask };

/// The first of a list with a number for each level of nesting.
pub(crate) const FIRST_NUMBER: Form<i32> =
    Form { expected: "a whole number", parse: |text| text.split(',').next()?.trim().parse().ok() };

/// That of `OMP_TARGET_OFFLOAD`.
pub const POLICY: Form<Policy> = Form { expected: "mandatory, disabled or default", parse: policy };

/// A decimal number that the type can hold.
pub const fn whole<T: FromStr>() -> Form<T> {
    Form { expected: "a whole number", parse: |text| text.parse().ok() }
}

/// Whether regions may, or must, run on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// There are no devices.
    Disabled,
    /// A region that cannot run on its device runs on the host.
    Default,
    /// That is an error.
    Mandatory,
}

impl Policy {
    pub(crate) const VARIABLE: &str = "OMP_TARGET_OFFLOAD";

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

/// A value that is not of its variable's form. It displays as `NAME is "value"`.
#[derive(Debug)]
pub struct Unreadable {
    name: String,
    value: OsString,
    expected: &'static str,
}

impl Unreadable {
    /// What to do about it.
    pub fn help(&self) -> String {
        format!("set it to {}", self.expected)
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {:?}", self.name, self.value)
    }
}

impl<T> Form<T> {
    /// The variable's value; `None` if it is unset.
    pub fn read(&self, name: &str) -> Result<Option<T>, Unreadable> {
        self.interpret(name, std::env::var_os(name).unwrap_or_default())
    }

    /// The same, but a value that cannot be read ends the program.
    pub(crate) fn read_or_end(&self, name: &str) -> Option<T> {
        let end = |it: Unreadable| Failure::new(it.to_string(), it.help()).end_program(Site::NONE);
        self.read(name).unwrap_or_else(end)
    }

    fn interpret(&self, name: &str, value: OsString) -> Result<Option<T>, Unreadable> {
        let Some(text) = plain(&value) else { return Ok(None) };
        let unreadable = || Unreadable { name: name.into(), value, expected: self.expected };
        (self.parse)(&text).map(Some).ok_or_else(unreadable)
    }
}

/// A variable's value, in lower case.
pub fn text(name: &str) -> Option<String> {
    plain(&std::env::var_os(name)?)
}

fn plain(value: &OsStr) -> Option<String> {
    Some(value.to_string_lossy().trim().to_lowercase()).filter(|text| !text.is_empty())
}

pub(crate) fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

fn size(text: &str) -> Option<usize> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(1 << shift)
}

fn policy(text: &str) -> Option<Policy> {
    match text {
        "disabled" => Some(Policy::Disabled),
        "default" => Some(Policy::Default),
        "mandatory" => Some(Policy::Mandatory),
        _ => None,
    }
}

fn mask(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse::<i64>().ok().map(|flags| flags as u32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T, const N: usize>(form: &Form<T>, values: [&str; N]) -> [Option<T>; N] {
        values.map(|value| form.interpret("NAME", value.into()).ok().flatten())
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(read(&SWITCH, ["1", " True", "ON ", "yes"]), [Some(true); 4]);
        assert_eq!(read(&SWITCH, ["0", "FALSE", " off ", "No"]), [Some(false); 4]);
        let sizes = [4096, 64 << 10, 2 << 20, 1 << 30].map(Some);
        assert_eq!(read(&SIZE, ["4096", "64K", " 2 MiB", "1gb"]), sizes);
        assert_eq!(read(&SIZE, ["k", "-1", "1.5m", "99999999999g"]), [None; 4]);
        assert_eq!(read(&SMALL_SIZE, ["3g", "4g"]), [Some(3 << 30), None]);
        let masks = [Some(32), Some(u32::MAX), Some(31), Some(u32::MAX), None];
        assert_eq!(read(&MASK, [" 32 ", "-1", "0X1F", "4294967295", "all"]), masks);
    }

    #[test]
    fn a_blank_is_unset_and_a_mistake_is_quoted_as_typed() {
        assert!(matches!(SWITCH.interpret("NAME", " ".into()), Ok(None)));
        let mistake = SWITCH.interpret("NAME", "Maybe ".into()).unwrap_err();
        assert_eq!(mistake.to_string(), "NAME is \"Maybe \"");
    }
}
