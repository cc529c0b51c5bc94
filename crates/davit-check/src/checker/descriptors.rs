//! Fortran's array descriptors, which alone know the bounds of allocatable and assumed-shape arrays.

use davit_omp::{Item, Label};

use crate::findings::Shape;

/// `CFI_cdesc_t` of ISO_Fortran_binding.h, as flang lays it out. A triple for each dimension follows.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    base: usize,
    element_bytes: usize,
    version: i32,
    rank: u8,
}

/// `CFI_VERSION`, before and from LLVM 20.
const VERSIONS: [i32; 2] = [20180515, 20240719];

/// The header at the start of an item that the construct copies, if it is a descriptor.
fn header(item: &Item) -> Option<Header> {
    // SAFETY: the runtime reads the same bytes.
    let read = || unsafe { (item.begin as *const Header).read_unaligned() };
    let header = (item.bytes >= size_of::<Header>() && item.bytes <= 1024).then(read)?;
    let bytes = size_of::<Header>() + usize::from(header.rank) * size_of::<[isize; 3]>();
    (VERSIONS.contains(&header.version) && bytes <= item.bytes).then_some(header)
}

/// Whether a mapping is that of a descriptor, which may be the compiler's own temporary.
pub(super) fn is_descriptor(items: &[Item], position: usize) -> bool {
    let item = &items[position];
    let near = items[position..].iter().take(8);
    { near }.any(|it| it.pointer == item.begin) && header(item).is_some()
}

/// flang names an array's descriptor, in the few items before it, but not always its data.
pub(super) fn of_data(items: &[Item], position: usize) -> (Label, Option<Shape>) {
    let Item { pointer, name, base, .. } = items[position];
    let earlier = items[..position].iter().rev().take(8).filter(|_| pointer != 0);
    let holders = earlier.filter(|item| (item.begin..item.end()).contains(&pointer));
    let shape = holders.clone().filter(|item| item.begin == pointer).find_map(|item| {
        let Header { element_bytes, rank, .. } = header(item).filter(|it| it.base == base)?;
        let dimensions = (pointer + size_of::<Header>()) as *const [isize; 3];
        // SAFETY: `header` has found the dimensions to be within the item.
        let dimensions = (0..rank.into()).map(|at| unsafe { dimensions.add(at).read_unaligned() });
        let bounds = dimensions.map(|[lower, extent, _]| (lower, usize::try_from(extent).ok()));
        Some(Shape { element_bytes, bounds: bounds.collect() })
    });
    ({ holders }.find(|item| item.name != name).map_or(Label::NONE, |item| item.name), shape)
}
