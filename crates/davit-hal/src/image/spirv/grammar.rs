//! The operands of the instructions that kernels use, and the check of every id against them.

use super::codes::op;

/// One letter for each operand: `t` a type, `r` the id that the instruction defines, `i` any id, and
/// `l` a literal. After them, `*` allows any number of ids, and `?` anything.
fn operands_of(opcode: u32) -> Option<&'static [u8]> {
    Some(match opcode {
        9 | 13 | 18 | 40 | 47 | 53 | 58 | 76 | 85 | 108 | 125 | 153 | 192 | 193 | 206 | 216
        | 217 | 222 | 223 | 226 | 243 | 244 | 258 | 272 | 273 | 289 | 290 => return None,
        367..=399 | 404..=4159 | 8192.. => return None,

        // Debug information, modes and decorations.
        5 | 6 | 16 | 71 | 72 => b"il?",
        7 | 11 => b"rl?",
        8 => b"ill",
        14 => b"ll",
        15 => b"lil?",
        17 => b"l",
        74 => b"i*",
        // Types. A pointer's may be used before it is defined.
        19 | 20 | 73 | 248 => b"r",
        21 => b"rll",
        22 => b"rl?",
        23 => b"rtl",
        28 => b"rii",
        30 => b"r*",
        32 => b"rli",
        33 => b"ri*",
        39 => b"il",
        // Constants and functions.
        1 | 41 | 42 | 46 | 48 | 49 | 55 => b"tr",
        43 | 50 | 52 => b"trl?",
        44 | 51 | 80 => b"tr*",
        54 => b"trlt",
        12 => b"tril?",
        57 | 65..=67 | 70 | 245 => b"tri*",
        // Memory and composites.
        59 => b"trl*",
        61 | 81 => b"tri?",
        62 | 63 => b"ii?",
        64 => b"iii?",
        79 | 82 => b"trii?",
        // Conversions, arithmetic, comparisons and bits.
        83 | 109..=122 | 124 | 126 | 127 | 154..=160 | 168 | 200 | 204 | 205 => b"tri",
        77 | 128..=152 | 161..=167 | 170..=191 | 194..=199 | 401..=403 => b"trii",
        78 | 169 | 202 | 203 => b"triii",
        // Barriers and atomics.
        224 => b"iii",
        225 => b"ii",
        227 | 232 | 233 => b"triii",
        228 => b"iiii",
        229 | 234..=242 => b"triiii",
        230 | 231 => b"triiiiii",
        // Control flow.
        56 | 253 | 255 | 317 => b"",
        246 | 250 | 251 => b"ii?",
        247 | 256 | 257 => b"il",
        249 | 254 => b"i",
        _ => UNCHECKED,
    })
}

const UNCHECKED: &[u8] = b"?";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Id {
    Unseen,
    Used,
    /// Where an instruction that is not checked would have its result.
    PerhapsDefined,
    Type,
    Value,
}

pub(super) struct Ids(Vec<Id>);

impl Ids {
    pub(super) fn new(bound: u32) -> Self {
        Self(vec![Id::Unseen; bound as usize])
    }

    /// `None` if there is no such instruction, or its operands are not what it takes.
    pub(super) fn check(&mut self, opcode: u32, operands: &[u32]) -> Option<()> {
        let shape = operands_of(opcode)?;
        if shape == UNCHECKED {
            for &word in operands.iter().take(2) {
                if let Some(id @ (Id::Unseen | Id::Used)) = self.0.get_mut(word as usize) {
                    *id = Id::PerhapsDefined;
                }
            }
        }
        let (fixed, rest) = match shape.split_last() {
            Some((b'*', fixed)) => (fixed, Some(b'i')),
            Some((b'?', fixed)) => (fixed, Some(b'l')),
            _ => (shape, None),
        };
        operands.get(..fixed.len())?;
        for (index, &word) in operands.iter().enumerate() {
            let letter = fixed.get(index).copied().or(rest)?;
            if letter == b'l' {
                continue;
            }
            let id = self.0.get_mut(word as usize).filter(|_| word != 0)?;
            *id = match (letter, *id) {
                (b'r', Id::Type | Id::Value) | (b't', Id::Unseen | Id::Used | Id::Value) => {
                    return None;
                }
                (b'r', _) if op::TYPES.contains(&opcode) => Id::Type,
                (b'r', _) => Id::Value,
                (_, Id::Unseen) => Id::Used,
                (_, known) => known,
            };
        }
        Some(())
    }

    /// An id that is used and never defined.
    pub(super) fn undefined(&self) -> Option<usize> {
        self.0.iter().position(|id| *id == Id::Used)
    }
}
