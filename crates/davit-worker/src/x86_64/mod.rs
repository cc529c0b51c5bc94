//! What is particular to x86-64: the state of an interrupted thread, and what its instruction does.

pub(crate) mod fate;

use std::ffi::c_void;
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

/// The places of RAX to R15 among the saved registers, in the processor's order.
const GENERAL: [i32; 16] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};

/// One memory operand of an instruction.
pub(crate) struct Access {
    pub range: Range<usize>,
    pub is_read: bool,
    pub is_write: bool,
    /// False if a mask may leave some of the range untouched.
    pub is_exact: bool,
    /// Whether the instruction goes on to further addresses, and would trap for each.
    pub is_repeated: bool,
}

/// The instructions from an address on.
fn instructions(address: usize) -> impl Iterator<Item = Instruction> {
    // SAFETY: the address is that of code, and the decoder reads no further than it is asked to.
    let code = unsafe { std::slice::from_raw_parts(address as *const u8, 256) };
    Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE).into_iter()
}

pub(crate) struct Interrupted<'a>(&'a mut [i64; 23]);

impl Interrupted<'_> {
    /// # Safety
    /// The context is the one that a running signal handler was given.
    pub unsafe fn new(context: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs })
    }

    pub fn instruction(&self) -> usize {
        self.0[libc::REG_RIP as usize] as usize
    }

    /// For a thread that has just made a call: the address that the call returns to.
    pub fn return_address(&self) -> usize {
        // SAFETY: the thread's stack pointer leads to its stack.
        unsafe { (self.0[libc::REG_RSP as usize] as *const usize).read_unaligned() }
    }

    pub fn jump(&mut self, to: usize) {
        self.0[libc::REG_RIP as usize] = to as i64;
    }

    pub fn registers(&self) -> Vec<usize> {
        GENERAL.map(|place| self.0[place as usize] as usize).into()
    }

    pub fn is_write(&self) -> bool {
        self.0[libc::REG_ERR as usize] & 2 != 0
    }

    pub fn set_stepping(&mut self, is_stepping: bool) {
        const TRAP_FLAG: i64 = 0x100;
        let flags = &mut self.0[libc::REG_EFL as usize];
        *flags = if is_stepping { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
    }

    fn value(&self, register: Register) -> Option<u64> {
        match register {
            Register::DS | Register::ES | Register::SS | Register::CS => Some(0),
            _ if register.is_gpr() => Some(self.0[GENERAL[register.number() % 16] as usize] as u64),
            _ => None,
        }
    }

    /// The accesses of the instruction, which faulted at an address.
    pub fn accesses(&self, fault: usize) -> Vec<Access> {
        use Mnemonic::*;
        let instruction = instructions(self.instruction()).next().unwrap_or_default();
        let is_repeated = instruction.is_string_instruction() && instruction.has_rep_prefix();
        let is_masked = instruction.op_mask() != Register::None
            || matches!(
                instruction.mnemonic(),
                Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovdqu | Vmaskmovdqu
            );
        let mut factory = InstructionInfoFactory::new();
        let operands = factory.info(&instruction).used_memory().iter().filter(|_| !is_repeated);
        let mut accesses: Vec<_> = operands
            .filter_map(|operand| {
                let start =
                    operand.virtual_address(0, |register, _, _| self.value(register))? as usize;
                let is_read = !matches!(operand.access(), OpAccess::Write | OpAccess::CondWrite);
                let is_write = !matches!(operand.access(), OpAccess::Read | OpAccess::CondRead);
                let range = start..start.checked_add(operand.memory_size().size().max(1))?;
                Some(Access { range, is_read, is_write, is_exact: !is_masked, is_repeated })
            })
            .collect();
        if !accesses.iter().any(|access| access.range.contains(&fault)) {
            // A gather, a scatter or a string instruction: at least this byte is meant.
            let (range, is_write) = (fault..fault + 1, self.is_write());
            accesses.push(Access {
                range,
                is_read: !is_write,
                is_write,
                is_exact: true,
                is_repeated,
            });
        }
        accesses
    }
}

/// Whether an instruction is in the C library's `memcpy`, which reads only what it copies.
pub(crate) fn is_in_memcpy(instruction: usize) -> bool {
    unsafe extern "C" {
        fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
    }
    // SAFETY: the lookups only read tables.
    unsafe {
        let memcpy = libc::dlsym(libc::RTLD_DEFAULT, c"memcpy".as_ptr()) as usize;
        _Unwind_FindEnclosingFunction(instruction + 1) == memcpy
    }
}

/// Whether a load only fetches the old bits of something that is being set in part, as for a
/// bit-field, or one side of a choice. A valid program does both to unwritten storage.
fn only_merges(address: usize) -> bool {
    use Mnemonic::*;
    const LOOK_AHEAD: usize = 8;
    let mut factory = InstructionInfoFactory::new();
    let is_choice = |instruction: &Instruction| {
        let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
        name.starts_with("cmov") || name.contains("blend")
    };
    let mut following = instructions(address);
    let load = following.next().unwrap_or_default();
    if matches!(load.mnemonic(), And | Or) && load.op0_kind() == OpKind::Memory {
        // `flag |= x` depends on the old value, but a constant sets or clears bits outright.
        return load.op1_kind() != OpKind::Register;
    }
    if is_choice(&load) {
        return true;
    }
    let loaded = load.op0_register().full_register();
    if load.op0_kind() != OpKind::Register {
        return false;
    }
    let mut is_masked = load.mnemonic() == And;
    for next in following.take(LOOK_AHEAD) {
        let is_used = factory
            .info(&next)
            .used_registers()
            .iter()
            .any(|r| r.register().full_register() == loaded);
        let is_stored_back = next.op0_kind() == OpKind::Memory
            && (next.memory_base(), next.memory_index())
                == (load.memory_base(), load.memory_index())
            && next.memory_displacement64() == load.memory_displacement64();
        if is_masked && is_stored_back || is_used && is_choice(&next) {
            return true;
        }
        is_masked |= is_used
            && matches!(next.mnemonic(), And | Or)
            && !matches!(next.op1_kind(), OpKind::Register | OpKind::Memory);
        if is_used && !is_masked || next.flow_control() != FlowControl::Next {
            break;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merges(code: &[u8]) -> bool {
        let mut padded = [0xc3; 256];
        padded[..code.len()].copy_from_slice(code);
        only_merges(padded.as_ptr() as usize)
    }

    #[test]
    fn setting_a_bit_field_is_told_from_using_a_value() {
        // movzx eax, byte [rdi]; and al, 0xf8; or al, 5; mov [rdi], al
        assert!(merges(&[0x0f, 0xb6, 0x07, 0x24, 0xf8, 0x0c, 0x05, 0x88, 0x07]));
        // The same, stored to [rsi].
        assert!(!merges(&[0x0f, 0xb6, 0x07, 0x24, 0xf8, 0x0c, 0x05, 0x88, 0x06]));
        // mov eax, [rdi]; add eax, 1; mov [rdi], eax
        assert!(!merges(&[0x8b, 0x07, 0x83, 0xc0, 0x01, 0x89, 0x07]));
    }
}
