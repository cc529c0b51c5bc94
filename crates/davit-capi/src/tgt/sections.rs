//! Turning a strided item of `target update` into a section of host memory.

use davit_omp::{Item, MapType, Role, Section, Site};

use super::list::{Argument, Arrays};
use super::shape::{MAX_RECORDS, Record, Shape, Unknown};
use super::subscripts::Subscripts;

const USE_A_POINTER: &str =
    "update it through a plain pointer to the array, in a directive of its own";

/// For a member of a struct, clang passes the struct's base and loses the member's offset.
/// But the struct's own item runs from the first element of its lowest member to that of its
/// highest.
fn first_of_member(
    parent: &Argument,
    siblings: &[Argument],
    element_bytes: usize,
) -> Option<usize> {
    let end = parent.begin + parent.bytes;
    if siblings.iter().any(Argument::is_strided) {
        None
    } else if siblings.iter().all(|sibling| sibling.begin != parent.begin) {
        Some(parent.begin)
    } else {
        siblings
            .iter()
            .all(|sibling| sibling.begin + sibling.bytes != end)
            .then(|| end - element_bytes)
    }
}

/// # Safety
/// The arrays are as the compiler made them, with `count` elements, and this one is strided.
#[inline(never)]
pub(super) unsafe fn decode(arrays: &Arrays, count: usize, position: usize, site: Site) -> Section {
    // SAFETY: the caller's promise.
    let argument = unsafe { arrays.argument(position) };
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
    let release = || davit_omp::compiler_release(site);
    let subscripts = text.as_deref().and_then(Subscripts::of);
    // SAFETY: the item's address is that of its records, and none is asked for after the last.
    let record = |index| unsafe { (argument.begin as *const Record).add(index).read_unaligned() };
    let shape = match Shape::read(record, argument.bytes, release, subscripts.as_ref()) {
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
    let begin = match argument.parent().filter(|&parent| parent < count) {
        // As for a `link` variable, the base is where the array's address is kept.
        _ if argument.map_type().has(MapType::POINTER_AND_OBJECT) => {
            // SAFETY: the caller's promise.
            unsafe { argument.item_through_pointer(Role::Map) }.base.wrapping_add(offset())
        }
        None => argument.base.wrapping_add(offset()),
        Some(parent) => {
            // SAFETY: the caller's promise.
            let all: Vec<_> = (0..count).map(|other| unsafe { arrays.argument(other) }).collect();
            let is_sibling = |other: &Argument| {
                other.parent() == Some(parent) && other.position != argument.position
            };
            let siblings: Vec<_> = all.iter().copied().filter(is_sibling).collect();
            first_of_member(&all[parent], &siblings, shape.element_bytes)
                .unwrap_or_else(|| refuse("the address", USE_A_POINTER))
        }
    };
    let mut section =
        Section::new(Item { begin, bytes: shape.element_bytes, ..argument.item(Role::Map) });
    shape.dimensions().iter().rev().for_each(|record| section.repeat(record.count, record.stride));
    section
}
