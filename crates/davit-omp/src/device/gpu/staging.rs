//! Merges a construct's small copies, by way of pinned host memory.
//!
//! A copy to the device may span gaps only between blocks that are new, where nothing is lost. A
//! copy from the device may span any gap within one allocation. The stage starts with a mirror of
//! the new blocks; the rest is dealt out in order, and is free again after each wait.

use std::ops::Range;

use davit::{
    Allocation, Arguments, Direction, Grid, Kernel, MemoryKind, Queue, Result, Serving, Transfer,
};
use smallvec::SmallVec;

use crate::device::transfer::transfer;
use crate::mapping::slab::CHUNK_BYTES;
use crate::mapping::{Step, StepKind};

const STAGE_BYTES: usize = 512 << 10;
/// Above this, the extra copy on the host costs more than pinned memory saves.
const SMALL_BYTES: usize = 16 << 10;
/// An array that has pointers attached in it is staged up to this size, to take them along.
const PATCHED_BYTES: usize = 256 << 10;
/// Keeps finding and inserting a run cheap.
const MAX_OPEN_RUNS: usize = 256;
const MAX_GAP_BYTES: usize = 4 << 10;

/// Device bytes that have a place on the stage.
#[derive(Clone, Copy)]
struct Run {
    device: usize,
    bytes: usize,
    stage: usize,
    /// The last step in it.
    step: Step,
}

impl Run {
    fn end(&self) -> usize {
        self.device + self.bytes
    }
}

pub(crate) struct Staging {
    queue: Queue,
    stage: Option<Allocation>,
    used: usize,
    /// Copies that are not queued yet: disjoint, and for uploads in the order of their addresses.
    runs: Vec<Run>,
    /// What to copy on the host after the next wait: destination, source and size.
    deliveries: Vec<[usize; 3]>,
    is_busy: bool,
    /// For a queued kernel that may call the host.
    serving: Option<Serving>,
}

fn holds(range: &Range<usize>, step: &Step) -> bool {
    range.start <= step.device && step.device + step.bytes <= range.end
}

/// Neighbouring addresses may be of different allocations, which one copy must not span.
fn in_one_mapping(a: &Step, b: &Step) -> bool {
    a.item == b.item || a.pin.is_some() && a.pin == b.pin
}

/// # Safety
/// Both ranges are valid host memory, and apart.
unsafe fn copy_on_host(to: usize, from: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes) };
}

impl Staging {
    pub fn new(queue: Queue) -> Self {
        Self {
            queue,
            stage: None,
            used: CHUNK_BYTES,
            runs: Vec::new(),
            deliveries: Vec::new(),
            is_busy: false,
            serving: None,
        }
    }

    /// The queue, for work that the next `wait` must cover.
    pub fn queue(&mut self) -> &Queue {
        self.is_busy = true;
        &self.queue
    }

    /// Queues the one kernel that the next `wait` covers.
    ///
    /// # Safety
    /// The kernel is sound on the arguments until then.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        self.serving = unsafe { self.queue().launch_served(kernel, grid, arguments) }?;
        Ok(())
    }

    /// The queue, for work that the caller waits for itself.
    pub fn idle_queue(&self) -> &Queue {
        &self.queue
    }

    /// Waits for all that is queued, and completes the copies to the host. It must be called
    /// after a failure too, since earlier work may be running.
    pub fn wait(&mut self) -> Result<()> {
        let outcome =
            if std::mem::take(&mut self.is_busy) { self.queue.synchronize() } else { Ok(()) };
        let outcome = self.serving.take().map_or(Ok(()), Serving::finish).and(outcome);
        for [to, from, bytes] in self.deliveries.drain(..).filter(|_| outcome.is_ok()) {
            // SAFETY: the promise made to `download`.
            unsafe { copy_on_host(to, from, bytes) };
        }
        self.runs.clear();
        self.used = CHUNK_BYTES;
        outcome
    }

    fn start(&mut self) -> Result<usize> {
        if let Some(stage) = &self.stage {
            return Ok(stage.address());
        }
        Ok(self
            .stage
            .insert(self.queue.device().allocate(MemoryKind::Host, STAGE_BYTES, 64)?)
            .address())
    }

    /// Makes sure that the stage has room, by finishing what is on it if need be.
    unsafe fn make_room(&mut self, bytes: usize, direction: Direction) -> Result<()> {
        if self.used + bytes <= STAGE_BYTES {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.flush(direction) }.and_then(|()| self.wait())
    }

    unsafe fn queue_copy(
        &mut self,
        direction: Direction,
        device: usize,
        host: usize,
        bytes: usize,
    ) -> Result<()> {
        let (to, from) =
            if direction == Direction::ToDevice { (device, host) } else { (host, device) };
        // SAFETY: the caller's promise.
        unsafe { self.queue().copy_raw(&Transfer { direction, to, from, bytes }) }
    }

    unsafe fn flush(&mut self, direction: Direction) -> Result<()> {
        while let Some(Run { device, bytes, stage, .. }) = self.runs.pop() {
            // SAFETY: the caller's promise.
            unsafe { self.queue_copy(direction, device, stage, bytes) }?;
        }
        Ok(())
    }

    /// Gives a step its place on the stage: in the run at `neighbour` if that can grow to take it
    /// in, and else in a new run at `position`.
    fn place(&mut self, step: &Step, neighbour: Option<usize>, position: usize) -> Result<usize> {
        let start = self.start()?;
        let grows = |run: &&mut Run| run.stage + run.bytes == start + self.used;
        let run = match neighbour.map(|at| &mut self.runs[at]).filter(grows) {
            Some(run) => run,
            None => {
                let run =
                    Run { device: step.device, bytes: 0, stage: start + self.used, step: *step };
                self.runs.insert_mut(position, run)
            }
        };
        (run.bytes, run.step) = (run.bytes.max(step.device + step.bytes - run.device), *step);
        self.used = run.stage + run.bytes - start;
        Ok(run.stage + (step.device - run.device))
    }

    /// Queues a copy of a few words, which it has read when it returns.
    ///
    /// # Safety
    /// The device has room for them at that address until the next wait.
    pub unsafe fn write_words(&mut self, to: usize, words: &[u64]) -> Result<()> {
        let bytes = size_of_val(words);
        // SAFETY: the caller's promise, and the stage has room.
        unsafe {
            self.make_room(bytes, Direction::ToDevice)?;
            let stage = self.start()? + self.used;
            self.used += bytes;
            copy_on_host(stage, words.as_ptr() as usize, bytes);
            self.queue_copy(Direction::ToDevice, to, stage, bytes)
        }
    }

    /// Queues the steps that go to the device, with the effect of making them in order. `fresh`
    /// holds only new blocks, whose other bytes may be overwritten.
    ///
    /// # Safety
    /// The steps' ranges stay valid until the next wait.
    pub unsafe fn upload(&mut self, steps: &[Step], fresh: &Range<usize>) -> Result<()> {
        let has_pointers = steps.iter().any(|step| step.kind == StepKind::WritePointer);
        let staged_bytes = if has_pointers { PATCHED_BYTES } else { SMALL_BYTES };
        let mut mirrored = fresh.end..fresh.start;
        // SAFETY: the caller's promise; each place on the stage has room for its step.
        unsafe {
            for step in steps.iter().filter(|step| step.kind != StepKind::ToHost) {
                if self.runs.len() >= MAX_OPEN_RUNS {
                    // The large ones stay open for the pointers that are yet to come.
                    let large: Vec<_> =
                        self.runs.extract_if(.., |run| run.bytes > SMALL_BYTES).collect();
                    self.flush(Direction::ToDevice)?;
                    self.runs.extend(large);
                }
                let end = step.device + step.bytes;
                let mut at = self.runs.partition_point(|run| run.end() <= step.device);
                let stage = match self.runs.get(at).copied().filter(|run| run.device < end) {
                    _ if holds(fresh, step) => {
                        mirrored = mirrored.start.min(step.device)..mirrored.end.max(end);
                        self.start()? + (step.device - fresh.start)
                    }
                    Some(run) if holds(&(run.device..run.end()), step) => {
                        run.stage + (step.device - run.device)
                    }
                    overlapped => {
                        if overlapped.is_some() {
                            self.flush(Direction::ToDevice)?;
                        }
                        if step.bytes > staged_bytes {
                            self.queue_copy(
                                Direction::ToDevice,
                                step.device,
                                step.host,
                                step.bytes,
                            )?;
                            continue;
                        }
                        self.make_room(step.bytes, Direction::ToDevice)?;
                        at = at.min(self.runs.len());
                        let adjoins = |&before: &usize| {
                            let run = &self.runs[before];
                            run.end() == step.device && in_one_mapping(&run.step, step)
                        };
                        self.place(step, at.checked_sub(1).filter(adjoins), at)?
                    }
                };
                copy_on_host(stage, transfer(step).from, step.bytes);
            }
            if !mirrored.is_empty() {
                let stage = self.start()? + (mirrored.start - fresh.start);
                self.queue_copy(Direction::ToDevice, mirrored.start, stage, mirrored.len())?;
            }
            self.flush(Direction::ToDevice)
        }
    }

    /// Queues a read of new blocks into the mirror, before it is known whether they will be needed.
    ///
    /// # Safety
    /// The range is part of a slab's chunk, which stays allocated until the next wait.
    pub unsafe fn read_ahead(&mut self, range: &Range<usize>) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let mirror = self.start()?;
        // SAFETY: the caller's promise, and the mirror has the size of a chunk.
        unsafe { self.queue_copy(Direction::ToHost, range.start, mirror, range.len()) }
    }

    /// Queues the steps that go to the host; the next wait completes them. The mirror holds the
    /// range `read_ahead` already, and each of `chunks` is within one allocation.
    ///
    /// # Safety
    /// The steps' ranges stay valid until the next wait.
    pub unsafe fn download(
        &mut self,
        steps: &[Step],
        read_ahead: &Range<usize>,
        chunks: &[Range<usize>],
    ) -> Result<()> {
        // Their order does not matter, and by address the most of them merge.
        let mut sorted: SmallVec<[_; 32]> =
            steps.iter().filter(|step| step.kind == StepKind::ToHost).collect();
        sorted.sort_unstable_by_key(|step| step.device);
        // SAFETY: the caller's promise.
        unsafe {
            for step in sorted {
                let stage = if holds(read_ahead, step) {
                    self.start()? + (step.device - read_ahead.start)
                } else if step.bytes > SMALL_BYTES {
                    self.queue_copy(Direction::ToHost, step.device, step.host, step.bytes)?;
                    continue;
                } else {
                    self.make_room(step.bytes + MAX_GAP_BYTES, Direction::ToHost)?;
                    self.place_download(step, chunks)?
                };
                self.deliveries.push([step.host, stage, step.bytes]);
            }
            self.flush(Direction::ToHost)
        }
    }

    fn place_download(&mut self, step: &Step, chunks: &[Range<usize>]) -> Result<usize> {
        let is_near = |&last: &usize| {
            let run = &self.runs[last];
            let is_one_allocation = in_one_mapping(&run.step, step)
                || chunks.iter().any(|chunk| holds(chunk, step) && holds(chunk, &run.step));
            is_one_allocation && (run.device..=run.end() + MAX_GAP_BYTES).contains(&step.device)
        };
        self.place(step, self.runs.len().checked_sub(1).filter(is_near), self.runs.len())
    }

    /// Whether all that is queued has finished. This does not wait.
    pub fn is_idle(&self) -> Result<bool> {
        self.queue.is_idle()
    }
}
