//! Append-only memory for records: a mapped file, or plain memory if no command will read it.
//!
//! Disk space is claimed before it is mapped, so a full disk loses records and never faults.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use davit_process::lock::Mutex;
use davit_process::stderr::warn;

use crate::layout::{Kind, SEGMENT_WORDS, process};

const SEGMENT_BYTES: usize = SEGMENT_WORDS * 8;
const MAX_TEXT_BYTES: usize = 8 << 10;

/// The fixed words of a record. One thread at a time writes them.
#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub id: u32,
    pub words: &'static [AtomicU64],
}

impl Record {
    #[inline]
    pub fn get(&self, word: usize) -> u64 {
        self.words[word].load(Relaxed)
    }

    #[inline]
    pub fn set(&self, word: usize, value: u64) {
        self.words[word].store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, word: usize, amount: u64) {
        self.set(word, self.get(word).wrapping_add(amount));
    }
}

pub(crate) struct Store {
    path: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    segments: Vec<&'static [AtomicU64]>,
    free: &'static [AtomicU64],
    records: u32,
    has_failed: bool,
}

impl Store {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, state: Mutex::default() }
    }

    /// Adds a record whose first words are `values` and whose others are zero.
    pub fn append(&self, kind: Kind, values: &[u64], texts: &[&str]) -> Record {
        let mut text = Vec::new();
        for each in texts {
            text.extend(each.bytes().filter(|&byte| byte != 0).take(MAX_TEXT_BYTES).chain([0]));
        }
        text.resize(text.len().next_multiple_of(8), 0);
        let length = 1 + kind.words() + text.len() / 8;

        let mut state = self.state.lock();
        if state.free.len() < length {
            state.free = self.grow(&mut state);
        }
        let record;
        (record, state.free) = state.free.split_at(length);
        let (words, tail) = record[1..].split_at(kind.words());
        words.iter().zip(values).for_each(|(word, value)| word.store(*value, Relaxed));
        for (word, bytes) in tail.iter().zip(text.as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        record[0].store(kind as u64 | (length as u64) << 8, Release);
        state.records += 1;
        Record { id: state.records - 1, words }
    }

    fn grow(&self, state: &mut State) -> &'static [AtomicU64] {
        let mapped = self.path.as_ref().filter(|_| !state.has_failed).and_then(|path| {
            let file = File::options().read(true).append(true).create(true).open(path);
            let segment = file.and_then(|file| map(&file, state.segments.len()));
            let give_up = |cause: &_| {
                warn(&format!("the profile is incomplete: {}: {cause}", path.display()));
                state.has_failed = true;
                if let Some(first) = state.segments.first() {
                    first[1 + process::IS_INCOMPLETE].store(1, Relaxed);
                }
            };
            segment.inspect_err(give_up).ok()
        });
        let segment = mapped.unwrap_or_else(|| zeroed_words(SEGMENT_WORDS));
        state.segments.push(segment);
        segment
    }

    /// What the file would hold now.
    pub fn snapshot(&self) -> Vec<u64> {
        let state = self.state.lock();
        state.segments.iter().copied().flatten().map(|word| word.load(Acquire)).collect()
    }
}

/// Memory that lasts as long as the process, and costs nothing until it is touched.
pub(crate) fn zeroed_words(count: usize) -> &'static [AtomicU64] {
    // SAFETY: zero is a valid `AtomicU64`.
    Box::leak(unsafe { Box::new_zeroed_slice(count).assume_init() })
}

fn map(file: &File, segment: usize) -> io::Result<&'static [AtomicU64]> {
    let (descriptor, offset) = (file.as_raw_fd(), (segment * SEGMENT_BYTES) as i64);
    io::Write::write_all(&mut &*file, &vec![0; SEGMENT_BYTES])?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the file has these bytes, only this process writes it, and the mapping is never
    // removed.
    unsafe {
        let anywhere = std::ptr::null_mut();
        match libc::mmap(anywhere, SEGMENT_BYTES, access, libc::MAP_SHARED, descriptor, offset) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(std::slice::from_raw_parts(start.cast(), SEGMENT_WORDS)),
        }
    }
}
