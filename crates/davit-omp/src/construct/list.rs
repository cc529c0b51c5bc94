//! The list items of a construct, as the C interface hands them over.

use std::sync::LazyLock;

use davit::Direction;
use davit_process::setting::LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS;

use crate::diagnostics::Failure;
use crate::mapping::StridedShape;
use crate::{Item, Site};

/// A strided list item of `target update`.
pub struct Section {
    /// Its first element.
    pub(super) item: Item,
    pub(super) shape: StridedShape,
}

impl Section {
    /// The section of `first` alone.
    pub fn new(first: Item) -> Self {
        Self { item: first, shape: StridedShape::of_element(first.bytes) }
    }

    /// The item from its first byte to its last, gaps included.
    pub fn whole(&self) -> Item {
        Item { bytes: self.shape.to_extent(), ..self.item }
    }

    /// An item for each contiguous run of its elements.
    pub fn rows(&self) -> impl Iterator<Item = Item> {
        let Self { item, shape } = self;
        let rows =
            shape.boxes(Direction::ToDevice, item.begin, item.begin).flat_map(|each| each.rows());
        rows.map(|row| Item { begin: row.from, bytes: row.bytes, ..*item })
    }

    /// Adds the next dimension outwards.
    pub fn repeat(&mut self, count: usize, stride: usize) {
        self.shape.repeat(count, stride, stride);
    }
}

/// The list items of a construct.
#[derive(Default)]
pub struct List {
    /// The items, with mappers expanded.
    pub items: Vec<Item>,
    /// The strided items.
    pub sections: Vec<Section>,
}

/// Ends the program if a large item is not all within its memory. Call it before visiting each
/// element or row of the item.
#[inline]
pub fn check_extent(item: &Item, site: Site) {
    const UNCHECKED_BYTES: usize = 16 << 20;
    const PAGE: usize = 4096;
    if item.bytes <= UNCHECKED_BYTES {
        return;
    }
    let (page, bytes) = (item.begin / PAGE * PAGE, item.bytes.saturating_add(item.begin % PAGE));
    // SAFETY: with this flag the call changes nothing. It fails if the range has a hole.
    if bytes > isize::MAX as usize || unsafe { libc::msync(page as _, bytes, libc::MS_ASYNC) } != 0
    {
        Failure::of_wild_extent(item).end_program(site);
    }
}

/// Whether the user asks for every attachment to act as if it had `always`.
#[inline(always)]
pub fn attaches_always() -> bool {
    static SETTING: LazyLock<bool> =
        LazyLock::new(|| LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS.get_or_default());
    *SETTING
}
