//! The settings, and what the threads of one process share. A forked child starts afresh.

use std::io::BufWriter;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{env, fs};

use davit_omp::rank::Rank;
use davit_omp::setting::whole;
use davit_omp::stderr::warn;

use crate::api::Queues;
use crate::clock::Clock;
use crate::history::History;
use crate::layout::{Kind, span};
use crate::store::Store;
use crate::thread::Thread;
use crate::{Profile, openmp, write_trace};

/// Names the folder in which each process leaves a file for `davit profile`.
pub const FOLDER_VARIABLE: &str = "DAVIT_INTERNAL_PROFILE_FOLDER";
/// Is set if `davit profile` wants the timeline too.
pub const TIMELINE_VARIABLE: &str = "DAVIT_INTERNAL_PROFILE_TIMELINE";

/// The timeline keeps this many spans of any length.
const UNFILTERED_SPANS: u64 = 100_000;
/// After each further batch, a span must be ten times as long to be kept.
const SPANS_PER_BATCH: u64 = 20_000;

struct Settings {
    folder: Option<PathBuf>,
    trace: Option<PathBuf>,
    /// `None` if no timeline is wanted.
    shortest_span: Option<Duration>,
    first_process: u32,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();
static FIRST: OnceLock<Process> = OnceLock::new();
static CURRENT: AtomicPtr<OnceLock<Process>> = AtomicPtr::new((&raw const FIRST).cast_mut());

pub(crate) struct Process {
    pub clock: Clock,
    pub store: Store,
    pub history: History,
    pub has_timeline: bool,
    /// In ticks.
    pub shortest_span: AtomicU64,
    span_records: AtomicU64,
    /// Changes when the addresses that identify constructs may have been reused.
    pub unloads: AtomicU64,
    /// The states of threads that have ended, for new threads to go on with.
    pub idle_threads: Mutex<Vec<&'static mut Thread>>,
    pub queues: Mutex<Queues>,
}

/// Starts profiling if the environment asks for it, and says whether it is on.
#[inline]
pub fn start() -> bool {
    static IS_ON: OnceLock<bool> = OnceLock::new();
    *IS_ON.get_or_init(|| {
        let path = |name| std::path::absolute(env::var_os(name)?).ok();
        let (folder, trace) = (path(FOLDER_VARIABLE), path("LIBOMPTARGET_PROFILE"));
        if folder.is_none() && trace.is_none() {
            return false;
        }
        let has_timeline = trace.is_some() || env::var_os(TIMELINE_VARIABLE).is_some();
        let shortest_span = has_timeline.then(granularity);
        let first_process = std::process::id();
        SETTINGS.get_or_init(|| Settings { folder, trace, shortest_span, first_process });
        // SAFETY: the handler is a plain function of a library that is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        current();
        davit_omp::events::subscribe(&openmp::Profiler);
        true
    })
}

fn granularity() -> Duration {
    let microseconds = whole().read("LIBOMPTARGET_PROFILE_GRANULARITY").unwrap_or_else(|setting| {
        warn(&format!("{setting}, not a whole number of microseconds; it is ignored"));
        None
    });
    Duration::from_micros(microseconds.unwrap_or(0))
}

extern "C" fn in_child() {
    CURRENT.store(Box::leak(Box::default()), Ordering::Release);
}

#[inline(always)]
fn cell() -> &'static OnceLock<Process> {
    // SAFETY: it always points to a cell that is never freed.
    unsafe { &*CURRENT.load(Ordering::Acquire) }
}

#[inline(always)]
pub(crate) fn current() -> &'static Process {
    cell().get_or_init(|| Process::new(SETTINGS.wait()))
}

impl Process {
    fn new(settings: &Settings) -> Self {
        let (clock, id) = (Clock::start(), std::process::id());
        // Processes on several machines may share the folder, and a number.
        let name = format!("{id}-{}", clock.unix_nanoseconds);
        let store = Store::new(settings.folder.as_ref().map(|folder| folder.join(name)));
        let program = fs::read_link("/proc/thread-self/exe").unwrap_or_default();
        let rank = Rank::current().map(|rank| rank.number.to_string()).unwrap_or_default();
        store.append(
            Kind::Process,
            &[id.into(), clock.unix_nanoseconds, clock.ticks_per_second as u64],
            &[&program.file_name().unwrap_or_default().to_string_lossy(), &rank],
        );
        Self {
            clock,
            store,
            history: History::new(),
            has_timeline: settings.shortest_span.is_some(),
            shortest_span: clock.ticks(settings.shortest_span.unwrap_or_default()).into(),
            span_records: 0.into(),
            unloads: 0.into(),
            idle_threads: Mutex::default(),
            queues: Mutex::default(),
        }
    }

    /// Raises the bar as the timeline grows, so that it stays small and keeps the long spans.
    pub fn note_span_record(&self) {
        let spans = self.span_records.fetch_add(1, Ordering::Relaxed) * span::PER_RECORD as u64;
        if let Some(excess) = spans.checked_sub(UNFILTERED_SPANS) {
            let microseconds = 10_u64.saturating_pow(1 + (excess / SPANS_PER_BATCH) as u32);
            let ticks = self.clock.ticks(Duration::from_micros(microseconds));
            self.shortest_span.fetch_max(ticks, Ordering::Relaxed);
        }
    }
}

/// Writes the file that `LIBOMPTARGET_PROFILE` names, as the process ends.
pub fn finish() {
    let Some(Settings { trace: Some(pattern), first_process, .. }) = SETTINGS.get() else { return };
    let Some(profile) = cell().get().and_then(|p| Profile::parse(&p.store.snapshot())) else {
        return;
    };
    let (pattern, id) = (pattern.as_os_str().as_bytes(), std::process::id());
    let path = match pattern.windows(2).rposition(|pair| pair == b"%p") {
        Some(at) => [&pattern[..at], id.to_string().as_bytes(), &pattern[at + 2..]].concat(),
        None if id == *first_process => pattern.to_vec(),
        None => [pattern, format!(".{id}").as_bytes()].concat(),
    };
    let path = PathBuf::from(std::ffi::OsString::from_vec(path));
    let path = Rank::current().map(|rank| rank.own_file(&path)).unwrap_or(path);
    let file = fs::File::create(&path).map(BufWriter::new);
    if let Err(cause) = file.and_then(|mut file| write_trace(&[profile], &mut file)) {
        warn(&format!("cannot write LIBOMPTARGET_PROFILE to {}: {cause}", path.display()));
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
