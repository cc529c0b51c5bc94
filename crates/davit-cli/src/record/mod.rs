//! `davit record`: runs a program with the recorder on, and watches the folder fill.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use davit_omp::rank::Rank;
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

/// The rank whose launches a folder of a recording holds.
pub fn rank_of(folder: &Path) -> Option<u32> {
    folder.file_name()?.to_str()?.strip_prefix(Rank::FOLDER_PREFIX)?.parse().ok()
}

/// The files of the recording in a folder, rank by rank, and oldest launch first.
pub fn files(folder: &Path) -> io::Result<Vec<(PathBuf, FileKind)>> {
    files_of_ranks(folder, &|_| true)
}

fn files_of_ranks(
    folder: &Path,
    is_meant: &dyn Fn(u32) -> bool,
) -> io::Result<Vec<(PathBuf, FileKind)>> {
    let mut paths = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_cached_key(|path| (rank_of(path), path.clone()));
    let mut files = Vec::new();
    for path in paths {
        if rank_of(&path).is_some_and(is_meant) && path.is_dir() {
            files.extend(files_of_ranks(&path, &|_| false)?);
        } else {
            files.extend(FileKind::of(&path).map(|kind| (path, kind)));
        }
    }
    Ok(files)
}

/// What this command would replace. Rank 0 answers for all that is no other rank's.
fn old_files(
    recording: &Path,
    own: &Path,
    rank: Option<Rank>,
) -> io::Result<Vec<(PathBuf, FileKind)>> {
    fs::create_dir_all(own)?;
    match rank {
        Some(Rank { number: 0, count, .. }) => {
            files_of_ranks(recording, &|other| !(1..count).contains(&other))
        }
        _ => files(own),
    }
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
    let moves = || (0..).zip(&old).map(|(at, it)| (&it.0, aside.path().join(format!("{at}"))));
    let moved = moves().try_for_each(|(home, aside)| fs::rename(home, aside));
    let moved = moved.with_context(|| format!("cannot replace the recording in {name}"));
    let child = moved.and_then(|()| command.spawn().map_err(|it| options.program.cannot_start(it)));
    let child = child.inspect_err(|_| {
        moves().for_each(|(home, aside)| drop(fs::rename(aside, home)));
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
    // A rank may have nothing to offload, and its failure would end the others.
    if rank.is_none() && ended.success() && of_kind(FileKind::Launch).next().is_none() {
        bail!(
            "nothing was recorded: the program launched no OpenMP kernel on a device that \
             --kernel and --launches select; `davit profile` lists its kernels"
        );
    }
    Ok(supervise::exit_code(ended))
}
