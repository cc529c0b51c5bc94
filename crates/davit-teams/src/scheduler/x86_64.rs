//! The processor state that the scheduler reads or keeps.

use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ffi::c_void;

/// The bytes below the stack pointer that a function may use without moving it, and a call's push.
pub const RED_ZONE: usize = 128 + 8;

global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".globl davit_context",
    ".hidden davit_context",
    ".type davit_context,@object",
    ".p2align 3",
    "davit_context: .zero 8",
    ".popsection",
);

/// A thread-local word that starts as null.
///
/// In a shared library, `thread_local!` costs a call that clobbers every argument register, which is
/// most of what the commonest entry points would do. A TLS descriptor clobbers one.
#[inline(always)]
pub fn thread_word() -> &'static Cell<*const ()> {
    let address: *const Cell<*const ()>;
    // SAFETY: this is the psABI's sequence for a descriptor. Before 2.40, glibc does not keep the
    // vector registers on a thread's first call. The reference cannot leave its thread, as a cell
    // is not `Sync`.
    unsafe {
        asm!(
            "lea rax, [rip + davit_context@TLSDESC]",
            "call [rax + davit_context@TLSCALL]",
            "add rax, fs:[0]",
            out("rax") address,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _, out("xmm4") _, out("xmm5") _,
            out("xmm6") _, out("xmm7") _, out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options(pure, nomem),
        );
        &*address
    }
}

/// The floating-point modes: rounding, flushing to zero, and which exceptions trap or have occurred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatModes {
    /// MXCSR.
    sse: u32,
    /// The x87 control word.
    x87: u16,
}

impl FloatModes {
    #[inline]
    pub fn current() -> Self {
        let (mut sse, mut x87) = (0, 0);
        // SAFETY: both instructions only store to their operands.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &mut sse, in(reg) &mut x87, options(nostack, preserves_flags));
        }
        Self { sse, x87 }
    }

    #[inline]
    pub fn apply(self) {
        if self != Self::current() {
            // SAFETY: the values came from these registers, and this crate computes nothing with floats
            // that another mode would make wrong.
            unsafe {
                asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &self.sse, in(reg) &self.x87, options(nostack, preserves_flags));
            }
        }
    }
}

/// Where a signal found a thread.
pub struct Interrupted {
    pub instruction: usize,
    pub stack_pointer: usize,
    /// A tool such as `davit check` is in the middle of a single step.
    pub is_stepping: bool,
    /// A hash of its general-purpose registers.
    pub registers: u64,
}

impl Interrupted {
    /// # Safety
    /// `context` is the third argument of a signal handler that is running.
    pub unsafe fn new(context: *mut c_void) -> Self {
        const TRAP_FLAG: usize = 1 << 8;
        // SAFETY: the kernel put a `ucontext_t` there.
        let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        let register = |number: i32| registers[number as usize] as usize;
        Self {
            instruction: register(libc::REG_RIP),
            stack_pointer: register(libc::REG_RSP),
            is_stepping: register(libc::REG_EFL) & TRAP_FLAG != 0,
            registers: (libc::REG_R8..=libc::REG_RSP)
                .fold(0, |hash: u64, number| hash.rotate_left(7) ^ register(number) as u64),
        }
    }
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, preserves_flags)) };
    pointer
}
