//! The compiler's parallel arrays of list items, and the mappers that expand them.

use std::ops::Range;

use davit_omp::{ConstructKind, Item, Label, List, MapType, PlainList, Role, Section, Site};

use super::{captures, entry_points, sections};

const NON_CONTIGUOUS: u64 = 1 << 44;
pub(super) const POINTER_BYTES: usize = size_of::<usize>();
/// The planner numbers a construct's items with 32 bits.
const MAX_ITEMS: usize = 1 << 31;
/// One component is at most a pointer, its object and their attachment.
const ITEMS_OF_COMPONENT: usize = 3;

pub(super) type Mapper = unsafe extern "C" fn(&mut Expansion<'_>, usize, usize, usize, u64, usize);

/// The arrays of a construct, each with `count` elements. The last two may be null.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Arrays {
    pub bases: *mut usize,
    pub begins: *const usize,
    pub sizes: *const usize,
    pub types: *const u64,
    pub names: *const usize,
    pub mappers: *const Option<Mapper>,
}

/// One element of each array.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    pub base: usize,
    pub begin: usize,
    pub bytes: usize,
    pub bits: u64,
    pub name: Label,
    pub position: u32,
}

impl Argument {
    #[inline(always)]
    pub fn map_type(&self) -> MapType {
        MapType(self.bits as u16)
    }

    /// The position of the struct that it is a member of.
    pub fn parent(&self) -> Option<usize> {
        ((self.bits >> 48) as usize).checked_sub(1)
    }

    fn is_capture(&self) -> bool {
        let both = MapType::LITERAL | MapType::POINTER_AND_OBJECT;
        self.map_type().only(both) == both
    }

    pub fn is_strided(&self) -> bool {
        self.bits & NON_CONTIGUOUS != 0
    }

    #[inline(always)]
    pub fn item(&self, role: Role) -> Item {
        let Self { base, begin, bytes, name, position, .. } = *self;
        Item {
            begin,
            bytes,
            base,
            pointer: 0,
            name,
            argument: position,
            map_type: self.map_type(),
            role,
        }
    }

    /// For an argument whose base is the address of a pointer.
    #[inline(always)]
    pub unsafe fn item_through_pointer(&self, role: Role) -> Item {
        // SAFETY: the compiler passes the address of the user's pointer.
        let base = unsafe { (self.base as *const usize).read_unaligned() };
        Item { base, pointer: self.base, ..self.item(role) }
    }
}

impl Arrays {
    /// # Safety
    /// The arrays have an element at this position.
    #[inline(always)]
    pub unsafe fn argument(&self, position: usize) -> Argument {
        // SAFETY: the caller's promise.
        unsafe {
            Argument {
                base: *self.bases.add(position),
                begin: *self.begins.add(position),
                bytes: *self.sizes.add(position),
                bits: *self.types.add(position),
                name: Label(if self.names.is_null() { 0 } else { *self.names.add(position) }),
                position: position as u32,
            }
        }
    }

    /// # Safety
    /// The arrays are as the compiler made them, with `count` elements.
    #[inline(always)]
    pub unsafe fn plain(&self, count: usize) -> Option<Plain> {
        let is_plain = self.mappers.is_null() && !davit_omp::attaches_always();
        is_plain.then_some(Plain { arrays: *self, count })
    }

    /// Adds the items that the arrays stand for.
    ///
    /// # Safety
    /// The arrays are as the compiler made them, with `count` elements.
    #[inline(always)]
    pub unsafe fn decode(&self, count: usize, kind: ConstructKind, site: Site, list: &mut List) {
        // SAFETY: the caller's promise.
        unsafe {
            for position in 0..count {
                let mut argument = self.argument(position);
                if argument.map_type().has(MapType::PRESENT)
                    && self.is_descriptor_part(count, &argument)
                {
                    argument.bits &= !u64::from(MapType::PRESENT.0);
                }
                let mapper =
                    if self.mappers.is_null() { None } else { *self.mappers.add(position) };
                if kind == ConstructKind::Update && argument.is_strided() {
                    let section = sections::decode(self, count, position, site);
                    match mapper {
                        Some(mapper) => {
                            expand_rows(mapper, &argument, site, &section, &mut list.items)
                        }
                        None => list.sections.push(section),
                    }
                } else if let Some(mapper) = mapper {
                    expand(mapper, &argument, kind, site, &mut list.items);
                } else if argument.is_capture() {
                    list.items.extend(captures::decode(self, count, &argument));
                } else {
                    if kind != ConstructKind::Region && self.spans_members(count, &argument) {
                        argument.bits |= u64::from(MapType::MEMBERS.0);
                    }
                    push(&argument, kind, &mut list.items);
                }
            }
        }
    }

    /// Whether an argument is the one that the compiler adds around the named members of a struct.
    ///
    /// # Safety
    /// The arrays have `count` elements.
    #[inline(always)]
    unsafe fn spans_members(&self, count: usize, argument: &Argument) -> bool {
        let position = argument.position as usize;
        !argument.map_type().has(MapType::TO | MapType::FROM | MapType::POINTER_AND_OBJECT)
            && position + 1 < count
            // SAFETY: the position is below `count`.
            && unsafe { self.argument(position + 1) }.parent() == Some(position)
    }

    /// Whether an argument is a piece of a Fortran descriptor whose data follows. flang repeats the
    /// data's modifiers on these, though a dummy argument's descriptor is new in every call.
    #[cold]
    unsafe fn is_descriptor_part(&self, count: usize, argument: &Argument) -> bool {
        let is_data = |other: &Argument| other.map_type().has(MapType::POINTER_AND_OBJECT);
        // SAFETY: the caller's promise.
        unsafe {
            let later = (argument.position as usize..count).map(|position| self.argument(position));
            let parent = argument.parent().filter(|&parent| parent < count);
            parent.is_some_and(|parent| !self.argument(parent).map_type().has(MapType::PRESENT))
                && !is_data(argument)
                && later.take_while(|other| other.parent() == parent).any(|other| is_data(&other))
        }
    }

    /// Stores the device address that an item asked for.
    ///
    /// # Safety
    /// The item came from these arrays, and those before it have had their turn.
    pub unsafe fn give_back(&self, item: &Item, mut address: usize) {
        let position = item.argument as usize;
        // SAFETY: the caller's promise; the compiler makes `bases` writable for the results.
        unsafe {
            // flang asks for a descriptor's first word and then its data, and takes the second
            // answer for the address of the descriptor too.
            let before = position.checked_sub(1).map(|before| self.argument(before));
            if let Some(slot) = before.filter(|slot| slot.map_type().has(MapType::RETURN))
                && slot.parent().is_some()
                && (slot.begin, slot.bytes) == (item.pointer, POINTER_BYTES)
            {
                address = slot.base;
            }
            *self.bases.add(position) = address;
        }
    }
}

/// Arrays with no mappers.
pub(super) struct Plain {
    arrays: Arrays,
    count: usize,
}

impl Plain {
    #[inline(always)]
    fn argument(&self, position: usize) -> Argument {
        assert!(position < self.count);
        // SAFETY: `Arrays::plain` was promised this many elements.
        unsafe { self.arrays.argument(position) }
    }
}

impl PlainList for Plain {
    #[inline(always)]
    fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    fn item(&self, position: usize) -> Item {
        self.argument(position).item(Role::Map)
    }

    #[inline(always)]
    fn object(&self, position: usize) -> Item {
        let argument = self.argument(position);
        assert!(argument.map_type().has(MapType::POINTER_AND_OBJECT));
        // SAFETY: with this type, the compiler passes the address of a pointer as the base.
        unsafe { argument.item_through_pointer(Role::Map) }
    }

    #[inline(never)]
    fn waives_present(&self, position: usize) -> bool {
        // SAFETY: `Arrays::plain` was promised this many elements.
        unsafe { self.arrays.is_descriptor_part(self.count, &self.argument(position)) }
    }
}

#[inline(always)]
unsafe fn push(argument: &Argument, kind: ConstructKind, items: &mut Vec<Item>) {
    const SPECIAL: MapType = MapType(
        MapType::POINTER_AND_OBJECT.0
            | MapType::RETURN.0
            | MapType::PRIVATE.0
            | MapType::LITERAL.0
            | MapType::ATTACH.0,
    );
    let is_entering = matches!(kind, ConstructKind::Region | ConstructKind::Enter);
    // SAFETY: the caller's promise.
    unsafe {
        match argument.map_type().only(SPECIAL) {
            MapType::NONE => items.push(argument.item(Role::Map)),
            MapType::LITERAL => items.push(argument.item(Role::Literal)),
            MapType::ATTACH if is_entering => {
                let mut item = argument.item_through_pointer(Role::Attach);
                if davit_omp::attaches_always() {
                    item.map_type = item.map_type | MapType::ALWAYS;
                }
                items.push(item);
            }
            MapType::ATTACH => {}
            _ => push_special(argument, kind, items),
        }
    }
}

unsafe fn push_special(argument: &Argument, kind: ConstructKind, items: &mut Vec<Item>) {
    let has = |bits| argument.map_type().has(bits);
    let is_entering = matches!(kind, ConstructKind::Region | ConstructKind::Enter);
    // `use_device_ptr` and `use_device_addr` only translate; they leave the counts alone.
    let role = if has(MapType::RETURN) && argument.bytes == 0 { Role::Lookup } else { Role::Map };
    // SAFETY: with these types, the compiler passes the address of a pointer as the base.
    unsafe {
        if has(MapType::LITERAL) {
            items.push(argument.item(Role::Literal));
        } else if has(MapType::PRIVATE) {
            if kind == ConstructKind::Region && has(MapType::ATTACH) {
                items.push(argument.item_through_pointer(Role::PrivatePointer));
            } else if kind == ConstructKind::Region {
                items.push(argument.item(Role::Private));
            }
        } else if !has(MapType::POINTER_AND_OBJECT) || kind == ConstructKind::Update {
            items.push(argument.item(role));
        } else {
            // On the way out the pointer's value plays no part, and its storage may be freed.
            let pointer = argument.base;
            let object = if is_entering {
                argument.item_through_pointer(role)
            } else {
                Item { pointer, ..argument.item(role) }
            };
            let holds_pointer =
                |item: &Item| item.role == Role::Map && (item.begin..item.end()).contains(&pointer);
            if !items.iter().rev().take(2).any(holds_pointer) {
                let map_type =
                    object.map_type.only(MapType::DELETE | MapType::HOLD | MapType::CLOSE);
                items.push(Item {
                    begin: pointer,
                    bytes: POINTER_BYTES,
                    base: pointer,
                    pointer: 0,
                    map_type,
                    role: Role::Holder,
                    ..object
                });
            }
            items.push(object);
            let map_type = MapType::POINTER_AND_OBJECT;
            items.extend(is_entering.then_some(Item {
                bytes: POINTER_BYTES,
                map_type,
                role: Role::Attach,
                ..object
            }));
        }
    }
}

/// The handle that a mapper adds its components to.
pub(super) struct Expansion<'a> {
    outer: &'a Argument,
    kind: ConstructKind,
    site: Site,
    items: &'a mut Vec<Item>,
    components: i64,
    /// The storage that the first component maps: the whole array, if it is one.
    covered: Range<usize>,
}

#[inline(never)]
unsafe fn expand(
    mapper: Mapper,
    outer: &Argument,
    kind: ConstructKind,
    site: Site,
    items: &mut Vec<Item>,
) {
    let Argument { base, begin, bytes, bits, name, .. } = *outer;
    let map_type = outer.map_type();
    // SAFETY: the compiler made the mapper for this argument.
    unsafe {
        if bytes == 0 || bytes > isize::MAX as usize {
            // There is no element to apply it to, or the planner will refuse the size.
            return push(outer, kind, items);
        }
        // On the way out, the storage may have been freed.
        if kind != ConstructKind::Exit {
            davit_omp::check_extent(&outer.item(Role::Map), site);
        }
        mapper(
            &mut Expansion { outer, kind, site, items, components: 0, covered: 0..0 },
            base,
            begin,
            bytes,
            bits,
            name.0,
        );
        if map_type.has(MapType::PARAMETER | MapType::RETURN) && kind != ConstructKind::Exit {
            let through_pointer = map_type.has(MapType::POINTER_AND_OBJECT);
            let item = if through_pointer {
                outer.item_through_pointer(Role::Lookup)
            } else {
                outer.item(Role::Lookup)
            };
            items.push(Item {
                map_type: map_type.only(MapType::PARAMETER | MapType::RETURN),
                ..item
            });
        }
    }
}

#[inline(never)]
unsafe fn expand_rows(
    mapper: Mapper,
    outer: &Argument,
    site: Site,
    section: &Section,
    items: &mut Vec<Item>,
) {
    davit_omp::check_extent(&section.whole(), site);
    for row in section.rows() {
        let (base, begin, bytes) = (row.begin, row.begin, row.bytes);
        let row = Argument { base, begin, bytes, bits: outer.bits & !NON_CONTIGUOUS, ..*outer };
        // SAFETY: a row is an array of the mapper's type.
        unsafe { expand(mapper, &row, ConstructKind::Update, site, items) };
    }
}

impl Expansion<'_> {
    #[cold]
    fn grow(&mut self) {
        let count = self.items.len();
        let cause = if count + ITEMS_OF_COMPONENT > MAX_ITEMS {
            format!("the limit of a construct is {MAX_ITEMS}")
        } else if davit_hal::heap::reserve(self.items, ITEMS_OF_COMPONENT, "items").is_err() {
            "the host has no memory for more".into()
        } else {
            return;
        };
        let name = self.outer.name.text().map_or("a list item".into(), |name| format!("`{name}`"));
        let what = format!("the mapper of {name} has given {count} items, and {cause}");
        davit_omp::refuse(what, "map the array in parts, or without a mapper", self.site)
    }

    /// Whether a component only allocates what an earlier one has, as one for each element does.
    fn is_redundant(&mut self, map_type: MapType, begin: usize, bytes: usize) -> bool {
        let end = begin.wrapping_add(bytes);
        if self.components == 1 {
            self.covered = begin..end;
            return false;
        }
        let only_allocates = map_type.without(self.outer.map_type()) == MapType::NONE
            && !map_type.has(MapType::TO | MapType::FROM | MapType::POINTER_AND_OBJECT);
        only_allocates && self.covered.start <= begin && end <= self.covered.end
    }

    /// Mappers pass on only `to` and `from`, so the clause's modifiers are added here. They also
    /// mark whole arrays implicit, which would let an extension through unseen.
    fn component_type(&self, own: MapType, begin: usize) -> MapType {
        let mut inherited = MapType::ALWAYS | MapType::DELETE | MapType::CLOSE | MapType::HOLD;
        if begin.wrapping_sub(self.outer.begin) < self.outer.bytes {
            inherited = inherited | MapType::PRESENT | MapType::IMPLICIT;
        }
        own.without(MapType::PARAMETER | MapType::RETURN | MapType::IMPLICIT)
            | self.outer.map_type().only(inherited)
    }
}

entry_points! {
    fn __tgt_mapper_num_components(expansion: &Expansion<'_>) -> i64 {
        expansion.components
    }

    fn __tgt_push_mapper_component(expansion: &mut Expansion<'_>, base: usize, begin: usize, bytes: usize, bits: u64, name: usize) {
        // Membership is found by address, so the 16-bit parent index may overflow freely.
        let bits = expansion.component_type(MapType(bits as u16), begin).0.into();
        let name = if name == 0 { expansion.outer.name } else { Label(name) };
        expansion.components += 1;
        if expansion.is_redundant(MapType(bits as u16), begin, bytes) {
            return;
        }
        if expansion.items.len() + ITEMS_OF_COMPONENT > expansion.items.capacity().min(MAX_ITEMS) {
            expansion.grow();
        }
        // SAFETY: the component is the one that the compiler's mapper describes.
        unsafe { push(&Argument { base, begin, bytes, bits, name, ..*expansion.outer }, expansion.kind, expansion.items) };
    }
}
