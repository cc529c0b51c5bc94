//! The type of a mapped expression's elements, from the debug information in an image.
//!
//! A type is given only if every declaration that could be meant agrees on it.

use gimli::AttributeValue;

use super::element::{Element, Field, Scalar};
use crate::dwarf::{DebugInfo, Entry, Sections, Type, names_in};

const MAX_NESTING: usize = 16;
const MAX_FIELDS: usize = 1 << 14;

pub fn element_of(image: &[u8], kernel: &str, expression: &str) -> Option<Element> {
    let sections = Sections::read(image)?;
    let (info, path) = (DebugInfo::parse(&sections), names_in(expression));
    // From the likeliest: variables of the kernel, other variables, and members of any struct,
    // since a mapper names its items by a variable of its own.
    let mut found: [Vec<Element>; 3] = Default::default();
    let mut kernel_depth = None;
    for entry in info.entries() {
        kernel_depth = kernel_depth.filter(|&depth| entry.depth() > depth);
        let is_named = |name: &str| {
            entry.is_named(name) || entry.text(gimli::DW_AT_linkage_name).as_deref() == Some(name)
        };
        let (rank, members) = match entry.tag() {
            gimli::DW_TAG_subprogram => {
                if entry.name().is_some_and(|it| it.starts_with(kernel)) {
                    kernel_depth.get_or_insert(entry.depth());
                }
                continue;
            }
            _ if entry.is_variable() && is_named(path.first()?) => {
                (usize::from(kernel_depth.is_none()), &path[1..])
            }
            gimli::DW_TAG_member if path.len() > 1 && is_named(path.last()?) => (2, &[][..]),
            _ => continue,
        };
        found[rank].extend(element(&entry, members));
    }
    let shape =
        |it: &Element| Vec::from_iter(it.fields.iter().map(|it| (it.offset, it.scalar, it.count)));
    let mut candidates = found.into_iter().find(|it| !it.is_empty())?;
    let chosen = candidates.pop()?;
    candidates.iter().all(|other| shape(other) == shape(&chosen)).then_some(chosen)
}

fn element(variable: &Entry<'_>, members: &[String]) -> Option<Element> {
    let leaf = Type::of_expression(variable, members)?.innermost()?;
    let mut fields = Vec::new();
    let bytes = flatten(leaf.entry(), "", 0, &mut fields, 0)?;
    (bytes > 0 && !fields.is_empty()).then_some(Element { bytes, fields })
}

/// Adds the scalars of a type that lies at `offset`, and gives its size.
fn flatten(
    it: &Entry<'_>,
    name: &str,
    offset: usize,
    fields: &mut Vec<Field>,
    depth: usize,
) -> Option<usize> {
    let bytes = it.number(gimli::DW_AT_byte_size);
    let (scalar, count) = match it.tag() {
        _ if depth > MAX_NESTING || fields.len() > MAX_FIELDS => return None,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
            for member in it.children() {
                let Some(at) = member.number(gimli::DW_AT_data_member_location) else {
                    continue;
                };
                let own = member.name().map(|it| format!(".{it}"));
                let name = name.to_owned() + &own.unwrap_or_default();
                let of = member.type_past(&[]);
                of.and_then(|of| flatten(&of, &name, offset.checked_add(at)?, fields, depth + 1));
            }
            return bytes;
        }
        gimli::DW_TAG_array_type => {
            let count = it.element_count()?;
            let (of, mut inner) = (it.type_past(&[])?, Vec::new());
            let each = flatten(&of, "", 0, &mut inner, depth + 1)?;
            let all = each.checked_mul(count).filter(|all| offset.checked_add(*all).is_some())?;
            match &inner[..] {
                [only] if only.name.is_empty() => {
                    let count = only.count.checked_mul(count)?;
                    fields.push(Field { name: name.into(), offset, scalar: only.scalar, count });
                }
                _ => (0..count.min(MAX_FIELDS)).try_for_each(|at| {
                    let name = format!("{name}[{at}]");
                    flatten(&of, &name, offset + at * each, fields, depth + 1).map(drop)
                })?,
            }
            return Some(all);
        }
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => (Scalar::U64, 1),
        _ => scalar_of(it, bytes?),
    };
    fields.push(Field { name: name.into(), offset, scalar, count });
    Some(scalar.bytes() * count)
}

fn scalar_of(base: &Entry<'_>, bytes: usize) -> (Scalar, usize) {
    use Scalar::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let (choices, count): (&[Scalar], _) = match base.value(gimli::DW_AT_encoding) {
        Some(AttributeValue::Encoding(gimli::DW_ATE_float)) => (&[F32, F64], 1),
        Some(AttributeValue::Encoding(gimli::DW_ATE_complex_float)) => (&[F32, F64], 2),
        Some(AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)) => {
            (&[I8, I16, I32, I64], 1)
        }
        _ => (&[U8, U16, U32, U64], 1),
    };
    let scalar = choices.iter().find(|scalar| scalar.bytes() * count == bytes);
    scalar.map_or((U8, bytes), |&scalar| (scalar, count))
}
