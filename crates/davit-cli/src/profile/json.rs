//! The report as JSON. Every field is promised; see docs/profile.md.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;

use davit_profile::{Activity, Measure, Tally};
use serde_json::{Value, json};

use super::advice::Advice;
use super::data_region::Update;
use super::link::Link;
use super::report::{Report, Tallies};
use super::text;
use super::waste::Finding;

const VERSION: u32 = 1;

fn known(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn joined<const N: usize>(objects: [Value; N]) -> Value {
    let fields = objects.into_iter().filter_map(|object| match object {
        Value::Object(fields) => Some(fields),
        _ => None,
    });
    fields.flatten().collect()
}

fn place(it: &Activity) -> Value {
    json!({
        "file": known(&it.file),
        "line": (it.line > 0).then_some(it.line),
        "function": known(&it.function),
        "device": it.device.parse::<u32>().ok(),
    })
}

fn construct(it: &Activity) -> Value {
    joined([place(it), json!({ "construct": it.call })])
}

fn tally(Tally { count, bytes, seconds }: Tally) -> Value {
    json!({ "count": count, "bytes": bytes, "seconds": seconds })
}

fn traffic(tallies: &Tallies) -> Value {
    json!({
        "to_device": tally(tallies[Measure::Sent]),
        "to_host": tally(tallies[Measure::Fetched]),
        "on_device": tally(tallies[Measure::Other]),
        "allocations": tally(tallies[Measure::Allocated]),
        "releases": tally(tallies[Measure::Released]),
    })
}

fn update(it: &Update) -> Value {
    joined([
        construct(&it.construct),
        json!({ "directive": it.directive, "position": it.position() }),
    ])
}

fn estimate(report: &Report, link: Link) -> Value {
    let [transfers, launches, saving] = report.projected_seconds(link);
    json!({
        "link": link.name,
        "gigabytes_per_second": link.gigabytes_per_second,
        "copy_microseconds": link.copy_microseconds,
        "launch_microseconds": link.launch_microseconds,
        "transfer_seconds": transfers,
        "launch_seconds": launches,
        "saving_seconds": saving,
    })
}

fn advice(it: &Advice, link: Option<Link>) -> Value {
    let finding = |it: &Finding| {
        joined([tally(it.tally), json!({ "kind": it.waste.name(), "message": it.describe() })])
    };
    let fields = json!({
        "variable": it.variable,
        "saving_seconds": it.seconds(),
        "findings": Value::from_iter(it.findings.iter().map(finding)),
        "constructs": Value::from_iter(it.constructs.iter().map(construct)),
        "directive": it.directive,
        "remedy": text::remedies(it).join("; "),
        "updates": Value::from_iter(it.updates.iter().map(update)),
        "estimated_saving_seconds": link.map(|link| it.seconds_over(link)),
    });
    joined([place(&it.constructs[0]), fields])
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let constructs = report.constructs.iter().map(|each| {
        let it = &each.activity;
        let fields = json!({
            "calls": it.calls,
            "seconds": it.seconds,
            "kernel": known(&it.kernel),
            "kernel_seconds": it.kernel_seconds,
        });
        joined([construct(it), traffic(&each.tallies), fields])
    });
    let kernels = report.kernels.iter().map(|it| {
        let fields = json!({
            "kernel": it.kernel,
            "launches": it.launches,
            "seconds": it.kernel_seconds,
            "min_seconds": it.shortest_kernel_seconds,
            "max_seconds": it.longest_kernel_seconds,
        });
        joined([place(it), fields])
    });
    let variables = report.variables.iter().map(|it| {
        let fields = json!({ "variable": it.name, "seconds": it.tallies.seconds() });
        joined([construct(&it.construct), traffic(&it.tallies), fields])
    });
    let processes = report.processes.iter();
    let processes =
        processes.map(|it| json!({ "id": it.id, "program": it.program, "rank": it.rank }));
    let ranks = report.ranks.iter().map(|it| {
        let fields = json!({
            "rank": it.rank,
            "offload_seconds": it.offload_seconds,
            "kernel_seconds": it.kernel_seconds,
            "devices": it.devices,
        });
        joined([traffic(&it.tallies), fields])
    });
    let times = json!({
        "wall_seconds": report.wall_seconds,
        "offload_seconds": report.offload_seconds(),
        "kernel_seconds": report.kernel_seconds(),
        "saving_seconds": report.saving_seconds(),
    });
    let whole = json!({
        "version": VERSION,
        "command": report.command,
        "exit_code": report.status.code(),
        "signal": report.status.signal(),
        "processes": Value::from_iter(processes),
        "ranks": Value::from_iter(ranks),
        "total": joined([times, traffic(&report.total)]),
        "constructs": Value::from_iter(constructs),
        "kernels": Value::from_iter(kernels),
        "variables": Value::from_iter(variables),
        "advice": Value::from_iter(report.advice.iter().map(|it| advice(it, report.link))),
        "estimate": report.link.map(|link| estimate(report, link)),
        "notes": report.notes(),
    });
    writeln!(out, "{whole:#}")
}
