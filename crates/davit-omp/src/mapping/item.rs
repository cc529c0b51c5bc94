//! The list items of a construct, in a form that no longer depends on the compiler's release.

pub use davit_llvm::map::MapType;

use crate::Label;

/// What an item asks of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Maps `bytes` at `begin`. With no bytes, it refers to whichever mapping the address matches.
    Map,
    /// Makes sure that the pointer at `begin` has device storage, so that it can be attached. It
    /// counts only on storage that was made for this purpose.
    Holder,
    /// Attaches the pointer or descriptor of `bytes` at `pointer` to the mapping that `begin`
    /// matches. With `ALWAYS` or `POINTER_AND_OBJECT` it does so even if neither is new.
    /// With `LITERAL` the pointer is a lambda's capture, and `bytes` is the size of its target.
    Attach,
    /// Finds the device address of storage, part of which is mapped, without counting.
    Lookup,
    /// Gives the region its own copy of `bytes` at `begin`.
    Private,
    /// As `Private`, for the pointer or descriptor at `pointer`, translated like an attached one.
    PrivatePointer,
    /// Passes the value `base`.
    Literal,
}

/// One request of a construct.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// The host address of the first byte.
    pub begin: usize,
    /// The size; see [`Role`].
    pub bytes: usize,
    /// The address that the program counts from: the start of the array or struct.
    pub base: usize,
    /// The host address of a pointer whose value is `base`, for the roles that have one.
    pub pointer: usize,
    /// The expression in the source.
    pub name: Label,
    /// The position in the compiler's list of the argument that it came from.
    pub argument: u32,
    /// Its map type and modifiers.
    pub map_type: MapType,
    /// What it asks for.
    pub role: Role,
}

impl Item {
    /// The address after its last byte.
    #[inline]
    pub fn end(&self) -> usize {
        self.begin.wrapping_add(self.bytes)
    }

    /// Whether it gets an entry if it finds none.
    #[inline(always)]
    pub(super) fn takes_storage(&self) -> bool {
        matches!(self.role, Role::Map | Role::Holder) && self.bytes > 0
    }

    /// The alignment, as a power of two, modulo which a device copy must keep the host's address.
    ///
    /// The type is unknown, so the addresses stand in for it. The limits keep an address that is
    /// aligned by chance from wasting memory: no type is more aligned than it is large.
    #[inline]
    pub(super) fn alignment(&self) -> usize {
        const HUGE_PAGE: usize = 2 << 20;
        let lowest_bit = |address: usize| address & address.wrapping_neg();
        let size_limit = self.bytes.min(HUGE_PAGE).next_power_of_two();
        let own = lowest_bit(self.begin | size_limit.max(4096));
        own.max(lowest_bit(self.base | size_limit.max(64)))
    }
}
