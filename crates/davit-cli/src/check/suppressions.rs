//! A file of findings to leave out. Each line is `KIND [VARIABLE [FILE]]`, where `*` stands for any text.

/// One line. It leaves out the findings that match all three fields.
#[derive(Debug, PartialEq)]
pub struct Entry {
    /// From 1.
    pub line: usize,
    pub kind: String,
    pub variable: String,
    pub file: String,
}

pub fn parse(text: &str) -> Vec<Entry> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let entries = (1..).zip(lines).filter_map(|(line, text)| {
        let comment = text.char_indices().find(|&(at, letter)| {
            letter == '#' && text[..at].chars().next_back().is_none_or(char::is_whitespace)
        });
        let mut rest = text[..comment.map_or(text.len(), |it| it.0)].trim();
        let mut field = || {
            let (first, others) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            rest = others.trim_start();
            Some(first.to_owned()).filter(|it| !it.is_empty())
        };
        let (kind, variable) = (field()?, field().unwrap_or("*".into()));
        let file = rest.trim_matches('"').trim_start_matches("./");
        Some(Entry { line, kind, variable, file: if file.is_empty() { "*" } else { file }.into() })
    });
    entries.collect()
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

impl Entry {
    /// A file is named by the end of its path. Fortran's names have no case.
    pub fn matches(&self, kind: &str, variable: &str, file: &str, ignores_case: bool) -> bool {
        let name = if ignores_case { self.variable.to_lowercase() } else { self.variable.clone() };
        let mut ends = [0].into_iter().chain(file.match_indices('/').map(|(at, _)| at + 1));
        fits(&self.kind, kind)
            && fits(&name, variable)
            && ends.any(|at| fits(&self.file, &file[at..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let plain = parse("# why\n\ndata-race sum src/é #1/a.c\nstale-read\n");
        assert_eq!(
            plain,
            parse("\u{feff}# why\r\n \r\n data-race\tsum  ./src/é # why\r\nstale-read * *")
        );
        assert_eq!((plain[0].line, &*plain[0].file), (3, "src/é"));
    }

    #[test]
    fn entries_match_by_each_field() {
        let matches =
            |text: &str| parse(text)[0].matches("data-race", "grid.u", "/src/my app/a.c", false);
        for text in ["*", "data-race grid.*", "* *.u a.c", "data-* * my app/*.c", "* * /src/*/a.c"]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["stale-read", "* grid", "* GRID.U", "* * app/a.c", "* g*r*d*d*"] {
            assert!(!matches(text), "{text}");
        }
    }
}
