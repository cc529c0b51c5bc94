//! Seeded property tests: the planner against a simple model of the OpenMP 5.2 rules.
//!
//! Memory is simulated in words. The words lie far apart, so that items span several shards.

mod members;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

use davit::Refill;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::{Label, Site};

const WORDS: usize = 24;
const ORIGIN: usize = 0x5000_0000;
const DEVICE_ORIGIN: usize = 1 << 44;

/// `None` if the table refused the construct.
type Outcome = Option<()>;

/// Small blocks are always at hand, and any other needs a chunk from the driver. No address is
/// reused by another construct, so that a use after release cannot go unseen.
#[derive(Clone, Default)]
struct CountingHeap {
    next: Arc<AtomicUsize>,
    /// The chunks that exist.
    live: Arc<AtomicIsize>,
    /// The driver fails when this counts down to 1.
    fuse: Arc<AtomicUsize>,
    carvings: Arc<AtomicUsize>,
}

struct Chunk {
    address: usize,
    bytes: usize,
    live: Arc<AtomicIsize>,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.live.fetch_sub(1, Relaxed);
    }
}

impl CountingHeap {
    fn chunk(&self, bytes: usize, align: usize) -> Chunk {
        self.live.fetch_add(1, Relaxed);
        let offset = self.next.fetch_add(bytes + 2 * align, Relaxed);
        let address = (DEVICE_ORIGIN + offset).next_multiple_of(align);
        Chunk { address, bytes, live: self.live.clone() }
    }

    fn table(&self) -> Table<Self> {
        let heap = self.clone();
        let driver = move |Refill { bytes, align, .. }| {
            if heap.fuse.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1) {
                return Err(davit::Error::new(davit::ErrorKind::OutOfMemory, "the fuse blew"));
            }
            Ok(heap.chunk(bytes, align))
        };
        Table::new(|| self.clone(), Box::new(driver))
    }
}

impl Heap for CountingHeap {
    type Block = Chunk;
    type Chunk = Chunk;

    fn carve(&mut self, bytes: usize, align: usize) -> Result<(Chunk, usize), Refill> {
        self.carvings.fetch_add(1, Relaxed);
        if bytes > fast_path::LARGEST_COPY_BYTES || self.fuse.load(Relaxed) > 0 {
            return Err(Refill { bytes, align, blocks: 1 });
        }
        Ok(self.carve_from(self.chunk(bytes, align), bytes, align))
    }

    fn carve_from(&mut self, chunk: Chunk, bytes: usize, align: usize) -> (Chunk, usize) {
        let address = chunk.address;
        assert!(chunk.bytes == bytes && address.is_multiple_of(align));
        (chunk, address)
    }

    fn release(&mut self, block: Chunk) -> Option<Chunk> {
        Some(block)
    }

    fn take_cached(&self, _: Refill) -> Option<Chunk> {
        None
    }

    fn cache(_: Chunk) {}

    fn extent(chunk: &Chunk) -> (usize, usize) {
        (chunk.address, chunk.bytes)
    }
}

/// A list item over words `first..first + length`, perhaps with a pointer to attach to it.
#[derive(Clone, Copy, Debug)]
struct Clause {
    first: usize,
    length: usize,
    map_type: MapType,
    pointer: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Directive {
    Enter,
    Exit,
    Update,
    Region,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Data(u32),
    /// A device pointer to this word.
    Attached(usize),
}

#[derive(Clone, Debug, Default)]
struct ModelEntry {
    end: usize,
    counts: [u64; 2],
    words: HashMap<usize, Value>,
    attached: HashSet<usize>,
}

#[derive(Clone)]
struct Model {
    host: Vec<Value>,
    entries: BTreeMap<usize, ModelEntry>,
}

impl Model {
    fn overlapping(&self, first: usize, end: usize) -> Option<usize> {
        self.entries.iter().find(|&(&begin, entry)| begin < end && first < entry.end).map(|e| *e.0)
    }

    /// The entry that the clause refers to, or an error if it overlaps one illegally.
    fn refer(&self, clause: &Clause) -> Result<Option<usize>, ()> {
        let end = clause.first + clause.length;
        match self.overlapping(clause.first, end) {
            Some(begin) if begin <= clause.first && end <= self.entries[&begin].end => {
                Ok(Some(begin))
            }
            Some(begin) if clause.map_type.has(MapType::IMPLICIT) => Ok(Some(begin)),
            Some(_) => Err(()),
            None => Ok(None),
        }
    }

    /// Each entry that a clause of an exit or update overlaps, as a clause of its own.
    fn parts(&self, clauses: &[Clause]) -> Option<(Vec<Clause>, Vec<Option<usize>>)> {
        let mut parts = Vec::new();
        for (&clause, entry) in clauses.iter().zip(self.referred(clauses)?) {
            let end = clause.first + clause.length;
            let overlapped = self.entries.range(..end).filter(|(_, it)| clause.first < it.end);
            let begins = overlapped.map(|(&begin, _)| Some(begin));
            parts
                .extend(begins.filter(|&it| entry.is_none() || entry == it).map(|it| (clause, it)));
        }
        Some(parts.into_iter().unzip())
    }

    fn referred(&self, clauses: &[Clause]) -> Option<Vec<Option<usize>>> {
        let refer = |clause: &Clause| {
            let entry = self.refer(clause).unwrap_or(None);
            (entry.is_some() || !clause.map_type.has(MapType::PRESENT)).then_some(entry)
        };
        clauses.iter().map(refer).collect()
    }

    fn copy(&mut self, begin: usize, clause: &Clause, direction: MapType) {
        let entry = self.entries.get_mut(&begin).unwrap();
        for word in clause.first.max(begin)..entry.end.min(clause.first + clause.length) {
            if !clause.map_type.has(direction) || entry.attached.contains(&word) {
            } else if direction == MapType::TO {
                entry.words.insert(word, self.host[word]);
            } else {
                self.host[word] = entry.words.get(&word).copied().unwrap_or(Value::Data(0));
            }
        }
    }

    fn counts(clauses: &[Clause], referred: &[Option<usize>]) -> HashSet<(usize, usize)> {
        let count = |(clause, entry): (&Clause, &Option<usize>)| {
            Some(((*entry)?, usize::from(clause.map_type.has(MapType::HOLD))))
        };
        clauses.iter().zip(referred).filter_map(count).collect()
    }

    fn enter(&mut self, clauses: &[Clause]) -> Option<Vec<Option<usize>>> {
        clauses.iter().try_for_each(|clause| self.refer(clause).ok().map(drop))?;
        let before = self.referred(clauses)?;
        let old: HashSet<_> = self.entries.keys().copied().collect();
        for (clause, _) in clauses.iter().zip(&before).filter(|(_, entry)| entry.is_none()) {
            let (mut first, mut end) = (clause.first, clause.first + clause.length);
            while let Some(begin) = self.overlapping(first, end) {
                (first, end) =
                    (first.min(begin), end.max(self.entries.remove(&begin).unwrap().end));
            }
            self.entries.insert(first, ModelEntry { end, ..ModelEntry::default() });
        }
        let referred: Vec<_> =
            clauses.iter().zip(before).map(|(c, found)| found.or(self.refer(c).unwrap())).collect();
        for (begin, count) in Self::counts(clauses, &referred) {
            self.entries.get_mut(&begin).unwrap().counts[count] += 1;
        }
        for (clause, begin) in clauses.iter().zip(referred.iter().flatten()) {
            if !old.contains(begin) || clause.map_type.has(MapType::ALWAYS) {
                self.copy(*begin, clause, MapType::TO);
            }
        }
        for clause in clauses {
            let holder =
                clause.pointer.and_then(|word| Some((word, self.overlapping(word, word + 1)?)));
            if let Some((word, holder)) = holder
                && let Some(pointee) = self.overlapping(clause.first, clause.first + 1)
                && !(old.contains(&holder) && old.contains(&pointee))
            {
                let holder = self.entries.get_mut(&holder).unwrap();
                holder.words.insert(word, Value::Attached(clause.first));
                holder.attached.insert(word);
            }
        }
        Some(referred)
    }

    fn exit(&mut self, clauses: &[Clause], referred: &[Option<usize>]) {
        for (begin, count) in Self::counts(clauses, referred) {
            let count = &mut self.entries.get_mut(&begin).unwrap().counts[count];
            *count = count.saturating_sub(1);
        }
        let each = || clauses.iter().zip(referred).filter_map(|(c, begin)| Some((c, (*begin)?)));
        for (_, begin) in each().filter(|(clause, _)| clause.map_type.has(MapType::DELETE)) {
            self.entries.get_mut(&begin).unwrap().counts[0] = 0;
        }
        for (clause, begin) in each() {
            if self.entries[&begin].counts == [0, 0] || clause.map_type.has(MapType::ALWAYS) {
                self.copy(begin, clause, MapType::FROM);
            }
        }
        self.entries.retain(|_, entry| entry.counts != [0, 0]);
    }

    fn apply(&mut self, directive: Directive, clauses: &[Clause]) -> Option<()> {
        let (clauses, referred) = match directive {
            Directive::Enter | Directive::Region => (clauses.to_vec(), self.enter(clauses)?),
            Directive::Exit | Directive::Update => self.parts(clauses)?,
        };
        match directive {
            Directive::Enter => {}
            Directive::Exit | Directive::Region => self.exit(&clauses, &referred),
            Directive::Update => {
                for (clause, begin) in clauses.iter().zip(referred) {
                    for direction in [MapType::TO, MapType::FROM] {
                        begin.inspect(|&begin| self.copy(begin, clause, direction));
                    }
                }
            }
        }
        Some(())
    }
}

impl RawList for &[Item] {
    fn count(&self) -> usize {
        self.len()
    }

    fn item(&self, position: usize) -> Item {
        let item = self[position];
        let base = if item.pointer != 0 { item.pointer } else { item.base };
        Item { base, ..self.object(position) }
    }

    fn object(&self, position: usize) -> Item {
        Item { role: Role::Map, argument: position as u32, ..self[position] }
    }

    fn waives_present(&self, _: usize) -> bool {
        false
    }
}

/// The real table, with its plans carried out on simulated memory.
struct Subject {
    table: Table<CountingHeap>,
    heap: CountingHeap,
    plan: Plan<CountingHeap>,
    word_bytes: usize,
    host: Vec<Value>,
    device: HashMap<usize, Value>,
}

impl Subject {
    fn new(word_bytes: usize) -> Self {
        let heap = CountingHeap::default();
        let (table, plan) = (heap.table(), Plan::default());
        let host = vec![Value::Data(0); WORDS];
        Self { table, heap, plan, word_bytes, host, device: HashMap::new() }
    }

    fn address(&self, word: usize) -> usize {
        ORIGIN + word * self.word_bytes
    }

    fn items(&self, clauses: &[Clause]) -> Vec<Item> {
        let mut items = Vec::new();
        for clause in clauses {
            let begin = self.address(clause.first);
            let map = Item {
                begin,
                bytes: clause.length * self.word_bytes,
                base: begin,
                pointer: 0,
                name: Label::NONE,
                argument: 0,
                map_type: clause.map_type,
                role: Role::Map,
            };
            // The attachment comes first, to show that order does not matter.
            items.extend(clause.pointer.map(|word| Item {
                bytes: self.word_bytes,
                pointer: self.address(word),
                map_type: MapType::ATTACH,
                role: Role::Attach,
                ..map
            }));
            items.push(map);
        }
        items
    }

    fn phase(&mut self, items: &[Item], directive: Directive, detached: bool) -> Outcome {
        let Self { table, plan, .. } = self;
        let locked = match directive {
            Directive::Enter => table.enter(items, Site::NONE, false, plan),
            Directive::Exit => table.exit(items, false, plan),
            Directive::Update => table.update(items, false, plan),
            Directive::Region => table.leave(items, plan),
        };
        let locked = locked.ok()?;
        if detached {
            locked.detach(plan);
            table.settle(plan);
        } else {
            locked.finish(plan);
        }
        plan.surplus.clear();
        for step in plan.steps.clone() {
            self.take(&step, items);
        }
        Some(())
    }

    fn take(&mut self, step: &Step, items: &[Item]) {
        let item = &items[step.item as usize];
        if step.kind == StepKind::WritePointer {
            let pointee = self.table.mapping_at(item.begin).unwrap();
            assert_eq!(step.host, pointee.translate(item.begin));
            self.device
                .insert(step.device, Value::Attached((item.begin - ORIGIN) / self.word_bytes));
        } else if item.role == Role::Map {
            for offset in (0..step.bytes).step_by(self.word_bytes) {
                let host = &mut self.host[(step.host + offset - ORIGIN) / self.word_bytes];
                let device = self.device.entry(step.device + offset).or_insert(Value::Data(0));
                if step.kind == StepKind::ToDevice { *device = *host } else { *host = *device }
            }
        }
    }

    /// Runs a region on the fast path, if that takes it.
    fn fast_region(&mut self, items: &[Item]) -> Option<Outcome> {
        let steps = RefCell::new(Vec::new());
        let note = |step: &Step| steps.borrow_mut().push(*step);
        // A failed allocation is left for the planner to meet.
        let fuse = self.heap.fuse.swap(0, Relaxed);
        if !self.table.enter_fast(&items, Site::NONE, &mut self.plan, &mut Vec::new(), note) {
            self.heap.fuse.store(fuse, Relaxed);
            return None;
        }
        self.heap.fuse.store(fuse, Relaxed);
        let written = steps.borrow().clone();
        let has_left = self.table.leave_fast(&self.plan, note);
        steps.take().iter().for_each(|step| self.take(step, items));
        // The model reads storage that was never written as blank, so reused storage is blanked.
        for step in written.iter().filter(|_| has_left) {
            (0..step.bytes)
                .step_by(self.word_bytes)
                .for_each(|at| _ = self.device.remove(&(step.device + at)));
        }
        Some(if has_left { Some(()) } else { self.phase(items, Directive::Exit, false) })
    }

    fn apply(&mut self, directive: Directive, clauses: &[Clause], detached: bool) -> Outcome {
        let items = self.items(clauses);
        if directive == Directive::Region {
            if !detached && let Some(outcome) = self.fast_region(&items) {
                return outcome;
            }
            self.phase(&items, Directive::Enter, detached)?;
        }
        self.phase(&items, directive, detached)
    }

    fn assert_agrees(&self, model: &Model) {
        let mut mappings = self.table.lock_all().mappings();
        mappings.sort_by_key(|mapping| mapping.begin);
        assert_eq!(mappings.len(), model.entries.len());
        assert_eq!(self.heap.live.load(Relaxed), mappings.len() as isize);
        for (mapping, (&first, entry)) in mappings.iter().zip(&model.entries) {
            assert_eq!(
                (mapping.begin, mapping.end),
                (self.address(first), self.address(entry.end))
            );
            assert_eq!([mapping.count, mapping.holds.into()], entry.counts);
            assert!(mapping.device.trailing_zeros() >= mapping.begin.trailing_zeros().min(12));
            for word in first..entry.end {
                let device = self.device.get(&mapping.translate(self.address(word)));
                let blank = &Value::Data(0);
                assert_eq!(device.unwrap_or(blank), entry.words.get(&word).unwrap_or(blank));
            }
        }
        for word in 0..WORDS {
            let found = self.table.mapping_at(self.address(word)).map(|mapping| mapping.begin);
            assert_eq!(found, model.overlapping(word, word + 1).map(|first| self.address(first)));
        }
    }
}

fn construct() -> impl Strategy<Value = (Directive, Vec<Clause>)> {
    use Directive::*;
    let rarely =
        |bits| prop::bool::weighted(0.12).prop_map(move |on| if on { bits } else { MapType::NONE });
    let modifiers =
        [MapType::ALWAYS, MapType::DELETE, MapType::IMPLICIT, MapType::PRESENT, MapType::HOLD];
    let clause =
        (0..WORDS - 5, 1..6_usize, 0..4_u16, modifiers.map(rarely), prop::option::of(0..WORDS));
    let clauses = prop::collection::vec(clause, 1..4);
    (prop::sample::select(vec![Enter, Exit, Exit, Update, Region]), clauses).prop_map(
        |(directive, clauses)| {
            let clause =
                |(first, length, motion, modifiers, pointer): (_, _, _, [MapType; 5], _)| {
                    let mut map_type =
                        modifiers.into_iter().fold(MapType(motion), |all, one| all | one);
                    if directive != Exit || map_type.has(MapType::HOLD) {
                        map_type = map_type.without(MapType::DELETE);
                    }
                    if directive == Update && motion == 0 {
                        map_type |= MapType::TO;
                    }
                    Clause { first, length, map_type, pointer }
                };
            (directive, clauses.into_iter().map(clause).collect())
        },
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(52), failure_persistence: None, ..Config::with_cases(400) })]

    #[test]
    fn the_planner_follows_the_model(
        word_bytes in prop::sample::select(vec![8, 400_000]),
        program in prop::collection::vec((construct(), any::<bool>(), (0..12_usize).prop_map(|n| n.saturating_sub(8))), 1..40),
    ) {
        let mut subject = Subject::new(word_bytes);
        let mut model = Model { host: subject.host.clone(), entries: BTreeMap::new() };
        for (step, ((directive, clauses), detached, fuse)) in program.into_iter().enumerate() {
            for word in (step % 3..WORDS).step_by(3) {
                model.host[word] = Value::Data((step * WORDS + word + 1) as u32);
                subject.host[word] = model.host[word];
            }
            subject.heap.fuse.store(fuse, Relaxed);
            if directive == Directive::Region && fuse == 0 {
                // A loop's second round meets what its first left cached.
                prop_assert_eq!(subject.apply(directive, &clauses, detached), model.apply(directive, &clauses));
                model.host.rotate_left(1);
                subject.host.rotate_left(1);
            }
            let outcome = subject.apply(directive, &clauses, detached);
            if fuse > 0 && subject.heap.fuse.load(Relaxed) == 0 {
                prop_assert_eq!(outcome, None, "a failed allocation refuses the construct");
            } else {
                prop_assert_eq!(outcome, model.apply(directive, &clauses));
            }
            prop_assert_eq!(&subject.host, &model.host);
            // Looking at the table evicts the cache, so it is not looked at every time.
            if step % 4 == 3 {
                subject.assert_agrees(&model);
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(53), failure_persistence: None, ..Config::with_cases(60) })]

    /// Each step maps or unmaps one word, and then a pointer to every word is looked up.
    #[test]
    fn a_pointer_matches_the_section_with_the_nearest_base(
        word_bytes in prop::sample::select(vec![8, 100_000, 50_000_000]),
        steps in prop::collection::vec((0..48_usize, 0..48_usize, any::<bool>()), 1..80),
    ) {
        let (mut subject, mut bases) = (Subject::new(word_bytes), BTreeMap::new());
        for (first, base, is_brief) in steps {
            let clause = Clause { first, length: 1, map_type: MapType::NONE, pointer: None };
            let section = Item { base: subject.address(base), ..subject.items(&[clause])[0] };
            if is_brief {
                // What a region leaves cached must not match.
                subject.fast_region(&[section]);
            } else if bases.remove(&first).is_some() {
                subject.phase(&[section], Directive::Exit, false).unwrap();
            } else {
                bases.insert(first, base);
                subject.phase(&[section], Directive::Enter, false).unwrap();
            }
            for word in 0..48 {
                let expected = bases
                    .iter()
                    .filter(|&(&first, &base)| (first.min(base)..=first.max(base)).contains(&word))
                    .min_by_key(|&(&first, &base)| (first != word, base.abs_diff(word), first < word, first.abs_diff(word)));
                let (begin, role) = (subject.address(word), Role::Lookup);
                subject.phase(&[Item { begin, base: begin, bytes: 0, role, ..section }], Directive::Enter, false).unwrap();
                let found = subject.plan.resolved[0].entry.map(|id| subject.table.lock_all().entry(id).mapping.begin);
                prop_assert_eq!(found, expected.map(|(&first, _)| subject.address(first)));
            }
        }
    }
}

#[test]
fn threads_that_lock_in_opposite_orders_all_finish_and_leave_nothing() {
    let subject = Subject::new(400_000);
    let clause = |first| Clause {
        first,
        length: 4,
        map_type: MapType::TO | MapType::FROM,
        pointer: Some(0),
    };
    std::thread::scope(|scope| {
        for order in [[0, 8, 16], [16, 8, 0], [8, 16, 0], [16, 0, 16]] {
            let (items, table) = (subject.items(&order.map(clause)), &subject.table);
            scope.spawn(move || {
                let mut plan = Plan::default();
                for _ in 0..2000 {
                    table.enter(&items, Site::NONE, false, &mut plan).unwrap().detach(&mut plan);
                    table.settle(&mut plan);
                    assert!(items.iter().all(|item| table.mapping_at(item.begin).is_some()));
                    table.leave(&items, &mut plan).unwrap().detach(&mut plan);
                    table.settle(&mut plan);
                }
            });
        }
    });
    assert!(subject.table.lock_all().mappings().is_empty());
    assert_eq!(subject.heap.live.load(Relaxed), 0);
}

#[test]
fn a_construct_that_needs_the_driver_for_every_item_is_planned_twice() {
    let mut subject = Subject::new(400_000);
    let clause = |first| Clause { first, length: 1, map_type: MapType::NONE, pointer: None };
    let items = subject.items(&(0..1000).map(clause).collect::<Vec<_>>());
    subject.phase(&items, Directive::Enter, false).unwrap();
    assert_eq!(subject.heap.carvings.load(Relaxed), 2000);
    assert_eq!(subject.heap.live.load(Relaxed), 1000);
}
