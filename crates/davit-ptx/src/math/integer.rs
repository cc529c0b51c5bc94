//! Integer and bit instructions, for one lane.

use crate::types::Type;

/// The operands are `a`, `b`, `c` and `d`, in the instruction's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerOp {
    Move,
    /// `a` if `c`, else `b`.
    Select,
    Add,
    Subtract,
    AddSaturating,
    SubtractSaturating,
    /// `a + b + c`, where `c` is the carry flag.
    AddWithCarry,
    /// The carry out of that sum.
    Carry,
    MultiplyLow,
    MultiplyHigh,
    MultiplyWide,
    MultiplyAddLow,
    Multiply24 {
        is_high: bool,
    },
    Divide,
    Remainder,
    /// `sad`.
    AddDistance,
    Absolute,
    Negate,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    Not,
    /// `cnot`.
    IsZero,
    /// `lop3`, with its truth table in `d`.
    Lookup,
    ShiftLeft,
    ShiftRight,
    Funnel {
        is_left: bool,
        clamps: bool,
    },
    CountOnes,
    LeadingZeros,
    /// `bfind`.
    FindTop {
        as_shift: bool,
    },
    /// `fns`.
    FindNth,
    Reverse,
    Extract,
    Insert,
    /// `bmsk`.
    Mask {
        clamps: bool,
    },
    /// `szext`.
    Extend {
        clamps: bool,
    },
    Permute(Permutation),
    /// `dp4a`, and `dp2a` from this byte of `b` on.
    Dot {
        terms: u8,
        first_byte: u8,
        is_b_signed: bool,
    },
    /// `a` in the type's width, with `b` above it.
    Concatenate,
    /// `atom.inc`.
    IncrementWrapping,
    /// `atom.dec`.
    DecrementWrapping,
    /// `atom.exch`.
    Exchange,
    /// `atom.cas`.
    CompareExchange,
}

/// The modes of `prmt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permutation {
    General,
    Forward,
    Backward,
    Replicate8,
    ClampLeft,
    ClampRight,
    Replicate16,
}

/// A value with its `count` lowest bits set.
fn ones(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

#[inline]
pub fn evaluate(op: IntegerOp, ty: Type, [a, b, c, d]: [u64; 4]) -> u64 {
    use IntegerOp::*;
    let (x, y) = (ty.number(a), ty.number(b));
    let width = u64::from(ty.bits());
    let unsigned = |value: u64| value & ones(width);
    let amount = |value: u64| u64::from(value as u32);
    let limited = |value, clamps| if clamps { amount(value).min(32) } else { value & 31 };
    match op {
        Move => a,
        Select if c & 1 != 0 => a,
        Select | Exchange => b,
        Add => a.wrapping_add(b),
        Subtract => a.wrapping_sub(b),
        AddSaturating => ty.saturate(x + y),
        SubtractSaturating => ty.saturate(x - y),
        AddWithCarry => a.wrapping_add(b).wrapping_add(c & 1),
        Carry => {
            let sum = u128::from(unsigned(a)) + u128::from(unsigned(b)) + u128::from(c & 1);
            (sum >> width) as u64
        }
        MultiplyLow | MultiplyWide => x.wrapping_mul(y) as u64,
        MultiplyHigh => (x.wrapping_mul(y) >> width) as u64,
        MultiplyAddLow => a.wrapping_mul(b).wrapping_add(c),
        Multiply24 { is_high } => {
            let narrow = if ty.is_signed() { Type::Signed(24) } else { Type::Unsigned(24) };
            ((narrow.number(a) * narrow.number(b)) >> if is_high { 16 } else { 0 }) as u64
        }
        // PTX leaves division by zero unspecified, and a GPU does not trap.
        Divide | Remainder if y == 0 => u64::MAX,
        Divide if ty.is_signed() => (x as i64).wrapping_div(y as i64) as u64,
        Divide => x as u64 / y as u64,
        Remainder if ty.is_signed() => (x as i64).wrapping_rem(y as i64) as u64,
        Remainder => x as u64 % y as u64,
        AddDistance => c.wrapping_add(x.abs_diff(y) as u64),
        Absolute => x.unsigned_abs() as u64,
        Negate => a.wrapping_neg(),
        Minimum => x.min(y) as u64,
        Maximum => x.max(y) as u64,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        IsZero => (x == 0).into(),
        Lookup => (0..8).filter(|row| d >> row & 1 != 0).fold(0, |all, row| {
            let literal = |value: u64, bit: u32| if row & bit != 0 { value } else { !value };
            all | literal(a, 4) & literal(b, 2) & literal(c, 1)
        }),
        ShiftLeft => (x << amount(b).min(width)) as u64,
        ShiftRight => (x >> amount(b).min(width)) as u64,
        Funnel { is_left, clamps } => {
            let (both, by) = (b << 32 | unsigned(a), limited(c, clamps));
            if is_left { both << by >> 32 } else { both >> by }
        }
        CountOnes => unsigned(a).count_ones().into(),
        LeadingZeros => u64::from(unsigned(a).leading_zeros()) - (64 - width),
        FindTop { as_shift } => match unsigned(if x < 0 { !a } else { a }).checked_ilog2() {
            None => u64::MAX,
            Some(top) if as_shift => width - 1 - u64::from(top),
            Some(top) => top.into(),
        },
        FindNth => find_nth(a as u32, b as u32 & 31, c as i32).map_or(u64::MAX, u64::from),
        Reverse => a.reverse_bits() >> (64 - width),
        Extract => {
            let (start, length) = (b & 0xFF, c & 0xFF);
            let field = (x >> start.min(width)) as u64 & ones(length);
            let is_negative = ty.is_signed() && length > 0 && field >> (length.min(64) - 1) != 0;
            if is_negative { field | !ones(length) } else { field }
        }
        Insert if c & 0xFF >= width => b,
        Insert => {
            let field = ones(d & 0xFF) << (c & 0xFF);
            b & !field | a << (c & 0xFF) & field
        }
        Mask { clamps } => ones(limited(b, clamps)) << limited(a, clamps),
        Extend { clamps } => match limited(b, clamps) as u8 {
            0 => 0,
            bits if ty.is_signed() => Type::Signed(bits).extend(a),
            bits => Type::Unsigned(bits).extend(a),
        },
        Permute(mode) => permute(mode, b << 32 | unsigned(a), c),
        Dot { terms, first_byte, is_b_signed } => (0..terms).fold(c, |sum, term| {
            let part = |is_signed, bits, value: u64| {
                if is_signed { Type::Signed(bits) } else { Type::Unsigned(bits) }.extend(value)
            };
            let left = part(ty.is_signed(), 32 / terms, a >> (32 / terms * term));
            let right = part(is_b_signed, 8, b >> (8 * (first_byte + term)));
            sum.wrapping_add(left.wrapping_mul(right))
        }),
        Concatenate => unsigned(a) | b << width,
        IncrementWrapping if x >= y => 0,
        IncrementWrapping => a.wrapping_add(1),
        DecrementWrapping if x == 0 || x > y => b,
        DecrementWrapping => a.wrapping_sub(1),
        CompareExchange if x == y => c,
        CompareExchange => a,
    }
}

fn find_nth(mask: u32, base: u32, offset: i32) -> Option<u32> {
    let is_set = |bit: &u32| mask >> bit & 1 != 0;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    }
}

fn permute(mode: Permutation, bytes: u64, control: u64) -> u64 {
    let choice = control & 3;
    (0..4).fold(0, |all, place| {
        let selector = match mode {
            Permutation::General => control >> (4 * place) & 15,
            Permutation::Forward => choice + place,
            Permutation::Backward => (8 + choice - place) & 7,
            Permutation::Replicate8 => choice,
            Permutation::ClampLeft => place.max(choice),
            Permutation::ClampRight => place.min(choice),
            Permutation::Replicate16 => (choice & 1) * 2 + (place & 1),
        };
        let byte = (bytes >> (8 * (selector & 7))) as u8;
        // The top bit of a selector asks for the byte's sign instead.
        let byte = if selector & 8 != 0 { (byte as i8 >> 7) as u8 } else { byte };
        all | u64::from(byte) << (8 * place)
    })
}
