//! The variadic calls that fork, and calls of the outlined bodies that they pass.

use std::arch::naked_asm;
use std::ffi::c_int;

/// An outlined body. It takes the addresses of a global thread number and of the thread's number in
/// its team, and then one word for each captured variable.
#[repr(C)]
pub struct Microtask {
    function: usize,
    /// The words that were passed in registers.
    first: [usize; 3],
    count: usize,
    /// The words after those.
    rest: *const usize,
}

// SAFETY: its words are only read, and stay while the fork lasts.
unsafe impl Sync for Microtask {}

impl Microtask {
    /// # Safety
    /// The function takes these words, and is sound on any thread of a team. They outlive the result.
    #[inline(always)]
    pub unsafe fn new(function: usize, words: &[usize]) -> Self {
        let first = std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
        Self { function, first, count: words.len(), rest: words.as_ptr().wrapping_add(3) }
    }

    #[inline(always)]
    pub fn call(&self, thread: u32) {
        let mut numbers = [0, thread as c_int];
        // SAFETY: every microtask comes from `new` or from a compiler's own call.
        unsafe { invoke(&mut numbers, self) };
    }
}

/// Calls a microtask with any number of arguments. It has unwind tables, so debuggers and profilers see
/// through it.
///
/// # Safety
/// The microtask's function takes its `count` words, and `rest` points to those after the third.
#[unsafe(naked)]
unsafe extern "C" fn invoke(numbers: &mut [c_int; 2], microtask: &Microtask) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, [rsi + 32]",
        "sub rax, 4",
        "jl 4f",
        "mov r10, [rsi + 40]",
        "mov r9, [r10]",
        "jz 4f",
        // An odd count would leave the stack off its 16-byte alignment.
        "test al, 1",
        "jz 2f",
        "push rax",
        "2: push qword ptr [r10 + 8 * rax]",
        "dec rax",
        "jnz 2b",
        "4: mov rax, [rsi]",
        "mov rdx, [rsi + 8]",
        "mov rcx, [rsi + 16]",
        "mov r8, [rsi + 24]",
        "lea rsi, [rdi + 4]",
        "call rax",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// What is done with the microtask of a variadic call.
pub trait Forker {
    extern "C" fn fork(microtask: &Microtask);
}

/// `void (ident_t *, int count, function, ...)`: builds a `Microtask` on the stack, and forks it.
///
/// # Safety
/// It is called with that C signature, and the function takes the `count` words that follow it.
#[unsafe(naked)]
pub unsafe extern "C" fn variadic<F: Forker>() {
    naked_asm!(
        ".cfi_startproc",
        "lea rax, [rsp + 8]",
        "sub rsp, 56",
        ".cfi_def_cfa_offset 64",
        "movsxd rsi, esi",
        "mov [rsp], rdx",
        "mov [rsp + 8], rcx",
        "mov [rsp + 16], r8",
        "mov [rsp + 24], r9",
        "mov [rsp + 32], rsi",
        "mov [rsp + 40], rax",
        "mov rdi, rsp",
        "call {fork}",
        "add rsp, 56",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        fork = sym <F as Forker>::fork,
    )
}
