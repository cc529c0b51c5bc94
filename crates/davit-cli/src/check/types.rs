//! What DWARF says of the storage behind a list item: its elements, members and padding.

use std::ops::Range;
use std::path::Path;

use addr2line::gimli::{self, AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Unit};

use super::finding::Spot;
use super::lines::{Object, Reader};

type Entry = DebuggingInformationEntry<Reader>;

#[derive(Clone)]
pub struct Type<'a> {
    object: &'a Object,
    unit: &'a Unit<Reader>,
    entry: Entry,
}

/// No real type nests this deeply; damaged information may.
const MAX_DEPTH: usize = 64;

impl<'a> Type<'a> {
    /// The type of the variable of that name that is declared last before a place.
    pub fn of_variable(object: &'a Object, name: &str, spot: &Spot) -> Option<Self> {
        let mut best = None;
        for unit in &object.units {
            let is_elsewhere = unit.name.is_none_or(|own| {
                Path::new(&*own.to_string_lossy()).file_name() != spot.file.file_name()
            });
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                if !matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter) {
                    continue;
                }
                let variable = Self { object, unit, entry: entry.clone() };
                if variable.name().is_some_and(|own| own == name)
                    && let Some(declared) = variable.number(gimli::DW_AT_decl_line)
                {
                    let rank = (is_elsewhere, (spot.line as usize).wrapping_sub(declared));
                    if best.as_ref().is_none_or(|(least, _)| rank < *least) {
                        best = Some((rank, variable));
                    }
                }
            }
        }
        best?.1.inner()
    }

    fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    fn name(&self) -> Option<String> {
        let value = self.entry.attr_value(gimli::DW_AT_name)?;
        Some(self.object.dwarf.attr_string(self.unit, value).ok()?.to_string_lossy().into())
    }

    fn number(&self, attribute: DwAt) -> Option<usize> {
        Some(self.entry.attr_value(attribute)?.udata_value()? as usize)
    }

    /// The type that this entry has or is made of, without qualifiers, aliases and references.
    fn inner(&self) -> Option<Self> {
        let mut inner = self.clone();
        for _ in 0..MAX_DEPTH {
            let AttributeValue::UnitRef(offset) = inner.entry.attr_value(gimli::DW_AT_type)? else {
                return None;
            };
            inner.entry = self.unit.entry(offset).ok()?;
            if !matches!(
                inner.tag(),
                gimli::DW_TAG_typedef
                    | gimli::DW_TAG_const_type
                    | gimli::DW_TAG_volatile_type
                    | gimli::DW_TAG_restrict_type
                    | gimli::DW_TAG_atomic_type
                    | gimli::DW_TAG_reference_type
                    | gimli::DW_TAG_rvalue_reference_type
            ) {
                return Some(inner);
            }
        }
        None
    }

    fn children(&self) -> Vec<Self> {
        let mut all = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.entry.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                all.push(Self { entry: child.entry().clone(), ..self.clone() });
            }
        }
        all
    }

    fn is_pointer(&self) -> bool {
        self.tag() == gimli::DW_TAG_pointer_type
    }

    /// What a pointer points to, or the type itself.
    pub fn pointee(self) -> Option<Self> {
        if self.is_pointer() { self.inner() } else { Some(self) }
    }

    /// The innermost element of an array, or the type itself.
    pub fn element(self) -> Option<Self> {
        let levels = std::iter::successors(Some(self), Self::inner);
        levels.take(MAX_DEPTH).find(|level| level.tag() != gimli::DW_TAG_array_type)
    }

    pub fn is_array(&self) -> bool {
        self.tag() == gimli::DW_TAG_array_type
    }

    /// How many subscripts an array takes; 0 for any other type.
    pub fn rank(&self) -> usize {
        if self.is_array() { self.children().len() } else { 0 }
    }

    /// Not for an array.
    pub fn bytes(&self) -> Option<usize> {
        self.number(gimli::DW_AT_byte_size).or(self.is_pointer().then_some(8)).filter(|&n| n > 0)
    }

    /// Each member and base class, with its offset.
    fn members(&self) -> impl Iterator<Item = (usize, Self)> + use<'a> {
        self.children().into_iter().filter_map(|child| {
            let bits = || Some(child.number(gimli::DW_AT_data_bit_offset)? / 8);
            let offset = child.number(gimli::DW_AT_data_member_location).or_else(bits)?;
            Some((offset, child))
        })
    }

    pub fn member(&self, name: &str) -> Option<Self> {
        self.members().find(|(_, member)| member.name().is_some_and(|own| own == name))?.1.inner()
    }

    /// The names of the nested members that hold a byte of an object or an array of this type, and
    /// whether the byte is padding.
    pub fn path_to(&self, mut offset: usize) -> Option<(Vec<String>, bool)> {
        const LONG_DOUBLE_BYTES: usize = 10;
        let (mut names, mut holder) = (Vec::new(), self.clone().element()?);
        offset %= holder.bytes()?;
        for _ in 0..MAX_DEPTH {
            let Some((start, member)) =
                holder.members().filter(|m| m.0 <= offset).max_by_key(|m| m.0)
            else {
                let is_long = holder.name().is_some_and(|name| name == "long double");
                return Some((names, is_long && offset >= LONG_DOUBLE_BYTES));
            };
            let whole = member.inner()?;
            holder = whole.clone().element()?;
            let counts = whole.children().into_iter().filter(|_| whole.is_array());
            let elements: Option<usize> =
                counts.map(|range| range.number(gimli::DW_AT_count)).product();
            if elements
                .is_some_and(|count| Some(offset - start) >= holder.bytes().map(|b| b * count))
            {
                return Some((names, true));
            }
            names.extend(member.name());
            offset = (offset - start) % holder.bytes()?;
        }
        None
    }

    pub fn is_padding(&self, bytes: Range<usize>) -> bool {
        const MAX_PADDING: usize = 4096;
        bytes.len() < MAX_PADDING
            && bytes.step_by(4).all(|at| self.path_to(at).is_some_and(|(_, is_padding)| is_padding))
    }
}
