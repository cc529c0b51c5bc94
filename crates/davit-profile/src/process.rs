//! What the threads of one process share. A forked child starts afresh.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use davit_omp::events::clock;
use davit_process::lock::Mutex;
use davit_process::mpi::Rank;

use crate::history::History;
use crate::layout::{Kind, span};
use crate::overlaps::Overlaps;
use crate::process_local::ProcessLocal;
use crate::store::{Record, Store};

/// The timeline keeps this many spans of any length.
const UNFILTERED_SPANS: u64 = 100_000;
/// After each further batch, a span must be ten times as long to be kept.
const SPANS_PER_BATCH: u64 = 20_000;

pub(crate) struct Settings {
    /// Where to leave the counts, if `davit profile` is to read them.
    pub folder: Option<PathBuf>,
    /// `None` if no timeline is wanted.
    pub shortest_span: Option<Duration>,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();
static PROCESS: ProcessLocal<OnceLock<Process>> = ProcessLocal::new(OnceLock::new);

pub(crate) struct Process {
    /// The tick that the timeline counts from.
    pub origin: u64,
    record: Record,
    pub store: Store,
    pub history: History,
    pub overlaps: Mutex<Overlaps>,
    pub has_timeline: bool,
    /// In ticks.
    pub shortest_span: AtomicU64,
    span_records: AtomicU64,
    /// How many images have been unloaded. Each time, the addresses that identify constructs may
    /// come to be reused.
    pub unloads: AtomicU64,
}

/// Call it once, before [`current`].
pub(crate) fn start(settings: Settings) {
    SETTINGS.get_or_init(|| settings);
    current();
}

#[inline]
pub(crate) fn current() -> &'static Process {
    PROCESS.get().get_or_init(|| Process::new(SETTINGS.wait()))
}

/// `None` in a forked child that has counted nothing.
pub(crate) fn if_used() -> Option<&'static Process> {
    PROCESS.get().get()
}

impl Process {
    /// Notes whether the times are a real GPU's.
    pub fn note_device(&self, device: davit::Device) {
        let what = device.capabilities();
        if !what.runs_host_code
            && !what.is_software_gpu
            && device.info().kind == davit::DeviceKind::Gpu
        {
            self.record.set(crate::layout::process::HAS_USED_GPU, 1);
        }
    }

    fn new(settings: &Settings) -> Self {
        let (origin, id) = (clock::now(), std::process::id());
        // The wall-clock time of the origin lines the timelines of several processes up.
        let unix_nanoseconds =
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        // Processes on several machines may share the folder, and an id.
        let name = format!("{id}-{unix_nanoseconds}");
        let store = Store::new(settings.folder.as_ref().map(|folder| folder.join(name)));
        let program = fs::read_link("/proc/thread-self/exe").unwrap_or_default();
        let rank = Rank::current().map(|rank| rank.number.to_string()).unwrap_or_default();
        let record = store.append(
            Kind::Process,
            &[id.into(), unix_nanoseconds, clock::ticks_per_second() as u64],
            &[&program.file_name().unwrap_or_default().to_string_lossy(), &rank],
        );
        Self {
            origin,
            record,
            store,
            history: History::new(),
            overlaps: Mutex::default(),
            has_timeline: settings.shortest_span.is_some(),
            shortest_span: clock::ticks(settings.shortest_span.unwrap_or_default()).into(),
            span_records: 0.into(),
            unloads: 0.into(),
        }
    }

    /// Raises `shortest_span` as the timeline grows, so that it stays small and keeps the long spans.
    pub fn note_span_record(&self) {
        let spans = self.span_records.fetch_add(1, Ordering::Relaxed) * span::PER_RECORD as u64;
        if let Some(excess) = spans.checked_sub(UNFILTERED_SPANS) {
            let microseconds = 10_u64.saturating_pow(1 + (excess / SPANS_PER_BATCH) as u32);
            let ticks = clock::ticks(Duration::from_micros(microseconds));
            self.shortest_span.fetch_max(ticks, Ordering::Relaxed);
        }
    }
}
