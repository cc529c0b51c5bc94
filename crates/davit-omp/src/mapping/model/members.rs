//! Regions with structs and descriptors: the fast path against the planner, copy for copy.

use proptest::test_runner::TestRunner;

use super::super::attach::POINTER_BYTES;
use super::*;

/// The last thing written to each host word's copy: `None` for its value, or a pointer to this.
type Writes = BTreeMap<usize, Option<usize>>;
/// Each mapping's range, counts and attached pointers.
type State = Vec<(usize, usize, u64, u32, Vec<usize>)>;

/// Descriptors overlap, as on a stack. The objects that they lead to lie after them.
fn descriptor() -> impl Strategy<Value = Vec<Item>> {
    let map_type = |always| {
        let modifier = prop_oneof![
            30 => Just(MapType::NONE),
            always => Just(MapType::ALWAYS),
            1 => Just(MapType::PRESENT),
            3 => Just(MapType::IMPLICIT),
            3 => Just(MapType::PARAMETER),
        ];
        (0..4_u16, modifier).prop_map(|(motion, modifier)| MapType(motion) | modifier)
    };
    let object = (0..4_usize, prop::sample::select(vec![0, 1, 2, 2, 2, 2]), 0..2_usize);
    let part = (0..4_usize, 0..5_usize, map_type(20));
    let member = (part, prop::option::weighted(0.4, (object, map_type(1))));
    let first = prop::sample::select(vec![0, 0, 0, 4, 4, 8, 8, 10]);
    (first, map_type(1), prop::collection::vec(member, 1..4)).prop_map(|(first, whole, members)| {
        let address = |word| ORIGIN + word * POINTER_BYTES;
        let item = |word, words, map_type| Item {
            begin: address(word),
            bytes: words * POINTER_BYTES,
            base: address(first),
            pointer: 0,
            name: Label::NONE,
            argument: 0,
            map_type,
            role: Role::Map,
        };
        let members = members.into_iter().map(|((offset, words, part), object)| match object {
            None => item(first + offset, usize::min(words, 4 - offset), part),
            Some(((object, words, padding), map_type)) => Item {
                base: address(16 + 3 * object - padding),
                pointer: address(first + offset),
                ..item(16 + 3 * object, words, map_type | MapType::POINTER_AND_OBJECT)
            },
        });
        std::iter::once(item(first, 4, whole | MapType::PARAMETER)).chain(members).collect()
    })
}

fn list() -> impl Strategy<Value = Vec<Item>> {
    prop::collection::vec(descriptor(), 1..3).prop_map(|descriptors| descriptors.concat())
}

/// The planner's items for a list.
fn decode(list: &[Item]) -> Vec<Item> {
    let decode = |&object: &Item| {
        let Item { pointer, .. } = object;
        let (bytes, map_type) = (POINTER_BYTES, MapType::POINTER_AND_OBJECT);
        let attach = Item { bytes, map_type, role: Role::Attach, ..object };
        let (map_type, role) = (MapType::NONE, Role::Holder);
        let holder = Item { begin: pointer, base: pointer, map_type, role, ..attach };
        if pointer == 0 { vec![object] } else { vec![holder, object, attach] }
    };
    list.iter().flat_map(decode).collect()
}

/// What a region did, in host addresses.
#[derive(Debug, PartialEq)]
struct Outcome {
    to_device: Writes,
    parameters: Vec<usize>,
    within: State,
    to_host: Writes,
}

fn state(table: &Table<CountingHeap>) -> State {
    let mut locked = table.lock_all();
    let mut mappings = locked.mappings();
    mappings.sort_by_key(|mapping| mapping.begin);
    let describe = |Mapping { begin, end, count, holds, .. }| {
        let id = locked.find(begin, end).ok().and_then(|found| found.entry()).unwrap();
        let records = locked.entry(id).attachments.iter().flat_map(|it| it.all_after(0));
        (begin, end, count, holds, records.map(|record| record.begin).collect())
    };
    mappings.into_iter().map(describe).collect()
}

/// The host address for a device address, which may be a base just before its mapping.
fn on_host(mappings: &[Mapping], device: usize) -> usize {
    let is_near =
        |it: &&Mapping| (it.device - 4 * POINTER_BYTES..it.device + it.bytes()).contains(&device);
    let mapping = mappings.iter().filter(is_near).min_by_key(|it| it.device);
    mapping.map_or(device, |it| it.begin + device - it.device)
}

fn writes(mappings: &[Mapping], steps: &[Step]) -> Writes {
    let mut writes = Writes::new();
    for step in steps {
        let host = on_host(mappings, step.device);
        if step.kind == StepKind::WritePointer {
            writes.insert(host, Some(on_host(mappings, step.host)));
        } else {
            assert_eq!(host, step.host);
            writes.extend((host..host + step.bytes).step_by(POINTER_BYTES).map(|at| (at, None)));
        }
    }
    writes
}

/// Runs a data construct, or a whole region, through the planner.
fn construct(table: &Table<CountingHeap>, directive: Directive, list: &[Item]) {
    let (items, plan) = (decode(list), &mut Plan::default());
    let locked = match directive {
        Directive::Exit => table.exit(&items, false, plan),
        _ => table.enter(&items, Site::NONE, false, plan),
    };
    if locked.map(|locked| locked.finish(plan)).is_ok() && directive == Directive::Region {
        table.leave(&items, plan).unwrap().finish(plan);
    }
}

/// Runs a region, with another thread's construct in the middle. `taken` counts the regions with
/// attachments that took the fast path in, and without it there is only the planner.
fn region(
    Subject { table, plan, .. }: &mut Subject,
    list: &[Item],
    meanwhile: Option<&(Directive, Vec<Item>)>,
    taken: Option<&AtomicUsize>,
) -> Option<Outcome> {
    let (items, steps, mut words) = (decode(list), RefCell::new(Vec::new()), Vec::new());
    let note = |step: &Step| steps.borrow_mut().push(*step);
    let taken = taken.filter(|_| table.enter_fast(&list, Site::NONE, plan, &mut words, note));
    if let Some(taken) = taken {
        taken.fetch_add(usize::from(items.len() > list.len()), Relaxed);
    } else {
        // What it copied before it declined went into storage that it had made itself.
        let mappings = table.lock_all().mappings();
        assert!(steps.take().iter().all(|step| on_host(&mappings, step.device) == step.device));
        table.enter(&items, Site::NONE, false, plan).ok()?.finish(plan);
        plan.steps.iter().for_each(note);
        let is_parameter = |(item, _): &(&Item, _)| item.map_type.has(MapType::PARAMETER);
        let parameters = items.iter().zip(&plan.resolved).filter(is_parameter);
        words = parameters.map(|(_, resolved)| resolved.base as u64).collect();
    }
    let mappings = table.lock_all().mappings();
    let (to_device, within) = (writes(&mappings, &steps.take()), state(table));
    let parameters = words.iter().map(|&word| on_host(&mappings, word as usize)).collect();
    if let Some((directive, list)) = meanwhile {
        construct(table, *directive, list);
    }
    if taken.is_none() || !table.leave_fast(plan, note) {
        let locked = match taken {
            Some(_) => table.exit(&items, false, plan),
            None => table.leave(&items, plan),
        };
        locked.unwrap().finish(plan);
        plan.steps.iter().for_each(note);
    }
    plan.surplus.clear();
    Some(Outcome { to_device, parameters, within, to_host: writes(&mappings, &steps.take()) })
}

#[test]
fn the_fast_path_does_with_members_what_the_planner_does() {
    use Directive::*;
    let other = |directives| (prop::sample::select(directives), list());
    let before = prop::option::weighted(0.5, other(vec![Enter, Exit, Exit]));
    let meanwhile = prop::option::weighted(0.2, other(vec![Enter, Region]));
    let program = prop::collection::vec((before, list(), meanwhile), 1..12);
    let (rng_seed, taken) = (RngSeed::Fixed(54), AtomicUsize::new(0));
    let config = Config { rng_seed, failure_persistence: None, ..Config::with_cases(300) };
    let outcome = TestRunner::new(config).run(&program, |program| {
        let [mut short, mut planned] = [POINTER_BYTES; 2].map(Subject::new);
        for (before, list, meanwhile) in &program {
            if let Some((directive, list)) = before {
                construct(&short.table, *directive, list);
                construct(&planned.table, *directive, list);
            }
            // The second round meets what the first left cached.
            for meanwhile in [None, meanwhile.as_ref()] {
                prop_assert_eq!(
                    region(&mut short, list, meanwhile, Some(&taken)),
                    region(&mut planned, list, meanwhile, None)
                );
            }
        }
        prop_assert_eq!(state(&short.table), state(&planned.table));
        for subject in [&mut short, &mut planned] {
            subject.plan.surplus.clear();
        }
        prop_assert_eq!(short.heap.live.load(Relaxed), planned.heap.live.load(Relaxed));
        Ok(())
    });
    outcome.unwrap();
    assert!(taken.load(Relaxed) > 500, "only {taken:?} regions took the fast path");
}

/// What observers learn of a phase: each item's change and count, and the copies with their items.
type Report = (Vec<(usize, ChangeKind, usize, u64)>, Writes, Vec<(u32, StepKind, usize)>);

fn report(mappings: &[Mapping], changes: &[Change], steps: &[Step]) -> Report {
    let changes = changes.iter().map(|it| (it.item, it.kind, it.mapping.begin, it.mapping.count));
    let pointers = steps.iter().filter(|step| step.kind == StepKind::WritePointer);
    let pointers = pointers.map(|step| (step.item, step.kind, on_host(mappings, step.device)));
    (changes.collect(), writes(mappings, steps), pointers.collect())
}

#[test]
fn an_observed_region_reports_on_the_fast_path_what_the_planner_would() {
    let before = (prop::sample::select(vec![Directive::Enter, Directive::Exit]), list());
    let program = prop::collection::vec((prop::option::weighted(0.5, before), list()), 1..12);
    let (rng_seed, taken) = (RngSeed::Fixed(55), AtomicUsize::new(0));
    let config = Config { rng_seed, failure_persistence: None, ..Config::with_cases(200) };
    let outcome = TestRunner::new(config).run(&program, |program| {
        let [mut fast, mut planned] = [POINTER_BYTES; 2].map(Subject::new);
        let (phase, words) = (&mut FastPhase::default(), &mut Vec::new());
        for (before, list) in &program {
            if let Some((directive, list)) = before {
                construct(&fast.table, *directive, list);
                construct(&planned.table, *directive, list);
            }
            let numbered = list.iter().zip(0..).map(|(item, argument)| Item { argument, ..*item });
            let list = &numbered.collect::<Vec<_>>()[..];
            let (items, Subject { table, plan, .. }) = (&decode(list), &mut fast);
            if !table.enter_fast_observed((&list, items), Site::NONE, plan, words, phase) {
                continue;
            }
            let mappings = table.lock_all().mappings();
            let entry = report(&mappings, &phase.changes, &phase.steps);
            table.settle_fast(plan, phase);
            prop_assert!(table.leave_fast_observed(items, plan, phase));
            let exit = report(&mappings, &phase.changes, &phase.steps);
            table.settle_fast(plan, phase);
            taken.fetch_add(1, Relaxed);

            let Subject { table, plan, .. } = &mut planned;
            let mut locked = table.enter(items, Site::NONE, false, plan).unwrap();
            locked.list_changes(plan);
            locked.finish(plan);
            let mappings = table.lock_all().mappings();
            prop_assert_eq!(entry, report(&mappings, &plan.changes, &plan.steps));
            let mut locked = table.leave(items, plan).unwrap();
            locked.list_changes(plan);
            locked.finish(plan);
            prop_assert_eq!(exit, report(&mappings, &plan.changes, &plan.steps));
            prop_assert_eq!(state(&fast.table), state(&planned.table));
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(taken.load(Relaxed) > 200, "only {taken:?} regions took the fast path");
}
