//! Names and places in the user's source, as the compiler left them in the program.
//!
//! They are carried as addresses and read only when a message needs them. A mapping may outlive
//! the library that made it, so reading first checks that the address is still loaded.
#![forbid(unsafe_code)]

use std::fmt;

use crate::loaded;

/// The address of the text that describes a list item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

impl Label {
    /// No description, as in a program built without `-g`.
    pub const NONE: Self = Self(0);

    /// The expression, such as `a[0:n]`.
    pub fn text(self) -> Option<String> {
        expression(&loaded::string_at(self.0)?).map(str::to_owned)
    }
}

/// clang writes `;expression;file;line;column;;` and flang `;file;name;line;column;;`. The name of
/// a `declare target` variable comes bare.
fn expression(label: &str) -> Option<&str> {
    let Some(fields) = label.strip_prefix(';') else { return Some(label) };
    let mut fields = fields.split(';');
    let (first, second) = (fields.next()?, fields.next()?);
    let name = if is_fortran_file(first) && !second.contains(['/', '.']) { second } else { first };
    (!name.is_empty() && name != "unknown").then_some(name)
}

fn is_fortran_file(path: &str) -> bool {
    let extension =
        path.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase();
    ["f", "for", "fpp", "ftn", "f77", "f90", "f95", "f03", "f08", "f18"]
        .contains(&extension.as_str())
}

/// The address of the compiler's description of a construct: libomp's `ident_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site(pub usize);

impl Site {
    /// No construct, as in a call of a routine.
    pub const NONE: Self = Self(0);

    /// Where the construct is, if the program was built with `-g`.
    pub fn location(self) -> Option<Location> {
        const TEXT_OFFSET: usize = 16;
        Location::parse(&loaded::string_at(loaded::word_at(self.0 + TEXT_OFFSET)?)?)
    }
}

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The path, as it was given to the compiler.
    pub file: String,
    /// The enclosing function.
    pub function: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
}

impl Location {
    /// Reads `;file;function;line;column;;` from the right, since a path may hold a semicolon.
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
        let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let (function, file) = (fields.next()?.into(), fields.next()?.into());
        (line > 0).then_some(Self { file, function, line, column })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_both_compilers_labels() {
        assert_eq!(expression(";a[0:n / 2];dir/x.c;3;7;;"), Some("a[0:n / 2]"));
        assert_eq!(expression(";s.f;x.c;3;7;;"), Some("s.f"));
        assert_eq!(expression(";dir/x.F90;grid;3;7;;"), Some("grid"));
        assert_eq!(expression(";unknown;unknown;0;0;;"), None);
    }

    #[test]
    fn locations_need_a_line() {
        assert_eq!(Location::parse(";a;b.c;main;12;3;;").unwrap().to_string(), "a;b.c:12:3");
        assert_eq!(Location::parse(";unknown;unknown;0;0;;"), None);
    }

    #[test]
    fn an_address_outside_the_program_is_not_read() {
        assert_eq!(Label(0x10).text(), None);
        assert_eq!(Site::NONE.location(), None);
        assert_eq!(Label(c";x;a.c;1;1;;".as_ptr() as usize).text().as_deref(), Some("x"));
    }
}
