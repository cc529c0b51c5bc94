//! The list items by which one directive names all the memory of a family.

use std::collections::BTreeMap;

use davit_profile::Activity;

use super::families::Buffers;
use super::report::Variable;
use super::waste::{array_of, is_fortran, whole};

pub struct MapList<'a> {
    pub items: Vec<String>,
    /// The costliest construct that has names. The items are in the words of its function.
    pub home: &'a Activity,
    /// Whether the family has other names or sections than these.
    pub has_others: bool,
    /// Whether an item stands for all of an array, which no section that the program names covers.
    is_widened: bool,
    buffers: usize,
}

impl<'a> MapList<'a> {
    /// The largest section of each array. `None` if nothing in the family has a name.
    pub fn of(family: &[&'a Variable]) -> Option<Self> {
        let (buffers, named) = (
            Buffers::of(family.iter().copied()),
            family.iter().copied().filter(|it| it.is_named()),
        );
        let home = &named.clone().next()?.construct;
        let mut largest = BTreeMap::<_, &Variable>::new();
        for it in named.filter(|it| {
            (&it.construct.file, &it.construct.function) == (&home.file, &home.function)
        }) {
            let known = largest.entry(array_of(&it.name)).or_insert(it);
            *known = if it.bytes > known.bytes { it } else { known };
        }
        let mut is_widened = false;
        let item = |it: &&Variable| {
            // Names that take turns may map different sections, and each buffer must then have the largest.
            let own = buffers.under(it);
            let turns = (largest.values()).filter(|other| {
                own.len() > 1 && other.bytes > it.bytes && buffers.under(other) == own
            });
            let widest = turns.max_by_key(|other| other.bytes).unwrap_or(it);
            let section = &widest.name[array_of(&widest.name).len()..];
            if section.is_empty() || buffers.are_covered_by(widest) {
                return format!("{}{section}", array_of(&it.name));
            }
            is_widened = true;
            whole(&it.name, home)
        };
        let items: Vec<_> = largest.values().map(item).collect();
        let has_others = family.iter().any(|it| !items.contains(&it.name));
        Some(Self { items, home, has_others, is_widened, buffers: buffers.count() })
    }

    /// What the reader must do about the items, a sentence at a time.
    pub fn remarks(&self) -> Vec<String> {
        let (Self { items, is_widened, buffers, .. }, function) = (self, &self.home.function);
        // flang's functions have their mangled names, and the main program's is this.
        let is_main = function == "main" || function.ends_with("QQmain");
        let remarks = [
            (
                items.len() > 1,
                "these names take turns with the same memory, so map them all".into(),
            ),
            (
                *is_widened && !is_fortran(self.home),
                "`length` must cover every section that is used".into(),
            ),
            (
                *buffers > items.len() && !is_widened,
                format!("it stands for at least {buffers} buffers, so map each of them"),
            ),
            (!is_main, "if the loop is in a caller, use its names for the same memory".into()),
        ];
        remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)).collect()
    }
}
