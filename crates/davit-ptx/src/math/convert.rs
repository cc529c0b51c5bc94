//! `cvt`, for one lane.

use super::float::{self, Modes};
use super::rounding::{Exact, Rounding};
use crate::types::{Format, Type};

/// An integer result is extended to 64 bits, since its register may be wider than its type.
pub fn evaluate(to: Type, from: Type, modes: Modes, bits: u64) -> u64 {
    // Here `.ftz` concerns only the sides that are `.f32`.
    let modes_for = |format| Modes { flushes: modes.flushes && format == Format::F32, ..modes };
    let Type::Float(source) = from else {
        let number = from.number(bits);
        return match to {
            Type::Float(format) => {
                float::finish(format, modes, Exact::integer(number).round(format, modes.rounding))
            }
            _ if modes.saturates => to.saturate(number),
            _ => to.extend(number as u64),
        };
    };
    let value = float::operand(source, modes_for(source), bits);
    let value = match modes.rounding {
        _ if !modes.to_integral => value,
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    };
    match to {
        Type::Float(format) => {
            float::finish(format, modes_for(format), format.round(value, modes.rounding))
        }
        // A NaN gives 0, unless either side has 64 bits: then only the top bit is set.
        _ if value.is_nan() && (source == Format::F64 || to.bits() == 64) => {
            to.extend(1 << (to.bits() - 1))
        }
        _ => to.saturate(value as i128),
    }
}
