//! What LLVM's device runtime (DeviceRTL) reads: an environment for each kernel, which the compiler
//! writes, and one for each launch and each device, which the host writes.

use std::mem::offset_of;

use crate::bytes::u32_at;
use crate::launch::{Convention, Fallback};

/// The kernels that run a GPU image's constructors and destructors.
pub const LIFECYCLE_KERNELS: [&str; 4] =
    ["nvptx$device$init", "nvptx$device$fini", "amdgcn.device.init", "amdgcn.device.fini"];

/// The variable that holds the address and the size of the heap of the device runtime, up to LLVM 21.
pub const MEMORY_POOL: &str = "__omp_rtl_device_memory_pool";

/// The start of a kernel environment, which is the same in every release. A limit that is not
/// positive is unset.
#[repr(C)]
pub struct Configuration {
    uses_generic_state_machine: u8,
    may_use_nested_parallelism: u8,
    mode: u8,
    min_threads: i32,
    /// The most threads in a team.
    pub max_threads: i32,
    min_teams: i32,
    max_teams: i32,
    record_bytes: i32,
}

impl Configuration {
    /// `None` for a mode that no supported release has.
    #[inline]
    pub fn mode(&self) -> Option<Mode> {
        Mode::of(self.mode)
    }
}

/// How a kernel uses its threads: `OMPTgtExecModeFlags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It uses no device runtime, and gets the grid that it asks for.
    Bare,
    /// One thread of an extra warp runs the region, and the others wait for parallel work.
    Generic,
    /// It was written as generic, and the optimizer has every thread run it.
    GenericAsSpmd,
    /// Every thread runs the region.
    Spmd,
    /// As `Spmd`, and each thread runs at most one iteration.
    NoLoop,
}

impl Mode {
    #[inline]
    fn of(flags: u8) -> Option<Self> {
        Some(match flags {
            0 => Self::Bare,
            1 => Self::Generic,
            2 => Self::Spmd,
            3 => Self::GenericAsSpmd,
            6 => Self::NoLoop,
            _ => return None,
        })
    }
}

/// The layouts of `KernelEnvironmentTy`. Each goes with a layout of the launch environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelLayout {
    /// The [`Configuration`] is followed by the number of [`Records::Shared`].
    SharedRecords,
    /// It has no such number; see [`Records::PerTeam`].
    RecordPerTeam,
}

impl KernelLayout {
    /// The size of the variable, which ends with two pointers that only the device reads.
    pub const fn bytes(self) -> usize {
        match self {
            Self::SharedRecords => 48,
            Self::RecordPerTeam => 40,
        }
    }
}

/// The records in which teams leave their parts of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Records {
    /// The teams take turns with this many. The launch needs a [`SharedRecordsLaunch`].
    Shared(u32),
    /// Each team has its own. The launch needs a [`RecordPerTeamLaunch`].
    PerTeam,
}

/// What the compiler says of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelEnvironment {
    /// How it uses its threads.
    pub mode: Mode,
    /// The fewest threads in a team.
    pub min_threads: Option<u32>,
    /// The most threads in a team.
    pub max_threads: Option<u32>,
    /// The most teams.
    pub max_teams: Option<u32>,
    /// The size of one team's record in a reduction across teams; 0 if there is no such reduction.
    pub record_bytes: u32,
    /// How many records there must be.
    pub records: Records,
}

impl KernelEnvironment {
    /// The name of the image's variable that holds it.
    pub fn symbol(kernel: &str) -> String {
        format!("{kernel}_kernel_environment")
    }

    /// Reads the variable; `None` if it is too short or has an unknown mode.
    pub fn parse(layout: KernelLayout, bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..layout.bytes())?;
        let positive = |offset| u32_at(bytes, offset).filter(|&value| value as i32 > 0);
        Some(Self {
            mode: Mode::of(bytes[offset_of!(Configuration, mode)])?,
            min_threads: positive(offset_of!(Configuration, min_threads)),
            max_threads: positive(offset_of!(Configuration, max_threads)),
            max_teams: positive(offset_of!(Configuration, max_teams)),
            record_bytes: positive(offset_of!(Configuration, record_bytes)).unwrap_or(0),
            records: match layout {
                KernelLayout::SharedRecords => {
                    Records::Shared(positive(size_of::<Configuration>()).unwrap_or(0))
                }
                KernelLayout::RecordPerTeam => Records::PerTeam,
            },
        })
    }

    /// What holds for a kernel that has no such variable. It may still read its launch environment,
    /// whose layout changed together with the convention.
    pub fn bare(convention: Convention) -> Self {
        let records = match convention {
            Convention::NoEnvironment | Convention::EnvironmentFirst => Records::Shared(0),
            Convention::Indirect => Records::PerTeam,
        };
        let (min_threads, max_threads, max_teams) = (None, None, None);
        Self { mode: Mode::Bare, min_threads, max_threads, max_teams, record_bytes: 0, records }
    }
}

/// What a kernel is passed in place of the address of a launch environment, if it needs none.
pub const NO_LAUNCH_ENVIRONMENT: u64 = u64::MAX;

/// The `KernelLaunchEnvironmentTy` of a kernel with [`Records::Shared`].
pub struct SharedRecordsLaunch {
    /// The device address of the records.
    pub records: usize,
}

impl SharedRecordsLaunch {
    /// Its contents. It starts with two counters, which must be zero for each launch.
    pub fn words(&self) -> [u64; 2] {
        [0, self.records as u64]
    }
}

/// The `KernelLaunchEnvironmentTy` of a kernel with [`Records::PerTeam`].
pub struct RecordPerTeamLaunch {
    /// The device address of the records, or 0.
    pub records: usize,
    /// The dynamic shared memory of each team, wherever it is.
    pub dynamic_bytes: u32,
    /// The fallback that was taken; `Abort` if none was needed.
    pub fallback: Fallback,
    /// The device address of the memory for [`Fallback::GlobalMemory`], or 0.
    pub fallback_memory: usize,
}

impl RecordPerTeamLaunch {
    /// Its contents. The third word starts with a counter, which must be zero for each launch.
    pub fn words(&self) -> [u64; 4] {
        let Self { records, dynamic_bytes, fallback, fallback_memory } = *self;
        [records as u64, fallback_memory as u64, u64::from(dynamic_bytes) << 32, fallback as u64]
    }
}

/// `DeviceEnvironmentTy`, which tells the device runtime in an image of its device.
pub struct DeviceEnvironment {
    /// `LIBOMPTARGET_DEVICE_RTL_DEBUG`.
    pub debug_mask: u32,
    /// `omp_get_num_devices`.
    pub device_count: u32,
    /// `omp_get_device_num`.
    pub device_number: u32,
    /// The dynamic shared memory that every launch gets.
    pub shared_bytes: u32,
    /// The rate of the clock behind `omp_get_wtime`.
    pub timer_hz: usize,
    /// The device address of the sorted pairs of host and device addresses of indirect functions.
    pub indirect_calls: usize,
    /// The number of those pairs.
    pub indirect_call_count: usize,
    /// How many warps the device can run at once.
    pub hardware_parallelism: usize,
}

impl DeviceEnvironment {
    /// The name of the image's variable that holds it. An image without a device runtime has none.
    pub const SYMBOL: &str = "__omp_rtl_device_environment";

    /// Its contents.
    pub fn words(&self) -> [usize; 6] {
        let pair = |low: u32, high: u32| low as usize | (high as usize) << 32;
        [
            pair(self.debug_mask, self.device_count),
            pair(self.device_number, self.shared_bytes),
            self.timer_hz,
            self.indirect_calls,
            self.indirect_call_count,
            self.hardware_parallelism,
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::of_words;

    #[test]
    fn each_releases_kernel_environment_is_read() {
        // `target teams distribute parallel for reduction(+: an_int) thread_limit(64)`.
        let clang_19 = of_words(&[0x1_0002_0100, 64, 0x4_0000_0000, 1024, 0x7000, 0x7100]);
        let clang_23 = of_words(&[0x1_0002_0100, 64, 0x4_0000_0000, 0x7000, 0x7100]);
        let expected = |records| {
            let (min_threads, max_threads, max_teams) = (Some(1), Some(64), None);
            let (mode, record_bytes) = (Mode::Spmd, 4);
            Some(KernelEnvironment {
                mode,
                min_threads,
                max_threads,
                max_teams,
                record_bytes,
                records,
            })
        };
        let parse = KernelEnvironment::parse;
        assert_eq!(parse(KernelLayout::SharedRecords, &clang_19), expected(Records::Shared(1024)));
        assert_eq!(parse(KernelLayout::RecordPerTeam, &clang_23), expected(Records::PerTeam));
        assert_eq!(parse(KernelLayout::SharedRecords, &clang_23), None);
        assert_eq!(parse(KernelLayout::RecordPerTeam, &of_words(&[0x5_0000, 0, 0, 0, 0])), None);
    }
}
