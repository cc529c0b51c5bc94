//! The descriptors of a non-contiguous item of `target update`: a [`Record`] for each dimension,
//! outermost first, and then one for the element.
//!
//! The older [`Encoding`] leaves out some of what is needed. That is worked out here where the facts
//! allow only one answer, and is an error otherwise.

mod subscripts;

pub use subscripts::Subscripts;

/// The most records that are read, the element's included.
pub const MAX_RECORDS: usize = 32;

/// `__tgt_target_non_contig`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Where the section starts in this dimension; see [`Encoding`].
    pub offset: usize,
    /// The section's length.
    pub count: usize,
    /// The step, times the size of one index of this dimension.
    pub stride: usize,
}

impl Record {
    /// The bytes from its first element to its last.
    fn length(self) -> Option<usize> {
        self.count.saturating_sub(1).checked_mul(self.stride)
    }
}

/// What the records and the item's size mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// An offset is an index, without the size to multiply it by. The element's record is
    /// `{0, 1, bytes}`, like that of a dimension `[0:1]`. The item's size counts the records, unless the
    /// innermost length is not a constant: then it is that dimension's bytes.
    Indices,
    /// An offset is in bytes. The element's record is `{0, bytes, 1}`, and the item's size counts the
    /// records.
    ByteOffsets,
}

/// What one encoding makes of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    /// It is a dimension, so another record follows.
    Dimension,
    /// It is the last record, and elements have this many bytes.
    Element(usize),
    /// It could be either.
    Ambiguous,
    /// It can be neither, so the records are not in this encoding.
    Impossible,
}

impl Encoding {
    /// Reads the last of `records`, which are at least two. `rank` is known from the source, if at all.
    fn read_last(self, records: &[Record], size: usize, rank: Option<usize>) -> Reading {
        let [.., innermost, last] = *records else { return Reading::Impossible };
        let is_counted = size == records.len();
        let element_bytes = match (self, last) {
            (Self::Indices, Record { offset: 0, count: 1, stride: bytes }) => {
                Some(bytes).filter(|_| is_counted || innermost.count.wrapping_mul(bytes) == size)
            }
            (Self::ByteOffsets, Record { offset: 0, count: bytes, stride: 1 }) => {
                Some(bytes).filter(|_| is_counted)
            }
            _ => None,
        };
        // If the size is a larger count, or the bytes of a dimension within one of this record's rows.
        let may_go_on = (records.len() + 1..=MAX_RECORDS).contains(&size)
            || self == Self::Indices && (1..=last.stride).contains(&size);
        match (rank, element_bytes) {
            (Some(rank), _) if records.len() <= rank => Reading::Dimension,
            (Some(_), None) => Reading::Impossible,
            (None, Some(_)) if !is_counted && may_go_on => Reading::Ambiguous,
            (_, Some(bytes)) => Reading::Element(bytes),
            (None, None) if last.stride == 0 => Reading::Impossible,
            (None, None) if self == Self::Indices || may_go_on => Reading::Dimension,
            (None, None) => Reading::Impossible,
        }
    }
}

/// Why the records do not describe a section.
#[derive(Debug, PartialEq, Eq)]
pub enum Unknown {
    /// They make no sense.
    Shape,
    /// They may end here or go on.
    Rank,
}

/// The dimensions and the element of a section.
pub struct Shape {
    records: [Record; MAX_RECORDS],
    rank: usize,
    /// The size of one element.
    pub element_bytes: usize,
    /// `None` if the records fit both.
    encoding: Option<Encoding>,
}

impl Shape {
    /// Reads the records of an item of this `size`. It asks for one only once those before it show
    /// that there is another.
    ///
    /// `encoding` is what the caller's [dialect](crate::Dialect::sections) says. If it says nothing,
    /// each encoding is followed until the records rule it out, and those that remain must agree.
    pub fn read(
        record: impl Fn(usize) -> Record,
        size: usize,
        encoding: Option<Encoding>,
        subscripts: Option<&Subscripts>,
    ) -> Result<Self, Unknown> {
        let known_rank = subscripts.map(|subscripts| subscripts.steps.len());
        let mut records = [Record::default(); MAX_RECORDS];
        records[0] = record(0);
        let mut encoding = encoding;
        for rank in 1..MAX_RECORDS {
            records[rank] = record(rank);
            let [as_indices, as_bytes] = [Encoding::Indices, Encoding::ByteOffsets].map(|it| {
                let is_possible = encoding.is_none_or(|known| known == it);
                let reading = || it.read_last(&records[..=rank], size, known_rank);
                if is_possible { reading() } else { Reading::Impossible }
            });
            let reading = if as_bytes == Reading::Impossible {
                encoding = Some(Encoding::Indices);
                as_indices
            } else if as_indices == Reading::Impossible {
                encoding = Some(Encoding::ByteOffsets);
                as_bytes
            } else if as_indices == as_bytes {
                as_bytes
            } else if as_indices == Reading::Dimension && records[rank].count != size {
                // In a dimension of single bytes nothing more could be nested, and the size would be
                // its length.
                encoding = Some(Encoding::ByteOffsets);
                as_bytes
            } else {
                Reading::Ambiguous
            };
            match reading {
                Reading::Dimension => {}
                Reading::Ambiguous => return Err(Unknown::Rank),
                Reading::Impossible => break,
                Reading::Element(element_bytes) => {
                    let shape = Self { records, rank, element_bytes, encoding };
                    return shape.extent().map(|_| shape).ok_or(Unknown::Shape);
                }
            }
        }
        Err(Unknown::Shape)
    }

    /// The records of the dimensions, outermost first.
    pub fn dimensions(&self) -> &[Record] {
        &self.records[..self.rank]
    }

    /// The bytes from its first to its last; `None` if its rows overlap or split elements.
    fn extent(&self) -> Option<usize> {
        self.dimensions().iter().rev().try_fold(self.element_bytes, |inner, record| {
            if record.stride < inner || record.stride.checked_rem(self.element_bytes)? != 0 {
                return None;
            }
            record.length()?.checked_add(inner)
        })
    }

    /// The bytes from the base to the first element, if they are certain.
    pub fn offset(&self, subscripts: Option<&Subscripts>) -> Option<usize> {
        let dimensions = self.dimensions();
        let sum = dimensions.iter().fold(0, |sum, it| it.offset.wrapping_add(sum));
        match self.encoding {
            // An empty section moves nothing, wherever it starts.
            _ if dimensions.iter().any(|record| record.count == 0) => Some(sum),
            Some(Encoding::ByteOffsets) => Some(sum),
            Some(Encoding::Indices) => self.offset_of_indices(subscripts),
            None => self.offset_of_indices(subscripts).filter(|&offset| offset == sum),
        }
    }

    /// An index needs the size of its dimension's rows, which is the stride divided by the step.
    /// The step is known if the source gives it as a literal, or if smaller rows could not hold the
    /// inner dimensions.
    fn offset_of_indices(&self, subscripts: Option<&Subscripts>) -> Option<usize> {
        let dimensions = self.dimensions();
        // A row is a multiple of `unit`, and has at least `least` bytes.
        let (mut offset, mut unit, mut least) = (0_usize, self.element_bytes, self.element_bytes);
        for (position, record) in dimensions.iter().enumerate().rev() {
            let row = match subscripts.and_then(|subscripts| *subscripts.steps.get(position)?) {
                _ if position + 1 == self.rank => Some(self.element_bytes),
                Some(step) => record.stride.checked_div(step),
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

    const OLD: Option<Encoding> = Some(Encoding::Indices);
    const NEW: Option<Encoding> = Some(Encoding::ByteOffsets);

    /// The rank and the offset. Reading past the records panics.
    fn read(
        records: &[[usize; 3]],
        size: usize,
        encoding: Option<Encoding>,
        text: &str,
    ) -> Result<(usize, Option<usize>), Unknown> {
        let record = |index: usize| {
            let [offset, count, stride] = records[index];
            Record { offset, count, stride }
        };
        let subscripts = Subscripts::of(text);
        let shape = Shape::read(record, size, encoding, subscripts.as_ref())?;
        Ok((shape.rank, shape.offset(subscripts.as_ref())))
    }

    #[test]
    fn both_encodings_give_the_first_element() {
        assert_eq!(read(&[[2, 3, 16], [0, 1, 8]], 2, OLD, ""), Ok((1, Some(16))));
        assert_eq!(read(&[[16, 3, 16], [0, 8, 1]], 2, NEW, ""), Ok((1, Some(16))));
        assert_eq!(read(&[[8, 2, 8], [1, 3, 2], [0, 1, 1]], 3, NEW, ""), Ok((2, Some(9))));
        assert_eq!(read(&[[1, 2, 8], [1, 3, 2], [0, 1, 1]], 3, OLD, ""), Ok((2, Some(9))));
    }

    #[test]
    fn without_a_dialect_the_records_must_rule_an_encoding_out_or_fit_both_alike() {
        assert_eq!(read(&[[2, 3, 16], [0, 1, 8]], 2, None, ""), Ok((1, Some(16))));
        assert_eq!(read(&[[16, 3, 16], [0, 8, 1]], 2, None, ""), Ok((1, Some(16))));
        assert_eq!(read(&[[0, 2, 8], [1, 3, 2], [0, 1, 1]], 3, None, ""), Ok((2, Some(1))));
        // Row 1, or byte 1.
        assert_eq!(read(&[[1, 2, 8], [1, 3, 2], [0, 1, 1]], 3, None, ""), Ok((2, None)));
        // Elements of two bytes, or a dimension of two single bytes.
        assert_eq!(read(&[[0, 3, 4], [0, 2, 1]], 2, None, ""), Err(Unknown::Rank));
        assert_eq!(read(&[[0, 3, 4], [0, 2, 1]], 2, None, "p[0:3:2]"), Ok((1, Some(0))));
    }

    #[test]
    fn an_outer_step_is_a_literal_or_the_only_one_that_fits() {
        let records = [[1, 2, 64], [2, 3, 8], [0, 1, 4]];
        assert_eq!(read(&records, 3, OLD, "s[k[0]].m[1:2:2][2:3:2]"), Ok((2, Some(40))));
        assert_eq!(read(&records, 3, OLD, "m[1:2:k][2:3:2]"), Ok((2, None)));
        assert_eq!(read(&records, 3, OLD, ""), Ok((2, None)));
        assert_eq!(read(&[[1, 2, 32], [2, 3, 8], [0, 1, 4]], 3, OLD, ""), Ok((2, Some(40))));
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
                let is_refused = |found: &_| matches!(found, Ok((3, None)) | Err(Unknown::Rank));
                assert_eq!(read(&new, 4, NEW, ""), right, "{text}");
                let found = read(&new, 4, None, "");
                assert!(found == right || is_refused(&found), "{text}: {found:?}");
                for size in [4, all[2][1] * bytes] {
                    assert_eq!(read(&old, size, OLD, &text), right, "{text}");
                    // Rows of 2 or 3 bytes pass for a count of records; nothing shows otherwise.
                    let is_hidden = matches!(size, 2 | 3) && old[size - 1][..2] == [0, 1];
                    for found in [OLD, None].map(|encoding| read(&old, size, encoding, "")) {
                        let is_sound = found == right || is_refused(&found) || is_hidden;
                        assert!(is_sound, "{text} {size}: {found:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_size_in_bytes_ends_the_records_unless_it_could_be_a_count() {
        assert_eq!(read(&[[1, 9, 8], [0, 1, 4]], 36, OLD, ""), Ok((1, Some(4))));
        assert_eq!(read(&[[1, 0, 8], [0, 1, 4]], 0, OLD, "").map(|it| it.0), Ok(1));
        assert_eq!(read(&[[1, 3, 8], [0, 1, 4]], 12, OLD, ""), Err(Unknown::Rank));
        assert_eq!(read(&[[1, 3, 8], [0, 1, 4]], 12, OLD, "p[1:n:2]"), Ok((1, Some(4))));
        assert_eq!(read(&[[1, 3, 8], [5, 1, 4]], 12, OLD, "p[1:n:2]"), Err(Unknown::Shape));
    }
}
