//! The true lines of Fortran's directives. flang gives a construct the line of the code before it: usually
//! the statement above, but sometimes a constant that it has moved up from further down.

use super::finding::Spot;
use super::source::{is_in_name, line_at, lines_of};

/// A Fortran directive's words after its sentinel, in lower case and run together.
fn directive(line: &str) -> Option<String> {
    let line = line.trim_start().to_lowercase();
    let words = ["!$omp", "c$omp", "*$omp"].into_iter().find_map(|it| line.strip_prefix(it))?;
    Some(words.split_whitespace().collect())
}

/// Where the `target data` construct at `start` ends, unless `given` is a data directive of its own. flang
/// gives that end the line of whatever came last.
pub fn end_of_target_data(start: &Spot, given: &Spot) -> Option<Spot> {
    let own = line_at(given).and_then(|line| directive(&line));
    if own.is_some_and(|it| {
        ["targetexitdata", "targetupdate", "targetenterdata"]
            .iter()
            .any(|name| it.starts_with(name))
    }) {
        return None;
    }
    let (lines, mut depth) = (lines_of(start)?, 0);
    let directives = lines
        .iter()
        .skip((start.line as usize).checked_sub(1)?)
        .map(|line| directive(line).unwrap_or_default());
    let distance = { directives }.position(|words| {
        depth += i32::from(words.starts_with("targetdata"))
            - i32::from(words.starts_with("endtargetdata"));
        depth == 0
    });
    Some(at_line(start, start.line as usize + distance.filter(|&it| it > 0)?))
}

/// The lines of a Fortran file, if the place is on a statement that is no directive or OpenMP routine.
fn lines_around_statement(given: &Spot) -> Option<Vec<String>> {
    if !given.is_fortran() {
        return None;
    }
    let lines = lines_of(given)?;
    let own = lines.get((given.line as usize).checked_sub(1)?)?;
    (directive(own).is_none() && !own.to_lowercase().contains("omp_target")).then_some(lines)
}

fn at_line(given: &Spot, line: usize) -> Spot {
    Spot { line: line as u32, column: 0, ..given.clone() }
}

/// The place that a region's kernel is named after, if `given` is on a statement.
pub fn of_region(given: &Spot, line: u32) -> Option<Spot> {
    lines_around_statement(given).map(|_| at_line(given, line as usize))
}

/// The `target` directive that comes straight after a statement.
pub fn after(given: &Spot) -> Option<Spot> {
    let lines = lines_around_statement(given)?;
    let has_code = |line: &str| {
        let words: String = line.to_lowercase().split_whitespace().collect();
        let is_blank = words.is_empty() || words.starts_with(['!', '#']);
        directive(line).is_some() || !is_blank && !["enddo", "endif"].contains(&&*words)
    };
    let mut later = lines.iter().enumerate().skip(given.line as usize);
    let (row, next) = later.find(|(_, line)| has_code(line))?;
    directive(next)?.starts_with("target").then(|| at_line(given, row + 1))
}

/// The `target` directive that names a variable, if `given` is on a statement and only one in its file does.
pub fn naming(given: &Spot, name: &str) -> Option<Spot> {
    let lines = lines_around_statement(given)?;
    let names_it =
        |line: &str| line.split(|it| !is_in_name(it)).any(|it| it.eq_ignore_ascii_case(name));
    let mut rows =
        (0..lines.len()).filter(|&row| directive(&lines[row]).is_some() && names_it(&lines[row]));
    let row = rows.next().filter(|_| rows.next().is_none())?;
    let continued = lines[..row].iter().rev().take_while(|it| it.trim_end().ends_with('&')).count();
    let first = row - continued;
    directive(&lines[first])?.starts_with("target").then(|| at_line(given, first + 1))
}
