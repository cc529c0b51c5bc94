//! What the host does outside OpenMP: touching device addresses, and freeing mapped memory.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::blame;
use super::devices::is_cut_off;
use super::journal::Draft;
use super::ledger::{self, At, Class, Key, Ledger};
use crate::record::{Action, Fault};
use crate::{stack, strict};

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Takes over SIGSEGV. Faults on other addresses go to the handler that the program had.
pub(super) fn catch_faults() {
    // SAFETY: both structures are plain data, and the handler has the type that the flags say.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        previous
    });
}

/// The fault comes from the program's own code, so it is safe to allocate and to lock here.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const WRITE: i64 = 2;
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the system passes both structures, and an earlier handler takes up to these three.
    unsafe {
        let (address, is_fault) = ((*info).si_addr() as usize, (*info).si_code > 0);
        let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        if is_fault
            && strict::owner_of(address).is_some()
            && !is_cut_off()
            && !ledger::is_held_here()
        {
            let call =
                At::Stack(stack::capture_at(registers[libc::REG_RIP as usize] as usize).into());
            blame::host_access(address, registers[libc::REG_ERR as usize] & WRITE != 0, call);
        }
        let previous = PREVIOUS.wait();
        if previous.sa_sigaction > libc::SIG_IGN && previous.sa_flags & libc::SA_RESETHAND == 0 {
            return std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(
                signal, info, context,
            );
        }
        // The instruction faults again; a signal that was sent must be sent again.
        libc::sigaction(signal, previous, std::ptr::null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}

/// Has the library that `davit check` preloads tell us of host memory that is given up.
pub(super) fn watch_frees() {
    let hooks = [
        (c"davit_check_on_free", on_free as *const ()),
        (c"davit_check_on_resize", on_resize as *const ()),
    ];
    for (name, function) in hooks {
        // SAFETY: the symbol is a pointer to a function of this type, which is read atomically.
        let hook = unsafe {
            libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast::<AtomicUsize>().as_ref()
        };
        hook.inspect(|hook| hook.store(function as usize, Ordering::Release));
    }
}

/// Called before `free` and `munmap`.
extern "C" fn on_free(address: usize, bytes: usize) {
    if !ledger::is_held_here() && !is_cut_off() {
        report_freed(ledger::with(|ledger| {
            mark_freed(ledger, address..address.saturating_add(bytes))
        }));
    }
}

/// Carries out a `realloc` or an `mremap`, which answers how many bytes stay where they were. That
/// is known only once the rest is gone, so the ledger is held meanwhile if any of it is mapped.
///
/// # Safety
/// `resize` may be called once with `request`.
unsafe extern "C" fn on_resize(
    address: usize,
    bytes: usize,
    resize: unsafe extern "C" fn(*mut c_void) -> usize,
    request: *mut c_void,
) {
    // SAFETY: the caller's promise; each path calls it once.
    let (resize, end) = (|| unsafe { resize(request) }, address.saturating_add(bytes));
    let is_mapped = |ledger: &mut Ledger| ledger.mirrors(address..end).next().is_some();
    if ledger::is_held_here() || is_cut_off() || !ledger::with(is_mapped) {
        resize();
        return;
    }
    report_freed(ledger::with(|ledger| mark_freed(ledger, address.saturating_add(resize())..end)));
}

/// Stops the checker from reading the host's side of the mappings in a range, and lists them.
fn mark_freed(ledger: &mut Ledger, range: Range<usize>) -> Vec<Key> {
    if range.is_empty() {
        return Vec::new();
    }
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
            storage.note(Action::HostFreed, call.clone());
            Some(storage.identity.clone())
        });
        let draft = Draft::new(Fault::FreedWhileMapped, key.0, subject);
        Draft { call: call.clone(), ..draft }.publish();
    }
}
