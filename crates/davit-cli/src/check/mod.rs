//! `davit check`: runs a program on strict devices, then reports what its journal holds.
//!
//! Reporting is done here, in the parent, so that it survives whatever happens to the program.

mod describe;
mod device_storage;
mod directives;
mod finding;
mod formats;
mod lines;
mod policy;
mod process;
mod source;
mod summary;
mod suppressions;
mod text;
mod variable;
mod wording;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use davit_check::findings::Counter;
use davit_check::journal::Journal;
use davit_process::mpi::Rank;
use finding::Report;
use policy::Policy;

use crate::executable::Executable;
use crate::job::Rendezvous;
use crate::output;
use crate::run::Program;
pub use {finding::Spot, source::declared_at};

#[derive(clap::Args)]
pub struct Options {
    /// Write the findings to a file as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the findings to a file as SARIF, for code review
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    #[command(flatten)]
    policy: policy::Options,
    /// Look for races between any two iterations of an instrumented build, however long that takes
    #[arg(long)]
    all_iterations: bool,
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

/// Kernels run in a worker process, which has no sanitizer's runtime for them to call.
fn refuse_sanitized(program: &Program) -> Result<()> {
    let Some(file) = program.file().and_then(|path| Executable::open(&path).ok()) else {
        return Ok(());
    };
    let is_runtimes = |name: &str| ["__sanitizer_set_report_path", "__asan_init"].contains(&name);
    let is_sanitized =
        file.exports_and_imports(is_runtimes).is_ok_and(|names| !names.concat().is_empty());
    anyhow::ensure!(
        !is_sanitized || !file.has_section(davit_llvm::container::SECTION)?,
        "a program that was built with -fsanitize cannot be checked; build it without that, or with --instrument"
    );
    Ok(())
}

pub fn check(options: &Options) -> Result<ExitCode> {
    refuse_sanitized(&options.program)?;
    let (mut command, policy) = (options.program.command()?, Policy::new(&options.policy)?);
    command.envs(options.all_iterations.then_some((davit_check::ALL_ITERATIONS_VARIABLE, "1")));
    let formats = [
        (&options.json, formats::json as fn(&Report) -> serde_json::Value),
        (&options.sarif, formats::sarif),
    ];
    let mut protected = options.program.protected_files();
    for path in &options.policy.suppressions {
        protected.add(path);
    }
    let (mut outputs, rank) = (Vec::new(), Rank::current());
    for (path, format) in formats.iter().filter_map(|(path, format)| Some((path.as_ref()?, format)))
    {
        let own = rank.map_or(path.clone(), |rank| rank.own_file(path));
        protected.claim(&own)?;
        outputs.push((own, format));
    }

    let folder = tempfile::Builder::new().prefix("davit-check-").tempdir();
    let folder = folder.context("cannot make a temporary folder (see TMPDIR)")?;
    let journal = Journal::create(folder.path()).context("cannot make the journal of findings")?;
    let rendezvous = rank.and_then(Rendezvous::join);
    let status = process::run(command, &options.program, folder.path())?;
    let mut report = read(&journal);
    policy.apply(&mut report);
    report.rank = rank.map(|rank| rank.number);
    drop(folder);

    // The files matter more than a terminal that has gone.
    let _ = std::io::stderr().write_all(text::render(&report, status).as_bytes());
    let written = outputs
        .iter()
        .map(|(path, format)| output::write(path, |out| writeln!(out, "{:#}", format(&report))));
    written.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
    let fails = report.is_faulty() || report.fails_as_unchecked && status.success();
    if let Some(rendezvous) = rendezvous {
        drop(rendezvous.leave(|_| Ok(())));
        // Others may be waiting for a program that was cut short, and must be ended.
        if fails && status.success() && !report.was_stopped {
            // A launcher ends the whole job at the first exit status that is not 0.
            rendezvous.wait_for_others();
        }
    }
    Ok(if fails { options.error_exitcode.into() } else { process::end_like(status) })
}

fn read(journal: &Journal) -> Report {
    let mut report = Report {
        regions: journal.counter(Counter::Regions),
        watched: journal.counter(Counter::Watched),
        emulated: journal.counter(Counter::Emulated),
        instrumented: journal.counter(Counter::Instrumented),
        merged: journal.counter(Counter::Merged),
        broken_locks: journal.counter(Counter::BrokenLocks),
        fallbacks: journal.counter(Counter::FellBack),
        data_operations: journal.counter(Counter::DataOperations),
        is_unified: journal.counter(Counter::Unified) > 0,
        was_stopped: journal.counter(Counter::Stopped) > 0,
        has_overflowed: journal.has_overflowed(),
        ..Report::default()
    };
    let mut objects = lines::Objects::default();
    for record in journal.records() {
        let finding = describe::describe(&record, journal.count(&record), &mut objects);
        finding.into_iter().for_each(|finding| report.add(finding));
    }
    report
}
