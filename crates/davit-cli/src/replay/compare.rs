//! Comparing a replay's output with the recorded one, element by element.

use davit_record::{BlockKind, Recording};

use super::debug_info;
use super::element::{Element, Scalar};
use crate::display;

#[derive(Clone, Copy)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    /// With no tolerance, only equal bits are equal.
    fn accepts(self, recorded: f64, replayed: f64) -> bool {
        let allowed = self.absolute.max(self.relative * recorded.abs().max(replayed.abs()));
        let is_close = (recorded - replayed).is_finite() && (recorded - replayed).abs() <= allowed;
        self.relative + self.absolute > 0.0 && (is_close || recorded.is_nan() && replayed.is_nan())
    }
}

pub struct Comparison<'a> {
    pub recording: &'a Recording<'a>,
    pub image: &'a [u8],
    pub tolerance: Tolerance,
    /// The user's word for types that debug information does not give.
    pub assumed: Option<Scalar>,
}

impl Comparison<'_> {
    /// Describes the first block that differs, as `read` gives them. Private copies do not count.
    pub fn first_difference(&self, read: impl Fn(usize, &mut [u8])) -> Option<String> {
        let (description, mut replayed) = (&self.recording.description, Vec::new());
        let blocks = description.blocks.iter().zip(self.recording.outputs.as_ref()?).enumerate();
        blocks.filter(|(_, (block, _))| block.kind != BlockKind::Private).find_map(
            |(at, (block, recorded))| {
                replayed.resize(block.bytes, 0);
                read(at, &mut replayed);
                if replayed == *recorded {
                    return None;
                }
                let known = debug_info::element_of(self.image, &description.kernel, &block.name);
                let known =
                    known.filter(|it| block.lead.is_multiple_of(it.bytes) || it.fields.len() > 1);
                let guess = known
                    .is_none()
                    .then(|| self.assumed.unwrap_or_else(|| Scalar::guess(recorded)));
                let element = known.or(guess.map(Element::from))?;
                let found = differences(&element, block.lead, recorded, &replayed, self.tolerance)?;
                let doubt = guess.filter(|_| self.assumed.is_none());
                let doubt = doubt
                    .map(|it| format!(" (guessing {}; build with -g, or use --type)", it.name()));
                Some(format!(
                    "{} {found}{}",
                    description.block_title(at),
                    doubt.unwrap_or_default()
                ))
            },
        )
    }
}

/// `lead` is the offset of the block in its array, from which elements are counted.
fn differences(
    element: &Element,
    lead: usize,
    recorded: &[u8],
    replayed: &[u8],
    tolerance: Tolerance,
) -> Option<String> {
    let lead = if lead > isize::MAX as usize { 0 } else { lead };
    let (mut next, mut first, mut last, mut count) = (0, None, None, 0);
    while let Some(byte) = (next..recorded.len()).find(|&at| recorded[at] != replayed[at]) {
        let (index, within) = ((lead + byte) / element.bytes, (lead + byte) % element.bytes);
        // Padding, and a scalar that the block's edge cuts, are compared as bytes.
        let whole = element.field_at(within).and_then(|(field, position)| {
            let start = byte.checked_sub((within - field.offset) % field.scalar.bytes())?;
            (start + field.scalar.bytes() <= recorded.len()).then_some((start, field, position))
        });
        let (start, scalar) = whole.map_or((byte, Scalar::U8), |(start, it, _)| (start, it.scalar));
        next = start + scalar.bytes();
        let (was, is) = (&recorded[start..], &replayed[start..]);
        if scalar.float(was).zip(scalar.float(is)).is_some_and(|(a, b)| tolerance.accepts(a, b)) {
            continue;
        }
        count += u64::from(last.replace(index) != Some(index));
        first.get_or_insert_with(|| {
            let member = match whole {
                Some((_, field, _)) if field.name.is_empty() => String::new(),
                Some((_, field, _)) if field.count == 1 => format!(", member {}", field.name),
                Some((_, field, position)) => format!(", member {}[{position}]", field.name),
                None => format!(", byte {within}"),
            };
            let (was, is) = (scalar.show(was), scalar.show(is));
            format!("differs first at element {index}{member}: recorded {was}, replayed {is}")
        });
    }
    let all = display::count(recorded.len().div_ceil(element.bytes) as u64, "element", "elements");
    first.map(|first| format!("{first}; {count} of {all} wrong"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tolerance_never_accepts_infinity_or_a_new_nan() {
        let loose = Tolerance { relative: 0.5, absolute: 1.0 };
        assert!(loose.accepts(10.0, 14.0) && loose.accepts(0.0, 0.9));
        assert!(loose.accepts(f64::NAN, -f64::NAN));
        assert!(!loose.accepts(1.0, f64::INFINITY) && !loose.accepts(1.0, f64::NAN));
        assert!(!Tolerance { relative: 0.0, absolute: 0.0 }.accepts(0.0, -0.0));
    }

    #[test]
    fn a_tolerance_does_not_apply_to_integers() {
        let [was, is] =
            [[7, 1000], [7, 1001]].map(|it: [i32; 2]| it.map(i32::to_le_bytes).concat());
        let loose = Tolerance { relative: 0.5, absolute: 9.0 };
        assert_eq!(
            differences(&Scalar::I32.into(), 40, &was, &is, loose).unwrap(),
            "differs first at element 11: recorded 1000, replayed 1001; 1 of 2 elements wrong"
        );
    }
}
