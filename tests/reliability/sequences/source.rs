//! Writes sequences as C++, with what the model expects after each step.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::model::Model;
use super::syntax::*;

/// A whole program, which runs the sequences from the position that its argument gives. It is
/// compiled once for each `MODULE`.
pub fn program(sequences: &[Sequence]) -> String {
    let functions: Vec<_> = sequences.iter().enumerate().map(function).collect();
    let names: Vec<_> = (0..sequences.len()).map(|number| format!("sequence{number}")).collect();
    format!(
        "#include \"cells.h\"\n\n{}\n#if MODULE == 0\nvoid (*const sequences[])(void) = {{{}, NULL}};\n#endif\n",
        functions.join("\n"),
        names.join(", ")
    )
}

fn function((number, sequence): (usize, &Sequence)) -> String {
    let Sequence { seed, objects, steps } = sequence;
    let names = Names { objects, number };
    let mut model = Model::new(objects);
    let (mut outside, mut lines) =
        (vec![format!("// Seed {seed}.")], vec!["int round = 0;".to_string()]);
    for object in 0..objects.len() {
        names.declare(object, &model.describe(object)[0], &mut outside, &mut lines);
    }
    for (position, step) in steps.iter().enumerate() {
        model.step(step).expect("the sequence is valid");
        lines.extend(names.step(step, &model.letters, &mut outside));
        let states: Vec<_> = (0..objects.len()).map(|it| model.describe(it).join(" ")).collect();
        lines.push(format!("expect({position}, \"{}\");", states.join("|")));
    }
    let (outside, lines) = (outside.join("\n"), lines.join("\n  "));
    format!(
        "{outside}\n#if MODULE == 0\nstatic void sequence{number}(void) {{\n  {lines}\n  finish();\n}}\n#endif\n"
    )
}

struct Names<'a> {
    objects: &'a [Object],
    /// Of the sequence, which tells its globals from those of others.
    number: usize,
}

impl Names<'_> {
    fn variable(&self, object: usize) -> String {
        let letter = match self.objects[object].shape {
            Shape::Array => 'a',
            Shape::Pointer(_) => 'p',
            Shape::Records { .. } => 's',
        };
        match self.objects[object].storage {
            Storage::Declared | Storage::Linked => format!("{letter}{object}_{}", self.number),
            _ => format!("{letter}{object}"),
        }
    }

    fn cell_type(&self, object: usize) -> String {
        format!("cell{}", self.objects[object].width)
    }

    fn declare(
        &self,
        object: usize,
        letters: &str,
        outside: &mut Vec<String>,
        inside: &mut Vec<String>,
    ) {
        let Object { storage, shape, width, distance } = &self.objects[object];
        let (name, cell) = (self.variable(object), self.cell_type(object));
        let address = |to: &Place| format!("{} + {}", self.variable(to.object), to.cell);
        let (declaration, assignments) = match (shape, storage) {
            (Shape::Array, Storage::Heap(lead)) => (
                format!("{cell} *{name} = ({cell} *)before_border({object}, {lead});"),
                String::new(),
            ),
            (Shape::Array, _) => (format!("{cell} {name}[{ARRAY_CELLS}];"), String::new()),
            (Shape::Pointer(target), _) => (
                format!("{} *{name};", self.cell_type(target.object)),
                format!("{name} = {} - {distance}L; ", address(target)),
            ),
            (Shape::Records { targets, mapper }, _) => {
                let (record, pointee) =
                    (format!("record{}", self.number), self.cell_type(targets[0].object));
                outside.push(format!(
                    "struct {record} {{ {cell} x, y[3]; {pointee} *p; {cell} z; }};"
                ));
                let first = if targets.len() == 1 { name.clone() } else { format!("{name}[0]") };
                let clauses =
                    self.clauses(&Kind::Data, mapper).replace(&format!("{name}[0:1]"), "v");
                let clauses = clauses.replace(&first, "v");
                outside.push(format!("#pragma omp declare mapper(deep : {record} v){clauses}"));
                let assign = |(record, target)| {
                    let pointer = Place { object, cell: record * RECORD_CELLS + RECORD_POINTER };
                    format!("{} = {}; ", self.cell(pointer), address(target))
                };
                let length =
                    if targets.len() == 1 { String::new() } else { format!("[{}]", targets.len()) };
                (
                    format!("{record} {name}{length};"),
                    targets.iter().enumerate().map(assign).collect(),
                )
            }
        };
        if let Storage::Declared | Storage::Linked = storage {
            let clause = if *storage == Storage::Linked { "link" } else { "enter" };
            outside
                .push(format!("GLOBAL {declaration}\n#pragma omp declare target {clause}({name})"));
        } else {
            inside.push(declaration);
        }
        let start = if matches!(shape, Shape::Array) { "" } else { "&" };
        let is_lasting = u8::from(*storage == Storage::Declared);
        inside.push(format!(
            "{assignments}watch(\"{name}\", {start}{name}, {width}, \"{letters}\", {is_lasting});"
        ));
    }

    fn cell(&self, Place { object, cell }: Place) -> String {
        let name = self.variable(object);
        let member = ["x", "y[0]", "y[1]", "y[2]", "p", "z"][cell % RECORD_CELLS];
        match self.objects[object].shape {
            Shape::Array => format!("{name}[{cell}]"),
            Shape::Pointer(_) => name,
            _ if self.objects[object].is_one_record() => format!("{name}.{member}"),
            _ => format!("{name}[{}].{member}", cell / RECORD_CELLS),
        }
    }

    /// The text of an item's base pointer, and the index at which the item starts from there.
    fn base(&self, item: &Item) -> Option<(String, String)> {
        let target = self.objects[item.via?.object].target(item.via?.cell)?;
        let index =
            (item.cells.start - target.cell) as isize + self.objects[item.variable()].distance;
        Some((self.cell(item.via?), format!("{index}L")))
    }

    fn item(&self, item: &Item) -> String {
        let Item { object, cells, stride, .. } = item;
        let section = |name: &str, start: &dyn Display| match stride {
            1 => format!("{name}[{start}:{}]", cells.len()),
            _ => format!("{name}[{start}:{}:{stride}]", cells.len().div_ceil(*stride)),
        };
        let (name, own) = (self.variable(*object), &self.objects[*object]);
        match (self.base(item), &own.shape) {
            (Some((pointer, start)), _) => section(&pointer, &start),
            _ if cells.len() == own.cells() && *stride == 1 => name,
            (_, Shape::Array) => section(&name, &cells.start),
            _ if !own.is_one_record() => {
                format!("{name}[{}:{}]", cells.start / RECORD_CELLS, cells.len() / RECORD_CELLS)
            }
            _ if cells.len() > 1 => section(&format!("{name}.y"), &(cells.start - 1)),
            _ => self.cell(Place { object: *object, cell: cells.start }),
        }
    }

    fn clauses(&self, kind: &Kind, clauses: &[Clause]) -> String {
        let clause = |Clause { item, modes }: &Clause| {
            let Modes { to, from, delete, always, present, hold, mapper } = *modes;
            let modifiers = [
                (always, "always"),
                (present, "present"),
                (hold, "ompx_hold"),
                (mapper, "mapper(deep)"),
            ];
            let mut words: Vec<_> = modifiers.iter().filter(|it| it.0).map(|it| it.1).collect();
            let direction = match (to, from) {
                (true, true) => "tofrom",
                (true, false) => "to",
                (false, true) => "from",
                _ if delete => "delete",
                _ if matches!(kind, Kind::Exit) => "release",
                _ => "alloc",
            };
            let name = if matches!(kind, Kind::Update) { direction } else { "map" };
            words.extend((name == "map").then_some(direction));
            let colon = if words.is_empty() { "" } else { ": " };
            format!(" {name}({}{colon}{})", words.join(", "), self.item(item))
        };
        clauses.iter().map(clause).collect()
    }

    fn step(&self, step: &Step, letters: &[u8], outside: &mut Vec<String>) -> Vec<String> {
        let Step::Run { actions, rounds, is_deferred } = step else { return vec!["}".into()] };
        let mut accesses = 0;
        let mut access = |Access { item, is_write }: &Access| {
            let each_round = letters[accesses..].iter().step_by(letters.len() / rounds);
            let each_round: String = each_round.map(|&letter| letter as char).collect();
            accesses += 1;
            let cell = match self.base(item) {
                Some((pointer, index)) => format!("{pointer}[{index}]"),
                None => self.cell(Place { object: item.object, cell: item.cells.start }),
            };
            let letter = if *rounds > 1 {
                format!("\"{each_round}\"[round]")
            } else {
                format!("'{each_round}'")
            };
            format!("{}({cell}, {letter});", if *is_write { "SET" } else { "SEE" })
        };
        let mut lines = Vec::new();
        for action in actions {
            match action {
                Action::OnHost(write) => lines.push(access(write)),
                Action::Directive(directive) => {
                    let text = self.directive(directive, *is_deferred, &mut access);
                    match directive.module {
                        0 => lines.extend(text),
                        _ => lines.push(self.call(directive, &text, outside)),
                    }
                }
            }
        }
        if *rounds > 1 {
            lines.insert(0, format!("for (int round = 0; round < {rounds}; round++) {{"));
            lines.push("}".into());
        }
        lines.extend(is_deferred.then(|| "#pragma omp taskwait".into()));
        lines
    }

    /// The locals that a directive names.
    fn locals(&self, variables: BTreeSet<usize>) -> impl Iterator<Item = usize> {
        variables.into_iter().filter(|&it| self.objects[it].storage == Storage::Stack)
    }

    /// Puts a directive in a function of its library, and returns the call.
    fn call(&self, directive: &Directive, text: &[String], outside: &mut Vec<String>) -> String {
        let (mut parameters, mut arguments) = (String::new(), String::new());
        for object in self.locals(directive.variables()) {
            let (name, record) = (self.variable(object), self.number);
            parameters += &match &self.objects[object].shape {
                Shape::Array => format!(", {} (&{name})[{ARRAY_CELLS}]", self.cell_type(object)),
                Shape::Pointer(target) => format!(", {} *{name}", self.cell_type(target.object)),
                Shape::Records { targets, .. } => match targets.len() {
                    1 => format!(", record{record} &{name}"),
                    length => format!(", record{record} (&{name})[{length}]"),
                },
            };
            arguments += &format!(", {name}");
        }
        let name = format!("directive{}_{}", self.number, outside.len());
        let (head, module) = (format!("void {name}(int round{parameters})"), directive.module);
        let text = text.join("\n  ");
        outside.push(format!("{head};\n#if MODULE == {module}\n{head} {{\n  {text}\n}}\n#endif"));
        format!("{name}(round{arguments});")
    }

    fn directive(
        &self,
        directive: &Directive,
        is_deferred: bool,
        access: impl FnMut(&Access) -> String,
    ) -> Vec<String> {
        let Directive { kind, device, clauses, .. } = directive;
        let device = if *device == 0 { String::new() } else { format!(" device({device})") };
        let mut rest = format!("{device}{}", self.clauses(kind, clauses));
        if is_deferred {
            rest += " nowait";
            rest.extend(
                self.touched(directive).iter().map(|it| format!(" depend(inout: order[{it}])")),
            );
        }
        let target = |words: String| format!("#pragma omp target{words}");
        let (body, special, lambda) = match kind {
            Kind::Enter => return vec![target(format!(" enter data{rest}"))],
            Kind::Exit => return vec![target(format!(" exit data{rest}"))],
            Kind::Update => return vec![target(format!(" update{rest}"))],
            Kind::Data => return vec![target(format!(" data{rest}")), "{".into()],
            Kind::Target { body, special, lambda } => (body, special, lambda),
        };
        let statements = format!("{{ {} }}", body.iter().map(access).collect::<Vec<_>>().join(" "));
        if let Some(lambda) = lambda {
            let capture = |object: usize| match self.objects[object].shape {
                Shape::Pointer(_) => format!(", {}", self.variable(object)),
                _ => format!(", &{}", self.variable(object)),
            };
            let used = body.iter().map(|access| access.item.variable()).collect();
            let captures: String = self.locals(used).map(capture).collect();
            rest += match lambda {
                Lambda::Implicit => "",
                Lambda::Mapped => " map(to: body)",
                Lambda::Firstprivate => " firstprivate(body)",
            };
            let definition = format!("{{ auto body = [round{captures}] {statements};");
            return vec![definition, target(rest), "body(); }".into()];
        }
        let within_data = |outer, inner, name| {
            vec![
                target(format!(" data{rest} {outer}({name})")),
                target(format!("{device} {inner}({name})")),
            ]
        };
        let mut lines = match special.map(|(passing, variable)| (passing, self.variable(variable)))
        {
            None => vec![target(rest)],
            Some((Passing::Firstprivate, name)) => {
                vec![target(format!("{rest} firstprivate({name})"))]
            }
            Some((Passing::DevicePointer, name)) => {
                within_data("use_device_ptr", "is_device_ptr", name)
            }
            Some((Passing::DeviceAddress, name)) => {
                within_data("use_device_addr", "has_device_addr", name)
            }
        };
        lines.push(statements);
        lines
    }

    /// The objects that a directive names, and those that they point to.
    fn touched(&self, directive: &Directive) -> BTreeSet<usize> {
        let with_target = |variable: usize| {
            let target = self.objects[variable].target(RECORD_POINTER);
            [variable].into_iter().chain(target.map(|target| target.object))
        };
        directive.variables().into_iter().flat_map(with_target).collect()
    }
}
