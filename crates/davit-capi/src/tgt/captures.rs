//! The pointers and references that a lambda has captured, which clang lists for a region.

use davit_omp::{Item, MapType, Role};

use super::list::{Argument, Arrays, POINTER_BYTES};

/// The attachment that a capture needs, if any. Its base is the address of its field.
///
/// # Safety
/// The arrays are as the compiler made them, with `count` elements, and this one is a capture.
#[inline(never)]
pub(super) unsafe fn decode(arrays: &Arrays, count: usize, capture: &Argument) -> Option<Item> {
    let field = capture.base;
    let (base, begin, bytes) = if (capture.begin, capture.bytes) == (field, POINTER_BYTES) {
        // SAFETY: the caller's promise.
        let object = unsafe { object_of_this(arrays, count, capture) }?;
        (object.base, object.begin, object.bytes)
    } else {
        (capture.begin, capture.begin, capture.bytes)
    };
    let map_type = MapType::LITERAL | MapType::ALWAYS;
    Some(Item { base, begin, bytes, pointer: field, map_type, ..capture.item(Role::Attach) })
}

/// clang describes `this` and `*this` alike, by the field's own address, so the field may be the
/// start of a copy of the object and is left as it is.
///
/// The exception is a field that holds the address of an object which the region itself maps and
/// takes as a parameter, as one in a member function does for `this`. A write through the host's
/// address would be lost when that object is copied back.
///
/// # Safety
/// As for [`decode`].
unsafe fn object_of_this(arrays: &Arrays, count: usize, capture: &Argument) -> Option<Argument> {
    const KIND: MapType = MapType(
        MapType::PARAMETER.0
            | MapType::LITERAL.0
            | MapType::PRIVATE.0
            | MapType::POINTER_AND_OBJECT.0,
    );
    // SAFETY: the positions are below `count`.
    let mut all = (0..count).map(|position| unsafe { arrays.argument(position) });
    let lambda = all.clone().nth(capture.parent()?)?;
    if capture.base < lambda.begin || lambda.begin + lambda.bytes < capture.base + POINTER_BYTES {
        return None;
    }
    // SAFETY: these bytes are within the lambda.
    let value = unsafe { (capture.base as *const usize).read_unaligned() };
    all.find(|it| {
        it.base == value && it.bytes > 0 && it.map_type().only(KIND) == MapType::PARAMETER
    })
}
