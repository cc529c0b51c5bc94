//! The state of one block.

use davit_access::Event;

use super::grid::{Grid, coordinates, mix};
use super::warp::{Group, Warp};
use crate::fault::{Fault, FaultKind};
use crate::registers::{LANES, Mask, lanes};

pub const BARRIERS: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Barrier {
    /// The warps that have arrived, one bit for each.
    pub warps: u32,
    /// The threads that have arrived. A warp counts as 32, whatever its lanes.
    pub arrived: u32,
    /// How many must arrive, or 0 for all.
    pub expected: u32,
    /// For `bar.red`, how many threads came with a predicate that is false, and true.
    pub votes: [u32; 2],
}

/// What the warps of a block have done to memory since its slice began.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// Some did what a waiting loop does: a volatile load, an atomic that changed nothing, a sleep.
    pub has_polled: bool,
    /// Some changed what others can see. Plain stores count only while `is_watched`.
    pub has_changed: bool,
    /// While `is_watched`, some read memory that the host can change.
    pub has_read_host: bool,
}

/// The part of a block that its warps share.
#[derive(Default)]
pub struct Team {
    pub number: u64,
    pub id: [u32; 3],
    /// Shared memory, for all the module's variables. Pages that are not used cost nothing.
    pub shared: Vec<u64>,
    pub barriers: [Barrier; BARRIERS],
    /// The barriers that a warp has arrived at in its turn, one bit for each.
    pub touched_barriers: u32,
    pub activity: Activity,
    /// Whether it is being watched for an endless loop.
    pub is_watched: bool,
    random: u64,
}

impl Team {
    pub fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9E37_79B9_7F4A_7C15);
        mix(self.random)
    }

    /// A fault of one lane of a group.
    #[cold]
    pub fn fault(
        &self,
        grid: &Grid,
        place: (usize, &Warp, &Group),
        lane: usize,
        kind: FaultKind,
    ) -> Fault {
        let (index, warp, group) = place;
        let thread = grid.thread_ids[index].map(|axis| axis[lane]);
        let stack = warp.sites(group).flat_map(|it| grid.program.locate(it)).collect();
        Fault { kind, block: self.id, thread, stack }
    }
}

#[derive(Default)]
pub struct Block<'l> {
    pub team: Team,
    pub warps: Vec<Warp<'l>>,
    /// The warps that have not exited, one bit for each.
    pub live: u32,
    /// The warp whose turn is next.
    pub next_warp: usize,
}

/// A mask of the `count` lowest bits, from 1 to 32.
fn lowest(count: usize) -> Mask {
    Mask::MAX >> (LANES - count)
}

/// The numbers, in their block, of some threads of a warp.
pub fn threads(warp: usize, mask: Mask) -> impl Iterator<Item = u32> {
    lanes(mask).map(move |lane| (warp * LANES + lane) as u32)
}

impl<'l> Block<'l> {
    /// Starts the block of that number, keeping the storage of an earlier one.
    pub fn start(&mut self, grid: &Grid<'l>, number: u64) {
        let mut shared = std::mem::take(&mut self.team.shared);
        if shared.is_empty() {
            shared = vec![0; grid.dynamic_shared.end.div_ceil(8) as usize];
        }
        for range in grid.shared.iter().chain([&grid.dynamic_shared]) {
            shared[range.start as usize / 8..range.end.div_ceil(8) as usize].fill(0);
        }
        let (id, random) =
            (coordinates(number, grid.launch.grid), mix(grid.launch.seed) ^ mix(number));
        self.team = Team { number, id, shared, random, ..Team::default() };
        self.warps.resize_with(grid.thread_ids.len(), Warp::default);
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.start(grid.kernel, lowest(LANES.min(grid.threads as usize - index * LANES)));
        }
        (self.live, self.next_warp) = (lowest(self.warps.len()), 0);
        if let Some(sink) = grid.launch.sink {
            sink.event(Event::TeamStart { team: number, threads: grid.threads });
        }
    }
}
