//! Noticing that a function has returned while one of its variables is still mapped.

use std::ffi::{c_int, c_void};

use davit_process::thread;

use super::journal::PendingFinding;
use super::ledger::{self, At, Key};
use crate::findings::{Action, Fault};

/// Each is looked at by every construct, so there are no more than this.
const MAX_WATCHED: usize = 64;
const LARGEST_STACK: usize = 1 << 32;

/// A call that is under way for as long as its return address stays where it was pushed.
#[derive(Clone, Copy)]
pub(super) struct Call {
    thread: usize,
    slot: usize,
    return_address: usize,
}

impl Call {
    /// Only its own thread can tell.
    pub fn has_returned(&self) -> bool {
        // SAFETY: the slot is on this thread's stack, above its pointer.
        let read = || unsafe { (self.slot as *const usize).read_volatile() };
        self.thread == thread::current()
            && (self.slot < stack_pointer() || read() != self.return_address)
    }
}

fn stack_pointer() -> usize {
    let marker = 0_u8;
    std::hint::black_box(&raw const marker).addr()
}

/// The call of the calling thread whose frame holds an address.
pub(super) fn owner_of(address: usize) -> Option<Call> {
    #[allow(improper_ctypes, reason = "the unwinder only passes the reference on")]
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, &mut (usize, Option<Call>)) -> c_int,
            search: &mut (usize, Option<Call>),
        ) -> c_int;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    /// # Safety
    /// The frame is one that the unwinder passes.
    unsafe extern "C" fn visit(
        frame: *mut c_void,
        (address, found): &mut (usize, Option<Call>),
    ) -> c_int {
        // SAFETY: the frame is live. What it gives is its stack pointer before the call that it is in.
        let (before_call, return_address) =
            unsafe { (_Unwind_GetCFA(frame), _Unwind_GetIP(frame)) };
        let slot = before_call - size_of::<usize>();
        *found = (slot > *address && return_address != 0).then(|| Call {
            thread: thread::current(),
            slot,
            return_address,
        });
        found.is_some().into()
    }
    let mut search = (address, None);
    if address.wrapping_sub(stack_pointer()) < LARGEST_STACK {
        // SAFETY: the callback only reads what it is given.
        unsafe { _Unwind_Backtrace(visit, &mut search) };
    }
    search.1
}

/// A data construct has mapped host storage, which may be a local variable.
pub(super) fn watch(key: Key, host: usize) {
    if ledger::with(|ledger| ledger.on_stacks.len() < MAX_WATCHED)
        && let Some(call) = owner_of(host)
    {
        ledger::with(|ledger| ledger.on_stacks.push((key, call)));
    }
}

/// Reports the calling thread's variables whose function has returned.
pub(super) fn review() {
    let has_returned = |(_, call): &mut (Key, Call)| call.has_returned();
    let ended: Vec<_> = ledger::with(|ledger| {
        let keys: Vec<_> = ledger.on_stacks.extract_if(.., has_returned).map(|it| it.0).collect();
        let end = |key: Key| {
            let storage = ledger.at(key)?;
            storage.is_host_freed = true;
            storage.identity.note(Action::OutOfScope, At::NOWHERE);
            Some((key.0, storage.identity.clone()))
        };
        keys.into_iter().filter_map(end).collect()
    });
    for (device, identity) in ended {
        let finding = PendingFinding::new(Fault::FreedWhileMapped, device, Some(identity));
        PendingFinding { construct: Some(At::NOWHERE), ..finding }.publish();
    }
}
