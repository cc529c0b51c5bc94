//! How the values of environment variables are written.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// How a kind of value is written.
pub struct Form<T> {
    expected: &'static str,
    parser: Parser<T>,
}

enum Parser<T> {
    /// It is given text in lower case, with no spaces around it.
    Plain(fn(&str) -> Option<T>),
    Verbatim(fn(OsString) -> T),
}

/// A path, exactly as it is written.
pub const PATH: Form<PathBuf> =
    Form { expected: "a path", parser: Parser::Verbatim(PathBuf::from) };
/// Any text, exactly as it is written.
pub const VERBATIM: Form<OsString> =
    Form { expected: "any text", parser: Parser::Verbatim(|it| it) };
/// On or off.
pub const SWITCH: Form<bool> = Form::new("1 or 0", switch);
/// A number of bytes, with or without a unit.
pub const SIZE: Form<usize> = Form::new("a number of bytes, such as 65536 or 64K", size);
/// For a size that a driver takes in 32 bits.
pub const SMALL_SIZE: Form<u32> = Form::new(SIZE.expected, |text| size(text)?.try_into().ok());
/// Bits, in decimal or hexadecimal; -1 is all of them.
pub const MASK: Form<u32> = Form::new("a whole number", mask);

/// A decimal number that the type can hold.
pub const fn whole<T: FromStr>() -> Form<T> {
    Form::new("a whole number", |text| text.parse().ok())
}

/// The elements of a list with commas between them, if each can be read.
pub fn list<T>(text: &str, element: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    text.split(',').map(|it| element(it.trim())).collect()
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
    /// `expected` completes "set it to". `parse` is given text in lower case.
    pub const fn new(expected: &'static str, parse: fn(&str) -> Option<T>) -> Self {
        Self { expected, parser: Parser::Plain(parse) }
    }

    /// The value that a text stands for.
    pub fn parse(&self, text: &str) -> Option<T> {
        self.interpret("", text.into()).ok().flatten()
    }

    /// The variable's value; `None` if it is unset.
    pub fn read(&self, name: &str) -> Result<Option<T>, Unreadable> {
        self.interpret(name, std::env::var_os(name).unwrap_or_default())
    }

    fn interpret(&self, name: &str, value: OsString) -> Result<Option<T>, Unreadable> {
        let Some(text) = plain(&value) else { return Ok(None) };
        match self.parser {
            Parser::Verbatim(convert) => Ok(Some(convert(value))),
            Parser::Plain(parse) => match parse(&text) {
                None => Err(Unreadable { name: name.into(), value, expected: self.expected }),
                parsed => Ok(parsed),
            },
        }
    }
}

/// A variable's value, in lower case.
pub(super) fn text(name: &str) -> Option<String> {
    plain(&std::env::var_os(name)?)
}

fn plain(value: &OsStr) -> Option<String> {
    Some(value.to_string_lossy().trim().to_lowercase()).filter(|text| !text.is_empty())
}

fn switch(text: &str) -> Option<bool> {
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
