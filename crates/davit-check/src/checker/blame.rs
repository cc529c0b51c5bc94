//! From an address that the worker or a copy tripped over, to the variable at fault.
#![forbid(unsafe_code)]

use std::ops::Range;

use davit_omp::events::Copy;
use davit_omp::{Item, Label, Role};

use super::journal::{PendingFinding, count};
use super::ledger::{self, At, Class, Identity, Ledger};
use super::{context, host_accesses};
use crate::findings::{Action, Counter, Fault};
use crate::protocol::{Crash, FaultReport, implausibility};
use crate::strict::{self, Session};

/// The block at an address. One that the ledger lacks is a private copy of the running region's.
fn identify(ledger: &mut Ledger, device: usize, block: usize) -> Option<Identity> {
    ledger.at((device, block)).map(|storage| storage.identity.clone()).or_else(|| {
        context::with(|now| {
            let (item, _) = (now.parameters.iter())
                .filter(|(item, _)| matches!(item.role, Role::Private | Role::PrivatePointer))
                .min_by_key(|(_, value)| value.abs_diff(block))?;
            Some(Identity::new(item.name, item.bytes))
        })
    })
}

/// Whether a byte of a block is none of the program's, such as the counters and buffers of a reduction.
/// LLVM's device runtime orders its accesses to those by means that do not show in PTX.
fn is_the_runtimes(device: usize, block: usize, offset: usize) -> bool {
    let holds_it =
        |(item, value): &(Item, usize)| (*value..value + item.bytes).contains(&(block + offset));
    ledger::with(|ledger| ledger.at((device, block)).is_none())
        && !context::with(|now| now.parameters.iter().any(holds_it))
}

pub(super) fn publish_reports(device: usize, session: &mut Session) {
    for FaultReport { block, fault, access } in std::mem::take(&mut session.reports) {
        let fault = match (fault, host_accesses::is_instrumented()) {
            (Fault::Ended { offset, was_used, .. }, true) => {
                host_accesses::note_lost(session, (device, block.unwrap_or(0)), offset, was_used);
                continue;
            }
            (Fault::Race(race), _)
                if block.is_some_and(|at| is_the_runtimes(device, at, race.offset)) =>
            {
                continue;
            }
            (Fault::BrokenLock, _) => {
                count(Counter::BrokenLocks);
                continue;
            }
            (Fault::Ended { offset, is_scratch: false, .. }, false) => Fault::Discarded { offset },
            // Unless its every write shows, the device may have stored the old value anew.
            (Fault::Ended { .. } | Fault::HostChangeLost { .. }, false) => continue,
            (fault, _) => fault,
        };
        let subject = ledger::with(|ledger| identify(ledger, device, block?));
        // Another thread's request may have brought the report of a transfer.
        let last = |action| subject.as_ref()?.history.iter().rfind(|step| step.action == action);
        let construct = match fault {
            Fault::Overwritten { .. } => last(Action::CopiedIn),
            Fault::UnwrittenCopy { .. } | Fault::HostChangeLost { .. } => last(Action::CopiedOut),
            _ => None,
        };
        let construct = construct.map(|step| step.at.clone());
        PendingFinding { access, construct, ..PendingFinding::new(fault, device, subject) }
            .publish();
    }
}

pub(super) fn report_crash(device: usize, mut crash: Crash) -> ! {
    let access = std::mem::take(&mut crash.access);
    let blamed = crash.address.and_then(|address| match strict::owner_of(address) {
        Some(owner) => stray_access(device, owner, address, crash.is_write),
        None => host_pointer(device, address, &crash),
    });
    let Crash { signal, address, .. } = crash;
    let (fault, subject) = blamed.unwrap_or((Fault::Crash { signal, address }, None));
    PendingFinding { access, ..PendingFinding::new(fault, device, subject) }.stop()
}

type Blame = (Fault, Option<Identity>);

/// An access by `device` to an address of `owner`'s that it may not touch.
fn stray_access(device: usize, owner: usize, address: usize, is_write: bool) -> Option<Blame> {
    ledger::with(|ledger| {
        let (storage, has_ended) = ledger.nearest((owner, address))?;
        let offset = address.wrapping_sub(storage.address) as isize;
        let fault = match has_ended {
            true => Fault::UseAfterUnmap { is_write },
            false if owner != device => Fault::WrongDevice { owner, is_write },
            false => Fault::OutOfBounds { offset, is_write },
        };
        Some((fault, Some(storage.identity.clone())))
    })
}

fn host_pointer(device: usize, address: usize, crash: &Crash) -> Option<Blame> {
    let Crash { is_write, registers, stored, .. } = crash;
    let is_write = *is_write;
    let rank = |pointer| implausibility(pointer, address, registers);
    let parameter = context::with(|now| {
        let ranked =
            now.parameters.iter().filter_map(|(item, value)| Some((rank(*value)?, item.name)));
        ranked.min_by_key(|&(rank, _)| rank)
    });
    let stored =
        stored.as_ref().filter(|stored| parameter.is_none_or(|p| rank(stored.value) < Some(p.0)));
    let name = parameter.filter(|_| stored.is_none()).map_or(Label::NONE, |(_, name)| name);
    let pointer = name.text();
    if crash.is_call && crate::stack::locate(address).is_some() {
        let is_exact = |value| value == address;
        let pointer =
            context::with(|now| now.parameters.iter().find(|it| is_exact(it.1))?.0.name.text());
        let stored = crash.stored.as_ref().filter(|it| pointer.is_none() && is_exact(it.value));
        let holder = ledger::with(|ledger| identify(ledger, device, stored?.block));
        return Some((Fault::HostFunction { pointer, inside: stored.map(|it| it.offset) }, holder));
    }

    let (elsewhere, ended, holder) = ledger::with(|ledger| {
        let elsewhere = ledger.mirrors(address..address.saturating_add(1)).next();
        let elsewhere = elsewhere.map(|storage| (storage.device, storage.identity.clone()));
        let ended = ledger.ended().find(|s| s.host != 0 && s.host_range().contains(&address));
        let ended = ended.filter(|s| s.device == device).map(|s| (s.class, s.identity.clone()));
        (elsewhere, ended, stored.and_then(|stored| identify(ledger, device, stored.block)))
    });
    // The host uses its addresses again, so an old mapping counts only if it has the same name.
    let is_same = |subject: &Identity| match (subject.name.text(), &pointer) {
        (Some(item), Some(pointer)) => item.split(['[', '(']).next() == Some(pointer),
        _ => stored.is_none(),
    };
    let unmapped = |inside| Fault::UnmappedPointer { pointer: pointer.clone(), inside, is_write };
    Some(match (elsewhere, ended.filter(|(_, subject)| is_same(subject))) {
        (Some((owner, subject)), _) if owner != device => {
            (Fault::WrongDevice { owner, is_write }, Some(subject))
        }
        _ if stored.is_some() => (unmapped(stored.map(|stored| stored.offset)), holder),
        (Some((_, subject)), _) => (unmapped(None), Some(subject)),
        (_, Some((Class::OfDataConstruct, subject))) => {
            (Fault::UseAfterUnmap { is_write }, Some(subject))
        }
        (_, Some((_, subject))) => (unmapped(None), Some(subject)),
        // A null pointer, or a number that no allocation has.
        _ if parameter.is_none() && !(1 << 20..1 << 47).contains(&address) => return None,
        _ => (unmapped(None), None),
    })
}

fn stop_here((fault, subject): Blame, device: usize) -> ! {
    PendingFinding { call: At::here(), ..PendingFinding::new(fault, device, subject) }.stop()
}

/// Ends the program if a routine was told the wrong device for an address.
pub(super) fn vet_operands(copy: &Copy) {
    for (place, is_write) in [(copy.from, false), (copy.to, true)] {
        if let (Some(device), Some(owner)) = (place.device, strict::owner_of(place.address))
            && device != owner
            && let Some(blame) = stray_access(device, owner, place.address, is_write)
        {
            stop_here(blame, device);
        }
    }
}

/// Ends the program unless the device's side of a copy is in a block, or in an image's variable.
pub(crate) fn vet_device_range(device: usize, range: Range<usize>, is_held: bool, is_write: bool) {
    if is_held || strict::variables::owner_of(&range).is_some() {
        return;
    }
    let end = ledger::with(|ledger| ledger.at((device, range.start)).map(|s| s.range().end));
    let address = end.unwrap_or(range.start);
    let blame = stray_access(device, device, address, is_write);
    stop_here(blame.unwrap_or((Fault::BadCopy { address }, None)), device);
}

/// Ends the program if the host's side of a copy is device memory.
pub(crate) fn vet_host_address(address: usize, is_write: bool) {
    if strict::owner_of(address).is_some() {
        host_access(address, is_write, At::here());
    }
}

/// Ends the program, whose host side has touched this device address.
pub(super) fn host_access(address: usize, is_write: bool, call: At) -> ! {
    let device = strict::owner_of(address).unwrap_or(0);
    let subject =
        ledger::with(|ledger| Some(ledger.nearest((device, address))?.0.identity.clone()));
    PendingFinding { call, ..PendingFinding::new(Fault::HostAccess { is_write }, device, subject) }
        .stop()
}
