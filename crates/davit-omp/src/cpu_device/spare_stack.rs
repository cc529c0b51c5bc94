//! The stack on which a thread waits while a companion has its own.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;

use super::x86_64::ask_valgrind;

/// Enough for a signal handler.
const BYTES: usize = 256 << 10;
const STACK_REGISTER: usize = 0x1501;
const STACK_DEREGISTER: usize = 0x1502;

pub(super) struct SpareStack {
    words: Box<[MaybeUninit<AtomicU64>]>,
    /// Unless it is told, valgrind takes a move to a stack nearby for one large frame, and then
    /// reports each use of the memory in between.
    valgrind_id: usize,
}

impl SpareStack {
    pub fn new() -> Self {
        let words = Box::new_uninit_slice(BYTES / size_of::<AtomicU64>());
        let first = words.as_ptr() as usize;
        Self { words, valgrind_id: ask_valgrind(STACK_REGISTER, first, first + BYTES - 1) }
    }

    /// Within the stack, since valgrind finds a stack by the pointer.
    pub fn top(&self) -> usize {
        (self.words.as_ptr_range().end as usize - 1) & !15
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        ask_valgrind(STACK_DEREGISTER, self.valgrind_id, 0);
    }
}
