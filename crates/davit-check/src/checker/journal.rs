//! Writing findings to the journal. A repeat only adds to a counter.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use davit_omp::Location;
use davit_process::lock::Mutex;

use super::context;
use super::ledger::{At, Identity};
use crate::findings::{
    Counter, DeviceAccess, FIRST_ID, Fault, Frame, HistoryEntry, Origin, Record, Subject,
};
use crate::journal::Journal;
use crate::stack;

static JOURNAL: OnceLock<(Journal, PathBuf)> = OnceLock::new();
/// The ids of the findings so far, by a hash of what tells them apart.
static IDS: Mutex<BTreeMap<u64, usize>> = Mutex::leaf(BTreeMap::new());
/// The loaded images, by number, for the command to read lines from.
static IMAGES: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::leaf(BTreeMap::new());

pub(super) fn open(folder: &Path) -> io::Result<()> {
    let journal = Journal::open(folder)?;
    JOURNAL.get_or_init(|| (journal, folder.into()));
    Ok(())
}

pub(super) fn is_open() -> bool {
    JOURNAL.get().is_some()
}

pub(super) fn folder() -> &'static Path {
    &JOURNAL.wait().1
}

/// Locks what a forked child needs whole.
pub(super) fn hold() -> impl Sized {
    (IDS.lock(), IMAGES.lock())
}

fn add(position: usize) -> usize {
    JOURNAL.wait().0.add(position, 1)
}

pub(crate) fn count(counter: Counter) {
    add(counter as usize);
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
fn save_images(origin: &mut Origin) {
    let Origin::Code { frames } = origin else { return };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    for Frame { object, .. } in frames {
        let images = IMAGES.lock();
        let Some(image) = object.parse().ok().and_then(|number| images.get(&number)) else {
            continue;
        };
        let path = folder().join(format!("image-{:x}", xxhash_rust::xxh3::xxh3_64(image)));
        // Without the file, the finding only lacks a line. Passing the limit would kill the program.
        if !path.exists() && image.len() as u64 <= limit.rlim_cur {
            let _ = fs::write(&path, image);
        }
        *object = path.to_string_lossy().into();
    }
}

/// `inside` is an address in the object that was built from that file.
fn construct_at(Location { file, line, column, .. }: Location, inside: usize) -> Origin {
    let object = stack::locate(inside).map(|frame| frame.object).unwrap_or_default();
    Origin::Construct { file, line, column, object }
}

impl At {
    pub fn origin(&self) -> Origin {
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
            mut fault,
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
        if let Fault::PastHostBlock { by: Some(name), .. } | Fault::HostOnlyCall { name } = &fault {
            name.hash(&mut hasher);
        }
        // Without -g, all constructs of a file share one description.
        context::with(|now| now.kernel.hash(&mut hasher));
        let mut is_new = false;
        let id = *IDS.lock().entry(hasher.finish()).or_insert_with(|| {
            is_new = true;
            FIRST_ID + add(Counter::Findings as usize)
        });
        add(id);
        if !is_new {
            return;
        }

        let mut access = if origin == Origin::Unknown { call.origin() } else { origin };
        save_images(&mut access);
        if let Fault::Race(race) = &mut fault {
            save_images(&mut race.other.origin);
        }
        let kernel = Some(context::with(|now| now.kernel.clone())).filter(|name| !name.is_empty());
        let subject = subject.map(|identity| {
            let Identity { name, descriptor, parameter, bytes, start, shape, history } = identity;
            let history = history.into_iter();
            let history = history.map(|s| HistoryEntry {
                action: s.action,
                origin: s.at.origin(),
                times: s.times,
            });
            let expression = name.text().or_else(|| descriptor.text());
            let declared =
                name.declaration().map_or(Origin::Unknown, |at| construct_at(at, name.0));
            let shape = shape.as_deref().cloned();
            Subject {
                expression,
                declared,
                parameter,
                bytes,
                start,
                shape,
                history: history.collect(),
            }
        });
        let is_in_construct = context::with(|now| now.kind.is_some() && now.at == construct);
        let record = Record {
            id,
            fault,
            device,
            subject,
            construct: construct.origin(),
            kernel,
            access,
            callers: if is_in_construct { At::here().origin() } else { Origin::Unknown },
            actor,
        };
        JOURNAL.wait().0.append(&record);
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
