//! The report for a terminal, and the tables and sentences that the page shares with it.

use std::fmt::Write;

use davit_profile::{Measure, Tally};

use super::advice::Advice;
use super::link::Link;
use super::report::Report;
use crate::display::{Table, bytes, inert, seconds};

const MOST_ROWS: usize = 12;
const MOST_ADVICE: usize = 10;

fn time(time: f64) -> String {
    if time > 0.0 { seconds(time) } else { "-".into() }
}

fn size(tally: Tally) -> String {
    if tally.count > 0 { bytes(tally.bytes) } else { "-".into() }
}

/// The parts of the offload time.
pub fn summary(report: &Report) -> Vec<(&'static str, String)> {
    let copies = |measure| {
        let tally: Tally = report.total[measure];
        format!("{} for {}", seconds(tally.seconds), bytes(tally.bytes))
    };
    vec![
        ("program", seconds(report.wall_seconds)),
        ("offloading", seconds(report.offload_seconds())),
        ("kernels", seconds(report.kernel_seconds())),
        ("to device", copies(Measure::Sent)),
        ("to host", copies(Measure::Fetched)),
        ("allocation", seconds(report.total.allocation_seconds())),
    ]
}

pub fn tables(report: &Report) -> impl Iterator<Item = Table> {
    let ranks = report.ranks.iter().map(|it| {
        vec![
            it.rank.to_string(),
            time(it.offload_seconds),
            time(it.kernel_seconds),
            time(it.tallies.copies().seconds),
            size(it.tallies[Measure::Sent]),
            size(it.tallies[Measure::Fetched]),
            it.devices.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
        ]
    });
    let constructs = report.constructs.iter().map(|construct| {
        let (it, tallies) = (&construct.activity, &construct.tallies);
        vec![
            seconds(it.seconds),
            it.calls.to_string(),
            time(it.kernel_seconds),
            time(tallies.copies().seconds),
            size(tallies[Measure::Sent]),
            size(tallies[Measure::Fetched]),
            it.device.clone(),
            it.call.clone(),
            it.place(),
        ]
    });
    let kernels = report.kernels.iter().map(|it| {
        vec![
            seconds(it.kernel_seconds),
            it.launches.to_string(),
            seconds(it.kernel_seconds / it.launches as f64),
            seconds(it.shortest_kernel_seconds),
            seconds(it.longest_kernel_seconds),
            it.device.clone(),
            it.place(),
            it.kernel.clone(),
        ]
    });
    let variables = report.variables.iter().map(|it| {
        let place = Some(it.construct.place()).filter(|place| !place.is_empty());
        vec![
            seconds(it.tallies.seconds()),
            it.tallies.copies().count.to_string(),
            size(it.tallies[Measure::Sent]),
            size(it.tallies[Measure::Fetched]),
            it.tallies[Measure::Allocated].count.to_string(),
            it.name.clone(),
            place.unwrap_or_else(|| it.construct.call.clone()),
        ]
    });
    let tables = [
        Table {
            title: "Ranks",
            headings: &["rank", "time", "kernel", "copies", "to device", "to host", "devices"],
            numbers: 6,
            rows: ranks.collect(),
        },
        Table {
            title: "Constructs",
            headings: &[
                "time",
                "calls",
                "kernel",
                "copies",
                "to device",
                "to host",
                "device",
                "construct",
                "source",
            ],
            numbers: 7,
            rows: constructs.collect(),
        },
        Table {
            title: "Kernels",
            headings: &["time", "launches", "mean", "min", "max", "device", "source", "kernel"],
            numbers: 6,
            rows: kernels.collect(),
        },
        Table {
            title: "Variables",
            headings: &[
                "time",
                "copies",
                "to device",
                "to host",
                "allocations",
                "variable",
                "source",
            ],
            numbers: 5,
            rows: variables.collect(),
        },
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty())
}

pub fn verdict(report: &Report) -> String {
    if report.advice.is_empty() {
        return "no wasted transfer or allocation was found".into();
    }
    let saving = report.saving_seconds();
    let share = (100.0 * saving / report.offload_seconds()).min(100.0);
    format!(
        "following all of it would save about {}, {share:.0}% of the offloading",
        seconds(saving)
    )
}

/// The projection, with its method.
pub fn estimate(report: &Report) -> Option<String> {
    let link = report.link?;
    let [transfers, launches, saving] = report.projected_seconds(link).map(seconds);
    let saving = if report.advice.is_empty() {
        String::new()
    } else {
        format!("; the advice would save {saving}")
    };
    Some(format!(
        "over {}, transfers would take {transfers} and launches {launches}{saving} ({link})",
        link.name
    ))
}

pub fn saving(report: &Report, advice: &Advice) -> String {
    let there =
        |link: Link| format!(" (about {} over {})", seconds(advice.seconds_over(link)), link.name);
    seconds(advice.seconds()) + &report.link.map(there).unwrap_or_default()
}

/// Where the directive goes and what else it calls for, a sentence at a time.
pub fn remedies(advice: &Advice) -> Vec<String> {
    let updates = advice.updates.iter().map(|update| format!("with {}", update.describe()));
    advice.remedy.split("; ").map(String::from).chain(updates).collect()
}

pub fn render(report: &Report) -> String {
    let mut text = format!("\ndavit profile: {}\n", inert(&report.command.join(" ")));
    let parts = summary(report).into_iter().map(|(part, value)| format!("{part} {value}"));
    let parts: Vec<_> = parts.collect();
    let _ = writeln!(text, "  {}\n  {}", parts[..3].join(", "), parts[3..].join(", "));
    let more = |all: usize, shown: usize| match all.saturating_sub(shown) {
        0 => String::new(),
        rest => format!("  and {rest} more, which --json and --html list\n"),
    };
    for table in tables(report) {
        let (title, rest) = (table.title, more(table.rows.len(), MOST_ROWS));
        let _ = write!(text, "\n{title}\n{}{rest}", table.lines(MOST_ROWS));
    }
    if let Some(estimate) = estimate(report) {
        let _ = writeln!(text, "\nEstimate: {}", estimate.replace(" (", "\n  ("));
    }
    if !report.constructs.is_empty() {
        let _ = writeln!(text, "\nAdvice: {}", verdict(report));
    }
    for (rank, advice) in (1..).zip(report.advice.iter().take(MOST_ADVICE)) {
        let (name, places) = (inert(&advice.variable), inert(&advice.places()));
        let _ = writeln!(text, "  {rank}. save {}: `{name}` at {places}", saving(report, advice));
        for finding in &advice.findings {
            let _ = writeln!(text, "     {}", finding.describe());
        }
        if let Some(directive) = &advice.directive {
            let _ = writeln!(text, "     use: {}", inert(directive));
        }
        for part in remedies(advice) {
            let _ = writeln!(text, "          {}", inert(&part));
        }
    }
    text += &more(report.advice.len(), MOST_ADVICE);
    for note in report.notes() {
        let _ = writeln!(text, "note: {note}");
    }
    text
}
