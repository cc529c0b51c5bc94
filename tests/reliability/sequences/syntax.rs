//! What a generated sequence consists of. Storage is counted in cells, each of which is one
//! element or member and holds one letter in all its bytes, or a pointer.

use std::collections::BTreeSet;
use std::ops::Range;

pub const DEVICES: usize = 3;
/// The executable, which is module 0, and two shared libraries. The last defines the globals.
pub const MODULES: usize = 3;
pub const ARRAY_CELLS: usize = 8;
/// A record is `struct { T x, y[3]; U *p; T z; }`.
pub const RECORD_CELLS: usize = 6;
pub const RECORD_POINTER: usize = 4;

#[derive(Clone)]
pub struct Sequence {
    pub seed: u64,
    pub objects: Vec<Object>,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Object {
    pub storage: Storage,
    pub shape: Shape,
    /// The bytes of each cell that is no pointer.
    pub width: usize,
    /// For a pointer, the index of its target: it points this many cells before that.
    pub distance: isize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Stack,
    /// Reached only through pointers. It starts this many bytes before a multiple of 1 MiB.
    Heap(usize),
    /// `declare target enter`.
    Declared,
    /// `declare target link`.
    Linked,
}

#[derive(Clone)]
pub enum Shape {
    Array,
    Pointer(Place),
    /// One record for each target, and the clauses of their mapper as they apply to the first.
    Records {
        targets: Vec<Place>,
        mapper: Vec<Clause>,
    },
}

impl Object {
    pub fn cells(&self) -> usize {
        match &self.shape {
            Shape::Array => ARRAY_CELLS,
            Shape::Pointer(_) => 1,
            Shape::Records { targets, .. } => RECORD_CELLS * targets.len(),
        }
    }

    /// Where a cell points, if it is a pointer. That never changes on the host.
    pub fn target(&self, cell: usize) -> Option<Place> {
        match &self.shape {
            Shape::Array => None,
            Shape::Pointer(target) => Some(*target),
            Shape::Records { targets, .. } => {
                (cell % RECORD_CELLS == RECORD_POINTER).then(|| targets[cell / RECORD_CELLS])
            }
        }
    }

    pub fn is_one_record(&self) -> bool {
        self.cells() == RECORD_CELLS
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub object: usize,
    pub cell: usize,
}

/// A list item.
#[derive(Clone)]
pub struct Item {
    /// Its base pointer.
    pub via: Option<Place>,
    pub object: usize,
    pub cells: Range<usize>,
    pub stride: usize,
}

impl Item {
    pub fn direct(object: usize, cells: Range<usize>) -> Self {
        Self { via: None, object, cells, stride: 1 }
    }

    /// The variable that its text starts with.
    pub fn variable(&self) -> usize {
        self.via.map_or(self.object, |pointer| pointer.object)
    }
}

/// A `map`, `to` or `from` clause with one item.
#[derive(Clone)]
pub struct Clause {
    pub item: Item,
    pub modes: Modes,
}

#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub to: bool,
    pub from: bool,
    pub delete: bool,
    pub always: bool,
    pub present: bool,
    pub hold: bool,
    pub mapper: bool,
}

/// A read or a write of one cell.
#[derive(Clone)]
pub struct Access {
    pub item: Item,
    pub is_write: bool,
}

#[derive(Clone)]
pub struct Directive {
    pub kind: Kind,
    pub device: usize,
    pub clauses: Vec<Clause>,
    /// In a library it is a function, which takes pointers by value and other locals by reference.
    pub module: usize,
}

impl Directive {
    /// The variables that it names.
    pub fn variables(&self) -> BTreeSet<usize> {
        let (body, special) = match &self.kind {
            Kind::Target { body, special, .. } => (&body[..], special.map(|it| it.1)),
            _ => (&[][..], None),
        };
        let items = self.clauses.iter().map(|it| &it.item).chain(body.iter().map(|it| &it.item));
        items.map(Item::variable).chain(special).collect()
    }
}

#[derive(Clone)]
pub enum Kind {
    Enter,
    Exit,
    Update,
    /// The start of `target data`.
    Data,
    Target {
        body: Vec<Access>,
        special: Option<(Passing, usize)>,
        lambda: Option<Lambda>,
    },
}

/// How a region gets the lambda that is its body. That captures pointers by value, and other
/// variables by reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lambda {
    Implicit,
    Mapped,
    Firstprivate,
}

/// How a region gets one variable, other than by a map.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Firstprivate,
    /// The maps are on a `target data` with `use_device_ptr`, around the region.
    DevicePointer,
    /// The same with `use_device_addr`.
    DeviceAddress,
}

#[derive(Clone)]
pub enum Action {
    Directive(Directive),
    OnHost(Access),
}

/// All storage is checked after each of these.
#[derive(Clone)]
pub enum Step {
    /// Actions with no look at the table between them, since a look ends what a region has kept
    /// for its next round. If deferred, they have `nowait` and depend on what they touch.
    Run { actions: Vec<Action>, rounds: usize, is_deferred: bool },
    /// The end of the innermost `target data`.
    Close,
}

impl Step {
    pub fn once(action: Action) -> Self {
        Self::Run { actions: vec![action], rounds: 1, is_deferred: false }
    }

    pub fn opens(&self) -> bool {
        let Self::Run { actions, .. } = self else { return false };
        matches!(actions[..], [Action::Directive(Directive { kind: Kind::Data, .. })])
    }
}
