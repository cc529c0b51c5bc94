//! The records that describe a strided item of `target update`.
//!
//! LLVM 23 gives each dimension's offset in bytes. LLVM 19 and 22 give an index, without the size
//! to multiply it by, and have further gaps that are repaired here where the facts allow.
#![forbid(unsafe_code)]

use super::subscripts::Subscripts;

pub(super) const MAX_RECORDS: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    pub offset: usize,
    pub count: usize,
    /// The step, times the size of one index of this dimension.
    pub stride: usize,
}

impl Record {
    /// The size of an element, if this can be the final record.
    fn element_bytes(self) -> Option<usize> {
        match self {
            Self { offset: 0, count: 1, stride: bytes }
            | Self { offset: 0, count: bytes, stride: 1 } => Some(bytes),
            _ => None,
        }
    }

    /// From its first element to its last.
    fn length(self) -> Option<usize> {
        self.count.saturating_sub(1).checked_mul(self.stride)
    }
}

/// Why the records do not describe a section.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unknown {
    /// They make no sense.
    Shape,
    /// They may end here or go on.
    Rank,
}

/// The records of the dimensions, and what the final record says.
pub(super) struct Shape {
    records: [Record; MAX_RECORDS],
    rank: usize,
    pub element_bytes: usize,
    offsets_are_bytes: bool,
}

impl Shape {
    /// Asks for a record only once those before it show that there is another.
    ///
    /// `size` should count the records. When the innermost length is not a constant, clang 19 and
    /// 22 pass that dimension's bytes instead. Their final record also looks like the dimension
    /// `[0:1]`, so without the subscripts a small size may leave the end open.
    pub fn read(
        record: impl Fn(usize) -> Record,
        size: usize,
        release: impl Fn() -> Option<u32>,
        subscripts: Option<&Subscripts>,
    ) -> Result<Self, Unknown> {
        let is_from_23 = || release().is_some_and(|release| release >= 23);
        let mut records = [Record::default(); MAX_RECORDS];
        records[0] = record(0);
        for rank in 1..MAX_RECORDS {
            let (innermost, last) = (records[rank - 1], record(rank));
            records[rank] = last;
            let is_counted = size == rank + 1;
            let ending = last.element_bytes().filter(|&bytes| {
                is_counted || last.count == 1 && innermost.count.wrapping_mul(bytes) == size
            });
            let may_go_on =
                (rank + 2..=MAX_RECORDS).contains(&size) || (1..=last.stride).contains(&size);
            let element_bytes = match (subscripts, ending) {
                (Some(subscripts), _) if rank < subscripts.steps.len() => continue,
                (None, None) if last.stride > 0 => continue,
                (_, None) => break,
                // Not 23's final record, but a dimension of this many single bytes.
                (None, Some(_))
                    if last.count == size && size > 1 && release().is_some_and(|it| it < 23) =>
                {
                    continue;
                }
                (None, Some(_)) if !is_counted && is_from_23() && may_go_on => continue,
                (None, Some(_)) if !is_counted && may_go_on => return Err(Unknown::Rank),
                (_, Some(bytes)) => bytes,
            };
            let offsets_are_bytes = last.stride == 1 && (element_bytes > 1 || is_from_23());
            let shape = Self { records, rank, element_bytes, offsets_are_bytes };
            return shape.extent().map(|_| shape).ok_or(Unknown::Shape);
        }
        Err(Unknown::Shape)
    }

    /// Outermost first.
    pub fn dimensions(&self) -> &[Record] {
        &self.records[..self.rank]
    }

    /// From its first byte to its last; `None` if its rows overlap or split elements.
    fn extent(&self) -> Option<usize> {
        self.dimensions().iter().rev().try_fold(self.element_bytes, |inner, record| {
            if record.stride < inner || record.stride.checked_rem(self.element_bytes)? != 0 {
                return None;
            }
            record.length()?.checked_add(inner)
        })
    }

    /// The bytes from the base to the first element, if they are certain.
    ///
    /// An index needs the size of its dimension's rows, which is the stride divided by the step.
    /// The step is known if the source gives it as a literal, or if smaller rows could not hold the
    /// inner dimensions.
    pub fn offset(&self, subscripts: Option<&Subscripts>) -> Option<usize> {
        let dimensions = self.dimensions();
        if self.offsets_are_bytes || dimensions.iter().any(|record| record.count == 0) {
            return Some(dimensions.iter().fold(0, |sum, it| it.offset.wrapping_add(sum)));
        }
        // A row is a multiple of `unit`, and has at least `least` bytes.
        let (mut offset, mut unit, mut least) = (0_usize, self.element_bytes, self.element_bytes);
        for (position, record) in dimensions.iter().enumerate().rev() {
            let row = match subscripts.and_then(|subscripts| subscripts.steps[position]) {
                _ if position + 1 == self.rank => Some(self.element_bytes),
                Some(step) => Some(record.stride / step),
                None => (!has_factor(record.stride / unit, record.stride / least))
                    .then_some(record.stride),
            };
            let skipped = if record.offset == 0 { 0 } else { record.offset.wrapping_mul(row?) };
            offset = offset.wrapping_add(skipped);
            unit = row.unwrap_or(unit).max(1);
            least = skipped.saturating_add(record.length()?).saturating_add(least.max(unit));
        }
        Some(offset)
    }
}

/// Whether something from 2 to `most` divides a number.
fn has_factor(number: usize, most: usize) -> bool {
    (2..=most).contains(&number)
        || (2..=most.min(number.isqrt())).any(|it| number.is_multiple_of(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rank and the offset. Reading past the records panics.
    fn read(
        records: &[[usize; 3]],
        size: usize,
        is_from_23: bool,
        text: &str,
    ) -> Result<(usize, Option<usize>), Unknown> {
        let record = |index: usize| {
            let [offset, count, stride] = records[index];
            Record { offset, count, stride }
        };
        let subscripts = Subscripts::of(text);
        let shape = Shape::read(
            record,
            size,
            || Some(if is_from_23 { 23 } else { 22 }),
            subscripts.as_ref(),
        )?;
        Ok((shape.rank, shape.offset(subscripts.as_ref())))
    }

    #[test]
    fn both_encodings_give_the_first_element() {
        assert_eq!(read(&[[2, 3, 16], [0, 1, 8]], 2, false, ""), Ok((1, Some(16))));
        assert_eq!(read(&[[16, 3, 16], [0, 8, 1]], 2, false, ""), Ok((1, Some(16))));
        assert_eq!(read(&[[8, 2, 8], [1, 3, 2], [0, 1, 1]], 3, true, ""), Ok((2, Some(9))));
        assert_eq!(read(&[[1, 2, 8], [1, 3, 2], [0, 1, 1]], 3, false, ""), Ok((2, Some(9))));
    }

    #[test]
    fn an_outer_step_is_a_literal_or_the_only_one_that_fits() {
        let records = [[1, 2, 64], [2, 3, 8], [0, 1, 4]];
        assert_eq!(read(&records, 3, false, "s[k[0]].m[1:2:2][2:3:2]"), Ok((2, Some(40))));
        assert_eq!(read(&records, 3, false, "m[1:2:k][2:3:2]"), Ok((2, None)));
        assert_eq!(read(&records, 3, false, ""), Ok((2, None)));
        assert_eq!(read(&[[1, 2, 32], [2, 3, 8], [0, 1, 4]], 3, false, ""), Ok((2, Some(40))));
    }

    /// Every section of a `T m[..][middle][inner]`, as each release describes it.
    #[test]
    fn a_section_is_read_rightly_or_not_at_all_and_never_past_its_end() {
        let sections = |size: usize| {
            let all = (0..3).flat_map(|first| {
                (1..4).flat_map(move |count| [[first, count, 1], [first, count, 2]])
            });
            all.filter(move |[first, count, step]| first + (count - 1) * step < size)
        };
        for (bytes, middle, inner) in [(1, 2, 4), (4, 3, 1), (4, 4, 6), (8, 5, 3)] {
            let rows = [bytes * inner * middle, bytes * inner, bytes];
            let pairs = sections(9).flat_map(|a| sections(middle).map(move |b| (a, b)));
            for all in pairs.flat_map(|(a, b)| sections(inner).map(move |c| [a, b, c])) {
                let text: String = all.iter().map(|[a, b, c]| format!("[{a}:{b}:{c}]")).collect();
                let each = || all.iter().zip(rows);
                let right = Ok((3, Some(each().map(|([first, ..], row)| first * row).sum())));
                let old: Vec<_> = each()
                    .map(|(&[a, b, c], row)| [a, b, c * row])
                    .chain([[0, 1, bytes]])
                    .collect();
                let new: Vec<_> = each()
                    .map(|(&[a, b, c], row)| [a * row, b, c * row])
                    .chain([[0, bytes, 1]])
                    .collect();
                assert_eq!(read(&new, 4, true, ""), right, "{text}");
                for size in [4, all[2][1] * bytes] {
                    assert_eq!(read(&old, size, false, &text), right, "{text}");
                    let found = read(&old, size, false, "");
                    // Rows of 2 or 3 bytes pass for a count of records; nothing shows otherwise.
                    let is_hidden = matches!(size, 2 | 3) && old[size - 1][..2] == [0, 1];
                    let is_refused = matches!(found, Ok((3, None)) | Err(Unknown::Rank));
                    assert!(found == right || is_refused || is_hidden, "{text} {size}: {found:?}");
                }
            }
        }
    }

    #[test]
    fn a_size_in_bytes_ends_the_records_unless_it_could_be_a_count() {
        assert_eq!(read(&[[1, 9, 8], [0, 1, 4]], 36, false, ""), Ok((1, Some(4))));
        assert_eq!(read(&[[1, 0, 8], [0, 1, 4]], 0, false, "").map(|it| it.0), Ok(1));
        assert_eq!(read(&[[1, 3, 8], [0, 1, 4]], 12, false, ""), Err(Unknown::Rank));
        assert_eq!(read(&[[1, 3, 8], [0, 1, 4]], 12, false, "p[1:n:2]"), Ok((1, Some(4))));
        assert_eq!(read(&[[1, 3, 8], [5, 1, 4]], 12, false, "p[1:n:2]"), Err(Unknown::Shape));
    }
}
