//! `davit check`: runs a program on strict devices, then reports what its journals hold.
//!
//! Reporting is done here, in the parent, so that it survives whatever happens to the program.

mod describe;
mod device_storage;
mod finding;
mod formats;
mod lines;
mod process;
mod text;
mod variable;
mod wording;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use davit_check::findings::{self, Counter, Journal};
use davit_process::mpi::Rank;
use finding::{Kind, Report, Severity};

use crate::job::Rendezvous;
use crate::output;
use crate::run::Program;

#[derive(clap::Args)]
pub struct Options {
    /// Write the findings to a file as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the findings to a file as SARIF, for code review
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Leave out findings of these kinds
    #[arg(long, value_name = "KIND", value_parser = Kind::parse_list)]
    allow: Vec<Vec<Kind>>,
    /// The exit status if there is an error
    #[arg(long, value_name = "STATUS", default_value_t = 23)]
    error_exitcode: u8,
    #[command(flatten)]
    program: Program,
}

#[derive(clap::Args)]
pub struct WorkerOptions {
    device: usize,
    program: i32,
    rings: i32,
}

pub fn work(WorkerOptions { device, program, rings }: WorkerOptions) -> Result<()> {
    crate::libraries::load()?;
    davit_worker::run(davit_worker::Local { device, program, rings })
        .context("cannot start the worker process of `davit check`")
}

pub fn check(options: &Options) -> Result<ExitCode> {
    let command = options.program.command()?;
    let formats = [
        (&options.json, formats::json as fn(&Report) -> serde_json::Value),
        (&options.sarif, formats::sarif),
    ];
    let mut protected = options.program.protected_files();
    let (mut outputs, rank) = (Vec::new(), Rank::current());
    for (path, format) in formats.iter().filter_map(|(path, format)| Some((path.as_ref()?, format)))
    {
        let own = rank.map_or(path.clone(), |rank| rank.own_file(path));
        protected.claim(&own)?;
        outputs.push((own, format));
    }

    let folder = tempfile::Builder::new().prefix("davit-check-").tempdir();
    let folder = folder.context("cannot make a temporary folder (see TMPDIR)")?;
    let rendezvous = rank.and_then(Rendezvous::join);
    let status = process::run(command, &options.program, folder.path())?;
    let mut report = read(folder.path(), &options.allow.concat())?;
    report.rank = rank.map(|rank| rank.number);
    drop(folder);

    // The files matter more than a terminal that has gone.
    let _ = std::io::stderr().write_all(text::render(&report, status).as_bytes());
    let written = outputs
        .iter()
        .map(|(path, format)| output::write(path, |out| writeln!(out, "{:#}", format(&report))));
    written.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
    let errors = report.count(Severity::Error);
    if let Some(rendezvous) = rendezvous {
        drop(rendezvous.leave(|_| Ok(())));
        // Others may be waiting for a program that was cut short, and must be ended.
        if errors > 0 && status.success() && !report.was_stopped {
            // A launcher ends the whole job at the first exit status that is not 0.
            rendezvous.wait_for_others();
        }
    }
    Ok(match errors {
        0 => process::end_like(status),
        _ => options.error_exitcode.into(),
    })
}

fn read(folder: &Path, allowed: &[Kind]) -> Result<Report> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end == findings::EXTENSION));
    paths.sort();
    let (mut report, mut objects) = (Report::default(), lines::Objects::default());
    for path in paths {
        let journal = Journal::parse(&fs::read(path)?);
        report.regions += journal.counter(Counter::Regions);
        report.watched += journal.counter(Counter::Watched);
        report.emulated += journal.counter(Counter::Emulated);
        report.data_operations += journal.counter(Counter::DataOperations);
        report.is_unified |= journal.counter(Counter::Unified) > 0;
        report.was_stopped |= journal.counter(Counter::Stopped) > 0;
        for record in &journal.records {
            let count = journal.count(record);
            describe::describe(record, count, &mut objects).into_iter().for_each(|f| report.add(f));
        }
    }
    report.allowed = report.findings.extract_if(.., |f| allowed.contains(&f.kind)).count();
    Ok(report)
}
