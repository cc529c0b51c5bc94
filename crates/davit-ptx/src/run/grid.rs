//! What the workers of one launch share.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use davit_access::Site;
use davit_process::lock::{Mutex, Rank};

use crate::code::Function;
use crate::fault::{Fault, LaunchError};
use crate::launch::{Launch, RESIDENT_BLOCKS, Report};
use crate::memory::address_space::Apertures;
use crate::memory::device::Device;
use crate::program::Program;
use crate::registers::{LANES, each};

/// With a seed, blocks start in a varied order within each batch of this many. A GPU starts them
/// roughly in order, and some algorithms wait for earlier blocks.
const SHUFFLED_BLOCKS: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkerState {
    /// It has not started, or has finished.
    Absent,
    Busy,
    /// None of its blocks can go on with memory as it was in that epoch.
    Stalled(u64),
}

struct Outcome {
    error: Option<LaunchError>,
    /// With the number of the block.
    findings: BTreeMap<Site, (u64, Fault)>,
    steps: u64,
    workers: Vec<WorkerState>,
}

pub struct Grid<'l> {
    pub program: &'l Program,
    pub device: &'l Device,
    pub apertures: Apertures,
    pub kernel: &'l Function,
    pub launch: &'l Launch<'l>,
    /// The arguments, in words so that they are aligned.
    pub arguments: Vec<u64>,
    pub argument_bytes: u64,
    /// The addresses of the static shared variables that the kernel can reach.
    pub shared: &'l [Range<u64>],
    pub static_shared_bytes: u32,
    pub dynamic_shared: Range<u64>,
    pub threads: u32,
    /// For each warp and axis, the `%tid` of each lane.
    pub thread_ids: Vec<[[u32; LANES]; 3]>,
    pub stack_limit: u32,
    pub workers: usize,
    /// With a sink, held from an atomic access until it has been reported.
    pub atomic_order: Mutex<()>,
    blocks: u64,
    next_block: AtomicU64,
    /// The resident blocks beyond each worker's first.
    extra_blocks: AtomicUsize,
    changes: AtomicU64,
    has_failed: AtomicBool,
    outcome: Mutex<Outcome>,
}

/// The coordinates of an item in a shape, with `x` running fastest.
pub fn coordinates(number: u64, shape: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = shape.map(u64::from);
    if number < x {
        return [number as u32, 0, 0];
    }
    [number % x, number / x % y, number / (x * y)].map(|it| it as u32)
}

/// SplitMix64's mixing function.
pub fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ value >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ value >> 31
}

impl<'l> Grid<'l> {
    pub fn new(
        program: &'l Program,
        kernel: &'l Function,
        shared: &'l [Range<u64>],
        static_shared_bytes: u32,
        launch: &'l Launch<'l>,
    ) -> Self {
        let argument_bytes = kernel.parameters.last().map_or(0, |it| it.offset + it.bytes);
        let words = launch.arguments[..argument_bytes as usize].chunks(8);
        let threads: u32 = launch.block.iter().product();
        let thread_ids = (0..u64::from(threads)).step_by(LANES).map(|first| {
            let ids = each(|lane| coordinates(first + lane as u64, launch.block));
            [0, 1, 2].map(|axis| each(|lane| ids[lane][axis]))
        });
        let blocks: u64 = launch.grid.into_iter().map(u64::from).product();
        let workers = (launch.executor.width() as u64).clamp(1, blocks) as usize;
        let (device, dynamic) = (&program.symbols.device, program.symbols.dynamic_shared);
        let states = vec![WorkerState::Absent; workers];
        let outcome = Outcome { error: None, findings: BTreeMap::new(), steps: 0, workers: states };
        Self {
            program,
            device,
            apertures: device.apertures(),
            kernel,
            launch,
            arguments: words
                .map(|it| it.iter().rfold(0, |all, b| all << 8 | u64::from(*b)))
                .collect(),
            argument_bytes: argument_bytes.into(),
            shared,
            static_shared_bytes,
            dynamic_shared: dynamic..dynamic + u64::from(launch.dynamic_shared_bytes),
            threads,
            thread_ids: thread_ids.collect(),
            stack_limit: kernel.frame_bytes + launch.stack_bytes,
            workers,
            atomic_order: Mutex::new(Rank::AtomicOrder, ()),
            blocks,
            next_block: 0.into(),
            extra_blocks: 0.into(),
            changes: 0.into(),
            has_failed: false.into(),
            outcome: Mutex::leaf(outcome),
        }
    }

    /// The number of a block that nobody has run yet.
    pub fn take_block(&self) -> Option<u64> {
        let ticket = self.next_block.fetch_add(1, Relaxed);
        let (batch, seed) = (ticket / SHUFFLED_BLOCKS, self.launch.seed);
        if ticket >= self.blocks {
            return None;
        } else if seed == 0 {
            return Some(ticket);
        }
        let (first, random) = (batch * SHUFFLED_BLOCKS, mix(mix(seed) ^ batch));
        let size = SHUFFLED_BLOCKS.min(self.blocks - first);
        let place = (ticket + (random >> 8)) % size;
        Some(first + if random & 1 == 0 { place } else { size - 1 - place })
    }

    /// The same, for a worker that has a block already, while few enough are resident.
    pub fn take_extra_block(&self) -> Option<u64> {
        let one_more = |extra| (extra + 1 < RESIDENT_BLOCKS).then_some(extra + 1);
        self.extra_blocks.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        let number = self.take_block();
        if number.is_none() {
            self.retire_extra_block();
        }
        number
    }

    pub fn retire_extra_block(&self) {
        self.extra_blocks.fetch_sub(1, Relaxed);
    }

    /// A number that changes whenever a block, or another launch, may have changed memory.
    pub fn epoch(&self) -> u64 {
        self.changes.load(SeqCst) + self.device.launches_ended()
    }

    pub fn end_epoch(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    /// Records a worker's state, and tells whether the whole device is now stalled for good.
    pub fn set_state(&self, worker: usize, state: WorkerState) -> bool {
        let states = &mut self.outcome.lock().workers;
        states[worker] = state;
        let is_alone = self.device.launches_ended() + 1 == self.device.launches_begun();
        let stalled = WorkerState::Stalled(self.epoch());
        is_alone && states.iter().all(|it| [WorkerState::Absent, stalled].contains(it))
    }

    pub fn should_stop(&self) -> bool {
        if self.launch.cancel.is_some_and(|it| it.load(Relaxed)) {
            self.fail(LaunchError::Cancelled);
        }
        self.has_failed.load(Relaxed)
    }

    pub fn fail(&self, error: LaunchError) {
        self.outcome.lock().error.get_or_insert(error);
        self.has_failed.store(true, Relaxed);
    }

    pub fn add_finding(&self, site: Site, block: u64, finding: &dyn Fn() -> Fault) {
        let findings = &mut self.outcome.lock().findings;
        if findings.get(&site).is_none_or(|(lowest, _)| block < *lowest) {
            findings.insert(site, (block, finding()));
        }
    }

    pub fn add_steps(&self, steps: u64) {
        self.outcome.lock().steps += steps;
    }

    pub fn into_outcome(self) -> Result<Report, LaunchError> {
        let Outcome { error, findings, steps, .. } = &mut *self.outcome.lock();
        let findings = std::mem::take(findings).into_values().map(|(_, finding)| finding).collect();
        error.take().map_or(Ok(Report { steps: *steps, findings }), Err)
    }
}
