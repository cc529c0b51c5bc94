//! The `target data` region that keeps a family of items on the device, with the updates that keep the
//! program's answer.
//!
//! While the region lasts, the constructs inside it copy nothing. So each copy that carried a change of
//! the host's comes back as an `update to`. The host may then have changed only a part, so it needs the
//! device's results first, and each copy that carried those comes back as an `update from`. The region
//! itself then copies nothing back, which could undo the host's last change.

use std::collections::{BTreeMap, BTreeSet};

use davit_profile::{Activity, Measure, Tally};

use super::map_list::MapList;
use super::report::{Tallies, Variable};
use super::waste::{BY_VALUE, Finding, UNNAMED, Waste, directive, is_directive, is_scalar, pragma};

pub struct DataRegion {
    pub items: Vec<String>,
    /// `None` if the remedy says why there is none.
    pub directive: Option<String>,
    pub remedy: String,
    pub updates: Vec<Update>,
    /// What it saves.
    pub findings: Vec<Finding>,
}

/// A `target update`, or the `taskwait` before one, that goes next to a construct.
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

/// Whether one directive can serve the family: it is on one device, or on each process's default one.
fn has_one_device(family: &[&Variable]) -> bool {
    let is_named = family.iter().any(|it| it.construct.names_device);
    let mut devices = BTreeMap::new();
    family.iter().all(|it| {
        let mut processes =
            it.ranges.iter().map(|&(process, _)| if is_named { 0 } else { process });
        processes
            .all(|of| *devices.entry(of).or_insert(&it.construct.device) == &it.construct.device)
    })
}

/// `None` if one is needed for an item that has no name.
fn updates(family: &[&Variable]) -> Option<Vec<Update>> {
    let mut wanted = BTreeMap::<_, (&Activity, BTreeSet<&str>)>::new();
    for it in family {
        for (is_before, is_needed) in [(true, brings_changes(it)), (false, brings_results(it))] {
            if is_needed && it.construct.call != "target update" {
                let key = (&it.construct.file, it.construct.line, !is_before);
                let names = &mut wanted.entry(key).or_insert((&it.construct, BTreeSet::new())).1;
                names.insert(it.is_named().then_some(&it.name)?);
            }
        }
    }
    let mut all = Vec::new();
    for ((_, _, is_after), (construct, names)) in wanted {
        let (way, names) = (if is_after { "from" } else { "to" }, Vec::from_iter(names).join(", "));
        // An update would overtake a deferred construct, and what that depends on.
        let wait = construct.is_nowait.then(|| pragma(construct, "taskwait"));
        for directive in
            wait.into_iter().chain([directive(construct, &format!("update {way}({names})"))])
        {
            all.push(Update { directive, is_before: !is_after, construct: construct.clone() });
        }
    }
    Some(all)
}

impl DataRegion {
    /// `None` unless directives map the family afresh again and again.
    pub fn of(family: &[&Variable]) -> Option<Self> {
        let mut sum = Tallies::default();
        family.iter().for_each(|variable| sum.add(&variable.tallies));
        if sum[Measure::Reallocated].count == 0 || !is_directive(&family[0].construct) {
            return None;
        }
        let host_writes = family.iter().any(|it| it.host_changes > 0);
        let device_writes = family.iter().any(|it| brings_results(it));
        let (list, findings) =
            (MapList::of(family), savings(family, &sum, host_writes, device_writes));
        let items =
            list.as_ref().map_or_else(|| vec![family[0].name.clone()], |it| it.items.clone());
        let mut region =
            Self { items, directive: None, remedy: UNNAMED.into(), updates: Vec::new(), findings };
        let updates = if host_writes { updates(family) } else { Some(Vec::new()) };
        let Some((list, updates)) = list.zip(updates) else { return Some(region) };
        let names = list.items.join(", ");
        if host_writes
            && !device_writes
            && is_scalar(&names, &sum)
            && family.iter().all(|it| it.construct.call == "target" && it.name == names)
        {
            region.findings =
                Waste::ALL.into_iter().filter_map(|waste| waste.within(&sum)).collect();
            region.directive = Some(directive(list.home, &format!("firstprivate({names})")));
            region.remedy = BY_VALUE.into();
        } else if has_one_device(family) {
            region.place(family, &list, host_writes, device_writes);
            region.updates = updates;
        } else {
            region.remedy = "it is used on several devices, so no one directive can be given; \
                keep it on each with `target data`, and pass each change on with `target update`"
                .into();
        }
        Some(region)
    }

    /// Sets the directive of the data region, and says where it goes.
    fn place(
        &mut self,
        family: &[&Variable],
        list: &MapList<'_>,
        host_writes: bool,
        device_writes: bool,
    ) {
        // A buffer that comes back whole must go there whole, if kernels may write only a part or not at all.
        let is_sent = family.iter().any(|it| it.tallies[Measure::Sent].count > 0)
            || device_writes && (list.has_others || list.items.len() > 1);
        let (is_fetched, names) = (device_writes && !host_writes, list.items.join(", "));
        let map_type = match (is_sent, is_fetched) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            (false, false) => "alloc",
        };
        self.directive = Some(directive(list.home, &format!("data map({map_type}: {names})")));
        let ready = if is_sent { "allocated and filled" } else { "allocated" };
        let mut remedy = vec![format!(
            "around the loop or the constructs that use it, after the host has {ready} it"
        )];
        remedy.extend(list.remarks());
        if family.iter().any(|it| it.construct.is_nowait) {
            remedy.push("end it only after a `taskwait`".into());
        }
        if is_fetched {
            // No later copy shows a write that follows the last construct.
            remedy.push("end it before the host next writes the data".into());
            remedy
                .push(format!("add `target update from({names})` where the host reads it inside"));
        }
        self.remedy = remedy.join("; ");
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
