//! IEEE arithmetic in any format and rounding mode, in integers.
//!
//! Every format's values are exact in an `f64`, so operands arrive as those. A result is computed
//! exactly, or with a sticky last bit far below the format's precision, and is rounded once.

use crate::types::Format;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

impl Format {
    fn fraction_bits(self) -> u32 {
        match self {
            Self::F16 => 10,
            Self::BF16 => 7,
            Self::F32 => 23,
            Self::F64 => 52,
        }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn infinity(self) -> u64 {
        self.sign_bit() - (1 << self.fraction_bits())
    }

    /// The NaN that a GPU gives for every invalid result narrower than 64 bits.
    pub fn canonical_nan(self) -> u64 {
        self.sign_bit() - 1
    }

    /// The power of two of the least subnormal.
    fn least_exponent(self) -> i32 {
        let bias = (self.infinity() >> self.fraction_bits()) / 2;
        1 - bias as i32 - self.fraction_bits() as i32
    }

    /// Turns a subnormal into a zero of the same sign.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign_bit() } else { bits }
    }

    /// The value of the low bits of `bits`.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::BF16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F16 => {
                let (sign, rest) = ((bits as u32 & 0x8000) << 16, (bits as u32 & 0x7FFF) << 13);
                // Scaling by the difference of the biases is right for subnormals too.
                let scale = f32::from_bits((127 + 112) << 23);
                if bits & 0x7C00 == 0x7C00 {
                    f32::from_bits(sign | rest | 0xFF << 23).into()
                } else {
                    (f32::from_bits(sign | rest) * scale).into()
                }
            }
        }
    }

    /// The bits of `value`, rounded.
    #[inline]
    pub fn round(self, value: f64, rounding: Rounding) -> u64 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        match self {
            Self::F64 => value.to_bits(),
            _ if value.is_nan() => self.canonical_nan(),
            Self::F32 if rounding == Rounding::Nearest => (value as f32).to_bits().into(),
            _ if value.is_infinite() => sign | self.infinity(),
            _ => Exact::of(value).round(self, rounding),
        }
    }
}

/// A finite number: `significand` times 2 to the `exponent`.
#[derive(Clone, Copy)]
pub struct Exact {
    is_negative: bool,
    significand: u128,
    exponent: i32,
}

impl Exact {
    pub fn integer(value: i128) -> Self {
        Self { is_negative: value < 0, significand: value.unsigned_abs(), exponent: 0 }
    }

    fn of(value: f64) -> Self {
        let (bits, is_negative) = (value.to_bits(), value.is_sign_negative());
        let (biased, fraction) = ((bits >> 52) as i32 & 0x7FF, bits & ((1 << 52) - 1));
        let significand = (fraction | u64::from(biased != 0) << 52).into();
        Self { is_negative, significand, exponent: biased.max(1) - 1075 }
    }

    fn length(self) -> i32 {
        128 - self.significand.leading_zeros() as i32
    }

    /// The same number with a significand of `length` bits, which is no less than it has.
    fn widened(self, length: i32) -> Self {
        let shift = length - self.length();
        Self { significand: self.significand << shift, exponent: self.exponent - shift, ..self }
    }

    /// The significand for a greater exponent, with its last bit set if any bits were lost.
    fn sticky_at(self, exponent: i32) -> u128 {
        let shift = (exponent - self.exponent).min(127);
        let kept = self.significand >> shift;
        kept | u128::from(kept << shift != self.significand)
    }

    fn times(self, other: Self) -> Self {
        Self {
            is_negative: self.is_negative != other.is_negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    fn plus(self, other: Self, rounding: Rounding) -> Self {
        let (a, b) = (self.widened(125), other.widened(125));
        let key = |it: Self| (it.significand != 0, it.exponent, it.significand);
        let (large, small) = if key(a) >= key(b) { (a, b) } else { (b, a) };
        let small_part = if small.significand == 0 { 0 } else { small.sticky_at(large.exponent) };
        if large.is_negative == small.is_negative {
            return Self { significand: large.significand + small_part, ..large };
        }
        let significand = large.significand - small_part;
        let is_negative =
            if significand == 0 { rounding == Rounding::Down } else { large.is_negative };
        Self { is_negative, significand, ..large }
    }

    pub fn round(self, format: Format, rounding: Rounding) -> u64 {
        let sign = if self.is_negative { format.sign_bit() } else { 0 };
        if self.significand == 0 {
            return sign;
        }
        let (wide, fraction_bits) = (self.widened(127), format.fraction_bits());
        // The power of two of the result's last place. Two more bits are kept, to round by.
        let last = (wide.exponent + 126 - fraction_bits as i32).max(format.least_exponent());
        let guarded = wide.sticky_at(last - 2);
        let (kept, rest) = (guarded >> 2, guarded & 3);
        let is_outward = rounding == if self.is_negative { Rounding::Down } else { Rounding::Up };
        let is_raised = match rounding {
            Rounding::Nearest => rest > 2 || (rest == 2 && kept & 1 == 1),
            _ => is_outward && rest != 0,
        };
        // The leading bit, and any carry out of it, add themselves to the exponent field.
        let field = ((last - format.least_exponent()) as u128) << fraction_bits;
        let overflows_to_infinity = is_outward || rounding == Rounding::Nearest;
        let limit = format.infinity() - u64::from(!overflows_to_infinity);
        sign | (field + kept + u128::from(is_raised)).min(limit.into()) as u64
    }
}

pub fn multiply_add([a, b, c]: [f64; 3], format: Format, rounding: Rounding) -> u64 {
    if ![a, b, c].iter().all(|it| it.is_finite()) {
        return format.round(a.mul_add(b, c), rounding);
    }
    Exact::of(a).times(Exact::of(b)).plus(Exact::of(c), rounding).round(format, rounding)
}

pub fn multiply(a: f64, b: f64, format: Format, rounding: Rounding) -> u64 {
    if !a.is_finite() || !b.is_finite() {
        return format.round(a * b, rounding);
    }
    Exact::of(a).times(Exact::of(b)).round(format, rounding)
}

pub fn divide(a: f64, b: f64, format: Format, rounding: Rounding) -> u64 {
    if !a.is_finite() || !b.is_finite() || b == 0.0 {
        return format.round(a / b, rounding);
    }
    let (a, b) = (Exact::of(a).widened(126), Exact::of(b).widened(53));
    let is_inexact = !a.significand.is_multiple_of(b.significand);
    let quotient = Exact {
        is_negative: a.is_negative != b.is_negative,
        significand: (a.significand / b.significand) | u128::from(is_inexact),
        exponent: a.exponent - b.exponent,
    };
    quotient.round(format, rounding)
}

pub fn square_root(a: f64, format: Format, rounding: Rounding) -> u64 {
    if !a.is_finite() || a <= 0.0 {
        return format.round(a.sqrt(), rounding);
    }
    let a = Exact::of(a).widened(124);
    let a = a.widened(124 + (a.exponent & 1));
    let root = a.significand.isqrt();
    let significand = root | u128::from(root * root != a.significand);
    Exact { is_negative: false, significand, exponent: a.exponent / 2 }.round(format, rounding)
}
