//! The device data environments of OpenMP 5.2, cell by cell. It shares nothing with the runtime.
//!
//! A step gives `None` if it breaks a restriction, or if its outcome is unspecified. Four things
//! go beyond the specification, as docs/openmp.md does: overlapping items of one construct share
//! storage, the mapped members of a struct share a count, `ompx_hold` has a count of its own, and
//! `update` and `exit data` take what is mapped of a variable.

use std::collections::BTreeSet;
use std::ops::Range;

use super::syntax::*;

/// The first is a zero byte, with which static storage starts.
const LETTERS: &[u8] = b"0ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Undefined,
    Letter(u8),
    /// A pointer that device code cannot follow, but that is harmless to copy back.
    HostPointer,
    /// A pointer that is attached to the block of this number.
    Attached(usize),
    /// Between mapped members of a struct; it may be present or not.
    Gap,
}

/// Corresponding storage with one reference count.
#[derive(Clone)]
struct Block {
    number: usize,
    device: usize,
    object: usize,
    cells: Range<usize>,
    /// Where its extended address range starts.
    base: usize,
    /// If a pointer from far away may be its base instead, the variables of the items that made it.
    far_bases: Vec<usize>,
    /// By the cells of the whole object.
    values: Vec<Value>,
    count: usize,
    holds: usize,
}

const INFINITE: usize = usize::MAX / 2;

/// What a step did that is worth counting, or that some compiler or runtime is known to get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    AliasedItems,
    AlwaysOverAttachment,
    Attachment,
    AttachmentByPointeeAlone,
    Deferred,
    DeviceAddress,
    DevicePointer,
    ExitOfPointerAndPointee,
    ExtendedRange,
    FarBase,
    Firstprivate,
    GlobalOfLibrary,
    HeldAgainstExit,
    ImplicitPart,
    Lambda,
    LargeCopy,
    Library,
    Linked,
    Loop,
    Mapper,
    Members,
    PartlyMapped,
    Present,
    PresentPointeeOfMapped,
    ReadThroughAttachment,
    Strided,
}

#[derive(Clone)]
pub struct Model<'a> {
    objects: &'a [Object],
    host: Vec<Vec<Value>>,
    blocks: Vec<Block>,
    open: Vec<Directive>,
    blocks_made: usize,
    writes: usize,
    /// The letter of each access of the latest step, in order; `?` if it is undefined.
    pub letters: Vec<u8>,
    pub features: BTreeSet<Feature>,
}

/// A clause after mappers are applied, and the position of its block.
struct Part {
    item: Item,
    modes: Modes,
    is_implicit: bool,
    block: Option<usize>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Value {
    fn letter(self) -> u8 {
        match self {
            Self::Letter(letter) => letter,
            Self::Undefined => b'?',
            Self::HostPointer | Self::Attached(_) => b'*',
            Self::Gap => b'~',
        }
    }
}

impl<'a> Model<'a> {
    pub fn new(objects: &'a [Object]) -> Self {
        let (host, blocks, open, letters, features) = Default::default();
        let mut model =
            Self { objects, host, blocks, open, blocks_made: 0, writes: 0, letters, features };
        for (number, object) in objects.iter().enumerate() {
            let start = |cell| object.target(cell).map_or(model.fresh(), |_| Value::HostPointer);
            let values = (0..object.cells()).map(start).collect();
            model.host.push(values);
            for device in (0..DEVICES).filter(|_| object.storage == Storage::Declared) {
                let block = model.create(device, number, 0..object.cells(), 0);
                block.count = INFINITE;
                if matches!(object.shape, Shape::Array) {
                    block.values.fill(Value::Letter(LETTERS[0]));
                }
            }
        }
        model
    }

    /// The letters of an object on the host, then on each device, where `.` is not present.
    pub fn describe(&self, object: usize) -> Vec<String> {
        let on_host = self.host[object].iter().map(|value| value.letter() as char).collect();
        let on = |device| {
            let letter = |cell| match self.block_at(device, Place { object, cell }) {
                Some(block) => self.blocks[block].values[cell].letter() as char,
                None => '.',
            };
            (0..self.host[object].len()).map(letter).collect()
        };
        [on_host].into_iter().chain((0..DEVICES).map(on)).collect()
    }

    /// The ranges of an object that are present.
    pub fn present(&self, device: usize, object: usize) -> Vec<Range<usize>> {
        self.blocks_of(device, object).map(|block| self.blocks[block].cells.clone()).collect()
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn step(&mut self, step: &Step) -> Option<()> {
        self.letters.clear();
        let Step::Run { actions, rounds, is_deferred } = step else {
            let Directive { device, clauses, .. } = self.open.pop()?;
            let parts = self.parts(&clauses);
            return self.exit(device, parts);
        };
        self.note(Feature::Loop, *rounds > 1);
        self.note(Feature::Deferred, *is_deferred);
        (0..*rounds).flat_map(|_| actions).try_for_each(|action| match action {
            Action::Directive(directive) => {
                // clang leaves a strided item's shape in the frame that a deferred task outlives.
                let is_strided = directive.clauses.iter().any(|clause| clause.item.stride > 1);
                require(!(*is_deferred && is_strided && directive.module != 0))?;
                self.directive(directive)
            }
            Action::OnHost(access @ Access { item, .. }) => {
                let before = self.host[item.object][item.cells.start];
                self.host[item.object][item.cells.start] = self.access(access, before)?;
                Some(())
            }
        })
    }

    fn directive(&mut self, directive: &Directive) -> Option<()> {
        let Directive { kind, device, clauses, module } = directive;
        let mut parts = self.parts(clauses);
        let is_foreign = |variable: usize| match self.objects[variable].storage {
            Storage::Declared => *module != MODULES - 1,
            storage => storage == Storage::Linked,
        };
        let uses_foreign = directive.variables().into_iter().any(is_foreign);
        self.note(Feature::GlobalOfLibrary, uses_foreign && matches!(kind, Kind::Target { .. }));
        if *module != 0 {
            self.note(Feature::Library, true);
            for object in directive.variables().into_iter().filter(|&it| self.is_local_pointer(it))
            {
                // The library has only a copy of the pointer.
                let place = Place { object, cell: 0 };
                require(
                    self.block_at(*device, place).is_none()
                        && !self.names_pointer(&parts, Some(place)),
                )?;
            }
        }
        let has_both = parts.iter().any(|part| self.names_pointer(&parts, part.item.via));
        self.note(Feature::ExitOfPointerAndPointee, has_both && matches!(kind, Kind::Exit));
        if matches!(kind, Kind::Exit | Kind::Update) {
            parts = parts.into_iter().flat_map(|part| self.mapped_pieces(*device, part)).collect();
        }
        match kind {
            Kind::Enter => self.enter(*device, &mut parts),
            Kind::Exit => self.exit(*device, parts),
            Kind::Data => {
                self.open.push(directive.clone());
                self.enter(*device, &mut parts)
            }
            Kind::Update => {
                self.locate(*device, &mut parts)?;
                // Beside a member, clang stores a strided item's shape out of bounds.
                let is_record = |part: &Part| {
                    matches!(self.objects[part.item.variable()].shape, Shape::Records { .. })
                };
                require(
                    parts.iter().all(|it| it.item.stride == 1) || !parts.iter().any(is_record),
                )?;
                // The order of a directive's copies is unspecified.
                let clash = |a: &Part, b: &Part| {
                    let is_aliased =
                        a.item.object == b.item.object && overlap(&a.item.cells, &b.item.cells);
                    is_aliased && a.modes.to && b.modes.from
                };
                require(!parts.iter().any(|a| parts.iter().any(|b| clash(a, b))))?;
                parts.iter().try_for_each(|part| self.copy(part, part.modes.to, part.modes.from))
            }
            Kind::Target { body, special, lambda } => {
                self.target(*device, parts, body, *special, lambda.is_some())
            }
        }
    }

    /// Applies mappers. A map type decays to what both the mapper and the clause ask for.
    fn parts(&mut self, clauses: &[Clause]) -> Vec<Part> {
        let part = |item, modes| Part { item, modes, is_implicit: false, block: None };
        let mut parts = Vec::new();
        for Clause { item, modes } in clauses {
            self.note(Feature::Present, modes.present);
            let is_of_member = item.via.is_some_and(|via| self.objects[via.object].cells() > 1);
            let is_listed = |via: Place| clauses.iter().any(|it| it.item.object == via.object);
            let is_of_mapped = is_of_member || item.via.is_some_and(is_listed);
            self.note(Feature::PresentPointeeOfMapped, modes.present && is_of_mapped);
            self.note(Feature::Strided, item.stride > 1);
            let (true, Shape::Records { targets, mapper }) =
                (modes.mapper, &self.objects[item.object].shape)
            else {
                parts.push(part(item.clone(), *modes));
                continue;
            };
            self.note(Feature::Mapper, true);
            if item.cells.len() > RECORD_CELLS {
                parts.push(part(item.clone(), Modes { to: false, from: false, ..*modes }));
            }
            for first in item.cells.clone().step_by(RECORD_CELLS) {
                for Clause { item: inner, modes: own } in mapper {
                    let target = targets[first / RECORD_CELLS];
                    let via = inner.via.map(|via| Place { cell: via.cell + first, ..via });
                    let (object, shift) = match via {
                        Some(_) => (target.object, target.cell - targets[0].cell),
                        None => (item.object, first),
                    };
                    let cells = inner.cells.start + shift..inner.cells.end + shift;
                    let modes =
                        Modes { to: modes.to && own.to, from: modes.from && own.from, ..*modes };
                    parts.push(part(Item { via, object, cells, stride: 1 }, modes));
                }
            }
        }
        parts
    }

    /// A whole variable that is present only in part stands for those parts.
    fn mapped_pieces(&mut self, device: usize, part: Part) -> Vec<Part> {
        let (Item { object, cells, stride, via }, modes) = (&part.item, part.modes);
        let is_whole =
            via.is_none() && cells.len() == self.objects[*object].cells() && *stride == 1;
        let mut pieces = Vec::new();
        for Block { cells, values, .. } in
            self.blocks_of(device, *object).map(|it| &self.blocks[it])
        {
            let cells = Vec::from_iter(cells.clone().filter(|&cell| values[cell] != Value::Gap));
            let runs = cells.chunk_by(|cell, next| cell + 1 == *next);
            pieces.extend(runs.map(|run| Item::direct(*object, run[0]..run[0] + run.len())));
        }
        if !is_whole || modes.present || modes.mapper || pieces.iter().all(|it| it.cells == *cells)
        {
            return vec![part];
        }
        self.note(Feature::PartlyMapped, true);
        pieces
            .into_iter()
            .map(|item| Part { item, modes, is_implicit: false, block: None })
            .collect()
    }

    /// Finds what is present. An item is wholly present or not at all, unless it is implicit.
    fn locate(&mut self, device: usize, parts: &mut [Part]) -> Option<()> {
        for part in parts.iter_mut() {
            let Item { object, cells, .. } = &mut part.item;
            let all: Vec<_> = self.blocks_of(device, *object).collect();
            let mut met = all.iter().filter(|&&block| overlap(&self.blocks[block].cells, cells));
            part.block = met.next().copied();
            require(met.next().is_none())?;
            let Some(block) = part.block.map(|block| &self.blocks[block]) else {
                let has_present_sibling = self.objects[*object].is_one_record() && !all.is_empty();
                require(!part.modes.present && !has_present_sibling)?;
                continue;
            };
            let is_within = block.cells.start <= cells.start && cells.end <= block.cells.end;
            if part.is_implicit {
                *cells = block.cells.clone();
                self.note(Feature::ImplicitPart, !is_within);
            } else {
                require(is_within && !block.values[cells.clone()].contains(&Value::Gap))?;
            }
        }
        for (position, part) in parts.iter().enumerate() {
            let Item { via, object, cells, .. } = &part.item;
            self.note(Feature::Linked, self.objects[*object].storage == Storage::Linked);
            for other in parts[..position].iter().filter(|other| other.item.object == *object) {
                let is_shared = overlap(&other.item.cells, cells)
                    || part.block.is_some() && part.block == other.block;
                let is_array = matches!(self.objects[*object].shape, Shape::Array);
                self.note(Feature::AliasedItems, is_array && is_shared);
                self.note(Feature::Members, !is_array && !part.modes.mapper);
                // Which part of an implicit item is present must not depend on the others.
                require(part.block == other.block || !part.is_implicit)?;
            }
            // Whether a member is mapped just for being a base pointer differs between versions.
            if let Some(pointer) = via.filter(|_| !self.names_pointer(parts, *via)) {
                let is_present = self.device_value(device, pointer).is_some();
                require(is_present || self.is_local_pointer(pointer.object))?;
                self.note(Feature::AttachmentByPointeeAlone, is_present);
            }
        }
        Some(())
    }

    fn enter(&mut self, device: usize, parts: &mut [Part]) -> Option<()> {
        self.locate(device, parts)?;
        let first_new = self.blocks.len();
        while let Some(first) = parts.iter().position(|part| part.block.is_none()) {
            self.create_for(device, first, parts);
        }
        for (block, is_hold) in Self::references(parts) {
            let block = &mut self.blocks[block];
            *(if is_hold { &mut block.holds } else { &mut block.count }) += 1;
        }
        for part in parts.iter() {
            let is_due = part.block? >= first_new || part.modes.always;
            let values = &self.blocks[part.block?].values[part.item.cells.clone()];
            let has_pointer =
                values.iter().any(|it| matches!(it, Value::Attached(_) | Value::HostPointer));
            self.note(
                Feature::AlwaysOverAttachment,
                part.modes.always && part.modes.to && has_pointer,
            );
            self.copy(part, part.modes.to && is_due, false)?;
        }
        for part in parts.iter() {
            let Some(pointer) = part.item.via else { continue };
            let Some(holder) = self.block_at(device, pointer) else { continue };
            let attached = Value::Attached(self.blocks[part.block?].number);
            let value = &mut self.blocks[holder].values[pointer.cell];
            if holder.max(part.block?) >= first_new {
                *value = attached;
                self.note(Feature::Attachment, true);
            } else if matches!(value, Value::Attached(_)) && *value != attached {
                // Later versions let it be attached again.
                *value = Value::HostPointer;
            }
        }
        Some(())
    }

    /// Makes the block of one new part, and of all that overlap it or are its siblings.
    fn create_for(&mut self, device: usize, first: usize, parts: &mut [Part]) {
        let Item { via, object, mut cells, .. } = parts[first].item.clone();
        let (is_record, position) = (self.objects[object].is_one_record(), self.blocks.len());
        let mut members = Vec::new();
        while let Some(part) = parts.iter_mut().find(|part| {
            let is_joined = is_record || overlap(&part.item.cells, &cells);
            part.block.is_none() && part.item.object == object && is_joined
        }) {
            part.block = Some(position);
            cells = cells.start.min(part.item.cells.start)..cells.end.max(part.item.cells.end);
            members.push(part.item.cells.clone());
        }
        let base = via.and_then(|via| self.target_of(via)).map_or(0, |target| target.cell);
        let makers = parts.iter().filter(|part| part.block == Some(position));
        let makers: Vec<_> = makers.map(|part| part.item.variable()).collect();
        let is_far = makers.iter().any(|&it| self.objects[it].distance != 0);
        let base = if members.len() == 1 && !is_far { base } else { cells.start };
        let block = self.create(device, object, cells.clone(), base);
        block.far_bases = if is_far { makers } else { Vec::new() };
        for gap in cells.filter(|cell| !members.iter().any(|member| member.contains(cell))) {
            block.values[gap] = Value::Gap;
        }
    }

    fn exit(&mut self, device: usize, mut parts: Vec<Part>) -> Option<()> {
        self.locate(device, &mut parts)?;
        for (block, is_hold) in Self::references(&parts) {
            let is_deleted =
                parts.iter().any(|part| part.block == Some(block) && part.modes.delete);
            let Block { count, holds, .. } = &mut self.blocks[block];
            if is_hold {
                *holds -= 1;
            } else if *count < INFINITE / 2 {
                *count = if is_deleted { 0 } else { count.saturating_sub(1) };
                let is_held = *count == 0 && *holds > 0;
                self.note(Feature::HeldAgainstExit, is_held);
            }
        }
        let ends = |block: &Block| block.count + block.holds == 0;
        for part in &parts {
            let is_due = part.modes.always || part.block.is_some_and(|at| ends(&self.blocks[at]));
            self.copy(part, false, part.modes.from && is_due)?;
        }
        self.blocks.retain(|block| !ends(block));
        Some(())
    }

    /// A construct changes each count of a block once.
    fn references(parts: &[Part]) -> BTreeSet<(usize, bool)> {
        parts.iter().filter_map(|part| Some((part.block?, part.modes.hold))).collect()
    }

    /// Attached pointers keep their values on both sides.
    fn copy(&mut self, Part { item, block, .. }: &Part, to: bool, from: bool) -> Option<()> {
        let Some(block) = block.filter(|_| to || from) else { return Some(()) };
        let object = &self.objects[item.object];
        self.note(Feature::LargeCopy, item.cells.len() * object.width > 32 << 10);
        for cell in item.cells.clone().step_by(item.stride) {
            let (host, device) =
                (&mut self.host[item.object][cell], &mut self.blocks[block].values[cell]);
            match *device {
                Value::Attached(_) | Value::HostPointer => {}
                _ if to => *device = *host,
                // That would destroy the host's pointer.
                _ if object.target(cell).is_some() => return None,
                _ => *host = *device,
            }
        }
        Some(())
    }

    fn target(
        &mut self,
        device: usize,
        mut parts: Vec<Part>,
        body: &[Access],
        special: Option<(Passing, usize)>,
        is_lambda: bool,
    ) -> Option<()> {
        let variables: BTreeSet<_> = body.iter().map(|access| access.item.variable()).collect();
        if let Some((passing, variable)) = special {
            let is_mapped = parts.iter().any(|part| part.item.variable() == variable);
            require(match passing {
                Passing::Firstprivate => !is_mapped,
                Passing::DevicePointer => !parts.iter().any(|part| part.item.object == variable),
                Passing::DeviceAddress => true,
            })?;
            let is_alone = variables.iter().all(|&used| used == variable);
            require(is_alone || passing == Passing::Firstprivate)?;
        }
        let mut in_use: BTreeSet<_> = variables.clone();
        in_use.extend(parts.iter().map(|part| part.item.variable()));
        for variable in in_use {
            let (object, is_special) =
                (&self.objects[variable], special.is_some_and(|s| s.1 == variable));
            let is_named =
                parts.iter().any(|part| part.item.object == variable && part.item.via.is_none());
            if is_named || is_special || matches!(object.shape, Shape::Pointer(_)) {
                continue;
            }
            if parts.iter().any(|part| part.item.variable() == variable) {
                // Only what its pointers lead to is named; all of it had better be there.
                let is_there = |cell| self.device_value(device, Place { object: variable, cell });
                require((0..object.cells()).all(|cell| is_there(cell).is_some()))?;
                require(self.blocks_of(device, variable).count() == 1)?;
            }
            let modes = Modes { to: true, from: true, ..Modes::default() };
            let item = Item::direct(variable, 0..object.cells());
            parts.push(Part { item, modes, is_implicit: true, block: None });
        }
        let private = special.filter(|(passing, _)| *passing == Passing::Firstprivate);
        let mut private = private.map(|(_, variable)| (variable, self.host[variable].clone()));
        self.enter(device, &mut parts)?;
        for access @ Access { item, .. } in body {
            let cell = item.cells.start;
            if let Some((_, values)) = private.as_mut().filter(|p| p.0 == item.variable()) {
                require(item.via.is_none())?;
                self.note(Feature::Firstprivate, true);
                values[cell] = self.access(access, values[cell])?;
                continue;
            }
            let block = if is_lambda {
                self.block_captured(device, item, &parts)
            } else {
                self.block_reached(device, item, &parts, special.map(|s| s.0))
            }?;
            require(self.blocks[block].cells.contains(&cell))?;
            self.blocks[block].values[cell] =
                self.access(access, self.blocks[block].values[cell])?;
        }
        self.exit(device, parts)
    }

    /// The block that an expression in a lambda refers to. Its captures are matched by address,
    /// whatever the clauses say.
    fn block_captured(&mut self, device: usize, item: &Item, parts: &[Part]) -> Option<usize> {
        let variable = item.variable();
        require(self.objects[variable].storage == Storage::Stack)?;
        self.note(Feature::Lambda, true);
        if self.is_local_pointer(variable) {
            return self.block_matched(device, item.via?);
        }
        require(self.blocks_of(device, variable).count() == 1)?;
        self.block_reached(device, item, parts, None)
    }

    /// The block that an expression in a region refers to.
    fn block_reached(
        &mut self,
        device: usize,
        item: &Item,
        parts: &[Part],
        passing: Option<Passing>,
    ) -> Option<usize> {
        let variable = item.variable();
        let own = parts.iter().find(|part| part.item.object == variable && part.item.via.is_none());
        let Some(pointer) = item.via else {
            if passing != Some(Passing::DeviceAddress) {
                return own?.block;
            }
            self.note(Feature::DeviceAddress, true);
            let is_whole = |&block: &usize| self.blocks[block].cells.len() == ARRAY_CELLS;
            return self.blocks_of(device, variable).find(is_whole);
        };
        if own.is_none() && self.is_local_pointer(variable) {
            self.note(Feature::DevicePointer, passing == Some(Passing::DevicePointer));
            let matched = self.block_matched(device, pointer);
            return match parts.iter().find(|part| part.item.via == item.via) {
                Some(part) if passing != Some(Passing::DevicePointer) => part.block,
                Some(part) => matched.filter(|_| matched == part.block),
                None => matched,
            };
        }
        require(own.is_none_or(|own| own.block == self.block_at(device, pointer)))?;
        let Value::Attached(number) = self.device_value(device, pointer)? else { return None };
        self.note(Feature::ReadThroughAttachment, true);
        let block = self.blocks.iter().position(|block| block.number == number)?;
        let mut sections = parts.iter().filter(|part| part.item.via == item.via);
        sections.all(|section| section.block == Some(block)).then_some(block)
    }

    /// The block whose mapped address range, or else whose extended range, holds a pointer's value.
    fn block_matched(&mut self, device: usize, pointer: Place) -> Option<usize> {
        let address = self.target_of(pointer)?;
        if self.objects[pointer.object].distance != 0 {
            self.note(Feature::FarBase, true);
            // Which of several sections it matches is unspecified.
            let mut rivals = self
                .blocks_of(device, address.object)
                .filter(|&block| self.blocks[block].far_bases.contains(&pointer.object));
            let only = rivals.next().filter(|_| rivals.next().is_none())?;
            return (self.blocks[only].far_bases.len() == 1).then_some(only);
        }
        self.block_at(device, address).or_else(|| {
            let [only] = self.blocks_of(device, address.object).collect::<Vec<_>>()[..] else {
                return None;
            };
            self.note(Feature::ExtendedRange, true);
            let Block { base, cells, .. } = &self.blocks[only];
            (*base..cells.start).contains(&address.cell).then_some(only)
        })
    }

    /// Gives what the cell holds afterwards.
    fn access(&mut self, access: &Access, before: Value) -> Option<Value> {
        require(before != Value::Gap)?;
        let after = if access.is_write { self.fresh() } else { before };
        self.letters.push(after.letter());
        Some(after)
    }

    fn fresh(&mut self) -> Value {
        self.writes += 1;
        Value::Letter(LETTERS[1 + self.writes % (LETTERS.len() - 1)])
    }

    fn create(
        &mut self,
        device: usize,
        object: usize,
        cells: Range<usize>,
        base: usize,
    ) -> &mut Block {
        self.blocks_made += 1;
        let (number, values) =
            (self.blocks_made, vec![Value::Undefined; self.objects[object].cells()]);
        self.blocks.push_mut(Block {
            number,
            device,
            object,
            cells,
            base,
            far_bases: Vec::new(),
            values,
            count: 0,
            holds: 0,
        })
    }

    fn blocks_of(&self, device: usize, object: usize) -> impl Iterator<Item = usize> {
        let is_its = move |block: &Block| block.device == device && block.object == object;
        (0..self.blocks.len()).filter(move |&block| is_its(&self.blocks[block]))
    }

    fn block_at(&self, device: usize, Place { object, cell }: Place) -> Option<usize> {
        self.blocks_of(device, object).find(|&block| self.blocks[block].cells.contains(&cell))
    }

    /// `None` unless the cell is surely present.
    fn device_value(&self, device: usize, place: Place) -> Option<Value> {
        let value = self.blocks[self.block_at(device, place)?].values[place.cell];
        (value != Value::Gap).then_some(value)
    }

    fn names_pointer(&self, parts: &[Part], pointer: Option<Place>) -> bool {
        pointer.is_some_and(|Place { object, cell }| {
            parts.iter().any(|part| part.item.object == object && part.item.cells.contains(&cell))
        })
    }

    fn is_local_pointer(&self, object: usize) -> bool {
        let Object { shape, storage, .. } = &self.objects[object];
        matches!(shape, Shape::Pointer(_)) && *storage == Storage::Stack
    }

    fn target_of(&self, pointer: Place) -> Option<Place> {
        self.objects[pointer.object].target(pointer.cell)
    }

    fn note(&mut self, feature: Feature, is_used: bool) {
        self.features.extend(is_used.then_some(feature));
    }
}
