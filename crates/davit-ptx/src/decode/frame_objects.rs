//! Telling apart the local variables that a compiler has merged into one array.
//!
//! LLVM and nvcc give a function one `__local_depot`, and make the address of each variable by adding
//! a constant to the depot's. Those constants are then where the variables start. A register that
//! can only have been derived from one of them points into that variable, whatever was added since.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::code::{Function, Kind, Slot};
use crate::math::Operation;
use crate::math::integer::IntegerOp;
use crate::registers::{Class, Operand};

/// What is known of every value that a register gets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// It owes nothing to an address in this frame.
    Elsewhere,
    /// It is the depot's address.
    Depot,
    /// It is derived from the variable at this offset in the depot.
    Variable(u32),
    Unknown,
}

/// One op that gives a wide register a value.
pub struct Definition {
    kind: Kind,
    result: Operand,
    operands: [Operand; 4],
}

impl Definition {
    /// `kind` is `Scalar` for any operation, however it is carried out.
    pub fn new(kind: Kind, result: Operand, operands: [Operand; 4]) -> Option<Self> {
        (result.class() == Class::Wide && !result.is_literal()).then_some(Self {
            kind,
            result,
            operands,
        })
    }

    /// `None` while an operand has no origin yet.
    fn origin(
        &self,
        function: &Function,
        depot: Slot,
        known: &HashMap<Operand, Origin>,
    ) -> Option<Origin> {
        use Origin::*;
        let of = |operand: Operand| match operand.is_literal() || operand.class() != Class::Wide {
            true => Some(Elsewhere),
            false => known.get(&operand).copied(),
        };
        let op = match self.kind {
            Kind::FrameAddress(offset) => {
                return Some(if offset == depot.offset.into() { Depot } else { Unknown });
            }
            Kind::Scalar(Operation::Integer(op, _)) => op,
            _ => return Some(Elsewhere),
        };
        let [first, second, third, _] = self.operands;
        Some(match (op, [of(first)?, of(second)?, of(third)?]) {
            (_, [Elsewhere, Elsewhere, Elsewhere]) => Elsewhere,
            (IntegerOp::Move, [origin, ..]) => origin,
            (IntegerOp::Add | IntegerOp::Subtract, [Depot, ..]) if second.is_literal() => {
                match function.literal(second) {
                    // Such a constant takes the address to another state space.
                    offset if offset >> 32 != 0 => Depot,
                    offset if op == IntegerOp::Add && offset < depot.bytes.into() => {
                        Variable(offset as u32)
                    }
                    _ => Unknown,
                }
            }
            (
                IntegerOp::Add | IntegerOp::Subtract | IntegerOp::Or,
                [origin @ Variable(_), Elsewhere, _],
            )
            | (IntegerOp::Add, [Elsewhere, origin @ Variable(_), _])
            | (
                IntegerOp::MultiplyAddLow | IntegerOp::MultiplyWide,
                [Elsewhere, Elsewhere, origin @ Variable(_)],
            ) => origin,
            _ => Unknown,
        })
    }
}

/// The part of the frame that each register points into, for those of which that is certain.
pub fn find(function: &Function, definitions: &[Definition]) -> HashMap<Operand, Slot> {
    /// Definitions mostly come before their uses, so a few passes settle all.
    const MAX_PASSES: usize = 16;
    let Some(&(_, depot)) = function.locals.iter().find(|it| it.0.starts_with("__local_depot"))
    else {
        return HashMap::new();
    };
    // A register that nothing defines is a parameter.
    let defined = HashSet::<_>::from_iter(definitions.iter().map(|it| it.result));
    let operands = definitions.iter().flat_map(|it| it.operands).filter(|it| !defined.contains(it));
    let (mut known, mut starts) =
        (HashMap::from_iter(operands.map(|it| (it, Origin::Elsewhere))), BTreeSet::new());
    let is_settled = (0..MAX_PASSES).any(|_| {
        let mut is_settled = true;
        for definition in definitions {
            let Some(origin) = definition.origin(function, depot, &known) else { continue };
            if let Origin::Variable(start) = origin {
                starts.insert(start);
            }
            let before = known.get(&definition.result).copied();
            let merged =
                if before.is_none_or(|it| it == origin) { origin } else { Origin::Unknown };
            known.insert(definition.result, merged);
            is_settled &= before == Some(merged);
        }
        is_settled
    });
    let slots = known.into_iter().filter(|_| is_settled).filter_map(|(register, origin)| {
        let Origin::Variable(start) = origin else { return None };
        let end = starts.range(start + 1..).next().copied().unwrap_or(depot.bytes);
        Some((register, Slot { offset: depot.offset + start, bytes: end - start }))
    });
    slots.collect()
}
