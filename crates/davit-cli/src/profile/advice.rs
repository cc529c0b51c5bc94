//! From counts of wasted work to the directive that avoids it.
//!
//! No time is in two findings, so savings add up. Memory that is mapped over and over gets one
//! piece of advice for all its names and constructs, since one data region cures them all.

use davit_profile::{Activity, Measure};

use super::data_region::{DataRegion, Update};
use super::families::families;
use super::link::Link;
use super::report::{Report, Variable, costliest_first};
use super::waste::{
    BY_VALUE, Finding, UNNAMED, Waste, array_of, directive, is_directive, is_scalar, whole,
};

/// Advice must save this share of the time or, since a CPU device copies quickly, of the bytes.
const LEAST_TIME_SHARE: f64 = 0.002;
const LEAST_BYTE_SHARE: f64 = 0.02;

pub struct Advice {
    pub variable: String,
    /// The constructs at fault, the costliest first.
    pub constructs: Vec<Activity>,
    pub findings: Vec<Finding>,
    /// `None` where davit cannot tell one that keeps the answer.
    pub directive: Option<String>,
    /// Where the directive goes, and what else it calls for.
    pub remedy: String,
    /// The directives that must come with it, for the answer to stay the same.
    pub updates: Vec<Update>,
}

impl Advice {
    pub fn seconds(&self) -> f64 {
        self.findings.iter().map(|finding| finding.tally.seconds).sum()
    }

    pub fn seconds_over(&self, link: Link) -> f64 {
        self.findings.iter().map(|finding| finding.seconds_over(link)).sum()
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

pub fn advise(report: &Report) -> Vec<Advice> {
    let mut all = Vec::new();
    for group in families(&report.variables) {
        // No directive hoists just the storage that clang adds around a struct's members.
        if group.iter().all(|it| !it.is_named() && it.tallies.copies().count == 0) {
            continue;
        }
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
        all.extend(hoisted.filter(|advice| !advice.findings.is_empty()));
    }
    let least_seconds = LEAST_TIME_SHARE * report.offload_seconds();
    let least_bytes = (LEAST_BYTE_SHARE * report.total.copies().bytes as f64).max(4096.0);
    let is_frequent = |advice: &Advice| advice.findings.iter().any(|f| f.tally.count >= 8);
    all.retain(|advice| {
        advice.copied_bytes() as f64 >= least_bytes
            || advice.seconds() >= least_seconds && (is_frequent(advice) || advice.seconds() > 1e-4)
    });
    let ranking = report.link.filter(|_| !report.has_used_gpu());
    costliest_first(all, |it| ranking.map_or(it.seconds(), |link| it.seconds_over(link)))
}

/// For memory that is mapped afresh again and again.
fn keep_on_device(family: &[&Variable]) -> Option<Advice> {
    let DataRegion { items, directive, remedy, updates, findings } = DataRegion::of(family)?;
    Some(Advice {
        variable: items.join(", "),
        constructs: family.iter().map(|variable| variable.construct.clone()).collect(),
        findings,
        directive,
        remedy,
        updates,
    })
}

/// For waste that is cured at the construct itself. A round trip goes with its second half.
fn in_place(variable: &Variable, finding: Finding) -> Option<Advice> {
    let Variable { name, construct, tallies, .. } = variable;
    let mut findings = vec![finding];
    match findings[0].waste {
        Waste::RoundTrip => return None,
        Waste::Resent => findings.extend(Waste::RoundTrip.within(tallies)),
        _ => {}
    }
    let (directive, remedy) = if !is_directive(construct) {
        (Some(construct.call.clone()), for_routine(&findings).into())
    } else if variable.is_named() {
        let (words, remedy) = clause(variable, &findings);
        (Some(directive(construct, &words)), remedy)
    } else {
        (None, UNNAMED.into())
    };
    let constructs = vec![construct.clone()];
    Some(Advice {
        variable: name.clone(),
        constructs,
        findings,
        directive,
        remedy,
        updates: Vec::new(),
    })
}

fn clause(
    Variable { name, construct, tallies, .. }: &Variable,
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

fn for_routine(findings: &[Finding]) -> &'static str {
    match findings[0].waste {
        Waste::Resent | Waste::RoundTrip => "only after the host changes the buffer",
        Waste::Unchanged => "only after a kernel changes the buffer",
        Waste::Reallocated => "once, before the loop, and keep the buffer",
        Waste::Tiny => "once for the whole range, instead of a piece at a time",
    }
}
