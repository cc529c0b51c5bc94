//! Suspends work-items at barriers, on x86-64.
//!
//! All work-items of a group run at the same place on their thread's own stack. One that waits has
//! its frames copied out, and copied back to the same addresses to go on. So a barrier needs no
//! stack for each work-item, and a kernel without barriers pays nothing.

use std::arch::naked_asm;
use std::ffi::c_void;

/// What `enter` runs, and what `leave` calls first with the lowest address of the frames it left.
pub(super) type Step = unsafe extern "C" fn(context: *mut c_void, stack: *const u64);

macro_rules! save_registers {
    () => {
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax"
    };
}

macro_rules! restore_registers {
    () => {
        "pop rax; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret"
    };
}

/// Stores the top of the work-items' stack in `base`. Then calls `start(context, _)` if `words` is
/// 0, or else returns from the `leave` that left the frames at `saved`. It returns when `start`
/// does, or at the next `leave`.
///
/// # Safety
/// Saved frames were left below the same `base`, on this thread, and are resumed once.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn enter(
    context: *mut c_void,
    start: Step,
    base: *mut *const u64,
    saved: *const u64,
    words: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        save_registers!(),
        ".cfi_def_cfa_offset 64",
        ".cfi_offset rbp, -16",
        ".cfi_offset rbx, -24",
        "mov [rdx], rsp",
        "test r8, r8",
        "jnz 2f",
        "call rsi",
        restore_registers!(),
        "2: push qword ptr [rcx + 8 * r8 - 8]",
        "dec r8",
        "jnz 2b",
        restore_registers!(),
        ".cfi_endproc",
    )
}

/// Calls `save(context, lowest address in use)`, then returns from the latest `enter`.
///
/// # Safety
/// `base` is what that `enter` stored. No frame between the two owns anything.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn leave(context: *mut c_void, save: Step, base: *const u64) {
    naked_asm!(
        save_registers!(),
        "mov rbx, rdx",
        "mov rax, rsi",
        "mov rsi, rsp",
        "call rax",
        "mov rsp, rbx",
        restore_registers!(),
    )
}
