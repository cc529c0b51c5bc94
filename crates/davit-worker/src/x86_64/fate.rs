//! What becomes of a loaded value, as far as the instructions after the load show.
//!
//! Optimizers load values that they then drop, and valid programs copy storage that is only partly filled.
//! So reading what was never written is a fault only if the value is used.

use std::collections::HashMap;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::{instructions, only_merges};
use crate::block::Fate;

const LOOK_AHEAD: usize = 96;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Register),
    /// On the stack, at a distance from this register.
    Slot(Register, u64),
    Flags,
}

/// How far from the loaded value something is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Same,
    /// Some bits have been set or cleared, as for a bit-field.
    Masked,
    Computed,
}

fn reads(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn slot_of(instruction: &Instruction) -> Option<Holder> {
    let (base, distance) = (instruction.memory_base(), instruction.memory_displacement64());
    let is_stack = base == Register::RSP || base == Register::RBP && (distance as i64) < 0;
    (is_stack && instruction.memory_index() == Register::None)
        .then_some(Holder::Slot(base, distance))
}

/// Its mnemonic, without the `v` of AVX.
fn name_of(instruction: &Instruction) -> String {
    format!("{:?}", instruction.mnemonic()).to_lowercase().trim_start_matches('v').into()
}

fn only_moves(name: &str) -> bool {
    ["mov", "unpck", "shuf", "insr", "insert", "extr", "broadcast", "perm", "xchg", "push"]
        .iter()
        .any(|part| name.contains(part))
        && !name.contains("cmov")
        && !name.contains("msk")
}

/// Whether it may throw an operand away, as when a condition has been turned into a mask.
fn selects(instruction: &Instruction, name: &str) -> bool {
    let has_constant = instruction.is_ip_rel_memory_operand()
        || !matches!(instruction.op1_kind(), OpKind::Register | OpKind::Memory);
    instruction.op_mask() != Register::None
        || name.contains("cmov")
        || name.contains("blend")
        || name.trim_start_matches('p').starts_with("and") && !has_constant
}

fn survives_calls(holder: &Holder) -> bool {
    use Register::*;
    matches!(holder, Holder::Slot(..) | Holder::Register(RBX | RBP | R12 | R13 | R14 | R15))
}

/// The fate of what the instruction at an address loads. In code that `is_speculative`, a load may have
/// been moved ahead of the condition that guards it.
fn follow(mut address: usize, is_speculative: bool) -> Fate {
    if only_merges(address) {
        return Fate::Dropped;
    }
    let mut factory = InstructionInfoFactory::new();
    let mut holders: HashMap<Holder, Form> = HashMap::new();
    let mut fate = Fate::Dropped;
    for step in 0..LOOK_AHEAD {
        let instruction = instructions(address).next().unwrap_or_default();
        let (info, name) = (factory.info(&instruction), name_of(&instruction));
        let register = |it: Register| Holder::Register(it.full_register());
        let is_address = |it: Register| holders.contains_key(&register(it));
        if info.used_memory().iter().any(|it| is_address(it.base()) || is_address(it.index())) {
            return Fate::Used;
        }
        let slot = slot_of(&instruction).filter(|_| step > 0);
        let operands = info.used_registers().iter().filter(|it| reads(it.access()));
        let data = operands.map(|it| register(it.register()));
        let data =
            data.chain(slot.filter(|_| info.used_memory().iter().any(|it| reads(it.access()))));
        let data = data
            .filter_map(|it| holders.get(&it).copied())
            .chain((step == 0).then_some(Form::Same))
            .max();
        let is_decided_by_it =
            instruction.rflags_read() != 0 && holders.contains_key(&Holder::Flags);
        if is_speculative && data.is_some() && selects(&instruction, &name) && !is_decided_by_it {
            return fate;
        }
        let has_immediate = !matches!(instruction.op1_kind(), OpKind::Register | OpKind::Memory);
        let result = data.map(|form| match &*name {
            "and" | "or" if has_immediate || form == Form::Masked => form.max(Form::Masked),
            _ if only_moves(&name) => form,
            _ => Form::Computed,
        });
        let result = result.max(is_decided_by_it.then_some(Form::Computed));
        let has_computed = holders.values().any(|&it| it == Form::Computed);
        address = instruction.next_ip() as usize;
        match instruction.flow_control() {
            FlowControl::Next => {}
            FlowControl::ConditionalBranch => {
                let is_loop = instruction.near_branch_target() < instruction.ip();
                if is_decided_by_it || is_loop && has_computed {
                    return Fate::Used;
                }
                if is_speculative && !has_computed && fate == Fate::Dropped {
                    return Fate::Unknown;
                }
            }
            FlowControl::UnconditionalBranch => address = instruction.near_branch_target() as usize,
            FlowControl::Call | FlowControl::IndirectCall if result.is_none() => {
                holders.retain(|holder, _| survives_calls(holder));
                if holders.is_empty() && fate == Fate::Dropped {
                    // It was an argument.
                    return Fate::Used;
                }
                continue;
            }
            _ if fate == Fate::Copied && result.is_none() => return fate,
            _ => return Fate::Used,
        }
        let stores = info.used_memory().iter().any(|it| writes(it.access()));
        match result.filter(|_| stores && slot.is_none()) {
            Some(Form::Computed) => return Fate::Used,
            Some(Form::Masked) => return Fate::Dropped,
            Some(Form::Same) => fate = Fate::Copied,
            None => {}
        }
        let targets = info.used_registers().iter().filter(|it| writes(it.access()));
        let targets = targets.map(|it| register(it.register())).chain(slot.filter(|_| stores));
        let targets = targets.filter(|&it| it != Holder::Register(Register::RSP));
        for target in targets.chain((instruction.rflags_modified() != 0).then_some(Holder::Flags)) {
            match result {
                Some(form) => holders.insert(target, form),
                None => holders.remove(&target),
            };
        }
        if holders.is_empty() {
            return fate;
        }
    }
    if holders.values().any(|&it| it == Form::Computed) { Fate::Used } else { Fate::Copied }
}

/// For a load in code that the optimizer was free to rearrange.
pub(crate) fn of_load(instruction: usize) -> Fate {
    follow(instruction, true)
}

/// For the load that a hook announces, which returns to this address. Compilers do not move such a load.
pub(crate) fn of_announced_load(site: usize) -> Fate {
    let mut factory = InstructionInfoFactory::new();
    let straight =
        instructions(site).take(16).take_while(|it| it.flow_control() == FlowControl::Next);
    let mut others = straight.filter(|it| slot_of(it).is_none() && !it.is_ip_rel_memory_operand());
    let is_load = |it: &Instruction| {
        it.mnemonic() != Mnemonic::Pop
            && factory.info(it).used_memory().iter().any(|it| reads(it.access()))
    };
    others.find(is_load).map_or(Fate::Unknown, |load| follow(load.ip() as usize, false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_followed_to_its_use() {
        let load: [u8; 4] = [0xf2, 0x0f, 0x10, 0x07]; // movsd xmm0, [rdi]
        let store = [0xf2, 0x0f, 0x11, 0x06]; // movsd [rsi], xmm0
        for (between, fate) in [
            (&[][..], Fate::Copied),
            (&[0xf2, 0x0f, 0x58, 0xc1], Fate::Used), // addsd xmm0, xmm1
            (&[0xf2, 0x0f, 0x58, 0xc1, 0x66, 0x0f, 0x54, 0xc2], Fate::Dropped), // and then andpd xmm0, xmm2
            (&[0x66, 0x0f, 0x57, 0xc0], Fate::Dropped),                         // xorpd xmm0, xmm0
            (&[0x66, 0x0f, 0x2e, 0xc1, 0x77, 0x04], Fate::Used), // ucomisd xmm0, xmm1; ja
            (&[0x85, 0xc0, 0x74, 0x04], Fate::Unknown),          // test eax, eax; je
        ] {
            let mut code = [&load[..], between, &store].concat();
            code.resize(512, 0xc3);
            assert_eq!(of_load(code.as_ptr() as usize), fate, "{between:x?}");
        }
    }
}
