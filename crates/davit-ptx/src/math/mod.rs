//! What each arithmetic instruction computes.
//!
//! [`Operation::evaluate`] defines every operation, for one lane. [`vector`] has the same results
//! for the common ones, computed for a whole warp at once.

pub mod convert;
pub mod float;
pub mod integer;
pub mod rounding;
#[cfg(test)]
mod tests;
pub mod vector;

use std::cmp::Ordering;

use crate::types::Type;
use float::{FloatOp, Modes};
use integer::IntegerOp;

/// The outcomes of a comparison that count as true, one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison(pub u8);

impl Comparison {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;

    fn holds(self, ordering: Option<Ordering>) -> bool {
        let outcome = match ordering {
            Some(Ordering::Less) => Self::LESS,
            Some(Ordering::Equal) => Self::EQUAL,
            Some(Ordering::Greater) => Self::GREATER,
            None => Self::UNORDERED,
        };
        self.0 & outcome != 0
    }
}

/// A pure function of up to four values. Bits of a value above its type's width are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Integer(IntegerOp, Type),
    Float(FloatOp, Type, Modes),
    Convert { to: Type, from: Type, modes: Modes },
    Compare(Comparison, Type, Modes),
}

impl Operation {
    #[inline]
    pub fn evaluate(self, values: [u64; 4]) -> u64 {
        let [a, b, c, _] = values;
        match self {
            Self::Integer(op, ty) => integer::evaluate(op, ty, values),
            Self::Float(op, Type::Float(format), modes) => {
                float::evaluate(op, format, modes, [a, b, c])
            }
            Self::Float(op, Type::Pair(format), modes) => {
                let half = |at| float::evaluate(op, format, modes, [a >> at, b >> at, c >> at]);
                half(0) & 0xFFFF | half(16) << 16
            }
            Self::Float(..) => unreachable!("float operations are decoded with float types"),
            Self::Convert { to, from, modes } => convert::evaluate(to, from, modes, a),
            Self::Compare(comparison, Type::Float(format), modes) => {
                let [a, b] = [a, b].map(|it| float::operand(format, modes, it));
                comparison.holds(a.partial_cmp(&b)).into()
            }
            Self::Compare(comparison, ty, _) => {
                comparison.holds(Some(ty.number(a).cmp(&ty.number(b)))).into()
            }
        }
    }
}
