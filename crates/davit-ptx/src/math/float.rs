//! Floating-point instructions, for one lane.
//!
//! The approximate ones (`ex2`, `sin`, `div.approx` and so on) are computed more exactly than a GPU
//! does, so their last bits can differ from a GPU's.

use super::rounding::{self, Rounding};
use crate::types::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOp {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    /// `div.approx`, which gives 0 for a huge divisor.
    DivideApproximately,
    Reciprocal,
    SquareRoot,
    ReciprocalRoot,
    Negate,
    Absolute,
    CopySign,
    Minimum,
    Maximum,
    Sine,
    Cosine,
    Log2,
    Exp2,
    Tanh,
    /// `testp`: whether the value is in one of these classes.
    IsIn(u8),
}

pub mod class {
    pub const ZERO: u8 = 1;
    pub const SUBNORMAL: u8 = 2;
    pub const NORMAL: u8 = 4;
    pub const INFINITE: u8 = 8;
    pub const NAN: u8 = 16;
}

/// The suffixes that change a floating-point result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    pub rounding: Rounding,
    /// `.rni` and its like: round to a whole number.
    pub to_integral: bool,
    /// `.ftz`.
    pub flushes: bool,
    /// `.sat`.
    pub saturates: bool,
    /// `.satfinite`.
    pub stays_finite: bool,
    /// `.relu`.
    pub rectifies: bool,
    /// `.NaN`, of `min` and `max`.
    pub propagates_nan: bool,
}

#[inline]
pub fn operand(format: Format, modes: Modes, bits: u64) -> f64 {
    format.value(if modes.flushes { format.flush(bits) } else { bits })
}

/// Adding this leaves the nearest integer in the low bits of a double.
pub const INTEGER_SHIFTER: f64 = (3u64 << 51) as f64;

/// 2 to a power, to about 40 bits and within the range of `f32`, in a form that compiles to vector
/// code. Every `expf` and `powf` depends on it.
#[inline(always)]
pub fn exp2(power: f64) -> f64 {
    let power = power.clamp(-200.0, 200.0);
    let shifted = power + INTEGER_SHIFTER;
    let x = (power - (shifted - INTEGER_SHIFTER)) * std::f64::consts::LN_2;
    // The Taylor series of `exp(x)`, by Horner's rule.
    let (mut sum, mut coefficient) = (0.0, 1.0 / 3_628_800.0);
    for degree in [10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        sum = (sum + coefficient) * x;
        coefficient *= degree;
    }
    (sum + 1.0) * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// Applies the modes that act on a rounded result.
#[inline]
pub fn finish(format: Format, modes: Modes, bits: u64) -> u64 {
    let bits = if modes.flushes { format.flush(bits) } else { bits };
    if !(modes.saturates || modes.rectifies || modes.stays_finite) {
        return bits;
    }
    match format.value(bits) {
        value if value.is_nan() && modes.saturates => 0,
        value if value <= 0.0 && (modes.saturates || modes.rectifies) => 0,
        value if value > 1.0 && modes.saturates => format.round(1.0, Rounding::Nearest),
        value if value.is_infinite() && modes.stays_finite => bits - 1,
        _ => bits,
    }
}

pub fn evaluate(op: FloatOp, format: Format, modes: Modes, bits: [u64; 3]) -> u64 {
    let [a, b, c] = bits.map(|it| operand(format, modes, it));
    let (mode, sign) = (modes.rounding, format.sign_bit());
    let round = |value| format.round(value, mode);
    // One basic operation in `f64` and a second rounding to nearest give the exact result, as
    // `f64` has more than twice the precision of every narrower format.
    let is_nearest = mode == Rounding::Nearest;
    let result = match op {
        FloatOp::Add if is_nearest => round(a + b),
        FloatOp::Subtract if is_nearest => round(a - b),
        FloatOp::Multiply if is_nearest => round(a * b),
        FloatOp::Divide if is_nearest => round(a / b),
        FloatOp::Reciprocal if is_nearest => round(1.0 / a),
        FloatOp::SquareRoot if is_nearest => round(a.sqrt()),
        FloatOp::Add => rounding::multiply_add([a, 1.0, b], format, mode),
        FloatOp::Subtract => rounding::multiply_add([b, -1.0, a], format, mode),
        FloatOp::Multiply => rounding::multiply(a, b, format, mode),
        FloatOp::MultiplyAdd => rounding::multiply_add([a, b, c], format, mode),
        FloatOp::Divide => rounding::divide(a, b, format, mode),
        FloatOp::Reciprocal => rounding::divide(1.0, a, format, mode),
        FloatOp::SquareRoot => rounding::square_root(a, format, mode),
        FloatOp::DivideApproximately if b.abs() > 2f64.powi(126) => round(a * 0f64.copysign(b)),
        FloatOp::DivideApproximately => round(a / b),
        FloatOp::ReciprocalRoot => round(1.0 / a.sqrt()),
        FloatOp::Negate => bits[0] ^ sign,
        FloatOp::Absolute => bits[0] & !sign,
        FloatOp::CopySign => bits[0] & sign | bits[1] & !sign,
        FloatOp::Minimum | FloatOp::Maximum => round(match (a.is_nan(), b.is_nan()) {
            // The total order puts -0 below +0.
            (false, false) if a.total_cmp(&b).is_lt() == (op == FloatOp::Minimum) => a,
            (false, false) => b,
            (true, false) if !modes.propagates_nan => b,
            (false, true) if !modes.propagates_nan => a,
            _ => a + b,
        }),
        // Not the system's, which every program would then load as it starts.
        FloatOp::Sine => round(libm::sin(a)),
        FloatOp::Cosine => round(libm::cos(a)),
        FloatOp::Log2 => round(libm::log2(a)),
        FloatOp::Exp2 => round(exp2(a)),
        FloatOp::Tanh => round(libm::tanh(a)),
        FloatOp::IsIn(classes) => {
            let class = match a {
                0.0 => class::ZERO,
                _ if a.is_nan() => class::NAN,
                _ if a.is_infinite() => class::INFINITE,
                _ if bits[0] & format.infinity() == 0 => class::SUBNORMAL,
                _ => class::NORMAL,
            };
            return (classes & class != 0).into();
        }
    };
    finish(format, modes, result)
}
