//! Proposes steps at random, and keeps those that the model accepts.

use std::ops::Range;

use fastrand::Rng;

use super::model::Model;
use super::syntax::*;

const STEPS: Range<usize> = 6..13;
const MAX_DEPTH: usize = 3;
/// The sections of these lie on both sides of each limit in the runtime: 4 KiB for an object that a
/// region keeps, 32 KiB for a copy under the locks, and 2 MiB for a copy on all cores.
const SMALL_WIDTHS: [usize; 6] = [1, 4, 8, 8, 24, 512];
const MIDDLE_WIDTHS: [usize; 5] = [1024, 1368, 4096, 4104, 8192];
const LARGE_WIDTHS: [usize; 3] = [16384, 32769, 300_000];

pub fn sequence(seed: u64) -> Sequence {
    let mut random = Rng::with_seed(seed);
    loop {
        let objects = objects(&mut random);
        let (model, usual_device) = (Model::new(&objects), random.usize(..DEVICES));
        let mut writer = Writer { random: random.fork(), objects: &objects, model, usual_device };
        if let Some(steps) = writer.steps() {
            return Sequence { seed, objects, steps };
        }
    }
}

fn one_in(random: &mut Rng, count: usize) -> bool {
    random.usize(..count) == 0
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn part_of(random: &mut Rng, whole: Range<usize>) -> Range<usize> {
    let start = if random.bool() { whole.start } else { random.usize(whole.clone()) };
    start..if random.bool() { whole.end } else { random.usize(start..whole.end) + 1 }
}

fn objects(random: &mut Rng) -> Vec<Object> {
    let mut objects = Vec::new();
    let arrays = random.usize(1..3);
    for _ in 0..arrays {
        let width = match random.usize(..10) {
            0..6 => pick(random, &SMALL_WIDTHS),
            6..9 => pick(random, &MIDDLE_WIDTHS),
            _ => pick(random, &LARGE_WIDTHS),
        };
        let heap = Storage::Heap(random.usize(..=ARRAY_CELLS * width) & !7);
        let (stack, declared) = (Storage::Stack, Storage::Declared);
        let storages = [heap, heap, heap, stack, stack, stack, declared, Storage::Linked];
        let storage = if LARGE_WIDTHS.contains(&width) { heap } else { pick(random, &storages) };
        objects.push(Object { storage, shape: Shape::Array, width, distance: 0 });
    }
    for object in 0..arrays {
        let least = usize::from(matches!(objects[object].storage, Storage::Heap(_)));
        for _ in 0..random.usize(least..3) {
            let shape = Shape::Pointer(Place { object, cell: pick(random, &[0, 0, 1, 3]) });
            let storage = if one_in(random, 6) { Storage::Declared } else { Storage::Stack };
            // No two are alike, and each leads out of all the arrays.
            let far = (random.isize(1..8) * 32 + objects.len() as isize * 4) << 20;
            let is_far = least == 1 && random.bool();
            let bytes = if is_far { pick(random, &[far, -far]) } else { 0 };
            let distance = bytes / objects[object].width as isize;
            objects.push(Object { storage, shape, width: 8, distance });
        }
    }
    if random.bool() {
        let shape = records(random, objects.len(), arrays);
        objects.push(Object {
            storage: Storage::Stack,
            shape,
            width: pick(random, &[8, 8, 24, 8192]),
            distance: 0,
        });
    }
    objects
}

/// Records that point to successive pairs of an array's cells.
fn records(random: &mut Rng, object: usize, arrays: usize) -> Shape {
    let (array, count) = (random.usize(..arrays), pick(random, &[1, 1, 1, 3]));
    let targets = (0..count).map(|record| Place { object: array, cell: 2 * record }).collect();
    let pointer = Place { object, cell: RECORD_POINTER };
    let cells = part_of(random, 0..if count == 1 { ARRAY_CELLS } else { 2 });
    let mut items = vec![Item { via: Some(pointer), object: array, cells, stride: 1 }];
    if count > 1 || random.bool() {
        items.insert(0, Item::direct(object, 0..RECORD_CELLS));
    } else {
        let members = [0..1, 1..4, 4..5, 5..6].into_iter();
        let members = members.filter(|cells| cells.start == RECORD_POINTER || random.bool());
        items.splice(..0, members.map(|cells| Item::direct(object, cells)));
    }
    let clause = |item| {
        let (to, from) = (!one_in(random, 4), !one_in(random, 4));
        Clause { item, modes: Modes { to, from, ..Modes::default() } }
    };
    Shape::Records { targets, mapper: items.into_iter().map(clause).collect() }
}

struct Writer<'a> {
    random: Rng,
    objects: &'a [Object],
    /// As it is after the steps so far.
    model: Model<'a>,
    usual_device: usize,
}

impl Writer<'_> {
    /// `None` if a `target data` cannot be ended.
    fn steps(&mut self) -> Option<Vec<Step>> {
        let (mut steps, count) = (Vec::new(), self.random.usize(STEPS));
        while steps.len() < count || self.model.depth() > 0 {
            let step = if steps.len() < count { self.step() } else { Step::Close };
            let mut after = self.model.clone();
            if after.step(&step).is_some() && after.depth() <= MAX_DEPTH {
                self.model = after;
                steps.push(step);
            } else if steps.len() >= count {
                return None;
            }
        }
        Some(steps)
    }

    fn step(&mut self) -> Step {
        match self.random.usize(..12) {
            0 => Step::Close,
            1 | 2 => Step::once(Action::Directive(self.directive(Kind::Data))),
            choice @ 3..6 => self.group(choice == 3),
            _ => Step::once(self.action(false)),
        }
    }

    /// A loop, or a group of deferred constructs.
    fn group(&mut self, is_deferred: bool) -> Step {
        let before = self.model.clone();
        let actions = (0..self.random.usize(1..4))
            .map(|_| {
                let action = self.action(is_deferred);
                self.model.step(&Step::once(action.clone()));
                action
            })
            .collect();
        self.model = before;
        Step::Run {
            actions,
            rounds: self.random.usize(2 - usize::from(is_deferred)..5),
            is_deferred,
        }
    }

    fn is_valid(&self, directive: &Directive) -> bool {
        self.model.clone().step(&Step::once(Action::Directive(directive.clone()))).is_some()
    }

    /// One that is valid now.
    fn action(&mut self, is_deferred: bool) -> Action {
        let kind = match self.random.usize(usize::from(is_deferred) * 2..12) {
            0 | 1 => return Action::OnHost(Access { is_write: true, ..self.access(&[]) }),
            2 | 3 => Kind::Enter,
            4 | 5 => Kind::Exit,
            6 | 7 => Kind::Update,
            _ => return Action::Directive(self.region(is_deferred)),
        };
        Action::Directive(self.directive(kind))
    }

    fn region(&mut self, is_deferred: bool) -> Directive {
        let variable = self.random.usize(..self.objects.len());
        let Object { storage, shape, .. } = &self.objects[variable];
        let passing = match shape {
            Shape::Pointer(_) => Passing::DevicePointer,
            Shape::Array if self.random.bool() => Passing::DeviceAddress,
            _ => Passing::Firstprivate,
        };
        let is_special = *storage == Storage::Stack && !is_deferred && one_in(&mut self.random, 3);
        let special = is_special.then_some((passing, variable));
        let lambdas = [Lambda::Implicit, Lambda::Mapped, Lambda::Firstprivate];
        let has_lambda = !is_special && !is_deferred && one_in(&mut self.random, 3);
        let lambda = has_lambda.then(|| pick(&mut self.random, &lambdas));
        let mut region = self.directive(Kind::Target { body: Vec::new(), special, lambda });
        for _ in 0..self.random.usize(2..8) {
            let mut longer = region.clone();
            let Kind::Target { body, .. } = &mut longer.kind else { unreachable!() };
            body.push(self.access(&region.clauses));
            if self.is_valid(&longer) {
                region = longer;
            }
        }
        region
    }

    fn directive(&mut self, kind: Kind) -> Directive {
        let is_usual = !one_in(&mut self.random, 5);
        let device = if is_usual { self.usual_device } else { self.random.usize(..DEVICES) };
        let may_be_bare = matches!(kind, Kind::Target { .. });
        loop {
            let mut variables: Vec<_> = (0..self.objects.len()).collect();
            self.random.shuffle(&mut variables);
            variables.truncate(self.random.usize(usize::from(!may_be_bare)..4));
            let clauses =
                variables.iter().flat_map(|&variable| self.clauses(&kind, device, variable));
            let clauses = clauses.collect();
            let is_in_library = !matches!(kind, Kind::Data) && self.random.bool();
            let module = if is_in_library { self.random.usize(1..MODULES) } else { 0 };
            let directive = Directive { clauses, kind: kind.clone(), device, module };
            if (may_be_bare || !directive.clauses.is_empty()) && self.is_valid(&directive) {
                return directive;
            }
        }
    }

    /// The clauses whose items start with one variable.
    fn clauses(&mut self, kind: &Kind, device: usize, variable: usize) -> Vec<Clause> {
        let object = &self.objects[variable];
        let whole = Item::direct(variable, 0..object.cells());
        let mut has_mapper = false;
        // clang refuses to update both a pointer and what it points to.
        let may_name_both = !matches!(kind, Kind::Update);
        let items = match &object.shape {
            Shape::Array if matches!(object.storage, Storage::Heap(_)) => vec![],
            Shape::Array => {
                vec![self.section(kind, device, None, Place { object: variable, cell: 0 })]
            }
            Shape::Pointer(_) => {
                let is_mapped = may_name_both
                    && object.storage == Storage::Stack
                    && one_in(&mut self.random, 5);
                let pointee = self.pointee(kind, device, Place { object: variable, cell: 0 });
                is_mapped.then_some(whole).into_iter().chain([pointee]).collect()
            }
            Shape::Records { targets, .. } => {
                let records = part_of(&mut self.random, 0..targets.len());
                let cells = records.start * RECORD_CELLS..records.end * RECORD_CELLS;
                let pointer = Place { object: variable, cell: cells.start + RECORD_POINTER };
                let (own, pointee) = (Item { cells, ..whole }, self.pointee(kind, device, pointer));
                match self.random.usize(..if targets.len() == 1 { 8 } else { 6 }) {
                    0 => vec![own],
                    1 => vec![pointee],
                    2 | 3 if may_name_both && targets.len() == 1 => vec![own, pointee],
                    2..6 => {
                        has_mapper = true;
                        vec![own]
                    }
                    _ => {
                        let members = [0..1, part_of(&mut self.random, 1..4), 4..5, 5..6];
                        let members = members.map(|cells| Item::direct(variable, cells));
                        members
                            .into_iter()
                            .chain(may_name_both.then_some(pointee))
                            .filter(|_| self.random.bool())
                            .collect()
                    }
                }
            }
        };
        let random = &mut self.random;
        let is_structured = matches!(kind, Kind::Data | Kind::Target { .. });
        let hold = is_structured && one_in(random, 8);
        let clause = |item| {
            let (to, from) = match kind {
                Kind::Enter => (!one_in(random, 4), false),
                Kind::Exit => (false, random.bool()),
                Kind::Update => pick(random, &[(true, false), (false, true)]),
                _ => (!one_in(random, 4), !one_in(random, 3)),
            };
            let delete = matches!(kind, Kind::Exit) && !from && one_in(random, 3);
            let always = !matches!(kind, Kind::Update) && one_in(random, 6);
            let present = one_in(random, 6);
            Clause {
                item,
                modes: Modes { to, from, delete, always, present, hold, mapper: has_mapper },
            }
        };
        items.into_iter().map(clause).collect()
    }

    fn pointee(&mut self, kind: &Kind, device: usize, pointer: Place) -> Item {
        let target = self.objects[pointer.object].target(pointer.cell).expect("it is a pointer");
        self.section(kind, device, Some(pointer), target)
    }

    /// A section from `base` on, more often than not within one that is present.
    fn section(&mut self, kind: &Kind, device: usize, via: Option<Place>, base: Place) -> Item {
        let mut choices = self.model.present(device, base.object);
        choices.retain(|cells| cells.end > base.cell);
        if choices.is_empty() || one_in(&mut self.random, 4) {
            choices.clear();
            choices.push(0..ARRAY_CELLS);
        }
        let within = pick(&mut self.random, &choices);
        let mut cells = part_of(&mut self.random, within.start.max(base.cell)..within.end);
        let is_variable = via.is_none_or(|via| self.objects[via.object].cells() == 1);
        let may_stride = matches!(kind, Kind::Update) && is_variable && cells.len() > 3;
        let stride = if may_stride { pick(&mut self.random, &[1, 2, 3]) } else { 1 };
        cells.end -= (cells.len() - 1) % stride;
        Item { via, object: base.object, cells, stride }
    }

    /// Of a cell that is no pointer; often one that a clause names.
    fn access(&mut self, clauses: &[Clause]) -> Access {
        loop {
            let mut item = if clauses.is_empty() || self.random.bool() {
                let object = self.random.usize(..self.objects.len());
                Item::direct(object, 0..self.objects[object].cells())
            } else {
                pick(&mut self.random, clauses).item
            };
            let (object, cell) =
                (&self.objects[item.object], self.random.usize(item.cells.clone()));
            item.cells = cell..cell + 1;
            if let Some(target) = object.target(cell) {
                let (via, cell) = (
                    Place { object: item.object, cell },
                    self.random.usize(target.cell..ARRAY_CELLS),
                );
                item = Item {
                    via: Some(via),
                    object: target.object,
                    cells: cell..cell + 1,
                    stride: 1,
                };
            }
            if !matches!(self.objects[item.variable()].storage, Storage::Heap(_)) {
                return Access { item, is_write: self.random.bool() };
            }
        }
    }
}
