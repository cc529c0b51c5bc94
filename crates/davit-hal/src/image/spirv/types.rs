//! The sizes and alignments of SPIR-V types, by the rules of OpenCL C on a 64-bit device.

use std::collections::HashMap;

use super::codes::Op;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) bytes: usize,
    pub(super) align: usize,
}

impl Layout {
    pub(super) const POINTER: Self = Self::scalar(8);

    const fn scalar(bytes: usize) -> Self {
        Self { bytes, align: bytes }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) storage: u32,
    pub(super) pointee: u32,
}

/// Types come before their uses, so each layout follows from earlier ones without recursion.
#[derive(Default)]
pub(super) struct Types {
    /// Opaque types, and those too large for an address, have none.
    layouts: HashMap<u32, Layout>,
    pointers: HashMap<u32, Pointer>,
    constants: HashMap<u32, usize>,
}

impl Types {
    pub(super) fn layout(&self, id: u32) -> Option<Layout> {
        self.layouts.get(&id).copied()
    }

    pub(super) fn pointer(&self, id: u32) -> Option<Pointer> {
        self.pointers.get(&id).copied()
    }

    /// Notes a constant, which may be the length of an array.
    pub(super) fn define_constant(&mut self, id: u32, value: &[u32]) {
        let value = value.iter().take(2).rev().fold(0, |high, &low| high << 32 | low as usize);
        self.constants.insert(id, value);
    }

    pub(super) fn define(&mut self, opcode: Op, id: u32, operands: &[u32], packed: bool) {
        if let (Op::TypePointer, &[storage, pointee]) = (opcode, operands) {
            self.pointers.insert(id, Pointer { storage, pointee });
        }
        if let Some(layout) = self.lay_out(opcode, operands, packed) {
            self.layouts.insert(id, layout);
        }
    }

    fn lay_out(&self, opcode: Op, operands: &[u32], packed: bool) -> Option<Layout> {
        match (opcode, operands) {
            (Op::TypeBool, _) => Some(Layout::scalar(1)),
            (Op::TypePointer | Op::TypeForwardPointer, _) => Some(Layout::POINTER),
            (Op::TypeInt | Op::TypeFloat, &[bits, ..]) => {
                Some(Layout::scalar((bits as usize).div_ceil(8).next_power_of_two()))
            }
            (Op::TypeVector, &[element, count]) => {
                // A vector of three takes the room of four.
                let count = (count as usize).next_power_of_two();
                Some(Layout::scalar(self.layout(element)?.bytes.checked_mul(count)?))
            }
            (Op::TypeArray, &[element, length]) => {
                let element = self.layout(element)?;
                let bytes = element.bytes.checked_mul(*self.constants.get(&length)?)?;
                Some(Layout { bytes, ..element })
            }
            (Op::TypeStruct, members) => {
                let (mut end, mut align) = (0usize, 1);
                for &member in members {
                    let member = self.layout(member)?;
                    let member_align = if packed { 1 } else { member.align };
                    end = end.checked_next_multiple_of(member_align)?.checked_add(member.bytes)?;
                    align = align.max(member_align);
                }
                Some(Layout { bytes: end.checked_next_multiple_of(align)?, align })
            }
            _ => None,
        }
    }
}
