//! Turning a strided item of `target update` into a section of host memory.

use davit_omp::{Item, MapType, Role, Section, Site};

use super::list::{Argument, Arrays};
use super::shape::{MAX_RECORDS, Record, Shape};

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
    // SAFETY: the caller's promise. Looking for the end of the records may read past it, but only
    // into the frames of the same stack.
    let (argument, first) = unsafe {
        let argument = arrays.argument(position);
        (argument, move |count| super::array(argument.begin as *const Record, count))
    };
    let refuse = |cause: &str, help: &str| -> ! {
        let name =
            argument.name.text().map_or("a strided section".into(), |name| format!("`{name}`"));
        davit_omp::refuse(format!("the compiler did not pass {cause} of {name}"), help, site)
    };
    let is_from_23 = || davit_omp::compiler_release(site).is_some_and(|release| release >= 23);
    let text = argument.name.text();
    let shape =
        Shape::find(first, argument.bytes, is_from_23, text.as_deref()).unwrap_or_else(|| {
            let most = MAX_RECORDS - 1;
            let help = format!(
                "check its lengths, and that it has at most {most} dimensions; or {USE_A_POINTER}"
            );
            refuse("the shape", &help)
        });
    let offset = shape.offset(text.as_deref()).unwrap_or_else(|guess| {
        let name = text.as_deref().unwrap_or_default();
        let what = format!("the compiler did not pass where `{name}` starts; unless its outer steps are 1, the wrong elements are copied");
        davit_omp::caution(what, "write each step as a number, or build with clang 23", site);
        guess
    });
    let begin = match argument.parent().filter(|&parent| parent < count) {
        // As for a `link` variable, the base is where the array's address is kept.
        _ if argument.map_type().has(MapType::POINTER_AND_OBJECT) => {
            // SAFETY: the caller's promise.
            unsafe { argument.item_through_pointer(Role::Map) }.base.wrapping_add(offset)
        }
        None => argument.base.wrapping_add(offset),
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
    shape.dimensions.iter().rev().for_each(|record| section.repeat(record.count, record.stride));
    section
}
