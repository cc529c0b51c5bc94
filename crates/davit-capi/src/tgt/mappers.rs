//! User-defined mappers: calling the function that the compiler made for one, and taking the
//! components that it pushes.

use std::ops::Range;

use davit_llvm::map::MapWord;
use davit_omp::{ConstructKind, Item, Label, MapType, Role, Section, Site};

use super::arrays::{Argument, Arrays};
use super::{entry_points, items};

/// The planner numbers a construct's items with 32 bits.
const MAX_ITEMS: usize = 1 << 31;

/// Takes a handle, and an argument's base, begin, size, map type and name.
type Function = unsafe extern "C" fn(&mut Expansion<'_>, usize, usize, usize, MapWord, usize);

/// An argument that has a mapper, in the construct that lists it.
pub(super) struct Mapped<'a> {
    function: Function,
    argument: &'a Argument,
    kind: ConstructKind,
    site: Site,
}

impl<'a> Mapped<'a> {
    /// `None` if this argument of the arrays has no mapper.
    #[inline(always)]
    pub fn of(
        arrays: &Arrays,
        argument: &'a Argument,
        kind: ConstructKind,
        site: Site,
    ) -> Option<Self> {
        let address = arrays.mapper(argument.position as usize);
        // SAFETY: each element of the compiler's array of mappers is null or such a function.
        let function = unsafe { std::mem::transmute::<usize, Option<Function>>(address) }?;
        Some(Self { function, argument, kind, site })
    }

    /// Adds the items of a contiguous argument.
    #[inline(never)]
    pub fn expand(&self, items: &mut Vec<Item>) {
        let Self { function, argument: outer, kind, site } = *self;
        let Argument { base, begin, bytes, word, name, .. } = *outer;
        if bytes == 0 || bytes > isize::MAX as usize {
            // There is no element to apply it to, or the planner will refuse the size.
            return items::push(outer, kind, items);
        }
        // On exit, the storage may have been freed.
        if kind != ConstructKind::Exit {
            davit_omp::check_extent(&outer.item(Role::Map), site);
        }
        let (components, covered, run) = (0, 0..0, None);
        let (first, gaps) = (items.len(), Gaps::default());
        let expansion = &mut Expansion { outer, kind, site, items, components, covered, run, gaps };
        // SAFETY: the compiler made the function for an array of this argument's type.
        unsafe { function(expansion, base, begin, bytes, word, name.0) };
        if kind == ConstructKind::Enter {
            expansion.mark_gaps(first);
        }

        // The components do not say which of them the kernel or the program wants the address of.
        let map_type = outer.map_type().only(MapType::PARAMETER | MapType::RETURN);
        if !map_type.is_empty() && kind != ConstructKind::Exit {
            let item = if outer.map_type().has(MapType::POINTER_AND_OBJECT) {
                // SAFETY: the type has `POINTER_AND_OBJECT`, and this is no exit.
                unsafe { outer.item_through_pointer(Role::Lookup) }
            } else {
                outer.item(Role::Lookup)
            };
            items.push(Item { map_type, ..item });
        }
    }

    /// Adds the items of a strided argument, whose elements are those of `section`.
    #[inline(never)]
    pub fn expand_rows(&self, section: &Section, items: &mut Vec<Item>) {
        davit_omp::check_extent(&section.whole(), self.site);
        let word = self.argument.word.contiguous();
        for row in section.rows() {
            let (base, begin, bytes) = (row.begin, row.begin, row.bytes);
            let argument = &Argument { base, begin, bytes, word, ..*self.argument };
            Mapped { argument, ..*self }.expand(items);
        }
    }
}

/// The handle that a mapper pushes its components to.
struct Expansion<'a> {
    /// The argument that has the mapper.
    outer: &'a Argument,
    kind: ConstructKind,
    site: Site,
    items: &'a mut Vec<Item>,
    components: i64,
    /// The storage that the first component maps: the whole array, if the argument is one.
    covered: Range<usize>,
    /// The position of the latest item that lies in that storage, which the next may continue.
    run: Option<usize>,
    gaps: Gaps,
}

/// What tells which parts of the covered storage a mapper leaves out. Before a struct's members it
/// pushes a *span* around them, which looks like a member that is only allocated, except that the next
/// component lies within it.
#[derive(Default)]
struct Gaps {
    /// The latest component, if it may be a span.
    undecided: Option<Argument>,
    /// Whether the first component is a span, or the whole of an array.
    is_first_a_cover: bool,
    is_array: bool,
}

impl Expansion<'_> {
    /// Makes room for one more component, or ends the program.
    #[cold]
    fn grow(&mut self) {
        let (count, more) = (self.items.len(), items::MAX_PER_ARGUMENT);
        let cause = if count + more > MAX_ITEMS {
            format!("the limit of a construct is {MAX_ITEMS}")
        } else if davit_hal::heap::reserve(self.items, more, "items").is_err() {
            "the host has no memory for more".into()
        } else {
            return;
        };
        let name = self.outer.name.text().map_or("a list item".into(), |name| format!("`{name}`"));
        let what = format!("the mapper of {name} has given {count} items, and {cause}");
        davit_omp::refuse(what, "map the array in parts, or without a mapper", self.site)
    }

    /// Whether a component only allocates what the first one has. A mapper pushes such a component for
    /// each element of an array.
    fn is_redundant(&mut self, map_type: MapType, begin: usize, bytes: usize) -> bool {
        let end = begin.wrapping_add(bytes);
        if self.components == 1 {
            self.covered = begin..end;
            return false;
        }
        let only_allocates = self.outer.map_type().contains(map_type)
            && !map_type.has(MapType::TO | MapType::FROM | MapType::POINTER_AND_OBJECT);
        only_allocates && self.covered.start <= begin && end <= self.covered.end
    }

    /// Takes a component of `enter data` or `target data`, whose gaps outlast the construct. Of those
    /// that are redundant it drops only the spans. A mapper marks its array as implicit.
    fn take_with_gaps(&mut self, component: Argument, is_redundant: bool, is_array: bool) {
        let gaps = &mut self.gaps;
        if self.components == 1 {
            gaps.is_array = is_array;
            return self.push(&component);
        }
        // What a member points to may come before the members.
        if !self.covered.contains(&component.begin) {
            return self.push(&component);
        }
        let holds_it = |span: &Argument| component.begin.wrapping_sub(span.begin) < span.bytes;
        let follows_span = match gaps.undecided.take() {
            Some(before) if holds_it(&before) => true,
            Some(member) => {
                self.push(&member);
                false
            }
            None => !std::mem::replace(&mut gaps.is_first_a_cover, true) && !gaps.is_array,
        };
        if is_redundant && !follows_span {
            self.gaps.undecided = Some(component);
        } else {
            self.push(&component);
        }
    }

    /// Has the table note the gaps, so that copying the whole back leaves them alone. `first` is the
    /// position of the first component's item.
    fn mark_gaps(&mut self, first: usize) {
        if let Some(member) = self.gaps.undecided.take() {
            self.push(&member);
        }
        let is_whole = |item: &Item| (item.begin..item.end()) == self.covered;
        let is_filled = self.run.is_some_and(|run| is_whole(&self.items[run]));
        if let Some(cover) = self.items.get_mut(first).filter(|it| is_whole(it))
            && self.gaps.is_first_a_cover
            && !cover.map_type.has(MapType::TO | MapType::FROM)
            && !is_filled
        {
            cover.map_type |= MapType::MEMBERS;
        }
    }

    /// Adds a component's items. Elements that follow one another in the array become one item, and so
    /// one copy.
    fn push(&mut self, component: &Argument) {
        if self.items.len() + items::MAX_PER_ARGUMENT > self.items.capacity().min(MAX_ITEMS) {
            self.grow();
        }
        let Argument { begin, bytes, name, .. } = *component;
        let (map_type, end) = (component.map_type(), begin.wrapping_add(bytes));
        // With other modifiers or directives, the elements could be in different mappings.
        let plain = MapType::TO | MapType::FROM | MapType::ALWAYS;
        let is_element = self.components > 1
            && items::is_entering(self.kind)
            && plain.contains(map_type)
            && (self.covered.start <= begin && begin < end && end <= self.covered.end);
        let run = self.run.map(|run| &mut self.items[run]);
        let mapped = run.as_ref().map_or(0..0, |run| run.begin..run.end());
        if is_element {
            let continues =
                |run: &&mut Item| (run.end(), run.map_type, run.name) == (begin, map_type, name);
            if let Some(run) = run.filter(continues) {
                run.bytes += bytes;
                return;
            }
            self.run = Some(self.items.len());
        }
        items::push_after(mapped, component, self.kind, self.items);
    }

    /// Mappers pass on only `to` and `from`, so the clause's modifiers are added here. They also
    /// mark whole arrays implicit, which would let the extension of a mapping go unreported.
    fn component_type(&self, own: MapType, begin: usize) -> MapType {
        let mut inherited = MapType::ALWAYS | MapType::DELETE | MapType::CLOSE | MapType::HOLD;
        if begin.wrapping_sub(self.outer.begin) < self.outer.bytes {
            inherited |= MapType::PRESENT | MapType::IMPLICIT;
        }
        own.without(MapType::PARAMETER | MapType::RETURN | MapType::IMPLICIT)
            | self.outer.map_type().only(inherited)
    }
}

entry_points! {
    fn __tgt_mapper_num_components(expansion: &Expansion<'_>) -> i64 {
        expansion.components
    }

    fn __tgt_push_mapper_component(expansion: &mut Expansion<'_>, base: usize, begin: usize, bytes: usize, word: MapWord, name: usize) {
        // Membership of a struct is found by address, so `MEMBER_OF` is dropped, and its 16 bits may overflow.
        let map_type = expansion.component_type(word.map_type(), begin);
        let name = if name == 0 { expansion.outer.name } else { Label(name) };
        expansion.components += 1;
        let component = Argument { base, begin, bytes, word: MapWord::of(map_type), name, ..*expansion.outer };
        let is_redundant = expansion.is_redundant(map_type, begin, bytes);
        if expansion.kind == ConstructKind::Enter {
            expansion.take_with_gaps(component, is_redundant, word.map_type().has(MapType::IMPLICIT));
        } else if !is_redundant {
            expansion.push(&component);
        }
    }
}
