//! The pointers and references that a lambda has captured, which clang lists for a region.

use davit_omp::{Item, MapType, Role};

use super::arrays::{Argument, Arrays, POINTER_BYTES};

/// Whether an argument is a capture. Its base is then the address of its field in the lambda.
#[inline(always)]
pub(super) fn is_capture(argument: &Argument) -> bool {
    argument.map_type().contains(MapType::LITERAL | MapType::POINTER_AND_OBJECT)
}

/// The attachment that a capture needs, if any.
#[inline(never)]
pub(super) fn decode(arrays: &Arrays, capture: &Argument) -> Option<Item> {
    let field = capture.base;
    let (base, begin, bytes) = if (capture.begin, capture.bytes) == (field, POINTER_BYTES) {
        let object = object_of_this(arrays, capture)?;
        (object.base, object.begin, object.bytes)
    } else {
        (capture.begin, capture.begin, capture.bytes)
    };
    let map_type = MapType::LITERAL | MapType::ALWAYS;
    Some(Item { base, begin, bytes, pointer: field, map_type, ..capture.item(Role::Attach) })
}

/// The argument that a captured `this` points to.
///
/// clang describes `this` and `*this` alike, by the field's own address. So the field may be the
/// start of a copy of the object, and is normally left as it is. The exception is a field that holds
/// the address of an object which the region itself maps and takes as a parameter, as a region in a
/// member function does for `this`. A write through the host's address would be lost when that object
/// is copied back.
fn object_of_this(arrays: &Arrays, capture: &Argument) -> Option<Argument> {
    let lambda = arrays.parent_of(capture)?;
    if capture.base < lambda.begin || lambda.end() < capture.base + POINTER_BYTES {
        return None;
    }
    // SAFETY: these bytes are within the lambda, which the construct maps.
    let value = unsafe { (capture.base as *const usize).read_unaligned() };
    let is_mapped_parameter = |map_type: MapType| {
        map_type.has(MapType::PARAMETER)
            && !map_type.has(MapType::LITERAL | MapType::PRIVATE | MapType::POINTER_AND_OBJECT)
    };
    let mut all = arrays.starting_at(0);
    all.find(|it| it.base == value && it.bytes > 0 && is_mapped_parameter(it.map_type()))
}
