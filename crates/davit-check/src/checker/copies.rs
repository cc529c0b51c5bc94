//! What the checker notes of each copy between the host and a device.

use std::ops::Range;

use davit_omp::events::{Copy, Place, Purpose};
use xxhash_rust::xxh3::xxh3_64;

use super::deferred::{self, Way};
use super::devices::tell;
use super::journal::count;
use super::ledger::{self, At, Key};
use super::{blame, context, host_accesses};
use crate::findings::{Action, Counter};
use crate::strict::{self, Session};

/// The device side of a copy, and the host's bytes on the other side.
fn ends(copy: &Copy) -> Option<(Key, Range<usize>)> {
    match (copy.to, copy.from) {
        (Place { device: Some(device), address }, Place { device: None, address: host })
        | (Place { device: None, address: host }, Place { device: Some(device), address }) => {
            Some(((device, address), host..host + copy.to_extent))
        }
        _ => None,
    }
}

/// The hash of the host's side, if it matters whether the copy changes that.
fn hash_for_deferred(copy: &Copy, host: &Range<usize>) -> Option<u64> {
    let matters = matches!(copy.purpose, Purpose::Item(_)) && copy.to.device.is_none();
    // SAFETY: the copy writes the first and the last of these bytes, which are in one list item.
    let bytes = || unsafe { std::slice::from_raw_parts(host.start as *const u8, host.len()) };
    (matters && deferred::is_followed()).then(|| xxh3_64(bytes()))
}

pub(super) fn before(copy: &Copy) {
    let at = match copy.purpose {
        Purpose::Routine => At::here(),
        _ => context::with(|now| now.at.clone()),
    };
    if copy.purpose == Purpose::Routine {
        count(Counter::DataOperations);
    }
    if copy.purpose == Purpose::Routine && strict::is_strict() {
        blame::vet_operands(copy);
    }
    let Some((key, host)) = ends(copy) else { return };
    let is_inward = copy.to.device.is_some();
    if let Some(hash) = hash_for_deferred(copy, &host) {
        context::with(|now| now.replaced.push(hash));
    }
    if host_accesses::is_instrumented() && matches!(copy.purpose, Purpose::Item(_)) {
        if is_inward {
            host_accesses::before_sending(&host)
        } else {
            show_host_changes(key, host.len())
        }
    }
    ledger::with(|ledger| {
        let Some(storage) = ledger.at(key) else { return };
        if let Purpose::Attachment(_) = copy.purpose {
            // SAFETY: the source of an attachment is the pointer's new value.
            let pointee = unsafe { (host.start as *const usize).read_unaligned() };
            if !storage.attached.iter().rev().take(16).any(|&known| known == pointee) {
                storage.attached.push(pointee);
            }
        } else {
            storage.identity.note(if is_inward { Action::CopiedIn } else { Action::CopiedOut }, at);
        }
    });
}

/// So that the worker can tell whether a copy to the host overwrites one of them.
fn show_host_changes(key: Key, bytes: usize) {
    tell(key.0, |session| {
        ledger::with(|ledger| {
            let Some(storage) = ledger.at(key) else { return Ok(()) };
            let offset = key.1 - storage.address;
            storage.show_changes(session, offset..offset + bytes).map(drop)
        })
    });
}

pub(super) fn after(copy: &Copy) {
    let Some((key, host)) = ends(copy) else { return };
    if copy.purpose == Purpose::Routine {
        tell(key.0, Session::settle);
    }
    let way = hash_for_deferred(copy, &host).map_or(Way::CopyIn, |hash| {
        let before =
            context::with(|now| (!now.replaced.is_empty()).then(|| now.replaced.remove(0)));
        if before == Some(hash) { Way::IdleCopyOut } else { Way::CopyOut }
    });
    ledger::with(|ledger| {
        let Some(storage) = ledger.at(key).filter(|it| it.mirrors(key.1, host.start)) else {
            return;
        };
        let offset = key.1 - storage.address;
        storage.note_transfer(offset..offset + host.len(), copy.bytes == copy.to_extent);
        storage.may_be_newer &= copy.bytes < storage.identity.bytes;
        deferred::note_use(storage, host.clone(), way);
        ledger.outdated.forget(&host);
    });
}
