//! The common operations, for all 32 lanes at once. Each is a plain loop that the compiler turns
//! into vector code, once for AVX2 and once for any processor.

use super::float::{self, FloatOp, Modes};
use super::integer::IntegerOp;
use super::rounding::Rounding;
use super::{Comparison, Operation};
use crate::registers::{Class, LANES, Mask};
use crate::types::Type::{Float, Signed, Unsigned};
use crate::types::{Format, S32, Type, U32, U64};

/// Computes a result row from three operand rows. The result may be one of them.
///
/// # Safety
/// The rows are of the classes that [`Routine::classes`] gives, or larger.
pub type RowFunction = unsafe fn(*mut u8, *const u8, *const u8, *const u8);

pub struct Routine {
    pub function: RowFunction,
    /// Of the result and the operands. `None` stands for an operand that is not read.
    pub classes: [Option<Class>; 4],
    /// Whether the first two operands must be passed in the other order.
    pub swaps: bool,
}

/// Lanes are done in groups of this many, each read whole before its results are written.
const GROUP: usize = 8;

/// The type of one lane of a row.
trait Lane: Copy + Default {
    const CLASS: Option<Class>;

    /// # Safety
    /// `row` is a row of this class, and `first` is the first lane of a group.
    #[inline(always)]
    unsafe fn read(row: *const u8, first: usize) -> [Self; GROUP] {
        // SAFETY: the group is inside the row.
        unsafe { *row.cast::<Self>().add(first).cast() }
    }
}

macro_rules! lanes {
    ($class:expr => $($type:ty),*) => { $(impl Lane for $type { const CLASS: Option<Class> = $class; })* };
}
lanes!(Some(Class::Narrow) => u32, i32, f32);
lanes!(Some(Class::Wide) => u64, i64, f64);
lanes!(None => ());

impl Lane for bool {
    const CLASS: Option<Class> = Some(Class::Predicate);

    #[inline(always)]
    unsafe fn read(row: *const u8, first: usize) -> [Self; GROUP] {
        // SAFETY: a predicate is one word.
        let mask = unsafe { *row.cast::<Mask>() };
        let mut group = [false; GROUP];
        for (lane, bit) in group.iter_mut().enumerate() {
            *bit = mask & 1 << (first + lane) != 0;
        }
        group
    }
}

/// # Safety
/// The rows are of the classes of `R`, `A`, `B` and `C`.
#[inline(always)]
unsafe fn map<A: Lane, B: Lane, C: Lane, R: Lane>(
    result: *mut u8,
    [a, b, c]: [*const u8; 3],
    function: impl Fn(A, B, C) -> R,
) {
    for group in 0..LANES / GROUP {
        let first = group * GROUP;
        // SAFETY: the classes are right, and the group is inside each row.
        unsafe {
            let (a, b, c) = (A::read(a, first), B::read(b, first), C::read(c, first));
            let mut values = [R::default(); GROUP];
            for lane in 0..GROUP {
                values[lane] = function(a[lane], b[lane], c[lane]);
            }
            *result.cast::<R>().add(first).cast() = values;
        }
    }
}

/// # Safety
/// The result is a predicate, and the operands are of the class of `A`.
#[inline(always)]
unsafe fn test<A: Lane>(result: *mut u8, [a, b, _]: [*const u8; 3], holds: impl Fn(A, A) -> bool) {
    // SAFETY: the classes are right.
    unsafe {
        let (a, b) = (&*a.cast::<[A; LANES]>(), &*b.cast::<[A; LANES]>());
        let mut mask: Mask = 0;
        for lane in 0..LANES {
            mask |= Mask::from(holds(a[lane], b[lane])) << lane;
        }
        *result.cast() = mask;
    }
}

/// A routine from a loop (`map` or `test`), the lane types, and a closure for one lane.
macro_rules! routine {
    ($avx2:expr, $loop:ident, [$($lane:ty),*], $closure:expr) => {{
        /// # Safety
        /// That of `RowFunction`.
        unsafe fn portable(result: *mut u8, a: *const u8, b: *const u8, c: *const u8) {
            // SAFETY: the routine's classes are those of the closure's types.
            unsafe { $loop(result, [a, b, c], $closure) }
        }
        /// # Safety
        /// That of `RowFunction`, on a processor with these features.
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        unsafe fn wide(result: *mut u8, a: *const u8, b: *const u8, c: *const u8) {
            // SAFETY: the routine's classes are those of the closure's types.
            unsafe { $loop(result, [a, b, c], $closure) }
        }
        let function: RowFunction = if $avx2 { wide } else { portable };
        Routine { function, classes: [$(<$lane>::CLASS),*], swaps: false }
    }};
}

/// A routine from what looks like a closure of one to three operands, with all its types.
macro_rules! row {
    ($avx2:expr, |$a:ident: $A:ty| -> $R:ty $body:block) => {
        row!($avx2, |$a: $A, _b: (), _c: ()| -> $R $body)
    };
    ($avx2:expr, |$a:ident: $A:ty, $b:ident: $B:ty| -> $R:ty $body:block) => {
        row!($avx2, |$a: $A, $b: $B, _c: ()| -> $R $body)
    };
    ($avx2:expr, |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| -> $R:ty $body:block) => {
        routine!($avx2, map, [$R, $A, $B, $C], |$a: $A, $b: $B, $c: $C| -> $R { $body })
    };
}

macro_rules! compare {
    ($avx2:expr, $A:ty, |$a:ident, $b:ident| $body:expr) => {
        routine!($avx2, test, [bool, $A, $A, ()], |$a: $A, $b: $A| $body)
    };
}

/// The routine for an operation, if it has one. `avx2` says that the processor has AVX2 and FMA.
pub fn routine(operation: Operation, avx2: bool) -> Option<Routine> {
    match operation {
        Operation::Integer(op, ty) if ty.bits() == 64 => wide_integer(op, ty, avx2),
        Operation::Integer(op, ty) => narrow_integer(op, ty, avx2),
        Operation::Float(op, Float(Format::F32), modes) => single(op, modes, avx2),
        Operation::Float(op, Float(Format::F64), modes) if modes == Modes::default() => {
            double(op, avx2)
        }
        Operation::Convert { to, from, modes } => convert(to, from, modes, avx2),
        Operation::Compare(comparison, ty, modes) if !modes.flushes => {
            comparison_of(comparison, ty, avx2)
        }
        _ => None,
    }
}

fn narrow_integer(op: IntegerOp, ty: Type, v: bool) -> Option<Routine> {
    use IntegerOp::*;
    Some(match (op, ty) {
        // The low bits of these results depend only on the low bits of the operands.
        (Move, _) => row!(v, |a: u32| -> u32 { a }),
        (Select, _) => row!(v, |a: u32, b: u32, c: bool| -> u32 { if c { a } else { b } }),
        (Add, _) => row!(v, |a: u32, b: u32| -> u32 { a.wrapping_add(b) }),
        (Subtract, _) => row!(v, |a: u32, b: u32| -> u32 { a.wrapping_sub(b) }),
        (Negate, _) => row!(v, |a: u32| -> u32 { a.wrapping_neg() }),
        (MultiplyLow, _) => row!(v, |a: u32, b: u32| -> u32 { a.wrapping_mul(b) }),
        (MultiplyAddLow, _) => {
            row!(v, |a: u32, b: u32, c: u32| -> u32 { a.wrapping_mul(b).wrapping_add(c) })
        }
        (And, _) => row!(v, |a: u32, b: u32| -> u32 { a & b }),
        (Or, _) => row!(v, |a: u32, b: u32| -> u32 { a | b }),
        (Xor, _) => row!(v, |a: u32, b: u32| -> u32 { a ^ b }),
        (Not, _) => row!(v, |a: u32| -> u32 { !a }),
        (ShiftLeft, _) => row!(v, |a: u32, b: u32| -> u32 { a.unbounded_shl(b) }),
        (ShiftRight, U32) => row!(v, |a: u32, b: u32| -> u32 { a.unbounded_shr(b) }),
        (ShiftRight, S32) => row!(v, |a: i32, b: u32| -> i32 { a >> b.min(31) }),
        (Minimum, U32) => row!(v, |a: u32, b: u32| -> u32 { a.min(b) }),
        (Maximum, U32) => row!(v, |a: u32, b: u32| -> u32 { a.max(b) }),
        (Minimum, S32) => row!(v, |a: i32, b: i32| -> i32 { a.min(b) }),
        (Maximum, S32) => row!(v, |a: i32, b: i32| -> i32 { a.max(b) }),
        (Absolute, S32) => row!(v, |a: i32| -> i32 { a.wrapping_abs() }),
        (MultiplyWide, U32) => row!(v, |a: u32, b: u32| -> u64 { a as u64 * b as u64 }),
        (MultiplyWide, S32) => row!(v, |a: i32, b: i32| -> i64 { a as i64 * b as i64 }),
        (MultiplyHigh, U32) => {
            row!(v, |a: u32, b: u32| -> u32 { ((a as u64 * b as u64) >> 32) as u32 })
        }
        (MultiplyHigh, S32) => {
            row!(v, |a: i32, b: i32| -> i32 { ((a as i64 * b as i64) >> 32) as i32 })
        }
        (Divide, U32) => row!(v, |a: u32, b: u32| -> u32 { a.checked_div(b).unwrap_or(!0) }),
        (Remainder, U32) => row!(v, |a: u32, b: u32| -> u32 { a.checked_rem(b).unwrap_or(!0) }),
        (Divide, S32) => {
            row!(v, |a: i32, b: i32| -> i32 { if b == 0 { -1 } else { a.wrapping_div(b) } })
        }
        (Remainder, S32) => {
            row!(v, |a: i32, b: i32| -> i32 { if b == 0 { -1 } else { a.wrapping_rem(b) } })
        }
        (Concatenate, U32) => row!(v, |a: u32, b: u32| -> u64 { a as u64 | (b as u64) << 32 }),
        _ => return None,
    })
}

fn wide_integer(op: IntegerOp, ty: Type, v: bool) -> Option<Routine> {
    use IntegerOp::*;
    Some(match (op, ty) {
        (Move, _) => row!(v, |a: u64| -> u64 { a }),
        (Select, _) => row!(v, |a: u64, b: u64, c: bool| -> u64 { if c { a } else { b } }),
        (Add, _) => row!(v, |a: u64, b: u64| -> u64 { a.wrapping_add(b) }),
        (Subtract, _) => row!(v, |a: u64, b: u64| -> u64 { a.wrapping_sub(b) }),
        (Negate, _) => row!(v, |a: u64| -> u64 { a.wrapping_neg() }),
        (MultiplyLow, _) => row!(v, |a: u64, b: u64| -> u64 { a.wrapping_mul(b) }),
        (MultiplyAddLow, _) => {
            row!(v, |a: u64, b: u64, c: u64| -> u64 { a.wrapping_mul(b).wrapping_add(c) })
        }
        (And, _) => row!(v, |a: u64, b: u64| -> u64 { a & b }),
        (Or, _) => row!(v, |a: u64, b: u64| -> u64 { a | b }),
        (Xor, _) => row!(v, |a: u64, b: u64| -> u64 { a ^ b }),
        (Not, _) => row!(v, |a: u64| -> u64 { !a }),
        (ShiftLeft, _) => row!(v, |a: u64, b: u32| -> u64 { a.unbounded_shl(b) }),
        (ShiftRight, U64) => row!(v, |a: u64, b: u32| -> u64 { a.unbounded_shr(b) }),
        (ShiftRight, Signed(_)) => row!(v, |a: i64, b: u32| -> i64 { a >> b.min(63) }),
        (Minimum, U64) => row!(v, |a: u64, b: u64| -> u64 { a.min(b) }),
        (Minimum, Signed(_)) => row!(v, |a: i64, b: i64| -> i64 { a.min(b) }),
        (Maximum, Signed(_)) => row!(v, |a: i64, b: i64| -> i64 { a.max(b) }),
        _ => return None,
    })
}

#[inline(always)]
fn canonical(value: f32) -> f32 {
    // In bits: to the compiler one NaN is as good as another, so it drops a choice between floats.
    let bits = value.to_bits();
    f32::from_bits(if bits & 0x7FFF_FFFF > 0x7F80_0000 { 0x7FFF_FFFF } else { bits })
}

#[inline(always)]
fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

/// `fma.rm.f32`, which libdevice's `expf` depends on.
#[inline(always)]
fn multiply_add_down(a: f32, b: f32, c: f32) -> f32 {
    // The product is exact, and `sum + error` is the exact result (Knuth's two-sum).
    let (product, addend) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + addend;
    let part = sum - product;
    let error = (product - (sum - part)) + (addend - part);
    // Negating twice gives an exact zero the sign that this mode asks for.
    let near = -(-product - addend) as f32;
    let is_above = (f64::from(near) > sum) | ((f64::from(near) == sum) & (error < 0.0));
    let bits = near.to_bits();
    let below = if near.is_sign_negative() { bits.wrapping_add(1) } else { bits.wrapping_sub(1) };
    canonical(f32::from_bits(if is_above { below } else { bits }))
}

/// The lesser or the greater, by `$wins`. A NaN loses, and `$join` gives two zeros their sign.
macro_rules! extreme {
    ($a:ident $wins:tt $b:ident, $join:tt, $F:ty) => {{
        let other = if ($a $wins $b) | $b.is_nan() { $a } else { $b };
        if $a == $b { <$F>::from_bits($a.to_bits() $join $b.to_bits()) } else { other }
    }};
}

fn single(op: FloatOp, modes: Modes, v: bool) -> Option<Routine> {
    use FloatOp::*;
    if op == MultiplyAdd && modes == (Modes { rounding: Rounding::Down, ..Modes::default() }) {
        return Some(row!(v, |a: f32, b: f32, c: f32| -> f32 { multiply_add_down(a, b, c) }));
    }
    if (Modes { flushes: false, ..modes }) != Modes::default() {
        return None;
    }
    // Both forms of an operation: with `.ftz`, and without.
    macro_rules! either {
        (|$($x:ident),*| $value:expr) => {
            if modes.flushes {
                row!(v, |$($x: f32),*| -> f32 { $(let $x = flush($x);)* flush(canonical($value)) })
            } else {
                row!(v, |$($x: f32),*| -> f32 { canonical($value) })
            }
        };
    }
    Some(match op {
        Add => either!(|a, b| a + b),
        Subtract => either!(|a, b| a - b),
        Multiply => either!(|a, b| a * b),
        MultiplyAdd => either!(|a, b, c| a.mul_add(b, c)),
        Divide => either!(|a, b| a / b),
        Reciprocal => either!(|a| 1.0 / a),
        SquareRoot => either!(|a| a.sqrt()),
        ReciprocalRoot => either!(|a| (1.0 / f64::from(a).sqrt()) as f32),
        Exp2 => either!(|a| float::exp2(a.into()) as f32),
        Minimum => either!(|a, b| extreme!(a < b, |, f32)),
        Maximum => either!(|a, b| extreme!(a > b, &, f32)),
        Negate if !modes.flushes => row!(v, |a: f32| -> f32 { -a }),
        Absolute if !modes.flushes => row!(v, |a: f32| -> f32 { a.abs() }),
        CopySign if !modes.flushes => row!(v, |a: f32, b: f32| -> f32 { b.copysign(a) }),
        _ => return None,
    })
}

fn double(op: FloatOp, v: bool) -> Option<Routine> {
    use FloatOp::*;
    Some(match op {
        Add => row!(v, |a: f64, b: f64| -> f64 { a + b }),
        Subtract => row!(v, |a: f64, b: f64| -> f64 { a - b }),
        Multiply => row!(v, |a: f64, b: f64| -> f64 { a * b }),
        MultiplyAdd => row!(v, |a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) }),
        Divide => row!(v, |a: f64, b: f64| -> f64 { a / b }),
        Reciprocal => row!(v, |a: f64| -> f64 { 1.0 / a }),
        SquareRoot => row!(v, |a: f64| -> f64 { a.sqrt() }),
        Minimum => row!(v, |a: f64, b: f64| -> f64 { extreme!(a < b, |, f64) }),
        Maximum => row!(v, |a: f64, b: f64| -> f64 { extreme!(a > b, &, f64) }),
        Negate => row!(v, |a: f64| -> f64 { -a }),
        Absolute => row!(v, |a: f64| -> f64 { a.abs() }),
        CopySign => row!(v, |a: f64, b: f64| -> f64 { b.copysign(a) }),
        _ => return None,
    })
}

/// The nearest `i32`. Unlike `as`, it compiles to vector code.
#[inline(always)]
fn to_i32(value: f64, for_nan: i32) -> i32 {
    let value = if value.is_nan() { for_nan.into() } else { value };
    (value.clamp(i32::MIN.into(), i32::MAX.into()) + float::INTEGER_SHIFTER).to_bits() as i32
}

fn convert(to: Type, from: Type, modes: Modes, v: bool) -> Option<Routine> {
    use Rounding::{Nearest, Zero};
    const F32: Type = Float(Format::F32);
    const F64: Type = Float(Format::F64);
    if (to, from, modes) == (F32, F32, Modes { saturates: true, ..Modes::default() }) {
        return Some(row!(v, |a: f32| -> f32 { if a > 0.0 { a.min(1.0) } else { 0.0 } }));
    }
    if modes.flushes || modes.saturates || modes.rectifies || modes.stays_finite {
        return None;
    }
    Some(match (to, from, modes.rounding, modes.to_integral) {
        (U64 | Signed(64), U32, ..) => row!(v, |a: u32| -> u64 { a.into() }),
        (U64 | Signed(64), S32, ..) => row!(v, |a: i32| -> i64 { a.into() }),
        (U32 | S32, U64 | Signed(64), ..) => row!(v, |a: u64| -> u32 { a as u32 }),
        (U32, Unsigned(16), ..) | (Unsigned(16), U32, ..) => {
            row!(v, |a: u32| -> u32 { a & 0xFFFF })
        }
        (F32, S32, Nearest, _) => row!(v, |a: i32| -> f32 { a as f32 }),
        (F32, U32, Nearest, _) => row!(v, |a: u32| -> f32 { a as f32 }),
        (F64, S32, ..) => row!(v, |a: i32| -> f64 { a.into() }),
        (F64, U32, ..) => row!(v, |a: u32| -> f64 { a.into() }),
        (F64, Signed(64), Nearest, _) => row!(v, |a: i64| -> f64 { a as f64 }),
        (F64, U64, Nearest, _) => row!(v, |a: u64| -> f64 { a as f64 }),
        (F64, F32, _, false) => row!(v, |a: f32| -> f64 { a.into() }),
        (F32, F64, Nearest, false) => row!(v, |a: f64| -> f32 { canonical(a as f32) }),
        (F32, F32, Nearest, true) => row!(v, |a: f32| -> f32 { canonical(a.round_ties_even()) }),
        (F64, F64, Nearest, true) => row!(v, |a: f64| -> f64 { a.round_ties_even() }),
        (S32, F32, Zero, true) => row!(v, |a: f32| -> i32 { to_i32(a.trunc().into(), 0) }),
        (S32, F32, Nearest, true) => row!(v, |a: f32| -> i32 { to_i32(a.into(), 0) }),
        (S32, F64, Zero, true) => {
            row!(v, |a: f64| -> i32 { to_i32(a.trunc(), i32::MIN) })
        }
        (S32, F64, Nearest, true) => row!(v, |a: f64| -> i32 { to_i32(a, i32::MIN) }),
        _ => return None,
    })
}

#[allow(clippy::neg_cmp_op_on_partial_ord, reason = "that is what an unordered comparison is")]
fn comparison_of(Comparison(outcomes): Comparison, ty: Type, v: bool) -> Option<Routine> {
    const LT: u8 = Comparison::LESS;
    const EQ: u8 = Comparison::EQUAL;
    const LE: u8 = LT | EQ;
    const NE: u8 = LT | Comparison::GREATER;
    // `a > b` is done as `b < a`.
    let swaps = outcomes & NE == Comparison::GREATER;
    let is_unordered = outcomes & Comparison::UNORDERED != 0;
    let ordered = if swaps { outcomes ^ NE } else { outcomes } & !Comparison::UNORDERED;
    macro_rules! floats {
        ($F:ty) => {
            match (ordered, is_unordered) {
                (EQ, false) => compare!(v, $F, |a, b| a == b),
                (LT, false) => compare!(v, $F, |a, b| a < b),
                (LE, false) => compare!(v, $F, |a, b| a <= b),
                (NE, true) => compare!(v, $F, |a, b| a != b),
                (LT, true) => compare!(v, $F, |a, b| !(a >= b)),
                (LE, true) => compare!(v, $F, |a, b| !(a > b)),
                (0, true) => compare!(v, $F, |a, b| a.is_nan() | b.is_nan()),
                _ => return None,
            }
        };
    }
    let routine = match (ty, ordered) {
        (Float(Format::F32), _) => floats!(f32),
        (Float(Format::F64), _) => floats!(f64),
        (Unsigned(16) | Signed(16), EQ) => compare!(v, u32, |a, b| (a ^ b) << 16 == 0),
        (Unsigned(16) | Signed(16), NE) => compare!(v, u32, |a, b| (a ^ b) << 16 != 0),
        (U32 | S32, EQ) => compare!(v, u32, |a, b| a == b),
        (U32 | S32, NE) => compare!(v, u32, |a, b| a != b),
        (U64 | Signed(64), EQ) => compare!(v, u64, |a, b| a == b),
        (U64 | Signed(64), NE) => compare!(v, u64, |a, b| a != b),
        (U32, LT) => compare!(v, u32, |a, b| a < b),
        (U32, LE) => compare!(v, u32, |a, b| a <= b),
        (U64, LT) => compare!(v, u64, |a, b| a < b),
        (U64, LE) => compare!(v, u64, |a, b| a <= b),
        (S32, LT) => compare!(v, i32, |a, b| a < b),
        (S32, LE) => compare!(v, i32, |a, b| a <= b),
        (Signed(64), LT) => compare!(v, i64, |a, b| a < b),
        (Signed(64), LE) => compare!(v, i64, |a, b| a <= b),
        _ => return None,
    };
    Some(Routine { swaps, ..routine })
}
