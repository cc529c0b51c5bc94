//! Which of a kernel's parameters an item belongs to.
//!
//! flang does not name what it maps implicitly, but the kernel's debug information names its
//! parameters, in order. It leaves out some scalars, so only the large parameters are counted.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::{Item, MapType, Role};

/// A parameter above this size is an array, a descriptor or a derived type.
pub const LARGEST_SCALAR_BYTES: usize = 16;

fn by_parameter(items: &[Item]) -> impl Iterator<Item = Range<usize>> {
    let is_parameter = |item: &Item| item.map_type.has(MapType::PARAMETER);
    let groups = items.chunk_by(move |_, next| !is_parameter(next));
    groups.scan(0, |end, group| Some(std::mem::replace(end, *end + group.len())..*end))
}

/// The positions of a region's items that make up the same parameter as this one: for an array, the
/// pieces of its descriptor and its data.
pub fn pieces(items: &[Item], position: usize) -> Range<usize> {
    by_parameter(items).find(|pieces| pieces.contains(&position)).unwrap_or_default()
}

/// The place of an item's parameter among the large ones, and their number.
pub fn among_large(items: &[Item], position: usize) -> Option<[usize; 2]> {
    let is_large = |item: &Item| item.role != Role::Literal && item.bytes > LARGEST_SCALAR_BYTES;
    let large: Vec<_> =
        by_parameter(items).filter(|pieces| items[pieces.clone()].iter().any(is_large)).collect();
    Some([large.iter().position(|pieces| pieces.contains(&position))?, large.len()])
}
