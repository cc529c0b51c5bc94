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

    /// The bytes from the base to the first element. `expression` is the item's source text. The
    /// error is a guess, for when that has a step that matters and is no literal.
    pub fn offset(&self, expression: Option<&str>) -> Result<usize, usize> {
        let Some((innermost, outer)) =
            self.dimensions.split_last().filter(|_| !self.offsets_are_bytes)
        else {
            return Ok(self.dimensions.iter().fold(0, |sum, it| it.offset.wrapping_add(sum)));
        };
        let steps = steps(expression.filter(|_| !outer.is_empty()).unwrap_or_default());
        let mut is_guess = false;
        let outer_offsets = outer.iter().rev().enumerate().map(|(inwards, record)| {
            let step = steps.iter().rev().nth(inwards + 1).copied().unwrap_or(Some(1));
            is_guess |= step.is_none() && record.offset != 0;
            record.offset.wrapping_mul(record.stride / step.unwrap_or(1))
        });
        let offset = outer_offsets
            .fold(innermost.offset.wrapping_mul(self.element_bytes), usize::wrapping_add);
        if is_guess { Err(offset) } else { Ok(offset) }
    }
}

/// The step of each subscript of an expression such as `m[1:2:2][i]`; `None` if it is no literal.
fn steps(expression: &str) -> Vec<Option<usize>> {
    let (mut steps, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    // Of the subscript's own colons, and not those of `c ? a : b` or `space::name`.
    let (mut colons, mut conditions) = (0, 0);
    let is_scope = |at: usize| {
        let name = expression.get(at..).and_then(|rest| rest.strip_prefix("::"));
        name.is_some_and(|name| name.starts_with(|it: char| it.is_alphabetic() || it == '_'))
    };
    for (at, mark) in expression.char_indices() {
        match (mark, depth) {
            ('[', 0) => (depth, colons, conditions) = (1, 0, 0),
            ('[' | '(', 1..) => depth += 1,
            (']', 1) => {
                steps.push(if colons < 2 { Some(1) } else { literal(&expression[start..at]) });
                depth = 0;
            }
            (']' | ')', 2..) => depth -= 1,
            ('?', 1) => conditions += 1,
            (':', 1) if is_scope(at) || is_scope(at - 1) => {}
            (':', 1) if conditions > 0 => conditions -= 1,
            (':', 1) => (colons, start) = (colons + 1, at + 1),
            _ => {}
        }
    }
    steps
}

/// clang prints a literal in decimal, with the suffix of its type.
fn literal(step: &str) -> Option<usize> {
    let digits = step.trim_matches([' ', '(', ')']).trim_end_matches(['u', 'U', 'l', 'L']);
    if step.trim().is_empty() { Some(1) } else { digits.parse().ok().filter(|&step| step > 0) }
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
        Some((shape.dimensions.len(), shape.offset(text).ok()?))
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
    fn only_a_subscripts_own_colons_count() {
        let plain = "m[(c ? 1 : 0):2][c ? 1 : 0:n::size][1:2:][f(a[1:2:3]):2]";
        assert_eq!(steps(plain), [Some(1); 4]);
        let stepped = "((int (*)[8])p)->m[1:c ? 3 : 2:2][1::2][n::first:2:2UL][:2:(2)]";
        assert_eq!(steps(stepped)[1..], [Some(2); 4]);
        assert_eq!(steps("m[1:2:k][1:2:(1) + (1)][1:2:0]"), [None; 3]);
        assert_eq!(
            offset_of(&[[1, 2, 64], [2, 3, 8], [0, 1, 4]], 3, false, Some("m[1:2:k][2:3:2]")),
            None
        );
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
