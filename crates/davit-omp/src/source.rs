//! Names and places in the user's source, as the compiler left them in the program.
//!
//! They are carried as addresses and read only when a message needs them. A mapping may outlive
//! the library that made it, so reading first checks that the address is still loaded.
#![forbid(unsafe_code)]

use std::fmt;

use crate::host::loaded;

/// The address of the text that describes a list item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

impl Label {
    /// No description, as in a program built without `-g`.
    pub const NONE: Self = Self(0);

    /// The expression, such as `a[0:n]`.
    pub fn text(self) -> Option<String> {
        Some(name_and_file(&loaded::string_at(self.0)?)?.0.to_owned())
    }

    /// The same, given the labels of the items before it, nearest first. flang names only an
    /// array's descriptor, and gives its data just the place of the same declaration.
    pub fn text_after(self, earlier: impl Iterator<Item = Self>) -> Option<String> {
        let declaration = |label: Self| {
            let text = loaded::string_at(label.0)?;
            let (line_and_column, _) = text.rsplit_once(";;")?;
            Some(line_and_column.rsplit(';').take(2).collect::<Vec<_>>().join(":"))
        };
        self.text().or_else(|| {
            let own = declaration(self)?;
            earlier.take_while(|&it| declaration(it).as_ref() == Some(&own)).find_map(Self::text)
        })
    }

    /// The source file that it is in.
    pub(crate) fn file(self) -> Option<String> {
        Some(name_and_file(&loaded::string_at(self.0)?)?.1?.to_owned())
    }

    /// For an item that flang has left unnamed, where it says the variable is declared.
    pub fn declaration(self) -> Option<Location> {
        Location::parse(&loaded::string_at(self.0)?)
            .map(Location::owned)
            .filter(|at| is_fortran_file(&at.file))
    }
}

/// clang writes `;expression;file;line;column;;` and flang `;file;name;line;column;;`. The name of
/// a `declare target` variable comes bare.
fn name_and_file(label: &str) -> Option<(&str, Option<&str>)> {
    let Some(fields) = label.strip_prefix(';') else { return Some((label, None)) };
    let mut fields = fields.split(';');
    let (first, second) = (fields.next()?, fields.next()?);
    let is_flangs = is_fortran_file(first) && !second.contains(['/', '.']);
    let (name, file) = if is_flangs { (second, first) } else { (first, second) };
    (!name.is_empty() && name != "unknown").then_some((name, Some(file)))
}

/// Whether a source file is Fortran, by its extension.
pub fn is_fortran_file(path: &str) -> bool {
    let extension =
        path.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase();
    ["f", "for", "fpp", "ftn", "fi", "fh", "fypp", "f77", "f90", "f95", "f03", "f08", "f18"]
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
        self.with_location(|place| place.owned())
    }

    /// The same without allocating.
    pub(crate) fn with_location<T>(self, look: impl Fn(Location<&str>) -> T) -> Option<T> {
        const TEXT_OFFSET: usize = 16;
        let text = loaded::word_at(self.0 + TEXT_OFFSET)?;
        loaded::with_string_at(text, |text| Location::parse(text).map(&look))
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
        // flang writes this for every file.
        if place.file.is_empty() || place.file == "FIRModule" {
            place.file = labels.into_iter().find_map(Label::file).unwrap_or_default();
        }
        Some(place)
    }

    /// The function and line in a kernel's name, `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`. They
    /// are all that flang, or clang without `-g`, tells of a region. The file is left empty.
    pub fn of_kernel(name: &str) -> Option<Self> {
        Location::in_kernel_name(name).map(Location::owned)
    }
}

impl<'a> Location<&'a str> {
    fn owned(self) -> Location {
        let Self { file, function, line, column } = self;
        Location { file: file.into(), function: function.into(), line, column }
    }

    pub(crate) fn in_kernel_name(name: &'a str) -> Option<Self> {
        let rest = name.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
        let (function, line) = rest.rsplit_once("_l")?;
        let line = line.split('_').next()?.parse().ok()?;
        Some(Self { file: "", function, line, column: 0 })
    }

    /// Reads `;file;function;line;column;;` from the right, since a path may hold a semicolon.
    fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
        let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let (function, file) = (fields.next()?, fields.next()?);
        (line > 0).then_some(Self { file, function, line, column })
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
    fn names_are_found_in_both_compilers_labels() {
        let expression = |label| name_and_file(label).map(|(name, _)| name);
        assert_eq!(expression(";a[0:n / 2];dir/x.c;3;7;;"), Some("a[0:n / 2]"));
        assert_eq!(expression(";s.f;x.c;3;7;;"), Some("s.f"));
        assert_eq!(expression(";dir/x.F90;grid;3;7;;"), Some("grid"));
        assert_eq!(expression(";unknown;unknown;0;0;;"), None);
    }

    #[test]
    fn locations_need_a_line() {
        assert_eq!(Location::parse(";a;b.c;main;12;3;;").unwrap().to_string(), "a;b.c:12:3");
        let in_kernel = Location::of_kernel("__omp_offloading_fe00_9a_get_last_l15_2").unwrap();
        assert_eq!((&*in_kernel.function, in_kernel.line), ("get_last", 15));
        assert_eq!(Location::parse(";unknown;unknown;0;0;;"), None);
    }

    #[test]
    fn an_address_outside_the_program_is_not_read() {
        assert_eq!(Label(0x10).text(), None);
        assert_eq!(Site::NONE.location(), None);
        assert_eq!(Label(c";x;a.c;1;1;;".as_ptr() as usize).text().as_deref(), Some("x"));
    }
}
