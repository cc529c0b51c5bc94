//! `davit record`: runs a program with the recorder on, and watches the folder fill.

mod folder;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use davit_process::mpi::Rank;
use davit_record::{FileKind, Launches, Request};

use crate::run::Program;
use crate::{display, supervise};
use folder::{SetAside, old_files, own_files};
pub use folder::{files, rank_of};

#[derive(clap::Args)]
pub struct Options {
    /// The folder to save the launches in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Save only kernels whose symbol or file:line holds this; * and ? are wildcards
    #[arg(long = "kernel", value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Which launches of each kernel to save: all, or a list such as 1,10-12,100-
    #[arg(long, value_name = "LIST", default_value = "1")]
    launches: Launches,
    /// Replace a recording that is in the folder
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    program: Program,
}

fn extent(files: &[(PathBuf, FileKind)]) -> String {
    let launches = files.iter().filter(|(_, kind)| *kind == FileKind::Launch).count();
    let bytes = files.iter().flat_map(|(path, _)| fs::metadata(path)).map(|it| it.len()).sum();
    format!("{}, {}", display::count(launches as u64, "launch", "launches"), display::bytes(bytes))
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut command = options.program.command()?;
    let (rank, mut folder) = (Rank::current(), options.output.clone());
    folder.extend(rank.map(Rank::folder_name));
    let (folder, name) = (&folder, folder.display());
    let old = old_files(&options.output, folder, rank);
    let old = old.with_context(|| format!("cannot use {name} as a folder"))?;
    ensure!(
        old.is_empty() || options.force,
        "{} already holds a recording; choose another folder, or add --force to replace it",
        options.output.display()
    );
    let protected = options.program.protected_files();
    for (path, _) in &old {
        protected
            .ensure_spared(path)
            .with_context(|| format!("cannot replace {}", path.display()))?;
    }
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {name}"))?;
    let flag = tempfile::NamedTempFile::new().context("cannot make a file; set TMPDIR")?;
    Request {
        folder: std::path::absolute(folder)?,
        patterns: options.patterns.clone(),
        launches: options.launches,
        failure_flag: std::path::absolute(flag.path())?,
    }
    .apply(&mut command);

    let aside = (!old.is_empty()).then(|| SetAside::new(old, &options.output, folder)).transpose();
    let aside = aside.with_context(|| format!("cannot replace the recording in {name}"))?;
    let child = match command.spawn() {
        Ok(child) => child,
        Err(cause) => {
            aside.map(SetAside::restore).transpose()?;
            return Err(options.program.cannot_start(cause));
        }
    };

    let status = || format!("davit record: {}", extent(&files(folder).unwrap_or_default()));
    let ended = display::with_progress(status, || supervise::wait(child))?;

    // A link or a damaged launch that was there before must not pass for a part of the new recording.
    let files = own_files(folder)?;
    let of_kind = |kind| files.iter().filter(move |it| it.1 == kind).map(|it| &it.0);
    of_kind(FileKind::Partial).for_each(|path| drop(fs::remove_file(path)));
    let mut summary = format!("davit record: saved {} in {name}\n", extent(&files));
    if !ended.success() {
        summary += &format!("note: the program ended with {ended}\n");
    }
    for path in of_kind(FileKind::Unfinished) {
        summary +=
            &format!("note: a kernel never ended; `davit replay {}` runs it\n", path.display());
    }
    if let Some(aside) = aside {
        let is_empty = of_kind(FileKind::Launch).chain(of_kind(FileKind::Unfinished)).count() == 0;
        // One rank's old launches must not come back among the new ones of the others.
        if is_empty && rank.is_none() {
            aside.restore().context("cannot put the old recording back")?;
            summary += "note: the old recording is kept\n";
        } else if !flag.path().exists() || is_empty {
            summary += &format!("note: the old recording is kept in {}\n", aside.folder.display());
        } else {
            aside.discard().context("cannot remove the old recording")?;
        }
    }
    let _ = io::stderr().write_all(summary.as_bytes());
    ensure!(flag.path().exists(), "the recording is incomplete; the warning above says why");
    // A rank may have nothing to offload, and its failure would end the others.
    if rank.is_none() && ended.success() && of_kind(FileKind::Launch).next().is_none() {
        bail!(
            "nothing was recorded: the program launched no OpenMP kernel on a device that \
             --kernel and --launches select; `davit profile` lists its kernels"
        );
    }
    Ok(supervise::exit_code(ended))
}
