//! Starting the profiler as the environment asks, and writing `LIBOMPTARGET_PROFILE` at the end.

use std::io::BufWriter;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use davit_omp::events::{self, Event, Observer, Want};
use davit_process::mpi::Rank;
use davit_process::setting::{LIBOMPTARGET_PROFILE, LIBOMPTARGET_PROFILE_GRANULARITY};
use davit_process::stderr::warn;

use crate::process::{self, Settings};
use crate::read::Profile;
use crate::trace::write_trace;
use crate::{openmp, process_local};

/// Names the folder in which each process leaves a file for `davit profile`.
pub const FOLDER_VARIABLE: &str = "DAVIT_INTERNAL_PROFILE_FOLDER";
/// Is set if `davit profile` wants the timeline too.
pub const TIMELINE_VARIABLE: &str = "DAVIT_INTERNAL_PROFILE_TIMELINE";
/// Is set if `davit profile` wants OpenMP's work on a GPU timed by the device's own events.
pub const DEVICE_CLOCK_VARIABLE: &str = "DAVIT_INTERNAL_PROFILE_DEVICE_CLOCK";

/// The value of `LIBOMPTARGET_PROFILE`, and the id of the process that read it.
static TRACE: OnceLock<(PathBuf, u32)> = OnceLock::new();

struct Profiler;

impl Observer for Profiler {
    fn observe(&self, event: &Event<'_>) {
        match event {
            // The program ends without its exit handlers.
            Event::Failed { .. } => finish(),
            _ => openmp::observe(event),
        }
    }
}

/// Starts profiling if the environment asks for it, and says whether it is on.
#[inline]
pub fn start() -> bool {
    static IS_ON: OnceLock<bool> = OnceLock::new();
    *IS_ON.get_or_init(|| {
        // The program may change its working directory later.
        let absolute = |path: PathBuf| std::path::absolute(path).ok();
        let folder = env::var_os(FOLDER_VARIABLE).map(PathBuf::from).and_then(absolute);
        let trace = LIBOMPTARGET_PROFILE.get().and_then(absolute);
        if folder.is_none() && trace.is_none() {
            return false;
        }
        let has_timeline = trace.is_some() || env::var_os(TIMELINE_VARIABLE).is_some();
        if let Some(trace) = trace {
            TRACE.get_or_init(|| (trace, std::process::id()));
        }
        davit_process::fork::in_child(process_local::forget_parent);
        process::start(Settings { folder, shortest_span: has_timeline.then(granularity) });
        events::want(Want::Times);
        if env::var_os(DEVICE_CLOCK_VARIABLE).is_some() {
            events::want(Want::DeviceTimes);
        }
        events::subscribe(&Profiler);
        true
    })
}

fn granularity() -> Duration {
    Duration::from_micros(LIBOMPTARGET_PROFILE_GRANULARITY.get_or_default())
}

/// Writes the file that `LIBOMPTARGET_PROFILE` names, as the process ends.
pub fn finish() {
    let Some((pattern, first_process)) = TRACE.get() else { return };
    let Some(profile) = process::if_used().and_then(|it| Profile::parse(&it.store.snapshot()))
    else {
        return;
    };
    let path = trace_path(pattern, *first_process);
    let file = fs::File::create(&path).map(BufWriter::new);
    if let Err(cause) = file.and_then(|mut file| write_trace(&[profile], &mut file)) {
        warn(&format!("cannot write LIBOMPTARGET_PROFILE to {}: {cause}", path.display()));
    }
}

/// This process's own file: `%p` stands for its id, which a forked child otherwise appends.
fn trace_path(pattern: &Path, first_process: u32) -> PathBuf {
    let (pattern, id) = (pattern.as_os_str().as_bytes(), std::process::id());
    let path = match pattern.windows(2).rposition(|pair| pair == b"%p") {
        Some(at) => [&pattern[..at], id.to_string().as_bytes(), &pattern[at + 2..]].concat(),
        None if id == first_process => pattern.to_vec(),
        None => [pattern, format!(".{id}").as_bytes()].concat(),
    };
    let path = PathBuf::from(std::ffi::OsString::from_vec(path));
    Rank::current().map(|rank| rank.own_file(&path)).unwrap_or(path)
}
