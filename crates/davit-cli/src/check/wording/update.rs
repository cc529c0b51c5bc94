//! What a statement does to the scalar that it updates. A wrong operator in the advice would hide the
//! race and change the answer, so only the usual forms get one.

use crate::check::source::is_in_name;

#[derive(Debug, PartialEq)]
pub(super) enum Update {
    /// With this operator.
    Reduction(&'static str),
    /// It counts, and uses the count.
    Capture,
    Other,
}

/// Each of two characters comes before the one that it starts with.
const OPERATORS: [&str; 9] = ["||", "&&", ".or.", ".and.", "+", "*", "|", "&", "^"];

impl Update {
    pub(super) fn of(statement: &str, name: &str) -> Self {
        let text = marked(statement, name);
        if ["[@++", "[++@", "=@++", "=++@", "[@--", "[--@", "=@--", "=--@"]
            .iter()
            .any(|it| text.contains(it))
        {
            return Self::Capture;
        }
        let operator = compound(&text).or_else(|| assigned(&text));
        operator.map_or(Self::Other, Self::Reduction)
    }
}

/// The statement in lower case with no spaces, and with `@` for the variable.
fn marked(statement: &str, name: &str) -> String {
    let words = statement.split_inclusive(|it| !is_in_name(it)).map(|piece| {
        let word = piece.trim_end_matches(|it| !is_in_name(it));
        if word.eq_ignore_ascii_case(name) { piece.replacen(word, "@", 1) } else { piece.into() }
    });
    let mut text = String::from_iter(words).to_lowercase().replace(char::is_whitespace, "");
    for (form, plain) in [
        ("@[0]", "@"),
        ("(*@)", "@"),
        (".gt.", ">"),
        (".ge.", ">"),
        (">=", ">"),
        (".lt.", "<"),
        (".le.", "<"),
        ("<=", "<"),
    ] {
        text = text.replace(form, plain);
    }
    text
}

/// `x += e` and the like.
fn compound(text: &str) -> Option<&'static str> {
    let counts = ["@++", "++@", "@--", "--@", "@-="].iter().any(|it| text.contains(it));
    let operator = OPERATORS.into_iter().find(|it| text.contains(&format!("@{it}=")));
    counts.then_some("+").or(operator)
}

/// `x = x + e`, `x = e + x`, `x = max(x, e)`, `if (e > x) x = e` and the like.
fn assigned(text: &str) -> Option<&'static str> {
    let (before, value) = text.rsplit_once("@=")?;
    let value = value.split(';').next()?.trim_start_matches('*');
    if !value.contains('@') {
        let grows = before.contains(">@") || before.contains("@<");
        let shrinks = before.contains("<@") || before.contains("@>");
        return (grows != shrinks).then_some(if grows { "max" } else { "min" });
    }
    let function = value.split_once('(').map_or("", |it| it.0).trim_start_matches("std::");
    let extreme = ["max", "min"].into_iter().find(|it| function.trim_matches('f') == *it);
    // In `x * a + b` the operator beside the variable is not the one that is applied last.
    let is_outermost = |it: &str| it != "*" || !value.contains(['+', '-']);
    let beside = OPERATORS
        .into_iter()
        .filter(|it| is_outermost(it))
        .find(|it| value.starts_with(&format!("@{it}")) || value.ends_with(&format!("{it}@")));
    extreme.or(beside).or(value.starts_with("@-").then_some("+"))
}

#[cfg(test)]
mod tests {
    use super::Update::{self, *};

    #[test]
    fn only_the_usual_forms_get_an_operator() {
        for (statement, expected) in [
            ("for (int i = 0; i < n; i++) m += a[i] * mm;", Reduction("+")),
            ("*m -= a[i];", Reduction("+")),
            ("if (a[i] > 0) m[0]++;", Reduction("+")),
            ("m *= a[i] + 1;", Reduction("*")),
            ("m = a[i] * b[i] + m;", Reduction("+")),
            ("M = M - a(i) * 2", Reduction("+")),
            ("m = m || a[i];", Reduction("||")),
            ("m = m .AND. a(i) > 0", Reduction(".and.")),
            ("m = fmaxf(m, a[i] + 1);", Reduction("max")),
            ("m = std::min(a[i], m);", Reduction("min")),
            ("if (a[i] > m) m = a[i];", Reduction("max")),
            ("if (a(i) * i .le. m) m = a(i) * i", Reduction("min")),
            ("c[m++] = i;", Capture),
            ("int slot = ++m;", Capture),
            ("m = m * 31 + a[i];", Other),
            ("m = m > a[i] ? m : a[i];", Other),
            ("m = a[i];", Other),
            ("", Other),
        ] {
            assert_eq!(Update::of(statement, "m"), expected, "{statement}");
        }
    }
}
