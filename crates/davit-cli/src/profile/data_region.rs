//! The `target data` region that keeps a family of items on the device, with the updates that keep the
//! program's answer.
//!
//! While the region lasts, the constructs inside it copy nothing. So each copy that carried a change of
//! the host's comes back as an `update to`. The host may then have changed only a part, so it needs the
//! device's results first, and each copy that carried those comes back as an `update from`. The region
//! itself then copies nothing back, which could undo the host's last change.

use std::collections::{BTreeMap, BTreeSet};

use davit_profile::{Activity, Measure, Tally};

use super::families::Buffers;
use super::report::{Tallies, Variable};
use super::waste::{BY_VALUE, Finding, Waste, array_of, directive, is_directive, is_scalar};

pub struct DataRegion {
    pub items: Vec<String>,
    /// The directive, after `target`.
    pub words: String,
    pub remedy: String,
    pub updates: Vec<Update>,
    /// What it saves.
    pub findings: Vec<Finding>,
}

/// A `target update` that goes next to a construct.
pub struct Update {
    pub directive: String,
    pub is_before: bool,
    pub construct: Activity,
}

impl Update {
    pub fn position(&self) -> &'static str {
        if self.is_before { "before" } else { "after" }
    }

    pub fn describe(&self) -> String {
        format!(
            "`{}` just {} the construct at {}",
            self.directive,
            self.position(),
            self.construct.place()
        )
    }
}

fn brings_results(variable: &Variable) -> bool {
    variable.tallies[Measure::Fetched].count > variable.tallies[Measure::Unchanged].count
}

fn brings_changes(variable: &Variable) -> bool {
    variable.host_changes > 0 && variable.tallies[Measure::Sent].count > 0
}

/// The largest section of each array, in the words of the costliest function; and whether there are others.
fn items(family: &[&Variable], buffers: &Buffers) -> (Vec<String>, bool) {
    let home = &family[0].construct;
    let mut largest = BTreeMap::<_, &Variable>::new();
    for &it in family
        .iter()
        .filter(|it| (&it.construct.file, &it.construct.function) == (&home.file, &home.function))
    {
        let known = largest.entry(array_of(&it.name)).or_insert(it);
        *known = if it.bytes > known.bytes { it } else { known };
    }
    let named = Vec::from_iter(largest.into_values());
    // Names that take turns may map different sections, and each buffer must then have the largest.
    let widened = |it: &&Variable| {
        let own = buffers.under(it);
        let turns = named
            .iter()
            .filter(|other| own.len() > 1 && other.bytes > it.bytes && buffers.under(other) == own);
        let largest = turns.max_by_key(|other| other.bytes).unwrap_or(it);
        format!("{}{}", array_of(&it.name), &largest.name[array_of(&largest.name).len()..])
    };
    let items: Vec<_> = named.iter().map(widened).collect();
    let has_others = family.iter().any(|it| !items.contains(&it.name));
    (items, has_others)
}

fn updates(family: &[&Variable]) -> Vec<Update> {
    let mut wanted = BTreeMap::<_, (&Activity, BTreeSet<&str>)>::new();
    for it in family {
        for (is_before, is_needed) in [(true, brings_changes(it)), (false, brings_results(it))] {
            if is_needed && it.construct.call != "target update" {
                let key = (&it.construct.file, it.construct.line, !is_before);
                wanted.entry(key).or_insert((&it.construct, BTreeSet::new())).1.insert(&it.name);
            }
        }
    }
    let update = |((_, _, is_after), (construct, names)): (_, (&Activity, BTreeSet<&str>))| {
        let words = format!(
            "update {}({})",
            if is_after { "from" } else { "to" },
            Vec::from_iter(names).join(", ")
        );
        Update {
            directive: directive(construct, &words),
            is_before: !is_after,
            construct: construct.clone(),
        }
    };
    wanted.into_iter().map(update).collect()
}

impl DataRegion {
    /// `None` unless directives map the family afresh again and again.
    pub fn of(family: &[&Variable]) -> Option<Self> {
        let mut sum = Tallies::default();
        family.iter().for_each(|variable| sum.add(&variable.tallies));
        let count = |measure| sum[measure].count;
        if count(Measure::Reallocated) == 0 || !is_directive(&family[0].construct) {
            return None;
        }
        let buffers = Buffers::of(family.iter().copied());
        let (items, has_others) = items(family, &buffers);
        let list = items.join(", ");
        let host_writes = family.iter().any(|it| it.host_changes > 0);
        let device_writes = family.iter().any(|it| brings_results(it));
        if host_writes
            && !device_writes
            && is_scalar(&list, &sum)
            && family.iter().all(|it| it.construct.call == "target" && it.name == list)
        {
            let findings = Waste::ALL.into_iter().filter_map(|waste| waste.within(&sum)).collect();
            let words = format!("firstprivate({list})");
            return Some(Self {
                items,
                words,
                remedy: BY_VALUE.into(),
                updates: Vec::new(),
                findings,
            });
        }

        // A buffer that comes back whole must go there whole, if kernels may write only a part or not at all.
        let is_sent = count(Measure::Sent) > 0 || device_writes && (has_others || items.len() > 1);
        let map_type = match (is_sent, device_writes && !host_writes) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            (false, false) => "alloc",
        };
        let mut remedy = String::from("around the loop or the constructs that use it");
        if is_sent {
            remedy += ", after the host has filled it";
        }
        if items.len() > 1 {
            remedy += "; these names take turns with the same memory, so map them all";
        }
        let buffers = buffers.count();
        if buffers > items.len() {
            remedy += &format!("; it stands for at least {buffers} buffers, so map each of them");
        }
        if device_writes && !host_writes {
            remedy += &format!("; add `target update from({list})` where the host reads it inside");
        }
        let updates = if host_writes { updates(family) } else { Vec::new() };
        let findings = savings(family, &sum, host_writes, device_writes);
        Some(Self {
            items,
            words: format!("data map({map_type}: {list})"),
            remedy,
            updates,
            findings,
        })
    }
}

/// The waste that neither the region's own copies nor its updates repeat.
fn savings(
    family: &[&Variable],
    all: &Tallies,
    host_writes: bool,
    device_writes: bool,
) -> Vec<Finding> {
    let mut saved = Tallies::default();
    for it in family {
        let mut tallies = it.tallies;
        if host_writes {
            tallies.clear(Measure::RoundTrip);
            if brings_changes(it) {
                tallies.clear(Measure::Resent);
            }
            if brings_results(it) {
                tallies.clear(Measure::Unchanged);
                tallies.clear(Measure::Refetched);
            }
        }
        saved.add(&tallies);
    }
    let curable = Waste::ALL.into_iter().filter(|&waste| waste != Waste::Tiny);
    let mut findings: Vec<_> = curable.filter_map(|waste| waste.within(&saved)).collect();
    if device_writes && !host_writes {
        let first_maps =
            all[Measure::Allocated].count.saturating_sub(all[Measure::Reallocated].count);
        keep_last_fetches(&mut findings, all[Measure::Fetched].count.saturating_sub(first_maps));
    }
    findings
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
