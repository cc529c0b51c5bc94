//! PTX's fundamental types and state spaces.

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    BF16,
    F32,
    F64,
}

impl Format {
    pub fn bits(self) -> u32 {
        match self {
            Self::F16 | Self::BF16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }
}

/// A type suffix, such as `.u32`. Integers carry their number of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    /// `.u` and `.b` types, which behave alike.
    Unsigned(u8),
    Signed(u8),
    Float(Format),
    /// Two 16-bit floats in 32 bits.
    Pair(Format),
}

pub const S32: Type = Type::Signed(32);
pub const U32: Type = Type::Unsigned(32);
pub const U64: Type = Type::Unsigned(64);

impl Type {
    /// The type of that name, given without its dot.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Predicate,
            "b8" | "u8" => Self::Unsigned(8),
            "b16" | "u16" => Self::Unsigned(16),
            "b32" | "u32" => U32,
            "b64" | "u64" => U64,
            "s8" => Self::Signed(8),
            "s16" => Self::Signed(16),
            "s32" => Self::Signed(32),
            "s64" => Self::Signed(64),
            "f16" => Self::Float(Format::F16),
            "bf16" => Self::Float(Format::BF16),
            "f32" => Self::Float(Format::F32),
            "f64" => Self::Float(Format::F64),
            "f16x2" => Self::Pair(Format::F16),
            "bf16x2" => Self::Pair(Format::BF16),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Unsigned(bits) | Self::Signed(bits) => bits.into(),
            Self::Float(format) => format.bits(),
            Self::Pair(_) => 32,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_))
    }

    /// The low bits of `value`, extended to 64 by the type's sign.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let unused = 64 - self.bits();
        if self.is_signed() {
            ((value << unused) as i64 >> unused) as u64
        } else {
            value << unused >> unused
        }
    }

    /// The number that the low bits of `value` stand for in an integer type.
    #[inline]
    pub fn number(self, value: u64) -> i128 {
        let value = self.extend(value);
        if self.is_signed() { (value as i64).into() } else { value.into() }
    }

    /// The nearest number that an integer type holds, extended to 64 bits.
    pub fn saturate(self, number: i128) -> u64 {
        let limit = 1i128 << (self.bits() - u32::from(self.is_signed()));
        number.clamp(if self.is_signed() { -limit } else { 0 }, limit - 1) as u64
    }
}

/// Where a variable is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl StateSpace {
    /// The space of that name, given without its dot.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "reg" => Self::Register,
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }
}
