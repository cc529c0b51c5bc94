//! `davit doctor`: what davit finds on this machine and in a program, and what is wrong.

mod compilers;
mod loader;
mod machine;
mod program;
mod settings;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::display::{count, inert};

#[derive(clap::Args)]
pub struct Options {
    /// A program or shared library to examine. It is not run
    #[arg(value_hint = clap::ValueHint::FilePath)]
    program: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Fails if there is an error.
pub fn run(options: &Options) -> Result<ExitCode> {
    let mut report = Report::default();
    let has_libraries = machine::libraries(&mut report);
    // Whoever asks about a program has built it already.
    compilers::examine(&mut report, has_libraries && options.program.is_none());
    machine::libomp(&mut report);
    machine::devices(&mut report);
    settings::examine(&mut report);
    if let Some(program) = &options.program {
        program::examine(&mut report, program, has_libraries);
    }
    let status = ExitCode::from(u8::from(report.errors() > 0));
    let text =
        if options.json { format!("{:#}\n", report.into_json()) } else { report.into_text() };
    io::stdout().write_all(text.as_bytes())?;
    Ok(status)
}

#[derive(Default)]
struct Report {
    text: String,
    json: Map<String, Value>,
    problems: Vec<Problem>,
}

#[derive(PartialEq)]
struct Problem {
    severity: Severity,
    what: String,
    help: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// Something may surprise the user.
    Warning,
    /// Something will fail.
    Error,
}

impl Severity {
    fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl Report {
    fn heading(&mut self, heading: &str) {
        self.text += &format!("{}\n", inert(heading));
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.heading(&format!("  {}", line.as_ref()));
    }

    fn field(&mut self, name: &str, value: Value) {
        self.json.insert(name.into(), value);
    }

    fn add(&mut self, problem: Problem) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn error(&mut self, what: impl Into<String>, help: impl Into<String>) {
        self.add(Problem { severity: Severity::Error, what: what.into(), help: help.into() });
    }

    fn warning(&mut self, what: impl Into<String>, help: impl Into<String>) {
        self.add(Problem { severity: Severity::Warning, what: what.into(), help: help.into() });
    }

    /// Adds one of the command's error messages, which have the form `WHAT; HELP`.
    fn message(&mut self, severity: Severity, message: impl std::fmt::Display) {
        let message = format!("{message:#}");
        let (what, help) = message.rsplit_once("; ").unwrap_or((&message, "correct that"));
        self.add(Problem { severity, what: what.into(), help: help.into() });
    }

    fn errors(&self) -> usize {
        self.problems.iter().filter(|problem| problem.severity == Severity::Error).count()
    }

    fn into_json(mut self) -> Value {
        let problem = |it: &Problem| json!({"severity": it.severity.name(), "message": it.what, "help": it.help});
        self.field("problems", self.problems.iter().map(problem).collect());
        self.json.into()
    }

    fn into_text(mut self) -> String {
        self.problems.sort_by_key(|problem| problem.severity);
        for problem in &self.problems {
            let (what, help) = (inert(&problem.what), inert(&problem.help));
            self.text += &format!("\n{}: {what}\n  help: {help}\n", problem.severity.name());
        }
        let errors = count(self.errors() as u64, "error", "errors");
        let warnings = count((self.problems.len() - self.errors()) as u64, "warning", "warnings");
        format!("{}\ndavit doctor: {errors}, {warnings}\n", self.text)
    }
}
