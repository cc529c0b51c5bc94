//! Naming device storage that the host knows nothing of: a region's own arrays, and its heap.
//!
//! Compilers merge such variables and rename them. But the host's build of the same region has them
//! all in its debug information, so the line of the access shows which is meant.

use davit_check::findings::{Fault, Record, Sharing, Unmapped};

use super::lines::Objects;
use super::source::{line_at, variable_at};
use super::variable::demangle;
use crate::dwarf::Type;

pub struct DeviceStorage {
    sharing: Sharing,
    bytes: usize,
    pub name: Option<String>,
    /// The size of an element, if the storage is known to be exactly that array.
    element_bytes: Option<usize>,
    /// Whether the line that races gives it a subscript.
    has_subscript: bool,
}

/// The names that have a subscript in a line of source.
fn subscripted(line: &str) -> Vec<&str> {
    let before = line.split(['[', '(']).take(line.matches(['[', '(']).count());
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut names: Vec<_> =
        before.filter_map(|it| it.trim_end().rsplit(|c| !is_in_name(c)).next()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// The name in a symbol, unless the compiler made all of it up.
fn name_in(symbol: &str) -> Option<String> {
    let is_made_up = ["__local_depot", "_shared", "__omp", "_ZN4ompx", "$"]
        .iter()
        .any(|it| symbol.starts_with(it));
    // LLVM adds this to a variable that it moves to shared memory, and a number if two have one name.
    let name = symbol.split("_shared").next()?.split("_$_").next()?;
    Some(demangle(name).rsplit("::").next()?.into()).filter(|_| !is_made_up)
}

impl DeviceStorage {
    pub fn of(record: &Record, objects: &mut Objects) -> Option<Self> {
        let (storage, write) = match &record.fault {
            Fault::Overrun { storage, .. } => (storage, None),
            Fault::Race(race) => (
                race.storage.as_ref()?,
                Some(if race.writes[1] { &record.access } else { &race.other.origin }),
            ),
            _ => return None,
        };
        let &Unmapped { sharing, ref symbol, bytes } = storage;
        let written = write.and_then(|origin| objects.spot(origin));
        let name = symbol.as_deref().and_then(name_in).or_else(|| variable_at(written.as_ref()?));
        let line = written.as_ref().and_then(line_at).unwrap_or_default();
        let has_subscript = name.as_deref().is_some_and(|name| subscripted(&line).contains(&name));
        let mut found = Self { sharing, bytes, name, element_bytes: None, has_subscript };
        found.consult_source(record, objects);
        Some(found)
    }

    fn consult_source(&mut self, record: &Record, objects: &mut Objects) -> Option<()> {
        let (spot, (object, construct)) =
            (objects.spot(&record.access)?, objects.scope(&record.construct)?);
        let line = line_at(&spot)?;
        let names = self.name.as_deref().map_or_else(|| subscripted(&line), |name| vec![name]);
        let arrays = names.into_iter().filter_map(|name| {
            let variable = object.variable(name, &spot)?;
            // What is declared before the construct, in its function, is mapped or copied in.
            let declared = variable.number(gimli::DW_AT_decl_line)? as u32;
            let is_outer =
                spot.file == construct.file && (declared..=spot.line).contains(&construct.line);
            let array = Type::of_expression(&variable, &[])?;
            let (count, is_list) = (array.entry().element_count()?, array.rank() == 1);
            let element = array.is_array().then(|| array.element()?.bytes())??;
            (count * element <= self.bytes).then(|| {
                (
                    is_outer,
                    name.to_owned(),
                    (count * element == self.bytes && is_list).then_some(element),
                )
            })
        });
        let mut arrays: Vec<_> = arrays.collect();
        if arrays.iter().any(|(is_outer, ..)| !is_outer) {
            arrays.retain(|(is_outer, ..)| !is_outer);
        }
        let [(_, name, element_bytes)] = <[_; 1]>::try_from(arrays).ok()?;
        (self.name, self.element_bytes) = (Some(name), element_bytes);
        Some(())
    }

    /// What to call it in a sentence.
    pub fn title(&self) -> String {
        match (&self.name, self.sharing) {
            (Some(name), _) => format!("`{name}`"),
            (None, Sharing::Device) => "an allocation that a region made".into(),
            (None, Sharing::Team) => "a team's shared memory".into(),
            (None, Sharing::Thread) => "a function's local variables".into(),
        }
    }

    /// Such as "`tile[64]`", or "byte 256 of `tile`".
    pub fn part_at(&self, offset: isize) -> String {
        match (&self.name, self.element_bytes) {
            (Some(name), Some(element)) => {
                format!("`{name}[{}]`", offset.div_euclid(element as isize))
            }
            _ if self.bytes == 0 => format!("outside {}", self.title()),
            (Some(_), None) if self.sharing == Sharing::Thread => {
                format!("outside {}", self.title())
            }
            _ if offset < 0 => format!("{} bytes before {}", -offset, self.title()),
            _ => format!("byte {offset} of {}", self.title()),
        }
    }

    pub fn is_scalar(&self) -> bool {
        !self.has_subscript
    }

    /// The element at an offset if that is known, or else the whole.
    pub fn element_at(&self, offset: usize) -> String {
        if self.element_bytes.is_some() { self.part_at(offset as isize) } else { self.title() }
    }

    /// Such as ", which has only elements 0 to 63".
    pub fn extent(&self) -> String {
        match self.element_bytes {
            Some(element) => {
                format!(", but it has only elements 0 to {}", self.bytes / element - 1)
            }
            None if self.bytes == 0 || self.name.is_some() && self.sharing == Sharing::Thread => {
                String::new()
            }
            None => format!(", which has only {} bytes", self.bytes),
        }
    }

    pub fn memory(&self) -> &'static str {
        match self.sharing {
            Sharing::Device => "global",
            Sharing::Team => "shared",
            Sharing::Thread => "local",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_lines_and_symbols() {
        assert_eq!(subscripted("out[t] [i] = tile [f(i)] + n;"), ["", "f", "out", "tile"]);
        let symbols = ["tile_shared", "tile_shared1", "_ZZ4mainE4tile", "tile_$_2"];
        assert_eq!(symbols.map(name_in), [(); 4].map(|()| Some("tile".into())));
        assert_eq!(["__local_depot3", "_shared"].map(name_in), [None, None]);
    }
}
