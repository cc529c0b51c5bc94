//! Strided copies of any number of dimensions, reduced to the fewest boxes that a device can copy.
#![forbid(unsafe_code)]

use davit::{Direction, StridedTransfer, Transfer};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Axis {
    count: usize,
    to_stride: usize,
    from_stride: usize,
}

/// Rows of equal length at regular distances, on both sides of a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StridedShape {
    row_bytes: usize,
    /// Innermost first. Each has a count above 1, and does not simply continue the one before.
    axes: SmallVec<[Axis; 4]>,
}

impl StridedShape {
    pub fn of_element(bytes: usize) -> Self {
        Self { row_bytes: bytes, axes: SmallVec::new() }
    }

    /// Adds the next dimension outwards.
    pub fn repeat(&mut self, count: usize, to_stride: usize, from_stride: usize) {
        let continues = |last: &Axis| {
            last.to_stride.checked_mul(last.count) == Some(to_stride)
                && last.from_stride.checked_mul(last.count) == Some(from_stride)
        };
        match self.axes.last_mut() {
            _ if count == 0 => *self = Self::of_element(0),
            _ if count == 1 || self.row_bytes == 0 => {}
            None if to_stride == self.row_bytes && from_stride == self.row_bytes => {
                self.row_bytes = self.row_bytes.saturating_mul(count);
            }
            Some(last) if continues(last) => last.count = last.count.saturating_mul(count),
            _ => self.axes.push(Axis { count, to_stride, from_stride }),
        }
    }

    /// The bytes that it moves.
    pub fn bytes(&self) -> usize {
        self.axes.iter().fold(self.row_bytes, |bytes, axis| bytes.saturating_mul(axis.count))
    }

    /// The bytes from the first to the last one written.
    pub fn to_extent(&self) -> usize {
        let reach = |axis: &Axis| (axis.count - 1).saturating_mul(axis.to_stride);
        self.axes.iter().map(reach).fold(self.row_bytes, usize::saturating_add)
    }

    pub fn boxes(
        &self,
        direction: Direction,
        to: usize,
        from: usize,
    ) -> impl Iterator<Item = StridedTransfer> {
        let flat = Axis { count: 1, to_stride: self.row_bytes, from_stride: self.row_bytes };
        let inner = [0, 1].map(|index| self.axes.get(index).copied().unwrap_or(flat));
        let outer = self.axes.get(2..).unwrap_or_default();
        let count =
            if self.row_bytes == 0 { 0 } else { outer.iter().map(|axis| axis.count).product() };
        (0..count).map(move |mut position: usize| {
            let mut row = Transfer { direction, to, from, bytes: self.row_bytes };
            for axis in outer {
                row.to += position % axis.count * axis.to_stride;
                row.from += position % axis.count * axis.from_stride;
                position /= axis.count;
            }
            StridedTransfer {
                row,
                counts: inner.map(|axis| axis.count),
                to_strides: inner.map(|axis| axis.to_stride),
                from_strides: inner.map(|axis| axis.from_stride),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn boxes_move_the_same_bytes_as_nested_loops(
            element in 1..4_usize,
            dimensions in prop::collection::vec((0..4_usize, 0..2_usize, 0..2_usize), 0..6),
        ) {
            let mut shape = StridedShape::of_element(element);
            let mut expected: Vec<_> = (0..element).map(|byte| (byte, byte)).collect();
            let (mut to_stride, mut from_stride) = (element, element);
            for (count, to_padding, from_padding) in dimensions {
                shape.repeat(count, to_stride, from_stride);
                let shifted = |i| expected.iter().map(move |(to, from)| (to + i * to_stride, from + i * from_stride));
                expected = (0..count).flat_map(shifted).collect();
                to_stride *= count + to_padding;
                from_stride *= count + from_padding;
            }
            let rows = shape.boxes(Direction::ToDevice, 0, 0).flat_map(|each| each.rows());
            let moved: Vec<_> = rows.flat_map(|row| (0..row.bytes).map(move |i| (row.to + i, row.from + i))).collect();
            prop_assert_eq!(shape.bytes(), expected.len());
            prop_assert_eq!(shape.to_extent(), expected.last().map_or(0, |(to, _)| to + 1));
            prop_assert_eq!(moved, expected);
        }
    }
}
