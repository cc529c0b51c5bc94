//! Names and places in the user's source, as the compiler left them in the program.
//!
//! They are carried as addresses and read only when a message needs them. A mapping may outlive
//! the library that made it, so reading first checks that the address is still loaded.
#![forbid(unsafe_code)]

use std::fmt;

pub use davit_llvm::source::is_fortran_file;
use davit_llvm::source::{self, FLANG_FILE_PLACEHOLDER, IDENT_TEXT_OFFSET, Place, name_and_file};
use davit_process::loader;

/// The address of the text that describes a list item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

impl Label {
    /// No description, as in a program built without `-g`.
    pub const NONE: Self = Self(0);

    /// The expression, such as `a[0:n]`.
    pub fn text(self) -> Option<String> {
        Some(name_and_file(&loader::string_at(self.0)?)?.0.to_owned())
    }

    /// The expression, or else that of the nearest `earlier` item from the same declaration. flang
    /// names only an array's descriptor, and gives the item for its data just a line and a column.
    pub fn text_after(self, earlier: impl Iterator<Item = Self>) -> Option<String> {
        let declaration = |label: Self| loader::with_string_at(label.0, source::declaration);
        self.text().or_else(|| {
            let own = declaration(self)?;
            earlier.take_while(|&it| declaration(it) == Some(own)).find_map(Self::text)
        })
    }

    /// The source file that it is in.
    pub(crate) fn file(self) -> Option<String> {
        Some(name_and_file(&loader::string_at(self.0)?)?.1?.to_owned())
    }

    /// For an item that flang has left unnamed, where it says the variable is declared.
    pub fn declaration(self) -> Option<Location> {
        Location::parse(&loader::string_at(self.0)?)
            .map(Location::owned)
            .filter(|at| is_fortran_file(&at.file))
    }
}

/// The address of the compiler's description of a construct: libomp's `ident_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site(pub usize);

impl Site {
    /// No construct, as in a call of a routine.
    pub const NONE: Self = Self(0);

    /// Where the construct is, if the program was built with `-g`.
    pub fn location(self) -> Option<Location> {
        self.with_location(|place| place.owned())
    }

    /// Shows `look` the location without allocating, as a signal handler must.
    pub(crate) fn with_location<T>(self, look: impl Fn(Location<&str>) -> T) -> Option<T> {
        let text = loader::word_at(self.0 + IDENT_TEXT_OFFSET)?;
        loader::with_string_at(text, |text| Location::parse(text).map(&look))
    }
}

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location<Text = String> {
    /// The path, as it was given to the compiler.
    pub file: Text,
    /// The enclosing function.
    pub function: Text,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1; 0 if it is not known.
    pub column: u32,
}

impl Location {
    /// Where a construct is or, if its site does not say, what its kernel's name and its items' labels tell.
    pub fn of_construct(
        site: Site,
        kernel: &str,
        labels: impl IntoIterator<Item = Label>,
    ) -> Option<Self> {
        let mut place = site.location().or_else(|| Self::of_kernel(kernel))?;
        if place.file.is_empty() || place.file == FLANG_FILE_PLACEHOLDER {
            let labels: Vec<_> = labels.into_iter().collect();
            let unnamed = || labels.iter().find_map(|label| Some(label.declaration()?.file));
            place.file =
                labels.iter().find_map(|label| label.file()).or_else(unnamed).unwrap_or_default();
        }
        Some(place)
    }

    /// The function and line in a kernel's name, which are all that flang, or clang without `-g`,
    /// tells of a region. The file is left empty.
    pub fn of_kernel(name: &str) -> Option<Self> {
        Location::in_kernel_name(name).map(Location::owned)
    }
}

impl<'a> Location<&'a str> {
    fn owned(self) -> Location {
        let Self { file, function, line, column } = self;
        Location { file: file.into(), function: function.into(), line, column }
    }

    fn of(Place { file, function, line, column }: Place<'a>) -> Self {
        Self { file, function, line, column }
    }

    pub(crate) fn in_kernel_name(name: &'a str) -> Option<Self> {
        Place::in_kernel_name(name).map(Self::of)
    }

    fn parse(text: &'a str) -> Option<Self> {
        Place::parse(text).map(Self::of)
    }
}

impl<Text: AsRef<str> + fmt::Display> fmt::Display for Location<Text> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { file, line, .. } if file.as_ref().is_empty() => write!(f, "line {line}"),
            Self { file, line, column: 0, .. } => write!(f, "{file}:{line}"),
            Self { file, line, column, .. } => write!(f, "{file}:{line}:{column}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_outside_the_program_is_not_read() {
        assert_eq!(Label(0x10).text(), None);
        assert_eq!(Site::NONE.location(), None);
        assert_eq!(Label(c";x;a.c;1;1;;".as_ptr() as usize).text().as_deref(), Some("x"));
    }
}
