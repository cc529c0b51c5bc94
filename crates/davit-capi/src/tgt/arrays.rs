//! Reading the compiler's parallel arrays of list items, one argument at a time.

use davit_llvm::map::{MapArrays, MapWord};
use davit_omp::{DataKey, Item, Label, MapType, Role};

pub(super) const POINTER_BYTES: usize = size_of::<usize>();

/// The arrays of one construct, during the call that passes them.
#[derive(Clone, Copy)]
pub(super) struct Arrays {
    raw: MapArrays,
    count: usize,
}

/// One element of each array, or one component that a mapper has pushed.
///
/// Only the compiler's description of an item is made into one, so where its map type says that the
/// base is the address of a pointer, it is.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    pub base: usize,
    pub begin: usize,
    pub bytes: usize,
    pub word: MapWord,
    pub name: Label,
    pub position: u32,
}

impl Arrays {
    /// # Safety
    /// The arrays are as a compiler made them, with `count` elements each. They and the storage that
    /// they describe stay valid while this is in use.
    #[inline(always)]
    pub unsafe fn new(raw: MapArrays, count: usize) -> Self {
        Self { raw, count }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn argument(&self, position: usize) -> Argument {
        assert!(position < self.count);
        let MapArrays { bases, begins, sizes, types, names, .. } = self.raw;
        // SAFETY: the position is within each array, and only `names` may be null.
        unsafe {
            Argument {
                base: *bases.add(position),
                begin: *begins.add(position),
                bytes: *sizes.add(position),
                word: *types.add(position),
                name: if names.is_null() { Label::NONE } else { Label(*names.add(position)) },
                position: position as u32,
            }
        }
    }

    /// The arguments from this position on.
    #[inline(always)]
    pub fn starting_at(&self, first: usize) -> impl Iterator<Item = Argument> + Clone {
        (first..self.count).map(|position| self.argument(position))
    }

    #[inline(always)]
    pub fn key(&self) -> DataKey {
        let all = self.starting_at(0).fold(MapType::NONE, |all, it| all | it.map_type());
        let directions = MapType(all.0 & (MapType::TO | MapType::FROM).0);
        DataKey { bases: self.raw.bases.addr(), directions }
    }

    /// The argument for the struct that another is a member of.
    pub fn parent_of(&self, member: &Argument) -> Option<Argument> {
        self.starting_at(member.word.parent()?).next()
    }

    #[inline(always)]
    pub fn has_mappers(&self) -> bool {
        !self.raw.mappers.is_null()
    }

    /// The address of an argument's mapper function, or 0.
    #[inline(always)]
    pub fn mapper(&self, position: usize) -> usize {
        assert!(position < self.count);
        // SAFETY: the position is within the array, if there is one.
        if self.has_mappers() { unsafe { *self.raw.mappers.add(position) } } else { 0 }
    }

    /// Gives the program a device address that it asked for, as by `use_device_ptr`.
    pub fn set_result(&self, position: usize, address: usize) {
        assert!(position < self.count);
        // SAFETY: the position is within `bases`, which the compiler makes writable for this purpose.
        unsafe { *self.raw.bases.add(position) = address };
    }
}

impl Argument {
    #[inline(always)]
    pub fn map_type(&self) -> MapType {
        self.word.map_type()
    }

    #[inline(always)]
    pub fn end(&self) -> usize {
        self.begin.wrapping_add(self.bytes)
    }

    #[inline(always)]
    pub fn item(&self, role: Role) -> Item {
        let Self { base, begin, bytes, name, position, .. } = *self;
        let map_type = self.map_type();
        Item { begin, bytes, base, pointer: 0, name, argument: position, map_type, role }
    }

    /// The item whose base is the value of the pointer that this argument's base is the address of.
    ///
    /// # Safety
    /// Its map type has `POINTER_AND_OBJECT` or `ATTACH`, and the pointer has not been freed, which
    /// it may have been by the time of an exit.
    #[inline(always)]
    pub unsafe fn item_through_pointer(&self, role: Role) -> Item {
        // SAFETY: with those types, the compiler passes the address of the user's pointer.
        let base = unsafe { (self.base as *const usize).read_unaligned() };
        Item { base, pointer: self.base, ..self.item(role) }
    }
}
