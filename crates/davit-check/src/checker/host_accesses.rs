//! Judging the accesses of an instrumented host: reads of outdated data, and races with deferred work.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use davit_hal::Result;

use super::devices::{is_in_session, with_session};
use super::journal::PendingFinding;
use super::ledger::{self, At, Ledger, Lost, Storage};
use super::outdated::Comparison;
use super::page_flags::{self, DEFERRED, OUTDATED, UNASKED, pages};
use super::{context, deferred, scopes};
use crate::findings::{Action, Fault};
use crate::hooks::{self, How};
use crate::protocol::PAGE;
use crate::strict::Session;

pub(super) fn is_instrumented() -> bool {
    hooks::IS_INSTRUMENTED.load(Relaxed)
}

pub(super) extern "C" fn judge(address: usize, bytes: usize, _: usize, how: How) {
    let bytes = address..address.saturating_add(bytes);
    if pages(&bytes).any(|page| page_flags::get(page) != 0) && how != How::FREE {
        inspect(bytes, how.is_write());
    }
}

#[cold]
fn inspect(bytes: Range<usize>, is_write: bool) {
    // It is a signal's handler, or an allocator that the checker has called.
    if bytes.is_empty() || ledger::is_held_here() || is_in_session() {
        return;
    }
    // SAFETY: `errno` is this thread's own.
    let errno = unsafe { *libc::__errno_location() };
    pages(&bytes).filter(|&page| page_flags::get(page) & UNASKED != 0).for_each(ask_about);
    let flags = pages(&bytes).fold(0, |all, page| all | page_flags::get(page));
    if flags & OUTDATED != 0 && is_write {
        ledger::with(|ledger| ledger.outdated.overwrite(&bytes));
    } else if flags & OUTDATED != 0 {
        ledger::with(|ledger| stale_read(ledger, &bytes)).into_iter().for_each(publish_here);
    }
    if flags & DEFERRED != 0 {
        deferred::host_access(&bytes, is_write).into_iter().for_each(publish_here);
    }
    // SAFETY: `errno` is this thread's own.
    unsafe { *libc::__errno_location() = errno };
}

pub(super) fn publish_here(finding: PendingFinding) {
    PendingFinding { call: At::here(), ..finding }.publish();
}

/// The first outdated byte in a range that the program is about to read.
fn first_outdated(ledger: &Ledger, bytes: &Range<usize>) -> Option<usize> {
    // SAFETY: the program reads the same bytes next.
    ledger.outdated.first(bytes, |address| unsafe { (address as *const u8).read_volatile() })
}

fn lost_at(ledger: &Ledger, address: usize) -> Option<&Lost> {
    let (_, lost) = ledger.lost.range(..=address).next_back()?;
    (lost.host.contains(&address) && !lost.owner.is_some_and(|call| call.has_returned()))
        .then_some(lost)
}

fn discarded(lost: &Lost, address: usize) -> PendingFinding {
    let fault = Fault::Discarded { offset: address - lost.host.start };
    let construct = Some(lost.ended.clone());
    PendingFinding {
        construct,
        ..PendingFinding::new(fault, lost.device, Some(lost.identity.clone()))
    }
}

fn stale_read(ledger: &mut Ledger, bytes: &Range<usize>) -> Option<PendingFinding> {
    let address = first_outdated(ledger, bytes)?;
    let live = ledger.mirrors(address..address + 1).find(|storage| storage.may_be_newer);
    let (finding, whole) = match live {
        Some(storage) => {
            let (fault, identity) =
                (Fault::StaleHostRead { offset: address - storage.host }, &storage.identity);
            let used = identity.history.iter().rfind(|step| step.action == Action::Used);
            let construct = Some(used.map_or(At::NOWHERE, |step| step.at.clone()));
            let finding = PendingFinding::new(fault, storage.device, Some(identity.clone()));
            (PendingFinding { construct, ..finding }, storage.host_range())
        }
        None => {
            lost_at(ledger, address).map(|lost| (discarded(lost, address), lost.host.clone()))?
        }
    };
    // Once for each page is enough, and far cheaper than once for each element.
    let page = address / PAGE * PAGE;
    ledger.outdated.overwrite(&(whole.start.max(page)..whole.end.min(page + PAGE)));
    Some(finding)
}

/// Before the host's bytes go to a device. Results that were lost, and never used, are then missed there.
pub(super) fn before_sending(bytes: &Range<usize>) {
    let finding = ledger::with(|ledger| {
        let address = first_outdated(ledger, bytes)?;
        lost_at(ledger, address).filter(|lost| !lost.was_used).map(|lost| discarded(lost, address))
    });
    finding.into_iter().for_each(PendingFinding::publish);
}

/// A kernel is about to run that can reach the storage.
pub(super) fn note_reached(storage: &mut Storage) {
    if is_instrumented() && storage.host != 0 && storage.class != ledger::Class::OfRegion {
        storage.may_be_newer = true;
        page_flags::set(&storage.host_range(), UNASKED);
    }
}

fn ask_about(page: usize) {
    page_flags::clear(page, UNASKED);
    let parts: Vec<_> = ledger::with(|ledger| {
        let mirrors = ledger.mirrors(page * PAGE..(page + 1) * PAGE);
        let parts = mirrors.filter(|it| it.may_be_newer && !it.is_host_freed).filter_map(|it| {
            let host = it.host.max(page * PAGE)..it.host_range().end.min((page + 1) * PAGE);
            // Otherwise a library has written there, and it is not known what.
            let is_known = it.is_as_last_seen(host.start - it.host..host.end - it.host);
            is_known.then(|| (it.device, it.address + (host.start - it.host), host))
        });
        parts.collect()
    });
    for (device, address, host) in parts {
        // A worker that is gone is reported by the next construct.
        let _ = with_session(device, |session| compare(session, address, host));
    }
}

/// Compares a host range within one page with its copy at a device address.
fn compare(session: &mut Session, address: usize, host: Range<usize>) -> Result<()> {
    let mut own = [0; PAGE];
    let own = &mut own[..host.len()];
    // What is mapped `alloc` need not be readable.
    if davit_process::memory::try_read(host.start, own) {
        let answer = session.changes(address..address + host.len())?;
        let (device, changed) = answer.split_at(host.len());
        let comparison = Comparison { address: host.start, host: own, device, changed };
        ledger::with(|ledger| ledger.outdated.note(comparison));
    }
    Ok(())
}

/// A mapping is ending with changes from this offset on. That is a finding only if the host misses them.
pub(super) fn note_lost(session: &mut Session, key: ledger::Key, offset: usize, was_used: bool) {
    let ended = context::with(|now| now.at.clone());
    let owner = ledger::with(|ledger| Some(ledger.at(key)?.host)).and_then(scopes::owner_of);
    let host = ledger::with(|ledger| {
        let storage = ledger.at(key).filter(|storage| !storage.is_host_freed)?;
        let (host, mut identity) = (storage.host_range(), storage.identity.clone());
        identity.note(Action::Unmapped, ended.clone());
        ledger.lost.extract_if(host.clone(), |_, _| true).for_each(drop);
        let lost = Lost { host: host.clone(), device: key.0, identity, ended, was_used, owner };
        ledger.lost.insert(host.start, lost);
        Some(host)
    });
    let Some(host) = host else { return };
    for page in pages(&(host.start + offset..host.end)) {
        let part = host.start.max(page * PAGE)..host.end.min((page + 1) * PAGE);
        let _ = compare(session, key.1 + (part.start - host.start), part);
    }
}
