//! The items that one contiguous argument without a mapper stands for.

use std::ops::Range;

use davit_omp::{ConstructKind, Item, MapType, Role};

use super::arrays::{Argument, POINTER_BYTES};

/// The most items that one argument gives: a pointer, its object and their attachment.
pub(super) const MAX_PER_ARGUMENT: usize = 3;

#[inline(always)]
pub(super) fn is_entering(kind: ConstructKind) -> bool {
    matches!(kind, ConstructKind::Region | ConstructKind::Enter)
}

/// Adds the items of an argument. The common map types are handled inline.
#[inline(always)]
pub(super) fn push(argument: &Argument, kind: ConstructKind, items: &mut Vec<Item>) {
    push_after(0..0, argument, kind, items);
}

/// The same, where an earlier item is known to map the addresses in `mapped`.
#[inline(always)]
pub(super) fn push_after(
    mapped: Range<usize>,
    argument: &Argument,
    kind: ConstructKind,
    items: &mut Vec<Item>,
) {
    const SPECIAL: MapType = MapType::POINTER_AND_OBJECT
        .union(MapType::RETURN)
        .union(MapType::PRIVATE)
        .union(MapType::LITERAL)
        .union(MapType::ATTACH);
    match argument.map_type().only(SPECIAL) {
        MapType::NONE => items.push(argument.item(Role::Map)),
        MapType::LITERAL => items.push(argument.item(Role::Literal)),
        MapType::ATTACH if is_entering(kind) => {
            // SAFETY: the type is `ATTACH`, and this is no exit.
            let mut item = unsafe { argument.item_through_pointer(Role::Attach) };
            if davit_omp::attaches_always() {
                item.map_type |= MapType::ALWAYS;
            }
            items.push(item);
        }
        MapType::ATTACH => {}
        _ => push_special(mapped, argument, kind, items),
    }
}

fn push_special(
    mapped: Range<usize>,
    argument: &Argument,
    kind: ConstructKind,
    items: &mut Vec<Item>,
) {
    let has = |bits| argument.map_type().has(bits);
    // `use_device_ptr` and `use_device_addr` only translate; they leave the reference counts alone.
    let role = if has(MapType::RETURN) && argument.bytes == 0 { Role::Lookup } else { Role::Map };
    if has(MapType::LITERAL) {
        items.push(argument.item(Role::Literal));
    } else if has(MapType::PRIVATE) {
        if kind == ConstructKind::Region && has(MapType::ATTACH) {
            // SAFETY: the type has `ATTACH`, and this is no exit.
            items.push(unsafe { argument.item_through_pointer(Role::PrivatePointer) });
        } else if kind == ConstructKind::Region {
            items.push(argument.item(Role::Private));
        }
    } else if !has(MapType::POINTER_AND_OBJECT) || kind == ConstructKind::Update {
        items.push(argument.item(role));
    } else if is_entering(kind) {
        // SAFETY: the type has `POINTER_AND_OBJECT`, and this is no exit.
        let object = unsafe { argument.item_through_pointer(role) };
        push_pointer_and_object(mapped, object, items);
        let map_type = MapType::POINTER_AND_OBJECT;
        items.push(Item { bytes: POINTER_BYTES, map_type, role: Role::Attach, ..object });
    } else {
        // On exit the pointer's value plays no part, and its storage may have been freed.
        push_pointer_and_object(
            mapped,
            Item { pointer: argument.base, ..argument.item(role) },
            items,
        );
    }
}

/// Adds an object, after an item that gives its pointer device storage.
#[inline(always)]
fn push_pointer_and_object(mapped: Range<usize>, object: Item, items: &mut Vec<Item>) {
    let pointer = object.pointer;
    let holds_pointer =
        |item: &Item| item.role == Role::Map && (item.begin..item.end()).contains(&pointer);
    // Usually the struct that holds the pointer comes just before. This only saves work: a `Holder`
    // does nothing where the pointer has storage already.
    if !mapped.contains(&pointer) && !items.iter().rev().take(2).any(holds_pointer) {
        items.push(Item {
            begin: pointer,
            bytes: POINTER_BYTES,
            base: pointer,
            pointer: 0,
            map_type: object.map_type.only(MapType::DELETE | MapType::HOLD | MapType::CLOSE),
            role: Role::Holder,
            ..object
        });
    }
    items.push(object);
}
