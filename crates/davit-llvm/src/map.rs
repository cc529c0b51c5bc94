//! The list items of a construct, which compilers pass as parallel arrays, and their map types.

use bitflags::bitflags;

/// The arrays of a construct, each with an element for every list item.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MapArrays {
    /// The start of the array or struct that an item is part of, or an item's value. The device
    /// addresses that the program asks for are written here.
    pub bases: *mut usize,
    /// The address of an item's first byte.
    pub begins: *const usize,
    /// Its size in bytes.
    pub sizes: *const usize,
    /// Its map type.
    pub types: *const MapWord,
    /// The address of the [text that describes it](crate::source::name_and_file). The array is null
    /// without `-g`.
    pub names: *const usize,
    /// The address of its mapper function, or 0. The array is null if no item has one.
    pub mappers: *const usize,
}

/// An element of [`MapArrays::types`]: a [`MapType`], and what places the item among the others.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapWord(u64);

impl MapWord {
    const NON_CONTIGUOUS: u64 = 1 << 44;
    const MEMBER_OF_SHIFT: u32 = 48;

    /// The word of a contiguous item that is no member of a struct.
    #[inline(always)]
    pub const fn of(map_type: MapType) -> Self {
        Self(map_type.0 as u64)
    }

    /// The map type and modifiers.
    #[inline(always)]
    pub fn map_type(self) -> MapType {
        MapType(self.0 as u16)
    }

    /// Turns some bits of the map type on or off.
    #[inline(always)]
    pub fn set(&mut self, bits: MapType, is_on: bool) {
        let bits = Self::of(bits).0;
        self.0 = if is_on { self.0 | bits } else { self.0 & !bits };
    }

    /// `MEMBER_OF`: the position of the item for the struct that this one is a member of.
    #[inline(always)]
    pub fn parent(self) -> Option<usize> {
        ((self.0 >> Self::MEMBER_OF_SHIFT) as usize).checked_sub(1)
    }

    /// `NON_CONTIG`: whether the item's address is that of [descriptors](crate::strided).
    #[inline(always)]
    pub fn is_strided(self) -> bool {
        self.0 & Self::NON_CONTIGUOUS != 0
    }

    /// The word of one contiguous row of a strided item.
    #[inline(always)]
    #[must_use]
    pub fn contiguous(self) -> Self {
        Self(self.0 & !Self::NON_CONTIGUOUS)
    }
}

/// The map type and modifiers of an item: the low bits of `OpenMPOffloadMappingFlags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapType(pub u16);

bitflags! {
    impl MapType: u16 {
        /// Copy to the device.
        const TO = 0x1;
        /// Copy to the host.
        const FROM = 0x2;
        /// Copy or attach whatever the reference count.
        const ALWAYS = 0x4;
        /// Unmap whatever the reference count.
        const DELETE = 0x8;
        /// `PTR_AND_OBJ`: the item names an object and the pointer to attach to it.
        const POINTER_AND_OBJECT = 0x10;
        /// `TARGET_PARAM`: the kernel takes the item's device address.
        const PARAMETER = 0x20;
        /// `RETURN_PARAM`: the program wants the item's device address back.
        const RETURN = 0x40;
        /// The region gets a copy of its own.
        const PRIVATE = 0x80;
        /// The item is a value, not storage.
        const LITERAL = 0x100;
        /// No clause names the item, so a part of it being present is enough.
        const IMPLICIT = 0x200;
        /// Make a device copy even under unified shared memory.
        const CLOSE = 0x400;
        /// The item only spans the members of a struct that other items name. LLVM leaves this bit
        /// unused, and davit sets it.
        const MEMBERS = 0x800;
        /// The item must be mapped already.
        const PRESENT = 0x1000;
        /// `OMPX_HOLD`: use the second reference count, which `exit data` cannot touch.
        const HOLD = 0x2000;
        /// The item only attaches a pointer.
        const ATTACH = 0x4000;
        /// `FB_NULLIFY`: a pointer to nothing mapped becomes null, instead of keeping its value.
        const NULLIFY = 0x8000;
    }
}

impl MapType {
    /// `alloc` or `release`.
    pub const NONE: Self = Self::empty();

    /// Whether any of these bits is set.
    #[inline(always)]
    pub const fn has(self, bits: Self) -> bool {
        self.intersects(bits)
    }

    /// Only these bits.
    #[inline(always)]
    #[must_use]
    pub const fn only(self, bits: Self) -> Self {
        self.intersection(bits)
    }

    /// All but these bits.
    #[inline(always)]
    #[must_use]
    pub const fn without(self, bits: Self) -> Self {
        self.difference(bits)
    }

    /// The map type as a `map` clause spells it, without modifiers.
    pub fn keyword(self) -> &'static str {
        match (self.has(Self::TO), self.has(Self::FROM)) {
            (false, false) => "alloc",
            (true, false) => "to",
            (false, true) => "from",
            (true, true) => "tofrom",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clangs_words_are_taken_apart() {
        // The variable of a reduction, a strided `from`, and `to` of a member of the first item.
        let [reduced, strided, member] = [547, 17_592_186_044_418, 0x1_0000_0000_0001].map(MapWord);
        let implicit_parameter = MapType::IMPLICIT | MapType::PARAMETER;
        assert_eq!(reduced.map_type(), MapType::TO | MapType::FROM | implicit_parameter);
        assert_eq!(reduced.map_type().keyword(), "tofrom");
        assert_eq!((reduced.parent(), reduced.is_strided()), (None, false));
        assert_eq!(
            (strided.is_strided(), strided.contiguous()),
            (true, MapWord::of(MapType::FROM))
        );
        assert_eq!((member.parent(), member.map_type().keyword()), (Some(0), "to"));
    }
}
