//! Which findings count, and what fails the run.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use super::finding::{Finding, Kind, Report, Severity};
use super::suppressions::{self, Entry};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Leave out findings of these kinds
    #[arg(long, value_name = "KIND", value_parser = Kind::parse_list)]
    allow: Vec<Vec<Kind>>,
    /// Fail for warnings of these kinds too, or for all with `warnings`
    #[arg(long, value_name = "KIND", value_parser = parse_denied)]
    deny: Vec<Vec<Kind>>,
    /// Leave out the findings that a file lists, each as a line `KIND [VARIABLE [FILE]]`
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Succeed even if nothing was offloaded, or some regions fell back to the host
    #[arg(long)]
    allow_unchecked: bool,
}

fn parse_denied(text: &str) -> Result<Vec<Kind>, String> {
    let is_all =
        |word: &&str| word.trim().trim_end_matches(['s', 'S']).eq_ignore_ascii_case("warning");
    let lists = text
        .split(',')
        .map(|word| if is_all(&word) { Ok(Kind::ALL.into()) } else { Kind::parse_list(word) });
    Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
}

pub struct Policy<'a> {
    options: &'a Options,
    entries: Vec<(&'a PathBuf, Entry)>,
}

impl<'a> Policy<'a> {
    /// Reads the suppressions. Call it before the program is run, which may take long.
    pub fn new(options: &'a Options) -> Result<Self> {
        let mut entries = Vec::new();
        for path in &options.suppressions {
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            for mut entry in suppressions::parse(&text) {
                if entry.kind != "*" {
                    let kinds = Kind::parse_list(&entry.kind);
                    let kind = kinds.and_then(|kinds| {
                        <[_; 1]>::try_from(kinds)
                            .map_err(|_| "give each kind a line of its own".into())
                    });
                    let [kind] = kind.map_err(|cause| {
                        anyhow!("{}:{}: {}", path.display(), entry.line, cause.escape_debug())
                    })?;
                    entry.kind = kind.name().into();
                }
                entries.push((path, entry));
            }
        }
        Ok(Self { options, entries })
    }

    /// Takes out what is not to be reported, and notes whether the run has failed.
    pub fn apply(&self, report: &mut Report) {
        let Options { allow, deny, allow_unchecked, .. } = self.options;
        for (path, entry) in &self.entries {
            if !report.findings.iter().any(|finding| matches(entry, finding)) {
                report.unmatched.push((path.to_path_buf(), entry.line));
            }
        }
        let is_allowed = |finding: &mut Finding| {
            allow.iter().flatten().any(|&kind| kind == finding.kind)
                || self.entries.iter().any(|(_, entry)| matches(entry, finding))
        };
        report.allowed = report.findings.extract_if(.., is_allowed).count();
        let warnings = report.findings.iter().filter(|it| it.severity == Severity::Warning);
        report.denied =
            warnings.filter(|it| deny.iter().flatten().any(|&kind| kind == it.kind)).count();
        report.fails_as_unchecked =
            !allow_unchecked && (report.has_checked_nothing() || report.fallbacks > 0);
    }
}

fn matches(entry: &Entry, finding: &Finding) -> bool {
    let (spot, variable) = (finding.spot(), finding.variable.as_deref().unwrap_or_default());
    // The report has paths under the working directory without it.
    let file = spot.and_then(|spot| std::path::absolute(&spot.file).ok()).unwrap_or_default();
    entry.matches(
        finding.kind.name(),
        variable,
        &file.to_string_lossy(),
        spot.is_some_and(|it| it.is_fortran()),
    )
}
