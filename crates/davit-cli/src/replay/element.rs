//! The types of a block's elements, and a guess at them where nothing tells.

/// What a few bytes stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Scalar {
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// A run of scalars within an element.
#[derive(Clone)]
pub struct Field {
    /// Such as `.position.x`; empty if the element is a scalar.
    pub name: String,
    pub offset: usize,
    pub scalar: Scalar,
    pub count: usize,
}

pub struct Element {
    pub bytes: usize,
    pub fields: Vec<Field>,
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn bits(self, bytes: &[u8]) -> u64 {
        bytes[..self.bytes()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    /// `None` for an integer.
    pub fn float(self, bytes: &[u8]) -> Option<f64> {
        match self {
            Self::F32 => Some(f32::from_bits(self.bits(bytes) as u32).into()),
            Self::F64 => Some(f64::from_bits(self.bits(bytes))),
            _ => None,
        }
    }

    pub fn show(self, bytes: &[u8]) -> String {
        let (bits, unused) = (self.bits(bytes), 64 - 8 * self.bytes());
        match self {
            Self::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            Self::F64 => format!("{:?}", f64::from_bits(bits)),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                ((bits << unused) as i64 >> unused).to_string()
            }
            _ => bits.to_string(),
        }
    }

    /// Real numbers have moderate exponents, which integers and halves of doubles seldom mimic.
    pub fn guess(contents: &[u8]) -> Self {
        const SAMPLES: usize = 4096;
        if !contents.len().is_multiple_of(4) {
            return Self::U8;
        }
        let pairs = contents.chunks(8).filter(|pair| pair.iter().any(|&byte| byte != 0));
        let pairs: Vec<_> = pairs.take(SAMPLES).collect();
        let most = |test: &dyn Fn(&[u8]) -> bool| {
            10 * pairs.iter().filter(|pair| test(pair)).count() >= 9 * pairs.len()
        };
        let is_moderate = |scalar: Self, bytes: &[u8], limit: f64| {
            scalar
                .float(bytes)
                .is_some_and(|it| it == 0.0 || (1.0 / limit..limit).contains(&it.abs()))
        };
        let is_wide = contents.len().is_multiple_of(8);
        let has_low_halves = pairs.iter().any(|pair| pair[..3] != [0; 3])
            || 2 * pairs.iter().filter(|pair| pair[..4] != [0; 4]).count() > pairs.len();
        let are_floats =
            most(&|pair| pair.chunks(4).all(|half| is_moderate(Self::F32, half, 1e12)));
        if are_floats && (has_low_halves || !is_wide) {
            Self::F32
        } else if is_wide && most(&|pair| is_moderate(Self::F64, pair, 1e100)) {
            Self::F64
        } else if is_wide && pairs.iter().all(|pair| pair[4..] == [0; 4] || pair[4..] == [255; 4]) {
            Self::I64
        } else {
            Self::I32
        }
    }
}

impl From<Scalar> for Element {
    fn from(scalar: Scalar) -> Self {
        let field = Field { name: String::new(), offset: 0, scalar, count: 1 };
        Self { bytes: scalar.bytes(), fields: vec![field] }
    }
}

impl Element {
    /// The field that holds a byte of an element, and the position of the scalar in it.
    pub fn field_at(&self, offset: usize) -> Option<(&Field, usize)> {
        self.fields.iter().find_map(|field| {
            let position = offset.checked_sub(field.offset)? / field.scalar.bytes();
            (position < field.count).then_some((field, position))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_arrays_are_recognized() {
        fn guess<const N: usize>(element: impl Fn(i32) -> [u8; N]) -> Scalar {
            Scalar::guess(&(0..100).flat_map(element).collect::<Vec<_>>())
        }
        assert_eq!(guess(|i| f64::from(i).to_le_bytes()), Scalar::F64);
        assert_eq!(guess(|i| f64::from(i).sin().to_le_bytes()), Scalar::F64);
        assert_eq!(guess(|i| (i as f32).to_le_bytes()), Scalar::F32);
        assert_eq!(guess(|i| (i as f32).sin().to_le_bytes()), Scalar::F32);
        assert_eq!(guess(|i| (i - 50).to_le_bytes()), Scalar::I32);
        assert_eq!(guess(|i| i64::from(i - 50).to_le_bytes()), Scalar::I64);
    }
}
