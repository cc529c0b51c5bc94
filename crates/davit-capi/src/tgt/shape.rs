//! The records that describe a strided item of `target update`.
//!
//! LLVM 23 gives each dimension's offset in bytes. LLVM 19 and 22 give an index, without the size
//! to multiply it by, and have further gaps that are repaired here where the facts allow.
#![forbid(unsafe_code)]

pub(super) const MAX_RECORDS: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub offset: usize,
    pub count: usize,
    /// The step, times the size of one index of this dimension.
    pub stride: usize,
}

/// The records of the dimensions, outermost first, and what the final record says.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Shape<'a> {
    pub dimensions: &'a [Record],
    pub element_bytes: usize,
    offsets_are_bytes: bool,
}

impl<'a> Shape<'a> {
    /// Reads the records as a whole description, if they can be one.
    fn of(records: &'a [Record], is_from_23: impl FnOnce() -> bool) -> Option<Self> {
        let (last, dimensions) = records.split_last()?;
        let (element_bytes, offsets_are_bytes) = match *last {
            Record { offset: 0, count: 1, stride: 1 } => (1, is_from_23()),
            Record { offset: 0, count: 1, stride } => (stride, false),
            Record { offset: 0, count, stride: 1 } => (count, true),
            _ => return None,
        };
        let mut inner_extent = element_bytes;
        for record in dimensions.iter().rev() {
            if record.stride < inner_extent || record.stride.checked_rem(element_bytes)? != 0 {
                return None;
            }
            inner_extent = record
                .count
                .saturating_sub(1)
                .checked_mul(record.stride)?
                .checked_add(inner_extent)?;
        }
        Some(Self { dimensions, element_bytes, offsets_are_bytes })
    }

    /// `size` should count the records. When the innermost length is not a constant, clang 22
    /// passes that dimension's bytes instead, and the end must be found by its looks. The
    /// subscripts in the source text bound the search; without them it may pass the end, and both
    /// readings must agree.
    pub fn find(
        first: impl Fn(usize) -> &'a [Record],
        size: usize,
        is_from_23: impl Fn() -> bool,
        expression: Option<&str>,
    ) -> Option<Self> {
        let spans_size = |shape: &Self| {
            shape
                .dimensions
                .last()
                .is_some_and(|last| last.count.checked_mul(shape.element_bytes) == Some(size))
        };
        let readings = |most_records: usize| {
            let (mut counts, read) =
                (2..=most_records, |count| Self::of(first(count), &is_from_23));
            let counted = counts.contains(&size).then(|| read(size)).flatten();
            if counted.as_ref().is_some_and(|shape| shape.offsets_are_bytes) {
                return [counted, None];
            }
            [counted, counts.find_map(|count| read(count).filter(spans_size))]
        };
        let bounded = expression.and_then(|text| {
            let found = readings(MAX_RECORDS.min(steps(text).len() + 1));
            found.into_iter().flatten().max_by_key(|shape| shape.dimensions.len())
        });
        bounded.or_else(|| match readings(MAX_RECORDS) {
            [Some(one), Some(other)] if one != other => None,
            [one, other] => one.or(other),
        })
    }

    /// The bytes from the base to the first element. `expression` is the item's source text.
    pub fn offset(&self, expression: Option<&str>) -> usize {
        let Some((innermost, outer)) =
            self.dimensions.split_last().filter(|_| !self.offsets_are_bytes)
        else {
            return self.dimensions.iter().fold(0, |sum, record| sum.wrapping_add(record.offset));
        };
        let steps = steps(expression.filter(|_| !outer.is_empty()).unwrap_or_default());
        let outer_offsets = outer.iter().rev().enumerate().map(|(inwards, record)| {
            let step = steps.iter().rev().nth(inwards + 1).copied().unwrap_or(1);
            record.offset.wrapping_mul(record.stride / step)
        });
        outer_offsets.fold(innermost.offset.wrapping_mul(self.element_bytes), usize::wrapping_add)
    }
}

/// The step of each subscript of an expression such as `m[1:2:2][i]`; 1 unless it is a literal.
fn steps(expression: &str) -> Vec<usize> {
    let (mut steps, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    for (at, bracket) in expression.match_indices(['[', ']']) {
        if bracket == "[" {
            start = if depth == 0 { at + 1 } else { start };
            depth += 1;
        } else if depth > 0 {
            depth -= 1;
            if depth == 0 {
                let step =
                    expression[start..at].split(':').nth(2).and_then(|s| s.trim().parse().ok());
                steps.push(step.filter(|&step| step > 0).unwrap_or(1));
            }
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offset_of(
        records: &[[usize; 3]],
        size: usize,
        is_from_23: bool,
        text: Option<&str>,
    ) -> Option<(usize, usize)> {
        let mut records: Vec<_> = records
            .iter()
            .map(|&[offset, count, stride]| Record { offset, count, stride })
            .collect();
        records.resize(MAX_RECORDS, Record { offset: 7, count: 7, stride: 7 });
        let shape = Shape::find(|count| &records[..count], size, || is_from_23, text)?;
        Some((shape.dimensions.len(), shape.offset(text)))
    }

    #[test]
    fn both_encodings_give_the_first_element() {
        assert_eq!(offset_of(&[[2, 3, 16], [0, 1, 8]], 2, false, None), Some((1, 16)));
        assert_eq!(offset_of(&[[16, 3, 16], [0, 8, 1]], 2, false, None), Some((1, 16)));
        assert_eq!(offset_of(&[[8, 2, 8], [1, 2, 2], [0, 1, 1]], 3, true, None), Some((2, 9)));
        assert_eq!(offset_of(&[[1, 2, 8], [1, 2, 2], [0, 1, 1]], 3, false, None), Some((2, 9)));
    }

    #[test]
    fn an_outer_step_is_taken_from_the_source_text() {
        let records = [[1, 2, 64], [2, 3, 8], [0, 1, 4]];
        assert_eq!(offset_of(&records, 3, false, Some("s[k[0]].m[1:2:2][2:3:2]")), Some((2, 40)));
    }

    #[test]
    fn the_end_is_found_when_the_size_is_in_bytes() {
        assert_eq!(offset_of(&[[1, 3, 8], [0, 1, 4]], 12, false, None), Some((1, 4)));
        // Two bytes of the third dimension, or two records?
        let either = [[1, 2, 24], [0, 1, 8], [0, 1, 2], [0, 1, 2]];
        assert_eq!(
            offset_of(&either, 2, false, Some("m[1:2][0:1][0:n]")).map(|found| found.1),
            Some(24)
        );
        assert_eq!(offset_of(&either, 2, false, None), None);
        // Another item's records follow, and would make the size a plausible count.
        assert_eq!(
            offset_of(&[[1, 1, 8], [0, 1, 4], [1, 3, 8], [0, 1, 4]], 4, false, None),
            Some((1, 4))
        );
        assert_eq!(offset_of(&[[1, 3, 8], [5, 1, 4]], 12, false, None), None);
    }
}
