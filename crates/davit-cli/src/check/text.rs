//! The report for a terminal, in the manner of rustc's.

use std::fmt::Write;
use std::io::IsTerminal;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::finding::{Finding, Report, Severity, Spot};
use crate::display::{count, signal_name};

pub fn render(report: &Report, status: ExitStatus) -> String {
    let is_colourless = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_styled = std::io::stderr().is_terminal() && !is_colourless;
    let renderer = if is_styled { Renderer::styled() } else { Renderer::plain() };
    let findings = report.findings.iter().map(|it| renderer.render(&[group(it, report.rank)]));
    let rank = report.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let summary =
        summary(report, status).into_iter().map(|it| format!("davit check: {rank}{it}\n"));
    findings.map(|finding| finding + "\n\n").chain(summary).collect()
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

fn group(finding: &Finding, rank: Option<u32>) -> Group<'_> {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let mut group =
        Group::with_title(level.primary_title(&finding.message).id(finding.kind.name()));
    let marks: Vec<_> = finding.access.iter().chain(&finding.construct).collect();
    for marks in marks.chunk_by(|one, other| one.0.file == other.0.file) {
        let first = &marks[0].0;
        let source = std::fs::read(&first.file).unwrap_or_default();
        let (source, path) = (String::from_utf8_lossy(&source), first.file.to_string_lossy());
        let annotations = marks.iter().map(|(spot, label)| {
            let is_primary = Some(spot) == finding.spot();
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
        let place = |spot: &Spot| format!("{}:{}: ", spot.file.display(), spot.line);
        for event in &finding.history {
            let _ = write!(
                history,
                "\n{}{}",
                event.spot.as_ref().map(place).unwrap_or_default(),
                event.what
            );
        }
        // A path is the user's text, and must not reach the terminal as commands.
        history.retain(|c| c == '\n' || !c.is_control());
        group = group.element(Level::NOTE.message(history));
    }
    let repeats = (finding.count > 1).then(|| format!("seen {} times", finding.count));
    let actor = finding.actor.map(|it| format!("in thread {} of team {}", it.thread, it.team));
    let notes = actor.into_iter().chain(finding.notes.iter().cloned()).chain(repeats);
    let notes = notes.chain(rank.map(|rank| format!("on rank {rank}")));
    let help = finding.help.replace(char::is_control, " ");
    group.elements(notes.map(|note| Level::NOTE.message(note))).element(Level::HELP.message(help))
}

fn summary(report: &Report, status: ExitStatus) -> Vec<String> {
    let mut lines = Vec::new();
    if report.findings.iter().any(|finding| finding.spot().is_none()) {
        lines.push("build with -g to see variable names, source lines and excerpts".into());
    }
    if report.is_unified {
        lines.push(
            "the program requires unified_shared_memory, so only the lifetimes of its mappings \
             and allocations were checked"
                .into(),
        );
    } else if report.watched < report.regions {
        let (watched, regions) = (report.watched, report.regions);
        lines.push(format!("{watched} of {regions} regions were watched access by access; the rest ran with guards only"));
    }
    if report.emulated > 0 {
        lines.push(format!(
            "{} ran on the software GPU",
            count(report.emulated, "region", "regions")
        ));
    }
    match status.signal() {
        _ if report.was_stopped => {
            lines.push("the program was stopped early, so there may be more".into())
        }
        Some(signal) => lines
            .push(format!("the program ended by {}, so there may be more", signal_name(signal))),
        None => {}
    }
    let counts = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
        let (found, name) = (report.count(severity) as u64, severity.name());
        (found > 0).then(|| count(found, name, &format!("{name}s")))
    });
    let mut verdict = counts.collect::<Vec<_>>().join(" and ");
    if report.regions == 0 && !report.was_stopped {
        let what = match report.data_operations {
            0 => "the program never offloaded, so nothing was checked",
            _ => {
                "the program moved data but never offloaded a region, so no device code was checked"
            }
        };
        lines.push(format!(
            "{what}; build it with -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu, and see that \
             OMP_TARGET_OFFLOAD and its `if` and `device` clauses let it offload"
        ));
        lines.extend(Some(verdict).filter(|verdict| !verdict.is_empty()));
        return lines;
    }
    if verdict.is_empty() {
        verdict = "no findings".into();
    }
    let allowed =
        Some(format!(", apart from {} allowed", report.allowed)).filter(|_| report.allowed > 0);
    lines.push(format!(
        "{verdict} in {}{}",
        count(report.regions, "region", "regions"),
        allowed.unwrap_or_default()
    ));
    lines
}
