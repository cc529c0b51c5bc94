//! What DWARF says of the storage behind a list item: its elements, members and padding.

use std::ops::Range;
use std::path::Path;

use super::finding::Spot;
use super::lines::Object;
use crate::dwarf::{Entry, MAX_DEPTH};

#[derive(Clone)]
pub struct Type<'a>(Entry<'a>);

impl<'a> Type<'a> {
    /// The type of the variable of that name that is declared last before a place.
    pub fn of_variable(object: &'a Object, name: &str, spot: &Spot) -> Option<Self> {
        let named = object.info.entries().filter(|it| it.is_variable() && it.is_named(name));
        let ranked = named.filter_map(|variable| {
            let is_elsewhere = variable
                .unit_name()
                .is_none_or(|unit| Path::new(&unit).file_name() != spot.file.file_name());
            let declared = variable.number(gimli::DW_AT_decl_line)?;
            Some(((is_elsewhere, (spot.line as usize).wrapping_sub(declared)), variable))
        });
        Self::of(&ranked.min_by_key(|(rank, _)| *rank)?.1)
    }

    /// What an entry has or is made of. A reference is mapped as what it refers to.
    fn of(entry: &Entry<'a>) -> Option<Self> {
        entry
            .type_past(&[gimli::DW_TAG_reference_type, gimli::DW_TAG_rvalue_reference_type])
            .map(Self)
    }

    fn inner(&self) -> Option<Self> {
        Self::of(&self.0)
    }

    fn is_pointer(&self) -> bool {
        self.0.tag() == gimli::DW_TAG_pointer_type
    }

    /// What a pointer points to, or the type itself.
    pub fn pointee(self) -> Option<Self> {
        if self.is_pointer() { self.inner() } else { Some(self) }
    }

    /// The innermost element of an array, or the type itself.
    pub fn element(self) -> Option<Self> {
        let levels = std::iter::successors(Some(self), Self::inner);
        levels.take(MAX_DEPTH).find(|level| !level.is_array())
    }

    pub fn is_array(&self) -> bool {
        self.0.tag() == gimli::DW_TAG_array_type
    }

    /// How many subscripts an array takes; 0 for any other type.
    pub fn rank(&self) -> usize {
        if self.is_array() { self.0.children().len() } else { 0 }
    }

    /// Not for an array.
    pub fn bytes(&self) -> Option<usize> {
        self.0.number(gimli::DW_AT_byte_size).or(self.is_pointer().then_some(8)).filter(|&n| n > 0)
    }

    /// Each member and base class, with its offset.
    fn members(&self) -> impl Iterator<Item = (usize, Entry<'a>)> + use<'a> {
        self.0.children().into_iter().filter_map(|child| {
            let bits = || Some(child.number(gimli::DW_AT_data_bit_offset)? / 8);
            let offset = child.number(gimli::DW_AT_data_member_location).or_else(bits)?;
            Some((offset, child))
        })
    }

    pub fn member(&self, name: &str) -> Option<Self> {
        Self::of(&self.members().find(|(_, member)| member.is_named(name))?.1)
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
                let is_long = holder.0.is_named("long double");
                return Some((names, is_long && offset >= LONG_DOUBLE_BYTES));
            };
            let whole = Self::of(&member)?;
            holder = whole.clone().element()?;
            let elements = if whole.is_array() { whole.0.element_count() } else { Some(1) };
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
