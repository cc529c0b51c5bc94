//! Writing findings to this process's journal. A repeat only adds to a counter.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use davit_omp::Location;
use davit_process::lock::Mutex;

use super::context;
use super::ledger::{At, Identity};
use crate::findings::{
    COUNTERS, Counter, DeviceAccess, EXTENSION, FIRST_ID, Fault, Frame, HistoryEntry, Origin,
    Record, Subject,
};
use crate::{pages, stack};

struct Journal {
    path: PathBuf,
    counters: &'static [AtomicU64; COUNTERS],
}

static JOURNAL: OnceLock<Journal> = OnceLock::new();
/// The ids of the findings so far, by a hash of what tells them apart.
static IDS: Mutex<BTreeMap<u64, usize>> = Mutex::leaf(BTreeMap::new());
/// The loaded images, by number, for the command to read lines from.
static IMAGES: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::leaf(BTreeMap::new());

pub(super) fn open(folder: &Path) -> io::Result<()> {
    // A process keeps its number when it becomes another program.
    let paths = (0..).map(|turn| folder.join(format!("{}-{turn}.{EXTENSION}", std::process::id())));
    let path = { paths }.find(|path| !path.exists()).unwrap_or_default();
    let mut file = File::create_new(&path)?;
    file.write_all(&vec![0; 8 * COUNTERS])?;
    // SAFETY: the table is mapped for good, and zeros are valid atomics.
    let counters = unsafe { &*(pages::map(0..8 * COUNTERS, Some(&file))? as *const _) };
    JOURNAL.get_or_init(|| Journal { path, counters });
    Ok(())
}

pub(super) fn is_open() -> bool {
    JOURNAL.get().is_some()
}

pub(super) fn folder() -> &'static Path {
    JOURNAL.wait().path.parent().unwrap_or(Path::new(""))
}

fn add(position: usize) -> u64 {
    let counter = JOURNAL.wait().counters.get(position);
    counter.map_or(0, |counter| counter.fetch_add(1, Ordering::Relaxed))
}

pub(super) fn count(counter: Counter) {
    add(counter as usize);
}

/// In one write, so that the records of several threads do not mix.
fn append(record: &Record) -> io::Result<()> {
    let bytes = postcard::to_stdvec(record).map_err(io::Error::other)?;
    File::options().append(true).open(&JOURNAL.wait().path)?.write_all(&bytes)
}

/// Gives the image a number.
pub(crate) fn keep_image(image: &[u8]) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let (number, image) = (NEXT.fetch_add(1, Ordering::Relaxed), image.to_vec());
    IMAGES.lock().insert(number, image);
    number
}

pub(crate) fn drop_image(number: usize) {
    IMAGES.lock().remove(&number);
}

/// The worker names an image by its number; the command needs a file.
fn save_image(frame: &mut Frame) {
    let Ok(number) = frame.object.parse::<usize>() else { return };
    let path = JOURNAL.wait().path.with_extension(format!("{}.image{number}", std::process::id()));
    if let Some(image) = IMAGES.lock().get(&number).filter(|_| !path.exists()) {
        // Without the file, the finding only lacks a line.
        let _ = fs::write(&path, image);
    }
    frame.object = path.to_string_lossy().into();
}

/// `inside` is an address in the object that was built from that file.
fn construct_at(Location { file, line, column, .. }: Location, inside: usize) -> Origin {
    let object = stack::locate(inside).map(|frame| frame.object).unwrap_or_default();
    Origin::Construct { file, line, column, object }
}

impl At {
    fn origin(&self) -> Origin {
        match self {
            Self::Construct(site) => {
                site.location().map_or(Origin::Unknown, |at| construct_at(at, site.0))
            }
            Self::Stack(addresses) => {
                let own = stack::locate(open as *const () as usize).map(|frame| frame.object);
                let frames = addresses.iter().filter_map(|&address| stack::locate(address));
                let frames = frames.filter(|frame| Some(&frame.object) != own.as_ref()).collect();
                Origin::Code { frames }
            }
        }
    }
}

/// A finding whose names and places are still addresses. It is published with no lock held on the
/// ledger.
pub(super) struct PendingFinding {
    pub fault: Fault,
    pub device: usize,
    pub subject: Option<Identity>,
    /// `None` for the construct that the thread is in.
    pub construct: Option<At>,
    /// The host's call or access at fault.
    pub call: At,
    /// The device's access at fault.
    pub access: DeviceAccess,
}

impl PendingFinding {
    pub fn new(fault: Fault, device: usize, subject: Option<Identity>) -> Self {
        Self {
            fault,
            device,
            subject,
            construct: None,
            call: At::NOWHERE,
            access: DeviceAccess::default(),
        }
    }

    pub fn publish(self) {
        let Self {
            fault,
            device,
            subject,
            construct,
            call,
            access: DeviceAccess { origin, actor },
        } = self;
        let construct = construct.unwrap_or_else(|| {
            context::with(|now| now.kind.map_or(At::NOWHERE, |_| now.at.clone()))
        });
        let mut hasher = DefaultHasher::new();
        let made = subject.as_ref().map(|s| (s.name, s.history.first().map(|step| &step.at)));
        (std::mem::discriminant(&fault), made, &construct, &call).hash(&mut hasher);
        match &origin {
            Origin::Code { frames } => frames.first().hash(&mut hasher),
            Origin::Lines { lines } => lines.first().hash(&mut hasher),
            _ => {}
        }
        // Without -g, all constructs of a file share one description.
        context::with(|now| now.kernel.hash(&mut hasher));
        let mut is_new = false;
        let id = *IDS.lock().entry(hasher.finish()).or_insert_with(|| {
            is_new = true;
            FIRST_ID + add(Counter::Findings as usize) as usize
        });
        add(id);
        if !is_new {
            return;
        }

        let mut access = if origin == Origin::Unknown { call.origin() } else { origin };
        if let Origin::Code { frames } = &mut access {
            frames.iter_mut().for_each(save_image);
        }
        let kernel = Some(context::with(|now| now.kernel.clone())).filter(|name| !name.is_empty());
        let subject = subject.map(|Identity { name, descriptor, bytes, start, history }| {
            let history = history.into_iter();
            let history = history.map(|s| HistoryEntry {
                action: s.action,
                origin: s.at.origin(),
                times: s.times,
            });
            let expression = name.text().or_else(|| descriptor.text());
            let declared =
                name.declaration().map_or(Origin::Unknown, |at| construct_at(at, name.0));
            Subject { expression, declared, bytes, start, history: history.collect() }
        });
        let record = Record {
            id,
            fault,
            device,
            subject,
            construct: construct.origin(),
            kernel,
            access,
            actor,
        };
        if let Err(cause) = append(&record) {
            eprintln!("davit: error: `davit check` cannot record a finding: {cause}");
        }
    }

    /// Publishes it and ends the process, which cannot go on.
    pub fn stop(self) -> ! {
        self.publish();
        stop()
    }
}

/// Ends the process at a finding that has been published.
pub(super) fn stop() -> ! {
    count(Counter::Stopped);
    exit_at_once(1)
}

/// Ends the process with its output flushed. Exit handlers would wait for the device.
pub(super) fn exit_at_once(status: i32) -> ! {
    // SAFETY: null stands for every stream, and `_exit` has no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
