//! The report as one page that loads nothing. Only the timeline needs its script.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::report::Report;
use super::text;
use crate::display::inert;

fn escaped(text: &str) -> String {
    let text = inert(text).replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}

/// Each track's spans are a flat list of start, length, label, operation and bytes.
fn timeline(report: &Report) -> Value {
    let origin = report.processes.first().map_or(0, |process| process.unix_nanoseconds);
    let (mut labels, mut tracks) = (Vec::new(), Vec::new());
    let mut processes: Vec<_> = report.processes.iter().collect();
    processes.sort_by_key(|process| process.rank);
    for process in processes {
        let mut positions = HashMap::new();
        let mut spans = vec![Vec::new(); process.tracks.len()];
        for span in &process.spans {
            let operation = span.operation as u64;
            let label =
                positions.entry((span.activity, span.variable, operation)).or_insert_with(|| {
                    labels.push([process.label(span), process.activities[span.activity].place()]);
                    labels.len() as u64 - 1
                });
            let start = process.unix_nanoseconds - origin + span.start;
            spans[span.track].push([start, span.end - span.start, *label, operation, span.bytes]);
        }
        for (track, mut spans) in process.tracks.iter().zip(spans) {
            spans.sort_unstable();
            let title = match (process.rank, report.processes.len()) {
                (Some(rank), _) => format!("rank {rank}: {}", track.title),
                (None, 1) => track.title.clone(),
                _ => format!("{}: {}", process.id, track.title),
            };
            tracks.push(json!({ "title": title, "spans": spans.as_flattened() }));
        }
    }
    json!({ "labels": labels, "tracks": tracks })
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let command = escaped(&report.command.join(" "));
    write!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>davit profile: {command}</title>
<style>
{}</style>
<h1>davit profile <code>{command}</code></h1>
<dl>"#,
        include_str!("page.css")
    )?;
    for (part, value) in text::summary(report) {
        write!(out, "<div><dt>{part}</dt><dd>{value}</dd></div>")?;
    }
    writeln!(out, "</dl>")?;
    for note in report.notes() {
        writeln!(out, r#"<p class="note">Note: {}.</p>"#, escaped(&note))?;
    }

    out.write_all(include_bytes!("timeline.html"))?;
    if let Some(estimate) = text::estimate(report) {
        writeln!(out, "<h2>Estimate <small>{estimate}</small></h2>")?;
    }
    writeln!(out, "<h2>Advice <small>{}</small></h2>\n<ol>", text::verdict(report))?;
    for advice in &report.advice {
        let [name, places, remedy] =
            [&advice.variable, &advice.places(), &text::remedies(advice).join("; ")]
                .map(|text| escaped(text));
        let parts = remedy.split('`').zip(["", "code"].into_iter().cycle());
        let marked = |(text, tag): (&str, &str)| match tag {
            "" => text.to_owned(),
            _ => format!("<{tag}>{text}</{tag}>"),
        };
        let remedy: String = parts.map(marked).collect();
        let saving = text::saving(report, advice);
        write!(out, "<li><b>Save {saving}</b>: <code>{name}</code> at {places}<ul>")?;
        for finding in &advice.findings {
            write!(out, "<li>{}</li>", finding.describe())?;
        }
        let fix = |it: &String| format!(r#"Use <code class="fix">{}</code>"#, escaped(it));
        let fix = advice.directive.as_ref().map_or_else(|| "But".into(), fix);
        writeln!(out, "</ul>{fix} {remedy}.</li>")?;
    }
    writeln!(out, "</ol>")?;

    for table in text::tables(report) {
        writeln!(out, r#"<h2>{}</h2><div class="wide"><table>"#, table.title)?;
        let headings = table.headings.iter().map(|&heading| heading.into()).collect();
        for (tag, row) in
            [("th", &headings)].into_iter().chain(table.rows.iter().map(|r| ("td", r)))
        {
            write!(out, "<tr>")?;
            for (column, cell) in row.iter().enumerate() {
                let class = if column < table.numbers { r#" class="number""# } else { "" };
                write!(out, "<{tag}{class}>{}</{tag}>", escaped(cell))?;
            }
            writeln!(out, "</tr>")?;
        }
        writeln!(out, "</table></div>")?;
    }

    // With no `<`, nothing in the data can end its element.
    let data = timeline(report).to_string().replace('<', "\\u003c");
    writeln!(out, r#"<script type="application/json" id="data">{data}</script>"#)?;
    writeln!(out, "<script>\n{}</script>\n</html>", include_str!("timeline.js"))
}
