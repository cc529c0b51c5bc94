//! The type of a mapped expression's elements, from the debug information in an image.
//!
//! A type is given only if every declaration that could be meant agrees on it.

use gimli::{
    AttributeValue, DebuggingInformationEntry, DwAt, Dwarf, EndianSlice, LittleEndian, Unit,
    UnitOffset,
};
use object::{Object, ObjectSection};

use super::element::{Element, Field, Scalar};

const MAX_DEPTH: usize = 16;
const MAX_FIELDS: usize = 1 << 14;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = DebuggingInformationEntry<Slice<'a>>;

struct Types<'a> {
    dwarf: &'a Dwarf<Slice<'a>>,
    unit: Unit<Slice<'a>>,
}

/// `s.rows[i]->x[0:n]` and `s%rows(i)%x` give `s`, `rows` and `x`.
fn path_of(expression: &str) -> Vec<String> {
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
    let names = plain.split(|it: char| !it.is_alphanumeric() && it != '_');
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

pub fn element_of(image: &[u8], kernel: &str, expression: &str) -> Option<Element> {
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(image).ok()?;
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let (dwarf, path) = (Dwarf::load(section).ok()?, path_of(expression));
    // From the likeliest: variables of the kernel, other variables, and members of any struct,
    // since a mapper names its items by a variable of its own.
    let mut found: [Vec<Element>; 3] = Default::default();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let types = Types { dwarf: &dwarf, unit: dwarf.unit(header).ok()? };
        let (mut entries, mut kernel_depth) = (types.unit.entries(), None);
        while let Some(entry) = entries.next_dfs().ok()? {
            kernel_depth = kernel_depth.filter(|&depth| entry.depth() > depth);
            let is_named = |name: &str| {
                let names = [gimli::DW_AT_name, gimli::DW_AT_linkage_name];
                names.iter().any(|&which| types.text(entry, which).as_deref() == Some(name))
            };
            let (rank, members) = match entry.tag() {
                gimli::DW_TAG_subprogram => {
                    if types.text(entry, gimli::DW_AT_name).is_some_and(|it| it.starts_with(kernel))
                    {
                        kernel_depth.get_or_insert(entry.depth());
                    }
                    continue;
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
                    if is_named(path.first()?) =>
                {
                    (usize::from(kernel_depth.is_none()), &path[1..])
                }
                gimli::DW_TAG_member if path.len() > 1 && is_named(path.last()?) => (2, &[][..]),
                _ => continue,
            };
            found[rank].extend(types.element(entry, members));
        }
    }
    let shape =
        |it: &Element| Vec::from_iter(it.fields.iter().map(|it| (it.offset, it.scalar, it.count)));
    let mut candidates = found.into_iter().find(|it| !it.is_empty())?;
    let chosen = candidates.pop()?;
    candidates.iter().all(|other| shape(other) == shape(&chosen)).then_some(chosen)
}

impl<'a> Types<'a> {
    fn text(&self, entry: &Entry<'a>, which: DwAt) -> Option<String> {
        let text = self.dwarf.attr_string(&self.unit, entry.attr_value(which)?).ok()?;
        Some(text.to_string_lossy().into())
    }

    fn number(entry: &Entry<'a>, which: DwAt) -> Option<usize> {
        entry.attr_value(which)?.udata_value().map(|number| number as usize)
    }

    fn children(&self, parent: UnitOffset) -> Vec<Entry<'a>> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(parent))
            && let Ok(root) = tree.root()
        {
            let mut nodes = root.children();
            while let Ok(Some(node)) = nodes.next() {
                children.push(node.entry().clone());
            }
        }
        children
    }

    /// The type of an entry, past names and qualifiers and, if asked, past pointers and arrays.
    fn type_of(&self, entry: &Entry<'a>, is_indirect: bool) -> Option<Entry<'a>> {
        let mut entry = entry.clone();
        for _ in 0..MAX_DEPTH {
            let AttributeValue::UnitRef(offset) = entry.attr_value(gimli::DW_AT_type)? else {
                return None;
            };
            entry = self.unit.entry(offset).ok()?;
            match entry.tag() {
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type => {}
                gimli::DW_TAG_pointer_type
                | gimli::DW_TAG_reference_type
                | gimli::DW_TAG_array_type
                    if is_indirect => {}
                _ => return Some(entry),
            }
        }
        None
    }

    fn element(&self, variable: &Entry<'a>, members: &[String]) -> Option<Element> {
        let mut leaf = self.type_of(variable, true)?;
        for name in members {
            let is_it = |it: &Entry<'a>| self.text(it, gimli::DW_AT_name).as_ref() == Some(name);
            leaf = self.type_of(&self.children(leaf.offset()).into_iter().find(is_it)?, true)?;
        }
        let mut fields = Vec::new();
        let bytes = self.flatten(&leaf, "", 0, &mut fields, 0)?;
        (bytes > 0 && !fields.is_empty()).then_some(Element { bytes, fields })
    }

    /// Adds the scalars of a type that lies at `offset`, and gives its size.
    fn flatten(
        &self,
        it: &Entry<'a>,
        name: &str,
        offset: usize,
        fields: &mut Vec<Field>,
        depth: usize,
    ) -> Option<usize> {
        let bytes = Self::number(it, gimli::DW_AT_byte_size);
        let (scalar, count) = match it.tag() {
            _ if depth > MAX_DEPTH || fields.len() > MAX_FIELDS => return None,
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                for member in self.children(it.offset()) {
                    let Some(at) = Self::number(&member, gimli::DW_AT_data_member_location) else {
                        continue;
                    };
                    let own = self.text(&member, gimli::DW_AT_name).map(|it| format!(".{it}"));
                    let name = name.to_owned() + &own.unwrap_or_default();
                    let of = self.type_of(&member, false);
                    of.and_then(|of| {
                        self.flatten(&of, &name, offset.checked_add(at)?, fields, depth + 1)
                    });
                }
                return bytes;
            }
            gimli::DW_TAG_array_type => {
                let mut lengths = self.children(it.offset()).into_iter();
                let count = lengths.try_fold(1_usize, |all, it| {
                    all.checked_mul(Self::number(&it, gimli::DW_AT_count)?)
                })?;
                let (of, mut inner) = (self.type_of(it, false)?, Vec::new());
                let each = self.flatten(&of, "", 0, &mut inner, depth + 1)?;
                let all =
                    each.checked_mul(count).filter(|all| offset.checked_add(*all).is_some())?;
                match &inner[..] {
                    [only] if only.name.is_empty() => {
                        let count = only.count.checked_mul(count)?;
                        fields.push(Field {
                            name: name.into(),
                            offset,
                            scalar: only.scalar,
                            count,
                        });
                    }
                    _ => (0..count.min(MAX_FIELDS)).try_for_each(|at| {
                        let name = format!("{name}[{at}]");
                        self.flatten(&of, &name, offset + at * each, fields, depth + 1).map(drop)
                    })?,
                }
                return Some(all);
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => (Scalar::U64, 1),
            _ => scalar_of(it.attr_value(gimli::DW_AT_encoding), bytes?)?,
        };
        fields.push(Field { name: name.into(), offset, scalar, count });
        Some(scalar.bytes() * count)
    }
}

fn scalar_of(encoding: Option<AttributeValue<Slice<'_>>>, bytes: usize) -> Option<(Scalar, usize)> {
    use Scalar::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let (choices, count): (&[Scalar], _) = match encoding {
        Some(AttributeValue::Encoding(gimli::DW_ATE_float)) => (&[F32, F64], 1),
        Some(AttributeValue::Encoding(gimli::DW_ATE_complex_float)) => (&[F32, F64], 2),
        Some(AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)) => {
            (&[I8, I16, I32, I64], 1)
        }
        _ => (&[U8, U16, U32, U64], 1),
    };
    let scalar = choices.iter().find(|scalar| scalar.bytes() * count == bytes);
    Some(scalar.map_or((U8, bytes), |&scalar| (scalar, count)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn subscripts_are_dropped_from_expressions() {
        for expression in ["s.rows[i[0]]->x[0:f(n)]", "(*s).rows->x", "s%rows(i)%x(1:n)"] {
            assert_eq!(super::path_of(expression), ["s", "rows", "x"]);
        }
    }
}
