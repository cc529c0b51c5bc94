//! The environment variables that shape launches on GPUs. They have LLVM's names and defaults.

use std::sync::LazyLock;

use crate::diagnostics::read_or_end;
use crate::setting::{SIZE, SMALL_SIZE, SWITCH, whole};

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub stack_bytes: Option<usize>,
    pub heap_bytes: Option<usize>,
    /// The least dynamic shared memory of every launch.
    pub shared_bytes: u32,
    pub debug_mask: u32,
    /// The most teams of a region that has no `num_teams`.
    pub max_teams: u32,
    pub max_threads: u32,
    /// A short loop is spread over more teams until they are this small.
    pub fewest_threads: u32,
    /// Whether a long loop gives each team several chunks, rather than a team to each chunk.
    pub reuses_teams: bool,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        stack_bytes: None,
        heap_bytes: None,
        shared_bytes: 0,
        debug_mask: 0,
        max_teams: u32::MAX,
        max_threads: u32::MAX,
        fewest_threads: 32,
        reuses_teams: true,
    };
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let default = Settings::DEFAULT;
    let positive = |name| read_or_end(&whole::<u32>(), name).filter(|&count| count > 0);
    Settings {
        stack_bytes: read_or_end(&SIZE, "LIBOMPTARGET_STACK_SIZE"),
        heap_bytes: read_or_end(&SIZE, "LIBOMPTARGET_HEAP_SIZE"),
        shared_bytes: read_or_end(&SMALL_SIZE, "LIBOMPTARGET_SHARED_MEMORY_SIZE")
            .unwrap_or(default.shared_bytes),
        debug_mask: read_or_end(&whole::<i32>(), "LIBOMPTARGET_DEVICE_RTL_DEBUG")
            .map_or(default.debug_mask, |mask| mask as u32),
        max_teams: positive("OMP_NUM_TEAMS").unwrap_or(default.max_teams),
        max_threads: positive("OMP_TEAMS_THREAD_LIMIT").unwrap_or(default.max_threads),
        fewest_threads: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT")
            .unwrap_or(default.fewest_threads),
        reuses_teams: read_or_end(&SWITCH, "LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT")
            .unwrap_or(default.reuses_teams),
    }
});
