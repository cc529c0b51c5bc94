//! What only the text of the source tells: the variable at an access, and the line of a directive.

use super::finding::Spot;
use super::variable::stem;

fn lines_of(spot: &Spot) -> Option<Vec<String>> {
    Some(
        String::from_utf8_lossy(&std::fs::read(&spot.file).ok()?).lines().map(Into::into).collect(),
    )
}

/// The text of a line.
pub fn line_at(spot: &Spot) -> Option<String> {
    lines_of(spot)?.into_iter().nth((spot.line as usize).checked_sub(1)?)
}

/// The Fortran name that starts at a place, if that is in a declaration. Where flang knows no
/// declaration, it gives the place of whichever statement came last.
pub fn declared_at(spot: &Spot) -> Option<String> {
    const KEYWORDS: [&str; 13] = [
        "real",
        "integer",
        "complex",
        "logical",
        "character",
        "double",
        "doubleprecision",
        "type",
        "class",
        "dimension",
        "allocatable",
        "pointer",
        "common",
    ];
    let (lines, row) = (lines_of(spot)?, (spot.line as usize).checked_sub(1)?);
    let (before, rest) =
        lines.get(row)?.split_at_checked((spot.column as usize).checked_sub(1)?)?;
    let earlier = lines[..row].iter().rev().filter_map(|line| line.split('!').next());
    let continued = earlier.filter(|it| !it.trim().is_empty());
    let continued: Vec<_> = continued.take_while(|it| it.trim_end().ends_with('&')).collect();
    let text: String = continued.into_iter().rev().chain([before]).collect();
    let word = |text: &str| text.split(|it| !is_in_name(it)).next().map(str::to_lowercase);
    let keyword = word(text.rsplit(';').next()?.trim_start())?;
    word(rest).filter(|name| !name.is_empty() && KEYWORDS.contains(&&*keyword))
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The variable that an access names. A load is placed at its name, and a store at its operator or, in
/// Fortran, at the start of its statement.
pub fn variable_at(spot: &Spot) -> Option<String> {
    let name = name_at(&line_at(spot)?, (spot.column as usize).checked_sub(1)?)?;
    Some(if spot.is_fortran() { name.to_lowercase() } else { name })
}

fn name_at(line: &str, column: usize) -> Option<String> {
    let (before, after) = line.split_at_checked(column)?;
    let left = stem(before.trim_end()).rsplit(|letter| !is_in_name(letter)).next();
    let left = left.filter(|name| {
        !after.starts_with(is_in_name) && !["", "if", "for", "while", "else"].contains(name)
    });
    let right = || {
        after
            .trim_start_matches(['+', '-', '*', '(', ' '])
            .split(|letter| !is_in_name(letter))
            .next()
    };
    left.or_else(right)
        .filter(|name| name.starts_with(|first: char| !first.is_numeric()))
        .map(Into::into)
}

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
    Some(Spot {
        line: start.line + distance.filter(|&it| it > 0)? as u32,
        column: 0,
        ..start.clone()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_access_names_its_variable() {
        for line in [
            "^sum + 1",
            "if (a) sum ^+= a[i]",
            "sum[f(i)][j] ^= 0",
            "if (a) ^++sum;",
            "x = ^sum(i)",
            "sum^++",
        ] {
            let found = super::name_at(&line.replace('^', ""), line.find('^').unwrap());
            assert_eq!(found.as_deref(), Some("sum"), "{line}");
        }
    }
}
