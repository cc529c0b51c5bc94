//! What only the text of the source tells: a line, and the variable at an access.

use super::finding::Spot;
use super::variable::stem;

pub fn lines_of(spot: &Spot) -> Option<Vec<String>> {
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

pub fn is_in_name(letter: char) -> bool {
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
