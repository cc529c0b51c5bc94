//! `davit record`: runs a program with the recorder on, and watches the folder fill.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use davit_record::{FileKind, Launches, Request};

use crate::run::Program;
use crate::{display, supervise};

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

/// The files of the recording in a folder, oldest launch first.
pub fn files(folder: &Path) -> io::Result<Vec<(PathBuf, FileKind)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        files.extend(FileKind::of(&path).map(|kind| (path, kind)));
    }
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

fn extent(files: &[(PathBuf, FileKind)]) -> String {
    let launches = files.iter().filter(|(_, kind)| *kind == FileKind::Launch).count();
    let bytes = files.iter().flat_map(|(path, _)| fs::metadata(path)).map(|it| it.len()).sum();
    format!("{}, {}", display::count(launches as u64, "launch", "launches"), display::bytes(bytes))
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut command = options.program.command()?;
    let (folder, name) = (&options.output, options.output.display());
    let old = fs::create_dir_all(folder).and_then(|()| files(folder));
    let old = old.with_context(|| format!("cannot use {name} as a folder"))?;
    ensure!(
        old.is_empty() || options.force,
        "{name} already holds a recording; choose another folder, or add --force to replace it"
    );
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {name}"))?;
    let flag = tempfile::NamedTempFile::new().context("cannot make a file; set TMPDIR")?;
    Request {
        folder: std::path::absolute(folder)?,
        patterns: options.patterns.clone(),
        launches: options.launches,
        failure_flag: std::path::absolute(flag.path())?,
    }
    .apply(&mut command);

    // The old files are only set aside until the program is known to start.
    let aside = tempfile::tempdir_in(folder).with_context(|| format!("cannot write in {name}"))?;
    let set_aside = |path: &Path| aside.path().join(path.file_name().unwrap_or_default());
    let moved = old.iter().try_for_each(|(path, _)| fs::rename(path, set_aside(path)));
    let moved = moved.with_context(|| format!("cannot replace the recording in {name}"));
    let child = moved.and_then(|()| command.spawn().map_err(|it| options.program.cannot_start(it)));
    let child = child.inspect_err(|_| {
        old.iter().for_each(|(path, _)| drop(fs::rename(set_aside(path), path)));
    })?;
    drop(aside);

    let status = || format!("davit record: {}", extent(&files(folder).unwrap_or_default()));
    let ended = display::with_progress(status, || supervise::wait(child))?;

    let files = files(folder)?;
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
    let _ = io::stderr().write_all(summary.as_bytes());
    ensure!(flag.path().exists(), "the recording is incomplete; the warning above says why");
    if ended.success() && of_kind(FileKind::Launch).next().is_none() {
        bail!(
            "nothing was recorded: the program launched no OpenMP kernel on a device that \
             --kernel and --launches select; `davit profile` lists its kernels"
        );
    }
    Ok(supervise::exit_code(ended))
}
