//! `davit profile`: runs a program, then merges and reports what its processes counted.

mod advice;
mod data_region;
mod families;
mod html;
mod json;
mod link;
mod map_list;
mod report;
mod run;
mod text;
mod waste;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use davit_process::mpi::Rank;
use davit_profile::{DEVICE_CLOCK_VARIABLE, FOLDER_VARIABLE, TIMELINE_VARIABLE};

use crate::job::Rendezvous;
use crate::run::Program;
use crate::{output, supervise};
use report::Report;
use run::Run;

#[derive(clap::Args)]
pub struct Options {
    /// Also write the tables and the advice as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write a timeline in Chrome's trace format, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Also write one page with the timeline, the tables and the advice
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Time kernels and copies on a GPU by its own events, which takes further driver calls
    #[arg(long)]
    device_clock: bool,
    /// Estimate transfers and launches over pcie4, pcie5, nvlink or a rate in GB/s
    #[arg(long, value_parser = link::Link::parse)]
    link: Option<link::Link>,
    #[command(flatten)]
    program: Program,
}

type Writer = fn(&Report, &mut dyn Write) -> io::Result<()>;

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut command = options.program.command()?;
    let writers: [(_, Writer); 3] = [
        (&options.json, json::write),
        (&options.trace, |report, out| davit_profile::write_trace(&report.processes, out)),
        (&options.html, html::write),
    ];
    let outputs = writers.map(|(path, write)| Some((path.as_deref()?, write)));
    let rank = Rank::current();
    let mut protected = options.program.protected_files();
    for (path, _) in outputs.iter().flatten() {
        protected.claim(path)?;
        // A rank that reports alone writes a file of its own.
        if let Some(own) = rank.map(|rank| rank.own_file(path)).filter(|own| own != path) {
            protected.claim(&own)?;
        }
    }

    let folder = tempfile::Builder::new().prefix("davit-profile-").tempdir();
    let folder = folder.context("cannot make a folder for the counts; set TMPDIR")?;
    command.env(FOLDER_VARIABLE, std::path::absolute(folder.path())?);
    if options.trace.is_some() || options.html.is_some() {
        command.env(TIMELINE_VARIABLE, "1");
    }
    if options.device_clock {
        command.env(DEVICE_CLOCK_VARIABLE, "1");
    }
    let rendezvous = rank.and_then(Rendezvous::join);
    let began = Instant::now();
    let child = command.spawn().map_err(|cause| options.program.cannot_start(cause))?;
    let status = supervise::wait(child)?;
    let seconds = began.elapsed().as_secs_f64();

    let own = Run::read(folder.path(), status, seconds);
    let own = own.context("cannot read what the program counted")?;
    let run = match rendezvous.map(|rendezvous| own.pool(folder.path(), &rendezvous)) {
        Some(Ok(Some(all))) => all,
        Some(Ok(None)) => return Ok(supervise::exit_code(status)),
        Some(Err(cause)) => {
            eprintln!("davit: warning: cannot merge the ranks in the working directory: {cause}");
            own
        }
        None => own,
    };
    // Reports on parts of a job must not replace each other.
    let part = rank.filter(|rank| run.ranks < rank.count);
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words = words.map(|word| word.to_string_lossy().into()).collect();
    let report = Report::new(words, run, part, options.link);
    // A closed terminal is no reason to lose the files.
    let _ = io::stderr().write_all(text::render(&report).as_bytes());
    let written = outputs.into_iter().flatten().map(|(path, write)| {
        let path = &part.map_or(path.into(), |rank| rank.own_file(path));
        output::write(path, |out| write(&report, out))
    });
    written.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
    Ok(supervise::exit_code(status))
}
