//! Where checked processes leave their findings for the `davit` command: a table of counters, and then
//! a record for each distinct finding.
//!
//! It is shared memory that the command holds. So it survives any crash, and needs neither a descriptor
//! nor a file, which the program may close or limit in size.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::findings::{Counter, Record};
use crate::segment::Segment;

const BYTES: usize = 16 << 20;
const COUNTERS: usize = 1 << 16;
const TABLE_BYTES: usize = COUNTERS * size_of::<u64>();
/// A link in the folder, whose target is the segment's id.
const LINK: &str = "journal";

/// One run's journal, as any of its processes has it.
pub struct Journal(Segment);

impl Journal {
    /// Makes an empty one, which others can then open.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let segment = Segment::new(BYTES, 0)?;
        std::os::unix::fs::symlink(segment.id().to_string(), folder.join(LINK))?;
        Ok(Self(segment))
    }

    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let id = std::fs::read_link(folder.join(LINK))?.to_string_lossy().parse();
        Ok(Self(Segment::attach(id.map_err(io::Error::other)?, 0)?))
    }

    fn counters(&self) -> &[AtomicU64; COUNTERS] {
        // SAFETY: the segment starts with the table, and any bits are valid atomics.
        unsafe { &*(self.0.start() as *const _) }
    }

    /// Adds to the counter at a position, and gives what it was.
    pub(crate) fn add(&self, position: usize, amount: usize) -> usize {
        self.counters().get(position).map_or(0, |it| it.fetch_add(amount as u64, Relaxed) as usize)
    }

    /// The value of a counter.
    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters()[counter as usize].load(Relaxed)
    }

    /// How often a finding was seen.
    pub fn count(&self, record: &Record) -> u64 {
        self.counters().get(record.id).map_or(1, |count| count.load(Relaxed).max(1))
    }

    /// Adds a record, if there is room for it.
    pub(crate) fn append(&self, record: &Record) {
        let Ok(bytes) = postcard::to_stdvec_cobs(record) else { return };
        let start = TABLE_BYTES + self.add(Counter::RecordedBytes as usize, bytes.len());
        if start + bytes.len() <= BYTES {
            // SAFETY: the range is within the segment, and the counter has given it to this call alone.
            unsafe { bytes.as_ptr().copy_to((self.0.start() + start) as *mut u8, bytes.len()) };
        }
    }

    /// Whether records have been left out.
    pub fn has_overflowed(&self) -> bool {
        self.counter(Counter::RecordedBytes) as usize > BYTES - TABLE_BYTES
    }

    /// The records that are whole, in the order in which they were found.
    pub fn records(&self) -> Vec<Record> {
        let length = (self.counter(Counter::RecordedBytes) as usize).min(BYTES - TABLE_BYTES);
        let mut bytes = vec![0; length];
        // SAFETY: the range is within the segment.
        unsafe {
            bytes.as_mut_ptr().copy_from((self.0.start() + TABLE_BYTES) as *const u8, length)
        };
        // A zero ends each, so one that a crash cut short spoils no other.
        let frames = bytes.split_mut(|&byte| byte == 0);
        frames.filter_map(|frame| postcard::from_bytes_cobs(frame).ok()).collect()
    }
}
