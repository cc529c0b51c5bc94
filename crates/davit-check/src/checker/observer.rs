//! Follows the event stream: keeps the ledger, tells the worker which blocks are mappings, and
//! reports the mistakes that show in the events alone.

use std::sync::atomic::Ordering::Relaxed;

use davit_omp::events::{Cause, Event, Execution, KernelRun, Observer, Phase, Place};
use davit_omp::{
    Change, ChangeKind, ConstructKind, Item, Label, Lifetime, MapType, Mapping, Role, Site,
    parameters,
};

use super::deferred::{self, Way};
use super::devices::tell;
use super::journal::{PendingFinding, count};
use super::ledger::{self, At, Class, Storage};
use super::target_tasks::HAS_SHARED_MEMORY;
use super::{allocations, context, copies, descriptors, host, scopes};
use crate::findings::{Action, Counter, Fault};
use crate::protocol::{Request, SHARED};
use crate::strict;

const MOVES: MapType = MapType(MapType::TO.0 | MapType::FROM.0);

pub(super) struct Checker {
    /// False if devices were listed before the layer could wrap them.
    pub has_layer: bool,
}

impl Observer for Checker {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::DeviceStarted { number, .. } if !self.has_layer => {
                let message =
                    "cannot check a program that opens its devices by `olInit` before OpenMP does";
                PendingFinding::new(Fault::Refused { message: message.into() }, number, None)
                    .stop();
            }
            Event::DeviceStarted { number, device } if strict::is_strict() => {
                strict::note_number(device, number);
                host::catch_faults();
            }
            Event::DeviceStarted { .. } => count(Counter::Unified),
            Event::ImageLoaded { device, module, variables, .. } => load(device, module, variables),
            Event::ImageUnloaded { device, module } => unload(device, module),
            Event::Construct { phase: Phase::Begin, execution, .. } => begin(execution),
            Event::Construct { phase: Phase::End, .. } => end(),
            Event::FellBack => count(Counter::FellBack),
            Event::Mapped { phase: Phase::Begin, execution, entering, items, changes } => {
                before_copies(execution.device, entering, items, changes);
            }
            Event::Mapped { phase: Phase::End, execution, entering, changes, .. } => {
                after_copies(execution.device, entering, changes);
            }
            Event::Copies(Phase::Begin, _, copies) => copies.iter().for_each(copies::before),
            Event::Copies(Phase::End, _, copies) => copies.iter().for_each(copies::after),
            Event::Kernel(Phase::Begin, _, run) => before_kernel(run),
            Event::Kernel(Phase::End, ..) => context::with(|now| now.parameters.clear()),
            Event::Allocated(_, Place { device: Some(device), address }, bytes) => {
                count(Counter::DataOperations);
                HAS_SHARED_MEMORY.fetch_or(SHARED.contains(&address), Relaxed);
                let mut storage = Storage::new(Class::Explicit, device, address, bytes);
                storage.identity.note(Action::Allocated, At::here());
                ledger::with(|ledger| ledger.insert(storage));
            }
            Event::Free(Phase::Begin, _, Place { device: Some(device), address }, _) => {
                let at = At::here();
                ledger::with(|ledger| ledger.end((device, address), Action::Freed, at));
            }
            Event::BadFree(Place { device: Some(device), address }) => bad_free(device, address),
            Event::Failed { cause, message, site } => failed(cause, message, site),
            _ => {}
        }
    }
}

fn begin(&Execution { construct, device, items, .. }: &Execution<'_>) {
    count(Counter::DataOperations);
    super::redirect_calls();
    let at = context::with(|now| now.locate(construct.site, items));
    let is_beside_deferred = deferred::begin_construct(&at);
    context::with(|now| {
        (now.kind, now.device, now.at) = (Some(construct.kind), device, at);
        (now.is_beside_deferred, now.has_unmapped) = (is_beside_deferred, false);
        items.clone_into(&mut now.items);
        now.mapped.clear();
    });
    scopes::review();
    allocations::vet(device, items);
}

fn end() {
    let (is_beside_deferred, has_unmapped) =
        context::with(|now| (now.is_beside_deferred, now.has_unmapped));
    deferred::end_construct(is_beside_deferred, has_unmapped);
    context::with(|now| {
        now.kind = None;
        now.kernel.clear();
        now.mapped.clear();
    });
}

fn storage_of(mapping: &Mapping, class: Class, device: usize) -> Storage {
    let mut storage = Storage::new(class, device, mapping.device, mapping.bytes());
    (storage.host, storage.count) = (mapping.begin, mapping.count);
    storage.identity.name = mapping.name;
    storage.identity.start = mapping.begin.saturating_sub(mapping.base);
    storage
}

fn map_request(mapping: &Mapping) -> Request<'static> {
    let range = mapping.device..mapping.device + mapping.bytes();
    Request::Map { range, host: mapping.begin, is_global: mapping.lifetime == Lifetime::Global }
}

fn load(device: usize, module: u64, variables: &[Mapping]) {
    let mut variables = variables.to_vec();
    ledger::with(|ledger| {
        // Transfers name only the first copy of a variable that several modules define.
        variables.retain(|it| ledger.mirrors_on(device, it.begin..it.end).next().is_none());
        for variable in &variables {
            let mut storage = storage_of(variable, Class::Global(module), device);
            storage.identity.note(Action::Loaded, At::NOWHERE);
            storage.note_transfer(0..variable.bytes(), false);
            ledger.insert(storage);
        }
    });
    tell(device, |session| variables.iter().try_for_each(|v| session.post(&map_request(v))));
}

fn unload(device: usize, module: u64) {
    ledger::with(|ledger| {
        for key in std::mem::take(&mut ledger.globals) {
            if key.0 == device && ledger.at(key).is_some_and(|s| s.class == Class::Global(module)) {
                ledger.end(key, Action::Unmapped, At::NOWHERE);
            } else {
                ledger.globals.push(key);
            }
        }
    });
}

fn before_copies(device: usize, entering: bool, items: &[Item], changes: &[Change]) {
    let (kind, at) = context::with(|now| {
        now.mapped.extend(changes.iter().filter(|_| entering).map(|change| change.mapping.device));
        (now.kind, now.at.clone())
    });
    let is_region = kind == Some(ConstructKind::Region);
    let created = || changes.iter().filter(|change| change.kind == ChangeKind::Created);
    // Reading a name calls the system loader, which must not happen under the ledger.
    let name =
        |change: &Change| name_of_whole(&items[change.item..]).unwrap_or(change.mapping.name);
    let names: Vec<_> = created().map(name).collect();
    let needs_parameters = is_region && names.iter().any(|name| name.declaration().is_some());
    let mut reused = Vec::new();
    ledger::with(|ledger| {
        for (Change { item, mapping, .. }, name) in created().zip(names) {
            let class = if is_region { Class::OfRegion } else { Class::OfDataConstruct };
            let mut storage = storage_of(mapping, class, device);
            let (descriptor, shape) = descriptors::of_data(items, *item);
            (storage.identity.descriptor, storage.identity.shape) =
                (descriptor, shape.map(Into::into));
            storage.identity.name = name;
            storage.identity.parameter =
                needs_parameters.then(|| parameters::among_large(items, *item)).flatten();
            let map_type = items[*item].map_type.0;
            storage.identity.note(Action::Mapped { map_type }, at.clone());
            ledger.insert(storage);
        }
        let mut previous = 0;
        for Change { item, mapping, kind: change } in changes {
            let (item, key) = (&items[*item], (device, mapping.device));
            let Some(storage) = ledger.at(key) else { continue };
            let was_counted = std::mem::replace(&mut storage.count, mapping.count);
            let is_repeat = std::mem::replace(&mut previous, mapping.device) == mapping.device;
            let transfers = entering
                || kind == Some(ConstructKind::Update)
                || *change == ChangeKind::Removed && item.map_type.has(MapType::FROM);
            if storage.is_host_freed && transfers && item.bytes > 0 && item.map_type.has(MOVES) {
                reused.push((storage.identity.clone(), item.name));
            }
            if is_region && entering && !is_repeat {
                deferred::note_use(storage, storage.host_range(), Way::Kernel);
            }
            let action = match (is_region, entering) {
                _ if *change != ChangeKind::Found || is_repeat => continue,
                (true, true) if storage.class != Class::OfRegion => Action::Used,
                (false, _) if mapping.count > was_counted => Action::Retained,
                (false, _) if mapping.count < was_counted => Action::Released,
                _ => continue,
            };
            storage.identity.note(action, at.clone());
        }
    });
    if created().next().is_some() {
        tell(device, |session| created().try_for_each(|c| session.post(&map_request(&c.mapping))));
    }
    for Change { item, mapping, .. } in created().filter(|_| !is_region) {
        if !descriptors::is_descriptor(items, *item) {
            scopes::watch((device, mapping.device), mapping.begin);
        }
    }
    for (subject, name) in reused {
        PendingFinding::new(Fault::FreedAndReused { by: name.text() }, device, Some(subject))
            .publish();
    }
    if !is_region && !entering {
        // A whole variable stands for what is mapped of it; a section says how much it expects.
        let is_too_long = |item: &Item, Mapping { begin, end, .. }: &Mapping| {
            (item.begin < *begin || *end < item.end())
                && !item.map_type.has(MapType::MEMBERS)
                && item.name.text().is_none_or(|name| name.ends_with(']'))
        };
        let firsts = changes.chunk_by(|one, next| one.item == next.item).map(|same| &same[0]);
        let too_long = firsts.filter(|change| is_too_long(&items[change.item], &change.mapping));
        too_long
            .filter_map(|it| extension(device, &items[it.item], false))
            .for_each(PendingFinding::publish);
    }
}

/// clang 19 gives a struct that has mapped members no name, but may list it again with one.
fn name_of_whole(items: &[Item]) -> Option<Label> {
    let (first, rest) = items.split_first()?;
    let again =
        rest.iter().take(8).find(|it| (it.begin, it.bytes) == (first.begin, first.bytes))?;
    first.name.text().is_none().then_some(again.name)
}

/// The finding, if an item overlaps a mapping without being within it.
fn extension(device: usize, item: &Item, is_fatal: bool) -> Option<PendingFinding> {
    if item.role != Role::Map || item.map_type.has(MapType::IMPLICIT) || item.end() <= item.begin {
        return None;
    }
    let subject = ledger::with(|ledger| {
        let storage = ledger.mirrors_on(device, item.begin..item.end()).last()?;
        let is_within = storage.host <= item.begin && item.end() <= storage.host_range().end;
        (!is_within).then(|| storage.identity.clone())
    })?;
    let moves_data = is_fatal || item.map_type.has(MOVES);
    let fault = Fault::Extended { by: item.name.text(), bytes: item.bytes, moves_data };
    Some(PendingFinding::new(fault, device, Some(subject)))
}

fn after_copies(device: usize, entering: bool, changes: &[Change]) {
    let (kind, at) = context::with(|now| (now.kind, now.at.clone()));
    if entering && kind == Some(ConstructKind::Region) {
        // The launch follows, and its answer brings the reports.
        return;
    }
    let removed = || changes.iter().filter(|change| change.kind == ChangeKind::Removed);
    context::with(|now| now.has_unmapped |= removed().next().is_some());
    tell(device, |session| {
        removed().try_for_each(|c| session.post(&Request::Unmap { address: c.mapping.device }))?;
        session.settle()
    });
    ledger::with(|ledger| {
        for change in removed() {
            ledger.end((device, change.mapping.device), Action::Unmapped, at.clone());
        }
    });
}

fn before_kernel(run: &KernelRun<'_>) {
    count(Counter::Regions);
    if strict::is_emulated(run.execution.device) {
        count(Counter::Emulated);
    }
    context::with(|now| {
        run.kernel.name().clone_into(&mut now.kernel);
        for (item, value) in run.parameters() {
            now.parameters.push((*item, value));
            if item.role == Role::Literal || item.bytes == 0 {
                name_explicit((run.execution.device, value), item, &now.at);
            }
        }
    });
}

/// An explicit allocation has no name until a region is given a pointer to it.
fn name_explicit(key: ledger::Key, item: &Item, at: &At) {
    if strict::owner_of(key.1).is_none() && strict::is_strict() {
        return;
    }
    ledger::with(|ledger| {
        let Some(storage) = ledger.at(key).filter(|s| s.class == Class::Explicit) else { return };
        if storage.identity.name == Label::NONE && storage.address == key.1 {
            storage.identity.name = item.name;
        }
        storage.identity.note(Action::Used, at.clone());
    });
}

fn bad_free(device: usize, address: usize) {
    let owner = strict::owner_of(address).unwrap_or(device);
    let (subject, offset, has_ended) = ledger::with(|ledger| {
        let on_device = ledger.nearest((owner, address)).filter(|(s, _)| s.distance(address) == 0);
        let found = on_device.map(|(storage, has_ended)| (storage, storage.address, has_ended));
        let on_host = || ledger.mirrors(address..address.saturating_add(1)).next();
        match found.or_else(|| on_host().map(|storage| (storage, storage.host, false))) {
            Some((s, start, has_ended)) => (Some(s.identity.clone()), address - start, has_ended),
            None => (None, 0, false),
        }
    });
    let fault = Fault::BadFree { offset: offset as isize, owner, has_ended };
    PendingFinding { call: At::here(), ..PendingFinding::new(fault, device, subject) }.publish();
}

fn failed(cause: Cause, message: &str, site: Site) {
    let (device, items) = context::with(|now| (now.device, std::mem::take(&mut now.items)));
    let at =
        if site == Site::NONE { At::here() } else { context::with(|now| now.locate(site, &items)) };
    let extension = match cause {
        Cause::Extends(item) => extension(device, &item, true),
        _ => None,
    };
    let refusal = || PendingFinding::new(Fault::Refused { message: message.into() }, device, None);
    PendingFinding { construct: Some(at), ..extension.unwrap_or_else(refusal) }.publish();
    count(Counter::Stopped);
}
