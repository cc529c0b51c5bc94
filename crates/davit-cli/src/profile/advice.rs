//! From counts of wasted work to the directive that avoids it.
//!
//! No time is in two findings, so savings add up. A variable that is mapped over and over gets one
//! piece of advice for all the constructs of a function, since one data region cures them all.

use std::collections::BTreeMap;

use davit_profile::{Activity, Measure, Tally};

use super::report::{Report, Tallies, Variable, costliest_first};
use crate::display;

/// Fewer small copies than this are not worth merging.
const MANY_TINY: u64 = 100;
/// Advice must save this share of the time or, since a CPU device copies quickly, of the bytes.
const LEAST_TIME_SHARE: f64 = 0.002;
const LEAST_BYTE_SHARE: f64 = 0.02;

const BY_VALUE: &str = "instead of mapping it, so that it travels with the launch";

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

pub struct Advice {
    pub variable: String,
    /// The constructs at fault, the costliest first.
    pub constructs: Vec<Activity>,
    pub findings: Vec<Finding>,
    pub directive: String,
    /// Where the directive goes, and what else it calls for.
    pub remedy: String,
}

impl Waste {
    const ALL: [Self; 5] =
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

    fn within(self, tallies: &Tallies) -> Option<Finding> {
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

impl Advice {
    pub fn seconds(&self) -> f64 {
        self.findings.iter().map(|finding| finding.tally.seconds).sum()
    }

    fn copied_bytes(&self) -> u64 {
        let copies = self.findings.iter().filter(|finding| finding.waste != Waste::Reallocated);
        copies.map(|finding| finding.tally.bytes).sum()
    }

    /// The lines at fault, or the routine.
    pub fn places(&self) -> String {
        let mut places: Vec<_> = self.constructs.iter().map(|c| (c.line, c.place())).collect();
        places.sort();
        places.dedup();
        match places.into_iter().map(|(_, place)| place).collect::<Vec<_>>().join(", ") {
            unknown if unknown.is_empty() => self.constructs[0].call.clone(),
            places => places,
        }
    }
}

fn is_directive(construct: &Activity) -> bool {
    construct.call.starts_with("target")
}

/// Up to the first subscript: `a[i:1]` is a part of `a`.
fn array_of(expression: &str) -> &str {
    expression.split(['[', '(']).next().filter(|name| !name.is_empty()).unwrap_or(expression)
}

fn is_scalar(name: &str, tallies: &Tallies) -> bool {
    tallies.copies().bytes <= 8 * tallies.copies().count && array_of(name) == name
}

fn directive(construct: &Activity, words: &str) -> String {
    let is_fortran = davit_omp::is_fortran_file(&construct.file);
    format!("{} target {words}", if is_fortran { "!$omp" } else { "#pragma omp" })
}

pub fn advise(report: &Report) -> Vec<Advice> {
    let mut groups = BTreeMap::<_, Vec<&Variable>>::new();
    for variable in &report.variables {
        let Activity { file, function, line, call, .. } = &variable.construct;
        // Without names, two constructs' items cannot be told to be the same.
        let alone = (file.is_empty() || !is_directive(&variable.construct)).then_some((line, call));
        groups.entry((&variable.name, file, function, alone)).or_default().push(variable);
    }
    let mut all = Vec::new();
    for group in groups.into_values() {
        let hoisted = keep_on_device(&group);
        for variable in &group {
            // A data region makes fewer of a variable's copies, but does not join its pieces.
            let in_pieces = variable.name != array_of(&variable.name)
                && variable.tallies[Measure::Tiny].count > 2 * variable.construct.calls;
            let open = Waste::ALL
                .into_iter()
                .filter(|&w| hoisted.is_none() || w == Waste::Tiny && in_pieces);
            let findings = open.filter_map(|waste| waste.within(&variable.tallies));
            all.extend(findings.filter_map(|finding| in_place(variable, finding)));
        }
        all.extend(hoisted);
    }
    let least_seconds = LEAST_TIME_SHARE * report.offload_seconds();
    let least_bytes = (LEAST_BYTE_SHARE * report.total.copies().bytes as f64).max(4096.0);
    let is_frequent = |advice: &Advice| advice.findings.iter().any(|f| f.tally.count >= 8);
    all.retain(|advice| {
        advice.copied_bytes() as f64 >= least_bytes
            || advice.seconds() >= least_seconds && (is_frequent(advice) || advice.seconds() > 1e-4)
    });
    costliest_first(all, Advice::seconds)
}

/// For a variable that is mapped afresh again and again.
fn keep_on_device(group: &[&Variable]) -> Option<Advice> {
    let mut sum = Tallies::default();
    group.iter().for_each(|variable| sum.add(&variable.tallies));
    let (Variable { name, construct, .. }, count) = (group[0], |measure| sum[measure].count);
    if count(Measure::Reallocated) == 0 || !is_directive(construct) {
        return None;
    }
    let first_maps = count(Measure::Allocated).saturating_sub(count(Measure::Reallocated));
    let fresh_bytes = sum[Measure::Sent].bytes.saturating_sub(sum[Measure::Resent].bytes);
    let first_bytes = sum[Measure::Allocated].bytes.saturating_sub(sum[Measure::Reallocated].bytes);
    let host_writes = fresh_bytes > first_bytes + first_bytes / 2;
    let device_writes =
        count(Measure::Fetched) > count(Measure::Unchanged) || count(Measure::RoundTrip) > 0;
    let map_type = match (count(Measure::Sent) > 0, device_writes) {
        (true, true) => "tofrom",
        (true, false) => "to",
        (false, true) => "from",
        (false, false) => "alloc",
    };
    let mut remedy = String::from("around the loop or the constructs that use it");
    if host_writes {
        remedy += &format!("; add `target update to({name})` where the device needs it afresh");
    }
    if device_writes {
        remedy += &format!("; add `target update from({name})` where the host reads it inside");
    }
    let mut words = format!("data map({map_type}: {name})");
    let is_only_read =
        host_writes && !device_writes && group.iter().all(|it| it.construct.call == "target");
    let by_value = is_only_read && is_scalar(name, &sum);
    if by_value {
        (words, remedy) = (format!("firstprivate({name})"), BY_VALUE.into());
    }
    let curable = Waste::ALL.into_iter().filter(|&waste| by_value || waste != Waste::Tiny);
    let mut findings: Vec<_> = curable.filter_map(|waste| waste.within(&sum)).collect();
    if device_writes {
        keep_last_fetches(&mut findings, count(Measure::Fetched).saturating_sub(first_maps));
    }
    Some(Advice {
        variable: name.clone(),
        constructs: group.iter().map(|variable| variable.construct.clone()).collect(),
        findings,
        directive: directive(construct, &words),
        remedy,
    })
}

/// The data region still ends with a copy back, so no more than `avoidable` are saved.
fn keep_last_fetches(findings: &mut Vec<Finding>, mut avoidable: u64) {
    let fetches =
        findings.iter_mut().filter(|it| matches!(it.waste, Waste::RoundTrip | Waste::Unchanged));
    for Finding { tally, .. } in fetches {
        let count = tally.count.min(avoidable);
        avoidable -= count;
        let share = count as f64 / tally.count as f64;
        let bytes = (tally.bytes as f64 * share).round() as u64;
        *tally = Tally { count, bytes, seconds: tally.seconds * share };
    }
    findings.retain(|finding| finding.tally.count > 0);
}

/// For waste that is cured at the construct itself. A round trip goes with its second half.
fn in_place(variable: &Variable, finding: Finding) -> Option<Advice> {
    let Variable { name, construct, tallies } = variable;
    let mut findings = vec![finding];
    match findings[0].waste {
        Waste::RoundTrip => return None,
        Waste::Resent => findings.extend(Waste::RoundTrip.within(tallies)),
        _ => {}
    }
    let (directive, remedy) = if is_directive(construct) {
        let (words, remedy) = clause(variable, &findings);
        (directive(construct, &words), remedy)
    } else {
        (construct.call.clone(), for_routine(&findings).into())
    };
    let constructs = vec![construct.clone()];
    Some(Advice { variable: name.clone(), constructs, findings, directive, remedy })
}

fn clause(
    Variable { name, construct, tallies }: &Variable,
    findings: &[Finding],
) -> (String, String) {
    let (sent, fetched) = (tallies[Measure::Sent], tallies[Measure::Fetched]);
    let is_scalar = is_scalar(name, tallies);
    let direction = if sent.count >= fetched.count { "to" } else { "from" };
    let (words, remedy) = match (findings[0].waste, construct.call.as_str()) {
        (Waste::Resent, "target")
            if tallies[Measure::Allocated].count == 0 && fetched.count == 0 =>
        {
            (format!("data map(to: {name})"), "around the loop, with a plain `map(to:)` here")
        }
        (Waste::Resent, _) if findings.len() > 1 => (
            format!("update to({name})"),
            "only after the host changes it, and `update from` only where the host reads it",
        ),
        (Waste::Resent, _) => (format!("update to({name})"), "only after the host changes it"),
        (Waste::Unchanged, "target") if sent.count > 0 => {
            (format!("map(to: {name})"), "instead of `tofrom`, which is also the default")
        }
        (Waste::Unchanged, "target exit data") => (
            format!("exit data map(release: {name})"),
            "instead of `from`; on `target data`, use `to` instead of `tofrom`",
        ),
        (Waste::Unchanged, _) => (format!("update from({name})"), "only after a kernel changes it"),
        (_, "target") if is_scalar && fetched.count == tallies[Measure::Unchanged].count => {
            (format!("firstprivate({name})"), BY_VALUE)
        }
        (_, "target update") if array_of(name) != name => (
            format!("update {direction}({})", whole(name, construct)),
            "once for the whole range, instead of a piece at a time",
        ),
        (_, "target update") => (
            format!("update {direction}({name})"),
            "less often, or with its neighbours in one struct; `firstprivate` needs no transfer",
        ),
        _ if array_of(name) == name => (
            format!("data map(tofrom: {name})"),
            "around the loop, and use it in kernels, or collect the values in one array",
        ),
        _ => (
            format!(
                "data map({}: {})",
                if fetched.count > 0 { "tofrom" } else { "to" },
                whole(name, construct)
            ),
            "once, with the pieces kept together in one array",
        ),
    };
    (words, remedy.into())
}

fn whole(expression: &str, construct: &Activity) -> String {
    let is_fortran = davit_omp::is_fortran_file(&construct.file);
    format!("{}{}", array_of(expression), if is_fortran { "" } else { "[0:length]" })
}

fn for_routine(findings: &[Finding]) -> &'static str {
    match findings[0].waste {
        Waste::Resent | Waste::RoundTrip => "only after the host changes the buffer",
        Waste::Unchanged => "only after a kernel changes the buffer",
        Waste::Reallocated => "once, before the loop, and keep the buffer",
        Waste::Tiny => "once for the whole range, instead of a piece at a time",
    }
}
