//! The names and places in the user's source that compilers leave in a program.

/// Where libomp's `ident_t`, which describes a construct, has the address of its text.
pub const IDENT_TEXT_OFFSET: usize = 16;

/// What the name of every kernel of a `target` region starts with.
const REGION_PREFIX: &str = "__omp_offloading_";

/// What flang writes in an `ident_t` in place of the name of any file.
pub const FLANG_FILE_PLACEHOLDER: &str = "FIRModule";

/// A place in a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    /// The path, as it was given to the compiler.
    pub file: &'a str,
    /// The enclosing function.
    pub function: &'a str,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1; 0 if it is not known.
    pub column: u32,
}

impl<'a> Place<'a> {
    /// Reads an `ident_t`'s `;file;function;line;column;;`, which has line 0 without `-g`.
    pub fn parse(text: &'a str) -> Option<Self> {
        // From the right, since a path may hold a semicolon.
        let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
        let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let (function, file) = (fields.next()?, fields.next()?);
        (line > 0).then_some(Self { file, function, line, column })
    }

    /// The function and line in a kernel's name, `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`.
    /// The file is left empty, since the name has only its inode.
    pub fn in_kernel_name(name: &'a str) -> Option<Self> {
        let (function, line) = short_region_name(name)?.rsplit_once("_l")?;
        let line = line.split('_').next()?.parse().ok()?;
        Some(Self { file: "", function, line, column: 0 })
    }
}

/// The `FUNCTION_lLINE` of a region's kernel, without the numbers of its source's device and inode.
pub fn short_region_name(kernel: &str) -> Option<&str> {
    kernel.strip_prefix(REGION_PREFIX)?.splitn(3, '_').nth(2)
}

/// Whether a kernel is a `target` region's, as opposed to a CUDA or HIP `__global__` function.
pub fn is_region(kernel: &[u8]) -> bool {
    kernel.starts_with(REGION_PREFIX.as_bytes())
}

/// The expression and the file in the text that describes a list item; `None` if it has no name.
///
/// clang writes `;expression;file;line;column;;` and flang `;file;name;line;column;;`. The name of a
/// `declare target` variable comes bare, with no file.
pub fn name_and_file(label: &str) -> Option<(&str, Option<&str>)> {
    let Some(fields) = label.strip_prefix(';') else { return Some((label, None)) };
    let mut fields = fields.split(';');
    let (first, second) = (fields.next()?, fields.next()?);
    let is_flangs = is_fortran_file(first) && !second.contains(['/', '.']);
    let (name, file) = if is_flangs { (second, first) } else { (first, second) };
    (!name.is_empty() && name != "unknown").then_some((name, Some(file)))
}

/// The line and the column of the variable's declaration, in the text that describes a list item.
pub fn declaration(label: &str) -> Option<(u32, u32)> {
    let mut fields = label.strip_suffix(";;")?.rsplit(';');
    let column = fields.next()?.parse().ok()?;
    Some((fields.next()?.parse().ok()?, column))
}

/// Whether a source file is Fortran, by its extension.
pub fn is_fortran_file(path: &str) -> bool {
    const EXTENSIONS: [&str; 13] =
        ["f", "for", "fpp", "ftn", "fi", "fh", "fypp", "f77", "f90", "f95", "f03", "f08", "f18"];
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    EXTENSIONS.iter().any(|fortran| fortran.eq_ignore_ascii_case(extension))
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
        assert_eq!(declaration(";dir/x.F90;;3;7;;"), Some((3, 7)));
    }

    #[test]
    fn places_need_a_line() {
        let place = Place { file: "a;b.c", function: "main", line: 12, column: 3 };
        assert_eq!(Place::parse(";a;b.c;main;12;3;;"), Some(place));
        assert_eq!(Place::parse(";unknown;unknown;0;0;;"), None);
        let in_kernel = Place::in_kernel_name("__omp_offloading_fe00_9a_get_last_l15_2").unwrap();
        assert_eq!((in_kernel.function, in_kernel.line), ("get_last", 15));
    }
}
