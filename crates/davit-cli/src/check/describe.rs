//! From a journal's record to a finding: which places in the source it points at.

use davit_check::findings::{Action, Fault, HistoryEntry, Origin, Record};
use davit_llvm::map::MapType;

use super::device_storage::DeviceStorage;
use super::finding::{Event, Finding, Spot};
use super::lines::Objects;
use super::variable::{self, Variable};
use super::wording::{Scene, Words, event, races};
use super::{directives, source};

/// `None` if the types show that nothing is wrong.
pub fn describe(record: &Record, count: u64, objects: &mut Objects) -> Option<Finding> {
    let subject = Variable::of(record, objects);
    let is_fortran = objects.spot(&record.construct).is_some_and(|spot| spot.is_fortran());
    let storage = DeviceStorage::of(record, objects);
    let statement = objects.spot(&record.access).as_ref().and_then(source::line_at);
    let statement = statement.unwrap_or_default();
    let past = record.subject.as_ref().map_or(&[][..], |subject| &subject.history);
    let mut history = history_of(past, subject.as_ref(), objects);
    let mapped_at = history.first().and_then(|first| first.spot.clone());
    let directive = mapped_at.as_ref().and_then(source::line_at);
    let is_structured = directive.is_none_or(|line| !line.to_lowercase().contains("enter data"));
    let scene =
        Scene { record, subject: subject.as_ref(), storage, is_fortran, is_structured, statement };
    let Words { kind, severity, message, label, help } = scene.words()?;
    let mapped_at = mapped_at.filter(Spot::is_fortran);
    let true_end = |given: Spot| {
        mapped_at
            .as_ref()
            .and_then(|start| directives::end_of_target_data(start, &given))
            .unwrap_or(given)
    };
    for (event, past) in history.iter_mut().zip(past) {
        if matches!(past.action, Action::CopiedOut | Action::Unmapped)
            && matches!(past.origin, Origin::Code { .. })
        {
            event.spot = event.spot.take().map(true_end);
        }
    }
    let place_of = |action| {
        let position = past.iter().position(|past| past.action == action)?;
        history[position].spot.clone()
    };

    let mut access = objects.spot(&record.access).map(|spot| (spot, label.into()));
    let region = record.kernel.as_deref().and_then(region_of);
    // flang gives a deferred region no line but the one in its kernel's name.
    let by_name = |objects: &mut Objects| {
        let declared = objects.spot(&record.subject.as_ref()?.declared)?;
        Some(Spot { line: region.as_ref()?.1, column: 0, ..declared })
    };
    let construct = objects.spot(&record.construct).or_else(|| by_name(objects)).map(|given| {
        let of_region = region.as_ref().and_then(|region| directives::of_region(&given, region.1));
        of_region.or_else(|| directives::after(&given)).unwrap_or(given)
    });
    let ends_mapping = matches!(
        record.fault,
        Fault::Discarded { .. }
            | Fault::UnwrittenCopy { .. }
            | Fault::HostChangeLost { .. }
            | Fault::Unordered { .. }
    );
    let construct = construct
        .map(|spot| if ends_mapping && record.kernel.is_none() { true_end(spot) } else { spot });
    let mut construct = construct.map(|spot| (spot, scene.label().into()));
    let other = match &record.fault {
        Fault::Race(race) => objects.spot(&race.other.origin).map(|spot| {
            let (verb, who) = (
                if race.writes[0] { "written" } else { "read" },
                races::who(race.other.actor, race),
            );
            (spot, format!("{verb} here by {who}"), race.other.actor)
        }),
        Fault::Unordered { deferred, .. } => {
            objects.spot(deferred).map(|at| (at, "this is deferred".into(), None))
        }
        _ => None,
    };
    let mut stack = [&record.access, &record.callers].map(|origin| objects.stack(origin)).concat();
    // Each function that a compiler outlines from a directive has that directive's line.
    let mut seen = std::collections::HashSet::new();
    stack.retain(|spot| seen.insert((spot.file.clone(), spot.line)));
    match record.fault {
        Fault::Leaked { .. } => {
            construct = history.first()?.spot.clone().map(|at| (at, label.into()))
        }
        Fault::FreedWhileMapped => {
            construct = history.first()?.spot.clone().map(|spot| (spot, "mapped here".into()));
        }
        Fault::FreedAndReused { .. } => {
            access = place_of(Action::HostFreed).map(|at| (at, label.into()))
        }
        Fault::OutOfBounds { .. }
        | Fault::StaleRead { .. }
        | Fault::UnwrittenRead { .. }
        | Fault::UnmappedPointer { .. }
        | Fault::Crash { .. } => {}
        _ if access.is_none() => {
            construct = construct.map(|(spot, _)| (spot, label.into()));
        }
        _ => {}
    }
    let region =
        region.map(|(function, line)| format!("the region at line {line} in `{function}`"));
    let mut notes = Vec::new();
    if access.is_none() && construct.is_none() {
        notes.extend(region.as_ref().map(|region| format!("this is in {region}")));
    } else if access.is_none()
        && record.actor.is_none()
        && matches!(record.fault, Fault::OutOfBounds { .. })
    {
        notes.push("the write was noticed afterwards, so its own line is not known".into());
    }
    let variable = scene.name();
    Some(Finding {
        kind,
        severity,
        variable,
        message,
        access,
        construct,
        actor: record.actor,
        other,
        stack,
        history,
        notes,
        help,
        count,
        region,
    })
}

fn history_of(
    past: &[HistoryEntry],
    subject: Option<&Variable<'_>>,
    objects: &mut Objects,
) -> Vec<Event> {
    // Only an explicit mapping has a clause that names the variable.
    let clause = past.first().and_then(|first| {
        let Action::Mapped { map_type } = first.action else { return None };
        (!MapType::from_bits_retain(map_type).has(MapType::IMPLICIT)).then_some(&first.origin)
    });
    let name = subject.and_then(|subject| subject.name.as_deref());
    let describe = |past: &HistoryEntry| {
        let directive = |given: &Spot| match past.action {
            Action::HostFreed | Action::OutOfScope => None,
            Action::Mapped { .. } | Action::CopiedIn if clause == Some(&past.origin) => {
                directives::after(given).or_else(|| directives::naming(given, name?))
            }
            _ => directives::after(given),
        };
        let spot = objects.spot(&past.origin).map(|given| directive(&given).unwrap_or(given));
        Event { what: event(past), spot }
    };
    past.iter().map(describe).collect()
}

/// The function and line of a region, which need no `-g`.
fn region_of(kernel: &str) -> Option<(String, u32)> {
    let place = davit_omp::Location::of_kernel(kernel).filter(|place| place.line > 0)?;
    Some((variable::demangle(&place.function), place.line))
}
