//! Which kernels, and which of their launches, the user means.
#![forbid(unsafe_code)]

use std::fmt;
use std::str::FromStr;

/// Whether the pattern is found in the kernel's symbol or its `file:line`. `*` stands for any text
/// and `?` for any character. Case is ignored, and a number at the end matches a whole number.
pub fn matches(pattern: &str, kernel: &str, source: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().chars().collect::<Vec<_>>();
    let pattern = letters(pattern.trim());
    let ends_in_digit = pattern.last().is_some_and(char::is_ascii_digit);
    [kernel, source].map(letters).iter().any(|text| {
        // Whether the pattern so far can end just before each position.
        let mut ends = vec![true; text.len() + 1];
        for &wanted in &pattern {
            if wanted == '*' {
                (1..ends.len()).for_each(|at| ends[at] |= ends[at - 1]);
            } else {
                ends.rotate_right(1);
                ends[0] = false;
                (1..ends.len()).for_each(|at| ends[at] &= wanted == '?' || wanted == text[at - 1]);
            }
        }
        let splits_number =
            |at: usize| ends_in_digit && text.get(at).is_some_and(char::is_ascii_digit);
        (0..ends.len()).any(|at| ends[at] && !splits_number(at))
    })
}

/// A set of a kernel's launches, counted from 1: `all`, or a list such as `1,10-12,100-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launches(Vec<[u64; 2]>);

impl Launches {
    pub(crate) fn first() -> Self {
        Self(vec![[1, 1]])
    }

    pub(crate) fn contains(&self, launch: u64) -> bool {
        self.0.iter().any(|&[first, last]| (first..=last).contains(&launch))
    }
}

impl FromStr for Launches {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let number = |text: &str| text.trim().parse().ok();
            let [first, last] = match part.trim().split_once('-') {
                _ if part.trim().eq_ignore_ascii_case("all") => [1, u64::MAX],
                Some((first, "")) => [number(first)?, u64::MAX],
                Some((first, last)) => [number(first)?, number(last)?],
                None => [number(part)?; 2],
            };
            (1..=last).contains(&first).then_some([first, last])
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges.map(Self).ok_or("write `all`, or numbers from 1 and ranges such as 1,10-12,100-")
    }
}

impl fmt::Display for Launches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.0.iter().map(|[first, last]| format!("{first}-{last}")).collect();
        f.write_str(&ranges.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_find_functions_and_lines() {
        let found = |pattern| matches(pattern, "__omp_offloading_1_2_Relax_l123", "src/é.c:123");
        for pattern in ["relax", " *_l123 ", "É.c:123", "rel?x*3", "*", ""] {
            assert!(found(pattern), "{pattern}");
        }
        for pattern in ["é.c:12", "_l1", "relax?l9", "x*relax"] {
            assert!(!found(pattern), "{pattern}");
        }
    }

    #[test]
    fn launches_are_read_as_people_type_them() {
        let set: Launches = " 2, 4 - 5,8-".parse().unwrap();
        assert_eq!(Vec::from_iter((1..10).filter(|&n| set.contains(n))), [2, 4, 5, 8, 9]);
        assert_eq!(set.to_string().parse(), Ok(set));
        assert!("ALL".parse::<Launches>().unwrap().contains(7));
        assert!(["", "0", "3-2", "x"].iter().all(|bad| bad.parse::<Launches>().is_err()));
    }
}
