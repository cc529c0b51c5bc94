//! The reports for programs: davit's own JSON, and SARIF 2.1.0.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use davit_check::findings::Actor;
use serde_json::{Value, json};

use super::finding::{Finding, Kind, Report, Spot};

fn file(spot: Option<&Spot>) -> Value {
    json!(spot.map(|spot| spot.file.to_string_lossy()))
}

fn line(spot: Option<&Spot>) -> Value {
    json!(spot.map(|spot| spot.line))
}

fn thread(actor: Option<Actor>) -> Value {
    json!(actor.map(|actor| actor.thread).filter(|&thread| thread != Actor::TASK))
}

pub fn json(report: &Report) -> Value {
    let finding = |finding: &Finding| {
        let place = |spot: &Spot| json!({ "file": file(Some(spot)), "line": spot.line });
        let other = finding.other.as_ref().map(|(spot, _, actor)| {
            let team = actor.map(|actor| actor.team);
            json!({ "file": file(Some(spot)), "line": spot.line, "team": team, "thread": thread(*actor) })
        });
        let history = finding.history.iter().map(|event| {
            let spot = event.spot.as_ref();
            json!({ "event": event.what, "file": file(spot), "line": line(spot) })
        });
        json!({
            "kind": finding.kind.name(),
            "severity": finding.severity.name(),
            "variable": finding.variable,
            "file": file(finding.spot()),
            "line": line(finding.spot()),
            "message": finding.message,
            "construct": finding.construct.as_ref().map(|(spot, _)| place(spot)),
            "team": finding.actor.map(|actor| actor.team),
            "thread": thread(finding.actor),
            "other": other,
            "stack": finding.stack.iter().map(place).collect::<Value>(),
            "history": history.collect::<Value>(),
            "help": finding.help,
            "count": finding.count,
        })
    };
    let findings: Value = report.findings.iter().map(finding).collect();
    let unmatched = report
        .unmatched
        .iter()
        .map(|(path, line)| json!({ "file": path.to_string_lossy(), "line": line }));
    json!({
        "findings": findings,
        "regions": report.regions,
        "fallbacks": report.fallbacks,
        "unmatched_suppressions": unmatched.collect::<Value>(),
        "rank": report.rank,
    })
}

/// A relative path stays relative, which is how review tools match it to a repository.
fn location(spot: &Spot) -> Value {
    let mut uri = String::from(if spot.file.is_absolute() { "file://" } else { "" });
    for &byte in spot.file.as_os_str().as_bytes() {
        match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            true => uri.push(byte.into()),
            false => _ = write!(uri, "%{byte:02X}"),
        }
    }
    json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": spot.line } })
}

/// In SARIF's plain text, brackets make links.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('[', "\\[").replace(']', "\\]") })
}

pub fn sarif(report: &Report) -> Value {
    let result = |finding: &Finding| {
        let construct = finding.construct.iter().map(|(spot, label)| (spot, label));
        let history = finding.history.iter().filter_map(|e| Some((e.spot.as_ref()?, &e.what)));
        let other = finding.other.iter().map(|(spot, label, _)| (spot, label));
        let related = construct.chain(other).chain(history).enumerate().map(|(id, (spot, text))| {
            json!({ "id": id, "physicalLocation": location(spot), "message": message(text) })
        });
        let frames = finding
            .stack
            .iter()
            .map(|it| json!({ "location": { "physicalLocation": location(it) } }));
        let locations = finding.spot().map(|spot| json!({ "physicalLocation": location(spot) }));
        json!({
            "ruleId": finding.kind.name(),
            "level": finding.severity.name(),
            "message": message(&format!("{}\nhelp: {}", finding.message, finding.help)),
            "locations": locations.into_iter().collect::<Value>(),
            "relatedLocations": related.collect::<Value>(),
            "stacks": [{ "frames": frames.collect::<Value>() }],
            "occurrenceCount": finding.count,
        })
    };
    let rule =
        |kind: &Kind| json!({ "id": kind.name(), "shortDescription": message(kind.meaning()) });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "davit check",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Kind::ALL.iter().map(rule).collect::<Value>(),
            } },
            "results": report.findings.iter().map(result).collect::<Value>(),
        }],
    })
}
