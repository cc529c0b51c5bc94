//! Rewriting pointers when the blocks of a launch lie at other addresses.
#![forbid(unsafe_code)]

use std::borrow::Cow;

use crate::description::IMAGE;
use crate::{Description, memory};

/// From one placement of a launch's blocks and image to another.
pub(crate) struct Moves {
    /// Of each block, where it comes from and how far it moves.
    starts: Vec<usize>,
    shifts: Vec<usize>,
    image_shift: usize,
    /// The start, end and shift of each block, in order, and of the image.
    ranges: Vec<[usize; 3]>,
    image: [usize; 2],
}

/// Where the blocks are, and how far the image is from where it was recorded.
pub(crate) struct Places {
    pub blocks: Vec<usize>,
    pub image_shift: usize,
}

impl Places {
    pub fn as_recorded(description: &Description) -> Self {
        Self {
            blocks: description.blocks.iter().map(|block| block.address).collect(),
            image_shift: 0,
        }
    }
}

impl Moves {
    pub fn new(description: &Description, from: &Places, to: &Places) -> Self {
        let pairs = from.blocks.iter().zip(&to.blocks);
        let shifts: Vec<_> = pairs.map(|(from, to)| to.wrapping_sub(*from)).collect();
        let range = |at: usize| {
            [from.blocks[at], from.blocks[at] + description.blocks[at].bytes, shifts[at]]
        };
        let mut ranges: Vec<_> = (0..shifts.len()).map(range).collect();
        ranges.sort_unstable();
        Self {
            starts: from.blocks.clone(),
            shifts,
            image_shift: to.image_shift.wrapping_sub(from.image_shift),
            ranges,
            image: description.image_span.map(|edge| edge.wrapping_add(from.image_shift)),
        }
    }

    /// The new value of a word whose target is known.
    pub fn carry(&self, [word, target]: [usize; 2]) -> usize {
        let fixed = if target == IMAGE { self.image_shift } else { 0 };
        word.wrapping_add(self.shifts.get(target).copied().unwrap_or(fixed))
    }

    /// The new value of a word that a kernel wrote, which may be anything.
    fn guess(&self, word: usize) -> usize {
        let before = self.ranges.partition_point(|&[start, ..]| start <= word).checked_sub(1);
        let block = before.map(|at| self.ranges[at]).filter(|&[_, end, _]| word <= end);
        let image = (self.image[0]..self.image[1]).contains(&word).then_some(self.image_shift);
        word.wrapping_add(block.map(|[.., shift]| shift).or(image).unwrap_or(0))
    }

    /// A block's contents before the launch, as they would be in the new placement.
    pub fn input<'a>(&self, pointers: &[[usize; 2]], input: &'a [u8]) -> Cow<'a, [u8]> {
        let mut moved = Cow::Borrowed(input);
        for &[offset, target] in pointers.iter().filter(|&&[_, to]| self.carry([0, to]) != 0) {
            let word = self.carry([memory::word_at(input, offset), target]);
            memory::set_word(moved.to_mut(), offset, word);
        }
        moved
    }

    /// Likewise for its contents after the launch. `input` is as in the old placement.
    pub fn output(&self, block: usize, pointers: &[[usize; 2]], input: &[u8], output: &mut [u8]) {
        let kept = |&&[at, _]: &&[usize; 2]| input[at..at + 8] == output[at..at + 8];
        let kept: Vec<_> = pointers.iter().filter(kept).collect();
        if input != output {
            let written = memory::words(self.starts[block], output).filter(|&(at, word)| {
                word != memory::word_at(input, at) && self.guess(word) != word
            });
            for (at, word) in written.collect::<Vec<_>>() {
                memory::set_word(output, at, self.guess(word));
            }
        }
        for &[at, target] in kept {
            memory::set_word(output, at, self.carry([memory::word_at(input, at), target]));
        }
    }
}
