//! The processor state that the scheduler reads or keeps.

use std::arch::asm;
use std::ffi::c_void;

/// The bytes below the stack pointer that a function may use without moving it, and a call's push.
pub const RED_ZONE: usize = 128 + 8;

/// The floating-point modes: rounding, flushing to zero, and which exceptions trap or have occurred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatModes {
    sse: u32,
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
        }
    }
}
