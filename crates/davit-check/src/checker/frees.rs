//! Noticing that the host gives up memory that is still mapped.
//!
//! The program's calls of `free`, `realloc`, `munmap` and `mremap` are redirected here. That is done
//! from within, and not by `LD_PRELOAD`, so that the other programs of a script are left alone.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use davit_process::loader::{Redirect, Redirects, find_exports};

use super::journal::PendingFinding;
use super::ledger::{self, At, Class, Key, Ledger};
use super::{allocations, deferred, host_accesses, page_flags};
use crate::findings::{Action, Fault};
use crate::hooks::{self, How};
use crate::protocol::PAGE;

type Pointer = *mut c_void;

/// The functions that the program would have called, and the redirects away from them.
struct Originals {
    free: unsafe extern "C" fn(Pointer),
    realloc: unsafe extern "C" fn(Pointer, usize) -> Pointer,
    usable_size: unsafe extern "C" fn(Pointer) -> usize,
    munmap: unsafe extern "C" fn(Pointer, usize) -> c_int,
    mremap: unsafe extern "C" fn(Pointer, usize, usize, c_int, ...) -> Pointer,
    knows_sizes: bool,
    redirects: Redirects,
}

static ORIGINALS: OnceLock<Option<Originals>> = OnceLock::new();
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

impl Originals {
    #[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    fn find() -> Option<Self> {
        // A name's first definition, and whether its object can also tell a block's size.
        let definition = |name: &CStr| {
            find_exports(|it| Some((it.address_of(name)?, it.address_of(c"malloc_usable_size"))))
        };
        let redirect = |name, to: *const ()| {
            Some(Redirect { name, from: definition(name)?.0, to: to as usize })
        };
        let all = [
            redirect(c"munmap", munmap as _)?,
            redirect(c"mremap", mremap as _)?,
            redirect(c"free", free as _)?,
            redirect(c"realloc", realloc as _)?,
        ];
        let [munmap, mremap, free, realloc] = all.each_ref().map(|redirect| redirect.from);
        let usable_size = definition(c"malloc_usable_size")?.0;
        // Another allocator's answer for a block would be nonsense.
        let knows_sizes = definition(c"free")?.1 == Some(usable_size);
        let redirects = all.into_iter().take(if knows_sizes { 4 } else { 2 }).collect();
        // SAFETY: these are the C library's functions of these names, or stand for them. Each
        // replacement below has the type of its function, and calls it.
        unsafe {
            use std::mem::transmute;
            Some(Self {
                free: transmute(free),
                realloc: transmute(realloc),
                usable_size: transmute(usable_size),
                munmap: transmute(munmap),
                mremap: transmute(mremap),
                knows_sizes,
                redirects: Redirects::new(redirects),
            })
        }
    }

    fn get() -> &'static Self {
        ORIGINALS.get().and_then(Option::as_ref).expect("calls are redirected only once it is set")
    }
}

/// Redirects the calls of every object that is loaded, and says whether those of `free` are among them.
pub(crate) fn redirect_calls() -> bool {
    let originals = ORIGINALS.get_or_init(Originals::find).as_ref();
    originals.inspect(|it| it.redirects.apply()).is_some_and(|it| it.knows_sizes)
}

/// Until this is called, the redirected calls are only passed on.
pub(super) fn start_watching() {
    IS_WATCHING.store(true, Ordering::Release);
}

/// The checker frees memory of its own while it holds the ledger.
fn is_watching() -> bool {
    IS_WATCHING.load(Ordering::Acquire) && !ledger::is_held_here()
}

/// # Safety
/// As for the C library's.
unsafe extern "C" fn free(block: Pointer) {
    let originals = Originals::get();
    if !block.is_null() {
        // SAFETY: the block is live until it is freed below.
        let bytes = unsafe { (originals.usable_size)(block) };
        allocations::forget(block);
        match is_watching() {
            true => before_release(block as usize, bytes),
            // In a worker, the next thread to get the block does not race with this one.
            false => hooks::report(block as usize, bytes, 0, How::FREE),
        }
    }
    // SAFETY: it is the program's own call.
    unsafe { (originals.free)(block) }
}

/// # Safety
/// As for the C library's.
unsafe extern "C" fn munmap(address: Pointer, bytes: usize) -> c_int {
    if is_watching() {
        before_release(address as usize, bytes);
    }
    // SAFETY: it is the program's own call.
    unsafe { (Originals::get().munmap)(address, bytes) }
}

/// # Safety
/// As for the C library's.
unsafe extern "C" fn realloc(block: Pointer, bytes: usize) -> Pointer {
    let Originals { realloc, usable_size, .. } = Originals::get();
    // SAFETY: it is the program's own call, and only live blocks are asked for their size.
    unsafe {
        allocations::forget(block);
        let before = usable_size(block);
        if block.is_null() || !is_watching() {
            hooks::report(block as usize, before, 0, How::FREE);
            return allocations::note(realloc(block, bytes), bytes);
        }
        let resized = around_resize(block as usize, before, || match realloc(block, bytes) {
            same if same == block => (same, usable_size(same)),
            failed if failed.is_null() && bytes > 0 => (failed, before),
            moved => (moved, 0),
        });
        allocations::note(resized, bytes)
    }
}

/// The function is variadic, but its optional argument is passed as a fixed one would be.
///
/// # Safety
/// As for the C library's.
unsafe extern "C" fn mremap(
    address: Pointer,
    before: usize,
    bytes: usize,
    flags: c_int,
    to: Pointer,
) -> Pointer {
    // SAFETY: it is the program's own call. `to` is read only with the flags that give it a value.
    let remap = || unsafe { (Originals::get().mremap)(address, before, bytes, flags, to) };
    if !is_watching() {
        return remap();
    }
    around_resize(address as usize, before, || match remap() {
        libc::MAP_FAILED => (libc::MAP_FAILED, before),
        same if same == address => (same, bytes.next_multiple_of(PAGE)),
        moved => (moved, 0),
    })
}

fn before_release(address: usize, bytes: usize) {
    let range = address..address.saturating_add(bytes);
    let ends = [range.start, range.end.saturating_sub(1)].map(|at| page_flags::get(at / PAGE));
    if ends.iter().any(|flags| flags & page_flags::DEFERRED != 0)
        && deferred::may_be_copying(&range)
    {
        deferred::host_access(&range, true).into_iter().for_each(host_accesses::publish_here);
    }
    report_freed(ledger::with(|ledger| mark_freed(ledger, range)));
}

/// `resize` gives its result, and how many bytes stay where they were. That is known only once the
/// rest is gone, so the ledger is held meanwhile if any of the range is mapped.
fn around_resize(
    address: usize,
    bytes: usize,
    resize: impl FnOnce() -> (Pointer, usize),
) -> Pointer {
    let end = address.saturating_add(bytes);
    if ledger::with(|ledger| ledger.mirrors(address..end).next().is_none()) {
        return resize().0;
    }
    let (result, freed) = ledger::with(|ledger| {
        let (result, kept) = resize();
        (result, mark_freed(ledger, address.saturating_add(kept)..end))
    });
    report_freed(freed);
    result
}

/// Stops the checker from reading the host's side of the mappings in a range, and lists them.
fn mark_freed(ledger: &mut Ledger, range: Range<usize>) -> Vec<Key> {
    if range.is_empty() {
        return Vec::new();
    }
    ledger.outdated.forget(&range);
    ledger.lost.extract_if(range.clone(), |_, _| true).for_each(drop);
    let mirrors = ledger.mirrors(range);
    let fresh = mirrors.filter(|s| !s.is_host_freed && !matches!(s.class, Class::Global(_)));
    let keys: Vec<_> = fresh.map(|storage| (storage.device, storage.address)).collect();
    for &key in &keys {
        ledger.at(key).into_iter().for_each(|storage| storage.is_host_freed = true);
    }
    keys
}

fn report_freed(mapped: Vec<Key>) {
    if mapped.is_empty() {
        return;
    }
    let call = At::here();
    for key in mapped {
        let subject = ledger::with(|ledger| {
            let storage = ledger.at(key)?;
            storage.identity.note(Action::HostFreed, call.clone());
            Some(storage.identity.clone())
        });
        let draft = PendingFinding::new(Fault::FreedWhileMapped, key.0, subject);
        PendingFinding { call: call.clone(), ..draft }.publish();
    }
}
