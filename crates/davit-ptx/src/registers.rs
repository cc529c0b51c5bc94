//! Where a warp's registers are kept.
//!
//! A register is a *row*: its values in all 32 lanes, side by side. A predicate is one word with a
//! bit for each lane. Literals are rows too, in a bank of the function's, so that an instruction
//! treats all its operands alike.

use crate::types::Type;

pub const LANES: usize = 32;

/// A set of lanes, one bit for each.
pub type Mask = u32;

/// The lanes of a mask, in rising order.
#[inline]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes that hold a value.
#[inline]
pub fn lanes_with(values: &[u64; LANES], value: u64) -> Mask {
    (0..LANES).fold(0, |all, lane| all | Mask::from(values[lane] == value) << lane)
}

/// Copies the lanes of `mask`, in a form that compiles to vector code.
#[inline(always)]
pub fn blend<T: Copy>(to: &mut [T; LANES], from: &[T; LANES], mask: Mask) {
    if mask == Mask::MAX {
        *to = *from;
    } else if mask.is_power_of_two() {
        let lane = mask.trailing_zeros() as usize % LANES;
        to[lane] = from[lane];
    } else {
        for lane in 0..LANES {
            to[lane] = std::hint::select_unpredictable(mask & 1 << lane != 0, from[lane], to[lane]);
        }
    }
}

/// The unit in which registers are allocated: one narrow row, or half of a wide one.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Chunk(pub [u32; LANES]);

impl Chunk {
    pub const ZERO: Self = Self([0; LANES]);
    pub const BYTES: u32 = size_of::<Self>() as u32;
}

/// How a register is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// 32 bits for each lane. Above the width of a smaller type, the bits mean nothing.
    Narrow,
    Wide,
    Predicate,
}

impl Class {
    pub fn of(ty: Type) -> Self {
        match ty.bits() {
            1 => Self::Predicate,
            64 => Self::Wide,
            _ => Self::Narrow,
        }
    }
}

/// A register or a literal: its offset in bytes, with its bank and class in the low three bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand(u32);

impl Operand {
    /// Offsets are multiples of this.
    pub const ALIGN: u32 = 8;
    /// Every bank of literals begins with a wide row of zeros. It stands in for absent operands.
    pub const ZERO: Self = Self::new(0, Class::Wide, true);
    pub const FALSE: Self = Self::new(0, Class::Predicate, true);

    pub const fn new(offset: u32, class: Class, is_literal: bool) -> Self {
        Self(offset | (class as u32) << 1 | is_literal as u32)
    }

    /// The position of its first chunk in its bank.
    pub fn chunk(self) -> usize {
        (self.0 / Chunk::BYTES) as usize
    }

    #[inline(always)]
    pub fn is_literal(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub fn class(self) -> Class {
        match self.0 >> 1 & 3 {
            0 => Class::Narrow,
            1 => Class::Wide,
            _ => Class::Predicate,
        }
    }
}

/// The registers of one frame, and the literals of its function.
#[derive(Clone, Copy)]
pub struct Registers {
    registers: *mut u8,
    literals: *mut u8,
}

impl Registers {
    /// # Safety
    /// While the result is used, both banks stay in place and are used through no reference. It is
    /// used only with operands that lie inside them, aligned as their class needs.
    #[inline(always)]
    pub unsafe fn new(registers: *mut Chunk, literals: &[Chunk]) -> Self {
        Self { registers: registers.cast(), literals: literals.as_ptr().cast_mut().cast() }
    }

    /// The row of an operand, which may be written only if it is no literal.
    #[inline(always)]
    pub fn row(self, operand: Operand) -> *mut u8 {
        let bank =
            std::hint::select_unpredictable(operand.is_literal(), self.literals, self.registers);
        bank.wrapping_add((operand.0 & !(Operand::ALIGN - 1)) as usize)
    }

    /// The row of a result. It is never in the bank of literals.
    #[inline(always)]
    pub fn result_row(self, operand: Operand) -> *mut u8 {
        debug_assert!(!operand.is_literal());
        self.registers.wrapping_add((operand.0 & !(Operand::ALIGN - 1)) as usize)
    }

    #[inline(always)]
    pub fn predicate(self, operand: Operand) -> Mask {
        // SAFETY: every operand has at least one word, by the contract of `new`.
        unsafe { *self.row(operand).cast() }
    }

    #[inline(always)]
    pub fn set_predicate(self, operand: Operand, value: Mask, mask: Mask) {
        let word = self.result_row(operand).cast::<Mask>();
        // SAFETY: every operand has at least one word, by the contract of `new`.
        unsafe { *word = *word & !mask | value & mask };
    }

    #[inline(always)]
    pub fn get(self, operand: Operand, lane: usize) -> u64 {
        let (row, lane) = (self.row(operand), lane % LANES);
        // SAFETY: the row has the size of its class, by the contract of `new`.
        unsafe {
            match operand.class() {
                Class::Narrow => (*row.cast::<u32>().add(lane)).into(),
                Class::Wide => *row.cast::<u64>().add(lane),
                Class::Predicate => (*row.cast::<Mask>() >> lane & 1).into(),
            }
        }
    }

    #[inline(always)]
    pub fn set(self, operand: Operand, lane: usize, value: u64) {
        let (row, lane) = (self.result_row(operand), lane % LANES);
        // SAFETY: the row has the size of its class, by the contract of `new`.
        unsafe {
            match operand.class() {
                Class::Narrow => *row.cast::<u32>().add(lane) = value as u32,
                Class::Wide => *row.cast::<u64>().add(lane) = value,
                Class::Predicate => self.set_predicate(operand, (value as Mask) << lane, 1 << lane),
            }
        }
    }

    /// Copies some lanes from a row of the operand's class.
    #[inline(always)]
    pub fn set_row(self, operand: Operand, from: &[Chunk; 2], mask: Mask) {
        let row = self.result_row(operand);
        // SAFETY: the row has the size of its class, and no reference, by the contract of `new`.
        // Two chunks are as large as any row.
        unsafe {
            match operand.class() {
                Class::Narrow => blend(&mut *row.cast(), &from[0].0, mask),
                Class::Wide => blend::<u64>(&mut *row.cast(), &*from.as_ptr().cast(), mask),
                Class::Predicate => self.set_predicate(operand, from[0].0[0], mask),
            }
        }
    }

    /// The values of all lanes.
    #[inline(always)]
    pub fn get_all(self, operand: Operand) -> [u64; LANES] {
        let row = self.row(operand);
        // SAFETY: the row has the size of its class, by the contract of `new`.
        unsafe {
            match operand.class() {
                Class::Narrow => each(|lane| (*row.cast::<u32>().add(lane)).into()),
                Class::Wide => *row.cast(),
                Class::Predicate => each(|lane| (*row.cast::<Mask>() >> lane & 1).into()),
            }
        }
    }

    #[inline(always)]
    pub fn set_all(self, operand: Operand, values: &[u64; LANES], mask: Mask) {
        let row = self.result_row(operand);
        // SAFETY: the row has the size of its class, and no reference, by the contract of `new`.
        unsafe {
            match operand.class() {
                Class::Narrow => blend(&mut *row.cast(), &each(|it| values[it] as u32), mask),
                Class::Wide => blend(&mut *row.cast(), values, mask),
                Class::Predicate => lanes(mask).for_each(|it| self.set(operand, it, values[it])),
            }
        }
    }
}

impl Type {
    /// [`Type::extend`] for each lane.
    #[inline(always)]
    pub fn extend_all(self, values: &[u64; LANES]) -> [u64; LANES] {
        let (kept, sign) =
            (u64::MAX >> (64 - self.bits()), u64::from(self.is_signed()) << (self.bits() - 1));
        each(|lane| (values[lane] & kept ^ sign).wrapping_sub(sign))
    }
}

/// A value for each lane. Unlike `array::from_fn` it is always inlined, so that it is compiled
/// with its caller's vector instructions.
#[inline(always)]
pub fn each<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> [T; LANES] {
    let mut row = [T::default(); LANES];
    for (lane, slot) in row.iter_mut().enumerate() {
        *slot = value(lane);
    }
    row
}
