//! The environment variables that shape launches on GPUs. They have LLVM's names and defaults.

use std::sync::OnceLock;

use davit_process::setting::{
    LIBOMPTARGET_DEVICE_RTL_DEBUG, LIBOMPTARGET_HEAP_SIZE,
    LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT, LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT,
    LIBOMPTARGET_SHARED_MEMORY_SIZE, LIBOMPTARGET_STACK_SIZE, OMP_NUM_TEAMS,
    OMP_TEAMS_THREAD_LIMIT,
};

use crate::device::MAX_DEVICES;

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
    /// Those of an empty environment.
    #[cfg(test)]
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

    /// Those of the device with this number, which are read once.
    #[inline]
    pub fn of(device: usize) -> &'static Self {
        static BY_DEVICE: [OnceLock<Box<Settings>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
        BY_DEVICE[device].get_or_init(|| Box::new(Self::read(device)))
    }

    fn read(device: usize) -> Self {
        let fewest_threads = &LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT;
        Self {
            stack_bytes: LIBOMPTARGET_STACK_SIZE.get(),
            heap_bytes: LIBOMPTARGET_HEAP_SIZE.get(),
            shared_bytes: LIBOMPTARGET_SHARED_MEMORY_SIZE.get_or_default(),
            debug_mask: LIBOMPTARGET_DEVICE_RTL_DEBUG.get_or_default() as u32,
            max_teams: OMP_NUM_TEAMS.on_device(device).unwrap_or(u32::MAX),
            max_threads: OMP_TEAMS_THREAD_LIMIT.on_device(device).unwrap_or(u32::MAX),
            fewest_threads: match fewest_threads.get() {
                None | Some(0) => fewest_threads.default(),
                Some(count) => count,
            },
            reuses_teams: LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT.get_or_default(),
        }
    }
}
