//! Turning a strided item of `target update` into a section of host memory.

use davit_llvm::strided::{MAX_RECORDS, Record, Shape, Subscripts, Unknown};
use davit_omp::{Item, MapType, Role, Section, Site};

use super::arrays::{Argument, Arrays};

const USE_A_POINTER: &str =
    "update it through a plain pointer to the array, in a directive of its own";

/// The address of the first element of a strided member of a struct, if it is certain.
///
/// clang passes the struct's base and loses the member's offset. But the struct's own item runs from
/// the first element of its lowest listed member to that of its highest.
fn first_of_member(
    arrays: &Arrays,
    parent: &Argument,
    member: &Argument,
    element_bytes: usize,
) -> Option<usize> {
    let siblings = || {
        let members = arrays.starting_at(0).filter(|it| it.word.parent() == member.word.parent());
        members.filter(|other| other.position != member.position)
    };
    if siblings().any(|sibling| sibling.word.is_strided()) {
        None
    } else if siblings().all(|sibling| sibling.begin != parent.begin) {
        Some(parent.begin)
    } else if siblings().all(|sibling| sibling.end() != parent.end()) {
        Some(parent.end() - element_bytes)
    } else {
        None
    }
}

/// The section of the strided argument at this position. If the compiler has left out something that
/// cannot be worked out, it ends the program.
#[inline(never)]
pub(super) fn decode(arrays: &Arrays, position: usize, site: Site) -> Section {
    let argument = arrays.argument(position);
    assert!(argument.word.is_strided());
    let text = argument.name.text();
    let refuse = |cause: &str, help: &str| -> ! {
        let name = text.as_ref().map_or("a strided section".into(), |name| format!("`{name}`"));
        davit_omp::refuse(format!("the compiler did not pass {cause} of {name}"), help, site)
    };
    let refuse_shape = || -> ! {
        let most = MAX_RECORDS - 1;
        let help = format!(
            "check its lengths, and that it has at most {most} dimensions; or {USE_A_POINTER}"
        );
        refuse("the shape", &help)
    };
    // After a lone member of a struct, clang gives the item the size 1 and stores its records'
    // address elsewhere.
    if position > 0 && argument.bytes == 1 {
        refuse_shape();
    }
    // A data construct has no key, but its `ident_t` is a constant of the module that holds it.
    let encoding = davit_omp::dialect_at(site.0).sections();
    let subscripts = text.as_deref().and_then(Subscripts::of);
    // SAFETY: a strided item's address is that of its records, and none is asked for after the last.
    let record = |index| unsafe { (argument.begin as *const Record).add(index).read_unaligned() };
    let shape = match Shape::read(record, argument.bytes, encoding, subscripts.as_ref()) {
        Ok(shape) => shape,
        Err(Unknown::Shape) => refuse_shape(),
        Err(Unknown::Rank) => refuse(
            "the number of dimensions",
            "build with -g or with clang 23, or make the last length a constant",
        ),
    };
    let offset = || {
        if subscripts.as_ref().is_some_and(|subscripts| subscripts.has_leading_index) {
            refuse(
                "the first index",
                "write each index as a section, as in `m[i:1][0:n:2]`, or update it through a pointer to that row",
            );
        }
        shape.offset(subscripts.as_ref()).unwrap_or_else(|| {
            refuse("the start", "build with clang 23; or write each step as a number and build with -g; or start at index 0 of a pointer to the first row")
        })
    };
    let begin = match arrays.parent_of(&argument) {
        // As for a `link` variable, the base is where the array's address is kept.
        _ if argument.map_type().has(MapType::POINTER_AND_OBJECT) => {
            // SAFETY: the type has `POINTER_AND_OBJECT`, and an update is no exit.
            unsafe { argument.item_through_pointer(Role::Map) }.base.wrapping_add(offset())
        }
        None => argument.base.wrapping_add(offset()),
        Some(parent) => first_of_member(arrays, &parent, &argument, shape.element_bytes)
            .unwrap_or_else(|| refuse("the address", USE_A_POINTER)),
    };
    let mut section =
        Section::new(Item { begin, bytes: shape.element_bytes, ..argument.item(Role::Map) });
    shape.dimensions().iter().rev().for_each(|record| section.repeat(record.count, record.stride));
    section
}
