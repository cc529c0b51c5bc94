//! Turning a construct's arrays into the list of items that the planner takes, and giving the
//! program its results.

use davit_omp::{ConstructKind, Item, List, MapType, RawList, Role, Site};

use super::arrays::{Argument, Arrays};
use super::mappers::Mapped;
use super::{captures, flang, items, sections};

/// Adds the items that the arrays stand for.
#[inline(always)]
pub(super) fn decode(arrays: &Arrays, kind: ConstructKind, site: Site, list: &mut List) {
    for position in 0..arrays.count() {
        let mut argument = arrays.argument(position);
        if argument.map_type().has(MapType::PRESENT) && flang::waives_present(arrays, &argument) {
            argument.word.set(MapType::PRESENT, false);
        }
        let mapped = Mapped::of(arrays, &argument, kind, site);
        if kind == ConstructKind::Update && argument.word.is_strided() {
            let section = sections::decode(arrays, position, site);
            match mapped {
                Some(mapped) => mapped.expand_rows(&section, &mut list.items),
                None => list.sections.push(section),
            }
        } else if let Some(mapped) = mapped {
            mapped.expand(&mut list.items);
        } else if captures::is_capture(&argument) {
            list.items.extend(captures::decode(arrays, &argument));
        } else {
            if kind != ConstructKind::Region && spans_members(arrays, &argument) {
                argument.word.set(MapType::MEMBERS, true);
            }
            items::push(&argument, kind, &mut list.items);
        }
    }
}

/// Whether an argument is the one that the compiler adds around the named members of a struct.
#[inline(always)]
fn spans_members(arrays: &Arrays, argument: &Argument) -> bool {
    let position = argument.position as usize;
    !argument.map_type().has(MapType::TO | MapType::FROM | MapType::POINTER_AND_OBJECT)
        && position + 1 < arrays.count()
        && arrays.argument(position + 1).word.parent() == Some(position)
}

/// Stores the device address that an item asked for. Call it in the order of the items.
pub(super) fn give_back(arrays: &Arrays, item: &Item, address: usize) {
    let address = flang::descriptor_result(arrays, item).unwrap_or(address);
    arrays.set_result(item.argument as usize, address);
}

/// The arrays as the fast path reads them, without making a list; `None` if it must not.
#[inline(always)]
pub(super) fn for_fast_path(arrays: &Arrays) -> Option<&impl RawList> {
    (!arrays.has_mappers() && !davit_omp::attaches_always()).then_some(arrays)
}

impl RawList for Arrays {
    #[inline(always)]
    fn count(&self) -> usize {
        self.count()
    }

    #[inline(always)]
    fn item(&self, position: usize) -> Item {
        self.argument(position).item(Role::Map)
    }

    #[inline(always)]
    fn object(&self, position: usize) -> Item {
        let argument = self.argument(position);
        assert!(argument.map_type().has(MapType::POINTER_AND_OBJECT));
        // SAFETY: the type has `POINTER_AND_OBJECT`, and the fast path reads its list on entry.
        unsafe { argument.item_through_pointer(Role::Map) }
    }

    #[inline(never)]
    fn waives_present(&self, position: usize) -> bool {
        flang::waives_present(self, &self.argument(position))
    }
}
