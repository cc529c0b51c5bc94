//! `davit replay`: checks each recorded launch, then runs it in a process of its own.

mod compare;
mod debug_info;
mod element;
mod engine;
mod sweep;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use davit_record::{Description, FileKind, Recording, checksum, image_file_name, matches};

use crate::display::{self, inert};
use crate::record;
use element::Scalar;
use engine::Engine;
use sweep::{allow_threads, sweep};

#[derive(clap::Args)]
pub struct Options {
    /// A recording's folder, or one launch in it. A recording holds code, and this runs it
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Replay only kernels whose symbol or file:line holds this; * and ? are wildcards
    #[arg(long = "kernel", value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Check the files and list the launches, without running any code
    #[arg(long, conflicts_with_all = ["verify", "repeat", "teams", "threads", "device"])]
    list: bool,
    /// Compare the memory after each run with the recorded output
    #[arg(long)]
    verify: bool,
    /// Accept floating-point numbers that differ by this share of the larger, such as 1e-12
    #[arg(long, value_name = "SHARE", requires = "verify", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Accept floating-point numbers that differ by this much
    #[arg(long, value_name = "AMOUNT", requires = "verify", value_parser = tolerance)]
    absolute_tolerance: Option<f64>,
    /// The type of elements that debug information does not give [default: a guess]
    #[arg(long = "type", value_name = "TYPE", requires = "verify", ignore_case = true)]
    element_type: Option<Scalar>,
    /// Time this many runs, after one to warm up
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    repeat: Option<u32>,
    /// Try these numbers of teams, such as 1,2,4
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = count)]
    teams: Vec<u32>,
    /// Try these numbers of threads for each team
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = count)]
    threads: Vec<u32>,
    /// The OpenMP number of the device to use [default: the recorded one, or 0]
    #[arg(long, value_name = "NUMBER")]
    device: Option<u16>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    // Fortran writes 1d-12.
    let number = text.trim().to_lowercase().replace('d', "e").parse().ok();
    number
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("write a number from 0, such as 1e-12")
}

fn count(text: &str) -> Result<u32, &'static str> {
    let number = text.trim().parse().ok();
    number
        .filter(|it| (1..=i32::MAX as u32).contains(it))
        .ok_or("write whole numbers from 1, such as 1,2,4")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let name = options.path.display();
    let mut launches = vec![options.path.clone()];
    if fs::metadata(&options.path).with_context(|| format!("cannot read {name}"))?.is_dir() {
        let files = record::files(&options.path).with_context(|| format!("cannot read {name}"))?;
        for (path, _) in files.iter().filter(|(_, kind)| *kind == FileKind::Unfinished) {
            let path = inert(&path.to_string_lossy());
            eprintln!(
                "note: passing over a kernel that never ended; `davit replay {path}` runs it"
            );
        }
        launches = files.into_iter().filter(|it| it.1 == FileKind::Launch).map(|it| it.0).collect();
        ensure!(!launches.is_empty(), "{name} holds no recorded launch; `davit record` makes them");
    }

    let (mut selected, mut failed) = (0, 0);
    for (position, path) in launches.iter().enumerate() {
        let progress = format!("davit replay: launch {} of {}", position + 1, launches.len());
        let passed = replay_file(path, options, &progress).or_else(|error| {
            if crate::is_broken_pipe(&error) {
                return Err(error);
            }
            eprintln!(
                "davit: error: {}",
                inert(&format!("cannot replay {}: {error:#}", path.display()))
            );
            Ok(Some(false))
        })?;
        selected += u64::from(passed.is_some());
        failed += u64::from(passed == Some(false));
    }
    ensure!(selected > 0, "no recorded kernel matches --kernel; `davit replay --list` lists them");
    let all = display::count(selected, "launch", "launches");
    ensure!(failed == 0, "{failed} of {all} failed");
    if !options.list {
        writeln!(io::stdout(), "{all} {}", if options.verify { "verified" } else { "replayed" })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    if fs::metadata(path)?.is_file() {
        fs::read(path)
    } else {
        Err(io::Error::other("it is not a file"))
    }
}

/// Whether it passed; `None` if it is not selected.
fn replay_file(path: &Path, options: &Options, progress: &str) -> Result<Option<bool>> {
    let reading = || format!("{progress}: reading");
    let file = display::with_progress(reading, || read_file(path))?;
    let Description { kernel, source, .. } =
        Recording::describe(&file).map_err(|it| anyhow!(it))?;
    if !options.patterns.is_empty()
        && !options.patterns.iter().any(|it| matches(it, &kernel, &source))
    {
        return Ok(None);
    }
    let is_finished = FileKind::of(path) != Some(FileKind::Unfinished);
    let recording = display::with_progress(reading, || Recording::parse(&file, is_finished));
    let recording = recording.map_err(|cause| anyhow!(cause))?;
    ensure!(
        is_finished || !options.verify,
        "the kernel never ended, so there is no output to verify"
    );

    let image_name = image_file_name(recording.description.image_checksum);
    let image = read_file(&path.with_file_name(&image_name));
    let image = image.with_context(|| format!("cannot read its image, {image_name}"))?;
    ensure!(
        checksum(&image) == recording.description.image_checksum,
        "its image, {image_name}, is truncated or altered: the checksum is wrong"
    );
    let rank = path.parent().and_then(record::rank_of).map(|rank| format!("rank {rank}: "));
    writeln!(io::stdout(), "{}{}", rank.unwrap_or_default(), heading(&recording))?;
    if options.list {
        writeln!(io::stdout(), "  {}", inert(&path.to_string_lossy()))?;
        return Ok(Some(true));
    }
    engine::in_own_process(|| {
        allow_threads(&recording.description, options)?;
        // SAFETY: the user asked to run this recording, and both slices outlast the engine's use.
        let engine = unsafe { Engine::load(&file, &image, options.device) }?;
        let status = Mutex::new(progress.to_owned());
        let show =
            |text: String| status.lock().map_or((), |mut it| *it = format!("{progress}, {text}"));
        let shown = || status.lock().map(|status| status.clone()).unwrap_or_default();
        let (text, passed) =
            display::with_progress(shown, || sweep(&engine, &recording, &image, options, show));
        io::stdout().write_all(text.as_bytes())?;
        Ok(passed)
    })
    .map(Some)
}

fn heading(Recording { description: it, inputs, nanoseconds, outputs }: &Recording<'_>) -> String {
    let place = if it.source.is_empty() { String::new() } else { format!(" at {}", it.source) };
    let size = display::bytes(inputs.iter().map(|input| input.len() as u64).sum());
    let took = match outputs {
        Some(_) => format!("took {}", display::seconds(*nanoseconds as f64 * 1e-9)),
        None => "never ended".into(),
    };
    let first = inert(&format!("{}{place}, launch {}", it.kernel, it.occurrence));
    let device = inert(&format!("{} {}", it.backend, it.architecture));
    format!("{first}\n  recorded on {device} with {size} of data; {took}")
}
