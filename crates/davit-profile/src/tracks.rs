//! The tracks of the timeline. Spans on one track never overlap.
//!
//! A thread has a track for its calls, and one for each device whose work it waits for. Deferred
//! regions overlap each other and belong to no thread, so they share *lanes* with the same tracks.

use std::sync::atomic::{AtomicUsize, Ordering};

use davit_omp::events::Span;
use davit_process::lock::Mutex;

use crate::layout::Kind;
use crate::process::Process;
use crate::process_local::ProcessLocal;

/// The tracks of one thread or lane, each added when it is first needed.
pub(crate) struct Tracks {
    owner: String,
    /// The owner's own, then one for each device.
    ids: Vec<Option<u32>>,
}

impl Tracks {
    pub fn of(owner: String) -> Self {
        Self { owner, ids: Vec::new() }
    }

    /// The track of the owner's calls, or of its work on a device.
    #[inline]
    pub fn get(&mut self, process: &Process, device: Option<usize>) -> u32 {
        if !process.has_timeline {
            return 0;
        }
        let index = device.map_or(0, |number| number + 1);
        self.ids.get(index).copied().flatten().unwrap_or_else(|| self.add(process, device))
    }

    #[cold]
    fn add(&mut self, process: &Process, device: Option<usize>) -> u32 {
        let (index, title) = match device {
            None => (0, self.owner.clone()),
            Some(number) => {
                // The owner's own track is listed first.
                self.get(process, None);
                (number + 1, format!("device {number} queue of {}", self.owner))
            }
        };
        self.ids.resize(self.ids.len().max(index + 1), None);
        *self.ids[index].insert(process.store.append(Kind::Track, &[], &[&title]).id)
    }
}

#[derive(Default)]
struct Lanes {
    /// Each with the end of its last region.
    idle: Mutex<Vec<(Tracks, u64)>>,
    count: AtomicUsize,
}

/// Finds a lane that is free for the whole of a deferred region. Gives its track for the call, and
/// the one for the work on the device.
pub(crate) fn in_lane(process: &Process, device: usize, region: Span) -> [u32; 2] {
    static LANES: ProcessLocal<Lanes> = ProcessLocal::new(Lanes::default);
    if !process.has_timeline {
        return [0, 0];
    }
    let Lanes { idle, count } = LANES.get();
    let free = idle.lock().extract_if(.., |(_, busy_until)| *busy_until <= region.start).next();
    let mut lane = free.map(|(lane, _)| lane).unwrap_or_else(|| {
        Tracks::of(format!("nowait lane {}", count.fetch_add(1, Ordering::Relaxed) + 1))
    });
    let tracks = [None, Some(device)].map(|device| lane.get(process, device));
    idle.lock().push((lane, region.end));
    tracks
}
