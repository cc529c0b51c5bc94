//! The report for a terminal, in the manner of rustc's.

use std::fmt::Write;
use std::io::IsTerminal;
use std::ops::Range;
use std::process::ExitStatus;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use davit_check::findings::Actor;

use super::finding::{Finding, Kind, Report, Severity, Spot};
use super::summary::summary;

pub fn render(report: &Report, status: ExitStatus) -> String {
    let is_colourless = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_styled = std::io::stderr().is_terminal() && !is_colourless;
    let renderer = if is_styled { Renderer::styled() } else { Renderer::plain() };
    let groups = report.groups();
    let findings = groups.iter().map(|it| renderer.render(&[group(it[0], &it[1..], report.rank)]));
    let rank = report.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let summary =
        summary(report, status).into_iter().map(|it| format!("davit check: {rank}{it}\n"));
    findings.map(|finding| finding + "\n\n").chain(summary).collect()
}

fn place(spot: &Spot) -> String {
    // A path is the user's text, and must not reach the terminal as commands.
    format!("{}:{}", spot.file.display(), spot.line).replace(char::is_control, "")
}

/// What to underline: a whole directive, or the word at the column.
fn span(source: &str, spot: &Spot) -> Option<Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let start: usize = lines.by_ref().take(spot.line as usize - 1).map(str::len).sum();
    let line = lines.next()?.trim_end();
    let indent = line.len() - line.trim_start().len();
    let column = (spot.column as usize).checked_sub(1).filter(|&column| column >= indent);
    let is_directive = line.trim_start().starts_with(['#', '!']);
    let rest =
        column.and_then(|column| line.get(column..)).filter(|r| !r.is_empty() && !is_directive);
    let Some(rest) = rest else { return Some(start + indent..start + line.len()) };
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    let begin = start + line.len() - rest.len();
    Some(begin..begin + word.max(rest.chars().next()?.len_utf8()))
}

fn group<'a>(finding: &'a Finding, alike: &[&Finding], rank: Option<u32>) -> Group<'a> {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let mut group =
        Group::with_title(level.primary_title(&finding.message).id(finding.kind.name()));
    let marks = finding.access.iter().chain(&finding.construct).map(|(spot, label)| (spot, label));
    let marks: Vec<_> =
        marks.chain(finding.other.iter().map(|(spot, label, _)| (spot, label))).collect();
    for marks in marks.chunk_by(|one, other| one.0.file == other.0.file) {
        let first = marks[0].0;
        let source = std::fs::read(&first.file).unwrap_or_default();
        let (source, path) = (String::from_utf8_lossy(&source), first.file.to_string_lossy());
        let annotations = marks.iter().map(|&(spot, label)| {
            let is_primary = finding.spot().is_some_and(|primary| std::ptr::eq(primary, spot));
            let kind = if is_primary { AnnotationKind::Primary } else { AnnotationKind::Context };
            Some(kind.span(span(&source, spot)?).label(label))
        });
        group = match annotations.collect::<Option<Vec<_>>>() {
            Some(all) => {
                group.element(Snippet::source(source.into_owned()).path(path).annotations(all))
            }
            // The source has moved or changed.
            None => group.elements(
                marks.iter().map(|(spot, _)| Origin::path(path.clone()).line(spot.line as usize)),
            ),
        };
    }
    if !finding.history.is_empty() {
        let mut history = String::from("history of this storage:");
        for event in &finding.history {
            let place = event.spot.as_ref().map(|spot| place(spot) + ": ").unwrap_or_default();
            let _ = write!(history, "\n{place}{}", event.what);
        }
        group = group.element(Level::NOTE.message(history));
    }
    let repeats = (finding.count > 1).then(|| format!("seen {} times", finding.count));
    let actor =
        finding.actor.filter(|it| finding.kind != Kind::DataRace && it.thread != Actor::TASK);
    let actor = actor.map(|it| format!("in thread {} of team {}", it.thread, it.team));
    let is_shown = |spot: &&Spot| {
        marks.iter().any(|mark| (&mark.0.file, mark.0.line) == (&spot.file, spot.line))
    };
    let callers = Vec::from_iter(finding.stack.iter().filter(|spot| !is_shown(spot)).map(place));
    let callers = (!callers.is_empty()).then(|| format!("called from {}", callers.join(", from ")));
    let others = alike.iter().map(|it| {
        let own_place = it
            .spot()
            .filter(|_| it.access != finding.access)
            .map(|spot| format!(" at {}", place(spot)));
        format!(
            "likewise{}, {}",
            own_place.unwrap_or_default(),
            it.message.replace(char::is_control, " ")
        )
    });
    let notes = actor
        .into_iter()
        .chain(callers)
        .chain(finding.notes.iter().cloned())
        .chain(others)
        .chain(repeats);
    let notes = notes.chain(rank.map(|rank| format!("on rank {rank}")));
    let help = finding.help.replace(char::is_control, " ");
    group.elements(notes.map(|note| Level::NOTE.message(note))).element(Level::HELP.message(help))
}
