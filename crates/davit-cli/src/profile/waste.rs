//! The kinds of wasted work, and the words that advice on any of them needs.

use davit_profile::{Activity, Measure, Tally};

use super::link::Link;
use super::report::Tallies;
use crate::display;

/// Fewer small copies than this are not worth merging.
const MANY_TINY: u64 = 100;

pub const BY_VALUE: &str = "instead of mapping it, so that it travels with the launch";
pub const UNNAMED: &str = "the program does not say which variable this is, so no directive can be given; \
    build with -g, name it in a `map` clause, and profile again";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waste {
    Resent,
    RoundTrip,
    Unchanged,
    Reallocated,
    Tiny,
}

pub struct Finding {
    pub waste: Waste,
    pub tally: Tally,
}

impl Waste {
    pub const ALL: [Self; 5] =
        [Self::Resent, Self::RoundTrip, Self::Unchanged, Self::Reallocated, Self::Tiny];

    pub fn name(self) -> &'static str {
        match self {
            Self::Resent => "repeated_transfer",
            Self::RoundTrip => "round_trip",
            Self::Unchanged => "unchanged_return",
            Self::Reallocated => "repeated_allocation",
            Self::Tiny => "tiny_transfers",
        }
    }

    pub fn within(self, tallies: &Tallies) -> Option<Finding> {
        let tally = match self {
            Self::Resent => tallies[Measure::Resent],
            Self::RoundTrip => tallies[Measure::RoundTrip],
            Self::Unchanged => tallies[Measure::Unchanged] + tallies[Measure::Refetched],
            Self::Reallocated => tallies[Measure::Reallocated],
            Self::Tiny => tallies[Measure::Tiny],
        };
        let least = if self == Self::Tiny { MANY_TINY } else { 1 };
        (tally.count >= least).then_some(Finding { waste: self, tally })
    }
}

impl Finding {
    /// What it would cost over a link. Allocations come from a pool, so theirs is as measured.
    pub fn seconds_over(&self, link: Link) -> f64 {
        if self.waste == Waste::Reallocated {
            self.tally.seconds
        } else {
            link.copy_seconds(self.tally)
        }
    }

    pub fn describe(&self) -> String {
        let Tally { count, bytes, seconds } = self.tally;
        let times = if count == 1 { "once".into() } else { format!("{count} times") };
        let what = match self.waste {
            Waste::Resent => format!("the same bytes are sent again {times}"),
            Waste::RoundTrip => format!("it comes back only to be sent again {times}"),
            Waste::Unchanged => format!("it comes back unchanged {times}"),
            Waste::Reallocated => format!("it is released and allocated again {times}"),
            Waste::Tiny => format!("it moves in {count} tiny transfers"),
        };
        format!("{what} ({}, {})", display::bytes(bytes), display::seconds(seconds))
    }
}

pub fn is_directive(construct: &Activity) -> bool {
    construct.call.starts_with("target")
}

/// Up to the first subscript: `a[i:1]` is a part of `a`.
pub fn array_of(expression: &str) -> &str {
    expression.split(['[', '(']).next().filter(|name| !name.is_empty()).unwrap_or(expression)
}

pub fn is_scalar(name: &str, tallies: &Tallies) -> bool {
    tallies.copies().bytes <= 8 * tallies.copies().count && array_of(name) == name
}

pub fn is_fortran(construct: &Activity) -> bool {
    davit_omp::is_fortran_file(&construct.file)
}

/// All of the array that an expression is a part of.
pub fn whole(expression: &str, construct: &Activity) -> String {
    format!("{}{}", array_of(expression), if is_fortran(construct) { "" } else { "[0:length]" })
}

/// A directive in the construct's language.
pub fn pragma(construct: &Activity, words: &str) -> String {
    format!("{} {words}", if is_fortran(construct) { "!$omp" } else { "#pragma omp" })
}

/// The same for one that begins with `target`, on the construct's device.
pub fn directive(construct: &Activity, words: &str) -> String {
    let device = construct.names_device.then(|| format!(" device({})", construct.device));
    pragma(construct, &format!("target {words}{}", device.unwrap_or_default()))
}
