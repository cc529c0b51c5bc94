//! What a run's transfers and launches would cost over the link to a GPU.
//!
//! On the CPU device a copy is a `memcpy`, so its measured time says little about a port.

use std::fmt;

use davit_profile::Tally;

/// Typical of a driver's small copy, and of its launch with the wait for it.
const COPY_MICROSECONDS: f64 = 10.0;
const LAUNCH_MICROSECONDS: f64 = 8.0;

/// Gigabytes a second in one direction: about four fifths of each link's nominal rate.
const NAMED: [(&str, &str, f64); 3] =
    [("pcie4", "PCIe 4 x16", 25.0), ("pcie5", "PCIe 5 x16", 50.0), ("nvlink", "NVLink-C2C", 360.0)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub name: &'static str,
    pub gigabytes_per_second: f64,
    pub copy_microseconds: f64,
    pub launch_microseconds: f64,
}

impl Link {
    /// What a run with no GPU is projected onto, unless the user names another.
    pub const USUAL: Self = Self::new(NAMED[0].1, NAMED[0].2);

    const fn new(name: &'static str, gigabytes_per_second: f64) -> Self {
        Self {
            name,
            gigabytes_per_second,
            copy_microseconds: COPY_MICROSECONDS,
            launch_microseconds: LAUNCH_MICROSECONDS,
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(&(_, name, rate)) =
            NAMED.iter().find(|(word, ..)| word.eq_ignore_ascii_case(text.trim()))
        {
            return Ok(Self::new(name, rate));
        }
        let figure = |part: &str| {
            part.trim().parse::<f64>().ok().filter(|it| (0.0..1e9).contains(it)).map(f64::abs)
        };
        match text.split(',').map(figure).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[rate, ref times @ ..]) if rate >= 1e-6 && times.len() <= 2 => Ok(Self {
                copy_microseconds: times.first().copied().unwrap_or(COPY_MICROSECONDS),
                launch_microseconds: times.get(1).copied().unwrap_or(LAUNCH_MICROSECONDS),
                ..Self::new("the given link", rate)
            }),
            _ => Err("give pcie4, pcie5 or nvlink; or GB/s, and after commas the microseconds of a copy and of a launch".into()),
        }
    }

    pub fn copy_seconds(self, Tally { count, bytes, .. }: Tally) -> f64 {
        count as f64 * self.copy_microseconds * 1e-6
            + bytes as f64 / (self.gigabytes_per_second * 1e9)
    }

    pub fn launch_seconds(self, launches: u64) -> f64 {
        launches as f64 * self.launch_microseconds * 1e-6
    }
}

/// The method of the estimate.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gigabytes_per_second, copy_microseconds, launch_microseconds, .. } = self;
        write!(
            f,
            "{gigabytes_per_second} GB/s, {copy_microseconds} us a copy, {launch_microseconds} us a launch, no overlap"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_a_name_or_figures() {
        assert_eq!(Link::parse(" PCIe4"), Ok(Link::USUAL));
        let given = Link::parse("2, 500,3").unwrap();
        assert_eq!(
            given.copy_seconds(Tally { count: 2000, bytes: 4_000_000_000, seconds: 9.0 }),
            3.0
        );
        assert_eq!(given.launch_seconds(1_000_000), 3.0);
        assert!(
            ["", "0", "-1", "inf", "NaN", "1,2,3,4", "pcie3"]
                .iter()
                .all(|it| Link::parse(it).is_err())
        );
    }
}
