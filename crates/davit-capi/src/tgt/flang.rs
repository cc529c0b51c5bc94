//! Repairs of the lists that flang emits for arrays with descriptors.
//!
//! They go by the shape of the list, which clang's never have, and not by the module's dialect: one
//! module may hold both C and Fortran.

use davit_omp::{Item, MapType};

use super::arrays::{Argument, Arrays, POINTER_BYTES};

/// Whether an argument's `present` is to be ignored, because it is a piece of a descriptor whose data
/// follows. flang repeats the data's modifiers on such pieces, though the descriptor of a dummy
/// argument is new in every call and so is never present.
#[cold]
pub(super) fn waives_present(arrays: &Arrays, argument: &Argument) -> bool {
    let is_data = |other: &Argument| other.map_type().has(MapType::POINTER_AND_OBJECT);
    let is_sibling = |other: &Argument| other.word.parent() == argument.word.parent();
    let mut later_siblings = arrays.starting_at(argument.position as usize).take_while(is_sibling);
    // flang 23 attaches the data instead. clang's attachments are of one pointer, never a descriptor.
    let attaches_it = |other: Argument| {
        other.map_type().has(MapType::ATTACH)
            && other.bytes > POINTER_BYTES
            && argument.begin.wrapping_sub(other.base) < other.bytes
    };
    (arrays.parent_of(argument).is_some_and(|parent| !parent.map_type().has(MapType::PRESENT))
        && !is_data(argument)
        && later_siblings.any(|other| is_data(&other)))
        || arrays.starting_at(argument.position as usize + 1).any(attaches_it)
}

/// The device address of the descriptor, if `item` is its data and the program asked for both.
///
/// For `use_device_addr`, flang asks for the descriptor's first word and then for its data, but takes
/// the second result for the address of the descriptor. The first must have been stored by now.
pub(super) fn descriptor_result(arrays: &Arrays, item: &Item) -> Option<usize> {
    let before = arrays.argument((item.argument as usize).checked_sub(1)?);
    let is_first_word = before.map_type().has(MapType::RETURN)
        && before.word.parent().is_some()
        && (before.begin, before.bytes) == (item.pointer, POINTER_BYTES);
    is_first_word.then_some(before.base)
}
