//! The machine code that stands between an image and libomp, and that moves a stack between threads.

use std::arch::{asm, naked_asm};

pub(super) const STUBS: usize = 1024;
const STUB_BYTES: usize = 16;

/// The integer argument registers, as `stubs` saves them.
#[repr(C)]
pub(super) struct Registers {
    pub arguments: [usize; 6],
}

/// The address of a function that calls [`super::imports::dispatch`] with its own index, and then
/// jumps to the address that it is given. Any number of integer arguments pass through.
pub(super) fn stub(index: usize) -> usize {
    (stubs as *const () as usize).next_multiple_of(STUB_BYTES) + index * STUB_BYTES
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Ldavit_stub, 0",
        ".rept {count}",
        ".p2align 4",
        "mov r11d, offset .Ldavit_stub",
        "jmp 2f",
        ".set .Ldavit_stub, .Ldavit_stub + 1",
        ".endr",
        // A variadic call has a count in rax.
        "2: push rax",
        "push r9",
        "push r8",
        "push rcx",
        "push rdx",
        "push rsi",
        "push rdi",
        ".cfi_def_cfa_offset 64",
        "mov edi, r11d",
        "mov rsi, rsp",
        "call {dispatch}",
        "mov r11, rax",
        "pop rdi",
        "pop rsi",
        "pop rdx",
        "pop rcx",
        "pop r8",
        "pop r9",
        "pop rax",
        ".cfi_def_cfa_offset 8",
        "jmp r11",
        ".cfi_endproc",
        count = const STUBS,
        dispatch = sym super::imports::dispatch,
    )
}

/// Saves what a call must preserve, the floating-point modes included, and the stack pointer at
/// `[rdi]`; runs the given code, which sets the stack pointer to one saved like this; and returns
/// to whoever saved that.
macro_rules! switching {
    ($($code:literal),*) => {
        naked_asm!(
            "push rbp", "push rbx", "push r12", "push r13", "push r14", "push r15", "push rax",
            "stmxcsr [rsp]", "fnstcw [rsp + 4]",
            "mov [rdi], rsp",
            $($code,)*
            "ldmxcsr [rsp]", "fldcw [rsp + 4]",
            "pop rax", "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp",
            "ret",
        )
    };
}

/// Suspends the current stack into `saved`, and resumes another.
///
/// # Safety
/// `other` is a suspended stack that no other thread resumes.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn switch(saved: *mut usize, other: usize) {
    switching!("mov rsp, rsi")
}

/// Suspends the current stack into `saved`, calls `wait` on a spare one, and resumes the stack that
/// it returns.
///
/// # Safety
/// `spare_top` is the 16-byte aligned end of unused memory, and `wait` returns a suspended stack
/// that no other thread resumes.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn step_aside(
    saved: *mut usize,
    spare_top: usize,
    wait: unsafe extern "C" fn(usize) -> usize,
    argument: usize,
) {
    switching!("mov rsp, rsi", "mov rdi, rcx", "call rdx", "mov rsp, rax")
}

/// Makes a client request of valgrind. Without valgrind it does nothing, and gives 0.
pub(super) fn ask_valgrind(request: usize, first: usize, second: usize) -> usize {
    let (words, mut answer) = ([request, first, second, 0, 0, 0], 0);
    // SAFETY: the rotations add up to two whole turns, so only the flags change.
    unsafe {
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") words.as_ptr(),
            inout("rdx") answer,
        );
    }
    answer
}
