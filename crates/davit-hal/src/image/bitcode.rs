//! What LLVM bitcode says of itself: the release that wrote it, and the target that it is for.
//!
//! Only the first records of the bitstream are read. The `llvm-bitcode` crate was passed over, as it
//! decodes the whole module, and this runs for every platform as a program starts.

use super::elf::damaged;
use crate::Result;

const MODULE_BLOCK: u64 = 8;
const ATTRIBUTES_BLOCK: u64 = 10;
const IDENTIFICATION_BLOCK: u64 = 13;
const PRODUCER_RECORD: u64 = 1;
const TRIPLE_RECORD: u64 = 2;
/// Far more than LLVM defines, and few enough that no record costs much more than its bits.
const MAX_OPERANDS: u64 = 64;

/// The GPUs for which davit has bitcode compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Nvptx,
    Amdgcn,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Bitcode {
    /// The major version of LLVM.
    pub(crate) release: Option<u32>,
    pub(crate) triple: String,
    /// The `target-cpu` of its functions.
    pub(crate) processor: Option<String>,
    /// The version of PTX that it was built for, such as 88.
    pub(crate) ptx_version: Option<u32>,
}

impl Bitcode {
    pub(crate) fn read(image: &[u8]) -> Result<Self> {
        let (mut found, mut bits) = (Self::default(), Bits { bytes: image, position: 32 });
        found.block(&mut bits, None, 2).ok_or_else(|| damaged("its bitcode names no target"))?;
        Ok(found)
    }

    pub(crate) fn target(&self) -> Option<Target> {
        match self.triple.split('-').next()? {
            "nvptx64" => Some(Target::Nvptx),
            "amdgcn" => Some(Target::Amdgcn),
            _ => None,
        }
    }

    /// Reads a block to its end, or to the triple, which comes after the rest that is wanted.
    fn block(&mut self, bits: &mut Bits<'_>, id: Option<u64>, width: u64) -> Option<()> {
        let (mut abbreviations, mut record) = (Vec::new(), Vec::new());
        while self.triple.is_empty() {
            record.clear();
            match bits.fixed(width)? {
                0 => return id.map(|_| bits.align()),
                1 => {
                    let (inner, width) = (bits.variable(8)?, bits.variable(4)?);
                    bits.align();
                    let words = bits.fixed(32)?;
                    match (id, inner) {
                        (None, IDENTIFICATION_BLOCK | MODULE_BLOCK)
                        | (Some(MODULE_BLOCK), ATTRIBUTES_BLOCK) => {
                            self.block(bits, Some(inner), width)?;
                        }
                        _ => bits.position += words * 32,
                    }
                }
                2 => abbreviations.push(bits.abbreviation()?),
                3 => bits.record(
                    &[Operand::Variable(6), Operand::Array, Operand::Variable(6)],
                    &mut record,
                )?,
                number => bits.record(abbreviations.get(number as usize - 4)?, &mut record)?,
            }
            if let Some((&code, values)) = record.split_first() {
                self.note(id?, code, values);
            }
        }
        Some(())
    }

    fn note(&mut self, block: u64, code: u64, values: &[u64]) {
        let text = || String::from_iter(values.iter().map(|&value| char::from(value as u8)));
        // These become arguments of a command, and parts of messages.
        let is_name = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        match (block, code) {
            (IDENTIFICATION_BLOCK, PRODUCER_RECORD) => {
                let text = text();
                let version = text.strip_prefix("LLVM").and_then(|it| it.split('.').next());
                self.release = version.and_then(|major| major.parse().ok());
            }
            (MODULE_BLOCK, TRIPLE_RECORD) if is_name(&text()) => self.triple = text(),
            (ATTRIBUTES_BLOCK, _) => {
                let text = text();
                let value = |key| text.split_once(key).and_then(|it| it.1.split('\0').next());
                let processor = value("target-cpu\0").filter(|it| !it.is_empty() && is_name(it));
                self.processor = self.processor.take().or(processor.map(String::from));
                let features = value("target-features\0").unwrap_or_default().split(',');
                let versions = features.filter_map(|it| it.strip_prefix("+ptx")?.parse().ok());
                self.ptx_version = versions.chain(self.ptx_version).max();
            }
            _ => {}
        }
    }
}

/// The GPUs that an image is for, if it is bitcode.
pub(crate) fn target_of(image: &[u8]) -> Option<Target> {
    (super::Format::of(image) == super::Format::Bitcode)
        .then(|| Bitcode::read(image).ok()?.target())?
}

/// How one value of a record is stored.
#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    /// A count, and then that many of the next operand.
    Array,
    SixBitCharacter,
    Blob,
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl Bits<'_> {
    fn fixed(&mut self, width: u64) -> Option<u64> {
        let rest = self.bytes.get((self.position / 8) as usize..).filter(|_| width <= 32)?;
        let shift = self.position % 8;
        let bytes = rest.get(..(shift + width).div_ceil(8) as usize)?;
        self.position += width;
        let word = bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        Some(word >> shift & ((1 << width) - 1))
    }

    /// The top bit of each chunk says that another follows.
    fn variable(&mut self, width: u64) -> Option<u64> {
        let (step, mut value) = (width.checked_sub(1).filter(|it| (1..32).contains(it))?, 0);
        for shift in (0..64).step_by(step as usize) {
            let chunk = self.fixed(width)?;
            value |= (chunk & ((1 << step) - 1)) << shift;
            if chunk >> step == 0 {
                return Some(value);
            }
        }
        None
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn abbreviation(&mut self) -> Option<Vec<Operand>> {
        let count = self.variable(5).filter(|&count| count <= MAX_OPERANDS)?;
        let operand = |_| {
            if self.fixed(1)? == 1 {
                return self.variable(8).map(Operand::Literal);
            }
            match self.fixed(3)? {
                encoding @ (1 | 2) => Some(match self.variable(5)? {
                    0 => Operand::Literal(0),
                    width if encoding == 1 => Operand::Fixed(width),
                    width => Operand::Variable(width),
                }),
                3 => Some(Operand::Array),
                4 => Some(Operand::SixBitCharacter),
                5 => Some(Operand::Blob),
                _ => None,
            }
        };
        (0..count).map(operand).collect()
    }

    /// A value that takes at least one bit.
    fn scalar(&mut self, operand: Operand) -> Option<u64> {
        const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match operand {
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::SixBitCharacter => Some(ALPHABET[self.fixed(6)? as usize].into()),
            _ => None,
        }
    }

    fn record(&mut self, operands: &[Operand], values: &mut Vec<u64>) -> Option<()> {
        let mut operands = operands.iter().copied();
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Literal(value) => values.push(value),
                Operand::Array => {
                    let element = operands.next()?;
                    for _ in 0..self.variable(6)? {
                        values.push(self.scalar(element)?);
                    }
                }
                Operand::Blob => {
                    let bytes = u32::try_from(self.variable(6)?).ok()?;
                    self.align();
                    self.position += u64::from(bytes) * 8;
                    self.align();
                }
                _ => values.push(self.scalar(operand)?),
            }
        }
        Some(())
    }
}
