//! What DWARF says of the storage behind a list item: its elements, members and padding.

use std::ops::Range;

use super::{Entry, MAX_DEPTH};

/// `s.rows[i]->x[0:n]` and `s%rows(i)%x` give `s`, `rows` and `x`: a variable, then members.
pub fn names_in(expression: &str) -> Vec<String> {
    let (mut depth, mut plain) = (0, String::new());
    for letter in expression.chars() {
        let follows_name = plain.ends_with(|it: char| it.is_alphanumeric() || it == '_');
        match letter {
            '[' => depth += 1,
            '(' if depth > 0 || follows_name => depth += 1,
            ']' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    let names = plain.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

/// A type, past its aliases and qualifiers.
#[derive(Clone)]
pub struct Type<'a>(Entry<'a>);

impl<'a> Type<'a> {
    /// The type of the last name in an expression that goes from a variable through these members.
    pub fn of_expression(variable: &Entry<'a>, members: &[String]) -> Option<Self> {
        members
            .iter()
            .try_fold(Self::of(variable)?, |holder, name| holder.innermost()?.member(name))
    }

    pub fn entry(&self) -> &Entry<'a> {
        &self.0
    }

    /// What is left after following every pointer and subscripting every array.
    pub fn innermost(self) -> Option<Self> {
        let levels = std::iter::successors(Some(self), Self::inner);
        levels.take(MAX_DEPTH).find(|level| !level.is_array() && !level.is_pointer())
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

    /// The lower bound and the extent of each dimension of an array, as written. Either is `None` if it is
    /// known only at run time.
    pub fn bounds(&self, default_lower: isize) -> Vec<(Option<isize>, Option<usize>)> {
        let bounds = |range: &Entry<'a>| {
            let lower = range.value(gimli::DW_AT_lower_bound);
            let lower = lower.map_or(Some(default_lower), |it| Some(it.sdata_value()? as isize));
            (lower, range.number(gimli::DW_AT_count))
        };
        self.0.children().iter().filter(|_| self.is_array()).map(bounds).collect()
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

    fn member(&self, name: &str) -> Option<Self> {
        Self::of(self.0.children().iter().find(|member| member.is_named(name))?)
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

#[cfg(test)]
mod tests {
    #[test]
    fn subscripts_are_dropped_from_expressions() {
        for expression in ["s.rows[i[0]]->x[0:f(n)]", "(*s).rows->x", "s%rows(i)%x(1:n)"] {
            assert_eq!(super::names_in(expression), ["s", "rows", "x"]);
        }
    }
}
