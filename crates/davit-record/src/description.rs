//! Everything about a recorded launch but the contents of its memory, and how that is encoded.
//!
//! One list of fields serves both directions. Its order is part of the format.
#![forbid(unsafe_code)]

use davit_omp::Convention;

/// The target of a word that points nowhere.
pub(crate) const NO_TARGET: usize = usize::MAX;
/// The target of a pointer into the image's own code or constants.
pub(crate) const IMAGE: usize = usize::MAX - 1;

/// By their numbers in the format. Number 2 was that of development snapshots of clang 23: such a
/// recording opens, but cannot be replayed.
pub(crate) const CONVENTIONS: [Option<Convention>; 4] = [
    Some(Convention::NoEnvironment),
    Some(Convention::EnvironmentFirst),
    None,
    Some(Convention::Indirect),
];

/// A launch. Addresses are those that the device had when it was recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// The kernel's symbol.
    pub kernel: String,
    /// The construct's `file:line`; empty if it is not known.
    pub source: String,
    /// Which launch of the kernel this was, from 1.
    pub occurrence: u64,
    /// The name of the device's backend.
    pub backend: String,
    /// The device's instruction set.
    pub architecture: String,
    pub(crate) device: usize,
    /// Names the image's file, and checks it.
    pub image_checksum: u64,
    /// On a CPU, where the image began and ended, and the kernel's address in it; else zeros.
    pub(crate) image_span: [usize; 2],
    pub(crate) kernel_address: usize,
    pub(crate) convention: usize,
    /// As the program asked; 0 where it did not.
    pub teams: [u32; 3],
    /// Likewise.
    pub threads: [u32; 3],
    pub(crate) trip_count: u64,
    pub(crate) shared_bytes: u32,
    pub(crate) flags: u64,
    /// Each with its target: the position of a block, `IMAGE` or `NO_TARGET`.
    pub(crate) parameters: Vec<[usize; 2]>,
    pub(crate) callees: Vec<Callee>,
    /// The memory that the kernel can reach.
    pub blocks: Vec<Block>,
}

/// A function, or a table of virtual ones, that device code may call through its host address.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Callee {
    pub symbol: String,
    pub host_address: usize,
    /// Of a table; 0 for a function.
    pub bytes: usize,
}

/// One allocation or variable on the device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// Where it came from.
    pub kind: BlockKind,
    /// The expression that mapped it, or a global's symbol; empty if it is not known.
    pub name: String,
    pub(crate) address: usize,
    /// Its size.
    pub bytes: usize,
    /// The bytes from the start of its array to its own, as for `a[100:50]`.
    pub lead: usize,
    /// For a global on a CPU, its address less the kernel's.
    pub(crate) distance: usize,
    /// The offset and the target of each pointer in it before the launch, in order.
    pub(crate) pointers: Vec<[usize; 2]>,
}

/// Where a block came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BlockKind {
    /// A `map` clause.
    #[default]
    Mapped,
    /// `omp_target_alloc`.
    Allocated,
    /// A `private` or `firstprivate` clause.
    Private,
    /// The image.
    Global,
}

trait Codec: Sized {
    fn word(&mut self, word: &mut u64) -> Option<()>;
    fn text(&mut self, text: &mut String) -> Option<()>;

    fn number<T: Copy + TryFrom<u64> + TryInto<u64>>(&mut self, number: &mut T) -> Option<()> {
        let mut word = (*number).try_into().ok()?;
        self.word(&mut word)?;
        *number = word.try_into().ok()?;
        Some(())
    }

    fn numbers<T: Copy + TryFrom<u64> + TryInto<u64>>(&mut self, all: &mut [T]) -> Option<()> {
        all.iter_mut().try_for_each(|number| self.number(number))
    }

    /// It grows an element at a time, so a false count runs out of bytes and not of memory.
    fn list<T: Default>(
        &mut self,
        list: &mut Vec<T>,
        element: impl Fn(&mut Self, &mut T) -> Option<()>,
    ) -> Option<()> {
        let mut count = list.len();
        self.number(&mut count)?;
        (0..count).try_for_each(|index| {
            list.resize_with(list.len().max(index + 1), T::default);
            element(self, &mut list[index])
        })
    }
}

impl Codec for Vec<u8> {
    fn word(&mut self, word: &mut u64) -> Option<()> {
        self.extend(word.to_le_bytes());
        Some(())
    }

    fn text(&mut self, text: &mut String) -> Option<()> {
        self.number(&mut text.len())?;
        self.extend(text.bytes());
        Some(())
    }
}

impl Codec for &[u8] {
    fn word(&mut self, word: &mut u64) -> Option<()> {
        *word = u64::from_le_bytes(*self.split_off(..8)?.first_chunk()?);
        Some(())
    }

    fn text(&mut self, text: &mut String) -> Option<()> {
        let mut length = 0_usize;
        self.number(&mut length)?;
        *text = str::from_utf8(self.split_off(..length)?).ok()?.into();
        Some(())
    }
}

impl Description {
    fn fields(&mut self, codec: &mut impl Codec) -> Option<()> {
        const KINDS: [BlockKind; 4] =
            [BlockKind::Mapped, BlockKind::Allocated, BlockKind::Private, BlockKind::Global];
        codec.text(&mut self.kernel)?;
        codec.text(&mut self.source)?;
        codec.word(&mut self.occurrence)?;
        codec.text(&mut self.backend)?;
        codec.text(&mut self.architecture)?;
        codec.number(&mut self.device)?;
        codec.word(&mut self.image_checksum)?;
        codec.numbers(&mut self.image_span)?;
        codec.number(&mut self.kernel_address)?;
        codec.number(&mut self.convention)?;
        codec.numbers(&mut self.teams)?;
        codec.numbers(&mut self.threads)?;
        codec.word(&mut self.trip_count)?;
        codec.number(&mut self.shared_bytes)?;
        codec.word(&mut self.flags)?;
        codec.list(&mut self.parameters, |codec, pair| codec.numbers(pair))?;
        codec.list(&mut self.callees, |codec, callee| {
            codec.text(&mut callee.symbol)?;
            codec.number(&mut callee.host_address)?;
            codec.number(&mut callee.bytes)
        })?;
        codec.list(&mut self.blocks, |codec, block| {
            let mut kind = block.kind as usize;
            codec.number(&mut kind)?;
            block.kind = *KINDS.get(kind)?;
            codec.text(&mut block.name)?;
            codec.number(&mut block.address)?;
            codec.number(&mut block.bytes)?;
            codec.number(&mut block.lead)?;
            codec.number(&mut block.distance)?;
            codec.list(&mut block.pointers, |codec, pair| codec.numbers(pair))
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.clone().fields(&mut bytes).expect("every field fits a word");
        bytes
    }

    /// `None` unless it is sound.
    pub(crate) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut it = Self::default();
        it.fields(&mut bytes)?;
        (bytes.is_empty() && it.is_sound()).then_some(it)
    }

    /// Whether every size, offset and position in it can be used unchecked.
    pub(crate) fn is_sound(&self) -> bool {
        let is_target = |target: usize| target < self.blocks.len() || target >= IMAGE;
        let is_sound = |block: &Block| {
            let fits = |at: usize| at.checked_add(8).is_some_and(|end| end <= block.bytes);
            block.address.checked_add(block.bytes).is_some_and(|end| end < usize::MAX / 2)
                && block.pointers.iter().all(|&[at, target]| fits(at) && is_target(target))
                && block.pointers.is_sorted_by(|[earlier, _], [later, _]| earlier + 8 <= *later)
        };
        self.convention < CONVENTIONS.len()
            && self.parameters.iter().all(|&[_, target]| is_target(target))
            && self.blocks.iter().all(is_sound)
    }
}
